/* How a wakeup reached its thread: who is really behind it, and through which socket or pipe.
 *
 * The wait's object is sent at this moment, and only for a wait that spans a tick, so a storm of
 * short waits pays next to nothing. */
#pragma once
#include "follow.h"
#include "objects.h"

#define SLOW_REPLY 10000000

struct route {
    struct sender waker; /* zeros if no thread is behind it */
    struct sock *socket; /* the woken thread's end */
    struct file *file;   /* the waker's */
    u64 asked_at;
    enum role role;
    enum call_use use;   /* the waker's */
    bool is_broadcast;
    int priority;        /* that of a thread that called futex, or 0 */
};

INLINE struct route route_of(struct task_struct *current, enum waker context)
{
    struct route route = {};
    struct delivery *delivery = current_delivery();
    if (!delivery || (context != BY_TASK && context != BY_SOFTIRQ))
        return route;
    bool is_delivery = context == BY_SOFTIRQ;
    if (context == BY_TASK) {
        struct call call = call_of(current);
        route.waker = (struct sender){GET(current->pid), GET(current->tgid)};
        route.use = call.use;
        route.is_broadcast = call.use == USES_FUTEX && call.arguments[2] > 1;
        route.priority = call.use == USES_FUTEX ? GET(current->prio) : 0;
        route.file = file_in_use(current, &call);
        struct sock *own = route.file ? socket_of(route.file) : 0;
        /* A segment that found its socket busy is delivered by the thread that was using it. */
        is_delivery = own && (u64)own == delivery->socket;
        if (own && !is_delivery && (route.socket = unix_peer(own))) {
            route.role = call.use == READS ? DRAIN : role_of_reader((u64)route.socket);
            route.asked_at = asked_at(connection_of(route.socket));
        } else if (own && call.use == CONNECTS) {
            route.role = REQUEST;
        } else if (call.use == SIGNALS) {
            route.role = SIGNAL;
        }
    }
    if (is_delivery) {
        route.waker = delivery->sender;
        route.socket = (struct sock *)delivery->socket;
        route.role = delivery->socket ? delivery->role : NO_ROLE;
        route.asked_at = delivery->asked_at;
    }
    return route;
}

INLINE void note_unix_traffic(struct task_struct *woken, struct route *route)
{
    if (route->use != WRITES || !route->socket || !is_unix(route->socket))
        return;
    note_unix_sent(unix_peer(route->socket));
    note_unix_received(GET(woken->pid), route->socket);
}

INLINE void send_object(struct ring *ring, u32 cpu, struct task_struct *task, struct route *route)
{
    struct waiter *waiter = draft_at(cpu + 1);
    if (!waiter)
        return;
    struct object *object = &waiter->object;
    enum call_use use = describe_wait(cpu + 1, object, task);
    if (route->socket && (is_poll(use) || object->id == (u64)route->socket)) {
        object->role = use == WRITES ? DRAIN : route->role;
        object->asked_at = route->asked_at;
        describe_socket(cpu + 1, (u64)route->socket);
    } else if (is_poll(use)) {
        object->role = route->role;
        if (route->file && type_of(route->file) == FIFO)
            describe_file(cpu + 1, (u64)route->file, route->use == READS ? WRITES : READS);
    }
    object->is_broadcast = route->is_broadcast;
    object->outranks_waker = GET(task->prio) < FIRST_FAIR_PRIORITY && GET(task->prio) < route->priority;
    /* Any way of ending a process leaves SIGKILL, which is signal 9, pending for its threads. */
    object->is_killed = READ(task->pending.signal.sig[0]) >> 8 & 1;
    object->cpu = cpu;
    object->tid = visible_id(task);
    object->pid = visible_id(GET(task->group_leader));
    __sync_fetch_and_add(&ring->writing_notices, 1);
    object->time = bpf_ktime_get_ns();
    /* A lock's symbol can be looked up only while its process lives. */
    u64 wakeup = wakeup_for(&objects, object->kind == FUTEX_WORD && is_first_of(~GET(task->tgid)));
    u64 size = object->name_bytes ? sizeof *object : sizeof *object - sizeof object->name;
    if (bpf_ringbuf_output(&objects, object, size, wakeup))
        count_loss(&ring->lost_stacks, object->time);
    __sync_fetch_and_add(&ring->writing_notices, -1);
}

/* A thread that nobody watches is being woken, and a watched one may be asking it for something.
 * Returns whether it is watched from now on. */
INLINE bool follow_request(struct task_struct *task, struct task_struct *current, enum waker context)
{
    if (GET(task->flags) & PF_KTHREAD || (context == BY_TASK && !is_watched(current)))
        return 0;
    struct route route = route_of(current, context);
    if (route.role == REQUEST && route.waker.tid && are_ids_watched(route.waker.pid, route.waker.tid))
        follow(GET(task->tgid), GET(task->pid), may_read_memory(route.waker.pid, route.waker.tid));
    return is_watched(task);
}

/* Returns the thread behind the wakeup, or zeros if that is no other than the context shows. */
INLINE struct sender describe_wakeup(struct ring *ring, u32 cpu, u64 now, struct task_struct *task,
                                     struct task_struct *current, enum waker context, bool *is_sent)
{
    bool is_wanted = is_sampled(ring, task, now, OF_OBJECT);
    if (!is_wanted && context != BY_SOFTIRQ && settings.socket_calls)
        return (struct sender){};
    struct route route = route_of(current, context);
    /* An event loop may have done other things for most of its wait for a reply. */
    u64 period = settings.burst_places ? -SHARED(ring->stack_mask) : 0;
    is_wanted |= route.asked_at && route.asked_at + (period > SLOW_REPLY ? period : SLOW_REPLY) < now;
    *is_sent = is_wanted && !READ(task->on_cpu);
    if (*is_sent)
        send_object(ring, cpu, task, &route);
    if (!settings.socket_calls)
        note_unix_traffic(task, &route);
    return route.waker;
}
