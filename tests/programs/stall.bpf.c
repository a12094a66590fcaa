/* Spins for 6 ms with interrupts off whenever a thread called "stalled" starts a sleep's timer. */
#define SEC(name) __attribute__((section(name), used))
#define HRTIMER_MODE_REL 1

typedef unsigned long long u64;

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static u64 (*const now)(void) = (void *)5;
static long (*const current_comm)(void *, unsigned) = (void *)16;

/* The verifier reads a global function only once, so two nested loops can be long. */
__attribute__((noinline)) int comes_soon(u64 end)
{
    for (int turn = 0; turn < 2000; turn++)
        if (now() >= end)
            return 1;
    return 0;
}

SEC("raw_tp") int stall(u64 *arguments)
{
    u64 comm[2], end = now() + 6000000;
    if (arguments[1] != HRTIMER_MODE_REL || current_comm(comm, sizeof comm) || comm[0] != *(const u64 *)"stalled")
        return 0;
    for (int turn = 0; turn < 2000; turn++)
        if (comes_soon(end))
            break;
    return 0;
}
