/* Lets other facilities' events through only for the threads that are watched. */
#pragma once
#include "rings.h"
#include "scope.h"

SHARED_TABLE(probing, struct probing);

INLINE struct probing *the_probing(void)
{
    u32 zero = 0;
    return bpf_map_lookup_elem(&probing, &zero);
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
    return GET(task->pid) == GET(task->tgid) && GET(GET(task->signal)->live.counter) &&
           !(GET(GET(task->signal)->flags) & SIGNAL_GROUP_EXIT) && (settings.by_thread || in_scope(task));
}

/* For a software event, which then takes its sample as usual. */
SEC("perf_event")
int if_watched(void *context)
{
    return is_watched(current_task());
}

#ifdef UNTYPED
/* The same for a probe, where the kernel cannot run those of probes.h. */
SEC("kprobe")
int probe_if_watched(void *context)
{
    return is_watched(current_task());
}
#endif
