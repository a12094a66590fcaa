/* Reports a probe's hits for the threads that are watched. */
#pragma once
#include "arch.h"
#include "arguments.h"
#include "gates.h"

/* By CPU and column. Each takes its sample as the probe's own event would. */
struct {
    MAP_NUMBER(type, MAP_PERF_EVENT_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_NUMBER(key_size, 4);
    MAP_NUMBER(value_size, 4);
} probe_outputs SEC(".maps");

INLINE int report_hit(struct pt_regs *registers, u32 column)
{
    struct task_struct *task = current_task();
    if (!is_watched(task))
        return 0;
    u64 ip = INSTRUCTION_OF(registers);
    struct probe_hit hit = {0, GET(task->pid), bpf_get_func_ip(registers) ?: ip, ip};
    u32 index = bpf_get_smp_processor_id() * settings.probe_columns + column;
    struct arguments *arguments = settings.reads_arguments ? bpf_map_lookup_elem(&probe_arguments, &column) : 0;
    struct full_hit *full = arguments && arguments->count ? bpf_task_storage_get(&full_hits, task, 0, STORAGE_CREATE) : 0;
    if (!full) {
        bpf_perf_event_output(registers, &probe_outputs, index, &hit, sizeof hit);
        return 0;
    }
    full->hit = hit;
    u64 size = read_arguments(registers, arguments, full);
    FORGET_BOUNDS(size);
    if (size <= sizeof *full)
        bpf_perf_event_output(registers, &probe_outputs, index, full, size);
    return 0;
}

/* A cookie has the probe's round in its upper half, and its column in the lower. */
SEC("uprobe")
int probe(struct pt_regs *registers)
{
    struct probing *state = the_probing();
    u64 cookie = bpf_get_attach_cookie(registers);
    return state && SHARED(state->round) == cookie >> 32 ? report_hit(registers, cookie) : 0;
}

/* For a probe that is a perf event of its own. */
SEC("kprobe")
int lone_probe(struct pt_regs *registers)
{
    return report_hit(registers, bpf_get_attach_cookie(registers));
}
