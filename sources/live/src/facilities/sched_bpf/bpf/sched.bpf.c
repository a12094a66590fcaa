/* Records the scheduler's events. Rebuild with sources/bpf/build after a change.
 *
 * A tracepoint program's argument is the array of the tracepoint's own arguments. */
#include "context.h"
#include "follow.h"
#include "gates.h"
#include "listing.h"
#include "quota.h"
#include "reasons.h"
#include "rings.h"
#include "scope.h"
#include "stacks.h"
#include "states.h"
#ifndef UNTYPED
#include "probes.h"
#endif
#ifdef WITH_COUNTING
#include "counting.h"
#include "layer_hooks.h"
#define send_stack(...) (void)0
#else
#define count_switch(...) 0
#define count_wakeup(...) 0
#define start_track(...) (void)0
#define find_track(...) (void)0
#endif
#ifdef WITH_OBJECTS
#include "survey.h"
#include "socket_hooks.h"
#include "wakeups.h"
#include "bursts.h"
#define SUMS_STAYS settings.burst_places
#else
#define SUMS_STAYS 0
#define sum_switch(...) 0
#define sum_wakeup(...) 0
#endif

/* The kernel lets only GPL-compatible programs read its structures. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define TASK(argument) ((struct task_struct *)(argument))

INLINE void record_switch(u64 *arguments, enum state state, u32 state_bits, u64 time, bool was_throttled)
{
    struct task_struct *prev = TASK(arguments[1]), *next = TASK(arguments[2]);
    /* Like births and names, deaths are recorded for all: any thread may be a waker. */
    bool starts_wait = state != DEAD && settings.switch_outs >> state & 1 && is_watched(prev);
    if (!settings.all_switches && state != DEAD && !starts_wait && !(settings.switch_ins && is_watched(next)))
        return;
    u32 cpu = bpf_get_smp_processor_id();
    struct ring *ring = ring_of(cpu);
    if (!ring)
        return;
    ring->switched_to = GET(next->pid);
    u32 reason = NO_REASON;
    if (starts_wait)
        reason = wait_reason(prev, state, state_bits);
    else if (settings.follow)
        reason = UNKNOWN_TO_VERIFIER(rough_reason(prev, state));
    if (SUMS_STAYS)
        time = sum_switch(ring, cpu, GET(prev->pid), GET(next->pid), state, reason, starts_wait, was_throttled);
    else
        time = write_slot(ring, cpu, time, SWITCH, state, GET(prev->pid), reason << DETAIL_SHIFT | GET(next->pid));
    ring->switched_at = time;
    /* What sums stays has no use for the stack of a run delay. */
    if (SUMS_STAYS && starts_wait && state == RUN_DELAY) {
        note_waiting(GET(prev->pid), NOT_WAITING);
    } else if ((settings.wait_stacks || settings.objects) && starts_wait && GET(prev->pid)) {
        note_waiting(GET(prev->pid), time);
        if (settings.wait_stacks == LEAVING)
            send_stack(arguments, LEAVING, GET(prev->pid), 0);
    }
}

SEC("tp_btf/sched_switch")
int sched_switch(u64 *arguments)
{
    struct task_struct *prev = TASK(arguments[1]), *next = TASK(arguments[2]);
    bool preempted = (u8)arguments[0];
    bool was_throttled = quota_before_switch(next);
    u32 state_bits = leaving_state_bits(arguments);
    enum state state = UNKNOWN_TO_VERIFIER(preempted ? RUN_DELAY : blocked_state(prev, state_bits));
    u64 time = count_switch(prev, next, state, state_bits, was_throttled);
    record_switch(arguments, state, state_bits, time, was_throttled);
    quota_after_switch(prev);
    if (settings.probe_columns && state == DEAD && leaves_its_threads(prev))
        escape_probes();
    return 0;
}

/* Some kernels do not trace a switch away from some tasks. Without this, the thread that came next
 * would be in an unknown state for all of its run. */
INLINE void check_switch_in(struct task_struct *task)
{
    struct ring *ring = ring_of(bpf_get_smp_processor_id());
    if (!ring || ring->switched_to == GET(task->pid))
        return;
    /* Interrupts are on, so the ring must not be written. */
    struct notice notice = {.kind = CAME_UNSEEN, .key = GET(task->pid)};
    send_notice(&notice);
}

/* The clock costs as much as the rest of a program, so this reads it only if the switch did not. */
INLINE u64 resumed_at(struct task_struct *task)
{
    struct ring *ring = settings.switch_ins ? ring_of(bpf_get_smp_processor_id()) : 0;
    return ring && ring->switched_to == GET(task->pid) ? ring->switched_at : bpf_ktime_get_ns();
}

/* The thread is back, and has not yet returned from the calls that it waited in. */
INLINE int resume(void *context)
{
    struct task_struct *task = current_task();
    if (!GET(task->pid))
        return 0;
    bool watched = is_watched(task);
    if (settings.all_switches || (settings.switch_ins && watched))
        check_switch_in(task);
    if (!watched)
        return 0;
    /* In a run that sums, the wakeup has decided. */
    if (SUMS_STAYS ? is_waiting(GET(task->pid)) : has_waited(GET(task->pid), resumed_at(task), settings.stack_threshold))
        send_stack(context, RESUMING, GET(task->pid), 0);
    note_waiting(GET(task->pid), NOT_WAITING);
    return 0;
}

SEC("tp_btf/sched_exit_tp")
int sched_exit_tp(u64 *arguments)
{
    return (u8)arguments[0] ? resume(arguments) : 0;
}

/* For a kernel that lacks that tracepoint. */
SEC("kprobe")
int after_switch(void *context)
{
    return resume(context);
}

INLINE bool meets_conditions(struct bpf_perf_event_data *tick, struct task_struct *task)
{
    u32 priority = GET(task->prio) + 1;
    if (settings.least_running || settings.most_running != ~0U) {
        if (!FIELD_EXISTS(task->se.cfs_rq->rq))
            return 0;
        u32 running = GET(GET(GET(task->se.cfs_rq)->rq)->nr_running);
        if (running < settings.least_running || running > settings.most_running)
            return 0;
    }
    if (settings.unsampled_pid && (visible_id(task) == settings.unsampled_pid || visible_id(GET(task->group_leader)) == settings.unsampled_pid))
        return 0;
    if (settings.unsampled_interrupts && settings.unsampled_interrupts & (has_interrupts_on(tick) ? 2 : 1))
        return 0;
    FORGET_BOUNDS(priority);
    return !(settings.unsampled_policies >> GET(task->policy) & 1) && priority < PRIORITIES && !settings.unsampled_priorities[priority];
}

SEC("perf_event")
int sample(void *context)
{
    struct task_struct *task = current_task();
    if (GET(task->pid) && is_watched(task) && meets_conditions(context, task))
        send_stack(context, SAMPLED, GET(task->pid), 0);
    return 0;
}

/* A thread that wakes itself stays on its CPU, so there is nothing to record. It is also the one
 * wakeup that is traced with interrupts on, when the ring must not be written. */
INLINE bool is_worth_recording(struct task_struct *woken)
{
    return is_watched(woken) && GET(woken->pid) != GET(current_task()->pid);
}

INLINE int record_wakeup(struct task_struct *task)
{
    if (!is_worth_recording(task))
        return 0;
    u64 time = count_wakeup(task);
    u32 cpu = bpf_get_smp_processor_id();
    struct ring *ring = settings.wakeups ? ring_of(cpu) : 0;
    if (ring && !SUMS_STAYS)
        write_slot(ring, cpu, time, WAKEUP, 0, GET(task->pid), 0);
    else if (ring && !is_sampled(ring, task, sum_wakeup(ring, cpu, GET(task->pid)), OF_STACK))
        note_waiting(GET(task->pid), NOT_WAITING);
    quota_after_wakeup(task);
    return 0;
}

SEC("tp_btf/sched_wakeup")
int sched_wakeup(u64 *arguments)
{
    return record_wakeup(TASK(arguments[0]));
}

SEC("tp_btf/sched_wakeup_new")
int sched_wakeup_new(u64 *arguments)
{
    return record_wakeup(TASK(arguments[0]));
}

SEC("tp_btf/sched_waking")
int sched_waking(u64 *arguments)
{
    struct task_struct *task = TASK(arguments[0]), *current = current_task();
    bool is_stranger = !is_watched(task);
    if (GET(task->pid) == GET(current->pid) || (is_stranger && !(settings.follow && settings.objects)))
        return 0;
    u32 cpu = bpf_get_smp_processor_id();
    struct ring *ring = ring_of(cpu);
    if (!ring)
        return 0;
    enum waker waker = UNKNOWN_TO_VERIFIER(waking_context(ring, current));
    u32 pid = GET(current->tgid), tid = GET(current->pid);
#ifdef WITH_OBJECTS
    if (is_stranger && !follow_request(task, current, waker))
        return 0;
    struct sender sender = {};
    bool is_described = 0;
    u64 now = settings.objects ? bpf_ktime_get_ns() : 0;
    if (settings.objects)
        sender = describe_wakeup(ring, cpu, now, task, current, waker, &is_described);
    if (sender.tid && sender.tid != GET(task->pid))
        waker = BY_TASK, pid = sender.pid, tid = sender.tid;
#endif
    if (waker == BY_TASK)
        follow_waker(task, pid, tid);
#ifdef WITH_OBJECTS
    if (SUMS_STAYS && hold_waking(ring, now, GET(task->pid), waker, tid, is_described))
        return 0;
#endif
    u64 time = write_slot(ring, cpu, 0, WAKING, waker, GET(task->pid), tid);
    /* The wait goes on until the wakeup, a little after this. */
    u64 nearly = settings.stack_threshold - settings.stack_threshold / 8;
    if (settings.waker_stacks && waker != BY_UNKNOWN && has_waited(GET(task->pid), time, nearly))
        send_stack(arguments, WAKING_UP, GET(task->pid), waker != BY_TASK || tid != GET(current->pid));
    return 0;
}

#define TIMER_HOOK(name, flag, value)                                                              \
    SEC("tp_btf/" #name) int name(u64 *arguments)                                                  \
    {                                                                                              \
        struct ring *ring = ring_of(bpf_get_smp_processor_id());                                   \
        if (ring)                                                                                  \
            ring->flag = value;                                                                    \
        return 0;                                                                                  \
    }
TIMER_HOOK(hrtimer_expire_entry, in_hrtimer, 1)
TIMER_HOOK(hrtimer_expire_exit, in_hrtimer, 0)
TIMER_HOOK(timer_expire_entry, in_wheel_timer, 1)
TIMER_HOOK(timer_expire_exit, in_wheel_timer, 0)

INLINE void describe(struct notice *notice, struct task_struct *task)
{
    notice->key = GET(task->pid);
    notice->leader_key = GET(task->tgid);
    notice->tid = visible_id(task);
    notice->pid = visible_id(GET(task->group_leader));
    bpf_probe_read_kernel_str(notice->comm, sizeof notice->comm, task->comm);
}

SEC("tp_btf/task_newtask")
int task_newtask(u64 *arguments)
{
    struct task_struct *child = TASK(arguments[0]), *parent = current_task();
    struct notice notice = {.kind = BORN, .other = GET(parent->pid)};
    describe(&notice, child);
    if (settings.by_thread)
        put_bit(THREAD_BIT(GET(child->pid)), 0);
    if (settings.by_process && GET(child->pid) == GET(child->tgid)) {
        if (settings.launcher && visible_id(parent) == settings.launcher)
            notice.verdict = INSIDE;
        if (settings.cgroup_count && !settings.cgroup_hierarchy && arguments[1] & CLONE_INTO_CGROUP)
            notice.verdict = judge_cgroup(GET(GET(child->cgroups)->dfl_cgrp));
        bool inherited = settings.follow_children && has_bit(GET(parent->tgid));
        put_bit(GET(child->tgid), notice.verdict ? notice.verdict == INSIDE : inherited);
        if (inherited)
            escape_probes();
    }
    if (settings.follow && GET(child->pid) == GET(child->tgid))
        inherit_following(parent, child);
    if (settings.wait_stacks || settings.objects)
        note_waiting(GET(child->pid), bpf_ktime_get_ns());
    start_track(child);
    if (notice.tid)
        send_notice(&notice);
    return 0;
}

SEC("tp_btf/task_rename")
int task_rename(u64 *arguments)
{
    struct notice notice = {
        .kind = RENAMED, .key = GET(TASK(arguments[0])->pid), .other = GET(current_task()->pid)};
    bpf_probe_read_kernel_str(notice.comm, sizeof notice.comm, (char *)arguments[1]);
    send_notice(&notice);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int sched_process_exec(u64 *arguments)
{
    struct notice notice = {.kind = EXEC, .key = GET(TASK(arguments[0])->pid), .other = arguments[1]};
    if (notice.key == notice.other)
        return 0;
    if (settings.by_thread && has_bit(THREAD_BIT(notice.other)))
        put_bit(THREAD_BIT(notice.key), 1);
    if (in_scope(TASK(arguments[0])))
        escape_probes();
    send_notice(&notice);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int cgroup_attach_task(u64 *arguments)
{
    struct cgroup *cgroup = (struct cgroup *)arguments[0];
    struct task_struct *task = TASK(arguments[2]);
    if (GET(GET(cgroup->root)->hierarchy_id) != settings.cgroup_hierarchy)
        return 0;
    struct notice notice = {.kind = MOVED, .key = GET(task->pid), .whole_process = (u8)arguments[3]};
    notice.verdict = judge_cgroup(cgroup);
    /* The bit covers all the time that the engine takes the process to be inside. */
    if (notice.verdict == INSIDE)
        put_bit(GET(task->tgid), 1);
    send_notice(&notice);
    if (notice.verdict == OUTSIDE && notice.whole_process)
        put_bit(GET(task->tgid), 0);
    return 0;
}

INLINE int list_thread(struct bpf_iter__task *iterator, struct task_struct *task)
{
    if (!task || GET(task->exit_state))
        return 0;
    if (settings.follow)
        own_pid = GET(current_task()->tgid);
    find_track(task);
    u32 state_bits;
    struct notice notice = {
        .kind = LISTED,
        .time = GET(task->start_time),
        .value = GET(task->nvcsw) + GET(task->nivcsw),
        .cpu = cpu_of(task),
        .other = visible_id(GET(GET(task->real_parent)->group_leader)),
        .state = present_state(task, &state_bits),
    };
    notice.reason = wait_reason(task, notice.state, state_bits);
    describe(&notice, task);
    return add_to_list(iterator, &notice, sizeof notice);
}

SEC("iter/task")
int census(struct bpf_iter__task *context)
{
    list_thread(context, context->task);
    return 0;
}

#ifdef UNTYPED
SEC("raw_tp")
int census_by_id(u64 *arguments)
{
    return list_thread(0, task_with_id(arguments[0]));
}
#endif
