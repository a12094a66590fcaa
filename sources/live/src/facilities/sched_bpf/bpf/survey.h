/* Lists the threads that have been blocked for a while, since no wakeup will describe their waits. */
#pragma once
#include "objects.h"

/* It passes over shorter waits. */
#define MIN_SURVEYED 20000000

SEC("iter/task")
int survey(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct waiter *waiter = draft_at(0);
    if (!task || !waiter || task->exit_state || !is_watched(task) || READ(task->on_cpu))
        return 0;
    u64 since = waiting_since(task->pid), now = bpf_ktime_get_ns();
    if (!task->__state || task->__state & (TASK_NOLOAD | TASK_PARKED) || since > now - MIN_SURVEYED)
        return 0;
    struct object *object = &waiter->object;
    struct thread_note *note = note_of(task->pid);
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
    object->pid = visible_id(task->group_leader);
    waiter->switches = task->nvcsw + task->nivcsw;
    waiter->kernel[0] = 0;
    if (settings.kernel_stacks)
        bpf_get_task_stack(task, waiter->kernel, sizeof waiter->kernel, 0);
    if (task->mm && may_read_memory_of(task))
        copy_user_registers(waiter->registers, task);
    else
        __builtin_memset(waiter->registers, 0, sizeof waiter->registers);
    bpf_seq_write(context->meta->seq, waiter, sizeof *waiter);
    return 0;
}
