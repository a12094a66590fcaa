/* A thread's state, from the kernel's bits. */
#pragma once
#include "layout.h"

INLINE enum state blocked_state(struct task_struct *task, u32 state)
{
    if (!state)
        return RUN_DELAY;
    if (state & TASK_DEAD || GET(task->exit_state))
        return DEAD;
    if (state & TASK_PARKED)
        return PARKED;
    if (state & TASK_TRACED)
        return TRACED;
    if (state & TASK_STOPPED)
        return STOPPED;
    if (state & TASK_INTERRUPTIBLE)
        return SLEEPING;
    /* Frozen tasks and real-time lock waits land here too, as they do in /proc. */
    return state & TASK_NOLOAD ? IDLE : UNINTERRUPTIBLE;
}

/* For a thread that is not the subject of an event. It also gives the bits that it went by. */
INLINE enum state present_state(struct task_struct *task, u32 *bits)
{
    *bits = state_bits_of(task);
    /* Version 1's freezer takes a sleeper where it lies, and puts it back with no event. */
    if (*bits & TASK_FROZEN && FIELD_EXISTS(task->saved_state) && GET(task->saved_state))
        *bits = GET(task->saved_state);
    return READ(task->on_cpu) ? RUNNING : blocked_state(task, *bits);
}
