/* Sums the short stays of busy threads, and sends the others' events as usual. prof_core::summing
 * explains ticks and bursts.
 *
 * A thread's events come under its run queue's lock, so its burst has one writer at a time. The
 * reader takes a burst from the table if the stay after it goes on into a later tick. */
#pragma once
#include "rings.h"

#define KEY(state, reason) ((state) << 4 | (reason))
/* A thread keeps its place for this long after its latest event, so two never write to one. */
#define TENURE 20000000

/* By the low bits of a tid, and then by CPU. */
SHARED_TABLE(bursts, struct burst);

/* One event. The reader waits until `end_writing`. */
struct instant {
    struct ring *ring;
    u64 now;
    u64 tick; /* its start */
    u32 cpu;
};

INLINE struct instant begin_instant(struct ring *ring, u32 cpu)
{
    publish(&ring->writing_slot, 1);
    u64 now = bpf_ktime_get_ns(), tick = now & SHARED(ring->tick_mask), floor = SHARED(ring->tick_floor);
    return (struct instant){ring, now, tick > floor ? tick : floor, cpu};
}

INLINE u32 place_of(u32 tid)
{
    return tid & (settings.burst_places - 1);
}

INLINE struct burst *burst_at(u32 place)
{
    return bpf_map_lookup_elem(&bursts, &place);
}

/* A thread that finds its place taken has all its events sent. */
INLINE struct burst *claim_burst(u32 tid, struct instant *at)
{
    struct burst *burst = tid ? burst_at(place_of(tid)) : 0;
    if (!burst || burst->tid == tid)
        return burst;
    if (burst->start || burst->since + TENURE > at->tick)
        return 0;
    burst->tid = tid;
    burst->key = KEY(DEAD, NO_REASON);
    burst->part = BURST_PARTS;
    burst->waker = burst->switches = burst->was_summed = 0;
    return burst;
}

/* A ring that is half full does not wait for the reader to ask. */
INLINE u32 exact_switches(struct ring *ring)
{
    return ring->head - SHARED(ring->tail) > settings.slots / 2 ? FEWEST_SWITCHES : SHARED(ring->exact_switches);
}

INLINE bool is_short(struct burst *burst, struct instant *at)
{
    return burst->since >= at->tick && at->now - burst->since - 1 < settings.longest_summed;
}

INLINE bool may_sum(struct burst *burst, struct instant *at)
{
    return burst->part < BURST_PARTS && is_short(burst, at) && burst->switches >= exact_switches(at->ring);
}

/* Moves a burst to the ring. It is not static, so that the verifier walks it once. */
__attribute__((noinline)) int send_burst(u32 place, u32 cpu)
{
    struct burst *burst = burst_at(place);
    struct ring *ring = ring_of(cpu);
    if (!settings.burst_places || !burst || !ring)
        return 0;
    u64 head = ring->head;
    struct slot *first = slot_at(cpu, head);
    if (first && head - SHARED(ring->tail) < settings.slots - BURST_SLOTS) {
        *first = (struct slot){burst->start, BURST << KIND_SHIFT};
#pragma unroll
        for (u32 i = 0; i < BURST_SLOTS; i++) {
            struct slot *slot = slot_at(cpu, head + 1 + i);
            if (slot)
                *slot = ((struct slot *)burst)[i];
        }
        publish(&ring->head, head + 1 + BURST_SLOTS);
    } else {
        count_loss(&ring->lost, burst->start);
    }
    publish(&burst->start, 0);
    __builtin_memset(burst->parts, 0, sizeof burst->parts);
    return 0;
}

INLINE void end_stay_of(struct burst *burst, struct instant *at, bool is_summed)
{
    u64 part = burst->part;
    FORGET_BOUNDS(part);
    if (!is_summed) {
        if (burst->start)
            send_burst(place_of(burst->tid), at->cpu);
        /* The stack of such a wait comes before the thread's next switch, which must be sent. */
        if (!is_short(burst, at)) {
            burst->switches = burst->was_summed ? FEWEST_SWITCHES - 1 : 0;
            burst->was_summed = 0;
        }
        if (part >= BURST_PARTS)
            __builtin_memset(burst->keys, 0, sizeof burst->keys);
        return;
    }
    burst->was_summed = 1;
    if (burst->is_watched && part < BURST_PARTS) {
        if (!burst->start)
            burst->start = burst->since;
        burst->parts[part].length += at->now - burst->since;
        burst->parts[part].count++;
    }
}

INLINE u32 part_for(struct burst *burst, u32 key)
{
    if (key == KEY(RUNNING, NO_REASON) || key == KEY(RUN_DELAY, NO_REASON))
        return key >> 4;
    /* A throttled run delay has notices of its own. */
    if (key >> 4 == RUN_DELAY || key >> 4 == DEAD)
        return BURST_PARTS;
    u32 part = RUN_DELAY + 1;
#pragma unroll
    for (; part < BURST_PARTS; part++) {
        if (burst->keys[part] == key || !burst->keys[part]) {
            burst->keys[part] = key;
            break;
        }
    }
    return part;
}

/* It is not static, so that the verifier walks it once. */
__attribute__((noinline)) int begin_wait(u32 place, u32 key)
{
    struct burst *burst = burst_at(place);
    if (burst)
        burst->part = part_for(burst, key);
    return 0;
}

INLINE void begin_stay_of(struct burst *burst, struct instant *at, enum state state, enum reason reason)
{
    burst->key = KEY(state, reason);
    if (state == DEAD)
        burst->part = BURST_PARTS;
    else if (state <= RUN_DELAY && !reason)
        burst->part = state;
    else if (burst->keys[RUN_DELAY + 1] == KEY(state, reason))
        burst->part = RUN_DELAY + 1;
    else
        begin_wait(place_of(burst->tid), KEY(state, reason));
    publish(&burst->since, state == DEAD ? 0 : at->now);
}

/* Sends a switch unless it can be summed. Returns its time. */
INLINE u64 sum_switch(struct ring *ring, u32 cpu, u32 prev, u32 next, enum state state, enum reason reason,
                      bool is_watched, bool was_throttled)
{
    struct burst *turns = burst_at(settings.burst_places + cpu);
    if (!turns)
        return 0;
    struct instant at = begin_instant(ring, cpu);
    struct burst *left = claim_burst(prev, &at), *came = claim_burst(next, &at);
    bool is_summed = turns->tid == prev && turns->since >= at.tick && state != DEAD && !was_throttled;
    if (is_summed && prev)
        is_summed = left && !left->key && reason != QUOTA && left->is_watched == is_watched && may_sum(left, &at);
    if (is_summed && next)
        is_summed = came && came->key && may_sum(came, &at);

    if (is_summed && !turns->start)
        turns->start = turns->since;
    else if (!is_summed && turns->start)
        send_burst(settings.burst_places + cpu, cpu);
    turns->tid = next;
    turns->cpu = cpu;
    turns->is_cpu = 1;
    publish(&turns->since, at.now);
    if (left) {
        end_stay_of(left, &at, is_summed);
        left->is_watched = is_watched;
        left->switches += left->switches < 0xff;
        begin_stay_of(left, &at, state, reason);
    }
    if (came) {
        end_stay_of(came, &at, is_summed);
        came->cpu = cpu;
        begin_stay_of(came, &at, RUNNING, NO_REASON);
    }
    if (!is_summed)
        put_slot(ring, cpu, at.now, SWITCH, state, prev, reason << DETAIL_SHIFT | next);
    end_writing(ring);
    return at.now;
}

/* Returns whether the waking is kept back, to be sent with the wakeup if that is. */
INLINE bool hold_waking(struct ring *ring, u64 now, u32 tid, enum waker waker, u32 waker_tid, bool is_described)
{
    struct burst *burst = burst_at(place_of(tid));
    if (!burst || burst->tid != tid)
        return 0;
    if (is_described)
        burst->switches = 0;
    struct instant at = {ring, now, now & SHARED(ring->tick_mask)};
    bool is_held = may_sum(burst, &at);
    burst->waker = is_held ? 1 << KIND_SHIFT | waker << DETAIL_SHIFT | waker_tid : 0;
    return is_held;
}

/* The same as sum_switch, for the wakeup of a thread that is watched. */
INLINE u64 sum_wakeup(struct ring *ring, u32 cpu, u32 tid)
{
    struct instant at = begin_instant(ring, cpu);
    struct burst *burst = claim_burst(tid, &at);
    bool is_summed = burst && burst->is_watched && may_sum(burst, &at);
    u32 waker = 0;
    if (burst) {
        waker = burst->waker;
        burst->waker = 0;
        if (burst->key >> 4 > RUN_DELAY) {
            end_stay_of(burst, &at, is_summed);
            burst->is_watched = 1;
            begin_stay_of(burst, &at, RUN_DELAY, NO_REASON);
        }
    }
    if (!is_summed && waker)
        put_slot(ring, cpu, at.now, WAKING, waker >> DETAIL_SHIFT & 0xf, tid, waker % (1 << DETAIL_SHIFT));
    if (!is_summed)
        put_slot(ring, cpu, at.now, WAKEUP, 0, tid, 0);
    end_writing(ring);
    return at.now;
}
