// A plugin that does nothing, or with a -D flag one thing wrong.

#include "prof.h"

#ifndef NAME
#define NAME "faulty"
#endif
#ifndef OPTION
#define OPTION "own"
#endif
#ifndef MAJOR
#define MAJOR PROF_ABI_MAJOR
#endif
#ifndef SIZE
#define SIZE sizeof(prof_plugin)
#endif
#ifndef PROFILER_SIZE
#define PROFILER_SIZE sizeof(prof_profiler)
#endif
#ifndef SAMPLE
#define SAMPLE sample
#endif
#ifndef ENTRY
#define ENTRY prof_plugin_entry
#endif
#ifndef TABLE
#define TABLE &plugin
#endif

// --own chooses what `sample` does wrong.
static int32_t create(const prof_call *call, const void *data, const prof_argument *arguments, uint64_t count, void **device) {
    (void)call, (void)data;
    *device = (void *)(uintptr_t)(count ? arguments[0].value[0] : 0);
    return 0;
}

static void destroy(void *device) {
    (void)device;
}

static uint16_t kind;

static int32_t init(const prof_call *call, void *device) {
    (void)device;
    call->host->want(call, PROF_WAKEUP, NULL, 0);
    kind = call->host->emits(call, &(prof_schema){NAME ":event", NULL, 0}, 1);
    return 0;
}

int32_t sample(const prof_call *call, void *device, const prof_batch *batch) {
    const prof_host *host = call->host;
    prof_event event = batch->events[0];
    prof_cell cell = {"a\tb", "", PROF_STYLE_NAME, NULL};
    prof_layout layout = {"row", &cell, 0, 0};
    event.kind = kind;
    switch ((uintptr_t)device) {
    case 'r': return 7;
    case 'w': host->want(call, PROF_ENTER, NULL, 0); break;
    case 'n': host->remark(call, NULL); break;
    case 'l': host->row(call, &(prof_row){0}); break;
    case 'c': layout.cell_count = 1; host->row(call, &(prof_row){.layout = &layout}); break;
    case 'j': host->row(call, &(prof_row){.layout = &layout, .values = &(prof_value){"v", PROF_VALUE_JSON, 0, 0, "{"}, .value_count = 1}); break;
    case 'k': event.kind = PROF_SWITCH_IN; break;
    case 't': event.time = call->now + 1; break;
    case 'b': event.length = 1; break;
    case 'h': event.thread = 0xffffffff; break;
    }
    event.offset = 0;
    host->emit(call, &(prof_batch){&event, 1, NULL, 0});
    return 0;
}

const prof_plugin *ENTRY(const prof_host *host) {
    static const prof_option option = {.long_name = OPTION, .value_name = "LETTER"};
    static const prof_profiler profiler = {
        .size = PROFILER_SIZE,
        .description = {.name = NAME, .options = &option, .option_count = 1},
        .create = create, .destroy = destroy, .init = init, .sample = SAMPLE,
    };
    static const prof_profiler *const profilers[] = {&profiler};
    static const prof_plugin plugin = {MAJOR, 0, SIZE, "0.0.1", NULL, profilers, 1};
    (void)host, (void)plugin;
    return TABLE;
}
