//! The threads that are still blocked when a window ends.

use std::cmp::Reverse;

use prof_core::sched::Reason;
use prof_core::stack::Frames;
use prof_core::{Context, Nanos, State, ThreadId, Window};

use super::idleness::Idleness;
use super::ledger::Ledger;
use super::places::Hint;
use super::waiter::Due;

/// Each takes several reads of /proc.
const MOST_STACKS: usize = 256;
/// A shorter wait has likely ended by the time that its stack is read.
const SHORTEST: Nanos = Nanos::millis(100);

pub(super) struct Stuck {
    pub(super) due: Due,
    pub(super) frames: Frames,
    pub(super) hint: Option<Hint>,
    pub(super) is_idle: bool,
    /// Whether it has lasted long enough to be called stuck.
    pub(super) is_long: bool,
}

pub(super) fn is_long(open: &Due, window: Window) -> bool {
    open.past.end - open.past.start >= SHORTEST.min(Nanos((window.end - window.start).0 / 2))
}

/// Takes the stacks of the long ones, and posts their waits. Returns them, the really blocked and longest first.
pub(super) fn gather(
    mut open: Vec<(ThreadId, Due)>,
    window: Window,
    has_stacks: bool,
    ledger: &mut Ledger,
    context: &mut Context,
) -> Vec<Stuck> {
    open.retain(|(_, due)| ledger.explains_stay(due));
    open.sort_by_key(|(_, due)| {
        let may_be_idle =
            matches!(due.past.reason, Reason::Timer | Reason::Poll | Reason::Child | Reason::Other);
        (due.past.state != State::Uninterruptible, may_be_idle, due.past.start, due.thread.tid)
    });
    let mut room = if has_stacks { MOST_STACKS } else { 0 };
    let mut all = Vec::new();
    for (id, mut due) in open {
        let is_long = is_long(&due, window);
        let has_no_work = matches!(due.past.state, State::Idle | State::Parked);
        let mut frames = Frames::default();
        if is_long && !has_no_work && room > 0 {
            room -= 1;
            frames = context.blocked_frames(id);
        }
        due.past.place = ledger.waits.of_wait(&frames, due.past.reason);
        if is_long {
            ledger.post(due);
        }
        let (hint, is_idle) =
            (ledger.waits.hint(due.past.place), ledger.judge(&due) == Idleness::Idle);
        all.push(Stuck { due, frames, hint, is_idle, is_long });
    }
    all.sort_by_key(|one| (one.is_idle, Reverse(one.due.past.end - one.due.past.start)));
    all
}
