//! What one wait, taken alone, shows about whether its thread is held up or has nothing to do.

use prof_core::State;
use prof_core::object::Role;
use prof_core::sched::{Reason, WakerKind};

use super::hints::Hint;
use super::loops::Away;
use super::timeline::{Ending, PastStay};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Evidence {
    /// For a CPU, the disk, or room to write; or it is stopped.
    Resource,
    Lock,
    /// For a lock that readers have.
    Readers,
    /// For a stop-the-world pause to end.
    Pause,
    /// For the pause that it has asked for.
    Pauser,
    /// It has a request to answer.
    InRequest,
    /// It is an event loop's thread, and has been away from the loop for long.
    Stall,
    /// It has asked for something.
    Reply,
    /// It may be a stall or a wait for a reply, and no chain can settle that.
    Doubtful,
    /// It is for another thread, whose doings must decide.
    Thread,
    /// The same, on a condition variable.
    Condition,
    /// The same, but the source does not even give a reason.
    Unexplained,
    /// For work from another thread, for a child, or for a thread to exit.
    Work,
    /// A sleep that the program asked for.
    Sleep,
    /// A poll that timed out while a request was unanswered, and did not lead to the answer.
    Delay,
    /// A thread was free while a request that it had read awaited something that prof cannot see.
    SetAside,
    /// For a request, or other input from outside.
    Input,
    /// For anything else that shows no work under way, such as a timeout.
    Nothing,
    /// It is running, or nothing is known of it.
    #[default]
    None,
}

impl Evidence {
    /// Whether the thread is held up, wherever the chain leads.
    #[inline]
    pub(crate) fn proves_blocking(self) -> bool {
        use Evidence::*;
        matches!(self, Resource | Lock | Readers | Pause | Pauser | InRequest | Stall)
    }

    /// Whether the thread has nothing to do, wherever the chain leads.
    #[inline]
    pub(crate) fn proves_idleness(self) -> bool {
        use Evidence::*;
        matches!(self, Work | Sleep | Delay | Input | Nothing)
    }

    /// `is_join` is whether the waker exited right afterwards. The strongest evidence comes first.
    #[inline]
    pub(super) fn of(past: &PastStay, hint: Option<Hint>, is_join: impl Fn() -> bool) -> Self {
        use Reason::{Child, Disk, Fault, Frozen, Futex, Net, Other, Poll, Timer};
        let PastStay { state, reason, clue, ending, away, .. } = *past;
        let has_timed_out = ending == Ending::By(WakerKind::Timer);
        let may_be_lock = matches!(reason, Futex | Other | Poll | Reason::None);
        match (state, reason, clue.role, hint) {
            (State::Running, ..) if away == Away::No => Self::None,
            (State::RunDelay, ..) => Self::Resource,
            (State::Idle | State::Parked, ..) => Self::Nothing,
            (.., Some(Hint::Pauser)) => Self::Pauser,
            (.., Some(Hint::Pause)) => Self::Pause,
            (_, _, Role::Shared, _) => Self::Readers,
            (_, _, Role::Held, _) => Self::Lock,
            (_, Futex, _, Some(Hint::WriteLock)) => Self::Readers,
            (_, Reason::Lock, ..) => Self::Lock,
            (State::Uninterruptible | State::Stopped | State::Traced, ..) if reason != Child => {
                Self::Resource
            }
            (_, Disk | Fault | Frozen, ..) => Self::Resource,
            (_, _, Role::Request, _) => Self::Input,
            (_, _, Role::Reply, _) | (.., Some(Hint::Result)) => Self::Reply,
            // A poll for room to write is also woken when there was room all along.
            (_, _, Role::Drain, _) if reason != Poll => Self::Resource,
            (.., Some(hint)) if hint.is_lock() && may_be_lock => Self::Lock,
            (.., Some(Hint::Work)) if reason == Net => Self::Input,
            (.., Some(Hint::Work)) if has_timed_out => Self::Nothing,
            (.., Some(Hint::Work)) => Self::Work,
            _ if matches!(away, Away::Stall | Away::Request) => Self::Stall,
            (_, Poll, role, _)
                if clue.in_request && ending.waker().is_none() && role != Role::Sleep =>
            {
                if past.led_to_answer { Self::InRequest } else { Self::Delay }
            }
            _ if clue.in_request => Self::InRequest,
            (_, _, Role::Unanswered, _) => Self::Doubtful,
            _ if away == Away::Maybe => Self::Doubtful,
            (_, Timer, ..) | (_, _, Role::Sleep, _) | (.., Some(Hint::Sleep)) => Self::Sleep,
            (_, Child, ..) | (_, _, Role::Join, _) => Self::Work,
            (_, Other, ..) => Self::Nothing,
            _ if has_timed_out => Self::Nothing,
            (_, Poll, ..) if ending.waker().is_none() => Self::Input,
            (_, Net, ..) if clue.is_known() && ending.waker().is_none() => Self::Input,
            (_, Futex | Reason::None, ..) if is_join() => Self::Work,
            (_, Reason::None, ..) => Self::Unexplained,
            (.., Some(Hint::Condition)) => Self::Condition,
            _ => Self::Thread,
        }
    }
}
