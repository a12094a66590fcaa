/* Lets other facilities' events through only for the threads that are watched. */
#pragma once
#include "rings.h"
#include "scope.h"

SHARED_TABLE(probing, struct probing);

/* By CPU and subscription. Each takes its sample as the probe's own event would. */
struct {
    MAP_NUMBER(type, MAP_PERF_EVENT_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_NUMBER(key_size, 4);
    MAP_NUMBER(value_size, 4);
} probe_outputs SEC(".maps");

INLINE struct probing *the_probing(void)
{
    u32 zero = 0;
    return bpf_map_lookup_elem(&probing, &zero);
}

/* A cookie has the probe's round in its upper half, and its subscription in the lower. */
SEC("uprobe")
int probe(struct pt_regs *registers)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct probing *state = the_probing();
    u64 cookie = bpf_get_attach_cookie(registers);
    if (!state || SHARED(state->round) != cookie >> 32 || !is_watched(task))
        return 0;
    struct probe_hit hit = {0, task->pid, bpf_get_func_ip(registers), registers->ip};
    u32 index = bpf_get_smp_processor_id() * settings.subscriptions + cookie;
    bpf_perf_event_output(registers, &probe_outputs, index, &hit, sizeof hit);
    return 0;
}

/* A process in scope has started another, or has lost the thread by which its probes were set. */
INLINE void escape_probes(void)
{
    struct probing *state = the_probing();
    if (state && state->watches && !state->escaped_at) {
        state->escaped_at = bpf_ktime_get_ns();
        wake_reader();
    }
}

/* For a thread that has exited. The scope may have a thread, and not its process. */
INLINE bool leaves_its_threads(struct task_struct *task)
{
    return task->pid == task->tgid && task->signal->live.counter && !(task->signal->flags & SIGNAL_GROUP_EXIT) &&
           (settings.by_thread || in_scope(task));
}

/* For a software event, which then takes its sample as usual. */
SEC("perf_event")
int if_watched(void *context)
{
    return is_watched(bpf_get_current_task_btf());
}
