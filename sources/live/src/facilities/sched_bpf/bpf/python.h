/* Reads the current thread's Python frames. They are on the heap, so a copy of the stack lacks them,
 * and a moment later they are gone. A code object is sent when it is first met, so the process need
 * not live until its stacks are named.
 *
 * The functions are not static, and keep their state in the draft, so the verifier walks each once. */
#pragma once
#include "arch.h"
#include "layout.h"
#include "user_stack.h"

#define PYTHON_CALLS_KEPT 256
#define PYTHON_THREADS 64 /* squared */
/* From 3.12, a frame with this owner or a later one marks a call of the interpreter. */
#define OWNED_BY_INTERPRETER 3
#define COPY_BYTES 256

struct python_image {
    u64 stack_start, code_start;
};

struct python_draft {
    struct python_layout layout;
    u64 interpreter, thread, frame, last_frame, cframe, count;
    u8 copy[COPY_BYTES + 8];
    struct python_code code;
    struct python_calls head;
    struct python_call calls[PYTHON_CALLS_KEPT];
};

struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, struct python_image);
    MAP_TYPE(value, struct python_layout);
} pythons SEC(".maps");

TABLE(python_drafts, struct python_draft);
TABLE(python_codes, u64);   /* the ids of those that have been sent */
TABLE(python_threads, u64); /* each thread's state, by the low bits of its tid */

INLINE struct python_draft *python_draft(u32 index)
{
    return settings.user_stacks ? bpf_map_lookup_elem(&python_drafts, &index) : 0;
}

INLINE u64 user_word(u64 address)
{
    u64 word;
    bpf_probe_read_user(&word, sizeof word, address);
    return word;
}

#define COPIED_FIELD(draft, type, offset) (*(type *)((draft)->copy + ((offset) & (COPY_BYTES - sizeof(type)))))

INLINE bool copy_object(struct python_draft *draft, u64 address, u64 size)
{
    FORGET_BOUNDS(size);
    return size <= COPY_BYTES && !bpf_probe_read_user(draft->copy, size, address);
}

/* Copies `size` bytes, or failing that up to the end of the page. Returns how many. */
INLINE u16 copy_up_to(u8 *to, u32 size, u64 from)
{
    if (!bpf_probe_read_user(to, size, from))
        return size;
    u64 rest = PAGE - (from & (PAGE - 1));
    FORGET_BOUNDS(rest);
    return rest < size && !bpf_probe_read_user(to, rest, from) ? rest : 0;
}

/* Takes the thread's state in the draft as the current thread's, if it is and has a frame. */
__attribute__((noinline)) int enter_python_thread(u32 index)
{
    struct python_draft *draft = python_draft(index);
    if (!draft)
        return 0;
    struct python_layout *layout = &draft->layout;
    u64 holder = draft->thread;
    if (!holder || !is_pthread_self(current_task(), user_word(holder + layout->thread_id)))
        return 0;
    draft->cframe = layout->thread_cframe ? user_word(holder + layout->thread_cframe) : 0;
    if (layout->minor == 11 || layout->minor == 12)
        holder = draft->cframe;
    draft->frame = user_word(holder + layout->thread_frame);
    return draft->frame != 0;
}

/* Moves on to the next thread's state. Returns whether the search is over. */
__attribute__((noinline)) int try_python_thread(u32 index)
{
    struct python_draft *draft = python_draft(index);
    if (!draft)
        return 1;
    if (draft->thread) {
        draft->thread = user_word(draft->thread + draft->layout.thread_next);
    } else if (draft->interpreter) {
        draft->thread = user_word(draft->interpreter + draft->layout.interpreter_threads);
        draft->interpreter = user_word(draft->interpreter + draft->layout.interpreter_next);
    } else {
        return 1;
    }
    return enter_python_thread(index);
}

__attribute__((noinline)) int try_python_threads(u32 index)
{
    for (int count = 0; settings.user_stacks && count < PYTHON_THREADS; count++)
        if (try_python_thread(index))
            return 1;
    return 0;
}

__attribute__((noinline)) int add_python_call(u32 index, u32 kind, u64 id, int instruction)
{
    struct python_draft *draft = python_draft(index);
    if (!draft)
        return 0;
    u64 count = draft->count;
    if (count < PYTHON_CALLS_KEPT) {
        draft->calls[count] = (struct python_call){id, instruction, kind};
        draft->count = count + 1;
    }
    return 0;
}

INLINE u64 mixed(u64 sum, u64 word)
{
    sum = (sum ^ word) * 0x9e3779b97f4a7c15ULL;
    return sum ^ sum >> 32;
}

/* Adds a call of the code object. Returns whether it is one. */
__attribute__((noinline)) int add_python_function(u32 index, u64 address, int instruction)
{
    struct python_draft *draft = python_draft(index);
    if (!draft)
        return 0;
    struct python_layout *layout = &draft->layout;
    if (!copy_object(draft, address, layout->code_lines + 8) ||
        COPIED_FIELD(draft, u64, layout->header - 8) != layout->code_type)
        return 0;
    struct python_code *code = &draft->code;
    u64 name = COPIED_FIELD(draft, u64, layout->code_name), file = COPIED_FIELD(draft, u64, layout->code_file);
    u64 lines = COPIED_FIELD(draft, u64, layout->code_lines);
    code->first_line = COPIED_FIELD(draft, u32, layout->code_first_line);
    /* Addresses are reused. The hash of the plain name, which follows the file's, tells the users apart. */
    u64 hash = user_word(COPIED_FIELD(draft, u64, layout->code_file + 8) + layout->header + 8);
    code->id = mixed(mixed(mixed(mixed(mixed(address, name), file), lines), code->first_line), hash);
    u32 place = code->id % PYTHON_CODES;
    u64 *sent = bpf_map_lookup_elem(&python_codes, &place);
    if (sent && *sent != code->id) {
        code->record = PYTHON_CODE;
        code->minor = layout->minor;
        code->header = layout->header;
        code->lengths[0] = copy_up_to(code->name, sizeof code->name, name);
        code->lengths[1] = copy_up_to(code->file, sizeof code->file, file);
        code->lengths[2] = copy_up_to(code->lines, sizeof code->lines, lines);
        if (code->lengths[0] && !bpf_ringbuf_output(&stacks, code, sizeof *code, RINGBUF_NO_WAKEUP))
            *sent = code->id;
    }
    add_python_call(index, FUNCTION, code->id, instruction);
    return 1;
}

/* Adds the frame in the draft, and moves on to its caller. Returns whether there is more to do. */
__attribute__((noinline)) int add_python_frame(u32 index)
{
    struct python_draft *draft = python_draft(index);
    if (!draft || !draft->frame || draft->count >= PYTHON_CALLS_KEPT - 1)
        return 0;
    struct python_layout *layout = &draft->layout;
    if (!copy_object(draft, draft->frame, layout->frame_bytes))
        return add_python_call(index, UNREADABLE, 0, 0);
    u64 back = COPIED_FIELD(draft, u64, layout->frame_back), code = COPIED_FIELD(draft, u64, layout->frame_code) & ~3ULL;
    int instruction = COPIED_FIELD(draft, int, layout->frame_instruction);
    u8 flag = COPIED_FIELD(draft, u8, layout->frame_flag);
    if (layout->code_copies)
        instruction -= user_word(user_word(code + layout->code_copies) + 8 + 8ULL * COPIED_FIELD(draft, u32, layout->frame_copy));
    else if (layout->minor >= 11)
        instruction -= code + layout->code_instructions;
    else if (layout->minor == 10)
        instruction *= 2;
    if (layout->minor >= 12 && flag >= OWNED_BY_INTERPRETER)
        add_python_call(index, ENTRY, draft->frame, 0);
    else if (add_python_function(index, code, instruction))
        draft->last_frame = draft->frame;
    else
        return add_python_call(index, UNREADABLE, 0, 0);
    if (layout->minor <= 10 || (layout->minor == 11 && flag)) {
        add_python_call(index, ENTRY, draft->cframe, 0);
        if (draft->cframe)
            draft->cframe = user_word(draft->cframe + layout->cframe_previous);
    }
    draft->frame = back;
    return 1;
}

/* Returns whether there was no room for them. */
__attribute__((noinline)) int send_python_calls(u32 index, u64 time)
{
    struct task_struct *task = current_task();
    struct python_image image = {GET(GET(task->mm)->start_stack), GET(GET(task->mm)->start_code)};
    struct python_layout *layout = settings.user_stacks ? bpf_map_lookup_elem(&pythons, &image) : 0;
    if (!layout)
        return 0;
    u32 place = GET(task->pid) & ((1 << INDEX_BITS) - 1);
    u64 *known = bpf_map_lookup_elem(&python_threads, &place);
    struct python_draft *draft = python_draft(index);
    if (!known || !draft)
        return 0;
    draft->layout = *layout;
    draft->thread = *known;
    draft->frame = draft->count = 0;
    if (!enter_python_thread(index)) {
        draft->thread = 0;
        draft->interpreter = user_word(layout->interpreters);
        for (int count = 0; count < PYTHON_THREADS && !try_python_threads(index); count++)
            ;
    }
    for (int count = 0; count < PYTHON_CALLS_KEPT && add_python_frame(index); count++)
        ;
    u64 count = draft->count;
    /* A state that has been freed can keep its id, and in some versions one frame that is no call. */
    *known = count > 1 ? draft->thread : 0;
    draft->head = (struct python_calls){PYTHON_CALLS, index / MOMENTS, index % MOMENTS, draft->frame != 0, time,
                                        draft->last_frame, layout->minor, layout->header};
    u64 size = sizeof draft->head + count * sizeof draft->calls[0];
    FORGET_BOUNDS(size);
    if (size > sizeof draft->head + sizeof draft->calls)
        return 1;
    return bpf_ringbuf_output(&stacks, &draft->head, size, RINGBUF_NO_WAKEUP) != 0;
}
