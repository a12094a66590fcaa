//! Stacks that another tool recorded, perhaps long ago or on another machine.
//!
//! Nothing about a live process applies to them. A file or a kernel that is here gives names only
//! if it can be shown to be the one that was recorded.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lru::LruCache;
use prof_core::report::Output;
use prof_core::stack::{Frame, Frames, Moment, Stack};
use prof_core::{Nanos, Pid};
use rustc_hash::FxHashMap;

use super::files::{MappedFile, NO_THREAD, VDSO};
use super::spaces::{CodeMap, Mapping};
use super::walk::Walk;
use super::{Namer, Region, Registers, StackCopy, UserStack};
pub use crate::file_identity::{BuildId, Provenance};
pub use crate::kernel_image::KernelImage;

/// Other threads can outlive a leader, so the maps of this many such processes are kept.
const MAX_EXITED: NonZero<usize> = NonZero::new(4_096).unwrap();
const MAX_FILES: usize = 1 << 16;

/// A stack as it was recorded.
#[derive(Debug, PartialEq)]
pub struct Chain {
    pub moment: Moment,
    pub period: u64,
    pub in_interrupt: bool,
    /// Whether it reached the limit on frames.
    pub is_cut: bool,
    /// Whether native frames should get their files and lines.
    pub with_lines: bool,
    /// Innermost first: where each address is in the running kernel, if it is there.
    pub kernel: Vec<Option<u64>>,
    pub pid: Pid,
    pub user: Option<UserPart>,
}

#[derive(Debug, PartialEq)]
pub enum UserPart {
    /// As the kernel found them by frame pointers, innermost first.
    Addresses(Vec<u64>),
    /// The registers, and the memory from the stack pointer up.
    Copy(Box<Registers>, Box<[u8]>),
    /// A copy from another kind of processor, or of a 32-bit program.
    Foreign,
}

impl Chain {
    /// About how much memory it takes.
    #[inline]
    pub fn bytes(&self) -> usize {
        let user = match &self.user {
            Some(UserPart::Addresses(addresses)) => size_of_val(&**addresses),
            Some(UserPart::Copy(_, memory)) => memory.len(),
            _ => 0,
        };
        size_of::<Self>() + size_of_val(&*self.kernel) + user
    }
}

#[derive(Debug, PartialEq)]
pub enum CodeChange {
    Mapped(Pid, Region, Option<BuildId>),
    Exec(Pid),
    Forked { child: Pid, parent: Pid },
    LeaderExited(Pid),
}

/// What each recorded process has mapped, as of the changes so far.
pub struct RecordedCode {
    provenance: Provenance,
    live: FxHashMap<Pid, CodeMap>,
    exited: LruCache<Pid, CodeMap>,
    files: FxHashMap<(PathBuf, u64, Option<BuildId>), Arc<MappedFile>>,
}

/// What a recorded [`Stack`] holds until it is named.
struct Located {
    chain: Arc<Chain>,
    /// Absent if the trace has not mentioned the process's code.
    code: Option<CodeMap>,
    /// The process whose JIT map applies, which on another machine is none.
    jit_pid: Pid,
}

/// About how much memory a stack takes that has yet to be named.
pub fn bytes_of(stack: &Stack) -> usize {
    stack.captured::<Located>().map_or(0, |located| located.chain.bytes())
}

impl RecordedCode {
    pub fn new(provenance: Provenance) -> Self {
        let (live, files) = Default::default();
        Self { provenance, live, exited: LruCache::new(MAX_EXITED), files }
    }

    fn code_of(&mut self, pid: Pid) -> Option<&mut CodeMap> {
        self.live.get_mut(&pid).or_else(|| self.exited.get_mut(&pid))
    }

    pub fn apply(&mut self, time: Nanos, change: &CodeChange) {
        match *change {
            CodeChange::Mapped(pid, ref region, build_id) => {
                let Region { addresses, offset, .. } = region.clone();
                let length = addresses.end - addresses.start;
                // Offsets are added to later, and those of anonymous memory mean nothing.
                let offset = offset.min(u64::MAX - 1 - length.min(u64::MAX - 1));
                let mapping =
                    Mapping { addresses, offset, file: self.file(time, region, build_id) };
                match self.code_of(pid) {
                    _ if length == 0 => {}
                    Some(code) => code.insert(mapping),
                    None => self.live.entry(pid).or_default().insert(mapping),
                }
            }
            CodeChange::Exec(pid) => drop(self.live.insert(pid, CodeMap::default())),
            CodeChange::Forked { child, parent } => {
                self.exited.pop(&child);
                match self.code_of(parent).cloned() {
                    Some(code) => self.live.insert(child, code),
                    None => self.live.remove(&child),
                };
            }
            CodeChange::LeaderExited(pid) => {
                self.live.remove(&pid).map(|code| self.exited.put(pid, code));
            }
        }
    }

    fn file(
        &mut self,
        time: Nanos,
        region: &Region,
        build_id: Option<BuildId>,
    ) -> Option<Arc<MappedFile>> {
        let path = region.path.to_string_lossy();
        let is_anonymous = ["//anon", "/anon_hugepage", "/dev/zero", "/SYSV"]
            .iter()
            .any(|name| path.starts_with(name));
        if is_anonymous || !path.starts_with('/') && region.path != Path::new(VDSO) {
            return None;
        }
        if self.files.len() >= MAX_FILES {
            self.files.clear();
        }
        let file =
            self.files.entry((region.path.clone(), region.inode, build_id)).or_insert_with(|| {
                let identity = self.provenance.identity(&region.path, build_id, time);
                Arc::new(MappedFile::recorded(region.clone(), identity))
            });
        Some(file.clone())
    }

    /// Joins a stack with its process's map at this moment.
    pub fn locate(&mut self, chain: &Arc<Chain>) -> Stack {
        let code = self.code_of(chain.pid).cloned();
        let jit_pid = if self.provenance.is_from_here { chain.pid } else { Pid(0) };
        Stack::new(Located { chain: chain.clone(), code, jit_pid }).with_period(chain.period)
    }
}

impl Namer {
    /// Gives a recorded stack its frames. Any other stays as it is.
    #[doc(hidden)]
    pub fn name_recorded(&mut self, stack: &mut Stack, notes: &mut dyn Output) {
        if let Some(located) = stack.captured() {
            *stack = Stack::new(self.recorded_frames(located, notes)).with_period(stack.period());
        }
    }

    fn recorded_frames(&mut self, located: &Located, notes: &mut dyn Output) -> Frames {
        let Located { chain, code, jit_pid } = located;
        // A thread that is exiting may have given up its pid.
        let is_unmapped = code.is_none() && chain.user.is_some() && chain.pid.0 as i32 > 0;
        let code = &code.clone().unwrap_or_default();
        let mut frames = self.kernel.recorded_frames(chain);
        if !chain.kernel.is_empty() && chain.kernel.iter().all(Option::is_none) {
            self.say(crate::kernel_image::UNNAMED_NOTE.into(), notes);
        }
        let of_thread = |registers, memory| UserStack::new(*jit_pid, NO_THREAD, registers, memory);
        let mut is_whole = !chain.is_cut || chain.in_interrupt;
        match &chain.user {
            Some(UserPart::Addresses(addresses)) => {
                let user = of_thread(Registers::default(), StackCopy::default());
                let walk = Walk::new(&user, code, None, chain.with_lines);
                is_whole &= self.follow(addresses, walk, &mut frames, notes);
            }
            Some(UserPart::Copy(registers, memory)) => {
                let user = of_thread(**registers, StackCopy::whole(registers.sp(), memory));
                let walk = Walk::new(&user, code, None, chain.with_lines);
                is_whole &= self.unwind(walk, super::namer::MAX_DEPTH, &mut frames, notes);
            }
            Some(UserPart::Foreign) => {
                self.say("only stacks of 64-bit code for this machine's processor can be unwound; record the others with `perf record -g`".into(), notes);
                is_whole = false;
            }
            None => {}
        }
        if is_unmapped {
            self.say("it does not say what code some processes had mapped, as after `perf record --synth=no`, so their frames have no names".into(), notes);
        }
        if !is_whole && !frames.is_empty() {
            let cut = Frame::marker(Frame::TRUNCATED);
            frames.push(if chain.user.is_none() { cut.in_kernel() } else { cut });
        }
        frames.into()
    }
}
