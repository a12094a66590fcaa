//! The threads that are still blocked when a window ends.

use std::cmp::Reverse;

use prof_core::object::Role;
use prof_core::sched::Reason;
use prof_core::stack::Frames;
use prof_core::{Context, Nanos, State, Thread, Tid, Window};
use rustc_hash::FxHashMap;

use super::attribution::Attribution;
use super::deadlocks::{self, Deadlock};
use super::evidence::Evidence;
use super::pending::PendingWait;
use super::settling::queue_at_address;
use super::timeline::{Ending, TimelineId};
use super::tracker::Described;

/// Each takes several reads of /proc.
const MAX_STACKS: usize = 256;
/// A shorter wait has likely ended by the time that its stack is read.
const MIN_STUCK: Nanos = Nanos::millis(100);

pub(crate) struct Stuck {
    pub(crate) wait: PendingWait,
    pub(crate) frames: Frames,
    pub(crate) evidence: Evidence,
    pub(crate) owner: Option<Owner>,
    /// Whether it has lasted long enough to be called stuck.
    pub(crate) is_long: bool,
}

/// The thread that has a waiter's lock, or that it is joining.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    /// Its pid is 0 if it has exited.
    pub(crate) thread: Thread,
    /// It was the owner at some time after this.
    pub(super) seen_at: Nanos,
    /// Whether nobody else can end the wait.
    pub(super) is_only_hope: bool,
}

impl Stuck {
    pub(crate) fn is_blocked(&self) -> bool {
        self.evidence.proves_blocking()
            || matches!(self.evidence, Evidence::Reply | Evidence::Doubtful)
    }
}

pub(crate) fn is_long(open: &PendingWait, window: Window) -> bool {
    open.past.end - open.past.start >= MIN_STUCK.min(Nanos((window.end - window.start).0 / 2))
}

/// Completes the open waits, and unless the graph is lazy posts the long ones. Returns those of the threads that are to be
/// explained, the blocked and longest first. `timelines` are those of all threads in sight.
pub(super) fn gather(
    mut open: Vec<(PendingWait, Option<Described>)>,
    (window, has_stacks): (Window, bool),
    timelines: &FxHashMap<Tid, TimelineId>,
    attribution: &mut Attribution,
    context: &mut Context,
) -> (Vec<Stuck>, Vec<Deadlock>) {
    open.sort_by_key(|(wait, _)| {
        let may_be_idle = matches!(
            wait.past.reason,
            Reason::Timer | Reason::Poll | Reason::Child | Reason::Other
        );
        (wait.past.state != State::Uninterruptible, may_be_idle, wait.past.start, wait.thread.tid)
    });
    let mut room = if has_stacks { MAX_STACKS } else { 0 };
    let mut all = Vec::new();
    for (mut wait, described) in open {
        let is_long = is_long(&wait, window);
        let has_work = !matches!(wait.past.state, State::Idle | State::Parked);
        let frames = match described.as_ref().and_then(|described| described.stack.as_ref()) {
            Some(stack) => context.frames(stack),
            None if is_long && has_work && wait.is_in_scope && room > 0 => {
                room -= 1;
                context.blocked_frames(wait.id)
            }
            None => Frames::default(),
        };
        wait.past.clue = described.as_ref().map(|described| described.clue).unwrap_or_default();
        wait.past.stack = attribution.waits.of_wait(&frames, wait.past.reason, wait.past.clue.role);
        wait.past.queue = queue_at_address(&wait.past, attribution).unwrap_or_default();
        let released =
            attribution.queues.get(wait.past.queue).map_or(Nanos(0), |queue| queue.latest());
        let is_current = |it: &Described| it.fields.owner.tid != Tid(0) && it.at >= released;
        let owner = described.filter(is_current).map(|Described { at, fields, .. }| Owner {
            thread: fields.owner,
            seen_at: at,
            is_only_hope: !fields.can_give_up,
        });
        all.push(Stuck { wait, frames, evidence: attribution.evidence(&wait), owner, is_long });
    }

    let cycles = deadlocks::cycles(&all);
    for (index, Stuck { wait, owner, is_long, .. }) in all.iter_mut().enumerate() {
        let holder = owner.and_then(|owner| timelines.get(&owner.thread.tid));
        // A chain that went on into a cycle would never end.
        let goes_on =
            wait.past.clue.role == Role::Held && !cycles.iter().any(|it| it.contains(&index));
        if let Some(holder) = holder.filter(|holder| goes_on && **holder != wait.timeline) {
            wait.past.ending = Ending::HeldBy(*holder);
        }
        attribution.history.amend(wait.timeline, wait.past);
        if *is_long && attribution.long_waits.is_none() {
            attribution.post(*wait);
        }
    }
    let deadlocks = deadlocks::describe(cycles, &all, attribution);
    all.retain(|one| attribution.explains_stay(&one.wait));
    all.sort_by_key(|one| (!one.is_blocked(), Reverse(one.wait.past.end - one.wait.past.start)));
    (all, deadlocks)
}
