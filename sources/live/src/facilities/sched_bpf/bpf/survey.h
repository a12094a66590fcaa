/* Lists the threads that have been blocked for a while, since no wakeup will describe their waits. */
#pragma once
#include "listing.h"
#include "objects.h"

/* It passes over shorter waits. */
#define MIN_SURVEYED 20000000

INLINE int list_waiter(struct bpf_iter__task *iterator, struct task_struct *task)
{
    struct waiter *waiter = draft_at(0);
    if (!task || !waiter || GET(task->exit_state) || !is_watched(task) || READ(task->on_cpu))
        return 0;
    u64 since = waiting_since(GET(task->pid)), now = bpf_ktime_get_ns();
    if (!state_bits_of(task) || state_bits_of(task) & (TASK_NOLOAD | TASK_PARKED) || since > now - MIN_SURVEYED)
        return 0;
    struct object *object = &waiter->object;
    struct thread_note *note = note_of(GET(task->pid));
    if (is_poll(describe_wait(0, object, task)) && note && note->question) {
        struct sock *socket = (struct sock *)note->question;
        if (READ(socket->__sk_common.skc_state) == TCP_ESTABLISHED && READ(socket->sk_socket) &&
            asked_at(connection_of(socket)) && role_of_reader((u64)socket) == REPLY) {
            object->role = UNANSWERED;
            describe_socket(0, (u64)socket);
        }
    }
    object->time = since;
    object->tid = visible_id(task);
    object->pid = visible_id(GET(task->group_leader));
    waiter->switches = GET(task->nvcsw) + GET(task->nivcsw);
    waiter->kernel[0] = 0;
    if (settings.kernel_stacks && iterator)
        bpf_get_task_stack(task, waiter->kernel, sizeof waiter->kernel, 0);
    if (GET(task->mm) && may_read_memory_of(task))
        copy_user_registers(waiter->registers, task);
    else
        __builtin_memset(waiter->registers, 0, sizeof waiter->registers);
    return add_to_list(iterator, waiter, sizeof *waiter);
}

SEC("iter/task")
int survey(struct bpf_iter__task *context)
{
    list_waiter(context, context->task);
    return 0;
}

#ifdef UNTYPED
SEC("raw_tp")
int survey_by_id(u64 *arguments)
{
    return list_waiter(0, task_with_id(arguments[0]));
}
#endif
