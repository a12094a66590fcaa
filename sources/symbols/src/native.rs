//! Names and unwinds the frames that no runtime claims: code from files, and code in a perf map.

use std::num::NonZero;
use std::sync::Arc;

use lru::LruCache;
use prof_core::stack::{Frame, Language, Location};
use prof_core::{Pid, Tid};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::arch::{self, Host, Processor};
use crate::files::{MappedFile, VDSO};
use crate::jit::JitMap;
use crate::module::{Detail, Module};
use crate::unwind_tables::Rule;
use crate::walk::{Place, Step, UNKNOWN, Walk};

const MAX_MODULES: usize = 64;
const MAX_MODULE_BYTES: u64 = 1 << 30;
const MAX_JIT_MAPS: NonZero<usize> = NonZero::new(16).unwrap();
const MAX_SITES: usize = 200_000;
const SIGNAL: &str = "[signal]";
const NODE_NOTE: &str = "some of Node's frames have no names; start it with --perf-basic-prof --interpreted-frames-native-stack to get them";

pub(super) struct Native {
    /// By a file's serial number.
    modules: LruCache<u64, Option<Module>, FxBuildHasher>,
    /// By a file's serial number, an offset in it, and whether that is a return address less one.
    sites: FxHashMap<(u64, u64, bool), Site>,
    jit_maps: LruCache<Pid, JitMap>,
    /// What all the frames from those maps share.
    in_jit: Arc<Location>,
}

/// All that is known of one instruction in a file.
struct Site {
    /// Empty if the file cannot be read.
    frames: Vec<Frame>,
    exit: Exit,
}

/// The way to a frame's caller.
enum Exit {
    Table(Rule),
    Signal,
    /// It has pushed nothing.
    Stub,
    /// It is where the program starts.
    None,
    FramePointer,
}

impl Native {
    pub(super) fn new() -> Self {
        let mut in_jit = Location::default();
        in_jit.language = Language::Jit;
        Self {
            modules: LruCache::unbounded_with_hasher(FxBuildHasher),
            sites: FxHashMap::default(),
            jit_maps: LruCache::new(MAX_JIT_MAPS),
            in_jit: Arc::new(in_jit),
        }
    }

    pub(super) fn name_late(&mut self, frame: &Frame) -> Option<Frame> {
        let pid = Pid(frame.module()?.parse().ok()?);
        let jit_map = self.jit_maps.get_or_insert_mut(pid, JitMap::default);
        let name = jit_map.function_at(frame.unnamed_address()?, pid, Tid(pid.0))?;
        Some(Frame::function(name).at(self.in_jit.clone()))
    }

    /// `chain_has_ended` is whether the frame before this one left a frame pointer of zero.
    pub(super) fn step(&mut self, place: &Place, chain_has_ended: bool, walk: &mut Walk) -> Step {
        if self.sites.len() >= MAX_SITES {
            self.sites.clear();
        }
        let site = place.mapping.file.as_ref().map(|file| {
            let look_up = || site(load(&mut self.modules, file, walk), file, place);
            &*self
                .sites
                .entry((file.serial, place.offset(), place.was_interrupted))
                .or_insert_with(look_up)
        });
        match site.filter(|site| !site.frames.is_empty()) {
            Some(site) => walk.add(place, site.frames.iter().cloned()),
            None => {
                let jit_map = self.jit_maps.get_or_insert_mut(walk.user.pid, JitMap::default);
                let name = jit_map.function_at(place.address(), walk.user.pid, walk.user.tid);
                let frame = match (name, &place.mapping.file) {
                    (Some(name), _) => Frame::function(name).at(self.in_jit.clone()),
                    (None, Some(file)) => unnamed(file, place),
                    (None, None) => awaiting_name(place, walk),
                };
                walk.add(place, [frame]);
            }
        }
        let (frame, read) = (&place.registers, walk.reader());
        match site.map_or(&Exit::FramePointer, |site| &site.exit) {
            Exit::Table(rule) => rule.apply(frame, place.was_interrupted, read),
            Exit::Signal => {
                arch::interrupted_frame(frame.sp(), read).map_or(Step::Lost, Step::Interrupted)
            }
            Exit::Stub => Host::by_frame_size(frame, 0, read).into(),
            Exit::None => Step::Outermost,
            // Any frame pointer of zero looks like the end. It is one if the chain led to it.
            Exit::FramePointer if chain_has_ended && frame.get(Host::FRAME_POINTER) == Some(0) => {
                Step::Outermost
            }
            Exit::FramePointer => {
                let mut caller = arch::by_frame_pointer(frame, read);
                caller.iter_mut().for_each(|it| it.is_sp_a_guess = !Host::POINTS_AT_FRAMES_TOP);
                caller.into()
            }
        }
    }
}

/// Its module is the number of the process, whose map may yet name it.
fn awaiting_name(place: &Place, walk: &mut Walk) -> Frame {
    let is_node = |file: &MappedFile| {
        matches!(&*file.name(), "node" | "nodejs") || file.name().starts_with("libnode.")
    };
    let mut files = walk.code.all().iter().filter_map(|mapping| mapping.file.as_deref());
    if walk.notes.is_empty() && files.any(is_node) {
        walk.notes.push(NODE_NOTE.into());
    }
    let mut location = Location::in_module(&walk.user.pid.to_string());
    location.address = Some(place.address());
    Frame::marker(UNKNOWN).at(location)
}

fn unnamed(file: &MappedFile, place: &Place) -> Frame {
    let name = file.name();
    if name == VDSO { Frame::marker(VDSO) } else { Frame::address(&name, place.offset()) }
}

fn site(module: Option<&Module>, file: &MappedFile, place: &Place) -> Site {
    let offset = place.offset();
    let Some((module, address)) = module.and_then(|it| Some((it, it.segments.address_of(offset)?)))
    else {
        return Site { frames: Vec::new(), exit: Exit::FramePointer };
    };
    if module.is_signal_return(offset + u64::from(!place.was_interrupted)) {
        return Site { frames: vec![Frame::marker(SIGNAL)], exit: Exit::Signal };
    }
    let rule = module.tables.rule_at(address);
    let mut frames = module.frames_at(address, rule.as_ref().map(|rule| rule.start));
    if frames.is_empty() {
        frames.push(unnamed(file, place));
    }
    let exit = match rule {
        Some(rule) => Exit::Table(rule),
        None if module.is_entry_code(address) => Exit::None,
        None if module.is_stub(address) => Exit::Stub,
        None => Exit::FramePointer,
    };
    Site { frames, exit }
}

fn load<'a>(
    modules: &'a mut LruCache<u64, Option<Module>, FxBuildHasher>,
    file: &MappedFile,
    walk: &mut Walk,
) -> Option<&'a Module> {
    if !modules.contains(&file.serial) {
        let detail = if walk.with_lines { Detail::Lines } else { Detail::Inlined };
        let module = Module::load(file, detail, &mut walk.notes);
        // A JIT may keep its code in a file with no name, which is nobody's fault.
        if let Some(why) =
            module.as_ref().err().filter(|_| !file.path().to_string_lossy().starts_with("/memfd:"))
        {
            walk.notes.push(format!("{:?} {why}, so its frames have no names", file.path()));
        }
        modules.put(file.serial, module.ok());
        let bytes = |modules: &LruCache<_, Option<Module>, _>| {
            modules.iter().flat_map(|entry| entry.1).map(|module| module.bytes).sum::<u64>()
        };
        while modules.len() > MAX_MODULES || modules.len() > 1 && bytes(modules) > MAX_MODULE_BYTES
        {
            modules.pop_lru();
        }
    }
    modules.get(&file.serial)?.as_ref()
}
