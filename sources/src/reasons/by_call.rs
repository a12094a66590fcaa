//! What each system call waits for, as a table for `bpf/reasons.h`.

use prof_core::sched::Reason;

pub(crate) const CALLS: usize = 512;
/// It depends on the file that is the first argument.
const BY_FILE: u8 = 14;
/// The disk if the wait is uninterruptible.
const FILE_SYSTEM: u8 = 15;

const CLASSES: [(u8, &str); 9] = [
    (Reason::Futex as u8, "futex futex_waitv futex_wait"),
    (Reason::Disk as u8, "io_getevents io_pgetevents"),
    (
        Reason::Net as u8,
        "accept accept4 connect recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg socketcall",
    ),
    (Reason::Pipe as u8, "tee vmsplice"),
    (
        Reason::Poll as u8,
        "poll ppoll select _newselect pselect6 epoll_wait epoll_pwait epoll_pwait2 io_uring_enter",
    ),
    (Reason::Timer as u8, "nanosleep clock_nanosleep"),
    (Reason::Child as u8, "wait4 waitid waitpid vfork clone clone3"),
    (
        BY_FILE,
        "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 sendfile sendfile64 splice copy_file_range",
    ),
    (
        FILE_SYSTEM,
        "fsync fdatasync sync syncfs sync_file_range msync open openat openat2 creat stat lstat fstat newfstatat statx \
         access faccessat faccessat2 getdents getdents64 mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link \
         linkat symlink symlinkat readlink readlinkat truncate ftruncate fallocate readahead fadvise64 chmod fchmod fchmodat \
         chown fchown fchownat utimensat io_submit",
    ),
];

/// For this machine's calls, then for 32-bit ones.
pub(crate) fn call_classes() -> [[u8; CALLS]; 2] {
    let class = |name: Option<&str>| {
        let name = name.unwrap_or_default().trim_end_matches("_time64");
        let found =
            CLASSES.iter().find(|(_, names)| names.split_whitespace().any(|known| known == name));
        found.map_or(Reason::Other as u8, |(class, _)| *class)
    };
    [
        std::array::from_fn(|number| class(syscalls::Sysno::new(number).map(|call| call.name()))),
        std::array::from_fn(|number| {
            class(syscalls::x86::Sysno::new(number).map(|call| call.name()))
        }),
    ]
}
