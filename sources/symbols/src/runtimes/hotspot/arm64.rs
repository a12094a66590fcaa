//! HotSpot's frames on arm64. `x86_64.rs` offers the same, and explains it.

use super::jvm::Jvm;
use crate::arch::{self, Host, Processor, Register, Registers};
use crate::memory::Memory;

pub(super) const BYTECODE: u64 = 72;
pub(super) const BYTECODE_REGISTER: Register = Register(22);
pub(super) const METHOD_REGISTER: Register = Register(12);
/// No prologue has more instructions before its frame is whole, and no epilogue has more after it is not.
const MAX_STEPS: usize = 12;

/// The instructions that make a frame or undo it. The pair is the frame pointer and the return address.
enum Instruction {
    Grow(u64),
    Shrink,
    StorePair,
    PushPair,
    LoadPair,
    PopPair,
    Leave,
    Other,
}

fn instruction_at(code: &[u8], at: usize) -> Option<Instruction> {
    let word = u32::from_le_bytes(*code.get(at..)?.first_chunk()?);
    Some(match word {
        0xa9bf_7bfd => Instruction::PushPair,
        0xa8c1_7bfd => Instruction::PopPair,
        _ if word & 0xffc0_7fff == 0xa900_7bfd => Instruction::StorePair,
        _ if word & 0xffc0_7fff == 0xa940_7bfd => Instruction::LoadPair,
        _ if word & 0xffc0_03ff == 0xd100_03ff => Instruction::Grow((word >> 10 & 0xfff).into()),
        _ if word & 0xffc0_03ff == 0x9100_03ff => Instruction::Shrink,
        // A return, or a jump.
        _ if word == 0xd65f_03c0 || word >> 26 == 0b101 => Instruction::Leave,
        _ => Instruction::Other,
    })
}

/// A frame with no bytes has its return address in a register.
pub(super) fn by_frame_size(
    frame: &Registers,
    size: u64,
    read: impl arch::Memory,
) -> Option<Registers> {
    if size == 0 {
        return Host::by_frame_size(frame, 0, read);
    }
    let pair = frame.sp().checked_add(size)?.checked_sub(8)?;
    arch::by_frame_pointer(&frame.with(Host::FRAME_POINTER, Some(pair)), read)
}

/// The frame pointer is set last, so until then it is the caller's, and the caller is what is shown.
pub(super) fn between_frames(
    _: &mut Jvm<impl Memory>,
    _: &Registers,
    _: impl arch::Memory,
) -> Option<Registers> {
    None
}

pub(super) fn unfinished_frame(
    code: &[u8],
    (entry, at): (usize, usize),
    frame_bytes: u64,
    frame: &Registers,
    read: impl arch::Memory,
) -> Option<Option<Registers>> {
    // The pair is in its registers.
    let above = |bytes: u64| {
        let caller = by_frame_size(frame, 0, &read)?;
        Some(caller.with(Host::SP, Some(frame.sp().checked_add(bytes)?)))
    };
    let before = |from: usize| (from..at).step_by(4).filter_map(|at| instruction_at(code, at));
    if at <= entry.saturating_add(4 * MAX_STEPS) {
        let mut made = before(entry).filter(|it| !matches!(it, Instruction::Other));
        match (made.next(), made.next()) {
            (None, _) => return Some(above(0)),
            (Some(Instruction::Grow(bytes)), None) => return Some(above(bytes)),
            (Some(Instruction::PushPair), None) => return Some(by_frame_size(frame, 8, &read)),
            _ => {}
        }
    }
    let mut undone = before(at.saturating_sub(4 * MAX_STEPS))
        .rev()
        .filter(|it| !matches!(it, Instruction::Other));
    match (undone.next(), undone.next(), instruction_at(code, at)?) {
        (_, _, Instruction::PopPair) => Some(by_frame_size(frame, 8, &read)),
        (Some(Instruction::LoadPair), ..) => Some(above(frame_bytes)),
        (Some(Instruction::PopPair), ..)
        | (Some(Instruction::Shrink), Some(Instruction::LoadPair), _) => Some(above(0)),
        _ => None,
    }
}
