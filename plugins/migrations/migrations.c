// `prof migrations`: how often each thread starts to run on another CPU than it last ran on.
//
//     cc -std=c99 -O2 -shared -fPIC -I plugins/include plugins/migrations/migrations.c -o libmigrations.so

#include <stddef.h>
#include <stdlib.h>

#include "prof.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    prof_thread thread;
    uint64_t migrations, runs;
    uint16_t cpu;
    uint8_t has_cpu;
} Tally;

typedef struct {
    Tally *items;
    size_t count, room;
} Tallies;

typedef struct {
    // By prof's number for a thread, which another may get once it has left.
    Tallies live;
    Tallies finished;
    // Until then, a gap may hide a thread's moves.
    uint64_t blind_until;
    uint64_t least;
    uint16_t move_kind;
} Device;

typedef struct {
    uint16_t from, to;
} Move;

static const prof_field move_fields[] = {
    {.name = "from", .offset = offsetof(Move, from), .form = PROF_FIELD_INTEGER, .size = 2},
    {.name = "to", .offset = offsetof(Move, to), .form = PROF_FIELD_INTEGER, .size = 2},
};
static const prof_schema move_schema = {"migrations:move", move_fields, COUNT(move_fields)};

static const prof_cell cells[] = {
    {.label = "thread", .field = "tid", .style = PROF_STYLE_NUMBER},
    {.label = "comm", .field = "comm", .style = PROF_STYLE_NAME},
    {.label = "migrations", .field = "migrations", .style = PROF_STYLE_NUMBER},
    {.label = "runs", .field = "runs", .style = PROF_STYLE_NUMBER},
};
static const prof_layout layout = {.json_type = "migrations", .cells = cells, .cell_count = COUNT(cells)};

// The tally at `index`, zeroed if it is new. NULL if there is no memory for it.
static Tally *grown_to(Tallies *tallies, size_t index) {
    if (index >= tallies->room) {
        size_t room = 2 * index + 16;
        Tally *items = realloc(tallies->items, room * sizeof *items);
        if (!items)
            return NULL;
        tallies->items = items;
        tallies->room = room;
    }
    for (; tallies->count <= index; tallies->count++)
        tallies->items[tallies->count] = (Tally){0};
    return &tallies->items[index];
}

static int32_t create(const prof_call *call, const void *data, const prof_argument *arguments,
                      uint64_t argument_count, void **made) {
    (void)data;
    Device device = {.least = 1};
    for (uint64_t index = 0; index < argument_count; index++) {
        const char *value = arguments[index].value;
        if (!*value || value[strspn(value, "0123456789")])
            return call->host->fail(call, "--least takes a whole number");
        device.least = strtoull(value, NULL, 10);
    }
    if (!(*made = malloc(sizeof device)))
        return call->host->fail(call, "out of memory");
    *(Device *)*made = device;
    return 0;
}

static void destroy(void *self) {
    Device *device = self;
    free(device->live.items);
    free(device->finished.items);
    free(device);
}

static int32_t init(const prof_call *call, void *self) {
    if (call->cpu_count > 0)
        return call->host->fail(call, "-C would hide the CPUs that threads come from");
    call->host->want(call, PROF_SWITCH_IN, NULL, 0);
    call->host->want(call, PROF_LEAVE, NULL, 0);
    ((Device *)self)->move_kind = call->host->emits(call, &move_schema, 1);
    return 0;
}

// Moves a thread's counts to the list for this window's report.
static int32_t finish(const prof_call *call, Device *device, uint32_t thread) {
    Tally *tally = &device->live.items[thread];
    if (!call->is_source && tally->runs > 0 && tally->migrations >= device->least) {
        Tally *copy = grown_to(&device->finished, device->finished.count);
        if (!copy)
            return call->host->fail(call, "out of memory");
        *copy = *tally;
        copy->thread = call->host->thread(call, thread);
    }
    tally->migrations = tally->runs = 0;
    return 0;
}

static int32_t sample(const prof_call *call, void *self, const prof_batch *batch) {
    Device *device = self;
    for (const prof_event *event = batch->events; event < batch->events + batch->event_count; event++) {
        Tally *tally = grown_to(&device->live, event->thread);
        if (!tally)
            return call->host->fail(call, "out of memory");
        if (event->kind == PROF_LEAVE) {
            tally->has_cpu = 0;
            if (finish(call, device, event->thread))
                return 1;
            continue;
        }
        tally->runs++;
        if (tally->has_cpu && tally->cpu != event->cpu) {
            tally->migrations++;
            Move move = {tally->cpu, event->cpu};
            prof_event moved = {event->time, event->thread, device->move_kind, event->cpu,
                                PROF_NO_STACK, 0, sizeof move, 0};
            if (call->is_wanted[device->move_kind])
                call->host->emit(call, &(prof_batch){&moved, 1, (const uint8_t *)&move, sizeof move});
        }
        tally->cpu = event->cpu;
        tally->has_cpu = event->time >= device->blind_until;
    }
    return 0;
}

static int32_t lost(const prof_call *call, void *self, const prof_gap *gap) {
    (void)call;
    Device *device = self;
    for (size_t thread = 0; gap->hides_threads && thread < device->live.count; thread++)
        device->live.items[thread].has_cpu = 0;
    if (gap->hides_threads && gap->end > device->blind_until)
        device->blind_until = gap->end;
    return 0;
}

static int most_first(const void *left, const void *right) {
    const Tally *a = left, *b = right;
    if (a->migrations != b->migrations)
        return a->migrations > b->migrations ? -1 : 1;
    return (a->thread.tid > b->thread.tid) - (a->thread.tid < b->thread.tid);
}

static int32_t interval(const prof_call *call, void *self, prof_window window) {
    Device *device = self;
    if (call->is_source)
        return 0;
    for (uint32_t thread = 0; thread < device->live.count; thread++)
        if (finish(call, device, thread))
            return 1;
    call->host->heading(call, window, NULL);
    if (device->finished.count == 0) {
        call->host->remark(call, "no thread migrated that often in this window");
        return 0;
    }
    qsort(device->finished.items, device->finished.count, sizeof(Tally), most_first);
    for (size_t index = 0; index < device->finished.count; index++) {
        const Tally *tally = &device->finished.items[index];
        const prof_value values[] = {
            {.name = "tid", .number = tally->thread.tid},
            {.name = "pid", .number = tally->thread.pid},
            {.name = "comm", .form = PROF_VALUE_TEXT, .text = tally->thread.comm},
            {.name = "migrations", .number = tally->migrations},
            {.name = "runs", .number = tally->runs},
            {.name = "start_ns", .number = window.start},
            {.name = "end_ns", .number = window.end},
        };
        call->host->row(call, &(prof_row){.layout = &layout, .values = values, .value_count = COUNT(values)});
    }
    device->finished.count = 0;
    return 0;
}

static const prof_option options[] = {
    {.long_name = "least", .value_name = "COUNT", .help = "Show threads that migrated this often [default: 1]"},
};

static const prof_profiler profiler = {
    .size = sizeof(prof_profiler),
    .description = {
        .name = "migrations",
        .about = "Count how often each thread moves to another CPU",
        .examples = "Examples:\n  prof migrations -d 1\n  prof trace -e migrations -d 1",
        .options = options,
        .option_count = COUNT(options),
        .events = &move_schema,
        .event_count = 1,
    },
    .create = create,
    .destroy = destroy,
    .init = init,
    .sample = sample,
    .lost = lost,
    .interval = interval,
};

const prof_plugin *prof_plugin_entry(const prof_host *host) {
    (void)host;
    static const prof_profiler *const profilers[] = {&profiler};
    static const prof_plugin plugin = {
        PROF_ABI_MAJOR, PROF_ABI_MINOR, sizeof(prof_plugin), "1.0.0", NULL, profilers, COUNT(profilers),
    };
    return &plugin;
}
