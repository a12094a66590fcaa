/* For the benchmark: programs that do nothing. */
#define SEC(name) __attribute__((section(name), used))

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("tp_btf/sched_switch") int sched_switch(void *arguments) { return 0; }

SEC("tp_btf/sched_wakeup") int sched_wakeup(void *arguments) { return 0; }
