//! What a thread waits for, by the names of the kernel functions in its stack.

use std::io::{BufRead, BufReader};

use prof_core::State;
use prof_core::sched::Reason;

/// Frames to take. The deepest of interest, a fault's, is about twenty from the switch.
pub const MAX_DEPTH: u16 = 32;

/// Some functions, and what a wait in one of them is.
struct Clue {
    reason: Reason,
    /// The state in which it holds, unless it does in any.
    state: Option<State>,
    /// Parts of names, separated by spaces. One that ends in `$` is a whole name.
    functions: &'static str,
    /// Functions in the same stack that show that it does not hold.
    unless: &'static str,
}

const S: Option<State> = Some(State::Sleeping);
const D: Option<State> = Some(State::Uninterruptible);

const fn clue(reason: Reason, state: Option<State>, functions: &'static str) -> Clue {
    Clue { reason, state, functions, unless: "" }
}

/// The first that holds wins.
const CLUES: [Clue; 15] = [
    clue(Reason::Frozen, None, "__refrigerator do_freezer_trap"),
    // With PREEMPT_RT a spinlock's waiters sleep, in the middle of anything.
    clue(
        Reason::Lock,
        D,
        "schedule_rtlock rtlock_slowlock rt_spin_lock rt_read_lock rt_write_lock",
    ),
    Clue {
        unless: "do_syscall_ do_int80 do_fast_syscall el0_svc get_signal ret_from_fork",
        ..clue(Reason::Fault, None, "exc_page_fault do_page_fault handle_userfault")
    },
    clue(Reason::Disk, D, "io_schedule folio_wait_bit wait_on_page_bit wait_for_completion_io"),
    clue(
        Reason::Poll,
        S,
        "ep_poll epoll_wait sys_poll poll_schedule sys_select io_cqring_wait sys_io_uring_enter \
         read_events getevents",
    ),
    clue(Reason::Futex, S, "futex"),
    clue(Reason::Timer, S, "nanosleep nsleep timerfd_read"),
    clue(
        Reason::Pipe,
        None,
        "pipe_read pipe_write pipe_wait pipe_prep wait_for_space splice_from_pipe_next fifo_open \
         wait_for_partner",
    ),
    clue(
        Reason::Net,
        None,
        "sock_read sock_write sock_recv sock_send sock_alloc_send sk_wait sk_stream_wait skb_wait \
         unix_stream unix_dgram unix_wait_for_peer _accept _connect sys_recv sys_send",
    ),
    clue(
        Reason::Lock,
        S,
        "locks_lock sys_flock flock_lock fcntl_setlk do_lock_file_wait break_lease semtimedop",
    ),
    Clue {
        unless: "proc_ kernfs_ shmem_ cgroup_ tracing_ debugfs_ tty_ seq_read mem_rw",
        ..clue(
            Reason::Disk,
            D,
            "vfs_ ksys_read ksys_write ksys_sync sync_inodes fsync sys_openat path_openat filename_ \
             iterate_dir do_truncate splice_ wb_wait ext4_ jbd2_ xfs_ btrfs_",
        )
    },
    // /proc leaves out the functions of the locks themselves, so there are some of their callers too.
    clue(
        Reason::Lock,
        D,
        "rwsem_down rwbase_ mutex_lock vma_start_write dup_mmap vm_mmap_pgoff vm_munmap do_mprotect_pkey sys_brk",
    ),
    clue(Reason::Child, S, "do_wait$ kernel_wait"),
    Clue { unless: "copy_process", ..clue(Reason::Child, D, "kernel_clone vfork") },
    // The freezer's own function is often inlined into this one.
    Clue { unless: "do_exit coredump task_work_run", ..clue(Reason::Frozen, S, "get_signal") },
];

/// Two bits for each of [`CLUES`]: whether a function is among its own, and among its exceptions.
type Found = u32;

fn clues_in(name: &str) -> Found {
    let is_among = |list: &str| {
        let has =
            |part: &str| part.strip_suffix('$').map_or(name.contains(part), |all| name == all);
        Found::from(list.split_whitespace().any(has))
    };
    let both = |clue: &Clue| is_among(clue.functions) | is_among(clue.unless) << 1;
    CLUES.iter().rev().fold(0, |found, clue| found << 2 | both(clue))
}

fn reason(found: Found, state: State) -> Reason {
    let holds = |(index, clue): &(usize, &Clue)| {
        found >> (2 * index) & 0b11 == 1 && clue.state.is_none_or(|own| own == state)
    };
    match state {
        State::Running | State::RunDelay | State::Dead => Reason::None,
        State::Stopped | State::Traced => Reason::Stopped,
        _ => CLUES.iter().enumerate().find(holds).map_or(Reason::Other, |(_, clue)| clue.reason),
    }
}

pub fn of_functions<'a>(names: impl IntoIterator<Item = &'a str>, state: State) -> Reason {
    let found = names.into_iter().map(|name| clues_in(name.split('.').next().unwrap_or(name)));
    reason(found.fold(0, |all, clues| all | clues), state)
}

/// The kernel's functions, by address.
pub struct WaitClassifier {
    /// Where each starts, and where its name is in `names`. Its clues are worked out when needed.
    functions: Vec<(u64, u32, Option<Found>)>,
    names: String,
}

impl WaitClassifier {
    /// `None` if the kernel keeps its addresses from us.
    pub fn load() -> Option<Self> {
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

    pub fn reason(&mut self, stack: impl Iterator<Item = u64>, state: State) -> Reason {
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
        let of = |stack: &str, state| of_functions(stack.split(' '), state);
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
        assert_eq!(of("rt_spin_lock pipe_read vfs_read", State::Uninterruptible), Reason::Lock);
        assert_eq!(of("futex_do_wait", State::Sleeping), Reason::Futex);
    }
}
