//! The state machine of one thread.
//!
//! Every event ends what the thread was doing and starts something else. What ended is a whole
//! stay only if its start was seen, no gap touches it, and the event is one that can end it.
//! Anything else is unknown time, never a guess.
//!
//! A gap on one CPU leaves the threads that are running on the others alone, since their next
//! event is on their own CPU. Any other thread could have been woken and run there unseen.

use prof_core::sched::{Found, Left, Reason};
use prof_core::summing::Sum;
use prof_core::{Cpu, Gap, GapCause, Nanos, State};

/// When the latest gaps ended.
#[derive(Clone, Debug, Default)]
pub(super) struct GapEnds {
    latest: Nanos,
    for_waiting: Nanos,
    on_every_cpu: Nanos,
    by_cpu: Vec<Nanos>,
}

impl GapEnds {
    pub(super) fn add(&mut self, gap: &Gap) {
        if matches!(gap.cause, GapCause::Stacks | GapCause::Traced | GapCause::Stopped) {
            return;
        }
        let until = gap.end + Nanos(1);
        self.latest = self.latest.max(until);
        if gap.cause.hides_threads() {
            self.for_waiting = self.for_waiting.max(until);
        }
        let reach = match gap.cpu {
            Some(cpu) => {
                self.by_cpu.resize(self.by_cpu.len().max(cpu.index() + 1), Nanos(0));
                &mut self.by_cpu[cpu.index()]
            }
            None => &mut self.on_every_cpu,
        };
        *reach = until.max(*reach);
    }

    /// Whether a gap is why nothing is known of the stretch.
    pub(super) fn hides(&self, ended: &Ended) -> bool {
        ended.state.or(ended.part).or(ended.unfinished).is_none() && ended.start < self.latest
    }

    #[inline]
    fn touches(&self, track: &Track) -> bool {
        track.confirmed < self.latest && track.confirmed < self.reach_for(track)
    }

    #[cold]
    fn reach_for(&self, track: &Track) -> Nanos {
        if track.state != Some(State::Running) {
            return self.for_waiting;
        }
        self.on_every_cpu.max(self.by_cpu.get(track.cpu.index()).copied().unwrap_or_default())
    }
}

/// What a thread is doing, as far as is known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Track {
    since: Nanos,
    /// The latest time at which `state` was known to hold.
    confirmed: Nanos,
    state: Option<State>,
    reason: Reason,
    /// False if the state comes from a census.
    start_seen: bool,
    /// Whether it is in a burst of which the source has only sums.
    is_summed: bool,
    /// Where it runs, or last ran.
    cpu: Cpu,
}

/// The stretch that an event ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ended {
    /// `None` for unknown time.
    pub(super) state: Option<State>,
    /// The state of a stay that no gap touched, but whose end never came.
    pub(super) unfinished: Option<State>,
    /// The state, if that is known though the start or the end is not.
    pub(super) part: Option<State>,
    pub(super) reason: Reason,
    pub(super) start: Nanos,
    /// The CPU that it ran on, waited for, or left to block.
    pub(super) cpu: Cpu,
}

impl Ended {
    #[inline]
    fn valid_if(self, possible: bool) -> Self {
        if possible {
            self
        } else {
            Self { state: None, unfinished: self.state, part: None, ..self }
        }
    }
}

/// A stay that is still going on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Open {
    pub(super) state: State,
    pub(super) reason: Reason,
    pub(super) start: Nanos,
    pub(super) at_least: bool,
    pub(super) cpu: Cpu,
}

impl Track {
    pub(super) fn new(now: Nanos, cpu: Cpu) -> Self {
        Self {
            since: now,
            confirmed: now,
            state: None,
            reason: Reason::None,
            start_seen: false,
            is_summed: false,
            cpu,
        }
    }

    /// One that a source has kept.
    pub(super) fn of(Open { state, reason, start, at_least, cpu }: Open) -> Self {
        Self { state: Some(state), reason, start_seen: !at_least, ..Self::new(start, cpu) }
    }

    pub(super) fn forget(&mut self) {
        self.state = None;
    }

    #[inline]
    pub(super) fn switch_in(&mut self, now: Nanos, cpu: Cpu, blind: &GapEnds) -> Ended {
        let known = self.known(blind);
        if known == Some(State::RunDelay) {
            self.cpu = cpu;
        }
        self.begin(known, State::Running, now, cpu).valid_if(known != Some(State::Running))
    }

    #[inline]
    pub(super) fn switch_out(
        &mut self,
        now: Nanos,
        cpu: Cpu,
        left: Left,
        blind: &GapEnds,
    ) -> Ended {
        let was_running_here = self.state == Some(State::Running) && self.cpu == cpu;
        let ended = self.begin(self.known(blind), left.state, now, cpu);
        self.reason = left.reason;
        ended.valid_if(was_running_here)
    }

    #[inline]
    pub(super) fn wakeup(&mut self, now: Nanos, blind: &GapEnds) -> Option<Ended> {
        // A census may have looked after this wakeup, so its word that the thread was already
        // runnable does not count.
        let known = self.known(blind);
        let is_runnable = known.is_some_and(State::is_runnable);
        (!is_runnable || !self.start_seen)
            .then(|| self.begin(known.filter(|_| !is_runnable), State::RunDelay, now, self.cpu))
    }

    pub(super) fn throttled(&mut self) {
        if self.state == Some(State::RunDelay) {
            self.reason = Reason::Quota;
        }
    }

    /// Events are exact and a census is not, so it only fills in what events have not told.
    pub(super) fn found(
        &mut self,
        now: Nanos,
        cpu: Cpu,
        found: Found,
        blind: &GapEnds,
    ) -> Option<Ended> {
        if self.is_summed || self.open(blind).is_some() {
            return None;
        }
        if found.unmoved && !self.start_seen && self.state == Some(found.state) {
            self.confirmed = now;
            return None;
        }
        let ended = self.begin(None, found.state, now, cpu);
        (self.start_seen, self.reason) = (false, found.reason);
        Some(ended)
    }

    /// Returns what came before, which is no whole stay.
    pub(super) fn sum(&mut self, now: Nanos, cpu: Cpu, sum: Sum, blind: &GapEnds) -> Ended {
        let ended = self.rest(blind);
        self.begin(None, sum.state, now, cpu);
        self.is_summed = sum.count > 0;
        (self.state, self.reason) = (self.state.filter(|_| !self.is_summed), sum.reason);
        ended
    }

    /// What is left when the thread leaves the scope.
    pub(super) fn rest(&self, blind: &GapEnds) -> Ended {
        let part = self.known(blind).filter(|state| *state != State::Dead);
        Ended {
            state: None,
            unfinished: None,
            part,
            reason: self.reason,
            start: self.since,
            cpu: self.cpu,
        }
    }

    pub(super) fn open(&self, blind: &GapEnds) -> Option<Open> {
        let state = self.known(blind)?;
        Some(Open {
            state,
            reason: self.reason,
            start: self.since,
            at_least: !self.start_seen,
            cpu: self.cpu,
        })
    }

    #[inline]
    fn known(&self, blind: &GapEnds) -> Option<State> {
        self.state.filter(|_| !blind.touches(self))
    }

    #[inline]
    fn begin(&mut self, ended: Option<State>, state: State, now: Nanos, cpu: Cpu) -> Ended {
        let (whole, part) = if self.start_seen { (ended, None) } else { (None, ended) };
        let ended = Ended {
            state: whole,
            unfinished: None,
            part,
            reason: self.reason,
            start: self.since,
            cpu: self.cpu,
        };
        *self = Self {
            since: now,
            confirmed: now,
            state: Some(state),
            reason: Reason::None,
            start_seen: true,
            is_summed: false,
            cpu,
        };
        ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use State::*;

    const HERE: Cpu = Cpu(0);
    const THERE: Cpu = Cpu(1);

    fn after_gap(cpu: Option<Cpu>, start: u64, end: u64) -> GapEnds {
        let mut blind = GapEnds::default();
        let cause = GapCause::Overflow;
        blind.add(&Gap { cpu, events: 1, start: Nanos(start), end: Nanos(end), cause });
        blind
    }

    fn left(state: State) -> Left {
        Left { state, reason: Reason::None }
    }

    fn running_since(time: u64) -> Track {
        let mut track = Track::new(Nanos(0), HERE);
        track.switch_in(Nanos(time), HERE, &GapEnds::default());
        track
    }

    fn asleep_since(time: u64) -> Track {
        let mut track = running_since(0);
        track.switch_out(Nanos(time), HERE, left(Sleeping), &GapEnds::default());
        track
    }

    fn stay(state: State, start: u64, cpu: Cpu) -> Ended {
        Ended {
            state: Some(state),
            unfinished: None,
            part: None,
            reason: Reason::None,
            start: Nanos(start),
            cpu,
        }
    }

    #[test]
    fn a_cycle_gives_three_stays_each_on_its_cpu() {
        let (mut track, clear) = (running_since(10), GapEnds::default());
        assert_eq!(
            track.switch_out(Nanos(20), HERE, left(Sleeping), &clear),
            stay(Running, 10, HERE)
        );
        assert_eq!(track.wakeup(Nanos(50), &clear), Some(stay(Sleeping, 20, HERE)));
        assert_eq!(track.switch_in(Nanos(55), THERE, &clear), stay(RunDelay, 50, THERE));
    }

    #[test]
    fn a_wakeup_changes_nothing_for_a_runnable_thread() {
        let (mut track, clear) = (running_since(10), GapEnds::default());
        assert_eq!(track.wakeup(Nanos(15), &clear), None);
        assert_eq!(
            track.switch_out(Nanos(20), HERE, left(RunDelay), &clear),
            stay(Running, 10, HERE)
        );
        assert_eq!(track.wakeup(Nanos(25), &clear), None);
        assert_eq!(track.switch_in(Nanos(30), HERE, &clear), stay(RunDelay, 20, HERE));
    }

    #[test]
    fn a_sleep_with_no_wakeup_ends_at_switch_in() {
        let ended = asleep_since(20).switch_in(Nanos(30), THERE, &GapEnds::default());
        assert_eq!(ended, stay(Sleeping, 20, HERE));
    }

    #[test]
    fn an_impossible_step_is_unknown_time() {
        let clear = GapEnds::default();
        assert_eq!(running_since(10).switch_in(Nanos(20), HERE, &clear).state, None);
        assert_eq!(
            running_since(10).switch_out(Nanos(20), THERE, left(Sleeping), &clear).state,
            None
        );
        assert_eq!(
            asleep_since(10).switch_out(Nanos(20), HERE, left(Sleeping), &clear).state,
            None
        );
    }

    #[test]
    fn a_gap_spares_only_threads_running_elsewhere() {
        let out =
            |blind| running_since(10).switch_out(Nanos(50), HERE, left(Sleeping), &blind).state;
        assert_eq!(out(after_gap(Some(THERE), 20, 30)), Some(Running));
        assert_eq!(out(after_gap(Some(HERE), 20, 30)), None);
        assert_eq!(out(after_gap(None, 20, 30)), None);

        let blind = after_gap(Some(THERE), 20, 30);
        let woken = |since| asleep_since(since).wakeup(Nanos(50), &blind).unwrap().state;
        assert_eq!(
            [woken(10), woken(25), woken(30), woken(31)],
            [None, None, None, Some(Sleeping)]
        );
    }

    #[test]
    fn a_census_opens_a_stay_that_never_counts() {
        let (mut track, clear) = (Track::new(Nanos(5), HERE), GapEnds::default());
        track.found(
            Nanos(5),
            HERE,
            Found { state: Stopped, unmoved: false, reason: Reason::Stopped },
            &clear,
        );
        let open = Open {
            state: Stopped,
            reason: Reason::Stopped,
            start: Nanos(5),
            at_least: true,
            cpu: HERE,
        };
        assert_eq!(track.open(&clear), Some(open));
        let ended = track.wakeup(Nanos(9), &clear).unwrap();
        assert_eq!((ended.state, ended.part), (None, Some(Stopped)));
    }

    #[test]
    fn a_hung_thread_keeps_its_age_through_a_gap_if_it_never_ran() {
        for (unmoved, start) in [(true, 5), (false, 40)] {
            let mut track = Track::new(Nanos(5), HERE);
            let found = Found { state: Uninterruptible, unmoved, reason: Reason::Disk };
            track.found(Nanos(5), HERE, found, &GapEnds::default());
            let blind = after_gap(Some(THERE), 20, 30);
            assert_eq!(track.open(&blind), None);
            track.found(Nanos(40), HERE, found, &blind);
            assert_eq!(track.open(&blind).unwrap().start, Nanos(start));
        }
    }
}
