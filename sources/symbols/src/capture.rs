//! Stacks as the kernel gives them, and the step that joins each with its map of code.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use prof_core::source::{Record, RecordData, TaskKey};
use prof_core::stack::{Moment, Stack, StackNeeds};
use prof_core::{Cpu, Gap, GapCause, Nanos, Tid};
use prof_kernel::Scope;
use prof_kernel::peek::Peeker;

use crate::arch;
use crate::runtimes::{self, python};
use crate::spaces::{Change, CodeMap, Spaces};
use crate::user_stack::UserStack;
use crate::walk::Runtime;

/// Captures that wait for the engine, or for their thread to wake, take at most this much.
const MAX_BYTES_HELD: usize = 256 << 20;

/// A stack as a backend took it.
pub struct Capture {
    pub time: Nanos,
    pub cpu: Cpu,
    /// The thread that it belongs with, which for a waker's stack is the one woken.
    pub subject: TaskKey,
    pub moment: Moment,
    pub in_interrupt: bool,
    /// For a sample, the cycles or nanoseconds since the one before. Otherwise 0.
    pub period: u64,
    /// Addresses, innermost first.
    pub kernel: Vec<u64>,
    pub user: Option<UserStack>,
}

impl Capture {
    pub const KERNEL_FRAMES: usize = 64;

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.kernel)
            + self.user.as_ref().map_or(0, UserStack::bytes)
    }
}

/// What a live [`Stack`] holds.
pub(super) struct Located {
    pub(super) capture: Capture,
    pub(super) code: CodeMap,
    pub(super) innermost_only: bool,
    pub(super) with_lines: bool,
    bytes_held: Arc<AtomicUsize>,
}

impl Drop for Located {
    fn drop(&mut self) {
        self.bytes_held.fetch_sub(self.capture.bytes(), Relaxed);
    }
}

/// Keeps each process's map of code up to date, and joins each capture with the map of its moment.
pub struct Locator {
    needs: StackNeeds,
    /// Absent if no user frames are wanted.
    spaces: Option<Spaces>,
    changes: Vec<(Nanos, Change)>,
    runtimes: Vec<Box<dyn Runtime>>,
    pythons: Option<python::Finder>,
    bytes_held: Arc<AtomicUsize>,
}

impl Locator {
    /// Fails if this machine's stacks cannot be unwound as `needs` asks.
    pub fn check(needs: StackNeeds) -> Result<()> {
        ensure!(
            arch::CAN_UNWIND || !needs.user,
            "user stacks need x86-64 or arm64; add --no-user-callchain"
        );
        Ok(())
    }

    /// Only the processes that may be in `scope` get user frames. `pythons` is told of each
    /// interpreter among them.
    pub fn new(scope: &Scope, needs: StackNeeds, pythons: Option<python::Finder>) -> Self {
        let pythons = pythons.filter(|_| needs.user);
        let mut spaces = needs.user.then(|| Spaces::new(scope, Some(Peeker::default())));
        if let Some(spaces) = spaces.as_mut().filter(|_| pythons.is_some()) {
            spaces.list_new_code();
            // Any other process is looked at only after its first stack.
            for pid in spaces.takes_anyone().then(python::likely_processes).into_iter().flatten() {
                spaces.code(pid, Tid(pid.0));
            }
        }
        let (changes, bytes_held) = Default::default();
        let mut locator =
            Self { needs, spaces, changes, runtimes: runtimes::all(), pythons, bytes_held };
        locator.look_at_new_code();
        locator
    }

    fn look_at_new_code(&mut self) {
        if let Some((spaces, pythons)) = self.spaces.as_mut().zip(self.pythons.as_mut()) {
            spaces
                .take_new_code()
                .for_each(|(pid, mapping, is_program)| pythons.look_at(pid, &mapping, is_program));
            pythons.tell_of_found();
        }
    }

    /// Where to add changes to the maps, in any order.
    pub fn changes(&mut self) -> &mut Vec<(Nanos, Change)> {
        &mut self.changes
    }

    /// Moves the captures up to `now` into `records`. `now` was read before they were drained,
    /// so every change of a map up to then is at hand too.
    pub fn pass_on(&mut self, captures: &mut Vec<Capture>, now: Nanos, records: &mut Vec<Record>) {
        self.changes.sort_by_key(|(time, _)| *time);
        captures.sort_by_key(|capture| capture.time);
        let mut dropped: Option<Gap> = None;
        for mut capture in captures.drain(..captures.partition_point(|capture| capture.time <= now))
        {
            let Capture { time, cpu, subject, moment, period, .. } = capture;
            self.apply_changes(time);
            let code = match (&mut self.spaces, &capture.user) {
                (Some(spaces), Some(user))
                    if moment != Moment::Waking && !spaces.may_be_in_scope(user.pid) =>
                {
                    continue;
                }
                (Some(spaces), Some(user)) => spaces.code(user.pid, user.tid),
                _ => {
                    capture.user = None;
                    CodeMap::default()
                }
            };
            if self.bytes_held.load(Relaxed) > MAX_BYTES_HELD {
                let gap = dropped.get_or_insert(Gap {
                    cpu: None,
                    events: 0,
                    start: time,
                    end: time,
                    cause: GapCause::Stacks,
                });
                (gap.events, gap.end) = (gap.events + 1, time);
                continue;
            }
            if let Some(user) = capture.user.as_mut().filter(|user| user.is_parked) {
                self.runtimes.iter_mut().for_each(|runtime| runtime.read_parked(user, &code));
            }
            self.bytes_held.fetch_add(capture.bytes(), Relaxed);
            let innermost_only = moment == Moment::Sampled
                && self.needs.sampling.is_some_and(|sampling| !sampling.callers);
            let stack = Stack::new(Located {
                capture,
                code,
                innermost_only,
                with_lines: self.needs.lines,
                bytes_held: self.bytes_held.clone(),
            })
            .with_period(period);
            records.push(Record::new(
                time,
                cpu,
                RecordData::Stack(subject, moment, Box::new(stack)),
            ));
        }
        self.apply_changes(now);
        self.look_at_new_code();
        records.extend(dropped.map(Record::gap));
        records.extend(self.spaces.iter_mut().flat_map(|spaces| spaces.take_notes(now)));
    }

    fn apply_changes(&mut self, until: Nanos) {
        let due = self.changes.partition_point(|(time, _)| *time <= until);
        if let Some(spaces) = &mut self.spaces {
            self.changes.drain(..due).for_each(|(time, change)| spaces.apply(time, change));
        }
    }
}
