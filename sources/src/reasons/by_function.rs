//! What a thread waits for, by the names of the kernel functions in its stack.

use std::io::{BufRead, BufReader};

use prof_core::State;
use prof_core::sched::Reason;

/// Frames to take. The deepest of interest, a fault's, is about twenty from the switch.
pub(crate) const DEEPEST: u16 = 32;

/// Parts of names, and what they show. The first that any frame has wins.
const CLUES: [(Reason, &[&str]); 11] = [
    (Reason::None, &["do_syscall_", "do_int80", "do_fast_syscall", "el0_svc"]),
    (Reason::Fault, &["exc_page_fault", "do_page_fault"]),
    (
        Reason::Poll,
        &["ep_poll", "epoll_wait", "sys_poll", "poll_schedule", "sys_select", "io_cqring_wait"],
    ),
    (Reason::Disk, &["io_schedule", "folio_wait_bit", "wait_on_page_bit", "io_getevents"]),
    (Reason::Futex, &["futex"]),
    (Reason::Timer, &["nanosleep"]),
    (Reason::Pipe, &["pipe_read", "pipe_write", "pipe_wait"]),
    (
        Reason::Net,
        &[
            "sock_read",
            "sock_write",
            "sock_recv",
            "sock_send",
            "sk_wait",
            "skb_wait",
            "unix_stream",
            "_accept",
            "_connect",
            "sys_recv",
            "sys_send",
        ],
    ),
    (Reason::Child, &["do_wait\0", "kernel_wait", "kernel_clone", "vfork"]),
    (
        Reason::Disk,
        &[
            "vfs_",
            "ksys_read",
            "ksys_write",
            "sync_inodes",
            "fsync",
            "sys_openat",
            "filename_",
            "jbd2_log_wait",
            "wb_wait",
        ],
    ),
    (Reason::Other, &[]),
];
const IN_CALL: u16 = 1;
const IN_FAULT: u16 = 1 << 1;
const IN_FILE_SYSTEM: u16 = 1 << 9;

/// A bit for each clue that the name has.
fn clues_in(name: &str) -> u16 {
    let has =
        |part: &&str| part.strip_suffix('\0').map_or(name.contains(part), |whole| name == whole);
    CLUES
        .iter()
        .zip(0..)
        .filter(|((_, parts), _)| parts.iter().any(has))
        .map(|(_, bit)| 1 << bit)
        .sum()
}

fn reason(mut clues: u16, state: State) -> Reason {
    if clues & IN_CALL != 0 {
        clues &= !(IN_CALL | IN_FAULT);
    }
    if state != State::Uninterruptible {
        clues &= !IN_FILE_SYSTEM;
    }
    match state {
        State::Running | State::RunDelay | State::Dead => Reason::None,
        State::Stopped | State::Traced => Reason::Stopped,
        _ => {
            CLUES.get(clues.trailing_zeros() as usize).map_or(Reason::Other, |(reason, _)| *reason)
        }
    }
}

/// From the one function that /proc gives.
pub(crate) fn of_function(name: &str, state: State) -> Reason {
    if name == "0" { Reason::None } else { reason(clues_in(name), state) }
}

/// The kernel's functions, by address.
pub(crate) struct FunctionClues {
    /// Where each starts, and where its name is in `names`. Its clues are worked out when needed.
    functions: Vec<(u64, u32, Option<u16>)>,
    names: String,
}

impl FunctionClues {
    /// `None` if the kernel keeps its addresses from us.
    pub(crate) fn load() -> Option<Self> {
        let (mut functions, mut names) = (Vec::new(), String::new());
        for line in BufReader::new(std::fs::File::open("/proc/kallsyms").ok()?).lines() {
            let line = line.ok()?;
            let mut words = line.split_whitespace();
            let address = u64::from_str_radix(words.next()?, 16).ok()?;
            let is_code = matches!(words.next()?, "t" | "T");
            if let Some(name) =
                words.next().filter(|name| is_code && address != 0 && !name.starts_with("__pfx_"))
            {
                functions.push((address, names.len() as u32, None));
                names.extend([name, " "]);
            }
        }
        functions.sort_unstable();
        (!functions.is_empty()).then_some(Self { functions, names })
    }

    pub(crate) fn reason(&mut self, stack: impl Iterator<Item = u64>, state: State) -> Reason {
        let clues = stack.filter_map(|address| {
            // A return address may be the first byte of the next function.
            let index =
                self.functions.partition_point(|(start, ..)| *start < address).checked_sub(1)?;
            let (_, name, clues) = &mut self.functions[index];
            Some(*clues.get_or_insert_with(|| {
                clues_in(self.names[*name as usize..].split([' ', '.']).next().unwrap_or_default())
            }))
        });
        reason(clues.fold(0, |all, clues| all | clues), state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outer_frames_decide_between_a_fault_and_the_disk() {
        let of = |stack: &str, state| {
            reason(stack.split(' ').fold(0, |all, name| all | clues_in(name)), state)
        };
        assert_eq!(
            of("io_schedule filemap_fault exc_page_fault", State::Uninterruptible),
            Reason::Fault
        );
        assert_eq!(
            of("io_schedule exc_page_fault vfs_read do_syscall_64", State::Uninterruptible),
            Reason::Disk
        );
        assert_eq!(of("anon_pipe_read vfs_read do_syscall_64", State::Sleeping), Reason::Pipe);
        assert_eq!(of("n_tty_read vfs_read do_syscall_64", State::Sleeping), Reason::Other);
        assert_eq!(of("futex_do_wait", State::Sleeping), Reason::Futex);
    }
}
