/* How programs reach the kernel's structures. Each object is built in one of two ways.
 *
 * Usually the verifier knows the types of a tracepoint's arguments, and a field costs one instruction.
 * With UNTYPED, which is for kernels before 5.18 and those without BTF, pointers are plain numbers and
 * each field costs a call. Such programs use nothing that is newer than Linux 5.10. */
#pragma once
#include "kernel.h"

#ifdef UNTYPED
#include "untyped.h"
#else

/* Reads through a pointer whose type the verifier can know. */
#define GET(field) (field)

#define current_task() bpf_get_current_task_btf()
#define user_registers_of(task) bpf_task_pt_regs(task)
#define state_bits_of(task) ((task)->__state)
#define cpu_of(task) ((task)->thread_info.cpu)
#define tcp_sock_of(socket) bpf_skc_to_tcp_sock(socket)
/* The state bits of the thread that leaves, from the arguments of sched_switch. */
#define leaving_state_bits(arguments) ((arguments)[3])
/* The bio or the request that a block tracepoint is about, and the same as a plain number. */
#define bio_in(arguments) ((struct bio *)(arguments)[0])
#define request_in(arguments) ((struct request *)(arguments)[0])
#define bio_address(arguments) READ((arguments)[0])
#define request_address(arguments) READ((arguments)[0])
#define device_of(bio) ((bio)->bi_bdev->bd_dev)
#define disk_of(request) ((request)->q->disk->part0->bd_dev)
#define partition_of(request) ((request)->part->bd_dev)

#endif
