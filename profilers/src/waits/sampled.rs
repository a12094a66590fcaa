//! Gives a short wait the stack and the object of a like one that was sampled.

use prof_core::sched::Reason;
use prof_core::{Comm, State};
use rustc_hash::FxHashMap;

use super::objects::Clue;
use super::stacks::StackKey;
use super::timeline::PastStay;

const MAX_SORTS: usize = 40_000;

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

#[derive(Default)]
pub(super) struct Sampled(FxHashMap<(Sort, Likeness), (StackKey, Clue)>);

impl Sampled {
    #[inline]
    pub(super) fn share(&mut self, past: &mut PastStay, sort: Sort, has_woken: bool) {
        let likeness = Some(((past.end - past.start).0.leading_zeros() as u8, has_woken));
        if past.stack == StackKey::NONE && !past.clue.is_known() {
            let found = self.0.get(&(sort, likeness)).or_else(|| self.0.get(&(sort, None)));
            (past.stack, past.clue) = found.copied().unwrap_or((past.stack, past.clue));
            return;
        }
        if self.0.len() >= MAX_SORTS {
            self.0.clear();
        }
        let own = (past.stack, past.clue);
        for likeness in [None, likeness] {
            // The two are taken at different moments, so a wait may have only one.
            let latest = self.0.entry((sort, likeness)).or_insert((past.stack, past.clue));
            latest.0 = if own.0 == StackKey::NONE { latest.0 } else { own.0 };
            latest.1 = if own.1.is_known() { own.1 } else { latest.1 };
            (past.stack, past.clue) = *latest;
        }
    }
}
