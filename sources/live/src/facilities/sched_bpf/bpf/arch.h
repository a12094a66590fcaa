/* What differs between x86-64 and arm64. One object serves both: the loader settles IS_X86, and the
 * verifier drops the other's code. */
#pragma once
#include "layout.h"

/* Words of arm64's pt_regs. */
enum { ARM64_SP = 31, ARM64_PC, ARM64_PSTATE, ARM64_FIRST_ARGUMENT, ARM64_CALL };
enum { ARM64_32_BIT = 0x10, ARM64_INTERRUPTS_OFF = 0x80, X86_INTERRUPTS_ON = 0x200, X86_REGISTERS = 21 };
#define X86_IN_32_BIT_CALL 0x2 /* in the thread's status */

/* A signal's frame has the processor's state on top, whose size varies in these steps. At least this far
 * down is the note of the handler's stack, and this far above that is the interrupted stack pointer. */
#define SIGNAL_ALIGNMENT (IS_X86 ? 64ULL : 16ULL)
#define SIGNAL_STACK_NOTE (IS_X86 ? 432 : 4560)
#define SIGNAL_SAVED_SP (IS_X86 ? 144 : 416)

/* For a program's own context. */
#define INSTRUCTION_OF(registers) (IS_X86 ? (registers)->ip : ((volatile u64 *)(registers))[ARM64_PC])

INLINE bool has_interrupts_on(struct bpf_perf_event_data *tick)
{
    if (IS_X86)
        return tick->regs.flags & X86_INTERRUPTS_ON;
    return !(((volatile u64 *)tick)[ARM64_PSTATE] & ARM64_INTERRUPTS_OFF);
}

/* Returns the stack pointer. */
INLINE u64 copy_user_registers(u64 to[REGISTERS], struct task_struct *task)
{
    struct pt_regs *registers = user_registers_of(task);
    if (IS_X86) {
        bpf_probe_read_kernel(to, X86_REGISTERS * sizeof *to, registers);
        return GET(registers->sp);
    }
    bpf_probe_read_kernel(to, REGISTERS * sizeof *to, registers);
    return to[ARM64_SP];
}

/* Tells apart the places in its code where a thread can sleep, by its instruction and its stack's depth.
 * Only their offsets in a page are used, which like threads share. */
INLINE u32 call_site_of(struct task_struct *task)
{
    struct pt_regs *registers = user_registers_of(task);
    u64 sp_and_pc[2];
    if (IS_X86)
        sp_and_pc[0] = GET(registers->sp), sp_and_pc[1] = GET(registers->ip);
    else
        bpf_probe_read_kernel(sp_and_pc, sizeof sp_and_pc, (u64 *)registers + ARM64_SP);
    return (sp_and_pc[0] & 0xfff) << 12 | (sp_and_pc[1] & 0xfff);
}

/* It points to the thread library's own block on x86-64, and just above that on arm64. */
INLINE u64 thread_pointer(struct task_struct *task)
{
    if (IS_X86)
        return GET(task->thread.fsbase);
    COMPILER_BARRIER();
    return GET(task->thread.uw.tp_value);
}

INLINE bool is_pthread_self(struct task_struct *task, u64 id)
{
    return thread_pointer(task) - id <= (IS_X86 ? 0 : 4096);
}

/* How a thread entered the kernel. */
struct entry {
    int number;    /* of its system call, or negative for an exception or an interrupt */
    bool is_over;  /* whether the call has its result */
    bool is_32_bit;
    u32 arguments[3];
};

INLINE struct entry entry_of(struct task_struct *task)
{
    struct pt_regs *registers = user_registers_of(task);
    if (!IS_X86) {
        u64 first[3], last[3];
        bpf_probe_read_kernel(first, sizeof first, registers);
        bpf_probe_read_kernel(last, sizeof last, (u64 *)registers + ARM64_PSTATE);
        /* The result replaces the first argument, of which the kernel keeps a copy. */
        return (struct entry){last[2], first[0] != last[1], last[0] & ARM64_32_BIT, {first[0], first[1], first[2]}};
    }
    /* The result replaces -ENOSYS. */
    struct entry entry = {GET(registers->orig_ax), (int)GET(registers->ax) != -ENOSYS, GET(task->thread_info.status) & X86_IN_32_BIT_CALL};
    if (entry.is_32_bit) {
        entry.arguments[0] = GET(registers->bx), entry.arguments[1] = GET(registers->cx);
        COMPILER_BARRIER();
    } else {
        entry.arguments[0] = GET(registers->di), entry.arguments[1] = GET(registers->si);
    }
    entry.arguments[2] = GET(registers->dx);
    return entry;
}

/* For a thread in futex: the whole of its address, and whether it has a timeout. */
INLINE u64 futex_of(struct task_struct *task, u8 *is_timed)
{
    struct pt_regs *registers = user_registers_of(task);
    if (IS_X86) {
        *is_timed = GET(registers->r10) != 0;
        return GET(registers->di);
    }
    u64 arguments[4];
    bpf_probe_read_kernel(arguments, sizeof arguments, registers);
    *is_timed = arguments[3] != 0;
    return arguments[0];
}
