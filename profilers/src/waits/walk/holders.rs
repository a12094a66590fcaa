//! Splits a wait for a lock among all who held it meanwhile. Each has the time from the release
//! before its own.

use std::hash::BuildHasher;

use prof_core::object::Role;
use prof_core::{Nanos, Window};
use rustc_hash::FxBuildHasher;

use super::{EXITING, StandIn, Walk, length};
use crate::waits::chains::{NodeId, Root};
use crate::waits::queues::Queue;
use crate::waits::timeline::{Ending, PastStay, Timeline, TimelineId};

/// With more holders than this, a run of short turns is judged by one moment in it. Otherwise the
/// work would grow with the square of the queue's length.
const MAX_TURNS: usize = 8;

/// The value that a wait on glibc's rwlock expects while a writer has it.
const WRITTEN: u32 = 3;

impl Walk<'_> {
    /// For a writer's wait: whether it was for another writer, and not for readers.
    pub(super) fn had_one_writer(&self, past: &PastStay) -> bool {
        let is_glibc = || {
            self.stacks.frames(past.stack).iter().any(|frame| frame.name.contains("pthread_rwlock"))
        };
        let object = self.objects.get(past.clue.object).filter(|_| past.clue.role != Role::Shared);
        object.is_some_and(|object| object.value == WRITTEN && is_glibc())
    }

    #[inline]
    pub(super) fn share_out_lock(
        &mut self,
        node: NodeId,
        past: &PastStay,
        span: Window,
        depth: usize,
    ) {
        match self.queues.get(past.queue) {
            Some(queue) => self.share_out_queue(node, past, queue, span, depth),
            None => self.last_turn(node, past, span, depth),
        }
    }

    #[inline]
    fn last_turn(&mut self, node: NodeId, past: &PastStay, span: Window, depth: usize) {
        let history = self.history;
        let span = match past.ending {
            Ending::WokenBy(waker) if past.clue.is_known() => {
                history.get(waker).map_or(span, |peer| self.without_transit(node, past, peer, span))
            }
            _ => span,
        };
        let wakes_at_end = matches!(past.ending, Ending::WokenBy(_)) && span.end == past.end;
        match past.ending.waker() {
            Some(_) if span.start == span.end => {}
            Some(waker) => {
                let rest = self.until_leader_exits(node, waker, past, span, depth);
                self.turn_of(node, waker, rest, wakes_at_end, depth)
            }
            None => self.end(node, Root::Open, span),
        }
    }

    /// Whoever waits for a process to exit is woken by its last thread, which may be any idle one.
    /// This charges the main thread for as long as that lived, and returns the rest of `span`.
    #[inline]
    fn until_leader_exits(
        &mut self,
        node: NodeId,
        waker: TimelineId,
        past: &PastStay,
        span: Window,
        depth: usize,
    ) -> Window {
        let history = self.history;
        let is_exiting = |last: &&Timeline| {
            last.has_exited
                && last.left_at.is_some_and(|left| left - past.end < EXITING)
                && last.thread.pid != self.chains.node(node).latest_member.pid
        };
        let leader = history.get(waker).filter(is_exiting).and_then(|last| history.leader_of(last));
        let exit = leader
            .filter(|leader| leader.has_exited)
            .and_then(|leader| Some(leader.stays.back()?.end));
        let Some((leader, exit)) = leader.zip(exit).filter(|(_, exit)| *exit > span.start) else {
            return span;
        };
        let end = exit.min(span.end);
        self.follow(node, leader, Window { end, ..span }, false, depth);
        Window { start: end, ..span }
    }

    #[inline]
    pub(super) fn turn_of(
        &mut self,
        node: NodeId,
        holder: TimelineId,
        span: Window,
        wakes: bool,
        depth: usize,
    ) {
        match self.history.get(holder) {
            Some(holder) => self.follow(node, holder, span, wakes, depth),
            None => self.end(node, Root::History, span),
        }
    }

    fn share_out_queue(
        &mut self,
        node: NodeId,
        past: &PastStay,
        queue: &Queue,
        span: Window,
        depth: usize,
    ) {
        self.chains.node_mut(node).had_queue = true;
        let mut reached = queue.forgotten_until.clamp(span.start, span.end);
        self.end(node, Root::History, Window { end: reached, ..span });
        let is_long = queue.after(span.end) - queue.after(reached) > MAX_TURNS;
        let stride = Nanos(length(span).0 / MAX_TURNS as u64);
        while reached < span.end {
            // The start of the turn that is going on a stride from here.
            let until = queue.after((reached + stride).min(span.end)).checked_sub(1);
            let until = until.map_or(reached, |index| queue.releases[index].0);
            reached = if is_long && queue.after(until) > queue.after(reached) + 1 {
                let run = Window { start: reached, end: until };
                let offset = FxBuildHasher.hash_one((past.start, until)) % length(run).0;
                let moment = reached + Nanos(offset);
                self.stand_in = Some(StandIn { weight: length(run), extent: run });
                self.one_turn(
                    node,
                    past,
                    queue,
                    Window { start: moment, end: moment + Nanos(1) },
                    depth,
                );
                self.stand_in = None;
                until
            } else {
                self.one_turn(node, past, queue, Window { start: reached, ..span }, depth)
            };
        }
    }

    /// Charges the turn that `span` starts in. Returns how far it has got.
    fn one_turn(
        &mut self,
        node: NodeId,
        past: &PastStay,
        queue: &Queue,
        span: Window,
        depth: usize,
    ) -> Nanos {
        let index = queue.after(span.start);
        let began = index.checked_sub(1).map_or(Nanos(0), |before| queue.releases[before].0);
        let next = queue.releases.get(index).copied().filter(|(time, _)| *time < past.end);
        self.narrow_to(began, next.map_or(past.end, |(time, _)| time));
        let Some((released, holder)) = next else {
            self.last_turn(node, past, span, depth);
            return span.end;
        };
        let turn = Window { end: span.end.min(released), ..span };
        self.turn_of(node, holder, turn, turn.end == released, depth);
        turn.end
    }
}
