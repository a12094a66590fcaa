//! Unwinds a copy of a user stack, and names every frame.

use std::collections::BTreeSet;
use std::num::NonZero;

use lru::LruCache;
use prof_core::report::{Output, Report};
use prof_core::stack::{Frame, Frames, Resolver, Stack, StackNeeds};
use prof_core::{Nanos, Pid, Thread};
use prof_kernel::peek::Peeker;
use prof_kernel::{Scope, host};

use crate::arch::{Host, Processor, Registers};
use crate::blocked::Blocked;
use crate::capture::Located;
use crate::kernel::{self, KernelNames};
use crate::native::Native;
use crate::runtimes;
use crate::spaces::{CodeMap, Spaces};
use crate::walk::{Place, Placed, Runtime, Step, UNKNOWN, Walk};

pub(super) const MAX_DEPTH: usize = 512;
const MAX_NOTES: usize = 10;
const MAX_RECENT_MAPS: NonZero<usize> = NonZero::new(8).unwrap();
/// A thread that counts as stuck has mapped no code for longer than this.
const MAP_LIFETIME: Nanos = Nanos::millis(100);

/// Names the stacks of a live source. All its caches are bounded.
pub struct Namer {
    pub(super) kernel: KernelNames,
    native: Native,
    runtimes: Vec<Box<dyn Runtime>>,
    /// For the stacks of blocked threads, which are read on demand.
    spaces: Option<Spaces>,
    peeker: Peeker,
    /// Each with the time when it was read.
    recent_maps: LruCache<Pid, (Nanos, CodeMap)>,
    said: BTreeSet<String>,
}

impl Default for Namer {
    fn default() -> Self {
        Self {
            kernel: KernelNames::new(),
            native: Native::new(),
            runtimes: runtimes::all(),
            spaces: None,
            peeker: Peeker::default(),
            recent_maps: LruCache::new(MAX_RECENT_MAPS),
            said: BTreeSet::new(),
        }
    }
}

impl Resolver for Namer {
    fn resolve(&mut self, stack: &Stack, notes: &mut dyn Output) -> Frames {
        let Some(Located { capture, code, innermost_only, with_lines, .. }) = stack.captured()
        else {
            return Frames::default();
        };
        let depth = if *innermost_only { 1 } else { MAX_DEPTH };
        let mut frames = Vec::new();
        self.kernel.add_frames(
            &capture.kernel[..depth.min(capture.kernel.len())],
            capture,
            &mut frames,
        );
        if capture.kernel.len() > 1
            && !innermost_only
            && frames.iter().all(|frame| &*frame.name == kernel::UNNAMED)
        {
            self.say(
                "kernel frames have no names: /proc/kallsyms shows addresses only with CAP_SYSLOG"
                    .into(),
                notes,
            );
        }
        if let Some(user) = capture.user.as_ref().filter(|_| frames.len() < depth) {
            let kernel_frames = frames.len();
            // A new thread has yet to make its first call.
            let is_newborn = frames.iter().any(|frame| frame.name.starts_with("ret_from_fork"));
            let walk = Walk::new(user, code, Some(capture.time), *with_lines);
            let is_whole = self.unwind(walk, depth, &mut frames, notes)
                || is_newborn && frames.len() == kernel_frames + 1;
            frames.extend((!is_whole && !innermost_only).then(|| Frame::marker(Frame::TRUNCATED)));
        }
        frames.into()
    }

    fn name_late(&mut self, frame: &Frame) -> Option<Frame> {
        self.native.name_late(frame)
    }

    fn kernel_symbol(&self, address: u64) -> Result<Option<String>, &'static str> {
        self.kernel.function_at(address)
    }

    fn blocked(&mut self, thread: Thread, needs: StackNeeds, notes: &mut dyn Output) -> Frames {
        let blocked = Blocked::look(thread, needs, &mut self.peeker);
        for pid in self.peeker.take_given_up() {
            let cause = "its memory map is most likely locked";
            self.say(
                format!("blocked threads of process {pid} have no user stack: {cause}"),
                notes,
            );
        }
        let Some(Blocked { kernel, user }) = blocked else { return Frames::default() };
        let mut frames = kernel.unwrap_or_else(|error| {
            self.say(format!("blocked threads have no kernel stack: {error}"), notes);
            Vec::new()
        });
        if let Some(mut user) = user {
            let code = self.code_of_blocked(thread, user.registers.ip());
            self.runtimes.iter_mut().for_each(|runtime| runtime.read_parked(&mut user, &code));
            let walk = Walk::new(&user, &code, Some(host::now()), needs.lines);
            if !self.unwind(walk, MAX_DEPTH, &mut frames, notes) {
                frames.push(Frame::marker(Frame::TRUNCATED));
            }
        }
        frames.into()
    }
}

impl Namer {
    /// For a thread that is about to take the rounds of a live source.
    #[doc(hidden)]
    pub fn for_live(needs: StackNeeds) -> Self {
        Self {
            peeker: if needs.user { Peeker::started() } else { Peeker::default() },
            ..Self::default()
        }
    }

    /// A process's maps grow with its threads, so reading them for each thread can take seconds.
    fn code_of_blocked(&mut self, thread: Thread, address: u64) -> CodeMap {
        if let Some((read_at, code)) = self.recent_maps.get(&thread.pid)
            && host::now() < *read_at + MAP_LIFETIME
            && code.find(address).is_some()
        {
            return code.clone();
        }
        let spaces = self.spaces.get_or_insert_with(|| Spaces::new(&Scope::System, None));
        let code = spaces.current_code(thread.pid, thread.tid);
        self.recent_maps.put(thread.pid, (host::now(), code.clone()));
        code
    }

    /// Returns whether it reached the thread's outermost frame.
    pub(super) fn unwind(
        &mut self,
        mut walk: Walk,
        depth: usize,
        frames: &mut Vec<Frame>,
        notes: &mut dyn Output,
    ) -> bool {
        let (mut registers, code) = (walk.user.registers, walk.code);
        let (mut was_interrupted, mut chain_has_ended) = (true, false);
        let mut sure_frames = None;
        for level in 0..depth {
            let address = registers.ip().wrapping_sub(u64::from(!was_interrupted));
            let Some(mapping) = code.find(address) else {
                // Further out, it is more likely a wrong turn than code that we missed.
                walk.frames.extend((level == 0).then(unknown));
                break;
            };
            let place = Place { registers, was_interrupted, mapping };
            (registers, was_interrupted) = match self.step(&place, chain_has_ended, &mut walk) {
                Step::Caller(caller) if caller.sp() >= registers.sp() => (caller, false),
                Step::Interrupted(interrupted) => (interrupted, true),
                Step::Caller(_) | Step::Lost => break,
                Step::Outermost => {
                    walk.is_whole = true;
                    break;
                }
            };
            if registers.is_doubtful {
                sure_frames.get_or_insert(walk.frames.len());
            }
            chain_has_ended = place.registers.get(Host::FRAME_POINTER) != Some(0)
                && registers.get(Host::FRAME_POINTER) == Some(0);
        }
        // A wrong guess does not lead to the thread's start, though its first frame may look like that.
        if let Some(sure) =
            sure_frames.filter(|sure| !walk.is_whole || walk.frames.len() < sure + 2)
        {
            walk.frames.truncate(sure);
            walk.is_whole = false;
        }
        self.finish(walk, depth, frames, notes)
    }

    /// Names addresses that were found by frame pointers. Returns whether all were in code.
    pub(super) fn follow(
        &mut self,
        addresses: &[u64],
        mut walk: Walk,
        frames: &mut Vec<Frame>,
        notes: &mut dyn Output,
    ) -> bool {
        let code = walk.code;
        walk.is_whole = true;
        for (level, address) in
            addresses.iter().enumerate().take_while(|(level, at)| *level == 0 || **at != 0)
        {
            let Some(mapping) = code.find(address - u64::from(level > 0)) else {
                walk.frames.extend((level == 0).then(unknown));
                walk.is_whole = addresses.len() == 1;
                break;
            };
            let registers = Registers::at(*address, 0);
            self.step(&Place { registers, was_interrupted: level == 0, mapping }, false, &mut walk);
        }
        self.finish(walk, MAX_DEPTH, frames, notes)
    }

    fn step(&mut self, place: &Place, chain_has_ended: bool, walk: &mut Walk) -> Step {
        let claimed = self.runtimes.iter_mut().find_map(|runtime| runtime.step(place, walk));
        claimed.unwrap_or_else(|| self.native.step(place, chain_has_ended, walk))
    }

    fn finish(
        &mut self,
        mut walk: Walk,
        depth: usize,
        frames: &mut Vec<Frame>,
        notes: &mut dyn Output,
    ) -> bool {
        self.runtimes.iter_mut().for_each(|runtime| runtime.finish(&mut walk));
        if walk.frames.is_empty() {
            walk.frames.push(unknown());
        }
        let is_whole = walk.is_whole && walk.frames.len() <= depth;
        frames.extend(walk.frames.into_iter().take(depth).map(|placed| placed.frame));
        walk.notes.into_iter().for_each(|note| self.say(note, notes));
        is_whole
    }

    pub(super) fn say(&mut self, note: String, notes: &mut dyn Output) {
        if self.said.len() < MAX_NOTES && self.said.insert(note.clone()) {
            let more =
                if self.said.len() == MAX_NOTES { "; no more such notes follow" } else { "" };
            notes.report(Report::Note(note + more));
        }
    }
}

fn unknown() -> Placed {
    Placed { frame: Frame::marker(UNKNOWN), sp: 0, file: 0 }
}
