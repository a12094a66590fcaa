/* Whether a thread or an interrupt is running on this CPU. */
#pragma once
#include "rings.h"

INLINE enum waker waking_context(struct ring *ring, struct task_struct *current)
{
    u32 count = 0;
    if (FIELD_EXISTS(current->thread_info.preempt_count)) {
        count = GET(current->thread_info.preempt_count);
    } else if (settings.preempt_count_from_runqueue && FIELD_EXISTS(current->se.cfs_rq->rq)) {
        /* The run queue is the one per-CPU variable that a task points to. */
        if (!ring->preempt_count_at)
            ring->preempt_count_at =
                (u64)READ(GET(current->se.cfs_rq)->rq) + settings.preempt_count_from_runqueue;
        if (bpf_probe_read_kernel(&count, sizeof count, (void *)ring->preempt_count_at))
            return BY_UNKNOWN;
    } else {
        return ring->in_hrtimer || ring->in_wheel_timer ? BY_TIMER : BY_UNKNOWN;
    }
    /* With PREEMPT_RT a softirq can be preempted, so its thread keeps that part of the count. */
    if (FIELD_EXISTS(current->softirq_disable_cnt))
        count |= GET(current->softirq_disable_cnt);
    if (count & settings.interrupt_bits)
        return ring->in_hrtimer ? BY_TIMER : BY_IRQ;
    if (count & IN_SOFTIRQ)
        return ring->in_hrtimer || ring->in_wheel_timer ? BY_TIMER : BY_SOFTIRQ;
    /* The idle task wakes threads only while it does an interrupt's work. */
    return GET(current->pid) ? BY_TASK : BY_IRQ;
}
