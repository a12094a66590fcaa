//! Charges each nanosecond of a wait to one chain.
//!
//! A wait that a thread ended is charged to that thread's stays over the same span. Those that are
//! waits are followed in turn, and run delay goes to whoever had the CPU.

mod budget;
mod holders;
mod own;
mod request;
mod resumed;
mod run_queue;
mod sums;
mod transit;

use prof_core::identity::{Identity, Serial};
use prof_core::sched::{Reason, WakerKind};
use prof_core::summing::Pace;
use prof_core::{Nanos, State, Window};

use super::chains::{Cause, Chains, Leaf, NodeId, Root, Step};
use super::cpus::Cpus;
use super::evidence::Evidence;
use super::hints::Hint;
use super::history::History;
use super::loops::Away;
use super::objects::{Objects, PlaceKey};
use super::queues::Queues;
use super::shares::Shares;
use super::stacks::{StackKey, StackTable};
use super::timeline::{Ending, PastStay, Sight, Timeline};
use super::verdict::Verdict;
use crate::pools::Pools;
pub(super) use budget::Budget;

const MAX_DEPTH: usize = 64;
/// A child that its parent waits this long for is kept apart from its namesakes.
const NOTABLE_CHILD: Nanos = Nanos::millis(10);
/// A wakeup takes less than this to reach an idle CPU.
const MAX_WAKEUP_LATENCY: Nanos = Nanos::millis(10);
/// A waker that exits within this time of the wakeup woke by exiting.
const EXITING: Nanos = Nanos::millis(20);
/// No shorter span has two samples.
const SAMPLE_PERIOD: Nanos = Nanos::millis(10);

pub(super) struct Walk<'a> {
    pub(super) history: &'a History,
    pub(super) cpus: &'a Cpus,
    pub(super) queues: &'a Queues,
    pub(super) objects: &'a Objects,
    pub(super) stacks: &'a StackTable,
    pub(super) chains: &'a mut Chains,
    pub(super) pools: &'a mut Pools,
    pub(super) budget: &'a mut Budget,
    pub(super) per_thread: bool,
    /// A thread that is kept apart in any case.
    pub(super) command: Option<Serial>,
    pub(super) counts_samples: bool,
    /// Whether the wait is that of a launched command, or of a descendant, for its children.
    pub(super) is_for_children: bool,
    /// If present, where this one wait's time went.
    pub(super) causes: Option<Vec<Cause>>,
    /// The same for a request.
    pub(super) shares: Option<Shares>,
    /// The most that the wait can turn out to be.
    pub(super) at_most: Verdict,
    /// Present while one nanosecond is followed in place of a longer span.
    pub(super) stand_in: Option<StandIn>,
    pub(super) pace: Pace,
    /// Whether the time that is being charged was summed, or has too many steps to follow.
    pub(super) is_estimating: bool,
}

#[derive(Clone, Copy)]
pub(super) struct StandIn {
    /// The time that the nanosecond stands for.
    weight: Nanos,
    /// The time around it in which the chain so far was the same.
    extent: Window,
}

fn length(span: Window) -> Nanos {
    span.end - span.start
}

#[inline]
pub(super) fn evidence(
    thread: &Identity,
    past: &PastStay,
    hint: Option<Hint>,
    history: &History,
) -> Evidence {
    let is_join = || {
        past.ending.waker().and_then(|waker| history.get(waker)).is_some_and(|waker| {
            let is_own = past.reason == Reason::None || waker.thread.pid == thread.pid;
            is_own
                && waker.has_exited
                && waker.left_at.is_some_and(|left| left - past.end < EXITING)
        })
    };
    Evidence::of(past, hint, is_join)
}

impl Walk<'_> {
    /// Charges a wait, over `span`.
    #[inline]
    pub(super) fn charge(&mut self, thread: Identity, past: &PastStay, span: Window) {
        self.chains.next_wait(span.start.min(past.start));
        self.charge_current(thread, past, span);
    }

    #[inline]
    fn charge_current(&mut self, thread: Identity, past: &PastStay, span: Window) {
        let (step, time) = (self.step(thread, past), self.weight(span));
        self.at_most = Verdict::at_most(step.evidence);
        self.is_for_children &= length(span) >= NOTABLE_CHILD && self.at_most == Verdict::Idle;
        match self.chains.enter(None, &step, &thread, time) {
            Some(node) => {
                self.add_object(node, thread, past, span);
                self.explain(node, past, span, 1)
            }
            None => self.chains.left_out += time,
        }
    }

    /// The step of a thread of which nothing is known.
    #[inline]
    fn bare_step(&mut self, thread: Identity) -> Step {
        let is_apart =
            self.per_thread && self.chains.is_roomy() || self.command == Some(thread.serial);
        Step {
            group: if is_apart { thread.comm } else { self.pools.group(thread.comm) },
            apart: is_apart.then_some(thread.serial),
            state: None,
            reason: Reason::None,
            stack: StackKey::NONE,
            place: PlaceKey::default(),
            evidence: Evidence::None,
            hint: None,
            away: Away::No,
            is_sustained: false,
        }
    }

    #[inline]
    fn step(&mut self, thread: Identity, past: &PastStay) -> Step {
        let ends_here = past.reason == Reason::Disk || past.ending.waker().is_none();
        let hint = self.stacks.hint(past.stack);
        Step {
            state: Some(past.state),
            reason: past.reason,
            stack: past.stack,
            place: if ends_here { past.clue.place } else { PlaceKey::default() },
            evidence: evidence(&thread, past, hint, self.history),
            hint,
            away: past.away,
            ..self.bare_step(thread)
        }
    }

    /// The time that a span stands for.
    #[inline]
    fn weight(&self, span: Window) -> Nanos {
        self.stand_in.map_or(length(span), |stand_in| stand_in.weight)
    }

    #[inline]
    fn extent(&self, span: Window) -> Window {
        self.stand_in.map_or(span, |stand_in| stand_in.extent)
    }

    #[inline]
    fn narrow_to(&mut self, start: Nanos, end: Nanos) {
        // A sample says nothing of where in its span the like of it was, unless there is room for no other.
        if let Some(StandIn { extent, .. }) = &mut self.stand_in
            && (!self.is_estimating || (end - start).0 > length(*extent).0 / 2)
        {
            *extent = Window { start: extent.start.max(start), end: extent.end.min(end) };
        }
    }

    #[inline]
    fn add_object(&mut self, node: NodeId, thread: Identity, past: &PastStay, span: Window) {
        if past.clue.is_known() {
            let time = self.weight(span);
            let node = self.chains.node_mut(node);
            node.was_broadcast |= past.clue.is_broadcast;
            node.outranked_waker |= past.clue.outranks_waker;
            node.add_object(past.clue.object, self.objects, thread.serial, time);
        }
    }

    #[inline]
    fn end(&mut self, node: NodeId, root: Root, span: Window) {
        if span.start < span.end {
            self.end_in_leaf(node, root, span);
        }
    }

    #[inline]
    fn end_in_leaf(&mut self, node: NodeId, root: Root, span: Window) -> &mut Leaf {
        let (time, extent) = (self.weight(span), self.extent(span));
        self.add_cause(node, root, (time, extent));
        let leaf = self.chains.end(node, root, (time, extent), self.at_most);
        if self.is_estimating || self.stand_in.is_some() {
            leaf.estimated += time;
        }
        leaf
    }

    #[inline]
    fn end_running(&mut self, node: NodeId, timeline: &Timeline, span: Window) {
        let samples = timeline.samples_during(self.extent(span));
        samples.for_each(|stack| self.chains.add_sample(node, stack, self.counts_samples));
        self.end(node, Root::Running, span);
        let extent = self.extent(span);
        if let Some(shares) = self.shares.as_mut().filter(|_| span.start < span.end) {
            shares.add_samples(timeline.samples_during(extent));
        }
    }

    #[inline]
    fn add_cause(&mut self, node: NodeId, root: Root, (time, extent): (Nanos, Window)) {
        if let Some(shares) = &mut self.shares {
            shares.add(self.chains, (node, root), time, extent);
        }
        let Some(causes) = &mut self.causes else { return };
        let chains = &*self.chains;
        let culprit = chains.node(node).latest_member;
        match causes.iter_mut().find(|known| (known.root, known.culprit.tid) == (root, culprit.tid))
        {
            Some(known) => known.time += time,
            None => {
                let latest =
                    |id| (id, chains.node(id).latest_member, chains.node(id).latest_object);
                let steps = chains.backwards(node).map(latest).collect();
                causes.push(Cause { root, culprit, time, steps })
            }
        }
    }

    #[inline]
    fn enter(
        &mut self,
        parent: NodeId,
        step: Step,
        thread: Identity,
        span: Window,
    ) -> Option<NodeId> {
        let node = self.chains.enter(Some(parent), &step, &thread, self.weight(span));
        if node.is_none() {
            self.end(parent, Root::Overload, span);
        }
        node
    }

    fn explain(&mut self, node: NodeId, past: &PastStay, span: Window, depth: usize) {
        if past.state == State::RunDelay {
            return match past.reason {
                Reason::Quota => self.end(node, Root::Quota, span),
                _ if past.is_sum() => self.end(node, Root::Unsampled, span),
                _ => self.share_out_cpu(node, past, span),
            };
        }
        let own = self.chains.node(node);
        let owes_reply = |id| self.chains.node(id).step.evidence == Evidence::Reply;
        let root = match (own.step.evidence, past.reason, past.ending) {
            // Whoever lets it go on has nothing to do with why it was stopped.
            _ if past.state == State::Stopped && past.ending != Ending::Open => Root::Stopped,
            // Nor did whoever killed it have its lock.
            (Evidence::Lock, ..) if past.clue.is_killed => Root::Unknown,
            (Evidence::Readers, ..) if !self.had_one_writer(past) => Root::Readers,
            // Whoever sent the next request has nothing to do with the one that is waiting.
            (Evidence::Input, ..) if own.parent.is_some_and(owes_reply) => Root::Idle,
            (evidence, Reason::Disk, _) if evidence != Evidence::Lock => Root::Disk,
            (_, Reason::Timer, _) | (.., Ending::By(WakerKind::Timer)) => Root::Timer,
            (_, Reason::Net | Reason::Poll, Ending::By(WakerKind::Softirq)) => Root::Net,
            (.., Ending::By(WakerKind::Irq | WakerKind::Softirq)) => Root::Interrupt,
            (.., Ending::By(WakerKind::Task)) => Root::Outside,
            (.., Ending::By(WakerKind::Unknown)) => Root::Unknown,
            (.., Ending::Summed(_)) => Root::Unsampled,
            _ if depth >= MAX_DEPTH => Root::Depth,
            _ => return self.share_out_lock(node, past, span, depth),
        };
        self.end(node, root, span);
    }

    /// `wakes_at_end` is whether the span ends with a wakeup by this thread.
    fn follow(
        &mut self,
        node: NodeId,
        waker: &Timeline,
        mut span: Window,
        wakes_at_end: bool,
        depth: usize,
    ) {
        if waker.sight == Sight::Outside {
            return self.end_in(node, waker.thread, Root::Outside, span);
        }
        let stays = waker.during(span, self.history.blind_until);
        if wakes_at_end {
            let done = last_run_ends(waker, stays.clone(), span);
            let root =
                if span.end - done > MAX_WAKEUP_LATENCY { Root::Unknown } else { Root::Wakeup };
            self.end(node, root, Window { start: done, ..span });
            span.end = done;
        }
        let is_sustained = !self.is_estimating && is_sustained(waker, self.extent(span));
        let mut reached = span.start;
        for past in stays.take_while(|past| past.start < span.end) {
            let part = Window { start: past.start.max(reached), end: past.end.min(span.end) };
            if !self.may_go_on() {
                let rest = Window { start: reached, ..span };
                return self
                    .by_moments(rest, |walk, at| walk.follow(node, waker, at, false, depth));
            }
            self.pass_over(node, waker, Window { start: reached, end: part.start });
            if part.start < part.end {
                self.narrow_to(past.start, past.end);
                if past.is_sum() {
                    self.in_place_of(waker, &past, part, |walk, past, part| {
                        walk.descend(node, (waker, is_sustained), past, part, depth)
                    });
                } else {
                    let past = self.as_resumed(node, waker, &past).unwrap_or(past);
                    self.descend(node, (waker, is_sustained), &past, part, depth);
                }
            }
            reached = reached.max(part.end);
        }
        self.pass_over(node, waker, Window { start: reached, ..span });
    }

    /// Takes time for which the waker has no stay.
    #[inline]
    fn pass_over(&mut self, node: NodeId, waker: &Timeline, mut span: Window) {
        if span.start >= span.end {
            return;
        }
        // A followed thread's state is known only from its first switch.
        let first_stay = waker.stays.front().map_or(Nanos::NEVER, |first| first.start);
        let (root, seen_from) = match waker.sight {
            Sight::InScope => (Root::Unseen, waker.entered),
            _ => (Root::Outside, first_stay),
        };
        let unseen = Window { end: span.end.min(seen_from), ..span };
        if unseen.start < unseen.end && waker.forgotten_until == Nanos(0) {
            self.end_in(node, waker.thread, root, unseen);
            span.start = unseen.end;
        }
        if span.start < span.end {
            let root = if span.end <= waker.forgotten_until { Root::History } else { Root::Gap };
            self.end_in(node, waker.thread, root, span);
        }
    }

    /// Ends a chain with a thread of which nothing is known.
    fn end_in(&mut self, parent: NodeId, thread: Identity, root: Root, span: Window) {
        let step = self.bare_step(thread);
        if let Some(node) = self.enter(parent, step, thread, span) {
            self.end(node, root, span);
        }
    }

    fn descend(
        &mut self,
        parent: NodeId,
        (timeline, is_sustained): (&Timeline, bool),
        past: &PastStay,
        span: Window,
        depth: usize,
    ) {
        if let Ending::OnThread(thread) = past.ending {
            return self.turn_of(parent, thread, span, false, depth);
        }
        let mut step = self.step(timeline.thread, past);
        step.is_sustained = is_sustained && past.state == State::Running;
        if self.is_for_children && self.chains.is_roomy() {
            step.apart = Some(timeline.thread.serial);
        }
        if past.ending.waker().is_some() && self.is_same_queue(parent, &step) {
            let node = self.chains.node_mut(parent);
            (node.had_queue, node.latest_member) = (true, *timeline.thread);
            return self.explain(parent, past, span, depth + 1);
        }
        let Some(node) = self.enter(parent, step, timeline.thread, span) else { return };
        if past.state == State::Running {
            return self.end_running(node, timeline, span);
        }
        self.add_object(node, timeline.thread, past, span);
        self.explain(node, past, span, depth + 1);
    }

    /// Threads that take turns at a lock would make a chain of every order in which they can. So a
    /// step that repeats the one before it is left out.
    #[inline]
    fn is_same_queue(&self, parent: NodeId, step: &Step) -> bool {
        let earlier = &self.chains.node(parent).step;
        let is_same_lock = step.reason == Reason::Futex && step.stack != StackKey::NONE;
        (earlier.state, earlier.reason, earlier.stack, earlier.evidence)
            == (step.state, step.reason, step.stack, step.evidence)
            && (is_same_lock || (earlier.group, earlier.apart) == (step.group, step.apart))
    }
}

#[inline]
fn is_sustained(timeline: &Timeline, span: Window) -> bool {
    length(span) >= SAMPLE_PERIOD && timeline.samples_during(span).nth(1).is_some()
}

/// A waker wakes while it runs, and may be off its CPU or gone before the wakeup takes effect.
#[inline]
fn last_run_ends(
    waker: &Timeline,
    stays: impl DoubleEndedIterator<Item = PastStay>,
    span: Window,
) -> Nanos {
    let exit = waker.stays.back().filter(|_| waker.has_exited).map(|last| last.end);
    let mut reached = exit.map_or(span.end, |exit| exit.clamp(span.start, span.end));
    for past in stays.rev() {
        if past.end < reached {
            return span.end;
        }
        if past.state == State::Running || past.is_sum() {
            return reached;
        }
        reached = past.start.max(span.start);
    }
    if reached == span.start { reached } else { span.end }
}
