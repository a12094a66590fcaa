//! What the running kernel offers to BPF programs. It goes by the kernel's types, and never by its
//! version, since distributions backport.

use std::ops::Deref;
use std::path::Path;

use anyhow::{Context, Result, bail};
use object::{Object, ObjectSection};

use super::btf::{TYPEDEF, Type, Types};
use super::sys;

pub(crate) const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";
const MAGIC: [u8; 3] = [0x9f, 0xeb, 1];
/// A kernel with all its debugging information is a few times smaller.
const MAX_FILE_BYTES: u64 = 4 << 30;

pub(crate) struct Kernel {
    pub(crate) types: Box<dyn Deref<Target = [u8]>>,
    /// Whether the types are the kernel's own, which iterators need.
    pub(crate) has_own_types: bool,
    /// Whether it takes the usual objects, and not only the untyped ones. `sources/bpf/access.h` explains.
    pub(crate) is_typed: bool,
    /// Before Linux 5.18 a switch does not give the state that its thread leaves in.
    switch_lacks_state: bool,
    /// Before Linux 5.11 the tracepoints of the block layer start with the queue. Later releases of 5.10
    /// have dropped it for requests.
    bio_follows_queue: bool,
    request_follows_queue: bool,
}

impl Kernel {
    /// `file` stands in for the kernel's own types.
    pub(crate) fn find(file: Option<&Path>) -> Result<Self> {
        let types = match file {
            Some(path) => {
                Box::new(read_file(path).with_context(|| format!("cannot use {path:?} as BTF"))?)
            }
            None => sys::read_kernel_types().with_context(|| {
                format!(
                    "the kernel has no BTF, and no file with it was given by --btf: {KERNEL_TYPES}"
                )
            })?,
        };
        let [switch, bio, request] =
            argument_counts(&types, ["sched_switch", "block_bio_queue", "block_rq_issue"]);
        let switch = switch.context("the BTF is damaged, or is not that of Linux 5.10 or later")?;
        Ok(Self {
            has_own_types: file.is_none(),
            is_typed: file.is_none() && switch > 3 && has_name(&types, "BPF_FUNC_task_pt_regs"),
            switch_lacks_state: switch == 3,
            bio_follows_queue: bio == Some(2),
            request_follows_queue: request == Some(2),
            types,
        })
    }

    /// Whether it has the newest of the helpers that every object calls.
    pub(crate) fn is_recent(&self) -> bool {
        has_name(&self.types, "BPF_FUNC_get_task_stack")
    }

    pub(crate) fn has_tracepoint(&self, name: &str) -> bool {
        has_name(&self.types, &format!("btf_trace_{name}"))
    }

    /// The value of an untyped object's variable `quirks`.
    pub(super) fn quirks(&self) -> [u32; 4] {
        let page_bytes = rustix::param::page_size() as u32;
        [
            self.switch_lacks_state.into(),
            self.bio_follows_queue.into(),
            self.request_follows_queue.into(),
            page_bytes,
        ]
    }
}

fn has_name(types: &[u8], name: &str) -> bool {
    memchr::memmem::rfind(types, format!("{name}\0").as_bytes()).is_some()
}

/// Takes BTF by itself, or a kernel's image that has it in a section.
fn read_file(path: &Path) -> Result<Vec<u8>> {
    let facts = std::fs::metadata(path)?;
    if !facts.is_file() || facts.len() > MAX_FILE_BYTES {
        bail!("it is not a regular file of at most 4 GB");
    }
    let bytes = std::fs::read(path)?;
    if bytes.starts_with(&MAGIC) {
        return Ok(bytes);
    }
    let Ok(image) = object::read::elf::ElfFile64::<object::Endianness>::parse(&*bytes) else {
        bail!("it is neither BTF nor a vmlinux; if it is an archive or is compressed, unpack it")
    };
    let advice = "it has no .BTF section; `pahole --btf_encode_detached=FILE vmlinux` makes BTF \
                  from a kernel's debugging information";
    Ok(image.section_by_name(".BTF").context(advice)?.data()?.to_vec())
}

/// A tracepoint's type is that of a pointer to a function, whose first argument is the kernel's own.
fn argument_counts<const N: usize>(types: &[u8], tracepoints: [&str; N]) -> [Option<u32>; N] {
    let Some(types) = Types::new(types) else { return [None; N] };
    let names = tracepoints.map(|name| format!("btf_trace_{name}\0"));
    let mut places = Vec::new();
    let (mut pointers, mut place) = ([None; N], 0);
    for ty in types.clone() {
        places.push(place as u32);
        place += ty.words.len();
        if ty.kind == TYPEDEF
            && let Some(index) = names.iter().position(|name| ty.name_starts_with(name.as_bytes()))
        {
            pointers[index] = Some(ty.word(2));
        }
    }
    let with_id = |id: u32| -> Option<Type> {
        let mut from = types.clone();
        from.rest = &from.rest[*places.get(id.checked_sub(1)? as usize)? as usize..];
        from.next()
    };
    pointers.map(|pointer| (with_id(with_id(pointer?)?.word(2))?.word(1) & 0xffff).checked_sub(1))
}
