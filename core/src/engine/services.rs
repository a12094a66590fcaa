//! The engine's answers to what devices and witnesses ask.

use std::cell::RefCell;

use super::devices::Devices;
use super::plan::Plan;
use super::threads::Threads;
use crate::bridge::{Services, SetupServices};
use crate::report::{Output, Report};
use crate::resolver::Stacks;
use crate::source::{Catalog, EngineView, Origin, Subscription, TaskInfo, TaskKey};
use crate::stack::{Frame, Frames, Stack, StackId};
use crate::{CpuSet, Error, Kind, Nanos, Offer, Schema, Thread, ThreadId, Tid};

const MAX_KERNEL_EVENTS: usize = 1_024;

/// Every kind of event in a run.
pub(super) struct Kinds {
    pub(super) schemas: Vec<Schema>,
    /// One for each of the kernel's events that was looked up, however many devices want it.
    pub(super) subscriptions: Vec<Subscription>,
    pub(super) catalog: Option<Box<dyn Catalog>>,
}

impl Kinds {
    fn add(&mut self, schema: Schema) -> Result<Kind, Error> {
        let kind = u16::try_from(self.schemas.len()).map(Kind);
        self.schemas.push(schema);
        kind.map_err(|_| Error::new("a run can have at most 65,536 kinds of event"))
    }

    fn subscribe(&mut self, origin: Origin, schema: &Schema) -> Result<Kind, Error> {
        if let Some(known) = self.subscriptions.iter().find(|known| known.origin == origin) {
            return Ok(known.kind);
        }
        if self.subscriptions.len() >= MAX_KERNEL_EVENTS {
            return Err(Error::new(format!(
                "a run can have at most {MAX_KERNEL_EVENTS} of the kernel's events"
            )));
        }
        let kind = self.add(schema.clone())?;
        let (schema, filters) = (schema.clone(), Vec::new());
        self.subscriptions.push(Subscription { kind, origin, schema, filters, with_stack: false });
        Ok(kind)
    }
}

/// A kind of event that a device emits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Emission {
    kind: Kind,
    is_default: bool,
}

/// For a device in `init`.
pub(super) struct Wiring<'a> {
    pub(super) plan: &'a mut Plan,
    pub(super) kinds: &'a mut Kinds,
    /// For each of its sources.
    pub(super) offered: &'a [Vec<Emission>],
    pub(super) is_source: bool,
    pub(super) wants: Vec<Kind>,
    pub(super) emits: Vec<Emission>,
    pub(super) output: &'a mut dyn Output,
}

impl Output for Wiring<'_> {
    fn report(&mut self, report: Report) {
        self.output.report(report);
    }
}

impl SetupServices for Wiring<'_> {
    fn want(&mut self, kind: Kind, kernel_filter: Option<String>, with_stack: bool) {
        self.wants.push(kind);
        let mut subscriptions = self.kinds.subscriptions.iter_mut();
        if let Some(subscription) = subscriptions.find(|known| known.kind == kind) {
            subscription.filters.push(kernel_filter);
            subscription.with_stack |= with_stack;
        }
    }

    fn find(&mut self, origin: &Origin) -> Result<Vec<(Kind, Schema)>, Error> {
        let catalog = self.kinds.catalog.as_mut();
        let found =
            catalog.ok_or_else(|| Error::new("this run has no kernel to ask"))?.find(origin)?;
        let subscribe = |(origin, schema)| Ok((self.kinds.subscribe(origin, &schema)?, schema));
        found.into_iter().map(subscribe).collect()
    }

    fn offered(&self) -> Vec<Offer<'_>> {
        let offers = self.offered.iter().enumerate().flat_map(|(source, emissions)| {
            emissions.iter().map(move |&Emission { kind, is_default }| Offer {
                source,
                kind,
                schema: &self.kinds.schemas[kind.index()],
                is_default,
            })
        });
        offers.collect()
    }

    fn emits(&mut self, by_default: bool, schema: Schema) -> Result<Kind, Error> {
        let kind = self.kinds.add(schema)?;
        self.emits.push(Emission { kind, is_default: by_default });
        Ok(kind)
    }

    fn cpus(&self) -> Option<&CpuSet> {
        self.plan.cpus.as_ref()
    }

    fn whole_system(&self) -> bool {
        self.plan.whole_system
    }

    fn is_source(&self) -> bool {
        self.is_source
    }

    fn default_sample_hz(&self) -> Option<u32> {
        self.plan.default_sample_hz
    }

    fn architecture(&self) -> crate::Architecture {
        self.plan.architecture
    }

    fn shorten_windows(&mut self, length: Nanos) -> Result<Option<Nanos>, Error> {
        match self.is_source {
            true => Err(Error::new("a producer cannot change the run's windows")),
            false => Ok(self.plan.interval.replace(length)),
        }
    }

    fn take_event_limit(&mut self) -> Option<u64> {
        self.plan.event_limit.take_if(|_| !self.is_source)
    }
}

/// For a running device.
pub(super) struct Running<'a> {
    pub(super) threads: &'a Threads,
    pub(super) stacks: &'a mut Stacks,
    pub(super) is_closing: bool,
    pub(super) architecture: crate::Architecture,
    pub(super) output: RefCell<&'a mut dyn Output>,
}

impl Output for Running<'_> {
    fn report(&mut self, report: Report) {
        self.output.get_mut().report(report);
    }

    fn report_untimed(&mut self, reports: Box<dyn Iterator<Item = Report>>) {
        self.output.get_mut().report_untimed(reports);
    }
}

impl Services for Running<'_> {
    fn thread(&self, id: ThreadId) -> Thread {
        self.threads.describe(id)
    }

    fn stack(&self, id: StackId) -> Option<Stack> {
        self.stacks.get(id)
    }

    fn share(&mut self, stack: Stack) -> StackId {
        self.stacks.share(Some(stack))
    }

    fn frames(&mut self, stack: &Stack) -> Frames {
        self.stacks.frames(stack, *self.output.get_mut())
    }

    fn blocked_frames(&mut self, thread: ThreadId) -> Frames {
        self.stacks.blocked(self.threads.describe(thread), *self.output.get_mut())
    }

    fn note(&self, text: String) {
        self.output.borrow_mut().report(Report::Note(text));
    }

    fn architecture(&self) -> crate::Architecture {
        self.architecture
    }

    fn find_thread(&self, tid: Tid) -> Option<Thread> {
        self.threads
            .find(TaskKey(tid.0))
            .map(|id| self.threads.describe(id))
            .filter(|found| found.tid == tid)
    }

    fn kernel_symbol(&self, address: u64) -> Option<String> {
        self.stacks.kernel_symbol(address).map_err(|note| self.note(note)).ok()?
    }

    fn name_late(&mut self, frame: &Frame) -> Option<Frame> {
        self.stacks.resolver.as_mut()?.name_late(frame)
    }

    fn may_have_more_windows(&self) -> bool {
        !self.is_closing
    }
}

impl<O: Output> EngineView for Devices<O> {
    fn sighting(&self, key: TaskKey) -> Option<TaskInfo> {
        let entry = self.threads.get(self.threads.find(key)?);
        Some(TaskInfo::new(key, entry.thread, Some(entry.membership)))
    }

    fn is_followed(&self, key: TaskKey) -> bool {
        self.threads.find(key).is_some_and(|id| self.threads.get(id).is_followed)
    }

    fn key_of_visible(&mut self, tid: TaskKey) -> TaskKey {
        self.threads.find_visible(Tid(tid.0)).map_or(tid, |id| self.threads.get(id).key)
    }

    fn frames(&mut self, stack: &Stack) -> Frames {
        let named = stack.captured::<Frames>().cloned();
        named.unwrap_or_else(|| self.stacks.frames(stack, &mut self.output))
    }
}
