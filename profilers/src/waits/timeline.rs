//! One thread's past: its stays, how each ended, and its samples and marks.

use std::collections::VecDeque;

use prof_core::identity::Identity;
use prof_core::sched::{Reason, WakerKind};
use prof_core::{Cpu, Nanos, State, Window};

use super::loops::Away;
use super::marks::Mark;
use super::objects::Clue;
use super::queues::{QueueId, Release};
use super::search::search_back;
use super::stacks::StackKey;
use super::sums::{Samples, Summed};

/// A request makes no more calls to other servers than this, as far as its marks are searched.
const MAX_MARKS_BETWEEN: usize = 64;

/// The state of a thread before it first became runnable.
pub(crate) const UNBORN: State = State::Dead;

/// A handle on a thread's time in scope, or outside it, that is never given to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TimelineId {
    pub(super) slot: u32,
    pub(super) generation: u32,
}

/// A stay, or what was seen of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PastStay {
    pub(crate) start: Nanos,
    pub(crate) end: Nanos,
    pub(crate) state: State,
    pub(crate) reason: Reason,
    pub(crate) cpu: Cpu,
    pub(crate) stack: StackKey,
    pub(crate) ending: Ending,
    pub(crate) clue: Clue,
    /// The lock's releases, if there was any other during the wait than the one that ended it.
    pub(crate) queue: QueueId,
    pub(crate) away: Away,
    /// Whether the thread answered a request right afterwards.
    pub(crate) led_to_answer: bool,
}

impl PastStay {
    #[inline]
    pub(crate) fn new(
        span: Window,
        state: State,
        reason: Reason,
        cpu: Cpu,
        ending: Ending,
    ) -> Self {
        let (Window { start, end }, stack) = (span, StackKey::NONE);
        let (clue, queue, away, led_to_answer) = Default::default();
        Self { start, end, state, reason, cpu, stack, ending, clue, queue, away, led_to_answer }
    }

    #[inline]
    pub(crate) fn is_sum(&self) -> bool {
        matches!(self.ending, Ending::Summed(_))
    }
}

/// A thread's latest wait that had a stack and a waker, which its own wakeups may pass on.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub(crate) start: Nanos,
    pub(crate) stack: StackKey,
    pub(crate) release: Release,
    pub(crate) line: QueueId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The stay goes on, or its end was not seen.
    Open,
    /// Anything but a thread that we can name.
    By(WakerKind),
    WokenBy(TimelineId),
    /// It timed out and was begun again at once, and this thread woke the last attempt.
    RetriedUntil(TimelineId),
    /// This thread has the lock, and the stay goes on or has timed out.
    HeldBy(TimelineId),
    /// The stay is a goroutine's, which this thread was running.
    OnThread(TimelineId),
    /// It stands for several short stays, whose real places are not known.
    Summed(Summed),
}

impl Ending {
    pub(crate) fn waker(self) -> Option<TimelineId> {
        match self {
            Self::WokenBy(waker) | Self::RetriedUntil(waker) | Self::HeldBy(waker) => Some(waker),
            Self::Open | Self::By(_) | Self::OnThread(_) | Self::Summed(_) => None,
        }
    }
}

/// How much is seen of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sight {
    InScope,
    /// It is outside the scope, but has been watched since it first had to do with a thread inside.
    Followed,
    /// The same, and its earlier time has been filled in from the CPUs' switches.
    FilledIn,
    /// Only its name.
    Outside,
}

pub(crate) struct Timeline {
    pub(super) generation: u32,
    pub(crate) thread: Identity,
    /// When it came into sight.
    pub(crate) entered: Nanos,
    /// When it last woke a thread in scope.
    pub(crate) last_woke: Nanos,
    pub(crate) sight: Sight,
    pub(crate) turn: Option<Turn>,
    pub(crate) stays: VecDeque<PastStay>,
    /// Stays up to this time have been dropped.
    pub(crate) forgotten_until: Nanos,
    /// Its state after the last of `stays`, and since when.
    pub(crate) open: Option<(State, Nanos)>,
    pub(crate) samples: VecDeque<(Nanos, StackKey)>,
    pub(super) sampled_waits: Samples,
    /// They count as stays towards the limits.
    pub(super) marks: VecDeque<(Nanos, Mark)>,
    pub(crate) left_at: Option<Nanos>,
    pub(crate) has_exited: bool,
}

impl Timeline {
    /// The stays that overlap `span`, the open one last if no gap can have touched it.
    #[inline]
    pub(crate) fn during(
        &self,
        span: Window,
        blind_until: Nanos,
    ) -> impl DoubleEndedIterator<Item = PastStay> + Clone {
        let last = self.first_ending_after(span.end, self.stays.len());
        let first = self.first_ending_after(span.start, last);
        let open = self.open.filter(|(_, since)| *since >= blind_until);
        let open = open.map(|(state, start)| {
            let span = Window { start, end: self.left_at.unwrap_or(Nanos::NEVER) };
            let cpu = self.stays.back().map_or(Cpu(0), |last| last.cpu);
            PastStay::new(span, state, Reason::None, cpu, Ending::Open)
        });
        let closed = self.stays.range(first..self.stays.len().min(last + 1)).copied();
        closed.chain(open).filter(move |past| past.start < span.end && past.end > span.start)
    }

    /// No stay is reported for the run in which a thread is first followed. If this is in that run, it lasted until `end`.
    #[inline]
    pub(super) fn prolong_first_run(&mut self, end: Nanos, blind_until: Nanos) -> bool {
        let is_open = |last: &&mut PastStay| {
            last.state == State::Running && last.end >= blind_until && last.start < end
        };
        self.open.is_none()
            && self.stays.back_mut().filter(is_open).map(|last| last.end = end).is_some()
    }

    /// It is at `limit` or before.
    #[inline]
    fn first_ending_after(&self, time: Nanos, limit: usize) -> usize {
        search_back(limit, |index| self.stays[index].end <= time)
    }

    pub(crate) fn stay_starting_at(&self, start: Nanos) -> Option<&PastStay> {
        self.stays.get(self.first_ending_after(start, self.stays.len()))
    }

    /// The sampled wait that stands for a sum, and the moment at which it was sampled.
    pub(super) fn sample_of(&self, sum: &PastStay) -> Option<(&PastStay, Nanos)> {
        let Ending::Summed(summed) = sum.ending else { return None };
        let moments = [summed.sample(sum.start), self.sampled_waits.latest(sum.state, sum.reason)];
        moments.into_iter().flatten().find_map(|moment| {
            let is_like =
                |one: &&PastStay| one.start <= moment && one.state == sum.state && !one.is_sum();
            Some((self.stay_starting_at(moment).filter(is_like)?, moment))
        })
    }

    pub(crate) fn samples_during(&self, span: Window) -> impl Iterator<Item = StackKey> {
        let first = self.samples.partition_point(|(time, _)| *time < span.start);
        let within = self.samples.range(first..).take_while(move |(time, _)| *time < span.end);
        within.map(|(_, stack)| *stack)
    }

    /// Both ends belong to `span`.
    pub(super) fn marks_during(
        &self,
        span: Window,
    ) -> impl DoubleEndedIterator<Item = &(Nanos, Mark)> {
        let end = search_back(self.marks.len(), |index| self.marks[index].0 <= span.end);
        self.marks.range(search_back(end, |index| self.marks[index].0 < span.start)..end)
    }

    pub(super) fn latest_client_mark(&self, time: Nanos) -> Option<&Mark> {
        let end = search_back(self.marks.len(), |index| self.marks[index].0 <= time);
        let marks = self.marks.range(..end).rev().take(MAX_MARKS_BETWEEN);
        marks.map(|(_, mark)| mark).find(|mark| mark.client().is_some())
    }

    /// Returns how many stays and marks it has dropped.
    pub(super) fn keep_latest(&mut self, count: usize) -> usize {
        let marks = self.marks.drain(..self.marks.len().saturating_sub(count)).count();
        let excess = self.stays.len().saturating_sub(count);
        if let Some(last) = self.stays.drain(..excess).next_back() {
            self.forgotten_until = last.end;
        }
        excess + marks
    }
}
