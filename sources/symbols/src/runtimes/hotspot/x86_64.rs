//! HotSpot's frames on x86-64. `arm64.rs` offers the same.

use super::jvm::Jvm;
use crate::arch::x86_64::{AX, BP, BX, R13};
use crate::arch::{self, Host, Processor, Register, Registers};
use crate::memory::Memory;

/// How far under an interpreted frame's pointer it keeps its place in the bytecode.
pub(super) const BYTECODE: u64 = 64;
pub(super) const BYTECODE_REGISTER: Register = R13;
/// Has the method that the interpreter is entering.
pub(super) const METHOD_REGISTER: Register = BX;
/// A method's arguments and locals take no more of the stack than this.
const MAX_LOCALS_BYTES: u64 = 64 << 10;

/// The caller of a frame that has this many bytes under its return address.
pub(super) fn by_frame_size(
    frame: &Registers,
    size: u64,
    read: impl arch::Memory,
) -> Option<Registers> {
    Host::by_frame_size(frame, size, read)
}

/// The caller, if the interpreter is building a frame or has just left one. At other times `r13`
/// points to bytecode.
pub(super) fn between_frames(
    jvm: &mut Jvm<impl Memory>,
    frame: &Registers,
    read: impl arch::Memory + Copy,
) -> Option<Registers> {
    let (r13, sp, bp) = (frame.get(R13)?, frame.sp(), frame.get(BP));
    if jvm.code.contains(r13) && !jvm.code.interpreter.contains(&r13) {
        return Some(Registers::at(r13, frame.get(BX)?).with(BP, bp))
            .filter(|_| jvm.can_return_to(r13));
    }
    (r13.wrapping_sub(sp) < MAX_LOCALS_BYTES).then_some(())?;
    if bp.is_some_and(|bp| (sp..r13).contains(&bp)) {
        return Some(arch::by_frame_pointer(frame, read)?.with(Host::SP, Some(r13)));
    }
    let ip = [read(sp), frame.get(AX)].into_iter().flatten().find(|ip| jvm.can_return_to(*ip))?;
    Some(Registers::at(ip, r13).with(BP, bp))
}

/// The caller, as far as it can be read, if a compiled method is in its prologue or epilogue. `code` is the
/// whole blob, and `entry` and `at` are offsets in it.
pub(super) fn unfinished_frame(
    code: &[u8],
    (entry, at): (usize, usize),
    frame_bytes: u64,
    frame: &Registers,
    read: impl arch::Memory,
) -> Option<Option<Registers>> {
    if let Some(size) = partial_frame(code, entry, at) {
        return Some(by_frame_size(frame, size, read));
    }
    let whole = frame_bytes.checked_sub(8).filter(|_| is_saving_frame_pointer(code, entry, at))?;
    Some(by_frame_size(frame, whole, read).map(|caller| caller.with(BP, frame.get(BP))))
}

/// Bytes under the return address, if the frame is not complete.
fn partial_frame(code: &[u8], entry: usize, at: usize) -> Option<u64> {
    if at <= entry {
        return Some(0);
    }
    let (mut next, mut pushed) = (entry, 0);
    for _ in 0..8 {
        (next, pushed) = match code.get(next..)? {
            // A store that probes the stack, `push rbp`, `mov rbp, rsp`, and a long `nop`.
            [0x89, 0x84, 0x24, ..] => (next + 7, pushed),
            [0x55, ..] => (next + 1, pushed + 8),
            [0x48, 0x8b, 0xec, ..] | [0x48, 0x89, 0xe5, ..] => (next + 3, pushed),
            [0x0f, 0x1f, 0x44, 0, 0, ..] => (next + 5, pushed),
            _ => break,
        };
        if next == at {
            return Some(pushed);
        }
    }
    // An epilogue is `pop rbp; cmp rsp, [r15 + poll]; ja slow; ret`.
    let is_poll = |code: &[u8]| matches!(code, [0x49, 0x3b, 0x67 | 0xa7, ..]);
    let follows_poll = [4, 7]
        .iter()
        .any(|back| at.checked_sub(*back).and_then(|at| code.get(at..)).is_some_and(is_poll));
    match code.get(at..)? {
        [0x5d, ..] => Some(8),
        [0xc3, ..] => Some(0),
        [0x0f, 0x87, ..] if follows_poll => Some(0),
        here => is_poll(here).then_some(0),
    }
}

/// Whether the frame has its size, but the caller's frame pointer is only now being stored in it.
fn is_saving_frame_pointer(code: &[u8], entry: usize, at: usize) -> bool {
    at.wrapping_sub(entry) <= 16
        && matches!(code.get(at..), Some([0x48, 0x89, 0x6c | 0xac, 0x24, ..]))
}
