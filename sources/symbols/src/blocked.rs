//! Looks at a blocked thread through /proc, since no event will give its stack until it wakes.

use std::{fs, io};

use prof_core::Thread;
use prof_core::stack::{Frame, StackNeeds};
use prof_kernel::host;
use prof_kernel::peek::{Part, Peek, Peeker};

use crate::arch::{self, Host, Processor, Registers};
use crate::user_stack::{StackCopy, UserStack};

const USER_BYTES: usize = 64 << 10;

pub(super) struct Blocked {
    pub(super) kernel: io::Result<Vec<Frame>>,
    pub(super) user: Option<UserStack>,
}

impl Blocked {
    /// `None` if the thread has gone, is running, or moved while it was being looked at.
    pub(super) fn look(thread: Thread, needs: StackNeeds, peeker: &mut Peeker) -> Option<Self> {
        let folder = format!("/proc/{}/task/{}", thread.pid, thread.tid);
        let read = |name| fs::read_to_string(format!("{folder}/{name}"));
        let call =
            read("syscall").ok().filter(|call| host::proc_is_ours() && call != "running\n")?;
        let kernel = if needs.kernel { read("stack") } else { Ok(String::new()) };
        let user =
            registers(&call).filter(|_| needs.user && arch::CAN_UNWIND).and_then(|registers| {
                let part = Part::Memory { address: registers.sp(), length: USER_BYTES };
                let memory = peeker.read(Peek { pid: thread.pid, tid: thread.tid, part }).ok()?;
                let memory = StackCopy::whole(registers.sp(), &memory);
                Some(UserStack::new(thread.pid, thread.tid, registers, memory))
            });
        (read("syscall").ok()? == call)
            .then(|| Self { kernel: kernel.map(|text| kernel_frames(&text)), user })
    }
}

/// The line ends with the stack pointer and the instruction's address. It lacks the frame pointer,
/// so unwinding stops at a function that needs one which no inner function saved.
fn registers(call: &str) -> Option<Registers> {
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let mut words = call.split_whitespace();
    let (ip, sp) = (hex(words.next_back()?)?, hex(words.next_back()?)?);
    // `vfork` keeps its return address where the first argument goes.
    (ip != 0).then(|| Registers::at(ip, sp).with(Host::ARGUMENTS[0], words.nth(1).and_then(hex)))
}

/// Lines such as `[<0>] futex_wait+0x78/0x120`.
fn kernel_frames(text: &str) -> Vec<Frame> {
    let names = text.lines().filter_map(|line| line.split([' ', '+']).nth(1));
    names.map(|name| Frame::function(name).in_kernel()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_proc_says() {
        let parts = |line| {
            registers(line).map(|found| (found.get(Host::ARGUMENTS[0]), found.sp(), found.ip()))
        };
        assert_eq!(
            parts("202 0xa 0x80 0x2 0x0 0x0 0x0 0x7f00 0x5500\n"),
            Some((Some(10), 0x7f00, 0x5500))
        );
        assert_eq!(parts("-1 0x7f00 0x5500\n"), Some((None, 0x7f00, 0x5500)));
        assert_eq!(parts("-1 0x0 0x0\n"), None);
        let frames = kernel_frames("[<0>] futex_wait+0x78/0x120\n[<0>] nfs_wait+0x1/0x2 [nfs]\n");
        assert_eq!(
            frames.iter().map(|frame| &*frame.name).collect::<Vec<_>>(),
            ["futex_wait", "nfs_wait"]
        );
    }
}
