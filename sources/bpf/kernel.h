/* The few kernel types, constants and helpers that our programs use. The loader finds each
 * field's real offset in the running kernel's BTF. */
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef _Bool bool;

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define MAP_NUMBER(name, number) int(*name)[number]
#define MAP_TYPE(name, type) type *name
/* An array whose length is set at load time. */
#define TABLE(name, value_type)                                                                    \
    struct {                                                                                       \
        MAP_NUMBER(type, MAP_ARRAY);                                                               \
        MAP_NUMBER(max_entries, 1);                                                                \
        MAP_TYPE(key, u32);                                                                        \
        MAP_TYPE(value, value_type);                                                               \
    } name SEC(".maps")
/* The same, which user space can map. */
#define SHARED_TABLE(name, value_type)                                                             \
    struct {                                                                                       \
        MAP_NUMBER(type, MAP_ARRAY);                                                               \
        MAP_NUMBER(map_flags, MAP_MMAPABLE);                                                       \
        MAP_NUMBER(max_entries, 1);                                                                \
        MAP_TYPE(key, u32);                                                                        \
        MAP_TYPE(value, value_type);                                                               \
    } name SEC(".maps")
#define COMPILER_BARRIER() asm volatile("" ::: "memory")
/* Keeps the compiler from dropping a bounds check that only the verifier needs. */
#define FORGET_BOUNDS(variable) asm volatile("" : "+r"(variable))
/* The verifier walks the code after a choice again for each value that it knows the choice can give, which
 * can take it a third of a second. A value that has passed through this is unknown to it. */
static volatile u32 unknown_zero;
#define UNKNOWN_TO_VERIFIER(value) ((u32)(value) ^ unknown_zero)
enum { FIELD_OFFSET = 0, FIELD_SIZE = 1, FIELD_LEFT_SHIFT = 4, TYPE_SIZE = 1 };
#define FIELD_EXISTS(field) __builtin_preserve_field_info(field, 2)
#define OFFSET_OF(type, field) __builtin_preserve_field_info(((type *)0)->field, FIELD_OFFSET)
#define IS_REAL_TIME FIELD_EXISTS(((struct rw_semaphore *)0)->rwbase)
#define IS_X86 FIELD_EXISTS(((struct pt_regs *)0)->orig_ax)

enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_PERF_EVENT_ARRAY = 4, MAP_LRU_HASH = 9, MAP_RINGBUF = 27, MAP_TASK_STORAGE = 29 };
enum { MAP_NO_PREALLOC = 1, MAP_MMAPABLE = 1 << 10, STORAGE_CREATE = 1 };
enum { RINGBUF_NO_WAKEUP = 1, RINGBUF_FORCE_WAKEUP = 2, RINGBUF_AVAILABLE = 0, RINGBUF_SIZE = 1, RINGBUF_HEADER = 8 };

enum {
    TASK_INTERRUPTIBLE = 0x1,
    TASK_UNINTERRUPTIBLE = 0x2,
    TASK_STOPPED = 0x4,
    TASK_TRACED = 0x8,
    TASK_PARKED = 0x40,
    TASK_DEAD = 0x80,
    TASK_WAKING = 0x200,
    TASK_NOLOAD = 0x400,
    TASK_RTLOCK_WAIT = 0x1000,
    TASK_FROZEN = 0x8000,
};
enum {
    PF_EXITING = 0x4,
    PF_IO_WORKER = 0x10,
    PF_SIGNALED = 0x400,
    PF_KTHREAD = 0x200000,
    PF_FROZEN = 0x10000, /* until Linux 6.1, which has a state for it and leaves the bit unused */
};
#define ENOSYS 38
#define ONLY_IF_ABSENT 1 /* for an update of a map */
#define SIGNAL_GROUP_EXIT 0x4
#define RWSEM_HAS_WAITERS 0x2
#define RWSEM_READER_OWNED 0x1
#define LOCK_OWNER_FLAGS 0x7
#define CLONE_INTO_CGROUP 0x200000000ULL
#define FIRST_FAIR_PRIORITY 100
#define MAX_PID_NAMESPACE_DEPTH 32

enum { FILE_TYPE = 0170000, FIFO = 0010000, BLOCK_DEVICE = 0060000, REGULAR = 0100000, SOCKET = 0140000 };
enum {
    PROC_MAGIC = 0x9fa0,
    SYSFS_MAGIC = 0x62656572,
    TMPFS_MAGIC = 0x01021994,
    CGROUP_MAGIC = 0x27e0eb,
    CGROUP2_MAGIC = 0x63677270,
    DEBUGFS_MAGIC = 0x64626720,
    TRACEFS_MAGIC = 0x74726163,
};
#define IN_SOFTIRQ 0x100 /* in the preemption count */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    u32 inum;
};
struct xa_node {
    u8 shift;
    void *slots[64];
};
struct idr {
    struct {
        void *xa_head;
    } idr_rt;
};
struct pid_namespace {
    struct idr idr;
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    u32 level;
    struct {
        void *first;
    } tasks[1];
    struct upid numbers[1];
};

struct kernfs_node {
    u64 id;
};
struct cgroup_root {
    int hierarchy_id;
};
struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};
struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};
struct css_set {
    struct cgroup *dfl_cgrp;
};

struct list_head {
    struct list_head *next;
};
struct hrtimer {
    u64 _softexpires;
};
struct cfs_bandwidth {
    u64 period;
    struct hrtimer period_timer;
    int nr_throttled;
};
struct task_group {
    struct cgroup_subsys_state css;
    struct cfs_bandwidth cfs_bandwidth;
};
struct rq {
    struct list_head cfs_tasks;
    u32 nr_running;
};
struct cfs_rq {
    struct rq *rq;
    struct task_group *tg;
    int throttle_count;
};
struct sched_entity {
    struct list_head group_node;
    struct sched_entity *parent;
    struct cfs_rq *cfs_rq;
};
struct thread_info {
    u32 cpu;
    u32 status; /* x86's */
    union {
        u64 preempt_count; /* arm64 keeps it here, x86 per CPU */
    };
};

struct rt_mutex_base {
    struct task_struct *owner;
};
struct rw_semaphore {
    /* With PREEMPT_RT it has this alone, and a mutex or a spinlock starts with an rt_mutex_base. */
    struct {
        struct rt_mutex_base rtmutex;
    } rwbase;
    struct {
        long long counter;
    } count;
    struct {
        long long counter;
    } owner;
};
struct mutex {
    struct {
        long long counter;
    } owner;
};
struct mm_struct {
    struct {
        struct rw_semaphore mmap_lock;
        unsigned long start_stack;
        unsigned long start_code;
    };
};
/* x86's. */
struct pt_regs {
    unsigned long ip, sp, bp, ax, di, si, dx, bx, cx, r10, orig_ax, flags;
};
struct thread_struct {
    unsigned long fsbase; /* x86's */
    struct {
        unsigned long tp_value;
    } uw; /* arm64's */
};

struct pipe_inode_info {
    u32 head, tail, max_usage;
};
struct super_block {
    unsigned long s_magic;
    u32 s_dev;
};
struct inode {
    u16 i_mode;
    unsigned long i_ino;
    struct rw_semaphore i_rwsem;
    struct super_block *i_sb;
    struct pipe_inode_info *i_pipe;
    struct file_lock_context *i_flctx;
};
struct qstr {
    const unsigned char *name;
};
struct dentry {
    struct qstr d_name;
    struct dentry *d_parent;
};
struct vfsmount {
    struct dentry *mnt_root;
};
struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};
struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};
struct file {
    const void *f_op;
    struct inode *f_inode;
    struct path f_path;
    void *private_data;
};
struct block_device {
    u32 bd_dev;
};
struct bvec_iter {
    u64 bi_sector;
};
struct bio {
    struct block_device *bi_bdev;
    struct bvec_iter bi_iter;
};
struct gendisk {
    int major;
    int first_minor;
    struct block_device *part0;
};
struct request_queue {
    struct gendisk *disk;
};
struct request {
    struct request_queue *q;
    u32 cmd_flags;
    u32 __data_len;
    u64 __sector;
    struct bio *bio;
    struct block_device *part;
    u64 start_time_ns;
};
struct nameidata {
    struct inode *inode;
};
struct restart_block {
    long (*fn)(struct restart_block *);
};
struct fdtable {
    u32 max_fds;
    struct file **fd;
};
struct files_struct {
    struct fdtable *fdt;
};

struct signal_struct {
    struct {
        int counter;
    } live;
    u32 flags;
};
struct task_struct {
    struct thread_info thread_info;
    struct signal_struct *signal;
    struct {
        struct {
            unsigned long sig[1];
        } signal;
    } pending;
    u32 __state;
    u32 saved_state;
    int exit_state;
    u8 on_cpu; /* an int in older kernels, so only its address is taken */
    u32 flags;
    unsigned in_iowait : 1;
    unsigned frozen : 1;
    bool throttled;
    struct mutex *blocked_on;
    void *pi_blocked_on;
    unsigned long blocker;
    struct nameidata *nameidata;
    struct restart_block restart_block;
    int prio;
    int softirq_disable_cnt; /* only with PREEMPT_RT */
    u32 policy;
    int pid;
    int tgid;
    char comm[16];
    u64 start_time;
    unsigned long nvcsw;
    unsigned long nivcsw;
    struct sched_entity se;
    struct task_struct *group_leader;
    struct task_struct *real_parent;
    struct pid *thread_pid;
    struct {
        void *next;
    } pid_links[1];
    struct css_set *cgroups;
    struct mm_struct *mm;
    struct files_struct *files;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct thread;
};

struct bpf_perf_event_data {
    struct pt_regs regs;
    u64 sample_period;
};
struct bpf_iter_meta {
    struct seq_file *seq;
};
struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

static void *(*const bpf_map_lookup_elem)(void *map, const void *key) = (void *)1;
static long (*const bpf_map_update_elem)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const bpf_map_delete_elem)(void *map, const void *key) = (void *)3;
static u64 (*const bpf_ktime_get_ns)(void) = (void *)5;
static u32 (*const bpf_get_smp_processor_id)(void) = (void *)8;
static u64 (*const bpf_get_current_task)(void) = (void *)35;
static long (*const bpf_get_stack)(void *context, void *to, u32 size, u64 flags) = (void *)67;
static long (*const bpf_probe_read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const bpf_probe_read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const bpf_probe_read_user_str)(void *to, u32 size, u64 from) = (void *)114;
static long (*const bpf_probe_read_kernel_str)(void *to, u32 size, const void *from) = (void *)115;
static u64 (*const bpf_jiffies64)(void) = (void *)118;
static long (*const bpf_seq_write)(struct seq_file *file, const void *data, u32 size) = (void *)127;
static long (*const bpf_ringbuf_output)(void *ring, void *data, u64 size, u64 flags) = (void *)130;
static u64 (*const bpf_ringbuf_query)(void *ring, u64 what) = (void *)134;
static void *(*const bpf_task_storage_get)(void *map, struct task_struct *task, void *first, u64 flags) = (void *)156;
static struct task_struct *(*const bpf_get_current_task_btf)(void) = (void *)158;
static long (*const bpf_get_task_stack)(struct task_struct *task, void *to, u32 size, u64 flags) = (void *)141;
static long (*const bpf_snprintf)(char *to, u32 size, const char *format, u64 *values, u32 bytes) = (void *)165;
static long (*const bpf_perf_event_output)(void *context, void *map, u64 index, void *data, u64 size) = (void *)25;
static u64 (*const bpf_get_func_ip)(void *context) = (void *)173;
static u64 (*const bpf_get_attach_cookie)(void *context) = (void *)174;
static struct pt_regs *(*const bpf_task_pt_regs)(struct task_struct *task) = (void *)175;

/* A field of one bit, wherever the running kernel has it. */
#define READ_BIT(base, field)                                                                      \
    ({                                                                                             \
        u64 bits_ = 0;                                                                             \
        bpf_probe_read_kernel(&bits_, __builtin_preserve_field_info((base)->field, FIELD_SIZE),    \
                              (char *)(base) + __builtin_preserve_field_info((base)->field, FIELD_OFFSET)); \
        (long long)(bits_ << __builtin_preserve_field_info((base)->field, FIELD_LEFT_SHIFT)) < 0;  \
    })

/* Reads through a pointer whose type the verifier does not know. Gives zero on a fault. */
#define READ(field)                                                                                \
    ({                                                                                             \
        typeof(field) value_;                                                                      \
        bpf_probe_read_kernel(&value_, sizeof value_, &(field));                                   \
        value_;                                                                                    \
    })
