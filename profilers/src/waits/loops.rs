//! Finds the times when a thread that runs an event loop stays away from its poll.

use prof_core::identity::Serial;
use prof_core::object::Role;
use prof_core::sched::Reason;
use prof_core::{Nanos, Window};
use rustc_hash::FxHashMap;

use super::pending::PendingWait;

pub(super) const MIN_STALL: Nanos = Nanos::millis(20);
/// A thread that is back in its poll within this time has returned at once.
pub(super) const AT_ONCE: Nanos = Nanos::millis(5);
const MIN_QUICK_RETURNS: u32 = 3;
/// A thread that waits more often than this with no poll has gone on to something else.
const MAX_HELD: usize = 64;
const MAX_POLLERS: usize = 16_384;

/// Whether a stay kept its thread from an event loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Away {
    #[default]
    No,
    /// The thread has an `epoll` instance to itself, but was not seen to return to it at once.
    Maybe,
    Stall,
    /// As a stall, but the thread polls for one client only, so it is that one's request that is slow.
    Request,
}

/// The thread that waits in each `epoll` instance, or `None` if several take turns at it.
#[derive(Default)]
pub(super) struct Pollers(FxHashMap<u64, Option<Serial>>);

impl Pollers {
    pub(super) fn is_sole_user(&mut self, poller: u64, thread: Serial) -> bool {
        if self.0.len() >= MAX_POLLERS {
            self.0.clear();
        }
        let user = self.0.entry(poller).or_insert(Some(thread));
        user.take_if(|user| *user != thread);
        user.is_some()
    }
}

/// One thread's loop.
#[derive(Default)]
pub(super) struct EventLoop {
    /// When it last came out of its poll.
    left_at: Option<Nanos>,
    /// When it last did that, or sent something. A loop that is merely busy keeps sending.
    progress_at: Nanos,
    /// The `epoll` instance that it uses most, and by how many more waits than any other.
    poller: (u64, u32),
    is_shared: bool,
    has_served: bool,
    /// The socket that has ended all its polls, if one has.
    only_client: Option<u64>,
    has_other_sources: bool,
    returns: u32,
    quick_returns: u32,
    /// Its waits since it left. They are a stall only if it comes back.
    held: Vec<PendingWait>,
}

/// What a loop gives to be charged.
pub(super) enum Output {
    Wait(PendingWait),
    /// A span with no progress. The time that the thread ran in it is a stall, if there is enough.
    NoProgress(Window, Away),
}

impl EventLoop {
    /// Takes the thread's sleeps in their order. `poller` is the wait's `epoll` instance.
    #[inline]
    pub(super) fn take(
        &mut self,
        wait: PendingWait,
        poller: Option<(u64, bool)>,
        mut give: impl FnMut(Output),
    ) {
        if !self.returns(&wait, poller, &mut give) && self.left_at.is_some() {
            if self.held.len() < MAX_HELD {
                return self.held.push(wait);
            }
            self.give_up(&mut give);
        }
        give(Output::Wait(wait));
    }

    /// Whether the thread is back in its loop with this wait.
    #[inline]
    pub(super) fn returns(
        &mut self,
        wait: &PendingWait,
        poller: Option<(u64, bool)>,
        give: &mut impl FnMut(Output),
    ) -> bool {
        if wait.past.reason != Reason::Poll || !self.is_own_poll(wait, poller) {
            return false;
        }
        if let Some(left_at) = self.left_at {
            self.returns += 1;
            self.quick_returns += u32::from(wait.past.start - left_at < AT_ONCE);
            self.end_absence(wait.past.start, self.away(), give);
        }
        self.left_at = Some(wait.past.end);
        self.progress_at = self.progress_at.max(wait.past.end);
        true
    }

    /// Time in which the thread may have come back unseen does not count as time away.
    pub(super) fn excuse(&mut self, time: Nanos) {
        self.left_at = self.left_at.map(|left_at| left_at + time);
        self.progress_at += time;
    }

    /// Takes a wait in `epoll`, and the object that ended it.
    pub(super) fn note_source(&mut self, wait: &PendingWait, object: u64) {
        match wait.past.clue.role {
            Role::Request => {
                self.has_other_sources |= *self.only_client.get_or_insert(object) != object
            }
            _ => self.has_other_sources |= !wait.past.clue.in_request,
        }
    }

    /// A blocking call may poll too, as a client does for its reply.
    fn is_own_poll(&mut self, wait: &PendingWait, poller: Option<(u64, bool)>) -> bool {
        let Some((id, is_sole_user)) = poller else {
            let role = wait.past.clue.role;
            self.has_served |= role == Role::Request;
            return match self.poller {
                (0, _) => self.has_served && !matches!(role, Role::Reply | Role::Sleep),
                _ => !wait.past.clue.is_known(),
            };
        };
        match &mut self.poller {
            (own, lead) if *own == id => *lead += 1,
            (own, 0) => *own = id,
            (_, lead) => *lead -= 1,
        }
        let is_own = self.poller.0 == id;
        self.is_shared = if is_own { !is_sole_user } else { self.is_shared };
        is_own
    }

    fn away(&self) -> Away {
        match self.quick_returns {
            _ if self.is_shared => Away::No,
            _ if self.only_client.is_some() && !self.has_other_sources => Away::Request,
            quick if quick >= MIN_QUICK_RETURNS.max(self.returns / 4) => Away::Stall,
            _ if self.poller.0 != 0 => Away::Maybe,
            _ => Away::No,
        }
    }

    /// The same for a thread that has not come back to its poll.
    fn away_so_far(&self) -> Away {
        Some(self.away()).filter(|away| *away != Away::Maybe).unwrap_or_default()
    }

    fn end_absence(&mut self, now: Nanos, away: Away, give: &mut impl FnMut(Output)) {
        let is_long = self.left_at.is_some_and(|left_at| now - left_at >= MIN_STALL);
        for mut wait in self.held.drain(..) {
            // Whoever waits for work in between is more likely a pool's thread than a loop's.
            let counts = away != Away::Maybe || wait.past.reason != Reason::Futex;
            wait.past.away = if is_long && counts { away } else { Away::No };
            give(Output::Wait(wait));
        }
        self.progress(now, away, give);
    }

    fn progress(&mut self, now: Nanos, away: Away, give: &mut impl FnMut(Output)) {
        let start = self.progress_at;
        self.progress_at = start.max(now);
        if self.left_at.is_some() && now - start >= MIN_STALL && away != Away::No {
            give(Output::NoProgress(Window { start, end: now }, away));
        }
    }

    pub(super) fn sent(&mut self, now: Nanos, mut give: impl FnMut(Output)) {
        self.progress(now, self.away_so_far(), &mut give);
    }

    /// `open` is the wait that the thread is in.
    pub(super) fn end_window(
        &mut self,
        now: Nanos,
        open: Option<&mut PendingWait>,
        mut give: impl FnMut(Output),
    ) {
        match open {
            Some(open) if open.past.reason == Reason::Poll => {
                self.end_absence(open.past.start, self.away(), &mut give)
            }
            _ => {
                let is_first_wait = self.held.len() + usize::from(open.is_some()) <= 1;
                let away = if is_first_wait { self.away_so_far() } else { Away::No };
                let is_long = self.left_at.is_some_and(|left_at| now - left_at >= MIN_STALL);
                open.filter(|_| is_long).into_iter().for_each(|open| open.past.away = away);
                self.end_absence(now, away, &mut give);
            }
        }
    }

    /// The same for a lazy graph, which needs each stall whole. One that has lasted for `patience`
    /// is given as it stands, and the thread is then taken to have left its loop.
    pub(super) fn look(
        &mut self,
        (now, patience): (Nanos, Nanos),
        open: Option<&mut PendingWait>,
        mut give: impl FnMut(Output),
    ) {
        let Some(left_at) = self.left_at else { return };
        let away = if self.held.len() + usize::from(open.is_some()) <= 1 {
            self.away_so_far()
        } else {
            Away::No
        };
        match open {
            Some(open) if open.past.reason == Reason::Poll => {
                return self.end_absence(open.past.start, self.away(), &mut give);
            }
            Some(open) if now - open.past.start >= MIN_STALL => open.past.away = away,
            _ if now - self.progress_at >= patience => {
                self.end_absence(now, self.away_so_far(), &mut give);
                self.left_at = None;
            }
            _ => {}
        }
        if now - left_at >= patience {
            self.held.drain(..).map(Output::Wait).for_each(give);
        }
    }

    /// The thread is not coming back.
    pub(super) fn give_up(&mut self, give: impl FnMut(Output)) {
        self.left_at = None;
        self.held.drain(..).map(Output::Wait).for_each(give);
    }
}
