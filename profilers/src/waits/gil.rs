//! Finds who had Python's interpreter lock during a wait for it that nobody ended.
//!
//! A waiter that times out asks the holder to let go. If the holder is quick, the waiter never
//! blocks again, and so has no waker. But the holder then waits for the lock in its turn.

use std::collections::VecDeque;

use prof_core::{Nanos, Pid, State, Window};

use super::hints::Hint;
use super::history::History;
use super::stacks::StackTable;
use super::timeline::{PastStay, TimelineId};

const MAX_WAITERS: usize = 64;
/// A holder that was asked to let go is waiting within this time.
const HANDOVER: Nanos = Nanos::millis(1);

/// The threads that have lately waited for a GIL.
#[derive(Default)]
pub(super) struct GilWaiters(VecDeque<(Pid, TimelineId)>);

impl GilWaiters {
    pub(super) fn add(&mut self, waiter: (Pid, TimelineId)) {
        if !self.0.contains(&waiter) {
            self.0.truncate(MAX_WAITERS - 1);
            self.0.push_front(waiter);
        }
    }

    /// The thread that was running as the wait timed out, and waited for the lock right afterwards.
    pub(super) fn holder(
        &self,
        (pid, waiter): (Pid, TimelineId),
        timed_out: Nanos,
        history: &History,
        stacks: &StackTable,
    ) -> Option<TimelineId> {
        let after = Window { start: timed_out, end: timed_out + HANDOVER };
        let is_for_gil =
            |past: PastStay| past.start < after.end && stacks.hint(past.stack) == Some(Hint::Gil);
        let has_let_go = |id: &TimelineId| {
            history.get(*id).is_some_and(|other| {
                let mut stays = other.during(after, history.blind_until);
                stays.next().is_some_and(|past| past.state == State::Running)
                    && stays.any(is_for_gil)
            })
        };
        let others = self.0.iter().filter(|(process, id)| *process == pid && *id != waiter);
        let mut holders = others.map(|(_, id)| *id).filter(has_let_go);
        holders.next().filter(|_| holders.next().is_none())
    }
}
