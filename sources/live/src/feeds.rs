//! The open facilities of a run, which the reader treats as one.

use std::os::fd::BorrowedFd;

use anyhow::Result;
use prof_core::source::{Round, TaskKey};
use prof_core::{Nanos, Pid, Tid};
use prof_kernel::host;
use prof_symbols::Capture;

use crate::feed::{Feed, Scheduler, Sink};
use crate::system::census::Listing;

pub(crate) struct Feeds {
    pub(crate) scheduler: Box<dyn Scheduler>,
    others: Others,
}

/// Apart from the scheduler, so that it can have them drained during a census.
struct Others {
    feeds: Vec<Box<dyn Feed>>,
    captures: Vec<Capture>,
    end: Nanos,
    window_end: Nanos,
}

impl Feeds {
    pub(crate) fn new(scheduler: Box<dyn Scheduler>, feeds: Vec<Box<dyn Feed>>) -> Self {
        let others =
            Others { feeds, captures: Vec::new(), end: Nanos::NEVER, window_end: Nanos(0) };
        Self { scheduler, others }
    }

    fn all(&self) -> impl Iterator<Item = &dyn Feed> {
        let others = self.others.feeds.iter().map(|feed| &**feed);
        std::iter::once(&*self.scheduler as &dyn Feed).chain(others)
    }

    pub(crate) fn count(&self) -> usize {
        1 + self.others.feeds.len()
    }

    /// The scheduler's is the first.
    pub(crate) fn get_mut(&mut self, index: usize) -> &mut dyn Feed {
        match index.checked_sub(1) {
            None => &mut *self.scheduler,
            Some(other) => &mut *self.others.feeds[other],
        }
    }

    pub(crate) fn make_room(&mut self, round: &mut Round) -> Result<()> {
        let Others { feeds, captures, end, window_end } = &mut self.others;
        let (started, end, window_end) = (host::now(), *end, *window_end);
        let key_of = &|tid: Tid| TaskKey(tid.0);
        let mut sink =
            Sink { round, captures, started, is_boundary: false, end, window_end, key_of };
        let others = feeds.iter_mut().map(|feed| &mut **feed);
        let all = std::iter::once(&mut *self.scheduler as &mut dyn Feed).chain(others);
        all.filter(|feed| feed.fills_before_start()).try_for_each(|feed| feed.drain(&mut sink))
    }

    pub(crate) fn start(&mut self, time: Nanos) -> Result<()> {
        (0..self.count()).try_for_each(|index| self.get_mut(index).start(time))
    }

    pub(crate) fn slack(&self) -> Nanos {
        self.all().map(Feed::slack).max().unwrap_or_default()
    }

    pub(crate) fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        self.all().flat_map(Feed::poll_fds).collect()
    }

    pub(crate) fn end_window_at(&mut self, time: Nanos) {
        self.others.window_end = time;
    }

    pub(crate) fn drain(
        &mut self,
        round: &mut Round,
        now: Nanos,
        is_boundary: bool,
        end: Nanos,
    ) -> Result<()> {
        self.others.end = end;
        self.others.drain_with(&mut *self.scheduler, round, now, is_boundary)
    }

    pub(crate) fn list_threads(
        &mut self,
        only: Option<&[Pid]>,
        round: &mut Round,
    ) -> Result<Vec<Listing>> {
        let Self { scheduler, others } = self;
        scheduler.list_threads(only, &mut |scheduler| {
            others.drain_with(scheduler, round, host::now(), false)
        })
    }
}

impl Others {
    fn drain_with(
        &mut self,
        scheduler: &mut dyn Scheduler,
        round: &mut Round,
        started: Nanos,
        is_boundary: bool,
    ) -> Result<()> {
        let Self { end, window_end, .. } = *self;
        let (captures, key_of) = (&mut self.captures, &|tid: Tid| TaskKey(tid.0));
        let mut sink = Sink { round, captures, started, is_boundary, end, window_end, key_of };
        scheduler.drain(&mut sink)?;
        let mut sink = Sink { key_of: &|tid| scheduler.key_of(tid), ..sink };
        self.feeds.iter_mut().try_for_each(|feed| feed.drain(&mut sink))
    }
}
