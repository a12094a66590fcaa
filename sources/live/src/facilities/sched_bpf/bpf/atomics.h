/* Atomic operations. Linux 5.10 can only add, so there a key in a hash table is the one thing that a CPU can win. */
#pragma once
#include "layout.h"

#ifndef UNTYPED

/* `bit` counts from the start of the table that has this word. */
INLINE void change_bit(u64 *word, u32 bit, bool value)
{
    if (value)
        __sync_fetch_and_or(word, 1ULL << bit % 64);
    else
        __sync_fetch_and_and(word, ~(1ULL << bit % 64));
}

/* Returns a number that no other call has, or 0 if it could get none. */
INLINE u32 take_number(u32 *counter)
{
    return __sync_fetch_and_add(counter, 1) + 1;
}

/* Other CPUs see it after all that came before, and before all that follows. */
INLINE void store_in_order(u64 *field, u64 value)
{
    __sync_lock_test_and_set(field, value);
}

#else

#define KEPT_NUMBERS 256
#define ATTEMPTS 16
#define BARRIER_KEY(cpu) (1U << 31 | (cpu))

struct {
    MAP_NUMBER(type, MAP_HASH);
    MAP_NUMBER(max_entries, 1 << 13);
    MAP_TYPE(key, u64);
    MAP_TYPE(value, u8);
} claims SEC(".maps");

INLINE bool claim(u64 key)
{
    u8 nothing = 0;
    return !bpf_map_update_elem(&claims, &key, &nothing, ONLY_IF_ABSENT);
}

INLINE void release(u64 key)
{
    bpf_map_delete_elem(&claims, &key);
}

INLINE void change_bit(u64 *word, u32 bit, bool value)
{
    u64 mask = 1ULL << bit % 64;
    /* With the claim, the addition cannot carry. Whoever has it instead is making the same change. */
    if (claim(bit)) {
        __sync_fetch_and_add(word, (value ? mask : 0) - (*(volatile u64 *)word & mask));
        release(bit);
    }
}

INLINE u32 take_number(u32 *counter)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        __sync_fetch_and_add(counter, 1);
        u64 number = *(volatile u32 *)counter;
        if (claim(number << 32)) {
            /* A number may have been passed over, and then nobody would release its elder. */
            for (int age = KEPT_NUMBERS; age < KEPT_NUMBERS + ATTEMPTS; age++)
                release((number - age) << 32 ?: ~0ULL);
            return number;
        }
    }
    return 0;
}

/* Each deletion takes a lock and gives it up. On arm64 no access passes an unlock that a lock follows. */
INLINE void store_in_order(u64 *field, u64 value)
{
    u64 key = BARRIER_KEY(bpf_get_smp_processor_id());
    release(key), release(key);
    *(volatile u64 *)field = value;
    release(key), release(key);
}

#endif
