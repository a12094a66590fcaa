//! What each thread has been doing lately, including threads that have exited.

use std::collections::VecDeque;

use prof_core::identity::{Identity, Serial};
use prof_core::sched::Reason;
use prof_core::{Cpu, Nanos, Pid, State, Window};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::marks::Mark;
use super::search::search_back;
use super::stacks::StackKey;
use super::sums::Samples;
use super::timeline::{Ending, PastStay, Sight, Timeline, TimelineId};

const MAX_EXITED: usize = 16_384;

/// How much is kept.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) stays: usize,
    pub(super) stays_per_thread: usize,
    pub(super) samples_per_thread: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { stays: 524_288, stays_per_thread: 65_536, samples_per_thread: 1_024 }
    }
}

pub(crate) struct History {
    timelines: Slab<Timeline>,
    by_serial: FxHashMap<Serial, TimelineId>,
    leaders: FxHashMap<Pid, TimelineId>,
    /// Those that have left the scope or were never in it, the earliest first.
    gone: VecDeque<TimelineId>,
    generation: u32,
    stays: usize,
    limits: Limits,
    max_per_thread: usize,
    /// The end of the latest gap that may have hidden a thread's events.
    pub(crate) blind_until: Nanos,
}

impl Default for History {
    fn default() -> Self {
        Self::new(Limits::default())
    }
}

impl History {
    pub(super) fn new(limits: Limits) -> Self {
        let (timelines, by_serial, gone, generation, stays, blind_until) = Default::default();
        let max_per_thread = limits.stays_per_thread;
        let leaders = FxHashMap::default();
        Self {
            timelines,
            by_serial,
            leaders,
            gone,
            generation,
            stays,
            limits,
            max_per_thread,
            blind_until,
        }
    }

    pub(super) fn limit_each_to(&mut self, stays: usize) {
        self.limits.stays_per_thread = self.limits.stays_per_thread.min(stays);
        self.shorten_each_to(self.max_per_thread.min(stays));
    }

    pub(super) fn add_sample(&mut self, id: TimelineId, time: Nanos, stack: StackKey) {
        let most = self.limits.samples_per_thread;
        let Some(Timeline { samples, .. }) = self.get_mut(id) else { return };
        if samples.len() >= most {
            samples.pop_front();
        }
        samples.push_back((time, stack));
    }

    #[inline]
    pub(crate) fn get(&self, id: TimelineId) -> Option<&Timeline> {
        self.timelines.get(id.slot as usize).filter(|timeline| timeline.generation == id.generation)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: TimelineId) -> Option<&mut Timeline> {
        self.timelines
            .get_mut(id.slot as usize)
            .filter(|timeline| timeline.generation == id.generation)
    }

    pub(crate) fn begin(&mut self, thread: Identity, now: Nanos, sight: Sight) -> TimelineId {
        self.generation = self.generation.wrapping_add(1);
        let (stays, forgotten_until, open, samples, left_at, has_exited) = Default::default();
        let generation = self.generation;
        let timeline = Timeline {
            generation,
            thread,
            entered: now,
            last_woke: Nanos(0),
            sight,
            turn: None,
            stays,
            forgotten_until,
            open,
            samples,
            sampled_waits: Samples::default(),
            marks: VecDeque::new(),
            left_at,
            has_exited,
        };
        let id = TimelineId { slot: self.timelines.insert(timeline) as u32, generation };
        self.by_serial.insert(thread.serial, id);
        self.leaders.extend(thread.is_leader().then_some((thread.pid, id)));
        id
    }

    /// The main thread of the process that this other thread is in.
    pub(super) fn leader_of(&self, thread: &Timeline) -> Option<&Timeline> {
        let id = self.leaders.get(&thread.thread.pid).filter(|_| !thread.thread.is_leader())?;
        self.get(*id).filter(|leader| leader.thread.process_serial == thread.thread.process_serial)
    }

    pub(crate) fn end(&mut self, id: TimelineId, now: Nanos, has_exited: bool) {
        if let Some(timeline) = self.get_mut(id) {
            (timeline.left_at, timeline.has_exited) = (Some(now), has_exited);
            timeline.stays.shrink_to_fit();
        }
        self.add_gone(id);
    }

    /// Keeps up with renames, and with `exec` from a second thread.
    #[inline]
    pub(crate) fn update(&mut self, id: TimelineId, thread: Identity) {
        if let Some(timeline) = self.get_mut(id) {
            timeline.thread = thread;
        }
    }

    /// The waker of a wait that has just ended.
    #[inline]
    pub(crate) fn waker(&mut self, waker: Identity, now: Nanos) -> TimelineId {
        // A wakeup can take effect after its waker has exited.
        let is_current =
            |timeline: &&mut Timeline| timeline.left_at.is_none() || timeline.has_exited;
        if let Some(id) = self.by_serial.get(&waker.serial).copied()
            && let Some(timeline) = self.get_mut(id).filter(is_current)
        {
            (timeline.thread.thread, timeline.last_woke) = (waker.thread, now);
            return id;
        }
        let id = self.begin(waker, now, Sight::Outside);
        self.add_gone(id);
        id
    }

    /// Adds a stay, in place of a part of it that came earlier.
    #[inline]
    pub(crate) fn add(&mut self, id: TimelineId, past: PastStay, next_state: State) {
        let (most, blind_until) = (self.max_per_thread, self.blind_until);
        let Some(timeline) = self.get_mut(id) else { return };
        timeline.prolong_first_run(past.start, blind_until);
        let replaced = timeline.stays.pop_back_if(|last| last.end > past.start).is_some();
        // Dropping a few at once costs no more than dropping one.
        let dropped = if timeline.stays.len() >= most {
            timeline.keep_latest(most - 1 - most / 64)
        } else {
            0
        };
        timeline.stays.push_back(past);
        timeline.open = (next_state != State::Dead).then_some((next_state, past.end));
        self.stays = self.stays + 1 - dropped - usize::from(replaced);
        if self.stays > self.limits.stays {
            self.make_room();
        }
    }

    #[inline]
    pub(super) fn mark(&mut self, id: TimelineId, time: Nanos, mark: Mark) {
        let most = self.max_per_thread;
        let Some(timeline) = self.get_mut(id) else { return };
        let is_full = timeline.marks.len() >= most && timeline.marks.pop_front().is_some();
        timeline.marks.push_back((time, mark));
        self.stays += usize::from(!is_full);
        if self.stays > self.limits.stays {
            self.make_room();
        }
    }

    /// Fills in what was learned of a stay after it ended.
    pub(crate) fn amend(&mut self, id: TimelineId, past: PastStay) {
        let Some(timeline) = self.get_mut(id) else { return };
        let place =
            search_back(timeline.stays.len(), |index| timeline.stays[index].start < past.start);
        if let Some(kept) = timeline.stays.get_mut(place).filter(|kept| kept.start == past.start) {
            *kept = PastStay { led_to_answer: kept.led_to_answer, ..past };
        }
    }

    /// Takes the news that a thread has just woken another, and so is running.
    #[inline]
    pub(super) fn see_running(&mut self, id: TimelineId, now: Nanos, cpu: Cpu) {
        let blind_until = self.blind_until;
        let Some(timeline) = self.get_mut(id) else { return };
        if timeline.open.is_none()
            && timeline.left_at.is_none()
            && matches!(timeline.sight, Sight::Followed | Sight::FilledIn)
            && !timeline.prolong_first_run(now, blind_until)
        {
            let known = timeline.stays.back().map_or(timeline.entered, |last| last.end);
            let span = Window { start: known.max(blind_until), end: now };
            if span.start < span.end {
                timeline.stays.push_back(PastStay::new(
                    span,
                    State::Running,
                    Reason::None,
                    cpu,
                    Ending::Open,
                ));
                self.stays += 1;
            }
        }
    }

    /// Puts stays from before a thread was followed in front of its others.
    pub(crate) fn fill_in(&mut self, id: TimelineId, earlier: Vec<PastStay>) {
        let Some(timeline) = self.get_mut(id) else { return };
        timeline.sight = Sight::FilledIn;
        timeline.entered = earlier.first().map_or(timeline.entered, |first| first.start);
        earlier.iter().rev().for_each(|past| timeline.stays.push_front(*past));
        self.stays += earlier.len();
    }

    /// Frees half, from the threads that have gone and then from the longest histories.
    #[cold]
    fn make_room(&mut self) {
        while self.stays > self.limits.stays / 2 && self.gone.len() > MAX_EXITED / 16 {
            self.drop_earliest_gone();
        }
        self.max_per_thread = self.limits.stays_per_thread;
        while self.stays > self.limits.stays / 2 && self.max_per_thread > 1 {
            self.shorten_each_to(self.max_per_thread / 2);
        }
        self.max_per_thread = self.limits.stays_per_thread.min(2 * self.max_per_thread);
    }

    fn shorten_each_to(&mut self, stays: usize) {
        self.max_per_thread = stays;
        for (_, timeline) in &mut self.timelines {
            self.stays -= timeline.keep_latest(stays);
            timeline.stays.shrink_to(stays);
            timeline.marks.shrink_to(stays);
        }
    }

    fn add_gone(&mut self, id: TimelineId) {
        self.gone.push_back(id);
        if self.gone.len() > MAX_EXITED {
            self.drop_earliest_gone();
        }
    }

    fn drop_earliest_gone(&mut self) {
        if let Some(id) = self.gone.pop_front() {
            let timeline = self.timelines.remove(id.slot as usize);
            self.stays -= timeline.stays.len() + timeline.marks.len();
            if self.leaders.get(&timeline.thread.pid) == Some(&id) {
                self.leaders.remove(&timeline.thread.pid);
            }
            if self.by_serial.get(&timeline.thread.serial) == Some(&id) {
                self.by_serial.remove(&timeline.thread.serial);
            }
        }
    }
}
