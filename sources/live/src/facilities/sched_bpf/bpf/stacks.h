/* Takes the current thread's stack: the kernel's return addresses, and a copy of the user stack
 * for user space to unwind. */
#pragma once
#include "python.h"
#include "rings.h"
#include "scope.h"
#include "user_stack.h"

/* When each thread left its CPU, indexed by the low bits of its tid. The other bits replace the
 * time's lowest, so that a thread can tell when another has taken its place. */
#define OWNER_MASK ((1ULL << (TID_BITS - INDEX_BITS)) - 1)
#define NOT_WAITING (~0ULL)

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, u64);
} wait_starts SEC(".maps");

#define KNOWN_PROCESSES 4096
static u32 known_processes[KNOWN_PROCESSES];

INLINE bool is_first_of(u32 pid)
{
    u32 *place = &known_processes[pid % KNOWN_PROCESSES], known = *place;
    *place = pid;
    return known != pid;
}

INLINE u64 *wait_start(u32 tid)
{
    u32 index = tid & ((1 << INDEX_BITS) - 1);
    return bpf_map_lookup_elem(&wait_starts, &index);
}

INLINE void note_waiting(u32 tid, u64 since)
{
    u64 *entry = wait_start(tid);
    if (entry)
        *entry = (since & ~OWNER_MASK) | tid >> INDEX_BITS;
}

/* When the thread left its CPU, or 0 if that is not known. */
INLINE u64 waiting_since(u32 tid)
{
    u64 *entry = wait_start(tid);
    return entry && (*entry & OWNER_MASK) == tid >> INDEX_BITS ? *entry & ~OWNER_MASK : 0;
}

INLINE bool is_waiting(u32 tid)
{
    return waiting_since(tid) != (NOT_WAITING & ~OWNER_MASK);
}

/* In doubt it says yes, which costs a stack but loses none. */
INLINE bool has_waited(u32 tid, u64 now, u64 threshold)
{
    u64 since = waiting_since(tid);
    bool spans_tick = settings.short_wait_stacks && since >> TICK_BITS != now >> TICK_BITS;
    return since < now && (spans_tick || now - since > threshold);
}

enum sample_of { OF_OBJECT, OF_STACK };
#define STALL 50000000
#define BETWEEN_EXTRA_SAMPLES 10000000

/* When each call site, by its hash, last had each favour. That allows 2,560 of each in a second. */
#define SITE_BITS 7
enum favour { EXTRA_STACK, RESERVED_ROOM, FAVOURS };
static u64 site_favoured_at[FAVOURS][1 << SITE_BITS];

INLINE bool is_first_at_site(struct task_struct *task, u64 now, enum favour favour)
{
    u64 *latest = &site_favoured_at[favour][call_site_of(task) * 0x9e3779b1u >> (32 - SITE_BITS)];
    if (now < *latest + STALL)
        return 0;
    *latest = now;
    return 1;
}

/* Whether a sleep gets its own object, and in a run that sums, its own stack. Threads take turns at
 * the ticks of a longer period. That may pass over all who share a stall, so the first gets an extra.
 * So does the first at each call site, or a culprit among them would borrow the stack of another sleep. */
INLINE bool is_sampled(struct ring *ring, struct task_struct *task, u64 now, enum sample_of what)
{
    u32 tid = GET(task->pid);
    u64 since = waiting_since(tid);
    if (!settings.burst_places)
        return since >> TICK_BITS < now >> TICK_BITS;
    u64 phase = tid * -SHARED(ring->tick_mask);
    bool is_long = now - since > settings.longest_summed && now - since >= 1 << TICK_BITS;
    if (since >= now)
        return 0;
    if (is_long || ((since + phase) ^ (now + phase)) & SHARED(ring->stack_mask))
        return 1;
    if (now - since < STALL)
        return 0;
    if (what == OF_STACK && is_first_at_site(task, now, EXTRA_STACK))
        return 1;
    if (now - ring->extra_sample_at[what] < BETWEEN_EXTRA_SAMPLES)
        return 0;
    ring->extra_sample_at[what] = now;
    return 1;
}

/* In a run that sums, a lost stack is replaced by a like wait's. So the buffer's last eighth is kept for
 * waits that have no like, which a crowd's stacks would otherwise push out. */
INLINE bool is_crowded_out(struct task_struct *task, enum moment moment, u64 now)
{
    if (!settings.burst_places || bpf_ringbuf_query(&stacks, RINGBUF_AVAILABLE) < bpf_ringbuf_query(&stacks, RINGBUF_SIZE) / 8 * 7)
        return 0;
    return !((moment == RESUMING || moment == LEAVING) && is_first_at_site(task, now, RESERVED_ROOM));
}

INLINE void send_stack(void *context, enum moment moment, u32 subject, bool in_interrupt)
{
    struct task_struct *task = current_task();
    u32 cpu = bpf_get_smp_processor_id(), index = cpu * MOMENTS + moment;
    struct ring *ring = ring_of(cpu);
    struct draft *draft = bpf_map_lookup_elem(&drafts, &index);
    if (!ring || !draft)
        return;
    struct stack_head *head = &draft->head;
    __sync_fetch_and_add(&ring->writing_notices, 1);
    head->time = bpf_ktime_get_ns();
    if (is_crowded_out(task, moment, head->time)) {
        count_loss(&ring->lost_stacks, head->time);
        __sync_fetch_and_add(&ring->writing_notices, -1);
        return;
    }
    head->period = moment == SAMPLED ? ((struct bpf_perf_event_data *)context)->sample_period : 0;
    head->subject = subject;
    head->cpu = cpu;
    head->moment = moment;
    head->in_interrupt = in_interrupt;
    head->parts = draft->copied = 0;
    if (settings.kernel_stacks)
        bpf_get_stack(context, head->kernel, sizeof head->kernel, 0);

    /* An interrupted thread is a bystander, and one outside our pid namespace is not ours. */
    bool is_first = 0, is_lost = 0;
    bool may_read = moment == WAKING_UP || !settings.follow || may_read_memory_of(task);
    if (settings.user_stacks && may_read && !in_interrupt && GET(task->mm) && (head->tid = visible_id(task))) {
        head->pid = visible_id(GET(task->group_leader));
        u64 sp = copy_user_registers(head->registers, task);
        if (moment != SAMPLED || settings.sample_callers)
            copy_user_stack(index, sp);
        is_first = is_first_of(GET(task->tgid));
        is_lost = send_python_calls(index, head->time);
    } else {
        __builtin_memset(head->registers, 0, sizeof head->registers);
    }

    /* A process's first stack is read at once, while the process is sure to be there to look at.
     * Waking the reader for more would delay the very threads that we measure. */
    u64 wakeup = wakeup_for(&stacks, is_first);
    u64 size = sizeof *head + draft->copied;
    FORGET_BOUNDS(size);
    if (is_lost || size > sizeof *head + sizeof draft->user || bpf_ringbuf_output(&stacks, draft, size, wakeup))
        count_loss(&ring->lost_stacks, head->time);
    __sync_fetch_and_add(&ring->writing_notices, -1);
}
