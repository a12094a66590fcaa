/* Reports each read and send on the stream sockets of watched threads, but none of the data.
 *
 * Data arrives before anybody knows whose it is. So its time is kept with the socket, and goes
 * out with the read. A send is stamped before it is delivered, since its reader may run at once. */
#pragma once
#include "context.h"
#include "scope.h"
#include "sockets.h"

/* A connection's addresses are repeated every 256 jiffies, for a reader that starts in the middle. */
#define EPOCH_BITS 8
#define HANDOFFS 4096
#define SERVERS 1024

/* One end of a connection. */
struct endpoint {
    u64 opened_at; /* 0 if that was before the run */
    u64 first_at;  /* when the oldest unread segment arrived, or 0 if there is none */
    u64 last_at;
    u64 taken_at;  /* when a Unix socket's reader took data that its sender has yet to announce */
    u32 first_bytes; /* what is left of that segment */
    u32 number;
    u32 peer;      /* the other end's number, if that is on this machine */
    union {
        struct {
            u32 copied; /* TCP's sequence numbers up to which reads and sends have been reported */
            u32 sent;
        };
        u64 peer_socket; /* a Unix socket's, which the kernel forgets when this end is closed */
    };
    u32 described; /* the epoch, or 0 if nothing has been reported */
    bool is_accepted;
    bool was_queued; /* whether that segment arrived before `accept` */
};

struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u64);
    MAP_TYPE(value, struct endpoint);
} endpoints SEC(".maps");

struct {
    MAP_NUMBER(type, MAP_RINGBUF);
    MAP_NUMBER(max_entries, 4096);
} traffic SEC(".maps");

static u32 endpoint_count;
/* The sequence numbers at which recent segments end, and their senders. */
static struct {
    u32 end;
    u32 number;
} handoffs[HANDOFFS];
/* Followed processes that serve requests. The other ones are clients, and of no interest. */
static u32 servers[SERVERS];

/* What came before the run's start would be dropped, and with it the connections' addresses. */
INLINE bool wants_traffic(void)
{
    return settings.traffic && has_started();
}

INLINE struct endpoint *endpoint_of(u64 address)
{
    return bpf_map_lookup_elem(&endpoints, &address);
}

/* Stamps the record and sends it. Returns whether there was room. */
INLINE bool send_traffic(struct traffic *record, u64 size)
{
    record->cpu = bpf_get_smp_processor_id();
    struct ring *ring = ring_of(record->cpu);
    if (!ring)
        return 0;
    /* Each wakeup of the reader costs an interrupt, so only the record that crosses a level asks. */
    u64 used = bpf_ringbuf_query(&traffic, RINGBUF_AVAILABLE);
    bool crosses = (used ^ (used + size + RINGBUF_HEADER)) >= settings.traffic_level;
    __sync_fetch_and_add(&ring->writing_notices, 1);
    record->time = bpf_ktime_get_ns();
    bool is_lost = bpf_ringbuf_output(&traffic, record, size, crosses ? RINGBUF_FORCE_WAKEUP : RINGBUF_NO_WAKEUP);
    if (is_lost)
        count_loss(&ring->lost_traffic, record->time);
    __sync_fetch_and_add(&ring->writing_notices, -1);
    return !is_lost;
}

/* The functions that are not static take plain numbers, and the verifier walks each once. */
__attribute__((noinline)) int end_endpoint(u64 address)
{
    struct endpoint *endpoint = endpoint_of(address);
    if (!endpoint)
        return 0;
    struct traffic record = {.action = CLOSE, .connection = endpoint->number};
    if (endpoint->described)
        send_traffic(&record, sizeof record);
    bpf_map_delete_elem(&endpoints, &address);
    return 0;
}

__attribute__((noinline)) int begin_endpoint(u64 address, bool is_new)
{
    struct sock *socket = (struct sock *)address;
    struct endpoint endpoint;
    __builtin_memset(&endpoint, 0, sizeof endpoint);
    endpoint.number = take_number(&endpoint_count);
    if (!endpoint.number)
        return 0;
    endpoint.is_accepted = is_accepted(socket);
    endpoint.opened_at = is_new ? bpf_ktime_get_ns() : 0;
    if (is_unix(socket))
        endpoint.peer_socket = (u64)unix_peer(socket);
    else
        endpoint.copied = READ(((struct tcp_sock *)socket)->copied_seq);
    bpf_map_update_elem(&endpoints, &address, &endpoint, 0);
    return 0;
}

INLINE struct endpoint *any_endpoint(u64 address)
{
    struct endpoint *known = endpoint_of(address);
    if (known)
        return known;
    begin_endpoint(address, 0);
    return endpoint_of(address);
}

__attribute__((noinline)) int describe_endpoint(u64 address, u32 key, u32 epoch)
{
    struct sock *socket = (struct sock *)address;
    struct endpoint *endpoint = endpoint_of(address);
    if (!endpoint)
        return 0;
    struct description record = {
        .traffic = {.action = OPEN_END, .key = key, .connection = endpoint->number, .first_at = endpoint->opened_at},
        .is_accepted = endpoint->is_accepted,
    };
    if (is_unix(socket))
        read_unix_path(socket, record.path);
    else
        read_inet_ends(socket, &record.ends);
    if (send_traffic(&record.traffic, sizeof record))
        endpoint->described = epoch;
    return 0;
}

INLINE void report(u64 address, struct endpoint *endpoint, struct traffic *record)
{
    u32 epoch = (bpf_jiffies64() >> EPOCH_BITS) + 1;
    if (endpoint->described != epoch)
        describe_endpoint(address, record->key, epoch);
    record->connection = endpoint->number;
    record->peer = endpoint->peer;
    send_traffic(record, sizeof *record);
}

/* For a watched thread. */
INLINE bool is_of_interest(struct task_struct *task, struct endpoint *endpoint)
{
    if (!settings.follow || in_scope(task))
        return 1;
    u32 *server = &servers[(u32)GET(task->tgid) % SERVERS];
    if (endpoint->is_accepted)
        *server = GET(task->tgid);
    return *server == GET(task->tgid);
}

INLINE void note_arrival(struct endpoint *endpoint, u32 bytes, bool is_queued)
{
    endpoint->last_at = bpf_ktime_get_ns();
    if (!endpoint->first_at) {
        endpoint->first_at = endpoint->last_at;
        endpoint->first_bytes = bytes;
        endpoint->was_queued = is_queued;
    }
}

/* `left` is how much is still unread. `is_known` is whether the arrival can have been seen. */
INLINE void note_read(u64 address, struct endpoint *endpoint, u32 bytes, u32 left, bool is_known)
{
    struct task_struct *task = current_task();
    if (!endpoint->first_at && is_known)
        note_arrival(endpoint, bytes, 0);
    struct traffic record = {
        .action = RECEIVE,
        .key = GET(task->pid),
        .bytes = bytes,
        .first_bytes = endpoint->first_bytes,
        .first_at = endpoint->first_at,
        .last_at = bytes > endpoint->first_bytes ? endpoint->last_at : endpoint->first_at,
        .was_queued = endpoint->was_queued,
    };
    if (left && bytes < endpoint->first_bytes) {
        endpoint->first_bytes -= bytes;
    } else {
        endpoint->first_at = left ? endpoint->last_at : 0;
        endpoint->first_bytes = left;
    }
    if (is_of_interest(task, endpoint))
        report(address, endpoint, &record);
}

/* For a segment with new data. */
INLINE void time_arrival(struct packet *packet)
{
    struct endpoint *endpoint = endpoint_of(packet->address);
    if (!endpoint && GET(packet->socket->sk_max_ack_backlog))
        endpoint = any_endpoint(packet->address);
    if (!endpoint)
        return;
    u32 bytes = packet->bytes + (packet->header.flags & TCP_FIN);
    note_arrival(endpoint, bytes, !GET(packet->socket->sk_socket));
    u32 end = __builtin_bswap32(packet->header.sequence) + bytes, place = end % HANDOFFS;
    if (handoffs[place].end == end)
        endpoint->peer = handoffs[place].number;
}

INLINE void report_tcp_read(struct tcp_sock *tcp, u64 address, bool is_own)
{
    struct endpoint *endpoint = endpoint_of(address);
    u32 copied = GET(tcp->copied_seq), left = GET(tcp->rcv_nxt) - copied;
    bool is_known = endpoint;
    if (!is_own) {
        /* Its process may be followed later, and must not find an old arrival then. */
        if (endpoint)
            endpoint->copied = copied, endpoint->first_at = left ? endpoint->first_at : 0;
        return;
    }
    if (!endpoint && !(endpoint = any_endpoint(address)))
        return;
    u32 bytes = is_known ? copied - endpoint->copied : 1;
    endpoint->copied = copied;
    if (bytes)
        note_read(address, endpoint, bytes, left, is_known);
}

/* For a segment with data. */
INLINE void report_tcp_send(struct packet *packet, bool is_by_task)
{
    struct task_struct *task = current_task();
    struct endpoint *endpoint = endpoint_of(packet->address);
    bool is_own = is_by_task && is_watched(task);
    if (!endpoint && is_own)
        endpoint = any_endpoint(packet->address);
    if (!endpoint || !(is_own ? is_of_interest(task, endpoint) : endpoint->described))
        return;
    /* Only new data starts at snd_nxt. A bridge or a tunnel shows the same packet again. */
    u32 start = __builtin_bswap32(packet->header.sequence), end = start + packet->bytes;
    if (endpoint->sent == end || start != READ(((struct tcp_sock *)packet->address)->snd_nxt))
        return;
    endpoint->sent = end;
    /* The receiver counts a FIN as a byte. */
    end += packet->header.flags & TCP_FIN;
    u32 place = end % HANDOFFS;
    handoffs[place].end = end;
    handoffs[place].number = endpoint->number;
    struct traffic record = {.action = SEND, .key = is_own ? GET(task->pid) : 0, .bytes = packet->bytes};
    report(packet->address, endpoint, &record);
}

INLINE bool is_unix_stream(struct sock *socket)
{
    return GET(socket->__sk_common.skc_family) == AF_UNIX && GET(socket->sk_type) == SOCK_STREAM;
}

/* Gives nothing for a pair of sockets, which has no address and no server. */
INLINE struct endpoint *unix_endpoint(struct sock *socket, struct sock *peer)
{
    bool is_named = unix_address_of(socket), is_peer_named = peer && unix_address_of(peer);
    if (!peer || !(is_named || is_peer_named))
        return 0;
    struct endpoint *known = endpoint_of((u64)socket);
    if (known && known->peer_socket == (u64)peer && known->is_accepted == (is_named && !is_peer_named))
        return known;
    /* A connection that was accepted before it was announced has not replaced its address's last one. */
    end_endpoint((u64)socket);
    begin_endpoint((u64)socket, known != 0);
    return endpoint_of((u64)socket);
}

/* A sender may be preempted between queueing data and announcing it, while the reader reads and closes. */
INLINE struct sock *sender_to(struct sock *socket)
{
    struct sock *peer = unix_peer(socket);
    struct endpoint *closed = peer ? 0 : endpoint_of((u64)socket);
    if (closed && unix_peer((struct sock *)closed->peer_socket) == socket)
        return (struct sock *)closed->peer_socket;
    return peer;
}

/* The current thread has queued data on this socket, or a connection on this listener. */
INLINE void report_unix_send(struct sock *typed, struct sock *socket)
{
    struct sk_buff *last = GET(typed->sk_receive_queue.qlen) ? READ(socket->sk_receive_queue.prev) : 0;
    if (GET(typed->__sk_common.skc_state) == TCP_LISTEN) {
        /* No tracepoint tells of a Unix socket's end, but the reuse of its address does. */
        struct sock *ends[2] = {READ(last->sk)};
        ends[1] = ends[0] ? unix_peer(ends[0]) : 0;
        for (int end = 0; end < 2 && ends[1]; end++) {
            end_endpoint((u64)ends[end]);
            begin_endpoint((u64)ends[end], 1);
        }
        return;
    }
    struct sock *peer = sender_to(socket);
    struct endpoint *to = unix_endpoint(socket, peer);
    if (!to)
        return;
    struct task_struct *task = current_task();
    struct endpoint *from = is_watched(task) ? unix_endpoint(peer, socket) : 0;
    /* A reader on another CPU may have taken the data already. */
    struct traffic record = {.action = SEND, .key = GET(task->pid), .bytes = READ(last->len) ?: 1};
    record.first_at = last ? 0 : to->taken_at;
    to->taken_at = 0;
    if (from && is_of_interest(task, from)) {
        to->peer = from->number;
        report((u64)peer, from, &record);
    }
    if (GET(typed->sk_receive_queue.qlen))
        note_arrival(to, record.bytes, !GET(typed->sk_socket));
}

INLINE void report_unix_read(struct sock *typed, struct sock *socket, u32 bytes)
{
    struct endpoint *endpoint = endpoint_of((u64)socket);
    bool is_known = endpoint;
    struct sk_buff *last = GET(typed->sk_receive_queue.qlen) ? READ(socket->sk_receive_queue.prev) : 0;
    u32 left = last ? READ(last->len) : 0;
    if (endpoint && !endpoint->first_at)
        endpoint->taken_at = bpf_ktime_get_ns();
    if (!is_watched(current_task())) {
        if (endpoint && !left)
            endpoint->first_at = 0;
    } else if ((endpoint = unix_endpoint(socket, unix_peer(socket)))) {
        note_read((u64)socket, endpoint, bytes, left, is_known);
    }
}
