//! Follows a request's critical path, backwards from the last byte of its reply.
//!
//! The path stays on a thread until it meets a reply that the thread read, or a hand-over from
//! another thread. Each stretch on a thread is then charged as any waker's time is.

use std::rc::Rc;

use prof_core::identity::Identity;
use prof_core::sched::{Reason, WakerKind};
use prof_core::{Nanos, State, Window};

use super::{MAX_DEPTH, Walk, evidence};
use crate::waits::chains::{NodeId, Root, Step};
use crate::waits::evidence::Evidence;
use crate::waits::hints::Hint;
use crate::waits::marks::{Handling, Mark, Reply};
use crate::waits::stacks::StackKey;
use crate::waits::timeline::{Ending, PastStay, Timeline, TimelineId};

/// A sleep that ends this soon after data has arrived was ended by that data.
const WAKING: Nanos = Nanos::micros(200);
/// How many marks a loop may make between reading replies and acting on them.
const BATCH: usize = 64;

/// Where the path leaves a thread.
enum Turn {
    Reply(Rc<Reply>),
    /// Another thread woke this one at that time, with the request or its result.
    HandOver(TimelineId, Nanos),
    /// The thread had nothing to do in this wait, though the request was unanswered.
    Idle(PastStay),
}

/// One request on one of its threads.
#[derive(Clone, Copy)]
struct Leg<'a> {
    node: NodeId,
    request: &'a Handling,
    timeline: &'a Timeline,
    depth: usize,
}

impl Leg<'_> {
    fn is_own(&self, mark: &Mark) -> bool {
        mark.client().is_some() && mark.client() == self.request.connection
    }

    fn is_foreign(&self, mark: &Mark) -> bool {
        self.request.connection.is_some() && mark.client().is_some() && !self.is_own(mark)
    }
}

fn cut(span: Window, time: Nanos) -> (Window, Window) {
    let time = time.clamp(span.start, span.end);
    (Window { end: time, ..span }, Window { start: time, ..span })
}

impl Walk<'_> {
    pub(in crate::waits) fn charge_request(&mut self, request: &Handling) {
        self.chains.next_wait(request.span.start);
        let timeline = self.history.get(request.taken.timeline);
        let thread = timeline.map(|timeline| timeline.thread).unwrap_or_default();
        // Under a step that awaits a reply, no chain goes on into the server's other clients.
        let step = Step { evidence: Evidence::Reply, ..self.bare_step(Identity::default()) };
        if let Some(node) = self.chains.enter(None, &step, &thread, Nanos(0)) {
            self.trace(node, request, request.span, 1);
        }
    }

    /// Charges the part of a request that is in `span`.
    fn trace(&mut self, node: NodeId, request: &Handling, span: Window, depth: usize) {
        let Some(timeline) = self.history.get(request.taken.timeline) else {
            return self.end(node, Root::History, span);
        };
        let reader = Leg { node, request, timeline, depth };
        let (handled, held_back) = cut(span, request.answered.at);
        let (mut unread, working) = cut(handled, request.taken.at);
        for turn in &request.client_turns {
            let (before, rest) = cut(unread, turn.start);
            let (waiting, after) = cut(rest, turn.end);
            self.await_reading(reader, before);
            self.await_client(reader, Evidence::Input, waiting);
            unread = after;
        }
        self.await_reading(reader, unread);
        self.trace_work(reader, working);
        self.await_client(reader, Evidence::Resource, held_back);
    }

    fn await_reading(&mut self, reader: Leg, span: Window) {
        let (unaccepted, rest) = cut(span, reader.request.unaccepted_until);
        self.shares.iter_mut().for_each(|shares| shares.is_unaccepted = true);
        self.work_after_arrival(reader, unaccepted);
        self.shares.iter_mut().for_each(|shares| shares.is_unaccepted = false);
        self.work_after_arrival(reader, rest);
    }

    fn await_client(&mut self, leg: Leg, evidence: Evidence, span: Window) {
        let step = self.step_on_socket(leg.timeline.thread, evidence);
        self.end_with(leg, step, Root::Net, span);
    }

    fn step_on_socket(&mut self, thread: Identity, evidence: Evidence) -> Step {
        Step {
            state: Some(State::Sleeping),
            reason: Reason::Net,
            evidence,
            ..self.bare_step(thread)
        }
    }

    fn end_with(&mut self, leg: Leg, step: Step, root: Root, span: Window) {
        if span.start < span.end
            && let Some(node) = self.enter(leg.node, step, leg.timeline.thread, span)
        {
            self.end(node, root, span);
        }
    }

    /// Charges the time from the request's last read to its reply.
    fn trace_work(&mut self, reader: Leg, mut span: Window) {
        let (mut id, mut shared) = (reader.request.answered.timeline, None);
        while span.start < span.end {
            let Some(timeline) = self.history.get(id) else {
                return self.end(reader.node, Root::History, span);
            };
            if !self.budget.spend() {
                return self.end(reader.node, Root::Overload, span);
            }
            let leg = Leg { timeline, ..reader };
            let serves_others =
                || timeline.marks_during(span).any(|(_, mark)| leg.is_foreign(mark));
            let is_shared = match shared {
                Some((known, is_shared)) if known == id => is_shared,
                _ => shared.insert((id, serves_others())).1,
            };
            let (read_at, reply) = self.latest_reply(leg, span, is_shared).unzip();
            let since = Window { start: read_at.unwrap_or(span.start), ..span };
            match self.latest_idleness(leg, id, since, is_shared).or(reply.map(Turn::Reply)) {
                Some(Turn::Reply(reply)) => {
                    let (before, unread) = cut(span, reply.arrived);
                    let (before, awaited) = cut(before, reply.asked.at);
                    self.work_after_arrival(leg, unread);
                    self.await_reply(leg, &reply, awaited, is_shared);
                    (id, span) = (reply.asked.timeline, before);
                }
                Some(Turn::HandOver(waker, at)) => {
                    let (before, after) = cut(span, at);
                    self.work(leg, after);
                    (id, span) = (waker, before);
                }
                Some(Turn::Idle(last)) => return self.set_aside(leg, &last, span),
                None => return self.work(leg, span),
            }
        }
    }

    /// The last reply that the thread read for something that was asked within `span`, and when. Of
    /// several that it read in one go, the one that took the longest held the request up.
    fn latest_reply(
        &mut self,
        leg: Leg,
        span: Window,
        is_shared: bool,
    ) -> Option<(Nanos, Rc<Reply>)> {
        let (mut found, mut room) = (None::<(Nanos, &Rc<Reply>)>, BATCH);
        for (time, mark) in leg.timeline.marks_during(span).rev() {
            room -= usize::from(found.is_some());
            match mark {
                _ if room == 0 || !self.budget.spend() => break,
                Mark::Answered(_) | Mark::Asked if found.is_some() => break,
                // A blocked thread's own wait says as much as an unseen server would.
                Mark::Replied(reply) if is_shared || reply.handling.is_some() => {
                    let latest = found.map_or(span.end, |(_, found)| found.asked.at);
                    if (span.start..latest).contains(&reply.asked.at) {
                        found = Some((*time, reply));
                    }
                }
                _ => {}
            }
        }
        found.map(|(time, reply)| (time, reply.clone()))
    }

    fn evidence_of(&self, leg: Leg, past: &PastStay) -> (Evidence, Option<Hint>) {
        let hint = self.stacks.hint(past.stack);
        (evidence(&leg.timeline.thread, past, hint, self.history), hint)
    }

    /// Whether a thread that serves several requests at once was free for any of them.
    fn is_free(&self, leg: Leg, past: &PastStay) -> bool {
        use Evidence::*;
        match self.evidence_of(leg, past) {
            _ if past.state != State::Sleeping => false,
            (_, Some(Hint::Sleep)) | (Lock | Readers | Pause | Pauser | Stall | Sleep, _) => false,
            (Work | Nothing, _) => true,
            _ => past.reason == Reason::Poll,
        }
    }

    /// The last wait in `span` in which the thread did not have the request in hand.
    fn latest_idleness(
        &mut self,
        leg: Leg,
        id: TimelineId,
        span: Window,
        is_shared: bool,
    ) -> Option<Turn> {
        let reader = leg.request.taken.timeline;
        if id == reader && !is_shared {
            return None;
        }
        let stays = leg.timeline.during(span, self.history.blind_until).rev();
        for past in
            stays.filter(|past| !past.state.is_runnable() && !past.is_sum() && past.end < span.end)
        {
            if !self.budget.spend() {
                break;
            }
            let is_sibling = |waker: &TimelineId| {
                *waker == reader
                    || self
                        .history
                        .get(*waker)
                        .is_some_and(|it| it.thread.pid == leg.timeline.thread.pid)
            };
            let (evidence, _) = self.evidence_of(leg, &past);
            let is_held = evidence.proves_blocking() || evidence == Evidence::Reply;
            match past.ending.waker().filter(is_sibling) {
                Some(waker) if waker == reader && !is_held || self.is_free(leg, &past) => {
                    return Some(Turn::HandOver(waker, past.end));
                }
                _ if is_shared && self.is_free(leg, &past) => return Some(Turn::Idle(past)),
                _ => {}
            }
        }
        None
    }

    /// Nothing shows what the request was waiting for between the thread's first idleness and `last`.
    fn set_aside(&mut self, leg: Leg, last: &PastStay, span: Window) {
        let mut stays = leg.timeline.during(span, self.history.blind_until);
        let first =
            stays.find(|past| self.is_free(leg, past)).map_or(last.start, |past| past.start);
        let (before, after) = cut(span, last.end);
        let (before, aside) = cut(before, first);
        self.work(leg, before);
        let step = Step {
            state: Some(State::Sleeping),
            reason: Reason::Poll,
            evidence: Evidence::SetAside,
            ..self.bare_step(leg.timeline.thread)
        };
        let root =
            if last.ending == Ending::By(WakerKind::Timer) { Root::Timer } else { Root::Idle };
        self.end_with(leg, step, root, aside);
        self.work(leg, after);
    }

    fn await_reply(&mut self, leg: Leg, reply: &Reply, span: Window, is_shared: bool) {
        if span.start == span.end {
            return;
        }
        // A loop's stack says nothing about one of its requests.
        let mut stays = leg.timeline.during(span, self.history.blind_until);
        let wait = stays.rfind(|past| matches!(past.reason, Reason::Net | Reason::Poll));
        let is_in_loop =
            |past: &PastStay| self.objects.get(past.clue.object).is_some_and(|it| it.poller != 0);
        let stack = wait
            .filter(|past| !is_shared && !is_in_loop(past))
            .map_or(StackKey::NONE, |past| past.stack);
        let thread = leg.timeline.thread;
        let step =
            Step { stack, place: reply.server, ..self.step_on_socket(thread, Evidence::Reply) };
        let Some(node) = self.enter(leg.node, step, thread, span) else { return };
        match &reply.handling {
            Some(_) if leg.depth >= MAX_DEPTH => self.end(node, Root::Depth, span),
            Some(handling) => {
                let (there, rest) = cut(span, handling.span.start);
                let (served, back) = cut(rest, handling.span.end);
                self.end(node, Root::Net, there);
                self.trace(node, handling, served, leg.depth + 1);
                self.end(node, Root::Net, back);
            }
            None => self.end(node, Root::Net, span),
        }
    }

    /// The same as [`work`](Self::work), for a span that starts as data arrives.
    fn work_after_arrival(&mut self, leg: Leg, span: Window) {
        let first = leg.timeline.during(span, self.history.blind_until).next();
        let asleep = first.filter(|past| {
            matches!(past.reason, Reason::Net | Reason::Poll)
                && past.start <= span.start
                && past.end <= span.start + WAKING
        });
        let (waking, rest) = cut(span, asleep.map_or(span.start, |past| past.end));
        let step = self.step_on_socket(leg.timeline.thread, Evidence::Input);
        self.end_with(leg, step, Root::Wakeup, waking);
        self.work(leg, rest);
    }

    /// Charges the thread's time. What follows another request's read, or leads to its answer, was
    /// for that one.
    fn work(&mut self, leg: Leg, span: Window) {
        if span.start == span.end {
            return;
        }
        let mut before = leg.timeline.latest_client_mark(span.start);
        let marks = leg.timeline.marks_during(Window { end: Nanos::NEVER, ..span });
        let marks = marks.filter(|(time, mark)| *time > span.start && mark.client().is_some());
        let (mut run, mut was_behind) = (Window { end: span.start, ..span }, false);
        for (time, after) in marks.map(|(time, mark)| (*time, Some(mark))).chain([(span.end, None)])
        {
            let for_whom = [
                before.filter(|mark| matches!(mark, Mark::Took(_))),
                after.filter(|mark| matches!(mark, Mark::Answered(_))),
            ];
            let any = |test: fn(&Leg, &Mark) -> bool| {
                for_whom.iter().flatten().any(|mark| test(&leg, mark))
            };
            let is_behind =
                any(|leg, mark| leg.is_foreign(mark)) && !any(|leg, mark| leg.is_own(mark));
            if is_behind != was_behind {
                self.charge_run(leg, run, was_behind);
                (run.start, was_behind) = (run.end, is_behind);
            }
            (run.end, before) = (time.min(span.end), after);
            if run.end == span.end || !self.budget.spend() {
                break;
            }
        }
        self.charge_run(leg, Window { end: span.end, ..run }, was_behind);
    }

    fn charge_run(&mut self, leg: Leg, run: Window, is_behind: bool) {
        if run.start < run.end {
            self.shares.iter_mut().for_each(|shares| shares.is_behind = is_behind);
            self.follow(leg.node, leg.timeline, run, false, leg.depth);
            self.shares.iter_mut().for_each(|shares| shares.is_behind = false);
        }
    }
}
