/* What access.h offers, for any kernel from 5.10. The verifier drops the ways that are not taken. */
#pragma once
#include "kernel.h"

/* live/src/bpf/kernel.rs explains them. */
const volatile struct {
    u32 switch_lacks_state;
    u32 bio_follows_queue;
    u32 request_follows_queue;
    u32 page_bytes;
} quirks = {};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct vm_struct {
    u32 nr_pages;
};
struct task_struct___old {
    long state;
    u32 cpu;
    void *stack;
    struct vm_struct *stack_vm_area;
    unsigned sched_contributes_to_load : 1;
};
struct bio___old {
    struct gendisk *bi_disk;
};
struct device {
    u32 devt;
};
struct hd_struct {
    struct device __dev;
};
struct request___old {
    struct gendisk *rq_disk;
};

#pragma clang attribute pop

#define OLD(type, pointer) ((struct type##___old *)(pointer))
#define GET(field) READ(field)
/* Keeps the compiler from merging two reads, of which one may be of a field that does not exist. */
#define KEPT_APART(value)                                                                          \
    ({                                                                                             \
        typeof(value) kept_ = (value);                                                             \
        asm volatile("" : "+r"(kept_));                                                            \
        kept_;                                                                                     \
    })

#define USUAL_STACK_BYTES (16 << 10)
#define X86_USER_STACK_SEGMENT 0x2b

#define current_task() ((struct task_struct *)bpf_get_current_task())
#define tcp_sock_of(socket) ((struct tcp_sock *)(socket))

INLINE u32 state_bits_of(struct task_struct *task)
{
    return FIELD_EXISTS(task->__state) ? READ(task->__state) : KEPT_APART(READ(OLD(task_struct, task)->state));
}

INLINE u32 cpu_of(struct task_struct *task)
{
    return FIELD_EXISTS(task->thread_info.cpu) ? READ(task->thread_info.cpu) : KEPT_APART(READ(OLD(task_struct, task)->cpu));
}

INLINE u32 leaving_state_bits(u64 *arguments)
{
    if (!quirks.switch_lacks_state)
        return arguments[3];
    struct task_struct *task = (struct task_struct *)arguments[1];
    u32 bits = state_bits_of(task);
    if (bits != TASK_WAKING)
        return bits;
    /* Another CPU is already waking it. */
    return READ_BIT(OLD(task_struct, task), sched_contributes_to_load) ? TASK_UNINTERRUPTIBLE : TASK_INTERRUPTIBLE;
}

static u32 known_registers_offset;

/* A thread's own registers are at the top of its kernel stack. It is not static, so that the verifier walks it once. */
__attribute__((noinline)) int find_registers_offset(u64 address)
{
    struct task_struct___old *task = OLD(task_struct, address);
    struct vm_struct *area = FIELD_EXISTS(task->stack_vm_area) ? READ(task->stack_vm_area) : 0;
    u32 top = area ? READ(area->nr_pages) * quirks.page_bytes : USUAL_STACK_BYTES;
    u32 size = __builtin_preserve_type_info(*(struct pt_regs *)0, TYPE_SIZE);
    if (!IS_X86)
        return known_registers_offset = top - size;
    /* Some kernels leave two words free above them. The last register shows which. */
    u8 *stack = READ(task->stack);
    for (int tries = 0; tries < 2; tries++, top -= 2 * sizeof(u64))
        if (READ(*(u16 *)(stack + top - sizeof(u64))) == X86_USER_STACK_SEGMENT)
            return known_registers_offset = top - size;
    return 0;
}

INLINE struct pt_regs *user_registers_of(struct task_struct *task)
{
    u32 offset = known_registers_offset ?: find_registers_offset((u64)READ(task));
    return offset ? READ(OLD(task_struct, task)->stack) + offset : 0;
}

#define bio_address(arguments) (quirks.bio_follows_queue ? KEPT_APART((arguments)[1]) : (arguments)[0])
#define request_address(arguments) (quirks.request_follows_queue ? KEPT_APART((arguments)[1]) : (arguments)[0])
#define bio_in(arguments) ((struct bio *)bio_address(arguments))
#define request_in(arguments) ((struct request *)request_address(arguments))

INLINE u32 number_of(struct gendisk *disk)
{
    return READ(disk->major) << 20 | READ(disk->first_minor);
}

INLINE u32 device_of(struct bio *bio)
{
    if (!FIELD_EXISTS(bio->bi_bdev))
        return number_of(READ(OLD(bio, bio)->bi_disk));
    struct block_device *device = READ(bio->bi_bdev);
    return KEPT_APART(READ(device->bd_dev));
}

INLINE u32 disk_of(struct request *request)
{
    if (FIELD_EXISTS(OLD(request, request)->rq_disk))
        return number_of(KEPT_APART(READ(OLD(request, request)->rq_disk)));
    struct request_queue *queue = READ(request->q);
    return number_of(READ(queue->disk));
}

INLINE u32 partition_of(struct request *request)
{
    struct hd_struct *old = (void *)READ(request->part);
    return FIELD_EXISTS(old->__dev) ? KEPT_APART(READ(old->__dev.devt)) : READ(((struct block_device *)old)->bd_dev);
}
