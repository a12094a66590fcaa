//! The critical path of a launched command, worked out as it runs, so that it needs no history.
//!
//! Each thread has the path that led to what it is doing now. Its own stays extend that. When
//! another thread wakes it, it takes that one's path instead, since that is what it was held up
//! by. The command's own path, when it exits, is the critical one.

use std::rc::Rc;

use prof_core::identity::{Identity, Serial};
use prof_core::sched::Reason;
use prof_core::{Nanos, Pid, State, Window};
use rustc_hash::FxHashMap;

use super::timeline::UNBORN;

/// Beyond this many segments, all but the longest eighth are summed as one.
const MAX_SEGMENTS: usize = 2_048;
/// A process that is among this many latest segments gets no new one, so that taking turns adds none.
const RECENT_SEGMENTS: usize = 8;

const OWN_NAMES: [&str; 5] = ["running", "runqueue", "unknown", "unborn", "blocked"];
const ACTIVITIES: usize = OWN_NAMES.len() + Reason::NAMES.len() - 1;

/// What time on the path went to.
#[derive(Clone, Copy)]
pub(crate) struct Activity(usize);

impl Activity {
    const RUNNING: Self = Self(0);
    pub(crate) const UNKNOWN: Self = Self(2);

    pub(crate) fn of(state: State, reason: Reason) -> Self {
        match (state, reason) {
            (State::Running, _) => Self::RUNNING,
            (State::RunDelay, Reason::None) => Self(1),
            (UNBORN, _) => Self(3),
            _ => Self(OWN_NAMES.len() - 1 + reason as usize),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        OWN_NAMES.get(self.0).unwrap_or_else(|| &Reason::NAMES[self.0 + 1 - OWN_NAMES.len()])
    }
}

/// One process's time on a path.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    /// Its main thread, if that was on the path. All zeros for the sum of short segments.
    pub(crate) process: Identity,
    pub(crate) span: Window,
    times: [Nanos; ACTIVITIES],
    /// All threads' time in real blocking so far, at the start of the span and at its end.
    blocking: [Nanos; 2],
}

impl Segment {
    fn new(process: Identity, now: Nanos, blocking: Nanos) -> Self {
        let span = Window { start: now, end: now };
        Self { process, span, times: [Nanos(0); ACTIVITIES], blocking: [blocking; 2] }
    }

    pub(crate) fn is_of(&self, thread: &Identity) -> bool {
        self.process.process_serial == thread.process_serial
    }

    pub(crate) fn total(&self) -> Nanos {
        Nanos(self.times.iter().map(|time| time.0).sum())
    }

    /// How long threads were really blocked meanwhile.
    pub(crate) fn blocking(&self) -> Nanos {
        self.blocking[1] - self.blocking[0]
    }

    /// The longest first.
    pub(crate) fn activities(&self) -> Vec<(&'static str, Nanos)> {
        let all = self.times.iter().enumerate().filter(|(_, time)| time.0 > 0);
        let mut activities: Vec<_> =
            all.map(|(index, time)| (Activity(index).name(), *time)).collect();
        activities.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
        activities
    }

    fn absorb(&mut self, later: &Self) {
        self.times.iter_mut().zip(later.times).for_each(|(time, more)| *time += more);
        (self.span.end, self.blocking[1]) =
            (later.span.end.max(self.span.end), later.blocking[1].max(self.blocking[1]));
        if later.is_of(&self.process) && (later.process.is_leader() || !self.process.is_leader()) {
            self.process = later.process;
        }
    }
}

struct Link {
    segment: Segment,
    count: usize,
    before: Option<Rc<Link>>,
}

impl Drop for Link {
    /// Without recursion, since there can be thousands.
    fn drop(&mut self) {
        let mut next = self.before.take();
        while let Some(mut link) = next.and_then(Rc::into_inner) {
            next = link.before.take();
        }
    }
}

fn link(before: Option<Rc<Link>>, segment: Segment) -> Option<Rc<Link>> {
    Some(Rc::new(Link { segment, count: before.as_ref().map_or(1, |link| link.count + 1), before }))
}

#[derive(Clone)]
pub(crate) struct Path {
    before: Option<Rc<Link>>,
    latest: Segment,
}

impl Path {
    pub(crate) fn new(thread: Identity, now: Nanos) -> Self {
        Self { before: None, latest: Segment::new(thread, now, Nanos(0)) }
    }

    /// Adds what `span` has after the path's end. Time between the two is unknown.
    #[inline]
    pub(crate) fn extend(
        &mut self,
        thread: Identity,
        used: Activity,
        span: Window,
        blocking: Nanos,
    ) {
        let segment = &mut self.latest;
        segment.times[Activity::UNKNOWN.0] += span.start - segment.span.end;
        segment.times[used.0] += span.end - span.start.max(segment.span.end);
        (segment.span.end, segment.blocking[1]) = (span.end.max(segment.span.end), blocking);
        if thread.is_leader() || !segment.process.is_leader() || !segment.is_of(&thread) {
            segment.process = thread;
        }
    }

    /// The path of a thread that `waker`, whose path this is, has woken.
    #[inline]
    pub(crate) fn handed_to(
        &self,
        waker: Identity,
        woken: Identity,
        now: Nanos,
        blind_until: Nanos,
        blocking: Nanos,
    ) -> Self {
        let mut path = self.clone();
        let span = Window { start: self.latest.span.end, end: now };
        let used = if span.start < blind_until { Activity::UNKNOWN } else { Activity::RUNNING };
        path.extend(waker, used, span, blocking);
        if !path.latest.is_of(&woken) {
            let finished = std::mem::replace(&mut path.latest, Segment::new(woken, now, blocking));
            path.push(finished);
        }
        path
    }

    fn links(&self) -> impl Iterator<Item = &Link> {
        std::iter::successors(self.before.as_deref(), |link| link.before.as_deref())
    }

    fn push(&mut self, segment: Segment) {
        let is_same = |link: &Link| link.segment.is_of(&segment.process);
        let depth = self.links().take(RECENT_SEGMENTS).position(is_same);
        if let Some(depth) = depth {
            self.before = self.before.as_deref().and_then(|link| absorbed(link, depth, &segment));
            return;
        }
        self.before = link(self.before.take(), segment);
        if self.before.as_ref().is_some_and(|link| link.count > MAX_SEGMENTS) {
            let segments = by_process(self.links().map(|link| link.segment).collect());
            self.before = shortened(segments).into_iter().fold(None, link);
        }
    }

    /// A segment for each process, in the order in which they came onto the path.
    pub(crate) fn segments(&self) -> Vec<Segment> {
        by_process([self.latest].into_iter().chain(self.links().map(|link| link.segment)).collect())
    }
}

/// A copy of the links, in which the one at `depth` has `segment` added.
fn absorbed(from: &Link, depth: usize, segment: &Segment) -> Option<Rc<Link>> {
    let mut own = from.segment;
    let before = match depth.checked_sub(1) {
        Some(depth) => absorbed(from.before.as_deref()?, depth, segment),
        None => {
            own.absorb(segment);
            from.before.clone()
        }
    };
    link(before, own)
}

fn by_process(latest_first: Vec<Segment>) -> Vec<Segment> {
    let (mut segments, mut places) = (Vec::<Segment>::new(), FxHashMap::<Serial, usize>::default());
    for segment in latest_first.into_iter().rev() {
        let stack = *places.entry(segment.process.process_serial).or_insert(segments.len());
        match segments.get_mut(stack) {
            Some(earlier) => earlier.absorb(&segment),
            None => segments.push(segment),
        }
    }
    segments
}

fn shortened(mut segments: Vec<Segment>) -> Vec<Segment> {
    let mut rest = Segment::new(Identity::default(), segments[0].span.start, Nanos(0));
    segments
        .sort_by_key(|segment| (segment.process.pid == Pid(0), std::cmp::Reverse(segment.total())));
    segments
        .drain(segments.len().min(MAX_SEGMENTS / 8)..)
        .for_each(|segment| rest.absorb(&segment));
    segments.push(rest);
    segments.sort_by_key(|segment| segment.span.start);
    segments
}
