//! Holds waits until what their wakers did next is known, and then charges them.

use std::collections::VecDeque;

use prof_core::sched::{Reason, WakerKind};
use prof_core::stack::StackNeeds;
use prof_core::summing::Pace;
use prof_core::{Comm, Cpu, CpuSet, NameFilter, Nanos, State, ThreadId, Window};

use super::chains::{Cause, Chains, Root};
use super::cpus::Cpus;
use super::deferred::{Deferred, Lot};
use super::evidence::Evidence;
use super::findings::Tables;
use super::gil::GilWaiters;
use super::hints::Hint;
use super::history::History;
use super::launch::Launch;
use super::loops::{Away, Pollers};
use super::objects::Objects;
use super::pending::PendingWait;
use super::queues::Queues;
use super::sampled::{Sampled, Sort};
use super::stacks::StackTable;
use super::timeline::{Ending, PastStay, Sight, TimelineId};
use super::verdict::Verdict;
use super::walk::{self, Budget, Walk};
use crate::pools::Pools;

/// Long enough to see whether a waker was exiting.
const LAG: Nanos = Nanos::millis(20);
/// Fewer than a thread's history holds, however fast waits come.
const MAX_PENDING: usize = 4_096;
const STAYS_AMONG_SUMS: usize = 32_768;
/// Looking through the CPUs' switches for one thread costs about as much as following this many steps.
const FILL_IN_STEPS: u64 = 20_000;

/// One wait, or its part in one window.
pub(crate) struct ExplainedWait {
    pub(crate) thread: ThreadId,
    pub(crate) cpu: Cpu,
    pub(crate) span: Window,
    pub(crate) state: State,
    pub(crate) reason: Reason,
    /// The one that has the most of its time.
    pub(crate) cause: Cause,
}

#[derive(Default)]
pub(super) struct Attribution {
    pub(super) history: History,
    pub(super) cpus: Cpus,
    pub(super) chains: Chains,
    pub(super) pools: Pools,
    pub(super) waits: StackTable,
    pub(super) samples: StackTable,
    pub(super) objects: Objects,
    pub(super) queues: Queues,
    pub(super) pollers: Pollers,
    pub(super) budget: Budget,
    pub(super) launch: Option<Launch>,
    pub(super) waiters: Option<NameFilter>,
    pub(super) waiters_cpus: Option<CpuSet>,
    pub(super) per_thread: bool,
    /// Only longer waits are explained.
    pub(super) longer_than: Nanos,
    /// When the run began.
    pub(super) started: Nanos,
    /// Whether any sleep had a reason, once there has been one.
    pub(super) has_reasons: Option<bool>,
    /// If present, each wait that is charged is added here too.
    pub(super) explained: Option<Vec<ExplainedWait>>,
    /// If present, a wait that would be charged is only put here.
    pub(super) long_waits: Option<Vec<PendingWait>>,
    /// Whether every stay is charged once, the running ones too.
    pub(super) is_whole: bool,
    pub(super) pace: Pace,
    pending: VecDeque<PendingWait>,
    deferred: Deferred,
    sampled: Sampled,
    gil_waiters: GilWaiters,
}

impl Attribution {
    pub(super) fn tables(&self) -> Tables<'_> {
        Tables {
            chains: &self.chains,
            waits: &self.waits,
            samples: &self.samples,
            objects: &self.objects,
        }
    }

    /// `has_woken` is whether the thread woke another just before the wait.
    #[inline]
    pub(super) fn share_sample(&mut self, wait: &mut PendingWait, has_woken: bool) {
        let PastStay { start, end, state, reason, ending, .. } = wait.past;
        if end - start < self.pace.stack_tick() {
            let waker = ending.waker().filter(|_| reason == Reason::Poll);
            let waker = waker.and_then(|waker| Some(self.history.get(waker)?.thread.comm));
            let sort = Sort { group: self.pools.group(wait.thread.comm), state, reason, waker };
            self.sampled.share(&mut wait.past, sort, has_woken);
        }
    }

    /// Works out what a thread did before it was followed, from the switches of the CPUs.
    #[cold]
    pub(super) fn fill_in(&mut self, id: TimelineId, now: Nanos) {
        let Some(timeline) = self.history.get(id) else { return };
        if timeline.sight != Sight::Followed || !self.budget.spend_many(FILL_IN_STEPS) {
            return;
        }
        let known_from = timeline.stays.front().map_or(now, |first| first.start);
        let turns = self.cpus.turns_of(
            timeline.thread.serial,
            (self.history.blind_until, known_from),
            self.pace,
        );
        let mut stays = Vec::new();
        for (index, &(turn, cpu, left)) in turns.iter().enumerate() {
            let next = turns.get(index + 1).map_or(known_from, |(next, ..)| next.start);
            let (start, end) = (turn.start.max(self.started), turn.end.min(next));
            let running = Window { start, end };
            stays.push(PastStay::new(running, State::Running, Reason::None, cpu, Ending::Open));
            // Who woke it is not known, but it was a thread that prof could not see, if any.
            let ending = Ending::By(WakerKind::Task);
            let off = Window { start: end, end: next };
            stays.extend(left.map(|left| PastStay::new(off, left.state, left.reason, cpu, ending)));
        }
        stays.retain(|past| past.start < past.end);
        self.history.fill_in(id, stays);
    }

    /// Takes a wait of which all is known.
    #[inline]
    pub(super) fn post(&mut self, wait: PendingWait) {
        // What comes after a short wait matters too little to wait for, and its history is still
        // in the processor's cache.
        if wait.past.end - wait.from.min(wait.past.start) < StackNeeds::TICK {
            if self.longer_than < StackNeeds::TICK {
                self.charge(&wait);
            }
        } else if wait.is_in_scope {
            self.pending.push_back(wait);
        }
    }

    #[inline]
    pub(super) fn catch_up(&mut self, now: Nanos) {
        while let Some(wait) = self.pending.front() {
            if wait.past.end + LAG > now && self.pending.len() < MAX_PENDING {
                break;
            }
            self.charge_next();
        }
        if !self.deferred.is_empty() && (self.budget.is_ample() || self.deferred.is_due(now)) {
            self.deferred.take().iter().for_each(|lot| self.charge_lot(lot));
        }
    }

    pub(super) fn evidence(&self, wait: &PendingWait) -> Evidence {
        walk::evidence(&wait.thread, &wait.past, self.waits.hint(wait.past.stack), &self.history)
    }

    #[inline]
    pub(super) fn explains(&self, comm: &Comm) -> bool {
        self.waiters.as_ref().is_none_or(|names| names.matches(comm))
    }

    #[inline]
    pub(super) fn explains_stay(&self, wait: &PendingWait) -> bool {
        wait.is_in_scope
            && self.explains(&wait.thread.comm)
            && self.waiters_cpus.as_ref().is_none_or(|cpus| cpus.contains(wait.past.cpu))
    }

    /// A sum is no one wait, and says nothing of the lengths of its own.
    pub(super) fn charges_sums(&self) -> bool {
        self.longer_than == Nanos(0) && self.explained.is_none() && self.long_waits.is_none()
    }

    #[inline(never)]
    fn charge_next(&mut self) {
        let Some(mut wait) = self.pending.pop_front() else { return };
        if let Some(timeline) =
            self.history.get(wait.timeline).filter(|_| wait.past.clue.in_request)
        {
            let kept = timeline.stay_starting_at(wait.past.start);
            wait.past.led_to_answer = kept.is_some_and(|kept| kept.led_to_answer);
        }
        if self.waits.hint(wait.past.stack) == Some(Hint::Gil) {
            self.find_gil_holder(&mut wait);
        }
        self.charge(&wait);
    }

    fn find_gil_holder(&mut self, wait: &mut PendingWait) {
        let waiter = (wait.thread.pid, wait.timeline);
        self.gil_waiters.add(waiter);
        if wait.past.ending == Ending::By(WakerKind::Timer)
            && let Some(holder) =
                self.gil_waiters.holder(waiter, wait.past.end, &self.history, &self.waits)
        {
            wait.past.ending = Ending::HeldBy(holder);
            self.history.amend(wait.timeline, wait.past);
        }
    }

    #[inline]
    pub(super) fn walk(&mut self) -> Walk<'_> {
        Walk {
            history: &self.history,
            cpus: &self.cpus,
            queues: &self.queues,
            objects: &self.objects,
            stacks: &self.waits,
            chains: &mut self.chains,
            pools: &mut self.pools,
            budget: &mut self.budget,
            per_thread: self.per_thread,
            command: self.launch.as_ref().filter(|_| self.is_whole).map(|launch| launch.command),
            counts_samples: self.is_whole,
            is_for_children: false,
            causes: None,
            shares: None,
            at_most: Verdict::Idle,
            stand_in: None,
            pace: self.pace,
            is_estimating: false,
        }
    }

    #[inline(never)]
    fn charge_lot(&mut self, lot: &Lot) {
        let mut walk = self.walk();
        walk.charge_lot(lot);
        let is_blocked = walk.at_most == Verdict::Blocked;
        self.launch
            .iter_mut()
            .filter(|_| is_blocked)
            .for_each(|launch| launch.blocking += lot.total);
    }

    /// With sums, a stay in the history stands for more time.
    pub(super) fn begin_summing(&mut self) {
        if self.cpus.thrift == 0 {
            self.cpus.keep_less(2);
            self.history.limit_each_to(STAYS_AMONG_SUMS);
        }
    }

    #[inline(never)]
    fn charge(&mut self, wait: &PendingWait) {
        let span = Window { start: wait.from, end: wait.past.end };
        let length = span.end - span.start.min(wait.past.start);
        if span.start >= span.end || length <= self.longer_than || !self.explains_stay(wait) {
            return;
        }
        if let Some(long_waits) = &mut self.long_waits {
            return long_waits.push(*wait);
        }
        let may_defer = || {
            length < self.pace.summed_under()
                && self.charges_sums()
                && !self.per_thread
                && !self.is_whole
        };
        if !self.budget.is_ample()
            && may_defer()
            && self.deferred.add(self.pools.group(wait.thread.comm), wait)
        {
            return;
        }
        if wait.past.is_sum() {
            return self.charge_lot(&Lot::of(wait));
        }
        let is_other_process = |waker| {
            self.history.get(waker).is_some_and(|waker| waker.thread.pid != wait.thread.pid)
        };
        let is_for_children = self.launch.is_some()
            && matches!(wait.past.ending, Ending::WokenBy(waker) if is_other_process(waker));
        let (causes, is_whole) = (self.explained.is_some().then(Vec::new), self.is_whole);
        let mut walk = Walk { is_for_children, causes, ..self.walk() };
        if wait.past.state == State::Running {
            return match (walk.history.get(wait.timeline), wait.past.away, is_whole) {
                (Some(own), Away::No, _) => walk.charge_running(own, &wait.past, span),
                (Some(own), _, false) => walk.charge_stall(own, &wait.past, span),
                _ => {}
            };
        }
        walk.charge(wait.thread, &wait.past, span);
        let Walk { at_most, causes, .. } = walk;
        if let Some(launch) = self.launch.as_mut().filter(|_| at_most == Verdict::Blocked) {
            launch.blocking += span.end - span.start;
        }
        if let Some((explained, causes)) = self.explained.as_mut().zip(causes) {
            let PastStay { cpu, state, reason, .. } = wait.past;
            let (root, culprit, time) = (Root::Overload, *wait.thread, span.end - span.start);
            let unknown = Cause { root, culprit, time, steps: Vec::new() };
            let cause = causes.into_iter().max_by_key(|cause| cause.time).unwrap_or(unknown);
            explained.push(ExplainedWait { thread: wait.id, cpu, span, state, reason, cause });
        }
    }
}
