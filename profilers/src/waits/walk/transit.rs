//! Finds the parts of a wait on a socket in which the data was on its way, and no thread had it.
//!
//! The kernel's side credits a packet's wakeup to the thread that wrote it. So a thread that is
//! asleep while it wakes another sent that packet earlier.

use prof_core::object::{ObjectKind, Role};
use prof_core::{Nanos, State, Window};

use super::Walk;
use crate::waits::chains::{NodeId, Root};
use crate::waits::timeline::{Ending, PastStay, Timeline};

/// A wakeup can take this long to have its effect.
const MIN_TRANSIT: Nanos = Nanos::millis(2);

impl Walk<'_> {
    /// Charges those parts to the network, and returns the rest of `span`.
    #[inline]
    pub(super) fn without_transit(
        &mut self,
        node: NodeId,
        past: &PastStay,
        peer: &Timeline,
        span: Window,
    ) -> Window {
        let is_on_socket =
            || self.objects.get(past.clue.object).is_some_and(|it| it.kind == ObjectKind::Socket);
        if past.end - past.start <= MIN_TRANSIT
            || past.clue.role == Role::Request
            || !is_on_socket()
        {
            return span;
        }
        let (start, end) = (past.start, past.end);
        let stays = peer.during(Window { start, end }, self.history.blind_until);
        let waiter = self.chains.node(node).latest_member.tid;
        let is_arrival = |stay: &PastStay| {
            let by_waiter =
                |waker| self.history.get(waker).is_some_and(|it| it.thread.tid == waiter);
            (start + MIN_TRANSIT..end).contains(&stay.end)
                && matches!(stay.ending, Ending::WokenBy(waker) if by_waiter(waker))
        };
        let arrived = stays.clone().find(is_arrival).map_or(span.start, |stay| stay.end);

        let is_asleep = |stay: PastStay| {
            !stay.state.is_runnable() && stay.start + MIN_TRANSIT < end && stay.end >= end
        };
        let sent = stays.clone().rfind(|stay| stay.start < end).is_some_and(is_asleep).then(|| {
            let runs = |stay: &PastStay| stay.state == State::Running;
            let answered = stays.clone().rfind(|stay| stay.led_to_answer && stay.end < end);
            let after = answered.map_or(arrived.max(start), |stay| stay.end);
            let run = stays.clone().find(|stay| runs(stay) && stay.end > after);
            // With no answer to go by, it was sent in the peer's latest run.
            let run = if answered.is_some() {
                run
            } else {
                stays.clone().rfind(|stay| runs(stay) && stay.start < end)
            };
            run.map_or(start, |run| run.end)
        });

        let arrived = arrived.clamp(span.start, span.end);
        let sent = sent.map_or(span.end, |sent| sent.clamp(arrived, span.end));
        self.end(node, Root::Net, Window { end: arrived, ..span });
        self.end(node, Root::Net, Window { start: sent, ..span });
        Window { start: arrived, end: sent }
    }
}
