//! What facilities with BPF programs share.

pub(crate) mod btf;
mod kernel;
mod kernel_types;
mod loader;
mod locked_memory;
mod ring;
mod sys;

pub(crate) use kernel::{KERNEL_TYPES, Kernel};
pub(crate) use loader::{Ebpf, Loader};
pub(crate) use locked_memory::LockedMemory;
pub(crate) use ring::RingBuffer;
pub use sys::with_memory_returned;
pub(crate) use sys::{
    SharedWords, Site, Uprobes, attach_to_event, attach_uprobes, set_output, skipped_runs,
};
