/* What the programs share with user space. The build script generates the Rust types of
 * whatever `struct exported` lists. */
#pragma once
#include "access.h"

enum limit {
    MAX_CGROUPS = 64,
    CALLS = 512,
    TID_BITS = 22, /* the kernel's limit on pid_max */
    KERNEL_FRAMES = 64,
    INDEX_BITS = 16, /* of a tid, for its entry in wait_starts */
    NAME_BYTES = 448,
    CONNECTIONS = 1 << 15,
    SEGMENTS = 1 << 12,
    THREAD_NOTES = 1 << 15,
    REGISTERS = 33,  /* the words of pt_regs that unwinding can need */
    USER_PAGES = 16, /* of a stack that are copied */
    PYTHON_CODES = 1 << 14,
    ENDPOINTS = 1 << 17,
    PRIORITIES = 144, /* from -1 on, and padded */
    MAX_ARGUMENTS = 12,
    MAX_STRINGS = 4,
    STRING_BYTES = 1024,
    PATH_BYTES = 108, /* of a Unix socket */
    MAX_CPUS = 2048,  /* of those that can be chosen for counting */
    BUCKETS = 1945,   /* of prof_core::Resolution::Fine */
    TRACK_BITS = 14,  /* of a hash, for a place in the table of tracks */
    SUMS = 1 << 12,   /* for one CPU in one round */
    SUM_PLACES = 2 * SUMS,
    BURST_PARTS = 8,
    BURST_SLOTS = 7,     /* those that hold a burst up to its padding */
    FEWEST_SWITCHES = 2, /* that a thread makes in a tick before its stays are summed */
};

#define TICK_BITS 20

enum state { RUNNING, RUN_DELAY, SLEEPING, UNINTERRUPTIBLE, STOPPED, TRACED, IDLE, PARKED, DEAD };
enum reason { NO_REASON, FUTEX, DISK, NET, PIPE, POLL, TIMER, CHILD, FAULT, BY_STOP, OTHER, QUOTA, LOCK, FROZEN };
/* A system call's class is a reason, or one of these. ../by_call.rs explains them. */
enum call_class { BY_FILE = 32, FILE_SYSTEM, OPEN, SPLICE, SENDFILE, FORK, RESTART };
/* What a system call does with its first argument. */
enum call_use {
    NO_USE, USES_FUTEX, READS, WRITES, ACCEPTS, CONNECTS, EPOLLS, SELECTS, POLLS, LOCKS_FILE, SYNCS, SIGNALS
};
enum follow { FOLLOW_NONE, FOLLOW_STATES, FOLLOW_STACKS };
enum moment { NEVER, LEAVING, RESUMING, WAKING_UP, SAMPLED, MOMENTS };
enum waker { BY_UNKNOWN, BY_TASK, BY_TIMER, BY_IRQ, BY_SOFTIRQ };

/* For lengths with one highest bit: bucket = first + (length >> shift) + (length > bound). */
struct octave {
    u64 bound;
    u32 first;
    u32 shift;
};

/* Fixed at load time, so the verifier drops the branches that a run does not need. */
struct settings {
    u64 preempt_count_from_runqueue; /* a distance between per-CPU variables, or 0 if unknown */
    u64 stack_threshold;             /* nanoseconds off a CPU */
    u64 longest_summed;              /* nanoseconds of one stay */
    u64 octave_hash;                 /* its product with all ones has an octave's index on top */
    struct octave octaves[64];
    u64 counted_cpus[MAX_CPUS / 64];
    u32 interrupt_bits;              /* those of the preemption count that mean a hard interrupt */
    u32 cgroup_count;
    u32 cgroup_hierarchy;
    u32 slots;       /* in each CPU's ring; a power of two */
    u32 wake_level;  /* slots in use at which the reader is woken */
    u32 switch_outs; /* a bit for each wanted state */
    u32 pid_namespace; /* its inode, or 0 for the first one */
    u32 traffic_level; /* bytes in use at each multiple of which the reader is woken; a power of two */
    u32 traffic;       /* whether reads and sends are reported */
    u32 launcher;      /* the thread whose children are in scope, or 0 */
    u32 burst_places;  /* a power of two, or 0 if nothing is summed */
    u32 probe_columns; /* in each CPU's row of probe_outputs */
    u32 unsampled_pid;
    u32 least_running; /* threads on a CPU, for a sample to be taken */
    u32 most_running;
    u32 unsampled_policies; /* a bit for each */
    u8 unsampled_priorities[PRIORITIES];
    u8 switch_ins;
    u8 by_process;
    u8 by_thread;
    u8 follow_children;
    u8 weak_memory_order;
    u8 wait_stacks; /* NEVER, or the moment at which they are taken */
    u8 waker_stacks;
    u8 user_stacks;
    u8 kernel_stacks;
    u8 sample_callers;
    u8 reasons;
    u8 all_switches;
    u8 short_wait_stacks; /* for waits that span a tick */
    u8 objects;
    u8 follow;
    u8 socket_calls; /* whether the kernel has tracepoints for sending and receiving on any socket */
    u8 wakeups;
    u8 count_lengths;
    u8 count_runs;
    u8 count_waits;
    u8 count_layers;
    u8 chooses_cpus;
    u8 reads_arguments;
    u8 unsampled_interrupts; /* a bit for when they are off, and the next for when they are on */
    u8 calls[2][CALLS]; /* each system call's class, then each 32-bit one's */
    u8 uses[CALLS];
};

struct losses {
    u64 count;
    u64 first_at;
    u64 last_at;
    u64 seen; /* how many the reader knows of */
};

/* One CPU's ring, in four cache lines: the writer's, two rarely written, and the reader's. */
struct ring {
    u64 head;
    u64 writing_slot;
    u64 writing_notices; /* or stacks */
    u64 woken_for_tail;  /* plus one */
    u64 preempt_count_at;
    u32 in_hrtimer;
    u32 in_wheel_timer;
    u64 switched_to; /* the thread, in the latest switch that was recorded */
    u64 switched_at;

    struct losses lost;
    struct losses lost_stacks;
    struct losses lost_traffic;
    u64 extra_sample_at[2]; /* by `enum sample_of` */
    u64 loss_padding[2];

    u64 tail;
    u64 has_started; /* set once */
    /* The rest is for summing. */
    u64 tick_floor;     /* no stay that began earlier is summed */
    u64 tick_mask;      /* the bits of a time that stay the same in one tick */
    u64 stack_mask;     /* the same for the period of stacks and objects */
    u64 exact_switches; /* how many a thread makes in a tick before its stays are summed */
    u64 reader_padding[2];
};

/* A burst is in the slots after its own. */
enum slot_kind { SWITCH, WAKEUP, WAKING, BURST };
enum slot_shift { DETAIL_SHIFT = 24, KIND_SHIFT = 28 };

struct slot {
    u64 time;
    u32 subject; /* kind << KIND_SHIFT | state or waker << DETAIL_SHIFT | tid */
    u32 other;   /* reason << DETAIL_SHIFT | the next thread; or the one on the CPU */
};

struct burst_part {
    u32 length;
    u32 count;
};

/* A thread's current stay, and the sums of those before it that were not sent. Or else the same for
 * a CPU's turns, with no sums. A key is a state << 4 | a reason. */
struct burst {
    u64 start; /* of the first stay in the sums, or 0 */
    u64 since;
    u32 tid;
    u32 waker;            /* of a waking that was not sent: 1 << KIND_SHIFT, then as a slot's subject */
    u8 keys[BURST_PARTS]; /* the first two parts are always for RUNNING and RUN_DELAY */
    u16 cpu;
    u8 key;
    u8 part;     /* that of the current stay, or BURST_PARTS if it has none */
    u8 switches;   /* since a stay that could not be summed */
    u8 was_summed; /* whether any has been since then */
    u8 is_watched;
    u8 is_cpu;
    struct burst_part parts[BURST_PARTS];
    u64 padding[3];
};

/* What the reader and the programs tell each other of the probes. */
struct probing {
    u64 round;      /* only probes that were set in this one count */
    u64 watches;    /* whether they are set in some processes only */
    u64 escaped_at; /* when the scope first got a process that lacks them */
};

/* The fields of a probe's event, as the kernel would give them. */
struct probe_hit {
    u32 unused;
    u32 tid;
    u64 function;
    u64 address;
};

/* A probe's value is the sum of a constant and two scaled registers, or is in memory there. */
struct argument {
    u64 constant;
    u8 registers[2]; /* words of pt_regs */
    u8 scales[2];
    u8 memory_bytes; /* or 0 */
    u8 is_string;
    u8 padding[2];
};

struct arguments {
    u64 count;
    struct argument all[MAX_ARGUMENTS];
};

enum notice_kind {
    BORN, RENAMED, EXEC, MOVED, LISTED, THROTTLED, UNTHROTTLED, FOLLOWED, CAME_UNSEEN,
    /* Only when counting. Each one's value is since when. */
    OPEN_STAY, UNKNOWN_TIME, HIDDEN_SWITCH, NO_TRACK
};
enum verdict { UNDECIDED, INSIDE, OUTSIDE };

/* A rare record about one thread. */
struct notice {
    u64 time; /* for LISTED, when the thread started */
    u64 value; /* LISTED: its switches. THROTTLED: the cgroup's id. UNTHROTTLED: since when */
    u32 key;
    u32 other; /* the parent, the renaming thread, the key before exec; LISTED: the parent pid. OPEN_STAY: its CPU */
    u32 leader_key;
    u32 tid;
    u32 pid;
    u16 cpu;
    u8 kind;
    u8 state;
    u8 verdict;
    u8 whole_process;
    u8 reason;
    u8 at_least;
    u8 padding[4];
    char comm[16];
};

/* The reader steers counting with this. */
struct counting_times {
    u64 start;   /* of the run, or 0 before it */
    u64 cut;     /* time << 1 | bank. What ends from that time on goes to the other bank */
    u64 open_at; /* the next time as of which open stays will be listed */
};

/* One CPU's, in one cache line. */
struct counting_cpu {
    u64 events;
    u64 sums_used[2]; /* by bank */
    u64 switched_at;
    u64 broken_at; /* when a switch last showed that one before it was hidden */
    u64 running;   /* the owner of a track, or 0 */
    u64 padding[2];
};

/* Lengths are counted by state. No stay is DEAD, so that number is for run delays after a preemption. */
enum length_class { PREEMPTED = DEAD, LENGTH_CLASSES };

/* The counts of BUCKETS follow it. All zeros is empty. */
struct lengths_head {
    u64 total;
    u64 inverted_min;
    u64 max;
};

enum sum_shift { STATE_SHIFT = 22, REASON_SHIFT = 26, ALONE_SHIFT = 30 };

/* prof_core::counting::Layer explains them. */
enum layer { CALL_LAYER, FAULT_LAYER, SOFTIRQ_LAYER, IRQ_LAYER, LAYERS };

/* Some stays of one thread. With the state DEAD, it is time in the layer that stands for the reason. */
struct sum {
    u64 start; /* of the first */
    u64 end;   /* of the last */
    u64 total;
    u32 count;
    u32 key; /* whether it is alone, the reason, the state and the tid */
};

/* What a record in the ring of stacks is, in its first word. */
enum stack_record { STACK, PYTHON_CALLS, PYTHON_CODE };

/* The copied parts of the thread's user stack follow this. */
struct stack_head {
    u32 record;
    u32 parts;
    u64 time;
    u64 period;               /* of a sample */
    u64 registers[REGISTERS]; /* zeros if there is no user part */
    u64 starts[USER_PAGES];
    u16 lengths[USER_PAGES];
    u32 subject;
    u32 tid;
    u32 pid;
    u16 cpu;
    u8 moment;
    u8 in_interrupt;
    u64 kernel[KERNEL_FRAMES]; /* zeros after the last */
};

/* prof_symbols::python::Layout explains them. */
struct python_layout {
    u64 interpreters, code_type;
    u16 minor, header;
    u16 interpreter_next, interpreter_threads;
    u16 thread_next, thread_id, thread_frame, thread_cframe, cframe_previous;
    u16 frame_back, frame_code, frame_instruction, frame_flag, frame_bytes;
    u16 code_file, code_name, code_lines, code_first_line, code_instructions;
    u16 code_copies, frame_copy;
    u16 padding[3];
};

enum python_call_kind { FUNCTION, ENTRY, UNREADABLE };

struct python_call {
    u64 id; /* a code object's, or for an ENTRY an address on the native stack */
    int instruction;
    u32 kind;
};

/* Calls follow this, innermost first. It comes before the stack that has the same time. */
struct python_calls {
    u32 record;
    u16 cpu;
    u8 moment;
    u8 is_cut;
    u64 time;
    u64 last_frame; /* the address of the outermost function's */
    u16 minor, header;
    u32 padding;
};

/* It comes before the first call of it. The copies are of whole objects, as far as they fit. */
struct python_code {
    u32 record;
    u32 first_line;
    u64 id;
    u16 minor, header;
    u16 lengths[6];
    u8 name[256];
    u8 file[512];
    u8 lines[4096];
};

enum object_kind {
    NO_OBJECT, FUTEX_WORD, KERNEL_LOCK, MEMORY_MAP_LOCK, INODE_LOCK, FILE_LOCK, INET_SOCKET, UNIX_SOCKET,
    PIPE_END, DISK_FILE, SENT
};
/* prof_core::object::Role explains them. */
enum role { NO_ROLE, HELD, SHARED, REQUEST, REPLY, UNANSWERED, DRAIN, SIGNAL, JOIN, SLEEP };

/* This end of a connection, then its peer. */
struct inet_ends {
    u8 addresses[2][16];
    u16 ports[2];
    u32 is_ipv6;
};

/* What a thread waits on. Of the kind SENT, only what comes before `id` is sent. */
struct object {
    u64 time;
    u32 key;
    u16 cpu;
    u8 kind;
    u8 role;

    u64 id;       /* an address, or a pipe's inode number */
    u64 poller;   /* the epoll instance */
    u64 asked_at; /* when the socket last sent, if it has received nothing since */
    u32 pid;
    u32 tid;
    u32 value;     /* a futex's expected one, a connection's retransmissions, or a disk's number */
    u32 operation; /* a futex's */
    u32 owner;     /* a kernel lock's */
    u8 in_request;
    u8 is_timed;
    u8 is_accepted;
    u8 is_broadcast;
    u8 outranks_waker;
    u8 is_killed;
    u8 padding[2];
    struct inet_ends ends;
    u32 inodes[2]; /* a Unix socket's, then its peer's */
    u32 name_bytes;
    /* A Unix socket's path, or a file's as names with a NUL after each, the last one first. */
    u8 name[NAME_BYTES + 64];
};

/* A thread that a survey found blocked. */
struct waiter {
    struct object object; /* stamped with the start of the wait, or 0 if that was before the run */
    u64 switches;
    u64 registers[REGISTERS]; /* zeros if its memory may not be read */
    u64 kernel[KERNEL_FRAMES];
};

/* prof_core::traffic explains them. */
enum action { OPEN_END, RECEIVE, SEND, CLOSE };

struct traffic {
    u64 time;
    u64 first_at;
    u64 last_at;
    u32 key; /* 0 if no thread is behind it */
    u32 connection;
    u32 peer;
    u32 bytes;
    u32 first_bytes;
    u16 cpu;
    u8 action;
    u8 was_queued;
};

/* The record for OPEN_END. */
struct description {
    struct traffic traffic;
    struct inet_ends ends; /* zeros for a Unix socket */
    u8 path[PATH_BYTES + 20]; /* a length that Rust's side can take */
    u64 is_accepted;
};

const volatile struct settings settings = {};

struct exported {
    enum limit limit;
    enum state state;
    enum reason reason;
    enum call_class call_class;
    enum call_use call_use;
    enum follow follow;
    enum object_kind object_kind;
    enum role role;
    enum moment moment;
    enum waker waker;
    enum slot_kind slot_kind;
    enum slot_shift slot_shift;
    enum notice_kind notice_kind;
    enum verdict verdict;
    struct settings settings;
    struct losses losses;
    struct ring ring;
    struct slot slot;
    struct burst_part burst_part;
    struct burst burst;
    struct probing probing;
    struct argument argument;
    struct arguments arguments;
    struct notice notice;
    struct octave octave;
    struct counting_times counting_times;
    struct counting_cpu counting_cpu;
    enum length_class length_class;
    struct lengths_head lengths_head;
    enum layer layer;
    enum sum_shift sum_shift;
    struct sum sum;
    struct stack_head stack_head;
    enum stack_record stack_record;
    enum python_call_kind python_call_kind;
    struct python_layout python_layout;
    struct python_call python_call;
    struct python_calls python_calls;
    struct python_code python_code;
    struct inet_ends inet_ends;
    struct object object;
    struct waiter waiter;
    enum action action;
    struct traffic traffic;
    struct description description;
};

/* Only a type that a variable refers to gets into the BTF. */
const struct exported *exported;
