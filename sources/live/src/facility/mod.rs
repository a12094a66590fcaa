//! What each facility of the kernel implements, and how it is found.

mod opening;
mod probing;

use anyhow::{Context, Result, bail};
use prof_core::Schema;
use prof_core::source::{Origin, Subscription};
use prof_kernel::Backend;

use crate::system::target::Target;
use crate::system::tracefs::Tracefs;
pub(crate) use opening::{FieldWriter, Opening, SampledEvent};
pub(crate) use probing::{Argument, MAX_ARGUMENTS, MAX_STRINGS, Place, ProbeControl, ProbeGate};

/// One thing that the kernel offers. See [`register_facility!`].
pub(crate) trait Facility: Sync {
    /// The origins that it serves have this as their [`Origin::facility`].
    fn name(&self) -> &'static str;

    fn stage(&self) -> Stage {
        Stage::Events
    }

    /// Describes the events or totals that one of its origins names. There is at least one.
    fn look_up(&self, origin: &Origin, _: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        bail!("there is no event {origin}")
    }

    /// Does work that must be over before any facility turns its events on.
    fn prepare(&self, _: &mut Opening, _: &[&Subscription]) {}

    /// Opens what the run needs of it, which may be nothing. `wanted` are its own subscriptions.
    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()>;
}

/// When a facility is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// First. Backends are tried in the order of their declaration, until one works.
    Scheduler(Backend),
    /// Next, by name.
    Events,
    /// Last, because it opens what others have asked for.
    Shared,
}

pub(crate) struct Registered(pub(crate) &'static dyn Facility);

inventory::collect!(Registered);

/// Adds a [`Facility`] to those that every live run and catalog consults.
macro_rules! register_facility {
    ($facility:expr) => {
        inventory::submit!($crate::facility::Registered(&$facility));
    };
}
pub(crate) use register_facility;

/// Every facility, in the order of opening.
pub(crate) fn all() -> Vec<&'static dyn Facility> {
    let mut all: Vec<_> = inventory::iter::<Registered>.into_iter().map(|one| one.0).collect();
    all.sort_by_key(|facility| {
        let order = match facility.stage() {
            Stage::Scheduler(backend) => (0, backend as u8),
            Stage::Events => (1, 0),
            Stage::Shared => (2, 0),
        };
        (order, facility.name())
    });
    all
}

pub(crate) fn named(name: &str) -> Option<&'static dyn Facility> {
    inventory::iter::<Registered>.into_iter().map(|one| one.0).find(|one| one.name() == name)
}

/// The facility that serves an origin.
pub(crate) fn serving(origin: &Origin) -> Result<&'static dyn Facility> {
    let name = origin.facility();
    named(name).with_context(|| format!("cannot get {origin}: this prof has no facility {name:?}"))
}

/// What facilities may consult in order to describe their events.
#[derive(Default)]
pub(crate) struct Lookup {
    tracefs: Option<Tracefs>,
    /// The programs whose functions may be named without their file.
    pub(crate) target: Target,
}

impl Lookup {
    pub(crate) fn new(target: Target) -> Self {
        Self { tracefs: None, target }
    }

    /// Opens it on first use, since that may need root.
    pub(crate) fn tracefs(&mut self) -> Result<&Tracefs> {
        let opened = self.tracefs.take().map_or_else(Tracefs::open, Ok);
        Ok(self.tracefs.insert(opened.context("cannot look up the kernel's events")?))
    }
}
