// A plugin of version 1.0 of the ABI, which uses every callback and every function of the host.
// Neither this file nor the header beside it may ever change: they stand for plugins in the wild.

#include <stdio.h>
#include <stdlib.h>

#include "prof.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SAY(...) do { char line[256]; snprintf(line, sizeof line, __VA_ARGS__); call->host->remark(call, line); } while (0)

typedef struct {
    uint64_t sleeps, slept, limit;
    uint16_t wait, nap, traced;
    uint8_t clones;
    char label[16], flame[128];
    prof_stack *latest;
} Device;

static const prof_name lengths[] = {{0, "short"}, {1, "long"}};
static const prof_field nap_fields[] = {
    {.name = "length", .form = PROF_FIELD_SYMBOL, .names = lengths, .name_count = 2},
    {.name = "stack", .offset = 4, .form = PROF_FIELD_STACK},
};
static const prof_schema nap = {"witness:nap", nap_fields, COUNT(nap_fields)};

static int32_t create(const prof_call *call, const void *data, const prof_argument *arguments,
                      uint64_t count, void **made) {
    Device device = {0};
    snprintf(device.label, sizeof device.label, "%s", (const char *)data);
    for (uint64_t index = 0; index < count; index++) {
        if (arguments[index].option == 0)
            snprintf(device.label, sizeof device.label, "%s", arguments[index].value);
        else if (arguments[index].option == 1)
            device.clones = arguments[index].value == NULL;
        else
            snprintf(device.flame, sizeof device.flame, "%s", arguments[index].value);
    }
    if (!*device.label)
        return call->host->fail(call, "the label is empty");
    *(Device *)(*made = malloc(sizeof device)) = device;
    return 0;
}

static const prof_host *the_host;

static void destroy(void *self) {
    the_host->release_stack(((Device *)self)->latest);
    free(self);
}

static int32_t sources(const prof_call *call, void *self) {
    (void)self;
    uint64_t count;
    const prof_description *all = call->host->profilers(call, &count);
    for (uint64_t index = 0; index < count; index++)
        if (strcmp(all[index].name, "task-state") == 0)
            call->host->add_source(call, all[index].name, (const char *[]){"-Sg", "--than", "1ns"}, 3);
    return 0;
}

static int32_t init(const prof_call *call, void *self) {
    Device *device = self;
    const prof_host *host = call->host;
    uint64_t count;
    const prof_offer *offers = host->offered(call, &count);
    for (uint64_t index = 0; index < count; index++)
        if (offers[index].is_default)
            device->wait = host->want_named(call, offers[index].schema.name);
    const char *why_not = host->find(call, &(prof_origin){PROF_TRACEPOINT, 0, "raw_syscalls", "sys_exit"}, &offers, &count);
    if (why_not)
        return host->fail(call, why_not);
    host->want(call, device->traced = offers[0].kind, "ret == -2", 0);
    device->nap = host->emits(call, &nap, 1);
    device->limit = host->take_event_limit(call);
    host->filter(call, &(prof_filter){.size = sizeof(prof_filter), .names = "work*"});
    if (*device->flame)
        host->plan_flame_graph(call, device->flame);
    SAY("init source=%d whole=%d cpus=%d", call->is_source, call->whole_system, (int)call->cpu_count);
    return 0;
}

static int32_t enabled(const prof_call *call, void *self) {
    SAY("enabled %s at %d for %d", ((Device *)self)->label, (int)call->now, call->process ? (int)call->process->pid : 0);
    return 0;
}

static void take_wait(const prof_call *call, Device *device, const prof_batch *batch, const prof_event *event) {
    const prof_host *host = call->host;
    prof_stay stay;
    uint32_t ids[2] = {0};
    if (!prof_read(batch, event, &stay, sizeof stay) || stay.state != PROF_SLEEPING)
        return;
    memcpy(&ids[1], batch->bytes + event->offset + prof_field_named(&call->schemas[event->kind], "stack")->offset, 4);
    host->release_stack(device->latest);
    device->latest = host->keep_stack(call, ids[1]);
    if (!device->latest)
        device->latest = host->make_stack(call, (prof_frames){&(prof_frame){"nowhere", 0}, 1});
    device->slept += stay.duration;
    if (++device->sleeps == device->limit)
        host->close(call);
    SAY("%s slept %d, woken by %d", host->thread(call, event->thread).comm, (int)stay.duration, (int)stay.waker.thread.tid);
    if (call->is_wanted[device->nap]) {
        *(uint8_t *)ids = stay.duration > 15;
        ids[1] = host->share_stack(call, device->latest);
        prof_event made = {event->time, event->thread, device->nap, event->cpu, PROF_NO_STACK, 0, sizeof ids, 0};
        host->emit(call, &(prof_batch){&made, 1, (const uint8_t *)ids, sizeof ids});
    }
}

static int32_t sample(const prof_call *call, void *self, const prof_batch *batch) {
    Device *device = self;
    for (const prof_event *event = batch->events; event < batch->events + batch->event_count; event++) {
        if (event->kind == device->wait) {
            take_wait(call, device, batch, event);
        } else if (event->kind == device->traced) {
            prof_event_type type = {"returned", call->schemas[event->kind]};
            prof_listed listed = {event->time, call->host->thread(call, event->thread), 0, event->offset, event->length, event->cpu, NULL};
            call->host->list(call, &(prof_list){&type, 1, &listed, 1, batch->bytes, batch->byte_count, NULL});
        }
    }
    return 0;
}

static int32_t lost(const prof_call *call, void *self, const prof_gap *gap) {
    (void)self;
    SAY("lost %d on %d from %d to %d, cause %d, hides %d", (int)gap->events, gap->cpu, (int)gap->start, (int)gap->end, (int)gap->cause, gap->hides_threads);
    return 0;
}

static int32_t interval(const prof_call *call, void *self, prof_window window) {
    static const prof_cell cells[] = {{"label", "label", PROF_STYLE_NAME, NULL}, {"slept(us)", "slept_ns", PROF_STYLE_MICROS, NULL}};
    static const prof_layout layout = {"witness", cells, COUNT(cells), 0};
    Device *device = self;
    prof_frames frames = call->host->frames(call, device->latest);
    const prof_value values[] = {
        {.name = "label", .form = PROF_VALUE_TEXT, .text = device->label},
        {.name = "slept_ns", .number = device->slept},
        {.name = "minus", .form = PROF_VALUE_SIGNED, .number = (uint64_t)-(int64_t)device->sleeps},
        {.name = "half", .form = PROF_VALUE_REAL, .real = device->sleeps / 2.0},
        {.name = "is_clone", .form = PROF_VALUE_BOOL, .number = call->process != NULL},
        {.name = "list", .form = PROF_VALUE_JSON, .text = "[1, null]"},
        {.name = "in", .form = PROF_VALUE_TEXT, .text = frames.frame_count ? frames.frames[0].name : ""},
    };
    call->host->heading(call, window, call->process);
    call->host->row(call, &(prof_row){.layout = &layout, .values = values, .value_count = COUNT(values)});
    return 0;
}

static int32_t fork_device(const prof_call *call, void *self, const prof_thread *child, void **clone) {
    (void)call;
    Device device = *(Device *)self;
    if (device.clones) {
        device.sleeps = device.slept = device.flame[0] = 0;
        device.latest = NULL;
        snprintf(device.label, sizeof device.label, "of %d", (int)child->pid);
        *(Device *)(*clone = malloc(sizeof device)) = device;
    }
    return 0;
}

static int32_t deinit(const prof_call *call, void *self) {
    Device *device = self;
    if (*device->flame) {
        prof_weighted stack = {call->host->frames(call, device->latest), device->slept};
        call->host->flame_graph(call, &(prof_flame_graph){device->flame, &stack, 1, PROF_MEASURE_WAITING});
    }
    call->host->note(call, call->has_run ? device->label : "never ran");
    return 0;
}

const prof_plugin *prof_plugin_entry(const prof_host *host) {
    static const prof_option options[] = {
        {.long_name = "label", .short_name = 'l', .value_name = "TEXT", .help = "What to call it"},
        {.long_name = "clones"},
        {.long_name = "flame", .value_name = "FILE"},
    };
    static const prof_profiler profiler = {
        sizeof(prof_profiler),
        {"witness", "Say what was seen", NULL, NULL, options, COUNT(options), &nap, 1},
        "first", create, destroy, sources, init, enabled, sample, lost, interval, fork_device, deinit,
    };
    static const prof_profiler *const profilers[] = {&profiler};
    static const prof_plugin plugin = {PROF_ABI_MAJOR, PROF_ABI_MINOR, sizeof(prof_plugin), "1.2.3", NULL, profilers, 1};
    the_host = host;
    return &plugin;
}
