//! The instructions by which a function may be left.

use anyhow::{Result, ensure};
use iced_x86::{Decoder, DecoderOptions, FlowControl};
use prof_core::source::Role;

/// Their offsets, given that of the code's start. Compilers put no data among a function's code, so it
/// can be read straight through.
pub(super) fn find(code: &[u8], start: u64) -> Result<Vec<(u64, Role)>> {
    ensure!(!code.is_empty(), "its symbol has no size");
    if cfg!(target_arch = "aarch64") { Ok(of_arm64(code, start)) } else { of_x86(code, start) }
}

fn of_arm64(code: &[u8], start: u64) -> Vec<(u64, Role)> {
    let own = start..start + code.len() as u64;
    let role = |(at, bytes): (u64, &[u8; 4])| {
        let word = u32::from_le_bytes(*bytes);
        // The offset of `b` is its lowest 26 bits, in words.
        let leaves =
            || !own.contains(&at.wrapping_add_signed(((word << 6).cast_signed() >> 4).into()));
        match word >> 16 {
            0xd65f => Some((at, Role::Ret)),
            0xd61f => Some((at, Role::Jump)),
            0x1400..0x1800 if leaves() => Some((at, Role::Jump)),
            _ => None,
        }
    };
    own.clone().step_by(4).zip(code.as_chunks().0).filter_map(role).collect()
}

fn of_x86(code: &[u8], start: u64) -> Result<Vec<(u64, Role)>> {
    let own = start..start + code.len() as u64;
    let mut exits = Vec::new();
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        ensure!(!instruction.is_invalid(), "it has bytes that are no instruction");
        let role = match instruction.flow_control() {
            FlowControl::Return => Role::Ret,
            FlowControl::UnconditionalBranch
                if !own.contains(&instruction.near_branch_target()) =>
            {
                Role::Jump
            }
            FlowControl::IndirectBranch => Role::Jump,
            _ => continue,
        };
        exits.push((instruction.ip(), role));
    }
    Ok(exits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arm64_is_left_by_returns_and_by_branches_to_elsewhere() {
        let (back_one, on_far, call, by_register, ret) =
            (0x17ff_ffff, 0x1400_0100, 0x9400_0100, 0xd61f_0200, 0xd65f_03c0u32);
        let code = [call, back_one, on_far, by_register, ret].map(u32::to_le_bytes);
        assert_eq!(
            of_arm64(code.as_flattened(), 100),
            [(108, Role::Jump), (112, Role::Jump), (116, Role::Ret)]
        );
    }
}
