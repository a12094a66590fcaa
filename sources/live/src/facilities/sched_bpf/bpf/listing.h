/* Lists of threads. A kernel without BTF has no iterators, so there prof runs a program once for each id
 * in /proc, and takes its record from a map. */
#pragma once
#include "scope.h"

#ifdef UNTYPED

/* An entry of the kernel's radix trees that has this in its low bits is a further node. */
#define NODE_MARK 2
#define MAX_TREE_DEPTH 4

SHARED_TABLE(listed, struct waiter);

/* The thread with that id in prof's pid namespace, or 0. */
INLINE struct task_struct *task_with_id(u32 id)
{
    struct pid *own = READ(current_task()->thread_pid);
    struct upid *innermost = &own->numbers[0] + READ(own->level);
    u64 entry = (u64)READ(READ(innermost->ns)->idr.idr_rt.xa_head);
    for (int depth = 0; depth < MAX_TREE_DEPTH && (entry & 3) == NODE_MARK; depth++) {
        struct xa_node *node = (struct xa_node *)(entry - NODE_MARK);
        void **slots = &node->slots[0];
        entry = (u64)READ(slots[id >> READ(node->shift) & 63]);
    }
    u64 link = (u64)READ(((struct pid *)entry)->tasks[0].first);
    struct task_struct *task = (struct task_struct *)(link - OFFSET_OF(struct task_struct, pid_links));
    return link && visible_id(task) == id ? task : 0;
}

#endif

/* Returns whether the record is in that map. */
INLINE int add_to_list(struct bpf_iter__task *iterator, void *record, u32 size)
{
#ifdef UNTYPED
    u32 zero = 0;
    struct waiter *room = iterator ? 0 : bpf_map_lookup_elem(&listed, &zero);
    if (!iterator)
        return room && !bpf_probe_read_kernel(room, size, record);
#endif
    bpf_seq_write(iterator->meta->seq, record, size);
    return 0;
}
