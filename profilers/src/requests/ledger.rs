//! Takes finished requests, has some of them explained, and keeps the sums and the slowest.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::rc::Rc;

use prof_core::traffic::ConnectionId;
use prof_core::{Context, Event, Kind, Nanos, Pid, Thread, ThreadId, Tid};
use rustc_hash::FxHashMap;

use super::events;
use super::services::{Request, ServiceId, Services};
use crate::heat::Heat;
use crate::waits::{Actor, Handling, Mark, Share, WaitGraph};

/// The graph learns some things about a wait up to 20 ms after its end. A connection may also show
/// by then that what it had were no requests.
pub(super) const LAG: Nanos = Nanos::millis(25);
/// Fewer than a thread's history holds, however fast requests come.
const MAX_PENDING: usize = 4_096;

#[derive(Default)]
pub(super) struct Ledger {
    /// Absent if no causes are wanted.
    pub(super) graph: Option<WaitGraph>,
    pub(super) services: Services,
    /// The main thread of each process in sight.
    leaders: FxHashMap<Pid, ThreadId>,
    pub(super) heat: Heat<ServiceId>,
    pub(super) than: Option<Nanos>,
    /// How many requests are listed one by one.
    pub(super) room: usize,
    /// As a producer it emits each request, and keeps nothing.
    pub(super) emits: Option<Kind>,
    /// If present, the requests go here, and into no sum.
    pub(super) found: Option<Vec<Request>>,
    /// A request that starts before this may have lost events.
    pub(super) blind_until: Nanos,
    pending: VecDeque<Request>,
    /// Up to twice `room`, so that it is seldom sorted.
    slowest: Vec<Request>,
    /// No shorter request can be among those.
    least_listed: Nanos,
}

impl Ledger {
    /// The thread at this time, and whether it is in scope. Without a graph, none is followed.
    #[inline]
    pub(super) fn actor(&self, thread: ThreadId, at: Nanos) -> Option<(Actor, bool)> {
        match &self.graph {
            Some(graph) => graph.actor(thread, at),
            None => Some((Actor::default().at(at), true)),
        }
    }

    #[inline]
    pub(super) fn mark(&mut self, actor: Actor, mark: Mark) {
        if let Some(graph) = &mut self.graph {
            graph.mark(actor, mark);
        }
    }

    pub(super) fn enter(&mut self, id: ThreadId, context: &Context) {
        let thread = context.thread(id);
        self.leaders.extend(thread.is_leader().then_some((thread.pid, id)));
    }

    pub(super) fn leave(&mut self, event: &Event, context: &mut Context) {
        let pid = context.thread(event.thread).pid;
        if self.leaders.get(&pid) == Some(&event.thread) {
            self.leaders.remove(&pid);
        }
        // An event needs its thread.
        if self.emits.is_some() {
            self.catch_up(Nanos::NEVER, event.time, context);
        }
    }

    pub(super) fn process_of(&self, id: ThreadId, context: &Context) -> Thread {
        let Thread { pid, comm, .. } = context.thread(id);
        let comm = self.leaders.get(&pid).map_or(comm, |leader| context.thread(*leader).comm);
        Thread { tid: Tid(pid.0), pid, comm }
    }

    #[inline]
    pub(super) fn add(&mut self, request: Request) {
        match request.handling.span.start < self.blind_until {
            true => self.services[request.service].figures.uncounted += 1,
            false => self.pending.push_back(request),
        }
    }

    /// Drops what it still can of a connection that has no requests after all.
    pub(super) fn retract(&mut self, connection: ConnectionId) {
        self.pending.retain(|request| request.handling.connection != Some(connection));
    }

    /// Deals with the requests that ended well before `now`. `time` is that of the current event.
    #[inline]
    pub(super) fn catch_up(&mut self, now: Nanos, time: Nanos, context: &mut Context) {
        loop {
            let is_full = self.pending.len() >= MAX_PENDING;
            let is_due = |next: &mut Request| is_full || next.handling.span.end + LAG <= now;
            let Some(request) = self.pending.pop_front_if(is_due) else { break };
            self.settle(request, time, context);
        }
    }

    fn is_slow(&self, duration: Nanos) -> bool {
        self.than.is_some_and(|than| duration > than)
    }

    fn is_listed(&self, duration: Nanos) -> bool {
        self.than.is_none_or(|than| duration > than)
            && (self.emits.is_some() || self.room > 0 && duration >= self.least_listed)
    }

    /// The explanation of a request, if it is going to be needed.
    pub(super) fn explain(
        &mut self,
        service: ServiceId,
        handling: &Handling,
    ) -> Option<Rc<[Share]>> {
        let duration = handling.span.end - handling.span.start;
        let tally = &self.services[service].figures.tally;
        let is_sampled = || tally.weight_of(handling.span, self.is_slow(duration)).is_some();
        let is_summed = self.emits.is_none() && self.found.is_none();
        let is_needed = self.is_listed(duration) || is_summed && is_sampled();
        Some(self.graph.as_mut().filter(|_| is_needed)?.explain(handling).into())
    }

    fn settle(&mut self, mut request: Request, now: Nanos, context: &mut Context) {
        let (duration, service) = (request.duration(), request.service);
        let (is_slow, is_listed) = (self.is_slow(duration), self.is_listed(duration));
        if let Some(found) = &mut self.found {
            return found.extend((is_slow || self.than.is_none()).then_some(request));
        }
        request.shares = request.shares.or_else(|| self.explain(service, &request.handling));
        if let Some(kind) = self.emits {
            let tables = self.graph.as_ref().map(WaitGraph::tables);
            if is_listed {
                events::emit(kind, now, (&request, &self.services[service]), tables, context);
            }
            return;
        }
        self.heat.add(service, request.handling.span.end, duration.0);
        let tally = &mut self.services[service].figures.tally;
        tally.add(request.handling.span, is_slow, request.shares.as_deref());
        if is_listed {
            self.slowest.push(request);
            if self.slowest.len() >= self.room.saturating_mul(2) {
                self.keep_slowest();
                self.least_listed = self.slowest.last().map_or(Nanos(0), Request::duration);
            }
        }
    }

    fn keep_slowest(&mut self) {
        self.slowest.sort_by_key(|request| Reverse(request.duration()));
        self.slowest.truncate(self.room);
    }

    /// The window's, the slowest first.
    pub(super) fn take_slowest(&mut self) -> Vec<Request> {
        self.keep_slowest();
        self.least_listed = Nanos(0);
        std::mem::take(&mut self.slowest)
    }
}
