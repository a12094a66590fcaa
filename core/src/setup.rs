//! What a device may do while it is being initialised.

use crate::report::{Output, Report};
use crate::source::{Catalog, Origin, Subscription};
use crate::{CpuSet, Error, Kind, Plan, Schema};

const MOST_KERNEL_EVENTS: usize = 1_024;

/// Every kind of event in a run.
pub(crate) struct Kinds {
    pub(crate) schemas: Vec<Schema>,
    /// One for each of the kernel's events that was looked up, however many devices want it.
    pub(crate) subscriptions: Vec<Subscription>,
    pub(crate) catalog: Option<Box<dyn Catalog>>,
}

impl Kinds {
    fn add(&mut self, schema: Schema) -> Result<Kind, Error> {
        let kind = u16::try_from(self.schemas.len()).map(Kind);
        self.schemas.push(schema);
        kind.map_err(|_| Error::new("a run can have at most 65,536 kinds of event"))
    }
}

/// A kind of event that a device emits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Emission {
    pub(crate) kind: Kind,
    is_default: bool,
}

/// An event that one of a device's sources emits.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Offer<'a> {
    /// The source's place among the device's.
    pub source: usize,
    /// The event's kind.
    pub kind: Kind,
    /// Its name and fields.
    pub schema: &'a Schema,
    /// Whether naming the source is enough to get it.
    pub is_default: bool,
}

/// What a device may do in [`Device::init`](crate::Device::init).
pub struct Setup<'a> {
    pub(crate) plan: &'a mut Plan,
    pub(crate) kinds: &'a mut Kinds,
    /// For each of its sources.
    pub(crate) offered: &'a [Vec<Emission>],
    pub(crate) is_source: bool,
    pub(crate) wants: Vec<Kind>,
    pub(crate) emits: Vec<Emission>,
    pub(crate) output: &'a mut dyn Output,
}

impl Setup<'_> {
    /// Asks for events of this kind.
    pub fn want(&mut self, kind: Kind) {
        self.want_narrowed(kind, None, false);
    }

    /// The same, and for one of the kernel's says which are enough and whether to take their
    /// stacks. Others may still come, for another device's sake.
    pub fn want_narrowed(&mut self, kind: Kind, kernel_filter: Option<String>, with_stack: bool) {
        self.wants.push(kind);
        if let Some(subscription) =
            self.kinds.subscriptions.iter_mut().find(|known| known.kind == kind)
        {
            subscription.filters.push(kernel_filter);
            subscription.with_stack |= with_stack;
        }
    }

    /// Looks up events of the kernel. A tracepoint's name may be a glob.
    pub fn find(&mut self, origin: &Origin) -> Result<Vec<(Kind, Schema)>, Error> {
        let catalog = self
            .kinds
            .catalog
            .as_mut()
            .ok_or_else(|| Error::new("this run has no kernel to ask"))?;
        let mut found = Vec::new();
        for (origin, schema) in catalog.find(origin)? {
            let known = self.kinds.subscriptions.iter().find(|known| known.origin == origin);
            let kind = match known.map(|known| known.kind) {
                Some(kind) => kind,
                None if self.kinds.subscriptions.len() >= MOST_KERNEL_EVENTS => {
                    return Err(Error::new(format!(
                        "a run can have at most {MOST_KERNEL_EVENTS} of the kernel's events"
                    )));
                }
                None => {
                    let kind = self.kinds.add(schema.clone())?;
                    self.kinds.subscriptions.push(Subscription {
                        kind,
                        origin,
                        filters: Vec::new(),
                        with_stack: false,
                    });
                    kind
                }
            };
            found.push((kind, schema));
        }
        Ok(found)
    }

    /// The events that the devices feeding this one emit.
    pub fn offered(&self) -> impl Iterator<Item = Offer<'_>> + Clone {
        self.offered.iter().enumerate().flat_map(move |(source, emissions)| {
            emissions.iter().map(move |&Emission { kind, is_default }| Offer {
                source,
                kind,
                schema: &self.kinds.schemas[kind.index()],
                is_default,
            })
        })
    }

    /// Asks for the first offered event called `name`.
    pub fn want_named(&mut self, name: &str) -> Result<Kind, Error> {
        let found = self.offered().find(|offer| offer.schema.name == name);
        let kind = found.ok_or_else(|| Error::new(format!("no source emits {name}")))?.kind;
        self.want(kind);
        Ok(kind)
    }

    /// Announces an event that this device will [emit](crate::Context::emit).
    pub fn emits(&mut self, schema: Schema) -> Result<Kind, Error> {
        self.emits_if(true, schema)
    }

    /// The same. Unless `by_default`, `-e` gives it only to those who name it.
    pub fn emits_if(&mut self, by_default: bool, schema: Schema) -> Result<Kind, Error> {
        let kind = self.kinds.add(schema)?;
        self.emits.push(Emission { kind, is_default: by_default });
        Ok(kind)
    }

    /// The CPUs that the user chose, if not all.
    pub fn cpus(&self) -> Option<&CpuSet> {
        self.plan.cpus.as_ref()
    }

    /// Whether the run covers every thread, rather than chosen processes or cgroups.
    pub fn whole_system(&self) -> bool {
        self.plan.whole_system
    }

    /// Whether this device feeds another, which then does the reporting.
    pub fn is_source(&self) -> bool {
        self.is_source
    }

    /// Takes over the run's `-N`, for a device that counts what it shows and then closes itself.
    pub fn take_event_limit(&mut self) -> Option<u64> {
        self.plan.event_limit.take_if(|_| !self.is_source)
    }

    /// Adds to the run's output.
    pub fn report(&mut self, report: Report) {
        self.output.report(report);
    }
}
