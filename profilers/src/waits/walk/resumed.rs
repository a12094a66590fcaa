//! Sees through timers that interrupt a lock's holder while it waits for its client.
//!
//! PostgreSQL leaves its alarms set once they are of no more use. One may ring in a session that is
//! idle in a transaction, which then goes back to waiting: the client keeps the lock, not the timer.

use prof_core::object::Role;
use prof_core::sched::{Reason, WakerKind};
use prof_core::{Nanos, Window};

use super::Walk;
use crate::waits::chains::NodeId;
use crate::waits::evidence::Evidence;
use crate::waits::stacks::StackKey;
use crate::waits::timeline::{Ending, PastStay, Timeline};

/// How many later stays are searched for the request.
const MAX_STAYS: usize = 64;

impl Walk<'_> {
    /// The holder's stay as a part of the wait for a request that it resumed, if it was one.
    #[inline]
    pub(super) fn as_resumed(
        &self,
        waiter: NodeId,
        holder: &Timeline,
        past: &PastStay,
    ) -> Option<PastStay> {
        let is_interrupted = |one: &PastStay| {
            one.ending == Ending::By(WakerKind::Timer) && !one.clue.in_request && !one.led_to_answer
        };
        let may_resume = matches!(past.reason, Reason::Poll | Reason::Net) && is_interrupted(past);
        if !may_resume || self.chains.node(waiter).step.evidence != Evidence::Lock {
            return None;
        }
        // A short wait has no stack.
        let is_same = |one: &PastStay| {
            one.reason == past.reason && [past.stack, StackKey::NONE].contains(&one.stack)
        };
        let later = Window { start: past.end, end: Nanos::NEVER };
        let stays = holder.during(later, self.history.blind_until).take(MAX_STAYS);
        let last = stays
            .filter(|one| !one.state.is_runnable())
            .find(|one| !is_same(one) || !is_interrupted(one))
            .filter(|last| is_same(last) && last.clue.role == Role::Request)?;
        let ending = last.ending.waker().map_or(last.ending, Ending::RetriedUntil);
        Some(PastStay { ending, clue: last.clue, ..*past })
    }
}
