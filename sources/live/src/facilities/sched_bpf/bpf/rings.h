/* The two ways out of the kernel.
 *
 * Switches and wakeups go as 16-byte slots into a ring for each CPU. Their tracepoints run with
 * interrupts off, so a ring has one writer at a time and needs no lock or atomic operation.
 * Everything rarer goes as a notice through one kernel ring buffer, which a storm of switches
 * therefore cannot fill, and which also wakes the reader.
 *
 * A writer raises a flag before it reads the clock. Once the reader has seen the flags down, every
 * record stamped earlier is in place, even if a hypervisor paused the writer half way. */
#pragma once
#include "atomics.h"

SHARED_TABLE(rings, struct ring);
SHARED_TABLE(slots, struct slot);

struct {
    MAP_NUMBER(type, MAP_RINGBUF);
    MAP_NUMBER(max_entries, 4096);
} notices SEC(".maps");

#define SHARED(field) (*(volatile u64 *)&(field))

INLINE struct ring *ring_of(u32 cpu)
{
    return bpf_map_lookup_elem(&rings, &cpu);
}

/* A store that the reader sees after all earlier ones. */
INLINE void publish(u64 *field, u64 value)
{
    COMPILER_BARRIER();
    if (settings.weak_memory_order)
        store_in_order(field, value);
    else
        SHARED(*field) = value;
    COMPILER_BARRIER();
}

INLINE void count_loss(struct losses *losses, u64 time)
{
    if (SHARED(losses->count) == SHARED(losses->seen))
        SHARED(losses->first_at) = time;
    publish(&losses->last_at, time);
    __sync_fetch_and_add(&losses->count, 1);
}

INLINE void wake_reader(void)
{
    u64 doorbell = 0;
    bpf_ringbuf_output(&notices, &doorbell, sizeof doorbell, RINGBUF_FORCE_WAKEUP);
}

INLINE struct slot *slot_at(u32 cpu, u64 position)
{
    u32 index = cpu * settings.slots + (position & (settings.slots - 1));
    return bpf_map_lookup_elem(&slots, &index);
}

/* The writer's flag must be up. */
INLINE void put_slot(struct ring *ring, u32 cpu, u64 time, enum slot_kind kind, u32 detail, u32 tid, u32 other)
{
    u64 head = ring->head, tail = SHARED(ring->tail);
    struct slot *slot = slot_at(cpu, head);
    if (slot && head - tail < settings.slots) {
        slot->time = time;
        slot->subject = kind << KIND_SHIFT | detail << DETAIL_SHIFT | tid;
        slot->other = other;
        publish(&ring->head, head + 1);
    } else {
        count_loss(&ring->lost, time);
    }
}

INLINE void end_writing(struct ring *ring)
{
    publish(&ring->writing_slot, 0);
    u64 tail = SHARED(ring->tail);
    if (ring->head - tail > settings.wake_level && ring->woken_for_tail != tail + 1) {
        ring->woken_for_tail = tail + 1;
        wake_reader();
    }
}

/* Returns the slot's time, which is `time` unless that is 0. */
INLINE u64 write_slot(struct ring *ring, u32 cpu, u64 time, enum slot_kind kind, u32 detail, u32 tid, u32 other)
{
    publish(&ring->writing_slot, 1);
    if (!time)
        time = bpf_ktime_get_ns();
    put_slot(ring, cpu, time, kind, detail, tid, other);
    end_writing(ring);
    return time;
}

INLINE u64 wakeup_for(void *buffer, bool is_urgent)
{
    bool is_filling = bpf_ringbuf_query(buffer, RINGBUF_AVAILABLE) >
                      bpf_ringbuf_query(buffer, RINGBUF_SIZE) / 8;
    return is_urgent || is_filling ? RINGBUF_FORCE_WAKEUP : RINGBUF_NO_WAKEUP;
}

INLINE bool has_started(void)
{
    struct ring *ring = ring_of(bpf_get_smp_processor_id());
    return ring && SHARED(ring->has_started);
}

/* Returns whether there was room. */
INLINE bool send_notice(struct notice *notice)
{
    notice->cpu = bpf_get_smp_processor_id();
    struct ring *ring = ring_of(notice->cpu);
    if (!ring)
        return 0;
    __sync_fetch_and_add(&ring->writing_notices, 1);
    notice->time = bpf_ktime_get_ns();
    bool is_sent = !bpf_ringbuf_output(&notices, notice, sizeof *notice, wakeup_for(&notices, 0));
    if (!is_sent)
        count_loss(&ring->lost, notice->time);
    __sync_fetch_and_add(&ring->writing_notices, -1);
    return is_sent;
}
