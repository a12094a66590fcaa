//! Creates an object's maps, and loads and attaches its programs.
//!
//! `aya` parses and relocates the object. Its own loader is not used, since that always parses all
//! of the kernel's types.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow};
use aya::maps::{Map, MapData};
use aya_obj::btf::{Btf, BtfFeatures};
use aya_obj::generated::bpf_map_type::{BPF_MAP_TYPE_PERF_EVENT_ARRAY, BPF_MAP_TYPE_RINGBUF};
use aya_obj::{EbpfSectionKind, Object};
use bytemuck::Pod;

use super::kernel_types::KernelTypes;
use super::sys::{self, Hook, SharedWords};
use super::{Kernel, LockedMemory, RingBuffer};
use crate::system::census::thread_ids;

/// An object in the kernel. Dropping it detaches its programs.
pub(crate) struct Ebpf {
    links: Vec<OwnedFd>,
    programs: HashMap<&'static str, OwnedFd>,
    maps: HashMap<String, MapData>,
    has_iterators: bool,
}

/// One whose maps exist, and whose programs can be loaded.
pub(crate) struct Loader {
    ebpf: Ebpf,
    object: Object,
    own_types: OwnedFd,
    kernel: KernelTypes,
    is_typed: bool,
}

impl Loader {
    /// `settings` is the value of the variable of that name. `entries` resizes maps.
    pub(crate) fn new(
        object: &[u8],
        running: Kernel,
        settings: &[u8],
        entries: &[(&str, u32)],
    ) -> Result<Self> {
        let kernel = KernelTypes::for_object(&running.types, object)?;
        let (is_typed, has_iterators, quirks) =
            (running.is_typed, running.has_own_types, running.quirks());
        drop(running);
        let mut object = Object::parse(object)?;
        let quirks = bytemuck::bytes_of(&quirks);
        object.patch_map_data(
            [("settings", (settings, true)), ("quirks", (quirks, !is_typed))].into(),
        )?;
        // The oldest kernel that we load on takes every kind of type that our compiler writes.
        let features = BtfFeatures::new(true, true, true, true, true, true, true, true);
        let own_types = object.fixup_and_sanitize_btf(&features)?.context("it has no BTF")?;
        let own_types = sys::load_types(&own_types.to_bytes()).context("cannot load its types")?;
        object.relocate_btf(&Btf::parse(&kernel.structs, object.endianness)?)?;

        let (mut maps, mut definitions) = (HashMap::new(), std::mem::take(&mut object.maps));
        for (name, definition) in &mut definitions {
            if let Some((_, count)) = entries.iter().find(|(resized, _)| resized == name) {
                definition.set_max_entries(*count);
            }
            let map = create_map(name, definition.clone(), &own_types);
            let map = map.with_context(|| {
                format!("cannot create {name}{}", LockedMemory::advice(is_typed))
            })?;
            maps.insert(name.clone(), map);
        }
        let sections = object.functions.keys().map(|(section, _)| *section).collect();
        let descriptor = |name: &String| maps[name].fd().as_fd().as_raw_fd();
        let created = definitions.iter().map(|(name, map)| (&**name, descriptor(name), map));
        object.relocate_maps(created, &sections)?;
        object.relocate_calls(&sections)?;
        let ebpf = Ebpf { links: Vec::new(), programs: HashMap::new(), maps, has_iterators };
        Ok(Self { ebpf, object, own_types, kernel, is_typed })
    }

    /// Loads a program, and attaches it to a tracepoint.
    pub(crate) fn attach_to(&mut self, tracepoint: &str, name: &'static str) -> Result<()> {
        let id = self.kernel.hook(&format!("btf_trace_{tracepoint}"))?;
        self.load(name, if self.is_typed { Hook::Tracepoint(id) } else { Hook::Untyped })?;
        let by_name = (!self.is_typed).then(|| CString::new(tracepoint)).transpose()?;
        let link = sys::attach(self.ebpf.program(name)?.as_fd(), by_name.as_deref());
        self.ebpf.links.push(link.with_context(|| format!("cannot attach to {tracepoint}"))?);
        log::debug!("attached a BPF program to {tracepoint}");
        Ok(())
    }

    /// Loads a program for [`Ebpf::iterate`].
    pub(crate) fn load_iterator(&mut self, name: &'static str) -> Result<()> {
        match self.ebpf.has_iterators {
            true => self.load(name, Hook::Iterator(self.kernel.hook("bpf_iter_task")?)),
            false => self.load_as(name, &format!("{name}_by_id"), Hook::Untyped),
        }
    }

    /// Loads a program that a perf event can run.
    pub(crate) fn load_sampler(&mut self, name: &'static str) -> Result<()> {
        self.load(name, Hook::PerfEvent)
    }

    /// Loads a program that a kprobe's perf event can run.
    pub(crate) fn load_for_kprobe(&mut self, name: &'static str) -> Result<&OwnedFd> {
        self.load(name, Hook::Kprobe)?;
        self.ebpf.program(name)
    }

    /// Loads a program for [`attach_uprobes`](super::attach_uprobes).
    pub(crate) fn load_for_uprobes(&mut self, name: &'static str) -> Result<()> {
        self.load(name, Hook::Uprobes)
    }

    fn load(&mut self, name: &'static str, hook: Hook) -> Result<()> {
        self.load_as(name, name, hook)
    }

    fn load_as(&mut self, name: &'static str, in_object: &str, hook: Hook) -> Result<()> {
        let program = self.object.programs.get(in_object).context("a program is missing")?;
        let (function, types) = (&self.object.functions[&program.function_key()], &self.own_types);
        let load = |log: &mut [u8]| {
            sys::load_program(name, function, &program.license, hook, types.as_fd(), log)
        };
        let loaded = load(&mut []).map_err(|error| {
            let mut log = vec![0; 16 << 20];
            drop(load(&mut log));
            let reason = refusal(&log);
            anyhow!("the kernel refused {name}: {error}: {reason}")
        })?;
        self.ebpf.programs.insert(name, loaded);
        Ok(())
    }

    pub(crate) fn finish(self) -> Ebpf {
        self.ebpf
    }
}

fn create_map(name: &str, mut definition: aya_obj::Map, types: &OwnedFd) -> Result<MapData> {
    if definition.map_type() == BPF_MAP_TYPE_RINGBUF as u32 {
        let bytes = definition.max_entries().max(rustix::param::page_size() as u32);
        definition.set_max_entries(bytes.next_power_of_two());
    }
    if definition.map_type() == BPF_MAP_TYPE_PERF_EVENT_ARRAY as u32 {
        return Ok(MapData::from_fd(sys::create_event_array(definition.max_entries())?)?);
    }
    let (data, section) = (definition.data().to_vec(), definition.section_kind());
    let map = MapData::create(definition, name, Some(types.as_fd()))?;
    if matches!(section, EbpfSectionKind::Data | EbpfSectionKind::Rodata) {
        sys::fill(map.fd().as_fd(), &data)?;
    }
    if section == EbpfSectionKind::Rodata {
        sys::freeze(map.fd().as_fd())?;
    }
    Ok(map)
}

/// The verifier's log can run to megabytes. Its reason comes just before its statistics.
fn refusal(log: &[u8]) -> String {
    let log = String::from_utf8_lossy(log.split(|byte| *byte == 0).next().unwrap_or_default());
    log::trace!("the verifier's log: {log}");
    let statistics = ["processed ", "verification time", "stack depth"];
    let reason = log.lines().rfind(|line| !statistics.iter().any(|start| line.starts_with(start)));
    reason.unwrap_or("no reason given").into()
}

impl Ebpf {
    pub(crate) fn program(&self, name: &str) -> Result<&OwnedFd> {
        self.programs.get(name).with_context(|| format!("the program {name} is not loaded"))
    }

    pub(crate) fn take_map(&mut self, name: &str) -> Result<Map> {
        let map = self.maps.remove(name).with_context(|| format!("the map {name} is missing"))?;
        Ok(Map::from_map_data(map)?)
    }

    pub(crate) fn map_descriptor(&self, name: &str) -> Result<OwnedFd> {
        let map = self.maps.get(name).with_context(|| format!("the map {name} is missing"))?;
        Ok(map.fd().as_fd().try_clone_to_owned()?)
    }

    /// Maps a ring buffer, none of whose records is longer than this.
    pub(crate) fn ring(&self, name: &str, longest_record: usize) -> Result<RingBuffer> {
        let map = self.map_descriptor(name)?;
        let size = self.maps[name].info()?.max_entries() as usize;
        RingBuffer::map(map, size, longest_record).with_context(|| format!("cannot map {name}"))
    }

    /// Maps an array into our memory.
    pub(crate) fn share(&self, name: &str, words: usize) -> Result<SharedWords> {
        let array = self.maps.get(name).with_context(|| format!("the map {name} is missing"))?;
        SharedWords::map(array.fd().as_fd(), words).with_context(|| format!("cannot map {name}"))
    }

    /// Runs an iterator, and returns the records that it wrote.
    pub(crate) fn iterate<T: Pod>(&self, name: &str) -> Result<Vec<T>> {
        let mut bytes = Vec::new();
        let program = self.program(name)?.as_fd();
        if self.has_iterators {
            File::from(sys::start_iterator(program)?).read_to_end(&mut bytes)?;
        } else {
            let record = self.share("listed", size_of::<T>() / size_of::<u64>())?;
            for tid in thread_ids()? {
                if sys::run(program, tid.0.into())? != 0 {
                    bytes.extend(
                        record.words().iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()),
                    );
                }
            }
        }
        Ok(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }
}
