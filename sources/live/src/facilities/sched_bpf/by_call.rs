//! What each system call waits for, as a table for `bpf/reasons.h`.

use prof_core::sched::Reason;
use rustc_hash::FxHashMap;

use super::shared::{call_class, call_use, limit};

const CALLS: usize = limit::CALLS as usize;
/// It depends on the file that is the first argument.
const BY_FILE: u8 = call_class::BY_FILE as u8;
/// The disk if the wait is uninterruptible.
const FILE_SYSTEM: u8 = call_class::FILE_SYSTEM as u8;
/// The same, unless the file being opened is a named pipe.
const OPEN: u8 = call_class::OPEN as u8;
/// It depends on the files that are the first and third arguments.
const SPLICE: u8 = call_class::SPLICE as u8;
/// It depends on the second and first.
const SENDFILE: u8 = call_class::SENDFILE as u8;
/// The child if it waits for one made by `vfork`.
const FORK: u8 = call_class::FORK as u8;
/// It depends on the call that it carries on.
const RESTART: u8 = call_class::RESTART as u8;

/// A call that is listed under a reason has it only while the wait is interruptible.
const CLASSES: [(u8, &str); 14] = [
    (Reason::Futex as u8, "futex futex_waitv futex_wait"),
    (
        Reason::Net as u8,
        "accept accept4 connect recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg socketcall",
    ),
    (Reason::Pipe as u8, "tee vmsplice"),
    (
        Reason::Poll as u8,
        "poll ppoll select _newselect pselect6 epoll_wait epoll_pwait epoll_pwait2 io_uring_enter \
         io_getevents io_pgetevents",
    ),
    (Reason::Timer as u8, "nanosleep clock_nanosleep"),
    (Reason::Child as u8, "wait4 waitid waitpid"),
    (Reason::Lock as u8, "flock fcntl fcntl64 semop semtimedop"),
    (BY_FILE, "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2"),
    (
        FILE_SYSTEM,
        "fsync fdatasync sync syncfs sync_file_range msync stat lstat fstat newfstatat statx stat64 \
         fstatat sync_file_range2 lstat64 fstat64 fstatat64 statfs fstatfs access faccessat faccessat2 chdir getdents getdents64 \
         mkdir mkdirat mknod mknodat rmdir unlink unlinkat rename renameat renameat2 link linkat symlink \
         symlinkat readlink readlinkat truncate ftruncate truncate64 ftruncate64 fallocate readahead \
         fadvise64 chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utimensat utimes \
         getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr \
         removexattr lremovexattr fremovexattr copy_file_range io_submit",
    ),
    (OPEN, "open openat openat2 creat"),
    (SPLICE, "splice"),
    (SENDFILE, "sendfile sendfile64"),
    (FORK, "vfork clone clone3"),
    (RESTART, "restart_syscall"),
];

const USES: [(u32, &str); 11] = [
    (call_use::USES_FUTEX, "futex"),
    (call_use::READS, "read readv pread64 preadv preadv2 recvfrom recvmsg recvmmsg"),
    (call_use::WRITES, "write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg sendfile"),
    (call_use::ACCEPTS, "accept accept4"),
    (call_use::CONNECTS, "connect"),
    (call_use::EPOLLS, "epoll_wait epoll_pwait epoll_pwait2"),
    (call_use::SELECTS, "select pselect6"),
    (call_use::POLLS, "poll ppoll"),
    (call_use::LOCKS_FILE, "flock fcntl"),
    (call_use::SYNCS, "fsync fdatasync syncfs sync_file_range ftruncate fallocate getdents64"),
    (call_use::SIGNALS, "kill tkill tgkill rt_sigqueueinfo pidfd_send_signal"),
];

/// What each of this machine's calls does with its first argument.
pub(super) fn call_uses() -> [u8; CALLS] {
    std::array::from_fn(|number| {
        let name = name_of(number, false).unwrap_or_default();
        let found = USES.iter().find(|(_, names)| names.split(' ').any(|known| known == name));
        found.map_or(call_use::NO_USE, |(usage, _)| *usage) as u8
    })
}

fn name_of(number: usize, is_32_bit: bool) -> Option<&'static str> {
    prof_core::Architecture::default().syscall_name(number as u64, is_32_bit)
}

/// For this machine's calls, then for 32-bit ones.
pub(super) fn call_classes() -> [[u8; CALLS]; 2] {
    let each = |(class, names): (u8, &'static str)| {
        names.split_whitespace().map(move |name| (name, class))
    };
    let classes: FxHashMap<_, _> = CLASSES.into_iter().flat_map(each).collect();
    let class = |name: Option<&str>| {
        let name = name.unwrap_or_default().trim_end_matches("_time64");
        classes.get(name).copied().unwrap_or(Reason::Other as u8)
    };
    [
        std::array::from_fn(|number| class(name_of(number, false))),
        std::array::from_fn(|number| class(name_of(number, true))),
    ]
}
