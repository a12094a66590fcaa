/* Which threads' switches and wakeups are recorded. The map has up to four runs of bits: for the
 * processes in scope, for the threads in scope, for the processes that are followed, and for those
 * of them whose memory may be read. The bits may cover too much, since user space filters again. */
#pragma once
#include "atomics.h"

#define THREAD_BIT(tid) ((1 << TID_BITS) + (tid))
#define FOLLOWED_BIT(pid) ((2 << TID_BITS) + (pid))
#define READABLE_BIT(pid) ((3 << TID_BITS) + (pid))
#define MAX_CGROUP_DEPTH 32

SHARED_TABLE(scope, u64);
/* The ids of the chosen cgroups. They change when a service manager makes one anew. */
SHARED_TABLE(cgroup_ids, u64);

INLINE bool has_bit(u32 bit)
{
    u32 index = bit / 64;
    u64 *word = bpf_map_lookup_elem(&scope, &index);
    return word && *word >> bit % 64 & 1;
}

INLINE void put_bit(u32 bit, bool value)
{
    u32 index = bit / 64;
    u64 *word = bpf_map_lookup_elem(&scope, &index);
    if (word)
        change_bit(word, bit, value);
}

INLINE bool ids_in_scope(u32 pid, u32 tid)
{
    if (!settings.by_process && !settings.by_thread)
        return 1;
    return (settings.by_process && has_bit(pid)) || (settings.by_thread && has_bit(THREAD_BIT(tid)));
}

INLINE bool in_scope(struct task_struct *task)
{
    return ids_in_scope(GET(task->tgid), GET(task->pid));
}

INLINE bool are_ids_watched(u32 pid, u32 tid)
{
    return ids_in_scope(pid, tid) || (settings.follow && has_bit(FOLLOWED_BIT(pid)));
}

INLINE bool is_watched(struct task_struct *task)
{
    return are_ids_watched(GET(task->tgid), GET(task->pid));
}

INLINE bool may_read_memory(u32 pid, u32 tid)
{
    return ids_in_scope(pid, tid) || (settings.follow == FOLLOW_STACKS && has_bit(READABLE_BIT(pid)));
}

INLINE bool may_read_memory_of(struct task_struct *task)
{
    return may_read_memory(GET(task->tgid), GET(task->pid));
}

/* Not static, so that the verifier walks this loop once rather than at every depth. */
__attribute__((noinline)) int is_chosen_cgroup(u64 id)
{
    for (u32 i = 0; i < MAX_CGROUPS && i < settings.cgroup_count; i++) {
        u32 index = i;
        u64 *chosen = bpf_map_lookup_elem(&cgroup_ids, &index);
        if (chosen && *chosen == id)
            return 1;
    }
    return 0;
}

INLINE enum verdict judge_cgroup(struct cgroup *cgroup)
{
    for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
        struct kernfs_node *directory = READ(cgroup->kn);
        if (is_chosen_cgroup(READ(directory->id)))
            return INSIDE;
        struct cgroup_subsys_state *parent = READ(cgroup->self.parent);
        cgroup = READ(parent->cgroup);
    }
    return OUTSIDE;
}

/* A task's id in prof's pid namespace, or 0 if it has none there. */
INLINE u32 visible_id(struct task_struct *task)
{
    if (!settings.pid_namespace)
        return GET(task->pid);
    struct pid *pid = GET(task->thread_pid);
    u32 deepest = GET(pid->level);
    struct upid *number = &pid->numbers[0];
    for (u32 level = 0; level <= MAX_PID_NAMESPACE_DEPTH && level <= deepest; level++, number++) {
        struct pid_namespace *namespace = READ(number->ns);
        if (READ(namespace->ns.inum) == settings.pid_namespace)
            return READ(number->nr);
    }
    return 0;
}
