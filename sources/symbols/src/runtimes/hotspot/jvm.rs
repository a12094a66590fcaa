//! Unwinds and names the Java frames of one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use prof_core::Nanos;
use prof_core::stack::Frame;
use prof_kernel::host;
use rustc_hash::FxHashMap;

use super::blobs::{Blob, CodeCache, Compiled};
use super::layout::Layout;
use super::methods::Method;
use super::processor::{self, BYTECODE, BYTECODE_REGISTER, METHOD_REGISTER, by_frame_size};
use crate::arch::{self, Host, Processor, Registers};
use crate::memory::Memory;
use crate::walk::{Place, Step, UNKNOWN, Walk};

const MAX_CACHED_BYTES: usize = 64 << 20;
// How far under an interpreted frame's pointer its fields are.
const CALLERS_SP: u64 = 8;
const METHOD: u64 = 24;
const FIXED_BYTES: u64 = BYTECODE + 8;

/// The JVM frees code and classes and reuses their memory. So what was read before a stack was taken
/// is checked again, unless the process has gone.
struct Cached<T> {
    value: Arc<T>,
    checked: Nanos,
}

pub(super) struct Jvm<M> {
    memory: M,
    layout: Layout,
    pub(super) code: CodeCache,
    /// By address.
    blobs: BTreeMap<u64, Cached<Blob>>,
    methods: FxHashMap<u64, Cached<Method>>,
    cached_bytes: usize,
    /// When the stack that is being unwound was taken.
    time: Nanos,
}

impl<M: Memory> Jvm<M> {
    pub(super) fn new(memory: M, layout: Layout) -> Option<Self> {
        let code = CodeCache::read(&memory, &layout)?;
        let (blobs, methods, cached_bytes, time) = Default::default();
        Some(Self { memory, layout, code, blobs, methods, cached_bytes, time })
    }

    pub(super) fn has_exited(&self) -> bool {
        self.layout.heaps.of(&self.memory, 0).is_none()
    }

    pub(super) fn step(&mut self, place: &Place, time: Nanos, walk: &mut Walk) -> Option<Step> {
        let (frame, ip) = (&place.registers, place.registers.ip());
        self.code.contains(ip).then_some(())?;
        self.time = time;
        if self.cached_bytes > MAX_CACHED_BYTES {
            (self.blobs, self.methods, self.cached_bytes) = Default::default();
        }
        let caller = if self.code.interpreter.contains(&ip) {
            self.interpreted(place, walk)
        } else if ip == self.code.call_stub_return {
            Some(arch::by_frame_pointer(frame, walk.reader()))
        } else {
            self.blob(ip).and_then(|blob| match &blob.compiled {
                Some(compiled) => self.compiled(&blob, compiled, place, walk),
                None => Some(self.stub(&blob, place, walk)),
            })
        };
        if caller.is_none() {
            walk.add(place, [Frame::marker(UNKNOWN)]);
        }
        Some(caller.flatten().into())
    }

    /// `None` if the frame cannot be named, and `Some(None)` if its caller cannot be found.
    fn interpreted(&mut self, place: &Place, walk: &mut Walk) -> Option<Option<Registers>> {
        let (frame, read) = (&place.registers, walk.reader());
        if let Some(caller) =
            place.was_interrupted.then(|| processor::between_frames(self, frame, read)).flatten()
        {
            let entered = frame.get(METHOD_REGISTER).and_then(|method| self.method(method));
            walk.add(place, entered.and_then(|method| method.frame(Some(0), false)));
            return Some(Some(caller));
        }
        let bp = frame.get(Host::FRAME_POINTER)?;
        let field = |offset| read(bp.checked_sub(offset)?);
        let caller = arch::by_frame_pointer(frame, read);
        let caller =
            caller.zip(field(CALLERS_SP)).map(|(caller, sp)| caller.with(Host::SP, Some(sp)));
        if bp.saturating_sub(frame.sp()) < FIXED_BYTES {
            return caller.map(Some);
        }
        let method = self.method(field(METHOD)?)?;
        // The frame's own copy is brought up to date only at a call.
        let bytecode =
            if place.was_interrupted { frame.get(BYTECODE_REGISTER) } else { field(BYTECODE) };
        let index = bytecode
            .filter(|at| method.code.contains(at))
            .map(|at| (at - method.code.start) as u32);
        walk.add(place, method.frame(index, false));
        Some(caller)
    }

    fn compiled(
        &mut self,
        blob: &Blob,
        compiled: &Compiled,
        place: &Place,
        walk: &mut Walk,
    ) -> Option<Option<Registers>> {
        let (frame, read) = (&place.registers, walk.reader());
        let ip = match frame.ip() {
            ip if ip == compiled.deopt.0 => read(frame.sp().wrapping_add(compiled.deopt.1))?,
            ip => ip,
        };
        let [entry, at] =
            [compiled.entry, ip].map(|it| it.wrapping_sub(blob.addresses.start) as usize);
        let unfinished = || {
            processor::unfinished_frame(&compiled.bytes, (entry, at), blob.frame_bytes, frame, read)
        };
        let partial = place.was_interrupted.then(unfinished).flatten();
        // An entry describes the code up to its address. Calls into the JVM that cannot stop have none.
        let is_described =
            partial.is_none() && (place.was_interrupted || compiled.has_call_before(ip));
        let methods = is_described
            .then(|| compiled.methods_from(&self.layout, ip + u64::from(place.was_interrupted)));
        let methods = methods.flatten().unwrap_or_else(|| vec![(compiled.method, None)]);
        for (depth, (method, index)) in methods.iter().enumerate() {
            let frame = match self.method(*method) {
                Some(method) => method.frame(*index, depth + 1 < methods.len()),
                None => Some(Frame::marker(UNKNOWN)),
            };
            walk.add(place, frame);
        }
        let caller = match partial {
            Some(caller) => caller,
            None => by_frame_size(frame, blob.frame_bytes.checked_sub(8)?, read),
        };
        // The stub that an epilogue jumps to at a safepoint has no frame, and a wrapper's can be larger.
        let others = [by_frame_size(frame, 0, read), arch::by_frame_pointer(frame, read)];
        let others = others
            .into_iter()
            .filter(|_| place.was_interrupted && !is_described || compiled.is_native());
        Some(
            [caller]
                .into_iter()
                .chain(others)
                .flatten()
                .find(|caller| self.can_return_to(caller.ip())),
        )
    }

    fn stub(&mut self, blob: &Blob, place: &Place, walk: &Walk) -> Option<Registers> {
        let (frame, read) = (&place.registers, walk.reader());
        let by_size = |size: Option<u64>| by_frame_size(frame, size?, read);
        // A frame pointer that is far away is some caller's, and would skip the frames between.
        let is_near = |caller: &Registers| caller.sp().wrapping_sub(frame.sp()) < 1_024;
        let ways = [
            by_size(place.was_interrupted.then_some(0)),
            by_size(blob.frame_bytes.checked_sub(8)),
            by_size(place.was_interrupted.then_some(8)),
            arch::by_frame_pointer(frame, read).filter(is_near),
            // The barrier at a method's entry pushes a word before it makes its frame.
            arch::by_frame_pointer(frame, read)
                .filter(is_near)
                .and_then(|made| by_frame_size(&made, 0, read)),
        ];
        // Compiled code calls most stubs as it would a leaf, from an instruction that it does not describe.
        let by_java = ways.into_iter().flatten().find(|caller| self.code.contains(caller.ip()));
        let is_native =
            |caller: &Registers| walk.code.find(caller.ip()).is_some_and(|it| it.file.is_some());
        by_java.or(ways[0].filter(is_native))
    }

    pub(super) fn can_return_to(&mut self, address: u64) -> bool {
        self.code.interpreter.contains(&address)
            || self.code.contains(address)
                && self.blob(address).is_some_and(|blob| {
                    blob.compiled.as_ref().is_none_or(|it| it.has_call_before(address))
                })
    }

    fn blob(&mut self, address: u64) -> Option<Arc<Blob>> {
        let known = self.blobs.range_mut(..=address).next_back().map(|(_, known)| known);
        if let Some(known) = known.filter(|known| known.value.addresses.contains(&address)) {
            if known.checked >= self.time {
                return Some(known.value.clone());
            }
            let (now, Blob { addresses, compiled, .. }) = (host::now(), &*known.value);
            let (field, then) = match compiled {
                Some(compiled) => (self.layout.nmethod_id, compiled.id),
                None => (self.layout.blob_size, addresses.end - addresses.start),
            };
            let is_there =
                || self.code.find(&self.memory, &self.layout, address) == Some(addresses.start);
            if field
                .of(&self.memory, addresses.start)
                .is_none_or(|found| found == then && is_there())
            {
                known.checked = now;
                return Some(known.value.clone());
            }
        }
        let checked = host::now();
        let start = self.code.find(&self.memory, &self.layout, address)?;
        let blob = Blob::read(&self.memory, &self.layout, start)
            .filter(|it| it.addresses.contains(&address))?;
        self.cached_bytes += blob.bytes();
        self.blobs.extract_if(blob.addresses.clone(), |_, _| true).for_each(drop);
        let value = Arc::new(blob);
        self.blobs.insert(start, Cached { value: value.clone(), checked });
        Some(value)
    }

    fn method(&mut self, address: u64) -> Option<Arc<Method>> {
        if let Some(known) = self.methods.get(&address).filter(|known| known.checked >= self.time) {
            return Some(known.value.clone());
        }
        let checked = host::now();
        let value = match Method::read(&self.memory, &self.layout, address) {
            Some(method) => Arc::new(method),
            None => self.methods.get(&address).filter(|_| self.has_exited())?.value.clone(),
        };
        if self.methods.insert(address, Cached { value: value.clone(), checked }).is_none() {
            self.cached_bytes += value.bytes();
        }
        Some(value)
    }
}
