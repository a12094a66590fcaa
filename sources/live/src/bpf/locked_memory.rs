//! Before Linux 5.11 maps and programs count as locked memory, and leave less of it for perf's buffers.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Dropping this puts the limit back, which a command would inherit.
pub(crate) struct LockedMemory(Rlimit);

impl LockedMemory {
    pub(crate) fn lift() -> Self {
        let limit = getrlimit(Resource::Memlock);
        let up_to = |most| setrlimit(Resource::Memlock, Rlimit { current: most, maximum: most });
        _ = up_to(None).or_else(|_| up_to(limit.maximum));
        Self(limit)
    }

    pub(super) fn advice(is_typed: bool) -> &'static str {
        match getrlimit(Resource::Memlock).current {
            Some(_) if !is_typed => {
                " (before Linux 5.11, BPF needs `ulimit -l unlimited` or CAP_SYS_RESOURCE)"
            }
            _ => "",
        }
    }
}

impl Drop for LockedMemory {
    fn drop(&mut self) {
        _ = setrlimit(Resource::Memlock, self.0);
    }
}
