//! Completes a thread's sleeps once they have their stacks, and passes them on to be charged.

use prof_core::object::{ObjectKind, Role};
use prof_core::sched::Reason;
use prof_core::stack::StackNeeds;
use prof_core::{Cpu, Nanos, State, ThreadId};

use super::attribution::Attribution;
use super::hints::{self, Hint};
use super::loops::{AT_ONCE, Away, EventLoop, Output};
use super::pending::{PendingWait, Retries};
use super::queues::QueueId;
use super::stacks::StackKey;
use super::timeline::{Ending, PastStay, Sight, TimelineId, Turn};

/// For how long a lazy graph waits for an event loop to come back.
const MIN_PATIENCE: Nanos = Nanos::seconds(1);

pub(super) struct Settling {
    /// That of the thread's latest sleep.
    latest_end: Nanos,
    retries: Retries,
    outlet: Outlet,
}

struct Outlet {
    id: ThreadId,
    timeline: TimelineId,
    event_loop: EventLoop,
}

impl Settling {
    pub(super) fn new(id: ThreadId, timeline: TimelineId) -> Self {
        let outlet = Outlet { id, timeline, event_loop: EventLoop::default() };
        Self { latest_end: Nanos(0), retries: Retries::default(), outlet }
    }

    #[inline]
    pub(super) fn take(&mut self, mut wait: PendingWait, attribution: &mut Attribution) {
        let spans_tick = StackNeeds::spans_tick(wait.past.start, wait.past.end);
        if spans_tick {
            join_queue(&mut wait, attribution);
        }
        let last_woke =
            attribution.history.get(wait.timeline).map_or(Nanos(0), |own| own.last_woke);
        let has_woken = last_woke > std::mem::replace(&mut self.latest_end, wait.past.end);
        // A lazy graph's chains can do without a short wait's stack, but its loops need each poll's.
        let is_lazy = attribution.long_waits.is_some();
        if !is_lazy || spans_tick || wait.past.reason == Reason::Poll {
            attribution.share_sample(&mut wait, has_woken);
            // Chains may pass through the wait while it is held back.
            attribution.history.amend(wait.timeline, wait.past);
        }
        let is_on_lock = is_on_lock(&wait.past, attribution);
        self.retries.joins = is_lazy;
        self.retries.add(wait, (last_woke, is_on_lock), |wait| self.outlet.take(wait, attribution));
    }

    /// Takes a sum, which is charged elsewhere.
    pub(super) fn sum(&mut self, mut sum: PendingWait, attribution: &mut Attribution) {
        self.retries.give_up(|wait| self.outlet.take(wait, attribution));
        let PastStay { start, end, reason, .. } = sum.past;
        if attribution.pace.tick() > AT_ONCE {
            self.outlet.event_loop.excuse(end - start);
        }
        if reason != Reason::Poll {
            return;
        }
        let own = attribution.history.get(sum.timeline);
        if let Some((sample, _)) = own.and_then(|own| own.sample_of(&sum.past)) {
            (sum.past.stack, sum.past.clue) = (sample.stack, sample.clue);
        }
        if !is_pool_task(&sum, attribution) {
            let poller = self.outlet.note_poller(&sum, attribution);
            let Outlet { id, timeline, event_loop } = &mut self.outlet;
            event_loop
                .returns(&sum, poller, &mut |output| post(*id, *timeline, output, attribution));
        }
    }

    #[inline]
    pub(super) fn ran(&mut self, time: Nanos, attribution: &mut Attribution) {
        self.retries.ran(time, |wait| self.outlet.take(wait, attribution));
    }

    pub(super) fn sent(&mut self, now: Nanos, attribution: &mut Attribution) {
        let Outlet { id, timeline, event_loop } = &mut self.outlet;
        event_loop.sent(now, |output| post(*id, *timeline, output, attribution));
    }

    pub(super) fn end_window(
        &mut self,
        now: Nanos,
        open: Option<&mut PendingWait>,
        attribution: &mut Attribution,
    ) {
        // A lazy graph has no window's sums to complete, and can wait for the last attempt.
        if attribution.long_waits.is_none() {
            if let Some(open) = &open {
                self.retries.go_on(open.past.reason, |past| is_on_lock(past, attribution));
            }
            self.retries.give_up(|wait| self.outlet.take(wait, attribution));
        }
        let Outlet { id, timeline, event_loop } = &mut self.outlet;
        let patience = attribution
            .long_waits
            .as_ref()
            .map(|_| MIN_PATIENCE.max(attribution.longer_than + attribution.longer_than));
        let give = |output| post(*id, *timeline, output, attribution);
        match patience {
            Some(patience) => event_loop.look((now, patience), open, give),
            None => event_loop.end_window(now, open, give),
        }
    }

    pub(super) fn give_up(&mut self, attribution: &mut Attribution) {
        self.retries.give_up(|wait| self.outlet.take(wait, attribution));
        let Outlet { id, timeline, event_loop } = &mut self.outlet;
        event_loop.give_up(|output| post(*id, *timeline, output, attribution));
    }
}

impl Outlet {
    #[inline]
    fn take(&mut self, wait: PendingWait, attribution: &mut Attribution) {
        if is_pool_task(&wait, attribution) {
            return attribution.post(wait);
        }
        let poller = self.note_poller(&wait, attribution);
        let Self { id, timeline, event_loop } = self;
        event_loop.take(wait, poller, |output| post(*id, *timeline, output, attribution));
    }

    /// Returns the wait's `epoll` instance, and whether its thread has that to itself.
    #[inline]
    fn note_poller(
        &mut self,
        wait: &PendingWait,
        attribution: &mut Attribution,
    ) -> Option<(u64, bool)> {
        let object = attribution.objects.get(wait.past.clue.object);
        let poller = object.map(|object| object.poller).filter(|poller| *poller != 0);
        let poller =
            poller.map(|id| (id, attribution.pollers.is_sole_user(id, wait.thread.serial)));
        if let Some(object) = object.filter(|_| poller.is_some()) {
            self.event_loop.note_source(wait, object.id);
        }
        poller
    }
}

#[inline]
fn is_pool_task(wait: &PendingWait, attribution: &Attribution) -> bool {
    wait.past.reason == Reason::Poll
        && hints::is_pool_task(attribution.waits.frames(wait.past.stack))
}

#[inline]
fn is_on_lock(past: &PastStay, attribution: &Attribution) -> bool {
    past.clue.role == Role::Held || attribution.waits.hint(past.stack).is_some_and(Hint::is_lock)
}

#[inline]
fn post(id: ThreadId, timeline: TimelineId, output: Output, attribution: &mut Attribution) {
    match output {
        Output::Wait(wait) => {
            if wait.past.away != Away::No || matches!(wait.past.ending, Ending::RetriedUntil(_)) {
                attribution.history.amend(timeline, wait.past);
            }
            attribution.post(wait);
        }
        Output::NoProgress(span, away) => {
            let Some(own) = attribution.history.get(timeline) else { return };
            let cpu = own.stays.back().map_or(Cpu(0), |last| last.cpu);
            let past = PastStay::new(span, State::Running, Reason::None, cpu, Ending::Open);
            attribution.post(PendingWait {
                id,
                timeline,
                thread: own.thread,
                past: PastStay { away, ..past },
                from: span.start,
                is_in_scope: own.sight == Sight::InScope,
                at_least: false,
            });
        }
    }
}

/// The releases on the wait's own address, if there were any before its end.
pub(super) fn queue_at_address(past: &PastStay, attribution: &Attribution) -> Option<QueueId> {
    let object = attribution.objects.get(past.clue.object)?;
    // Those who signal one condition have nothing to do with each other.
    let may_be_lock = past.clue.role == Role::Held
        || matches!(
            attribution.waits.hint(past.stack),
            Some(Hint::Lock | Hint::Gil | Hint::WriteLock | Hint::Semaphore | Hint::Neither) | None
        );
    let is_lock = matches!(object.kind, ObjectKind::Futex | ObjectKind::KernelLock) && may_be_lock;
    let id = is_lock.then(|| attribution.queues.of_lock(object.id))?;
    let queue = attribution.queues.get(id)?;
    queue.releases.get(queue.after(past.start)).filter(|(time, _)| *time < past.end).map(|_| id)
}

fn join_queue(wait: &mut PendingWait, attribution: &mut Attribution) {
    let PastStay { start, end, stack, ending: Ending::WokenBy(waker), .. } = wait.past else {
        return;
    };
    // The stages of a pipeline wake each other in turn too, but are no queue.
    let may_queue = matches!(wait.past.reason, Reason::Futex | Reason::Lock)
        || wait.past.clue.role == Role::Signal;
    let (release, mut line) = ((end, waker), QueueId::default());
    if let Some(queue) = queue_at_address(&wait.past, attribution) {
        wait.past.queue = queue;
    } else if let Some(before) = attribution.history.get(waker).and_then(|waker| waker.turn)
        && may_queue
        && stack != StackKey::NONE
        && before.stack == stack
        && (before.start..before.release.0).contains(&start)
        && before.release.0 < end
    {
        line = attribution.queues.extend_line(before.line, before.release, release);
        wait.past.queue = line;
    }
    if let Some(own) = attribution.history.get_mut(wait.timeline) {
        own.turn = Some(Turn { start, stack, release, line });
    }
}
