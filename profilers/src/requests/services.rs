//! The addresses that requests go to, and what each has had in this window.

use std::rc::Rc;

use prof_core::{Comm, Cpu, Nanos, Thread, ThreadId};
use rustc_hash::FxHashMap;

use super::handshake::TlsVotes;
use super::tally::Tally;
use super::turns::Misfit;
use crate::waits::{Handling, Share};

const MAX_SERVICES: usize = 2_000;
const OTHER: &str = "other";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    /// A process in scope serves it.
    Server,
    /// A process in scope asks it.
    Client,
    /// It matters only as a part of other requests.
    Unreported,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ServiceId(u32);

pub(super) struct Service {
    pub(super) address: Rc<str>,
    /// The first process that was seen to use it, of those with this name.
    pub(super) process: Thread,
    pub(super) side: Side,
    pub(super) tls_votes: TlsVotes,
    pub(super) figures: Figures,
}

#[derive(Default)]
pub(super) struct Figures {
    pub(super) tally: Tally,
    /// Connections, by [`Misfit`].
    pub(super) unmatched: [u64; Misfit::NAMES.len()],
    pub(super) handshakes: u64,
    /// Requests that a gap touched, and marked ones that had no end.
    pub(super) uncounted: u64,
    /// How many have long had no answer, and the start of the oldest.
    pub(super) unanswered: Option<(u64, Nanos)>,
}

impl Figures {
    pub(super) fn is_empty(&self) -> bool {
        let others = self.unmatched.iter().sum::<u64>() + self.handshakes + self.uncounted;
        self.tally.count() + others == 0 && self.unanswered.is_none()
    }

    pub(super) fn add_unanswered(&mut self, start: Nanos) {
        let (count, oldest) = self.unanswered.unwrap_or((0, start));
        self.unanswered = Some((count + 1, oldest.min(start)));
    }
}

/// One that a process in scope has answered.
pub(super) struct Request {
    pub(super) service: ServiceId,
    pub(super) client: Rc<str>,
    /// The thread that dealt with it last, unless that has gone.
    pub(super) thread: Option<(ThreadId, Cpu)>,
    pub(super) handling: Handling,
    pub(super) shares: Option<Rc<[Share]>>,
}

impl Request {
    pub(super) fn duration(&self) -> Nanos {
        self.handling.span.end - self.handling.span.start
    }
}

#[derive(Default)]
pub(super) struct Services {
    pub(super) all: Vec<Service>,
    ids: FxHashMap<(Rc<str>, Comm, Side), ServiceId>,
}

impl Services {
    pub(super) fn find(&mut self, address: &Rc<str>, process: Thread, side: Side) -> ServiceId {
        let mut key = (address.clone(), process.comm, side);
        if self.all.len() >= MAX_SERVICES && !self.ids.contains_key(&key) {
            key = (OTHER.into(), Comm::new(OTHER.as_bytes()), side);
        }
        *self.ids.entry(key).or_insert_with_key(|(address, comm, _)| {
            let (tls_votes, figures) = Default::default();
            let process = Thread { comm: *comm, ..process };
            self.all.push(Service { address: address.clone(), process, side, tls_votes, figures });
            ServiceId(self.all.len() as u32 - 1)
        })
    }
}

impl std::ops::Index<ServiceId> for Services {
    type Output = Service;

    #[inline]
    fn index(&self, id: ServiceId) -> &Service {
        &self.all[id.0 as usize]
    }
}

impl std::ops::IndexMut<ServiceId> for Services {
    #[inline]
    fn index_mut(&mut self, id: ServiceId) -> &mut Service {
        &mut self.all[id.0 as usize]
    }
}
