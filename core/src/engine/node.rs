//! One device with its clones: which of them owns each thread, and what each is yet to be shown.

use rustc_hash::FxHashMap;
use slab::Slab;

use super::NodeId;
use super::services::Emission;
use crate::{CpuSet, Device, Event, Filter, Kind, Nanos, PerThread, Pid, ThreadId, sched};

pub(super) struct Node {
    pub(super) name: String,
    pub(super) sources: Vec<NodeId>,
    pub(super) emits: Vec<Emission>,
    pub(super) filter: Filter,
    pub(super) instances: Slab<Instance>,
    /// The instances whose inbox is not empty.
    pub(super) due: Vec<usize>,
    /// Whether any thread ever passed the filter.
    pub(super) matched: bool,
    wants: Vec<bool>,
    cpus: Option<CpuSet>,
    root: Option<usize>,
    /// A clone that closed early leaves `None`, so that its process does not fall to the root.
    clones: FxHashMap<Pid, Option<usize>>,
    owners: PerThread<u32>,
}

pub(super) struct Instance {
    pub(super) device: Box<dyn Device>,
    pub(super) inbox: Vec<Event>,
    pub(super) process: Option<Pid>,
    /// The start of its current window, once it is enabled.
    pub(super) window_start: Option<Nanos>,
    pub(super) has_reported: bool,
}

impl Instance {
    fn new(device: Box<dyn Device>, process: Option<Pid>) -> Self {
        Self { device, inbox: Vec::new(), process, window_start: None, has_reported: false }
    }
}

impl Node {
    pub(super) fn new(name: String, device: Box<dyn Device>, sources: Vec<NodeId>) -> Self {
        let mut instances = Slab::new();
        let root = instances.insert(Instance::new(device, None));
        Self {
            name,
            sources,
            emits: Vec::new(),
            filter: Filter::default(),
            instances,
            due: Vec::new(),
            matched: false,
            wants: Vec::new(),
            cpus: None,
            root: Some(root),
            clones: FxHashMap::default(),
            owners: PerThread::default(),
        }
    }

    pub(super) fn subscribe(&mut self, kinds: &[Kind], filter: Filter, cpus: Option<&CpuSet>) {
        for kind in kinds {
            *crate::cpus::grown_to(&mut self.wants, kind.index()) = true;
        }
        self.cpus = cpus.filter(|_| !filter.every_cpu).cloned();
        self.filter = filter;
    }

    #[inline]
    pub(super) fn wants(&self, kind: Kind) -> bool {
        self.wants.get(kind.index()) == Some(&true)
    }

    /// Queues the event for the instance that owns its thread. Returns whether one took it.
    #[inline(always)]
    pub(super) fn offer(&mut self, event: Event) -> bool {
        let Some(&owner) = self.owners.get(event.thread) else { return false };
        let elsewhere = |cpus: &CpuSet| {
            !cpus.contains(event.cpu) && event.kind != sched::ENTER && event.kind != sched::LEAVE
        };
        if !self.wants(event.kind) || self.cpus.as_ref().is_some_and(elsewhere) {
            return false;
        }
        let inbox = &mut self.instances[owner as usize].inbox;
        if inbox.is_empty() {
            self.due.push(owner as usize);
        }
        inbox.push(event);
        true
    }

    /// Queues what a source emitted, whose fields have moved `base` bytes on.
    pub(super) fn offer_forwarded(&mut self, events: &[Event], base: u32) {
        let moved = events.iter().copied().map(|mut event| {
            event.payload.offset += base;
            event
        });
        // With no clones and no narrower scope than the run's, there is no owner to look up.
        let takes_all =
            self.clones.is_empty() && self.filter.names.is_none() && self.cpus.is_none();
        let Some(root) = self.root.filter(|_| takes_all) else {
            return moved.for_each(|event| _ = self.offer(event));
        };
        let inbox = &mut self.instances[root].inbox;
        let was_empty = inbox.is_empty();
        inbox.extend(moved.filter(|event| self.wants.get(event.kind.index()) == Some(&true)));
        if was_empty && !inbox.is_empty() {
            self.due.push(root);
        }
    }

    pub(super) fn owns(&self, thread: ThreadId) -> bool {
        self.owners.get(thread).is_some()
    }

    /// The instance that a process's threads belong to.
    pub(super) fn instance_for(&self, pid: Pid) -> Option<usize> {
        self.clones.get(&pid).copied().unwrap_or(self.root)
    }

    pub(super) fn adopt(&mut self, thread: ThreadId, pid: Pid) {
        self.matched = true;
        *self.owners.slot(thread) = self.instance_for(pid).map(|instance| instance as u32);
    }

    /// Takes the events that belong to no thread of the table, without a word to the device.
    pub(super) fn adopt_stand_in(&mut self, thread: ThreadId) {
        *self.owners.slot(thread) =
            self.root.filter(|_| self.filter.names.is_none()).map(|root| root as u32);
    }

    pub(super) fn disown(&mut self, thread: ThreadId) {
        self.owners.take(thread);
    }

    pub(super) fn add_clone(&mut self, device: Box<dyn Device>, pid: Pid) -> usize {
        let instance = self.instances.insert(Instance::new(device, Some(pid)));
        self.clones.insert(pid, Some(instance));
        instance
    }

    pub(super) fn has_clone(&self, pid: Pid) -> bool {
        self.clones.contains_key(&pid)
    }

    /// Forgets an exited process. Returns its clone, if that is still open.
    pub(super) fn take_clone(&mut self, pid: Pid) -> Option<usize> {
        self.clones.remove(&pid).flatten()
    }

    /// The open instances: the original, then the clones by pid.
    pub(super) fn in_order(&self) -> Vec<usize> {
        let mut all: Vec<usize> = self.instances.iter().map(|(index, _)| index).collect();
        all.sort_by_key(|index| self.instances[*index].process);
        all
    }

    pub(super) fn remove(&mut self, index: usize) {
        let process = self.instances.remove(index).process;
        self.due.retain(|due| *due != index);
        let place = match process {
            Some(pid) => self.clones.get_mut(&pid),
            None => Some(&mut self.root),
        };
        // A clone whose process has exited has no place and no threads left.
        if let Some(place) = place {
            *place = None;
            self.owners.retain(|owner| *owner as usize != index);
        }
    }
}
