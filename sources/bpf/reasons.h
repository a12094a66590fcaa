/* Why a thread is blocked, from the system call that it is in. Nothing traces the calls: a thread's
 * registers still hold the number and the first argument. */
#pragma once
#include "layout.h"

/* A bit field, wherever the running kernel has it. */
INLINE bool is_in_iowait(struct task_struct *task)
{
    u64 bits = 0;
    bpf_probe_read_kernel(&bits, __builtin_preserve_field_info(task->in_iowait, FIELD_SIZE),
                          (char *)task + __builtin_preserve_field_info(task->in_iowait, FIELD_OFFSET));
    return (long long)(bits << __builtin_preserve_field_info(task->in_iowait, FIELD_LEFT_SHIFT)) < 0;
}

INLINE u32 file_type(struct task_struct *task, u32 descriptor)
{
    struct fdtable *table = task->files->fdt;
    if (descriptor >= table->max_fds)
        return 0;
    struct file **files = READ(table->fd), *file = READ(files[descriptor]);
    struct inode *inode = READ(file->f_inode);
    return READ(inode->i_mode) & FILE_TYPE;
}

/* The count is of the cgroup and those above it. A real-time thread's queue is not that one. */
INLINE bool is_out_of_quota(struct task_struct *task)
{
    return FIELD_EXISTS(task->se.cfs_rq->throttle_count) && task->prio >= FIRST_FAIR_PRIORITY &&
           task->se.cfs_rq->throttle_count;
}

INLINE enum reason wait_reason(struct task_struct *task, enum state state)
{
    if (!settings.reasons || state == RUNNING || state == DEAD)
        return NO_REASON;
    if (state == RUN_DELAY)
        return is_out_of_quota(task) ? QUOTA : NO_REASON;
    if (state == STOPPED || state == TRACED)
        return BY_STOP;
    u32 class = OTHER, argument = 0;
    if (task->mm) {
        struct pt_regs *registers = bpf_task_pt_regs(task);
        u32 number = registers->orig_ax, is_32_bit = task->thread_info.status & IN_32_BIT_CALL;
        /* The kernel was entered by an exception or an interrupt. */
        if ((int)number < 0)
            return FAULT;
        class = number >= CALLS ? OTHER : is_32_bit ? settings.calls[1][number] : settings.calls[0][number];
        argument = registers->di;
        FORGET_BOUNDS(argument);
        if (is_32_bit)
            argument = registers->bx;
    }
    /* io_uring sets the flag whatever it waits for. */
    if (class == POLL)
        return POLL;
    if (state == UNINTERRUPTIBLE && is_in_iowait(task))
        return DISK;
    if (class == BY_FILE) {
        u32 type = file_type(task, argument);
        class = type == SOCKET ? NET : type == FIFO ? PIPE : type == REGULAR || type == BLOCK_DEVICE ? FILE_SYSTEM : OTHER;
    }
    if (class == FILE_SYSTEM)
        return state == UNINTERRUPTIBLE ? DISK : OTHER;
    return class;
}
