/* Reads a probe's arguments, where some are in memory. */
#pragma once
#include "rings.h"

/* By column. */
SHARED_TABLE(probe_arguments, struct arguments);

/* A string's value is its offset here, and in the upper half of 32 bits its length. */
struct full_hit {
    struct probe_hit hit;
    u64 values[MAX_ARGUMENTS];
    char strings[MAX_STRINGS * STRING_BYTES];
    u64 used;
};

/* A probe in a program can be preempted, so a CPU cannot have one for all its threads. */
struct {
    MAP_NUMBER(type, MAP_TASK_STORAGE);
    MAP_NUMBER(map_flags, MAP_NO_PREALLOC);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct full_hit);
} full_hits SEC(".maps");

/* Returns the string's value. */
INLINE u64 append_string(struct full_hit *full, u64 address)
{
    u64 used = SHARED(full->used);
    if (used > (MAX_STRINGS - 1) * STRING_BYTES)
        return 0;
    char *to = full->strings + used;
    long length = (long long)address < 0 ? bpf_probe_read_kernel_str(to, STRING_BYTES, (void *)address)
                                         : bpf_probe_read_user_str(to, STRING_BYTES, address);
    if (length <= 0) {
        /* "(fault)" and "(null)" */
        u64 words = address ? 0x29746c75616628 : 0x296c6c756e28;
        __builtin_memcpy(to, &words, length = sizeof words);
    } else if (length == STRING_BYTES) {
        __builtin_memcpy(to + STRING_BYTES - 4, "…", 4);
    }
    SHARED(full->used) = used + length;
    return length << 16 | (__builtin_offsetof(struct full_hit, strings) + used);
}

/* Returns how many bytes of `full` are in use. */
INLINE u64 read_arguments(struct pt_regs *registers, struct arguments *arguments, struct full_hit *full)
{
    full->used = 0;
    for (u32 index = 0; index < MAX_ARGUMENTS && index < arguments->count; index++) {
        struct argument *argument = &arguments->all[index];
        u64 value = argument->constant, size = argument->memory_bytes, word;
        for (int term = 0; term < 2; term++) {
            bpf_probe_read_kernel(&word, sizeof word, (u64 *)registers + argument->registers[term]);
            value += word * argument->scales[term];
        }
        if (size) {
            /* Older verifiers lose track of a bound that is only compared. */
            u64 room[2] = {};
            bpf_probe_read_user(room, size & (sizeof room - 1), value);
            value = room[0];
        }
        full->values[index] = argument->is_string ? append_string(full, value) : value;
    }
    return __builtin_offsetof(struct full_hit, strings) + SHARED(full->used);
}
