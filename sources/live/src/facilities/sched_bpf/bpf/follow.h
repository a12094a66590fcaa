/* Follows waits out of the scope. A process is watched from the moment that it wakes a watched
 * thread, or is sent data by one over a socket. So are the processes that it starts later. */
#pragma once
#include "rings.h"
#include "scope.h"

/* prof's own, as the kernel knows it. A census sets it. */
static u32 own_pid;

/* Not static, so that the verifier walks it once. */
__attribute__((noinline)) int follow(u32 pid, u32 tid, bool may_read)
{
    if (!settings.follow || !tid || pid == own_pid || ids_in_scope(pid, tid))
        return 0;
    if (may_read && settings.follow == FOLLOW_STACKS && !has_bit(READABLE_BIT(pid)))
        put_bit(READABLE_BIT(pid), 1);
    if (has_bit(FOLLOWED_BIT(pid)))
        return 0;
    /* It is said only once, and before the first census nobody would know whom it is about. */
    struct notice notice = {.kind = FOLLOWED, .key = tid};
    if (has_started() && send_notice(&notice))
        put_bit(FOLLOWED_BIT(pid), 1);
    return 0;
}

/* Everybody wakes the kernel's threads, so following goes no further than those. And whoever ends
 * an uninterruptible wait only shares a kernel lock with the thread, so its memory is left alone. */
INLINE void follow_waker(struct task_struct *woken, u32 pid, u32 tid)
{
    if (settings.follow && !ids_in_scope(pid, tid) && !(GET(woken->flags) & PF_KTHREAD))
        follow(pid, tid, state_bits_of(woken) & TASK_INTERRUPTIBLE && may_read_memory_of(woken));
}

INLINE void inherit_following(struct task_struct *parent, struct task_struct *child)
{
    bool is_followed = has_bit(FOLLOWED_BIT(GET(parent->tgid))) && !in_scope(parent);
    put_bit(FOLLOWED_BIT(GET(child->tgid)), is_followed);
    put_bit(READABLE_BIT(GET(child->tgid)), is_followed && has_bit(READABLE_BIT(GET(parent->tgid))));
}
