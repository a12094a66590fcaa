//! The calls that neither `aya` nor `rustix` offers.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;

use aya_obj::Function;
use aya_obj::generated::{
    BPF_F_UPROBE_MULTI_RETURN, bpf_attach_type, bpf_attr, bpf_cmd, bpf_map_type, bpf_prog_info,
    bpf_prog_type,
};
use memmap2::{MmapOptions, MmapRaw};

/// A BPF array in our memory, which programs change at any time.
pub(crate) struct SharedWords(MmapRaw);

impl SharedWords {
    pub(crate) fn map(array: BorrowedFd, words: usize) -> io::Result<Self> {
        MmapOptions::new().len(words * size_of::<u64>()).map_raw(&array).map(Self)
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, this long, and lives as long as `self`. Atomics
        // allow the kernel to write it meanwhile.
        unsafe {
            std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<u64>())
        }
    }
}

/// From Linux 6.16 the kernel lets them be mapped, which takes no memory and no copying.
pub(super) fn read_kernel_types() -> io::Result<Box<dyn Deref<Target = [u8]>>> {
    // SAFETY: the kernel's types never change.
    match unsafe { MmapOptions::new().map_copy_read_only(&File::open(super::KERNEL_TYPES)?) } {
        Ok(mapped) => Ok(Box::new(mapped)),
        Err(_) => Ok(Box::new(std::fs::read(super::KERNEL_TYPES)?)),
    }
}

/// Runs `load`, and hands back the memory that it has freed, such as that of the kernel's types.
pub fn with_memory_returned<T>(load: impl FnOnce() -> T) -> T {
    // Left alone, glibc stops mapping large blocks separately after it has freed one.
    // SAFETY: it only sets a parameter of the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
    };
    let loaded = load();
    // SAFETY: it only releases memory that is already free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
    loaded
}

/// Makes a request, which `fill` writes over zeros.
///
/// # Safety
///
/// Each address in it must be valid for what `command` reads or writes there.
unsafe fn request(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<libc::c_int> {
    // SAFETY: it holds only integers.
    let mut attributes: bpf_attr = unsafe { std::mem::zeroed() };
    fill(&mut attributes);
    // SAFETY: the caller vouches for the request.
    unsafe { send(command, &mut attributes) }
}

/// # Safety
///
/// As for [`request`].
unsafe fn send(command: bpf_cmd, attributes: &mut bpf_attr) -> io::Result<libc::c_int> {
    let (command, size) = (command as libc::c_int, size_of::<bpf_attr>());
    // SAFETY: `attributes` is of that size, and the caller vouches for the addresses.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut *attributes, size) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as libc::c_int) }
}

/// The same for a command that returns a new descriptor.
///
/// # Safety
///
/// As for [`request`].
unsafe fn open(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the request, and nobody else has the descriptor.
    unsafe { Ok(OwnedFd::from_raw_fd(request(command, fill)?)) }
}

fn number(descriptor: BorrowedFd) -> u32 {
    descriptor.as_raw_fd().cast_unsigned()
}

pub(super) fn load_types(btf: &[u8]) -> io::Result<OwnedFd> {
    // SAFETY: the kernel reads `btf`, whose size it is told.
    unsafe {
        open(bpf_cmd::BPF_BTF_LOAD, |request| {
            request.__bindgen_anon_7.btf = btf.as_ptr() as u64;
            request.__bindgen_anon_7.btf_size = btf.len() as u32;
        })
    }
}

/// `aya` would give it no more places than there are CPUs.
pub(super) fn create_event_array(places: u32) -> io::Result<OwnedFd> {
    // SAFETY: the request has no address.
    unsafe {
        open(bpf_cmd::BPF_MAP_CREATE, |request| {
            let map = &mut request.__bindgen_anon_1;
            map.map_type = bpf_map_type::BPF_MAP_TYPE_PERF_EVENT_ARRAY as u32;
            (map.key_size, map.value_size, map.max_entries) = (4, 4, places);
        })
    }
}

/// Sets the one value of an array that was made for it.
pub(super) fn fill(array: BorrowedFd, value: &[u8]) -> io::Result<()> {
    set(array, 0, value)
}

fn set(array: BorrowedFd, key: u32, value: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel reads the key, and a value of the size that the array was made for.
    unsafe {
        request(bpf_cmd::BPF_MAP_UPDATE_ELEM, |request| {
            request.__bindgen_anon_2.map_fd = number(array);
            request.__bindgen_anon_2.key = &raw const key as u64;
            request.__bindgen_anon_2.__bindgen_anon_1.value = value.as_ptr() as u64;
        })
        .map(drop)
    }
}

/// The verifier then takes the array's value as constant.
pub(super) fn freeze(array: BorrowedFd) -> io::Result<()> {
    // SAFETY: the request has no address.
    unsafe {
        request(bpf_cmd::BPF_MAP_FREEZE, |request| request.__bindgen_anon_2.map_fd = number(array))
            .map(drop)
    }
}

/// What runs a program. The numbers are ids of the kernel's types.
#[derive(Clone, Copy)]
pub(super) enum Hook {
    Tracepoint(u32),
    /// A tracepoint that is named when the program is attached, or else prof itself.
    Untyped,
    Iterator(u32),
    PerfEvent,
    Kprobe,
    Uprobes,
}

/// The verifier writes to `log`, unless that is empty.
pub(super) fn load_program(
    name: &str,
    function: &Function,
    license: &CStr,
    hook: Hook,
    types: BorrowedFd,
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    use bpf_attach_type::{BPF_TRACE_ITER, BPF_TRACE_RAW_TP, BPF_TRACE_UPROBE_MULTI};
    use bpf_prog_type::{BPF_PROG_TYPE_KPROBE, BPF_PROG_TYPE_PERF_EVENT, BPF_PROG_TYPE_TRACING};
    let (kind, attach_type, target) = match hook {
        Hook::Tracepoint(id) => (BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP as u32, id),
        Hook::Untyped => (bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT, 0, 0),
        Hook::Iterator(id) => (BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER as u32, id),
        Hook::PerfEvent => (BPF_PROG_TYPE_PERF_EVENT, 0, 0),
        Hook::Kprobe => (BPF_PROG_TYPE_KPROBE, 0, 0),
        Hook::Uprobes => (BPF_PROG_TYPE_KPROBE, BPF_TRACE_UPROBE_MULTI as u32, 0),
    };
    let functions = function.func_info.func_info_bytes();
    // SAFETY: each address is that of a slice whose length is given with it, or of a C string.
    unsafe {
        open(bpf_cmd::BPF_PROG_LOAD, |request| {
            let load = &mut request.__bindgen_anon_3;
            (load.prog_type, load.expected_attach_type) = (kind as u32, attach_type);
            (load.attach_btf_id, load.prog_btf_fd) = (target, number(types));
            load.insns = function.instructions.as_ptr() as u64;
            load.insn_cnt = function.instructions.len() as u32;
            load.func_info = functions.as_ptr() as u64;
            load.func_info_cnt = function.func_info.len() as u32;
            load.func_info_rec_size = function.func_info_rec_size as u32;
            load.license = license.as_ptr() as u64;
            let letters = load.prog_name.iter_mut().take(15).zip(name.bytes());
            letters.for_each(|(letter, byte)| *letter = byte as libc::c_char);
            if !log.is_empty() {
                (load.log_level, load.log_size) = (1, log.len() as u32);
                load.log_buf = log.as_mut_ptr() as u64;
            }
        })
    }
}

/// Attaches a program to this tracepoint, or else the one that it was loaded for, until the result is closed.
pub(super) fn attach(program: BorrowedFd, tracepoint: Option<&CStr>) -> io::Result<OwnedFd> {
    // SAFETY: the kernel reads a C string, if there is one.
    unsafe {
        open(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, |request| {
            request.raw_tracepoint.prog_fd = number(program);
            request.raw_tracepoint.name = tracepoint.map_or(0, |name| name.as_ptr() as u64);
        })
    }
}

/// Runs an untyped program in this thread, and returns its result.
pub(super) fn run(program: BorrowedFd, argument: u64) -> io::Result<u32> {
    // SAFETY: the request holds only integers. The kernel reads `argument`, whose size it is told,
    // and writes the result into the request.
    unsafe {
        let mut request: bpf_attr = std::mem::zeroed();
        request.test.prog_fd = number(program);
        request.test.ctx_in = &raw const argument as u64;
        request.test.ctx_size_in = size_of_val(&argument) as u32;
        send(bpf_cmd::BPF_PROG_TEST_RUN, &mut request).map(|_| request.test.retval)
    }
}

/// One probe in a file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Site {
    pub(crate) offset: u64,
    /// The offset of a counter to raise, or 0.
    pub(crate) semaphore: u64,
    /// What its program gets.
    pub(crate) cookie: u64,
}

/// Has a probe's perf event run a program, until the result is closed.
pub(crate) fn attach_to_event(
    program: BorrowedFd,
    event: BorrowedFd,
    cookie: u64,
) -> io::Result<OwnedFd> {
    // SAFETY: the request has no address.
    unsafe {
        open(bpf_cmd::BPF_LINK_CREATE, |request| {
            request.link_create.__bindgen_anon_1.prog_fd = number(program);
            request.link_create.__bindgen_anon_2.target_fd = number(event);
            request.link_create.attach_type = bpf_attach_type::BPF_PERF_EVENT as u32;
            request.link_create.__bindgen_anon_3.perf_event.bpf_cookie = cookie;
        })
    }
}

/// Probes on one file.
pub(crate) struct Uprobes<'a> {
    pub(crate) file: &'a CStr,
    pub(crate) on_return: bool,
    pub(crate) sites: &'a [Site],
    /// The one process that is to have them, or 0 for all.
    pub(crate) pid: u32,
}

/// Sets the probes, until the result is closed.
pub(crate) fn attach_uprobes(program: BorrowedFd, probes: &Uprobes) -> io::Result<OwnedFd> {
    let each = |site: &Site| (site.offset, site.semaphore, site.cookie);
    let (offsets, semaphores, cookies): (Vec<u64>, Vec<u64>, Vec<u64>) =
        probes.sites.iter().map(each).collect();
    // SAFETY: the kernel reads a C string, and three arrays whose length it is told.
    unsafe {
        open(bpf_cmd::BPF_LINK_CREATE, |request| {
            request.link_create.__bindgen_anon_1.prog_fd = number(program);
            request.link_create.attach_type = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;
            let link = &mut request.link_create.__bindgen_anon_3.uprobe_multi;
            (link.path, link.pid) = (probes.file.as_ptr() as u64, probes.pid);
            (link.offsets, link.cookies) = (offsets.as_ptr() as u64, cookies.as_ptr() as u64);
            link.ref_ctr_offsets = semaphores.as_ptr() as u64;
            link.cnt = offsets.len() as u32;
            link.flags = if probes.on_return { BPF_F_UPROBE_MULTI_RETURN } else { 0 };
        })
    }
}

/// Has programs write to `event` when they name this index of an array of events.
pub(crate) fn set_output(array: BorrowedFd, index: u32, event: BorrowedFd) -> io::Result<()> {
    set(array, index, &number(event).to_ne_bytes())
}

/// A file whose reader runs the iterator.
pub(super) fn start_iterator(program: BorrowedFd) -> io::Result<OwnedFd> {
    // SAFETY: neither request has an address.
    unsafe {
        let link = open(bpf_cmd::BPF_LINK_CREATE, |request| {
            request.link_create.__bindgen_anon_1.prog_fd = number(program);
            request.link_create.attach_type = bpf_attach_type::BPF_TRACE_ITER as u32;
        })?;
        open(bpf_cmd::BPF_ITER_CREATE, |request| request.iter_create.link_fd = number(link.as_fd()))
    }
}

/// How often the kernel did not run the program because it was already running on that CPU.
pub(crate) fn skipped_runs(program: BorrowedFd) -> io::Result<u64> {
    // SAFETY: `info` holds only integers, and zeros ask for none of the optional arrays. The kernel
    // writes no more of it than its length.
    unsafe {
        let mut info: bpf_prog_info = std::mem::zeroed();
        request(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, |request| {
            request.info.bpf_fd = number(program);
            request.info.info_len = size_of::<bpf_prog_info>() as u32;
            request.info.info = &raw mut info as u64;
        })?;
        Ok(info.recursion_misses)
    }
}
