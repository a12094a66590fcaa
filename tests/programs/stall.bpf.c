/* Spins for 6 ms in a tracepoint that has interrupts off, but only for a thread called "stalled". */
#define SEC(name) __attribute__((section(name), used))

typedef unsigned long long u64;

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static u64 (*const now)(void) = (void *)5;
static long (*const current_comm)(void *, unsigned) = (void *)16;
static long (*const loop)(unsigned, void *, void *, u64) = (void *)181;

static long is_over(unsigned index, u64 *end) { return now() >= *end; }

SEC("raw_tp") int stall(void *arguments)
{
    u64 comm[2], end = now() + 6000000;
    if (!current_comm(comm, sizeof comm) && comm[0] == *(const u64 *)"stalled")
        loop(1 << 23, is_over, &end, 0);
    return 0;
}
