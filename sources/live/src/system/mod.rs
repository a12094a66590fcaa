//! The parts of the running system that facilities read or act on, other than perf and BPF.

pub(crate) mod binary;
pub(crate) mod census;
pub(crate) mod cycles;
pub(crate) mod launch;
pub(crate) mod memory;
pub(crate) mod seccomp;
pub(crate) mod target;
pub(crate) mod tracefs;
pub(crate) mod user;

use std::{fmt, fs};

/// The sysctl `kernel.perf_event_NAME`.
pub(crate) fn perf_setting(name: &str) -> Option<i32> {
    fs::read_to_string(format!("/proc/sys/kernel/perf_event_{name}")).ok()?.trim().parse().ok()
}

/// A facility lacks a privilege.
#[derive(Debug)]
pub(crate) struct Unprivileged(pub(crate) String);

impl fmt::Display for Unprivileged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unprivileged {}
