//! Calls the devices: their lifecycle, their clones, and forwarding between them.
//!
//! Events wait in inboxes until a flush. Every pass over the devices goes from sources to
//! consumers, and a device is shown its inbox before anything else, so what a source emits in any
//! callback reaches its consumers before their own turn in that pass.

use std::cell::RefCell;

use super::held::Held;
use super::keys::Handle;
use super::node::Node;
use super::services::{Kinds, Running};
use super::threads::Entry;
use super::{NodeId, Threads};
use crate::bridge::{self, CallInfo, Emitted};
use crate::event::Span;
use crate::report::{Output, Report};
use crate::resolver::Stacks;
use crate::sched::{Left, Reason};
use crate::stack::StackId;
use crate::{
    Architecture, Batch, Comm, Context, Cpu, Device, Event, Gap, GapCause, Kind, Nanos, Outcome,
    Payload, Pid, State, Thread, ThreadId, Tid, Window, sched,
};

const REASONS: u8 = Reason::NAMES.len() as u8;
const LEFTS: usize = State::ALL.len() * REASONS as usize;

/// An instance: its node, and its place among that node's.
#[derive(Clone, Copy)]
pub(super) struct Place(usize, usize);

pub(super) struct Devices<O> {
    architecture: Architecture,
    pub(super) threads: Threads,
    pub(super) output: O,
    /// The time of the record being handled.
    pub(super) now: Nanos,
    pub(super) failures: u64,
    pub(super) stacks: Stacks,
    pub(super) nodes: Vec<Node>,
    pub(super) kinds: Kinds,
    /// Every [`Left`], for switch-outs to point to, then the fields of the events in inboxes.
    bytes: Vec<u8>,
    pub(super) emitted: Emitted,
    held: Held,
    pub(super) is_muted: bool,
    /// While the run is stopped: the start of the time that the devices have yet to be told of.
    pub(super) stopped_since: Option<Nanos>,
}

impl<O: Output> Devices<O> {
    pub(super) fn new(output: O, architecture: Architecture) -> Self {
        Self {
            architecture,
            threads: Threads::default(),
            output,
            now: Nanos(0),
            failures: 0,
            stacks: Stacks::default(),
            nodes: Vec::new(),
            kinds: Kinds { schemas: sched::schemas(), subscriptions: Vec::new(), catalog: None },
            bytes: (0..LEFTS as u8).flat_map(|index| [index / REASONS, index % REASONS]).collect(),
            emitted: Emitted::default(),
            held: Held::default(),
            is_muted: false,
            stopped_since: None,
        }
    }

    #[inline]
    fn event(&self, kind: Kind, thread: ThreadId, cpu: Cpu, payload: Span) -> Event {
        Event::new(self.now, thread, kind, cpu, payload)
    }

    /// Queues one of the scheduler's events. Returns whether any device took it.
    #[inline(always)]
    fn offer_to(
        &mut self,
        kind: Kind,
        thread: Handle,
        cpu: Cpu,
        payload: Span,
        is_interested: impl Fn(&Node) -> bool,
    ) -> bool {
        let (now, mut taken) = (self.now, false);
        let make = move || Event::new(now, thread.id, kind, cpu, payload);
        for node in &mut self.nodes {
            taken |= is_interested(node) && node.offer_quickly(make, kind, thread.is_member);
        }
        taken
    }

    #[inline(always)]
    pub(super) fn offer(&mut self, kind: Kind, thread: Handle, cpu: Cpu) -> bool {
        self.offer_to(kind, thread, cpu, Span::default(), |_| true)
    }

    #[inline(always)]
    pub(super) fn offer_switch_out(
        &mut self,
        thread: Handle,
        cpu: Cpu,
        Left { state, reason }: Left,
    ) -> bool {
        let payload =
            Span { offset: 2 * (state as u32 * REASONS as u32 + reason as u32), length: 2 };
        self.offer_to(sched::SWITCH_OUT, thread, cpu, payload, |node| {
            node.filter.switch_outs.contains(state)
        })
    }

    #[inline]
    pub(super) fn offer_with(
        &mut self,
        kind: Kind,
        thread: ThreadId,
        cpu: Cpu,
        fields: &impl Payload,
    ) -> bool {
        let payload = Span::append(&mut self.bytes, fields);
        let thread = Handle { id: thread, is_member: self.threads.is_member(thread) };
        self.offer_to(kind, thread, cpu, payload, |_| true)
    }

    #[inline]
    pub(super) fn offer_traced(
        &mut self,
        kind: Kind,
        thread: ThreadId,
        cpu: Cpu,
        fields: &[u8],
        stack: StackId,
    ) -> bool {
        let payload = Span::append_bytes(&mut self.bytes, fields);
        let event = Event { stack, ..self.event(kind, thread, cpu, payload) };
        self.nodes.iter_mut().fold(false, |taken, node| node.offer(event) | taken)
    }

    #[inline]
    pub(super) fn offer_to_originals(&mut self, kind: Kind, cpu: Cpu, fields: &impl Payload) {
        let payload = Span::append(&mut self.bytes, fields);
        let event = self.event(kind, ThreadId(0), cpu, payload);
        self.nodes.iter_mut().for_each(|node| node.offer_to_original(event));
    }

    #[inline]
    pub(super) fn is_wanted(&self, kind: Kind) -> bool {
        self.emitted.wanted.get(kind.index()) == Some(&true)
    }

    /// Moves the thread into or out of each device's scope, after a change of name or membership.
    /// Returns whether it entered any.
    pub(super) fn place(&mut self, id: ThreadId, cpu: Cpu) -> bool {
        let Entry { thread, is_followed, .. } = *self.threads.get(id);
        let member = self.threads.is_member(id);
        let passes = |node: &Node| {
            (member || is_followed && node.wants(sched::FOLLOWED))
                && node.filter.names.as_ref().is_none_or(|names| names.matches(&thread.comm))
        };
        let (mut entered, mut leaving) = (false, Vec::new());
        for index in 0..self.nodes.len() {
            let enter = self.event(sched::ENTER, id, cpu, Span::default());
            let node = &mut self.nodes[index];
            match (node.owns(id), passes(node)) {
                (false, true) => {
                    node.adopt(id, thread.pid);
                    let fields = self.threads.entered(id, self.now);
                    node.offer(Event { payload: Span::append(&mut self.bytes, &fields), ..enter });
                    if is_followed {
                        node.offer(Event { kind: sched::FOLLOWED, ..enter });
                    }
                    entered = true;
                }
                (true, false) => {
                    let payload = Span::append(&mut self.bytes, &false);
                    node.offer(Event { kind: sched::LEAVE, payload, ..enter });
                    leaving.push(index);
                }
                _ => {}
            }
        }
        if !leaving.is_empty() {
            // What sources emit about the thread must still find its owner.
            self.flush();
            leaving.into_iter().for_each(|index| self.nodes[index].disown(id));
        }
        entered
    }

    /// Lets each device that holds `parent` make a clone for the new process.
    pub(super) fn fork(&mut self, parent: Pid, child: &Thread) {
        // A clone starts from its parent as it is now, not as of the last batch.
        self.flush();
        for index in 0..self.nodes.len() {
            let node = &mut self.nodes[index];
            let Some(instance) = node.instance_for(parent) else { continue };
            if let Some(clone) = node.instances[instance].device.fork(child) {
                let clone = node.add_clone(clone, child.pid);
                self.enable(Place(index, clone));
            }
        }
    }

    pub(super) fn has_clone(&self, pid: Pid) -> bool {
        self.nodes.iter().any(|node| node.has_clone(pid))
    }

    pub(super) fn process_exited(&mut self, pid: Pid) {
        if self.has_clone(pid) {
            self.flush();
            for index in 0..self.nodes.len() {
                self.deliver(index);
                if let Some(clone) = self.nodes[index].take_clone(pid) {
                    self.close(Place(index, clone));
                }
            }
            self.flush();
        }
    }

    /// Shows every device its inbox.
    pub(super) fn flush(&mut self) {
        (0..self.nodes.len()).for_each(|index| self.deliver(index));
        self.bytes.truncate(2 * LEFTS);
        self.stacks.clear();
        self.release_held();
        let nodes = &mut self.nodes;
        self.threads.recycle(|id| nodes.iter_mut().for_each(|node| node.disown(id)));
    }

    fn release_held(&mut self) {
        if self.is_muted {
            return self.held.clear();
        }
        self.held.release(&mut self.output);
    }

    pub(super) fn for_each(&mut self, mut visit: impl FnMut(&mut Self, Place)) {
        self.flush();
        for index in 0..self.nodes.len() {
            self.deliver(index);
            for instance in self.nodes[index].in_order() {
                visit(self, Place(index, instance));
            }
        }
        self.flush();
    }

    fn deliver(&mut self, index: usize) {
        while let Some((instance, mut inbox)) = self.nodes[index].take_inbox() {
            if !self.nodes[index].sources.is_empty() {
                // Forwarded events join those from the kernel, ahead of their thread's leaving.
                let order = |event: &Event| (event.time, event.kind == sched::LEAVE);
                if !inbox.is_sorted_by_key(order) {
                    inbox.sort_by_key(order);
                }
            }
            let place = Place(index, instance);
            let (outcome, close) = self.invoke(place, Some(&inbox), |device, batch, context| {
                device.sample(batch, context)
            });
            inbox.clear();
            *self.nodes[index].inbox_of(instance) = inbox;
            self.settle(place, outcome, close);
        }
    }

    pub(super) fn enable(&mut self, place: Place) {
        self.nodes[place.0].instances[place.1].window_start = Some(self.now);
        self.call(place, |device, context| device.enabled(context));
    }

    pub(super) fn interval(&mut self, place: Place) {
        if let Some(window) = self.take_window(place) {
            self.call(place, |device, context| device.interval(window, context));
        }
    }

    /// The instance's window up to now, unless it was never enabled or has just reported.
    fn take_window(&mut self, place: Place) -> Option<Window> {
        let instance = &mut self.nodes[place.0].instances[place.1];
        let start = std::mem::replace(instance.window_start.as_mut()?, self.now);
        let is_first = !std::mem::replace(&mut instance.has_reported, true);
        (is_first || start < self.now).then_some(Window { start, end: self.now })
    }

    pub(super) fn close(&mut self, place: Place) {
        self.nodes[place.0].instances[place.1].is_closing = true;
        let (outcome, _) = match self.take_window(place) {
            Some(window) => {
                self.invoke(place, None, |device, _, context| device.interval(window, context))
            }
            None => (Ok(()), false),
        };
        self.deinit(place, outcome);
    }

    fn deinit(&mut self, place: Place, so_far: Outcome) {
        let (outcome, _) = self.invoke(place, None, |device, _, context| device.deinit(context));
        self.nodes[place.0].remove(place.1);
        if let Err(error) = so_far.and(outcome) {
            self.failures += 1;
            let note = format!("{} failed and was closed: {error}", self.nodes[place.0].name);
            self.output.report(Report::Note(note));
            self.send_failure_gap(place.0);
        }
    }

    fn send_failure_gap(&mut self, failed: usize) {
        let cause = GapCause::Failure;
        let gap = Gap { cpu: None, events: 0, start: self.now, end: Nanos::NEVER, cause };
        let mut affected = vec![NodeId(failed)];
        for index in failed + 1..self.nodes.len() {
            if self.nodes[index].sources.iter().any(|source| affected.contains(source)) {
                affected.push(NodeId(index));
                self.deliver(index);
                for instance in self.nodes[index].in_order() {
                    self.call(Place(index, instance), |device, context| device.lost(&gap, context));
                }
            }
        }
    }

    pub(super) fn call(
        &mut self,
        place: Place,
        callback: impl FnOnce(&mut dyn Device, &mut Context) -> Outcome,
    ) {
        let (outcome, close) =
            self.invoke(place, None, |device, _, context| callback(device, context));
        self.settle(place, outcome, close);
    }

    fn settle(&mut self, place: Place, outcome: Outcome, close_requested: bool) {
        if outcome.is_err() {
            self.deinit(place, outcome);
        } else if close_requested {
            self.close(place);
        }
    }

    /// Makes one callback and forwards what it emits. Also returns whether it asked to be closed.
    fn invoke(
        &mut self,
        place: Place,
        events: Option<&[Event]>,
        callback: impl FnOnce(&mut dyn Device, Batch, &mut Context) -> Outcome,
    ) -> (Outcome, bool) {
        if events.is_none() {
            self.release_held();
        }
        let instance = &mut self.nodes[place.0].instances[place.1];
        let process = instance.process.map(|pid| {
            let comm = self.threads.process(pid).map_or(Comm::default(), |process| process.name);
            Thread { tid: Tid(pid.0), pid, comm }
        });
        let call_info =
            CallInfo { now: self.now, has_run: instance.window_start.is_some(), process };
        let mut services = Running {
            threads: &self.threads,
            stacks: &mut self.stacks,
            is_closing: instance.is_closing,
            architecture: self.architecture,
            output: RefCell::new(if events.is_some() || self.is_muted {
                &mut self.held
            } else {
                &mut self.output
            }),
        };
        let mut context =
            bridge::context(call_info, &self.kinds.schemas, &mut self.emitted, &mut services);
        let batch = Batch { events: events.unwrap_or_default(), bytes: &self.bytes };
        let outcome = callback(instance.device.as_mut(), batch, &mut context);
        let close_requested = context.close_requested;

        let base = self.bytes.len() as u32;
        self.bytes.append(&mut self.emitted.bytes);
        for consumer in &mut self.nodes[place.0 + 1..] {
            consumer.offer_forwarded(&self.emitted.events, base);
        }
        self.emitted.events.clear();
        (outcome, close_requested)
    }
}
