//! Turns the records of the ring of stacks into captures.

use prof_core::source::TaskKey;
use prof_core::stack::Moment;
use prof_core::{Cpu, Nanos, Pid, Tid};
use prof_symbols::{Capture, Registers, StackCopy, UserStack};

use super::python::Pythons;
use super::shared::limit::USER_PAGES;
use super::shared::{StackHead, moment, stack_record};

// A new kind fails the build here, until the code below handles it.
const _: () = assert!(stack_record::COUNT == 3 && moment::MOMENTS == 5);

/// Those of Python are shorter than a stack with all its pages.
pub(super) const MAX_RECORD_BYTES: usize = size_of::<StackHead>() + (USER_PAGES as usize) * 4_096;

/// A record that is only a part of a stack goes to `pythons`.
pub(super) fn decode(bytes: &[u8], pythons: &mut Pythons) -> Option<Capture> {
    match u32::from_ne_bytes(*bytes.first_chunk()?) {
        stack_record::PYTHON_CODE => pythons.add_code(bytes).and(None),
        stack_record::PYTHON_CALLS => pythons.add_calls(bytes).and(None),
        _ => stack(bytes, pythons),
    }
}

fn stack(bytes: &[u8], pythons: &mut Pythons) -> Option<Capture> {
    let (head, memory) = bytes.split_at_checked(size_of::<StackHead>())?;
    let head: StackHead = bytemuck::pod_read_unaligned(head);
    let user = Registers::from_pt_regs(&head.registers).map(|registers| {
        let parts = head.starts.into_iter().zip(head.lengths.map(usize::from));
        let memory = StackCopy::of_parts(parts.take(head.parts as usize), memory);
        let user = UserStack::new(Pid(head.pid), Tid(head.tid), registers, memory);
        UserStack { interpreted: pythons.take_calls(&head), ..user }
    });
    Some(Capture {
        time: Nanos(head.time),
        cpu: Cpu(head.cpu),
        subject: TaskKey(head.subject),
        moment: match u32::from(head.moment) {
            moment::LEAVING => Moment::Leaving,
            moment::RESUMING => Moment::Resuming,
            moment::WAKING_UP => Moment::Waking,
            moment::SAMPLED => Moment::Sampled,
            _ => return None,
        },
        in_interrupt: head.in_interrupt != 0,
        period: head.period,
        kernel: head.kernel.iter().copied().take_while(|address| *address != 0).collect(),
        user,
    })
}
