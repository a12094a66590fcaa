/* What a thread waits on, as far as its own system call and state say: a lock, a socket, a pipe or
 * a file. For a poll only the wakeup can tell, which is the business of wakeups.h. */
#pragma once
#include "reasons.h"
#include "sockets.h"
#include "stacks.h"

#define MAX_PATH_STEPS 24

/* The flags of lock:contention_begin. */
enum { LOCK_SPINS = 0x1, LOCK_READS = 0x2, LOCK_WRITES = 0x4, LOCK_IS_RT = 0x8, LOCK_IS_PER_CPU = 0x10, LOCK_IS_MUTEX = 0x20 };

/* One for each CPU's wakeups, and one more, the first, for surveys. */
TABLE(waiter_drafts, struct waiter);

INLINE struct waiter *draft_at(u32 index)
{
    return bpf_map_lookup_elem(&waiter_drafts, &index);
}

/* A kernel lock's holder, with flags in its lowest bits. Each barrier keeps a read of a field that may
 * not exist to its own branch. */
INLINE u64 owner_word(u64 lock, bool is_mutex)
{
    if (IS_REAL_TIME) {
        FORGET_BOUNDS(lock);
        return (u64)READ(((struct rt_mutex_base *)lock)->owner);
    }
    FORGET_BOUNDS(lock);
    return is_mutex ? READ(((struct mutex *)lock)->owner.counter) : READ(((struct rw_semaphore *)lock)->owner.counter);
}

INLINE bool is_part_of(u64 lock, struct rw_semaphore *whole)
{
    return lock - (u64)whole < __builtin_preserve_type_info(*whole, TYPE_SIZE);
}

SEC("tp_btf/contention_begin")
int contention_begin(u64 *arguments)
{
    struct task_struct *task = current_task();
    u32 flags = arguments[1];
    bool is_rwsem = !(flags & (LOCK_SPINS | LOCK_IS_RT | LOCK_IS_PER_CPU)) && flags & (LOCK_READS | LOCK_WRITES);
    bool is_mutex = flags == LOCK_IS_MUTEX;
    /* There every wait is for an rt_mutex, but that of a writer who has it and waits for the readers. */
    if (IS_REAL_TIME)
        is_rwsem = flags == (LOCK_IS_RT | LOCK_WRITES), is_mutex = flags == LOCK_IS_RT;
    struct thread_note *note = (is_rwsem || is_mutex) && is_watched(task) ? note_of(GET(task->pid)) : 0;
    if (!note)
        return 0;
    note->lock = READ(arguments[0]);
    note->is_mutex = !is_rwsem;
    note->is_read_held = is_rwsem && (IS_REAL_TIME || owner_word(note->lock, 0) & RWSEM_READER_OWNED);
    return 0;
}

SEC("tp_btf/contention_end")
int contention_end(u64 *arguments)
{
    u32 tid = GET(current_task()->pid), index = tid % THREAD_NOTES;
    struct thread_note *note = bpf_map_lookup_elem(&thread_notes, &index);
    if (note && note->tid == tid && note->lock == READ(arguments[0]))
        note->lock = 0;
    return 0;
}

SEC("tp_btf/block_bio_queue")
int block_bio_queue(u64 *arguments)
{
    struct task_struct *task = current_task();
    struct thread_note *note = is_watched(task) ? note_of(GET(task->pid)) : 0;
    if (note)
        note->disk = device_of(bio_in(arguments));
    return 0;
}

/* The functions that are not static take plain numbers, and the verifier walks each once. */
__attribute__((noinline)) int write_path(u32 draft, u64 address)
{
    struct waiter *waiter = draft_at(draft);
    if (!waiter)
        return 0;
    struct file *file = (struct file *)address;
    struct dentry *entry = READ(file->f_path.dentry);
    struct mount *mount = (void *)((u64)READ(file->f_path.mnt) - OFFSET_OF(struct mount, mnt));
    volatile u32 *used = &waiter->object.name_bytes;
    for (int step = 0; step < MAX_PATH_STEPS; step++) {
        struct dentry *parent = READ(entry->d_parent);
        u64 at = *used;
        if (at >= NAME_BYTES)
            break;
        if (entry == READ(mount->mnt.mnt_root)) {
            struct mount *below = READ(mount->mnt_parent);
            /* An empty name stands for the root, and so marks the path as whole. */
            if (below == mount) {
                waiter->object.name[at] = 0;
                *used = at + 1;
                break;
            }
            entry = READ(mount->mnt_mountpoint);
            mount = below;
            continue;
        }
        long length = bpf_probe_read_kernel_str(waiter->object.name + at, 64, READ(entry->d_name.name));
        *used = at + (length > 0 ? length : 0);
        if (entry == parent)
            break;
        entry = parent;
    }
    return 0;
}

INLINE u32 inode_number(struct sock *socket)
{
    struct socket *outer = READ(socket->sk_socket);
    struct file *file = READ(outer->file);
    struct inode *inode = READ(file->f_inode);
    return READ(inode->i_ino);
}

__attribute__((noinline)) int describe_socket(u32 draft, u64 address)
{
    struct waiter *waiter = draft_at(draft);
    struct sock *socket = (struct sock *)address;
    if (!waiter)
        return 0;
    struct object *object = &waiter->object;
    u16 family = READ(socket->__sk_common.skc_family);
    object->id = address;
    object->is_accepted = is_accepted(socket);
    if (is_unix(socket)) {
        object->kind = UNIX_SOCKET;
        object->inodes[0] = inode_number(socket);
        object->inodes[1] = inode_number(unix_peer(socket));
        object->name_bytes = read_unix_path(socket, object->name);
    } else if (family == AF_INET || family == AF_INET6) {
        object->kind = INET_SOCKET;
        read_inet_ends(socket, &object->ends);
        if (READ(socket->sk_protocol) == IPPROTO_TCP)
            object->value = READ(((struct tcp_sock *)socket)->total_retrans);
    }
    return 0;
}

INLINE u32 type_of(struct file *file)
{
    struct inode *inode = READ(file->f_inode);
    return READ(inode->i_mode) & FILE_TYPE;
}

INLINE struct sock *socket_of(struct file *file)
{
    struct socket *outer = READ(file->private_data);
    return type_of(file) == SOCKET ? READ(outer->sk) : 0;
}

/* The file that is the first argument of a thread's call, if the call has one. */
INLINE struct file *file_in_use(struct task_struct *task, struct call *call)
{
    bool has_file = call->use != NO_USE && call->use != USES_FUTEX && call->use != SELECTS &&
                    call->use != POLLS && call->use != SIGNALS;
    return has_file ? file_of(task, call->arguments[0]) : 0;
}

/* `use` is what the waiting thread does with the file. */
__attribute__((noinline)) int describe_file(u32 draft, u64 address, u32 use)
{
    struct waiter *waiter = draft_at(draft);
    struct file *file = (struct file *)address;
    if (!waiter)
        return 0;
    struct object *object = &waiter->object;
    struct inode *inode = READ(file->f_inode);
    struct sock *socket = socket_of(file);
    if (socket) {
        object->role = use == WRITES ? DRAIN : use == CONNECTS ? REPLY : role_of_reader((u64)socket);
        describe_socket(draft, (u64)socket);
    } else if (type_of(file) == FIFO) {
        object->kind = PIPE_END;
        object->id = READ(inode->i_ino);
        object->role = use == WRITES ? DRAIN : NO_ROLE;
        write_path(draft, address);
    }
    return 0;
}

INLINE void describe_kernel_lock(u32 draft, struct object *object, struct task_struct *task,
                                 struct thread_note *note, struct file *file)
{
    struct inode *inode = READ(file->f_inode);
    struct mm_struct *memory = READ(task->mm);
    u64 owner = owner_word(note->lock, note->is_mutex);
    object->id = note->lock;
    object->role = note->is_read_held ? SHARED : HELD;
    object->kind = is_part_of(note->lock, &memory->mmap_lock) ? MEMORY_MAP_LOCK : KERNEL_LOCK;
    if (!note->is_read_held && !settings.pid_namespace)
        object->owner = READ(((struct task_struct *)(owner & ~(u64)LOCK_OWNER_FLAGS))->pid);
    if (is_part_of(note->lock, &inode->i_rwsem)) {
        object->kind = INODE_LOCK;
        write_path(draft, (u64)file);
    }
}

/* For a kernel that does not trace its locks, and a thread in D that uses the file. A thread that has the
 * lock for reading could be waiting for something else, so readers' locks are left out. */
INLINE bool waits_for_inode(struct task_struct *task, struct inode *inode)
{
    u64 owner = READ(inode->i_rwsem.owner.counter);
    return READ(inode->i_rwsem.count.counter) & RWSEM_HAS_WAITERS && !(owner & RWSEM_READER_OWNED) &&
           (owner & ~(u64)LOCK_OWNER_FLAGS) != address_of(task) && !READ_BIT(task, in_iowait);
}

/* Fills in the draft with what the thread's own call and state say. Returns the call's use. */
INLINE enum call_use describe_wait(u32 draft, struct object *object, struct task_struct *task)
{
    __builtin_memset(object, 0, sizeof *object - sizeof object->name);
    struct call call = call_of(task);
    struct thread_note *note = note_of(GET(task->pid));
    struct file *file = file_in_use(task, &call);
    struct inode *inode = READ(file->f_inode);
    object->key = GET(task->pid);
    if (!note)
        return NO_USE;
    object->in_request = owes_reply(note);
    bool is_interruptible = state_bits_of(task) & TASK_INTERRUPTIBLE;
    if (!note->lock && FIELD_EXISTS(task->blocked_on) && !is_interruptible) {
        note->lock = (u64)READ(task->blocked_on);
        note->is_mutex = 1;
        note->is_read_held = 0;
    }
    if (note->lock) {
        describe_kernel_lock(draft, object, task, note, file);
        return NO_USE;
    }
#ifdef UNTYPED
    if (!IS_REAL_TIME && !is_interruptible && file && waits_for_inode(task, inode)) {
        struct thread_note found = {.lock = (u64)&inode->i_rwsem};
        describe_kernel_lock(draft, object, task, &found, file);
        return NO_USE;
    }
#endif
    if (!is_interruptible) {
        bool is_on_disk = file && class_of_file((u64)file) == FILE_SYSTEM;
        if (is_on_disk) {
            struct super_block *file_system = READ(inode->i_sb);
            object->value = READ(file_system->s_dev);
            write_path(draft, (u64)file);
        }
        /* A file system that is not on one block device has the major number 0. */
        if (!(object->value >> 20))
            object->value = note->disk;
        if (is_on_disk || READ_BIT(task, in_iowait))
            object->kind = DISK_FILE;
        return NO_USE;
    }
    if (call.use == USES_FUTEX) {
        object->kind = FUTEX_WORD;
        object->id = futex_of(task, &object->is_timed);
        object->operation = call.arguments[1];
        object->value = call.arguments[2];
    } else if (call.use == LOCKS_FILE) {
        object->kind = FILE_LOCK;
        object->role = HELD;
        object->id = (u64)inode;
        write_path(draft, (u64)file);
    } else if (call.use == EPOLLS) {
        object->poller = (u64)file;
    } else if ((call.use == SELECTS && !call.arguments[0]) || (call.use == POLLS && !call.arguments[1])) {
        object->role = SLEEP;
        return NO_USE;
    } else if (file) {
        describe_file(draft, (u64)file, call.use);
    }
    return call.use;
}

INLINE bool is_poll(enum call_use use)
{
    return use == EPOLLS || use == SELECTS || use == POLLS;
}
