/* Follows each request to a block device, and reports it when it completes.
 * Rebuild with sources/bpf/build after a change. */
#include "access.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum limit { TICK_BITS = 20, SUBMISSIONS = 1 << 13, REQUESTS = 1 << 14 };

struct settings {
    u64 wants_all; /* or only those that span a tick */
};
const volatile struct settings settings = {};

struct issuer {
    u64 time;
    u32 tid;
    u32 pid;
    char comm[16];
};

/* A bio that has no request yet. */
struct submission {
    u64 bio;
    u64 sector;
    struct issuer issuer;
};

struct progress {
    struct issuer issuer;
    u64 kernels_start; /* tells it from an earlier request at the same address */
    u64 inserted;
    u64 issued;
    u64 completed;
    u64 sector;
    u32 bytes;
    u32 disk;
    u32 partition;
    u16 cpu;
    u8 operation;
    u8 has_failed;
};

/* By a hash of the bio's address. One that is overwritten only costs its request an earlier start. */
TABLE(submissions, struct submission);
/* How many requests found no room, and how many were never seen to end. */
SHARED_TABLE(losses, u64);

struct {
    MAP_NUMBER(type, MAP_HASH);
    MAP_NUMBER(max_entries, REQUESTS);
    MAP_TYPE(key, u64);
    MAP_TYPE(value, struct progress);
} requests SEC(".maps");

struct {
    MAP_NUMBER(type, MAP_RINGBUF);
    MAP_NUMBER(max_entries, 4096);
} completions SEC(".maps");

enum { NO_ROOM, NO_END };

INLINE void count_loss(u32 cause)
{
    u64 *count = bpf_map_lookup_elem(&losses, &cause);
    if (count)
        __sync_fetch_and_add(count, 1);
}

INLINE struct submission *submission_of(u64 bio)
{
    u32 index = (bio * 0x9e3779b97f4a7c15 >> 32) % SUBMISSIONS;
    return bpf_map_lookup_elem(&submissions, &index);
}

INLINE void blame_current(struct issuer *issuer, u64 time)
{
    struct task_struct *task = current_task();
    issuer->time = time;
    issuer->tid = GET(task->pid);
    issuer->pid = GET(task->tgid);
    bpf_probe_read_kernel(issuer->comm, sizeof issuer->comm, task->comm);
}

SEC("tp_btf/block_bio_queue")
int block_bio_queue(u64 *arguments)
{
    struct bio *bio = bio_in(arguments);
    struct submission *submission = submission_of(bio_address(arguments));
    if (submission) {
        submission->bio = bio_address(arguments);
        submission->sector = GET(bio->bi_iter.bi_sector);
        blame_current(&submission->issuer, bpf_ktime_get_ns());
    }
    return 0;
}

INLINE struct progress *progress_of(u64 address, u64 now)
{
    struct request *request = (struct request *)address;
    struct progress *known = bpf_map_lookup_elem(&requests, &address);
    u64 start = READ(request->start_time_ns), bio = (u64)READ(request->bio);
    if (known && known->kernels_start == start)
        return known;
    if (known && known->issued)
        count_loss(NO_END);
    struct progress new = {.kernels_start = start};
    struct submission *submission = submission_of(bio);
    if (submission && bio && submission->bio == bio && submission->sector == READ(request->__sector)) {
        new.issuer = submission->issuer;
        submission->bio = 0;
    } else {
        /* It is a flush, or a part of a bio that was split. */
        blame_current(&new.issuer, start && start < now ? start : now);
    }
    if (bpf_map_update_elem(&requests, &address, &new, 0))
        count_loss(NO_ROOM);
    return bpf_map_lookup_elem(&requests, &address);
}

SEC("tp_btf/block_rq_insert")
int block_rq_insert(u64 *arguments)
{
    u64 now = bpf_ktime_get_ns();
    struct progress *progress = progress_of(request_address(arguments), now);
    if (progress && !progress->inserted)
        progress->inserted = now;
    return 0;
}

/* A request that the driver hands back is issued again, and the time between counts as queued. */
SEC("tp_btf/block_rq_issue")
int block_rq_issue(u64 *arguments)
{
    struct request *request = request_in(arguments);
    u64 now = bpf_ktime_get_ns();
    struct progress *progress = progress_of(request_address(arguments), now);
    if (!progress)
        return 0;
    if (!progress->issued) {
        progress->sector = GET(request->__sector);
        progress->bytes = GET(request->__data_len);
    } else if (!progress->inserted) {
        progress->inserted = progress->issued;
    }
    progress->issued = now;
    progress->operation = GET(request->cmd_flags);
    progress->disk = disk_of(request);
    progress->partition = partition_of(request);
    return 0;
}

/* It has become a part of another. */
SEC("tp_btf/block_rq_merge")
int block_rq_merge(u64 *arguments)
{
    u64 address = request_address(arguments);
    bpf_map_delete_elem(&requests, &address);
    return 0;
}

SEC("tp_btf/block_rq_complete")
int block_rq_complete(u64 *arguments)
{
    struct request *request = (struct request *)arguments[0];
    u64 address = READ(arguments[0]);
    struct progress *progress = bpf_map_lookup_elem(&requests, &address);
    if (!progress)
        return 0;
    progress->has_failed |= (u8)arguments[1] != 0;
    if ((u32)arguments[2] < GET(request->__data_len))
        return 0;
    progress->completed = bpf_ktime_get_ns();
    progress->cpu = bpf_get_smp_processor_id();
    bool is_wanted = settings.wants_all || (progress->issuer.time ^ progress->completed) >> TICK_BITS;
    if (is_wanted && progress->issued && progress->disk && progress->kernels_start == GET(request->start_time_ns)) {
        bool is_filling = bpf_ringbuf_query(&completions, RINGBUF_AVAILABLE) > bpf_ringbuf_query(&completions, RINGBUF_SIZE) / 8;
        if (bpf_ringbuf_output(&completions, progress, sizeof *progress, is_filling ? RINGBUF_FORCE_WAKEUP : RINGBUF_NO_WAKEUP))
            count_loss(NO_ROOM);
    }
    bpf_map_delete_elem(&requests, &address);
    return 0;
}

/* What the Rust side gets types for. */
struct exported {
    enum limit limit;
    struct settings settings;
    struct issuer issuer;
    struct progress progress;
};
const struct exported *exported;
