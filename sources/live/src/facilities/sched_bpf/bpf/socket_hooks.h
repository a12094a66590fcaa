/* The tracepoints of the network stack. They run for every packet on the machine, so one program
 * at each serves both sockets.h and traffic.h, and reads as little as it can through READ. */
#pragma once
#include "sockets.h"
#include "traffic.h"

#define SOCK(argument) ((struct sock *)(argument))

SEC("tp_btf/net_dev_queue")
int net_dev_queue(u64 *arguments)
{
    struct sk_buff *buffer = (struct sk_buff *)arguments[0];
    struct packet packet = {.socket = GET(buffer->sk)};
    if (!packet.socket)
        return 0;
    /* In those two states it is only the stump of a socket. */
    u8 state = GET(packet.socket->__sk_common.skc_state);
    struct ring *ring = ring_of(bpf_get_smp_processor_id());
    if (state == TCP_TIME_WAIT || state == TCP_NEW_SYN_RECV || GET(packet.socket->sk_protocol) != IPPROTO_TCP || !ring)
        return 0;
    u64 headroom = GET(buffer->data) - GET(buffer->head);
    /* Some verifiers refuse the 32-bit subtraction of pointers that the compiler would prefer. */
    FORGET_BOUNDS(headroom);
    struct tcp_header header;
    bpf_probe_read_kernel(&header, sizeof header, GET(buffer->head) + GET(buffer->transport_header));
    packet.header = header;
    packet.bytes = GET(buffer->len) - (GET(buffer->transport_header) - headroom) - (header.words >> 4) * 4;
    packet.address = (u64)READ(buffer->sk);
    bool is_by_task = waking_context(ring, current_task()) == BY_TASK;
    if (settings.objects)
        note_leaving(&packet, is_by_task);
    if (packet.bytes > 0 && wants_traffic())
        report_tcp_send(&packet, is_by_task);
    return 0;
}

SEC("tp_btf/softirq_entry")
int softirq_entry(u64 *arguments)
{
    struct delivery *delivery = current_delivery();
    if (delivery)
        delivery->socket = delivery->sender.tid = 0;
    return 0;
}

/* This sees what tcp_probe does not: a handshake, and data for a half-closed socket. */
SEC("tp_btf/netif_receive_skb")
int netif_receive_skb(u64 *arguments)
{
    struct sk_buff *buffer = (struct sk_buff *)arguments[0];
    struct delivery *delivery = current_delivery();
    if (!delivery)
        return 0;
    delivery->socket = delivery->sender.tid = 0;
    /* Most packets are IPv4 with no options, and then one read is enough. */
    struct {
        u8 ip[20];
        struct tcp_header header;
    } start;
    bpf_probe_read_kernel(&start, sizeof start, GET(buffer->data));
    bool is_ipv4 = start.ip[0] >> 4 == 4;
    if (is_ipv4 ? start.ip[9] != IPPROTO_TCP : start.ip[0] >> 4 != 6 || start.ip[6] != IPPROTO_TCP)
        return 0;
    u32 ip_bytes = is_ipv4 ? (start.ip[0] & 0xf) * 4 : 40;
    if (ip_bytes != sizeof start.ip)
        bpf_probe_read_kernel(&start.header, sizeof start.header, READ(buffer->data) + ip_bytes);
    delivery->sender = sender_of(&start.header);
    return 0;
}

SEC("tp_btf/inet_sock_set_state")
int inet_sock_set_state(u64 *arguments)
{
    if ((int)arguments[2] != TCP_ESTABLISHED)
        return 0;
    u64 address = READ(arguments[0]);
    if (settings.objects)
        note_established(address, arguments[1]);
    if (wants_traffic() && GET(SOCK(arguments[0])->sk_protocol) == IPPROTO_TCP) {
        end_endpoint(address);
        begin_endpoint(address, 1);
    }
    return 0;
}

SEC("tp_btf/tcp_destroy_sock")
int tcp_destroy_sock(u64 *arguments)
{
    return end_endpoint(READ(arguments[0]));
}

/* An established socket is about to take a segment. */
SEC("tp_btf/tcp_probe")
int tcp_probe(u64 *arguments)
{
    struct sk_buff *buffer = (struct sk_buff *)arguments[1];
    struct packet packet = {.socket = SOCK(arguments[0]), .address = READ(arguments[0])};
    struct tcp_sock *tcp = tcp_sock_of(packet.socket);
    if (!tcp)
        return 0;
    struct tcp_header header;
    bpf_probe_read_kernel(&header, sizeof header, GET(buffer->data));
    packet.header = header;
    packet.bytes = GET(buffer->len) - (header.words >> 4) * 4;
    /* A peer that missed an acknowledgement sends its old data again. */
    bool is_new = packet.bytes && (int)(__builtin_bswap32(header.sequence) + packet.bytes - GET(tcp->rcv_nxt)) > 0;
    if (settings.objects)
        note_arriving(&packet, is_new || header.flags & TCP_FIN);
    if (is_new && wants_traffic())
        time_arrival(&packet);
    return 0;
}

/* A thread has copied data out of a TCP socket, or has only looked at it. */
SEC("tp_btf/tcp_rcv_space_adjust")
int tcp_rcv_space_adjust(u64 *arguments)
{
    struct task_struct *task = current_task();
    bool is_own = is_watched(task);
    if (!is_own && !settings.traffic)
        return 0;
    struct sock *socket = SOCK(arguments[0]);
    u64 address = READ(arguments[0]);
    if (settings.objects && is_own && GET(socket->sk_max_ack_backlog))
        note_request(GET(task->pid), address, connection_at(address, GET(socket->__sk_common.skc_portpair)));
    struct tcp_sock *tcp = wants_traffic() ? tcp_sock_of(socket) : 0;
    if (tcp)
        report_tcp_read(tcp, address, is_own);
    return 0;
}

/* Whether a call has moved data on a Unix socket. */
INLINE bool has_unix_data(u64 *arguments)
{
    struct sock *socket = SOCK(arguments[0]);
    return (int)arguments[1] > 0 && socket && GET(socket->__sk_common.skc_family) == AF_UNIX;
}

/* A kernel that lacks these three shows a Unix socket's traffic only when it wakes somebody. */
SEC("tp_btf/sock_send_length")
int sock_send_length(u64 *arguments)
{
    if (has_unix_data(arguments) && is_watched(current_task()))
        note_unix_sent(SOCK(READ(arguments[0])));
    return 0;
}

SEC("tp_btf/sock_recv_length")
int sock_recv_length(u64 *arguments)
{
    if (!has_unix_data(arguments))
        return 0;
    struct task_struct *task = current_task();
    struct sock *socket = SOCK(READ(arguments[0]));
    if (settings.objects && is_watched(task))
        note_unix_received(GET(task->pid), socket);
    if (!(arguments[2] & MSG_PEEK) && is_unix_stream(SOCK(arguments[0])) && wants_traffic())
        report_unix_read(SOCK(arguments[0]), socket, arguments[1]);
    return 0;
}

SEC("tp_btf/sk_data_ready")
int sk_data_ready(u64 *arguments)
{
    if (is_unix_stream(SOCK(arguments[0])) && wants_traffic())
        report_unix_send(SOCK(arguments[0]), SOCK(READ(arguments[0])));
    return 0;
}
