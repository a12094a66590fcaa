/* Why a thread is blocked. Nothing traces system calls: a thread's registers still hold the number
 * and the arguments. The number says what the call is meant to wait for, and the thread's state
 * says whether this is that wait or another on the way. */
#pragma once
#include "arch.h"
#include "quota.h"

/* The call that a thread is in. */
struct call {
    u32 class;
    u32 arguments[3];
    enum call_use use;
};

/* Version 2's freezer also counts a thread that waits for a vfork child, whether or not it is on. */
INLINE bool counts_as_frozen(struct task_struct *task)
{
    return FIELD_EXISTS(task->frozen) && READ_BIT(task, frozen);
}

/* Whether somebody waits for the memory map's lock, or this thread has it for writing. What it then
 * waits for is the lock of one mapping. */
INLINE bool waits_in_memory_map(struct task_struct *task)
{
    if (!GET(task->mm))
        return 0;
    /* A writer has the inner mutex while it waits for the readers to leave. */
    if (IS_REAL_TIME) {
        struct mm_struct *map = READ(task->mm);
        return ((u64)READ(map->mmap_lock.rwbase.rtmutex.owner) & ~1ull) == (u64)task;
    }
    if (!FIELD_EXISTS(task->mm->mmap_lock.count))
        return 0;
    return GET(GET(task->mm)->mmap_lock.count.counter) & RWSEM_HAS_WAITERS ||
           GET(GET(task->mm)->mmap_lock.owner.counter) == (long long)task;
}

/* For a thread in D. Only some kernels keep the lock that a thread waits for. */
INLINE bool waits_for_kernel_lock(struct task_struct *task)
{
    return (FIELD_EXISTS(task->blocked_on) && READ(task->blocked_on)) ||
           (IS_REAL_TIME && READ(task->pi_blocked_on)) ||
           (FIELD_EXISTS(task->blocker) && GET(task->blocker)) || waits_in_memory_map(task);
}

INLINE struct file *file_of(struct task_struct *task, u32 descriptor)
{
    struct fdtable *table = GET(GET(task->files)->fdt);
    if (descriptor >= GET(table->max_fds))
        return 0;
    struct file **files = GET(table->fd);
    return READ(files[descriptor]);
}

INLINE bool is_in_memory(struct inode *inode)
{
    struct super_block *file_system = READ(inode->i_sb);
    u32 magic = READ(file_system->s_magic);
    return magic == PROC_MAGIC || magic == SYSFS_MAGIC || magic == TMPFS_MAGIC || magic == CGROUP_MAGIC ||
           magic == CGROUP2_MAGIC || magic == DEBUGFS_MAGIC || magic == TRACEFS_MAGIC;
}

/* Not static, so that the verifier walks it once for all its callers. */
__attribute__((noinline)) int class_of_file(u64 address)
{
    struct file *file = (struct file *)address;
    struct inode *inode = READ(file->f_inode);
    u32 type = READ(inode->i_mode) & FILE_TYPE;
    if (type == SOCKET)
        return NET;
    if (type == FIFO)
        return PIPE;
    if (type == BLOCK_DEVICE)
        return FILE_SYSTEM;
    struct dentry *entry = READ(file->f_path.dentry);
    const u64 *name = (const u64 *)READ(entry->d_name.name);
    u64 start;
    bpf_probe_read_kernel(&start, sizeof start, name);
    if (start == *(const u64 *)"[timerfd")
        return TIMER;
    return type == REGULAR && !is_in_memory(inode) ? FILE_SYSTEM : OTHER;
}

/* The operations that a socket and a pipe were last seen to have. No other file has those. */
static const void *socket_operations, *pipe_operations;

/* The same as class_of_file. Every call of a function shows in the cost of a switch. */
INLINE u32 quick_class_of(struct file *file)
{
    const void *operations = READ(file->f_op);
    if (operations && operations == socket_operations)
        return NET;
    if (operations && operations == pipe_operations)
        return PIPE;
    u32 class = class_of_file((u64)file);
    if (class == NET)
        socket_operations = operations;
    else if (class == PIPE)
        pipe_operations = operations;
    return class;
}

/* Whether the pipe is full, for a writer, or empty, for a reader. */
INLINE bool is_stuck(struct file *file, bool is_writer)
{
    struct inode *inode = READ(file->f_inode);
    struct pipe_inode_info *pipe = READ(inode->i_pipe);
    u32 used = READ(pipe->head) - READ(pipe->tail);
    return is_writer ? used >= READ(pipe->max_usage) : !used;
}

/* Which of its two ends a transfer waits for. */
INLINE u32 class_of_transfer(struct file *from, struct file *to, bool is_interruptible)
{
    u32 source = class_of_file((u64)from), sink = class_of_file((u64)to);
    if (!is_interruptible && (source == FILE_SYSTEM || sink == FILE_SYSTEM))
        return FILE_SYSTEM;
    if ((source == PIPE && is_stuck(from, 0)) || (sink == PIPE && is_stuck(to, 1)))
        return PIPE;
    if (source == NET || sink == NET)
        return NET;
    return source == PIPE && sink == PIPE ? PIPE : OTHER;
}

/* A timed wait that a stop or a freeze cut short goes on in restart_syscall. Only the function that
 * was left for it says which wait that is. The futex's takes itself away when it starts. */
INLINE u32 class_of_restart(struct task_struct *task)
{
#ifndef UNTYPED
    static const char format[] = "%ps";
    char name[8] = {};
    u64 function = (u64)READ(task->restart_block.fn);
    bpf_snprintf(name, sizeof name, format, &function, sizeof function);
    switch (*(u32 *)name) {
    case 'd' | 'o' << 8 | '_' << 16 | 'r' << 24: /* do_restart_poll */
        return POLL;
    case 'd' | 'o' << 8 | '_' << 16 | 'n' << 24: /* do_no_restart_syscall */
    case 'f' | 'u' << 8 | 't' << 16 | 'e' << 24: /* futex_wait_restart */
        return FUTEX;
    case 'h' | 'r' << 8 | 't' << 16 | 'i' << 24: /* hrtimer_nanosleep_restart */
    case 'p' | 'o' << 8 | 's' << 16 | 'i' << 24: /* posix_cpu_nsleep_restart */
    case 'a' | 'l' << 8 | 'a' << 16 | 'r' << 24: /* alarm_timer_nsleep_restart */
        return TIMER;
    }
#endif
    return OTHER;
}

INLINE struct call call_of(struct task_struct *task)
{
    struct call call = {OTHER};
    if (GET(task->flags) & PF_IO_WORKER)
        call.class = FILE_SYSTEM;
    if (!GET(task->mm) || GET(task->flags) & (PF_IO_WORKER | PF_EXITING | PF_SIGNALED))
        return call;
    struct entry entry = entry_of(task);
    u32 number = entry.number;
    if (entry.number < 0)
        call.class = FAULT;
    /* A thread that the kernel has just made, or that never leaves it, has its creator's number and
     * a result of 0. */
    if (number >= CALLS || entry.is_over)
        return call;
    FORGET_BOUNDS(number);
    number &= CALLS - 1;
    call = (struct call){0, {entry.arguments[0], entry.arguments[1], entry.arguments[2]}};
    if (entry.is_32_bit)
        call.class = settings.calls[1][number];
    else
        call.class = settings.calls[0][number], call.use = settings.uses[number];
    return call;
}

/* As much of a reason as costs next to nothing, for a thread that may be followed later. */
INLINE enum reason rough_reason(struct task_struct *task, enum state state)
{
    if (state == UNINTERRUPTIBLE)
        return READ_BIT(task, in_iowait) ? DISK : NO_REASON;
    u32 class = state == SLEEPING ? call_of(task).class : NO_REASON;
    return class < BY_FILE && class != FAULT ? class : NO_REASON;
}

INLINE enum reason find_reason(struct task_struct *task, enum state state, u32 state_bits)
{
    if (state == RUNNING || state == DEAD)
        return NO_REASON;
    if (state == RUN_DELAY)
        return is_throttled(task) ? QUOTA : NO_REASON;
    if (state == STOPPED || state == TRACED)
        return BY_STOP;
    if (state_bits & TASK_FROZEN || GET(task->flags) & PF_FROZEN)
        return FROZEN;
    if (FIELD_EXISTS(task->softirq_disable_cnt) && state_bits & TASK_RTLOCK_WAIT)
        return LOCK;
    bool is_interruptible = state == SLEEPING;
    struct call call = call_of(task);
    /* Version 2's freezer takes a thread on its way back to user space. */
    if (is_interruptible && (call.class == OTHER || call.class == FAULT) && counts_as_frozen(task))
        return FROZEN;
    if (call.class == FAULT)
        return FAULT;
    if (state != UNINTERRUPTIBLE && !is_interruptible)
        return OTHER;
    /* io_uring sets the flag in S too, whatever it waits for. */
    if (!is_interruptible && READ_BIT(task, in_iowait))
        return DISK;

    u32 class = call.class;
    if (class == BY_FILE) {
        class = quick_class_of(file_of(task, call.arguments[0]));
    } else if (class == SPLICE || class == SENDFILE) {
        u32 from = call.arguments[0], to = call.arguments[2];
        if (class == SENDFILE)
            from = call.arguments[1], to = call.arguments[0];
        class = class_of_transfer(file_of(task, from), file_of(task, to), is_interruptible);
    } else if (class == OPEN) {
        struct nameidata *lookup = READ(task->nameidata);
        struct inode *inode = READ(lookup->inode);
        class = (READ(inode->i_mode) & FILE_TYPE) == FIFO ? PIPE : is_in_memory(inode) ? OTHER : FILE_SYSTEM;
        /* Of a file's locks, only a lease holds up an open. */
        if (is_interruptible && FIELD_EXISTS(inode->i_flctx) && READ(inode->i_flctx))
            class = LOCK;
    } else if (class == RESTART) {
        class = class_of_restart(task);
    }

    if (is_interruptible)
        return class >= BY_FILE ? OTHER : class;
    if (class == FILE_SYSTEM)
        return DISK;
    /* A socket's or a pipe's own lock is part of it. */
    if (class == NET || class == PIPE)
        return class;
    if (class == FORK && counts_as_frozen(task))
        return CHILD;
    return waits_for_kernel_lock(task) ? LOCK : OTHER;
}

INLINE enum reason wait_reason(struct task_struct *task, enum state state, u32 state_bits)
{
    return settings.reasons ? UNKNOWN_TO_VERIFIER(find_reason(task, state, state_bits)) : NO_REASON;
}
