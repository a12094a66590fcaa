//! What facilities with BPF programs share.

pub(crate) mod btf;
mod kernel_types;
mod loader;
mod ring;
mod sys;

pub(crate) use kernel_types::KernelTypes;
pub(crate) use loader::{Ebpf, Loader};
pub(crate) use ring::RingBuffer;
pub use sys::with_memory_returned;
pub(crate) use sys::{
    SharedWords, Site, Uprobes, attach_to_event, attach_uprobes, read_kernel_types, set_output,
    skipped_runs,
};

pub(crate) const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";
