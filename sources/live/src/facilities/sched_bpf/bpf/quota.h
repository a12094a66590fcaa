/* Which threads a CPU quota holds back, and until when. The kernel has no tracepoint for either.
 *
 * From Linux 6.18 a thread throttles itself, and then leaves its CPU. Before that the kernel
 * throttles a cgroup's whole queue on one CPU: the thread that was running, those that were queued
 * behind it, and those that are woken into it later. Either way it ends at a refill of the quota,
 * which is worked out from the cgroup's timer once the thread is seen again. */
#pragma once
#include "rings.h"
#include "scope.h"

#define THROTTLES (1 << 13)
/* Threads further back in a CPU's queue are not seen to be throttled. */
#define MAX_QUEUED 512

struct throttle {
    u64 since;
    u64 first_refill;
    struct task_group *group;
    u32 refills; /* the kernel's count of those that found something throttled, at the start */
    u32 tid;
};

/* Indexed by a tid's low bits. A thread that loses its place counts as throttled until it runs. */
struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct throttle);
} throttles SEC(".maps");

static bool has_any_been_throttled;

INLINE struct throttle *throttle_of(u32 tid)
{
    u32 index = tid % THROTTLES;
    return bpf_map_lookup_elem(&throttles, &index);
}

INLINE bool kernel_has_quotas(struct task_struct *task)
{
    return settings.reasons && FIELD_EXISTS(task->se.cfs_rq->throttle_count);
}

INLINE bool kernel_throttles_queues(struct task_struct *task)
{
    return kernel_has_quotas(task) && !FIELD_EXISTS(task->throttled);
}

/* The count is of the cgroup and those above it. A real-time thread's queue is not that one. */
INLINE bool is_throttled(struct task_struct *task)
{
    if (FIELD_EXISTS(task->throttled))
        return GET(task->throttled);
    return kernel_has_quotas(task) && GET(task->prio) >= FIRST_FAIR_PRIORITY && GET(GET(task->se.cfs_rq)->throttle_count);
}

/* The outermost of the thread's cgroups that is throttled on its CPU. */
INLINE struct task_group *throttling_group(struct task_struct *task)
{
    struct sched_entity *entity = &task->se;
    struct task_group *group = 0;
    for (int depth = 0; depth < MAX_CGROUP_DEPTH && entity; depth++) {
        struct cfs_rq *queue = READ(entity->cfs_rq);
        if (!READ(queue->throttle_count))
            break;
        group = READ(queue->tg);
        entity = READ(entity->parent);
    }
    return group;
}

/* These two are not static, so that the verifier walks each once. This returns whether there was one. */
__attribute__((noinline)) int end_throttle(u32 tid)
{
    struct throttle *throttle = throttle_of(tid);
    if (!kernel_has_quotas(0) || !throttle || throttle->tid != tid)
        return 0;
    throttle->tid = 0;
    struct cfs_bandwidth *quota = &throttle->group->cfs_bandwidth;
    u64 period = READ(quota->period), now = bpf_ktime_get_ns();
    u32 refills = READ(quota->nr_throttled) - throttle->refills;
    /* A cgroup in debt needs several. Unused quota of other CPUs can also end it before any. */
    u64 end = throttle->first_refill + (refills ? refills - 1 : 0) * period;
    struct notice notice = {.kind = UNTHROTTLED, .key = tid};
    notice.value = end > throttle->since && end < now ? end : now;
    send_notice(&notice);
    return 1;
}

/* Does nothing if `only_group` is given, and another holds the thread back. */
__attribute__((noinline)) int start_throttle(u64 address, u64 only_group)
{
    struct task_struct *task = (struct task_struct *)address;
    u32 tid = READ(task->pid);
    if (!kernel_has_quotas(task) || !are_ids_watched(READ(task->tgid), tid))
        return 0;
    struct task_group *group = throttling_group(task);
    struct throttle *throttle = throttle_of(tid);
    if (!group || !throttle || (only_group && only_group != (u64)group))
        return 0;
    end_throttle(tid);
    has_any_been_throttled = 1;
    struct cgroup *cgroup = READ(group->css.cgroup);
    struct kernfs_node *directory = READ(cgroup->kn);
    struct notice notice = {.kind = THROTTLED, .key = tid, .value = READ(directory->id)};
    send_notice(&notice);
    throttle->since = notice.time;
    throttle->first_refill = READ(group->cfs_bandwidth.period_timer._softexpires);
    throttle->refills = READ(group->cfs_bandwidth.nr_throttled);
    throttle->group = group;
    throttle->tid = tid;
    return 0;
}

/* The thread is leaving its CPU because its cgroup's queue there has just been throttled. */
__attribute__((noinline)) int throttle_queue(u64 address)
{
    struct task_struct *leaving = (struct task_struct *)address;
    if (!kernel_throttles_queues(leaving))
        return 0;
    u64 group = (u64)throttling_group(leaving);
    struct cfs_rq *queue = READ(leaving->se.cfs_rq);
    struct list_head *all = &READ(queue->rq)->cfs_tasks, *link = READ(all->next);
    u64 link_offset = (u64)&leaving->se.group_node - address;
    for (int count = 0; count < MAX_QUEUED && link != all; count++, link = READ(link->next))
        start_throttle((u64)link - link_offset, group);
    return 0;
}

/* The address of a task, as the plain number that a function which is not static can take. */
INLINE u64 address_of(struct task_struct *task)
{
    return (u64)READ(task);
}

/* Returns whether the thread has been throttled since it last ran. */
INLINE bool quota_before_switch(struct task_struct *next)
{
    return kernel_has_quotas(next) && has_any_been_throttled && GET(next->pid) && end_throttle(GET(next->pid));
}

/* `prev` need not be in scope: those queued behind it may be. */
INLINE void quota_after_switch(struct task_struct *prev)
{
    if (!kernel_has_quotas(prev) || !is_throttled(prev))
        return;
    if (kernel_throttles_queues(prev))
        throttle_queue(address_of(prev));
    else
        start_throttle(address_of(prev), 0);
}

INLINE void quota_after_wakeup(struct task_struct *woken)
{
    if (kernel_throttles_queues(woken) && is_throttled(woken))
        start_throttle(address_of(woken), 0);
}
