//! What a thread did for which request. A busy event loop never sleeps, so only the data that it
//! read and sent shows what its time depended on.

use std::rc::Rc;

use prof_core::traffic::ConnectionId;
use prof_core::{Nanos, Window};

use super::objects::PlaceKey;
use super::timeline::TimelineId;

/// A thread at a moment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Actor {
    pub(super) timeline: TimelineId,
    pub(crate) at: Nanos,
}

impl Actor {
    /// The same thread at another moment.
    pub(crate) fn at(self, at: Nanos) -> Self {
        Self { at, ..self }
    }
}

/// How a server dealt with one request.
#[derive(Clone, Debug)]
pub(crate) struct Handling {
    pub(crate) span: Window,
    /// What its marks carry. With none, all that its thread did was for it.
    pub(crate) connection: Option<ConnectionId>,
    /// Who read the last of the request.
    pub(crate) taken: Actor,
    /// Who sent the last of the reply that the kernel did not hold back.
    pub(crate) answered: Actor,
    /// When the server was waiting for more from the client, in order.
    pub(crate) client_turns: Vec<Window>,
    /// For a request that came before its connection was accepted, the time of the first read.
    pub(crate) unaccepted_until: Nanos,
}

/// What a thread has read from a server that its process had asked.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) asked: Actor,
    pub(crate) arrived: Nanos,
    pub(crate) server: PlaceKey,
    /// If that server is in sight.
    pub(crate) handling: Option<Handling>,
}

#[derive(Clone, Debug)]
pub(crate) enum Mark {
    /// It read a request, or a part of one.
    Took(ConnectionId),
    Answered(ConnectionId),
    /// It sent a request of its own.
    Asked,
    Replied(Rc<Reply>),
}

impl Mark {
    /// The connection whose request it is about.
    pub(super) fn client(&self) -> Option<ConnectionId> {
        match self {
            Self::Took(client) | Self::Answered(client) => Some(*client),
            Self::Asked | Self::Replied(_) => None,
        }
    }
}
