//! A thread's waits between their end and the moment when all is known of them.
//!
//! A stack comes once the thread runs again. And a wait on a futex or a lock that times out may be one of
//! many attempts, as for Python's interpreter lock, of which only the last has a waker.

use prof_core::identity::Identity;
use prof_core::sched::{Reason, WakerKind};
use prof_core::{Nanos, ThreadId, Window};

use super::stacks::StackKey;
use super::timeline::{Ending, PastStay, TimelineId};

/// A thread that runs longer than this between two attempts has done other work.
const BETWEEN_ATTEMPTS: Nanos = Nanos::micros(200);
/// A database looks for a deadlock between two attempts at its own locks.
const BETWEEN_CHECKS: Nanos = Nanos::millis(5);
const MAX_ATTEMPTS: usize = 256;

/// A wait to be charged.
#[derive(Clone, Copy)]
pub(crate) struct PendingWait {
    pub(crate) id: ThreadId,
    pub(crate) timeline: TimelineId,
    /// As it was named then.
    pub(crate) thread: Identity,
    pub(crate) past: PastStay,
    /// What is earlier has been charged in an earlier window. An event loop's wait for a reply
    /// counts from the request, so this can be before the stay.
    pub(crate) from: Nanos,
    /// Otherwise only others' chains pass through it.
    pub(crate) is_in_scope: bool,
    /// Whether it began earlier than is known, as also after a gap.
    pub(crate) at_least: bool,
}

impl PendingWait {
    /// All of it, in whichever windows.
    pub(crate) fn span(&self) -> Window {
        Window { start: self.from.min(self.past.start), end: self.past.end }
    }
}

#[derive(Default)]
pub(crate) struct Retries {
    timed_out: Vec<PendingWait>,
    /// How much longer the thread may run before its next attempt.
    leeway: Nanos,
    /// Whether the last attempt counts from the start of the first.
    pub(super) joins: bool,
    since: Option<Nanos>,
}

impl Retries {
    /// Takes the thread's next wait, when it last woke another, and whether the wait is known to be
    /// on a lock. Gives the waits that are now settled.
    #[inline]
    pub(crate) fn add(
        &mut self,
        mut wait: PendingWait,
        (last_woke, is_on_lock): (Nanos, bool),
        mut settled: impl FnMut(PendingWait),
    ) {
        let PastStay { reason, stack, ending, .. } = wait.past;
        let (may_retry, mut since) = (is_on_lock || reason == Reason::Futex, None);
        if let Some(latest) = self.timed_out.last().map(|latest| latest.past) {
            // With no stack to go by, a thread that has woken another has moved on.
            let is_retry = if stack == StackKey::NONE {
                last_woke < latest.end
            } else {
                stack == latest.stack
            };
            let is_same = may_retry && reason == latest.reason && is_retry;
            if is_same {
                wait.past.stack = latest.stack;
            }
            since = self.since.filter(|_| is_same);
            if let (true, Ending::WokenBy(waker)) = (is_same, ending) {
                self.timed_out
                    .iter_mut()
                    .for_each(|one| one.past.ending = Ending::RetriedUntil(waker));
                wait.from = since.filter(|_| self.joins).unwrap_or(wait.from);
            }
            if !is_same
                || ending != Ending::By(WakerKind::Timer)
                || self.timed_out.len() >= MAX_ATTEMPTS
            {
                self.give_up(&mut settled);
            }
        }
        if may_retry && ending == Ending::By(WakerKind::Timer) {
            self.timed_out.push(wait);
            self.since = since.or(Some(wait.past.start));
            self.leeway = if reason == Reason::Futex { BETWEEN_ATTEMPTS } else { BETWEEN_CHECKS };
        } else {
            settled(wait);
        }
    }

    #[inline]
    pub(crate) fn ran(&mut self, time: Nanos, settled: impl FnMut(PendingWait)) {
        self.leeway = self.leeway - time;
        if self.leeway == Nanos(0) && !self.timed_out.is_empty() {
            self.give_up(settled);
        }
    }

    /// The thread is in one more attempt, so those before it have not ended its wait.
    pub(crate) fn go_on(&mut self, reason: Reason, is_on_lock: impl Fn(&PastStay) -> bool) {
        let attempts = self.timed_out.iter_mut().map(|wait| &mut wait.past);
        attempts
            .filter(|past| past.reason == reason && is_on_lock(past))
            .for_each(|past| past.ending = Ending::Open);
    }

    pub(crate) fn give_up(&mut self, settled: impl FnMut(PendingWait)) {
        self.timed_out.drain(..).for_each(settled);
    }
}
