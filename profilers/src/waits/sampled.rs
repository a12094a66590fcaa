//! Gives a short wait the stack and the object of a like one that was sampled.

use prof_core::sched::Reason;
use prof_core::{Comm, Nanos, State};
use rustc_hash::FxHashMap;

use super::objects::Clue;
use super::stacks::StackKey;
use super::timeline::PastStay;

const MAX_SORTS: usize = 40_000;
/// A wait this long lacks a stack only if it is one of a crowd, or its own was lost. So it borrows from no
/// wait that was over before it began: one wrong stack would blame a whole stall on the wrong call.
const STALL: Nanos = Nanos::millis(50);

/// Waits of one sort can stand for each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Sort {
    pub(super) group: Comm,
    pub(super) state: State,
    pub(super) reason: Reason,
    /// For a poll, its waker, which tells a request from a reply.
    pub(super) waker: Option<Comm>,
}

/// A finer likeness: a wait's length to a power of two, and whether its thread had just woken
/// another. That tells a sleep with a lock from the sleep after its release.
type Likeness = Option<(u8, bool)>;

/// The latest samples of a sort. The two are taken at different moments, so a wait may have only one.
#[derive(Clone, Copy)]
struct Latest {
    stack: StackKey,
    /// When the wait with that stack ended.
    stack_at: Nanos,
    clue: Clue,
}

impl Latest {
    #[inline]
    fn stack_for(self, past: &PastStay) -> Option<StackKey> {
        (past.end - past.start < STALL || self.stack_at > past.start).then_some(self.stack)
    }
}

#[derive(Default)]
pub(super) struct Sampled(FxHashMap<(Sort, Likeness), Latest>);

impl Sampled {
    #[inline]
    pub(super) fn share(&mut self, past: &mut PastStay, sort: Sort, has_woken: bool) {
        let likeness = Some(((past.end - past.start).0.leading_zeros() as u8, has_woken));
        if past.stack != StackKey::NONE || past.clue.is_known() {
            self.keep(past, sort, likeness);
        }
        let like = self.0.get(&(sort, likeness));
        let any = || self.0.get(&(sort, None));
        let Some(nearest) = like.or_else(any) else { return };
        let stack = nearest.stack_for(past).or_else(|| any()?.stack_for(past));
        (past.stack, past.clue) = (stack.unwrap_or(StackKey::NONE), nearest.clue);
    }

    fn keep(&mut self, past: &PastStay, sort: Sort, likeness: Likeness) {
        if self.0.len() >= MAX_SORTS {
            self.0.clear();
        }
        let mut found = Latest { stack: past.stack, stack_at: past.end, clue: past.clue };
        for likeness in [None, likeness] {
            let latest = self.0.entry((sort, likeness)).or_insert(found);
            if past.stack != StackKey::NONE {
                (latest.stack, latest.stack_at) = (past.stack, past.end);
            }
            latest.clue = if past.clue.is_known() { past.clue } else { latest.clue };
            found = *latest;
        }
    }
}
