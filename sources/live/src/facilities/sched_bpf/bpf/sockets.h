/* Who sent the data that wakes a thread, and whose turn it is on a connection.
 *
 * A TCP segment is delivered in a softirq, which may run in its sender or in any other thread. So
 * the sender is noted as the segment leaves, under its two sequence numbers, and is looked up as it
 * arrives. The numbers survive address translation, and no two namespaces share them. */
#pragma once
#include "context.h"
#include "network.h"
#include "scope.h"
#include "threads.h"

/* However long a tick is, a loop that keeps sending must be heard from well before it seems stalled. */
#define PROGRESS_MASK (~0ULL << 23)

struct sender {
    u32 tid;
    u32 pid;
};

struct segment {
    u32 sequence;
    u32 acknowledged;
    struct sender sender;
};

struct connection {
    u64 socket;
    u64 sent_at;
    u64 received_at;
    u32 ports; /* they tell it from an earlier socket at the same address */
    struct sender writer;
    struct sender peer;
};

/* The packet that a CPU is handing to a socket. */
struct delivery {
    u64 socket;
    u64 asked_at;
    struct sender sender;
    enum role role;
    u8 padding[36]; /* to a cache line */
};

/* A TCP segment at one of its two sockets. */
struct packet {
    struct sock *socket; /* The verifier knows its type, so its fields take a GET. */
    u64 address;         /* the same as a plain number */
    struct tcp_header header;
    int bytes;           /* of data */
};

TABLE(segments, struct segment);
TABLE(connections, struct connection);
TABLE(deliveries, struct delivery);

struct {
    MAP_NUMBER(type, MAP_RINGBUF);
    MAP_NUMBER(max_entries, 4096);
} objects SEC(".maps");

INLINE u32 hash(u64 value, u32 places)
{
    return (value * 0x9e3779b97f4a7c15ULL >> 32) % places;
}

INLINE struct delivery *current_delivery(void)
{
    u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&deliveries, &cpu);
}

INLINE struct segment *segment_of(struct tcp_header *header)
{
    u32 index = hash((u64)header->sequence << 32 | header->acknowledged, SEGMENTS);
    return bpf_map_lookup_elem(&segments, &index);
}

INLINE struct sender sender_of(struct tcp_header *header)
{
    struct segment *segment = segment_of(header);
    if (segment && segment->sequence == header->sequence && segment->acknowledged == header->acknowledged)
        return segment->sender;
    return (struct sender){};
}

INLINE struct connection *connection_at(u64 address, u32 ports)
{
    u32 index = hash(address, CONNECTIONS);
    struct connection *connection = bpf_map_lookup_elem(&connections, &index);
    if (connection && (connection->socket != address || connection->ports != ports))
        *connection = (struct connection){.socket = address, .ports = ports};
    return connection;
}

INLINE struct connection *connection_of(struct sock *socket)
{
    return connection_at((u64)socket, READ(socket->__sk_common.skc_portpair));
}

INLINE bool is_unix(struct sock *socket)
{
    return FIELD_EXISTS(((struct unix_sock *)0)->peer) && READ(socket->__sk_common.skc_family) == AF_UNIX;
}

INLINE struct sock *unix_peer(struct sock *socket)
{
    return is_unix(socket) ? READ(((struct unix_sock *)socket)->peer) : 0;
}

INLINE struct unix_address *unix_address_of(struct sock *socket)
{
    return is_unix(socket) ? READ(((struct unix_sock *)socket)->addr) : 0;
}

/* An accepted socket is a copy of its listener. A Unix client's has no address. */
INLINE bool is_accepted(struct sock *socket)
{
    if (!is_unix(socket))
        return READ(socket->sk_max_ack_backlog);
    struct sock *peer = unix_peer(socket);
    return unix_address_of(socket) && peer && !unix_address_of(peer);
}

INLINE void read_inet_ends(struct sock *socket, struct inet_ends *ends)
{
    struct sock_common *common = &socket->__sk_common;
    ends->is_ipv6 = READ(common->skc_family) == AF_INET6;
    ends->ports[0] = READ(common->skc_num);
    ends->ports[1] = __builtin_bswap16(READ(common->skc_dport));
    if (ends->is_ipv6 && FIELD_EXISTS(common->skc_v6_daddr)) {
        bpf_probe_read_kernel(ends->addresses[0], 16, &common->skc_v6_rcv_saddr);
        bpf_probe_read_kernel(ends->addresses[1], 16, &common->skc_v6_daddr);
    } else {
        bpf_probe_read_kernel(ends->addresses[0], 4, &common->skc_rcv_saddr);
        bpf_probe_read_kernel(ends->addresses[1], 4, &common->skc_daddr);
    }
}

/* The address of the socket or else of its peer. Returns its length. */
INLINE u32 read_unix_path(struct sock *socket, u8 *path)
{
    struct unix_address *named = unix_address_of(socket) ?: unix_address_of(unix_peer(socket));
    if (!FIELD_EXISTS(named->len) || !named)
        return 0;
    u64 bytes = READ(named->len) - sizeof(u16);
    FORGET_BOUNDS(bytes);
    if (bytes > PATH_BYTES)
        bytes = PATH_BYTES;
    bpf_probe_read_kernel(path, bytes, (char *)named + OFFSET_OF(struct unix_address, name) + sizeof(u16));
    return bytes;
}

/* What a thread that reads from the socket is waiting for. */
__attribute__((noinline)) int role_of_reader(u64 address)
{
    struct sock *socket = (struct sock *)address;
    struct connection *connection = connection_of(socket);
    u8 state = READ(socket->__sk_common.skc_state);
    if (state == TCP_LISTEN || is_accepted(socket))
        return REQUEST;
    if (!connection)
        return NO_ROLE;
    /* Receiving on a Unix socket is not always seen, and the two ends of a pair are equals. */
    if (is_unix(socket))
        return connection->sent_at && unix_address_of(unix_peer(socket)) ? REPLY : NO_ROLE;
    if (READ(socket->sk_protocol) != IPPROTO_TCP)
        return state == TCP_ESTABLISHED ? NO_ROLE : REQUEST;
    if (state == TCP_SYN_SENT || connection->sent_at > connection->received_at)
        return REPLY;
    if (connection->received_at)
        return NO_ROLE;
    /* Nothing has passed during the run, so the kernel's own coarse times must do. */
    struct tcp_sock *tcp = (struct tcp_sock *)socket;
    u32 received = READ(((struct inet_connection_sock *)socket)->icsk_ack.lrcvtime);
    return READ(tcp->bytes_sent) && (int)(READ(tcp->lsndtime) - received) >= 0 ? UNANSWERED : NO_ROLE;
}

INLINE u64 asked_at(struct connection *connection)
{
    return connection && connection->sent_at > connection->received_at ? connection->sent_at : 0;
}

/* Whether the thread has read a request that nobody has answered. */
INLINE bool owes_reply(struct thread_note *note)
{
    struct sock *socket = (struct sock *)note->request;
    if (!socket || READ(socket->__sk_common.skc_state) != TCP_ESTABLISHED || !READ(socket->sk_socket))
        return 0;
    struct connection *connection = connection_of(socket);
    return connection && connection->received_at >= note->request_at && connection->sent_at < note->request_at;
}

INLINE void note_request(u32 tid, u64 address, struct connection *connection)
{
    struct thread_note *note = note_of(tid);
    if (connection && note) {
        note->request = address;
        connection->received_at = note->request_at = bpf_ktime_get_ns();
    }
}

INLINE void note_unix_received(u32 tid, struct sock *socket)
{
    struct connection *connection = connection_of(socket);
    if (is_accepted(socket))
        note_request(tid, (u64)socket, connection);
    else if (connection)
        connection->received_at = bpf_ktime_get_ns();
}

/* The current thread has sent data. That is reported once in a tick, as a sign of progress. */
__attribute__((noinline)) int note_sent(u64 address, u32 ports, bool is_answer)
{
    struct task_struct *task = current_task();
    struct connection *connection = connection_at(address, ports);
    u32 cpu = bpf_get_smp_processor_id();
    struct ring *ring = ring_of(cpu);
    if (!connection || !ring)
        return 0;
    u64 now = connection->sent_at = bpf_ktime_get_ns();
    struct thread_note *note = is_watched(task) ? note_of(GET(task->pid)) : 0;
    if (!note)
        return 0;
    if (!is_answer)
        note->question = address;
    u32 *tick = is_answer ? &note->sent_ticks[1] : &note->sent_ticks[0];
    u32 current = (settings.burst_places ? now & (SHARED(ring->tick_mask) | PROGRESS_MASK) : now) >> TICK_BITS;
    if (*tick == current)
        return 0;
    *tick = current;
    __sync_fetch_and_add(&ring->writing_notices, 1);
    struct {
        u64 time;
        u32 key;
        u16 cpu;
        u8 kind, role;
    } sent = {bpf_ktime_get_ns(), GET(task->pid), cpu, SENT, is_answer ? REPLY : REQUEST};
    if (bpf_ringbuf_output(&objects, &sent, sizeof sent, wakeup_for(&objects, 0)))
        count_loss(&ring->lost_stacks, sent.time);
    __sync_fetch_and_add(&ring->writing_notices, -1);
    return 0;
}

INLINE void note_unix_sent(struct sock *socket)
{
    note_sent((u64)socket, READ(socket->__sk_common.skc_portpair), is_accepted(socket));
}

INLINE void note_leaving(struct packet *packet, bool is_by_task)
{
    u32 ports = GET(packet->socket->__sk_common.skc_portpair);
    struct connection *connection = connection_at(packet->address, ports);
    struct segment *segment = segment_of(&packet->header);
    if (!connection || !segment)
        return;
    /* What a timer or an acknowledgement sends is the work of the socket's last writer. */
    if (is_by_task) {
        struct task_struct *task = current_task();
        connection->writer = (struct sender){GET(task->pid), GET(task->tgid)};
        if (packet->bytes > 0)
            note_sent(packet->address, ports, GET(packet->socket->sk_max_ack_backlog) != 0);
    }
    *segment = (struct segment){packet->header.sequence, packet->header.acknowledged, connection->writer};
}

/* `has_news` is whether it has new data or ends the stream. */
INLINE void note_arriving(struct packet *packet, bool has_news)
{
    struct delivery *delivery = current_delivery();
    struct connection *connection = connection_at(packet->address, GET(packet->socket->__sk_common.skc_portpair));
    if (!delivery || !connection)
        return;
    /* A large segment may have been cut into several on its way. */
    struct sender sender = sender_of(&packet->header);
    if (sender.tid)
        connection->peer = sender;
    delivery->sender = connection->peer;
    delivery->socket = packet->address;
    delivery->asked_at = 0;
    delivery->role = DRAIN;
    if (!has_news)
        return;
    delivery->asked_at = asked_at(connection);
    /* The usual answers of role_of_reader, without its reads. */
    u32 role = GET(packet->socket->sk_max_ack_backlog) ? REQUEST : delivery->asked_at ? REPLY : role_of_reader(packet->address);
    delivery->role = role == UNANSWERED ? REPLY : role;
    connection->received_at = bpf_ktime_get_ns();
}

INLINE void note_established(u64 address, int earlier_state)
{
    struct delivery *delivery = current_delivery();
    if (!delivery)
        return;
    delivery->socket = address;
    delivery->role = earlier_state == TCP_SYN_RECV ? REQUEST : REPLY;
    delivery->asked_at = 0;
}
