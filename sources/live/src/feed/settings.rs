//! The sizes of the kernel's buffers, and how often they are read.

use std::path::PathBuf;

use prof_core::Nanos;
use prof_kernel::Backend;

/// How a live source reads the kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// `None` takes the first that works.
    pub backend: Option<Backend>,
    /// Each CPU's buffer in pages, rounded up to a power of two. `None` suits the backend.
    pub pages: Option<u32>,
    /// How full a buffer gets, in percent, before it is read ahead of the timer.
    pub wake_percent: u8,
    /// The longest time between rounds.
    pub period: Nanos,
    /// A file with the running kernel's types, for a kernel that has no BTF of its own.
    pub btf: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { backend: None, pages: None, wake_percent: 10, period: Nanos::millis(100), btf: None }
    }
}

impl Settings {
    /// The size of each of `cpus` buffers. By default `usual`, or less on a large machine.
    pub(crate) fn buffer_bytes(&self, usual: usize, cpus: usize) -> usize {
        match self.pages {
            Some(pages) => (pages as usize).next_power_of_two() * rustix::param::page_size(),
            None => (usual * 32 / cpus.next_power_of_two()).clamp(usual / 4, usual),
        }
    }

    /// The size of each of `buffers` buffers for stacks, which are a thousand times a switch's size.
    pub(crate) fn stack_bytes(&self, buffers: usize) -> usize {
        (8 * self.buffer_bytes(2 << 20, buffers)).clamp(MIN_STACK_BUFFER, 1 << 30)
    }

    pub(crate) fn wake_level(&self, capacity: usize) -> usize {
        (capacity * usize::from(self.wake_percent) / 100).clamp(1, capacity - 1)
    }
}

/// Room for a few of the largest stacks.
pub(crate) const MIN_STACK_BUFFER: usize = 256 << 10;
