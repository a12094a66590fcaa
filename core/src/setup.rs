//! What a device may do while it is being initialised.

use crate::bridge::SetupServices;
use crate::report::Report;
use crate::source::Origin;
use crate::{CpuSet, Error, Kind, Nanos, Schema};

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
pub struct Setup<'a>(pub(crate) &'a mut dyn SetupServices);

impl Setup<'_> {
    /// Asks for events of this kind.
    pub fn want(&mut self, kind: Kind) {
        self.want_narrowed(kind, None, false);
    }

    /// The same, and for one of the kernel's says which are enough and whether to take their
    /// stacks. Others may still come, for another device's sake.
    pub fn want_narrowed(&mut self, kind: Kind, kernel_filter: Option<String>, with_stack: bool) {
        self.0.want(kind, kernel_filter, with_stack);
    }

    /// Looks up events of the kernel. A tracepoint's name may be a glob.
    pub fn find(&mut self, origin: &Origin) -> Result<Vec<(Kind, Schema)>, Error> {
        self.0.find(origin)
    }

    /// The events that the devices feeding this one emit.
    pub fn offered(&self) -> impl Iterator<Item = Offer<'_>> + Clone {
        self.0.offered().into_iter()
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
        self.0.emits(by_default, schema)
    }

    /// The CPUs that the user chose, if not all.
    pub fn cpus(&self) -> Option<&CpuSet> {
        self.0.cpus()
    }

    /// Whether the run covers every thread, rather than chosen processes or cgroups.
    pub fn whole_system(&self) -> bool {
        self.0.whole_system()
    }

    /// Whether this device feeds another, which then does the reporting.
    pub fn is_producer(&self) -> bool {
        self.0.is_source()
    }

    /// The former name of [`is_producer`](Self::is_producer).
    #[deprecated = "use `is_producer`"]
    pub fn is_source(&self) -> bool {
        self.is_producer()
    }

    /// The rate to sample at unless the user chose one: that of another tool's trace, if the run
    /// reads one. A device in a plugin gets `None`.
    pub fn default_sample_hz(&self) -> Option<u32> {
        self.0.default_sample_hz()
    }

    /// The kind of machine that the events are from. A plugin is told that of its own.
    #[doc(hidden)]
    pub fn architecture(&self) -> crate::Architecture {
        self.0.architecture()
    }

    /// Has the run's windows be this long. Returns the length that the user chose, which the device must then keep to itself.
    #[doc(hidden)]
    pub fn shorten_windows(&mut self, length: Nanos) -> Result<Option<Nanos>, Error> {
        self.0.shorten_windows(length)
    }

    /// Takes over the run's `-N`, for a device that counts what it shows and then closes itself.
    pub fn take_event_limit(&mut self) -> Option<u64> {
        self.0.take_event_limit()
    }

    /// Adds to the run's output.
    pub fn report(&mut self, report: Report) {
        self.0.report(report);
    }
}
