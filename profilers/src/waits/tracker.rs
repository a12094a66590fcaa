//! Takes the events of one thread that is in scope or followed.

use prof_core::identity::{Identity, NumberedWaker, Serial};
use prof_core::object::{ObjectKind, Role, WaitObject};
use prof_core::sched::{Found, Reason, Waker, WakerKind};
use prof_core::stack::{Frame, Stack, StackNeeds};
use prof_core::stay::Stay;
use prof_core::summing::Sum;
use prof_core::{Cpu, Event, Nanos, State, ThreadId, Tid, Window};

use super::attribution::Attribution;
use super::launch::Launch;
use super::objects::Clue;
use super::pending::PendingWait;
use super::settling::Settling;
use super::stacks::StackKey;
use super::stuck;
use super::sums::Sums;
use super::timeline::{Ending, PastStay, TimelineId, UNBORN};
use crate::throttles::Piece;

/// Shorter stretches are not worth filling in, or adding to a wait for a reply.
const NOTABLE: Nanos = Nanos::millis(10);

/// What the source has said of the wait that a thread is in.
#[derive(Clone)]
pub(super) struct Described {
    pub(super) at: Nanos,
    pub(super) fields: WaitObject,
    pub(super) clue: Clue,
    pub(super) stack: Option<Stack>,
}

pub(super) struct Tracker {
    id: ThreadId,
    pub(super) timeline: TimelineId,
    pub(super) is_in_scope: bool,
    /// When it came into sight.
    entered: Nanos,
    /// When a census last found it out of sight. A stay from then or before has no known start.
    found_at: Nanos,
    /// When its time in this window began.
    pub(super) since: Nanos,
    /// Its time on a CPU in this window.
    pub(super) run_time: Nanos,
    /// The end of its latest stay.
    reached: Nanos,
    /// Whether that was its birth. Another tool's trace shows an older thread first when it is woken.
    is_born: bool,
    /// Who last began to wake it. A stay names its waker by ids alone, which can be reused.
    waker: (Tid, Serial),
    /// Who started it, until its first stay.
    parent: Option<Ending>,
    /// Whether it would be the launched command if so.
    pub(super) is_first: bool,
    /// The CPU that it was last taken off while it could still run.
    preempted_on: Option<Cpu>,
    pub(super) described: Option<Described>,
    awaiting_stack: Option<PendingWait>,
    /// A wait that had not ended when it was last heard of.
    open: Option<PendingWait>,
    settling: Settling,
    sums: Sums,
}

impl Tracker {
    pub(super) fn new(id: ThreadId, timeline: TimelineId, now: Nanos, is_born: bool) -> Self {
        Self {
            id,
            timeline,
            is_in_scope: true,
            entered: now,
            found_at: now,
            since: now,
            run_time: Nanos(0),
            reached: now,
            is_born,
            waker: Default::default(),
            parent: None,
            is_first: false,
            preempted_on: None,
            described: None,
            awaiting_stack: None,
            open: None,
            settling: Settling::new(id, timeline),
            sums: Sums::default(),
        }
    }

    /// Returns whether this is the wakeup that a thread gets from its parent as it is born.
    #[inline]
    pub(super) fn waking(
        &mut self,
        now: Nanos,
        NumberedWaker { waker, serial }: NumberedWaker,
    ) -> bool {
        self.waker = (waker.thread.tid, serial);
        self.is_born && now == self.entered && waker.kind == WakerKind::Task
    }

    pub(super) fn born(&mut self, thread: Identity, parent: Waker, attribution: &mut Attribution) {
        self.is_born = false;
        self.parent = Some(self.ending(parent, self.entered, attribution));
        if self.is_first {
            attribution.launch = Some(Launch::new(thread, self.entered));
        }
        self.record_birth(thread, self.entered, attribution);
    }

    #[inline]
    fn ending(&self, waker: Waker, now: Nanos, attribution: &mut Attribution) -> Ending {
        match (waker.kind, waker.thread.tid) {
            (WakerKind::Task, Tid(0)) => Ending::By(WakerKind::Task),
            (WakerKind::Task, tid) if tid == self.waker.0 => Ending::WokenBy(
                attribution.history.waker(Identity::new(waker.thread, self.waker.1), now),
            ),
            (WakerKind::Task, _) => Ending::By(WakerKind::Unknown),
            (kind, _) => Ending::By(kind),
        }
    }

    fn record_birth(&self, thread: Identity, end: Nanos, attribution: &mut Attribution) {
        if let Some(ending) = self.parent {
            let span = Window { start: Nanos(0), end };
            let unborn = PastStay::new(span, UNBORN, Reason::None, Cpu(0), ending);
            self.record(thread, unborn, State::RunDelay, attribution);
        }
    }

    /// A thread can be a waker before any of its stays has ended.
    pub(super) fn found(&mut self, now: Nanos, found: Found, attribution: &mut Attribution) {
        let blind_until = attribution.history.blind_until;
        if let Some(timeline) = attribution.history.get_mut(self.timeline)
            && self.sums.current.is_none()
            && timeline.open.is_none_or(|(_, since)| since < blind_until)
        {
            if found.state == State::Running {
                timeline.prolong_first_run(now, blind_until);
            }
            (timeline.open, self.found_at) = (Some((found.state, now)), now);
        }
    }

    pub(super) fn describe(&mut self, mut described: Described) {
        // Only the first survey that finds a wait takes its stack.
        let earlier =
            self.described.take().filter(|earlier| earlier.clue.object == described.clue.object);
        described.stack = described.stack.or(earlier.and_then(|earlier| earlier.stack));
        self.described = Some(described);
    }

    /// It has sent data on a socket.
    pub(super) fn sent(&mut self, now: Nanos, is_answer: bool, attribution: &mut Attribution) {
        self.take_stack(&[], attribution);
        self.settling.sent(now, attribution);
        if let Some(timeline) = attribution.history.get_mut(self.timeline).filter(|_| is_answer) {
            // It may have been preempted a few times since its latest sleep.
            let recent = timeline.stays.iter_mut().rev().take(8);
            recent
                .filter(|past| !past.state.is_runnable())
                .take(1)
                .for_each(|past| past.led_to_answer = true);
        }
    }

    #[inline]
    pub(super) fn stay(
        &mut self,
        event: &Event,
        thread: Identity,
        stay: Stay,
        has_stacks: bool,
        attribution: &mut Attribution,
    ) {
        self.stay_at(StackKey::NONE, event, thread, stay, has_stacks, attribution);
    }

    /// Takes a run delay in pieces. A throttled one has its cgroup's path in place of a stack.
    pub(super) fn throttled(
        &mut self,
        event: &Event,
        thread: Identity,
        pieces: Vec<Piece>,
        attribution: &mut Attribution,
    ) {
        for (mut piece, cgroup) in pieces {
            let mut ending = *event;
            ending.time = piece.start + piece.duration;
            // What is earlier came as a part at a window's end.
            piece.start = piece.start.max(self.reached);
            if ending.time > piece.start {
                let stack = cgroup
                    .map_or(StackKey::NONE, |path| attribution.waits.add(&[Frame::marker(&*path)]));
                self.stay_at(stack, &ending, thread, piece, false, attribution);
            }
        }
    }

    #[inline]
    fn stay_at(
        &mut self,
        stack: StackKey,
        event: &Event,
        thread: Identity,
        stay: Stay,
        has_stacks: bool,
        attribution: &mut Attribution,
    ) {
        let Stay { start, state, next_state, reason, waker, .. } = stay;
        attribution.budget.earn();
        if self.sums.current.is_some() {
            // The end of its burst was lost.
            self.charge_sum(start, attribution);
            self.sums.current = None;
        }
        if state == State::Sleeping {
            *attribution.has_reasons.get_or_insert(false) |= reason != Reason::None;
        }
        attribution.history.update(self.timeline, thread);
        if self.parent.is_some() {
            // It becomes runnable a little after it is announced.
            if state == State::RunDelay {
                self.record_birth(thread, start, attribution);
            }
            self.parent = None;
        }
        let is_woken = !state.is_runnable() && next_state != state;
        let ending =
            if is_woken { self.ending(waker, event.time, attribution) } else { Ending::Open };
        let mut past =
            PastStay::new(Window { start, end: event.time }, state, reason, event.cpu, ending);
        past.stack = stack;
        // A thread is more often moved at the end of its run delay than at the start.
        past.cpu = self.preempted_on.filter(|_| state == State::RunDelay).unwrap_or(past.cpu);
        if next_state != state {
            self.preempted_on =
                (state == State::Running && next_state == State::RunDelay).then_some(event.cpu);
        }
        let mut from = start.max(std::mem::replace(&mut self.reached, event.time));
        if self.described.is_some() && next_state != state {
            self.take_description(&mut past, &mut from, attribution);
        }
        if let Some(waker) = ending.waker() {
            if event.time - start >= NOTABLE {
                attribution.fill_in(waker, event.time);
            }
            attribution.history.see_running(waker, event.time, event.cpu);
        }
        self.record(thread, past, next_state, attribution);
        let moment = attribution.pace.tick_of(event.time - Nanos(1));
        if start < moment && state != State::Running && next_state != state {
            let own = attribution.history.get_mut(self.timeline);
            own.into_iter()
                .for_each(|own| own.sampled_waits.offer(&past, moment, attribution.pace));
        }

        let wait = PendingWait {
            id: self.id,
            timeline: self.timeline,
            thread,
            past,
            from,
            is_in_scope: self.is_in_scope,
            at_least: start <= self.found_at,
        };
        self.give_up_open(attribution);
        match state {
            State::Running => {
                if attribution.explains_stay(&wait) {
                    self.run_time += event.time - from;
                }
                self.take_stack(&[], attribution);
                self.settling.ran(event.time - from, attribution);
                if attribution.is_whole {
                    attribution.post(wait);
                }
            }
            State::RunDelay => attribution.post(wait),
            _ if ending == Ending::Open => self.open = Some(wait),
            _ => {
                self.take_stack(&[], attribution);
                if has_stacks && StackNeeds::spans_tick(start, event.time) {
                    self.awaiting_stack = Some(wait);
                } else {
                    self.settling.take(wait, attribution);
                }
            }
        }
    }

    /// The whole of a sum goes into the history at once, so that chains can pass through it.
    pub(super) fn sum(
        &mut self,
        event: &Event,
        thread: Identity,
        sum: Sum,
        attribution: &mut Attribution,
    ) {
        attribution.begin_summing();
        attribution.budget.earn();
        self.take_stack(&[], attribution);
        self.give_up_open(attribution);
        self.charge_sum(event.time, attribution);
        (self.sums.current, self.described, self.parent) = (None, None, None);
        self.preempted_on = Some(event.cpu).filter(|_| sum.state == State::RunDelay);
        self.reached = self.reached.max(event.time);
        let Some(own) = attribution.history.get_mut(self.timeline) else { return };
        if sum.count == 0 {
            own.open = Some((sum.state, event.time));
            return;
        }
        let past = own.sampled_waits.stay_of(event, sum);
        attribution.history.add(self.timeline, past, State::Dead);
        self.sums.current = Some((thread, past));
    }

    /// Charges as much of its current sum as lies before `now`.
    fn charge_sum(&mut self, now: Nanos, attribution: &mut Attribution) {
        let Some((thread, past)) = self.sums.take_until(now) else { return };
        let (id, timeline, is_in_scope) = (self.id, self.timeline, self.is_in_scope);
        let wait = PendingWait {
            id,
            timeline,
            thread,
            past,
            from: past.start,
            is_in_scope,
            at_least: false,
        };
        self.add_to_launch(thread, &past, attribution);
        self.settling.sum(wait, attribution);
        if past.state == State::Running {
            if attribution.explains_stay(&wait) {
                self.run_time += past.end - past.start;
            }
        } else if let Some(own) =
            attribution.history.get(timeline).filter(|_| attribution.charges_sums())
        {
            self.sums.add(wait, &own.sampled_waits).for_each(|wait| attribution.post(wait));
        }
    }

    fn charge_all_sums(&mut self, now: Nanos, attribution: &mut Attribution) {
        self.charge_sum(now, attribution);
        self.sums.give_up(|wait| attribution.post(wait));
    }

    /// For a stay that has ended.
    fn take_description(
        &mut self,
        past: &mut PastStay,
        from: &mut Nanos,
        attribution: &mut Attribution,
    ) {
        let described = self.described.take().filter(|_| !past.state.is_runnable());
        let Some(Described { fields, clue, .. }) = described else { return };
        past.clue = clue;
        let is_lock = matches!(fields.kind, ObjectKind::Futex | ObjectKind::KernelLock);
        if let Some(waker) = past.ending.waker().filter(|_| is_lock) {
            attribution.queues.release_lock(fields.id, (past.end, waker));
        }
        // An event loop serves others while it awaits a reply, and so its last wait is only a part.
        let asked_at = fields.asked_at.max(self.since);
        let is_reply = past.reason == Reason::Poll && fields.role == Role::Reply;
        let is_long = fields.asked_at > Nanos(0) && asked_at + NOTABLE < past.end;
        if is_reply && is_long && !attribution.is_whole {
            *from = asked_at.min(*from);
        }
    }

    #[inline]
    fn record(
        &self,
        thread: Identity,
        past: PastStay,
        next_state: State,
        attribution: &mut Attribution,
    ) {
        attribution.history.add(self.timeline, past, next_state);
        self.add_to_launch(thread, &past, attribution);
    }

    #[inline]
    fn add_to_launch(&self, thread: Identity, past: &PastStay, attribution: &mut Attribution) {
        if let Some(launch) = attribution.launch.as_mut().filter(|_| self.is_in_scope) {
            launch.add(thread, past, &attribution.history);
        }
    }

    /// Whether it has a wait with this start that lacks its stack.
    pub(super) fn awaits_stack(&self, start: Nanos) -> bool {
        self.awaiting_stack.as_ref().is_some_and(|wait| wait.past.start == start)
    }

    #[inline]
    pub(super) fn take_stack(&mut self, frames: &[Frame], attribution: &mut Attribution) {
        if self.awaiting_stack.is_some()
            && let Some(mut wait) = self.awaiting_stack.take()
        {
            wait.past.stack =
                attribution.waits.of_wait(frames, wait.past.reason, wait.past.clue.role);
            self.settling.take(wait, attribution);
        }
    }

    /// The thread has moved on, or gone, without the end of that wait being seen.
    #[inline]
    fn give_up_open(&mut self, attribution: &mut Attribution) {
        if self.open.is_some()
            && let Some(mut wait) = self.open.take()
        {
            wait.past.ending = Ending::By(WakerKind::Unknown);
            attribution.history.amend(self.timeline, wait.past);
            attribution.post(wait);
        }
    }

    /// Posts the waits that it is holding back, and returns the one that it is in. If that is
    /// short, it is left to be charged whole in the window in which it ends.
    pub(super) fn end_window(
        &mut self,
        window: Window,
        attribution: &mut Attribution,
    ) -> Option<PendingWait> {
        self.take_stack(&[], attribution);
        self.charge_all_sums(window.end, attribution);
        let mut open = self.open.take();
        self.settling.end_window(window.end, open.as_mut(), attribution);
        if let Some(short) = open.filter(|open| !stuck::is_long(open, window)) {
            self.reached = short.from;
        }
        open
    }

    pub(super) fn leave(
        &mut self,
        thread: Identity,
        now: Nanos,
        has_exited: bool,
        attribution: &mut Attribution,
    ) {
        self.take_stack(&[], attribution);
        self.charge_all_sums(now, attribution);
        self.settling.give_up(attribution);
        // One that only goes out of sight is still waiting.
        self.open.take_if(|_| !has_exited).into_iter().for_each(|wait| attribution.post(wait));
        self.give_up_open(attribution);
        attribution.history.update(self.timeline, thread);
        attribution.history.end(self.timeline, now, has_exited);
        if let Some(launch) = attribution.launch.as_mut().filter(|_| self.is_in_scope) {
            launch.leave(thread, now, has_exited);
        }
    }
}
