/* Copies the parts of the current thread's user stack that are in memory.
 *
 * The functions are not static, and keep their state in the draft, so the verifier walks each once. */
#pragma once
#include "arch.h"

#define PAGE 4096
/* How far up it looks. A buffer that has never been written takes up no pages. */
#define SPANNED_PAGES 64
#define MAX_SIGNAL_STEPS 192
#define MAX_STACK_BYTES (1ULL << 30)

struct draft {
    struct stack_head head;
    u8 user[USER_PAGES * PAGE];
    u64 copied;
};

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct draft);
} drafts SEC(".maps");

struct {
    MAP_NUMBER(type, MAP_RINGBUF);
    MAP_NUMBER(max_entries, 4096);
} stacks SEC(".maps");

enum { COPIED, ABSENT, FULL };

/* Copies up to the end of the page, or to `end`. A read that meets an absent page gives nothing. */
__attribute__((noinline)) int copy_page(u32 index, u64 from, u64 end)
{
    struct draft *draft = bpf_map_lookup_elem(&drafts, &index);
    if (!settings.user_stacks || !draft || from >= end)
        return FULL;
    u64 used = draft->copied, part = draft->head.parts, size = PAGE - (from & (PAGE - 1));
    if (end - from < size)
        size = end - from;
    FORGET_BOUNDS(size);
    if (part >= USER_PAGES || used > (USER_PAGES - 1) * PAGE || size > PAGE)
        return FULL;
    if (bpf_probe_read_user(draft->user + used, size, from))
        return ABSENT;
    draft->head.starts[part] = from;
    draft->head.lengths[part] = size;
    draft->head.parts = part + 1;
    draft->copied = used + size;
    return COPIED;
}

/* An `end` that is too far to be the stack's is not known, and then an absent page is the end. */
__attribute__((noinline)) int copy_pages(u32 index, u64 from, u64 end)
{
    if (!settings.user_stacks)
        return 0;
    int last = end - from < MAX_STACK_BYTES ? FULL : ABSENT;
    for (int page = 0; page < SPANNED_PAGES && copy_page(index, from, end) < last; page++)
        from = (from | (PAGE - 1)) + 1;
    return 0;
}

INLINE u64 stack_end(struct task_struct *task, u64 sp)
{
    /* The main thread's stack starts where the kernel says. Thread libraries put their own
     * block just above the others. */
    u64 in_main = GET(GET(task->mm)->start_stack) - sp, in_thread = thread_pointer(task) - sp;
    u64 nearest = in_main < in_thread ? in_main : in_thread;
    return nearest < MAX_STACK_BYTES ? sp + nearest : ~0ULL;
}

/* A signal's handler runs on the stack at `base`. This copies the stack that it interrupted, which it
 * finds in the saved context. That context is known by its own note of where the handler's stack is. */
__attribute__((noinline)) int copy_under_signal(u32 index, u64 base, u64 size)
{
    if (!settings.user_stacks)
        return 0;
    u64 at = ((base + size) & -SIGNAL_ALIGNMENT) - SIGNAL_STACK_NOTE, saved[3];
    for (int step = 0; step < MAX_SIGNAL_STEPS; step++, at -= SIGNAL_ALIGNMENT) {
        bpf_probe_read_user(saved, sizeof saved, at);
        if (!((saved[0] ^ base) | (saved[2] ^ size))) {
            bpf_probe_read_user(saved, sizeof saved[0], at + SIGNAL_SAVED_SP);
            return copy_pages(index, saved[0], stack_end(current_task(), saved[0]));
        }
    }
    return 0;
}

INLINE void copy_user_stack(u32 index, u64 sp)
{
    struct task_struct *task = current_task();
    u64 base = GET(task->sas_ss_sp), size = GET(task->sas_ss_size);
    if (sp - base < size) {
        copy_pages(index, sp, base + size);
        copy_under_signal(index, base, size);
    } else {
        copy_pages(index, sp, stack_end(task, sp));
    }
}
