//! The running kernel's events, by name.

use anyhow::Result;
use prof_core::source::{Catalog, Origin};
use prof_core::{Error, Schema};

use crate::facilities::{tracepoints, usdt};
use crate::facility::{self, Lookup};
use crate::system::target::Target;

/// The running kernel's events. It opens tracefs only when asked for a tracepoint.
#[derive(Default)]
pub struct KernelCatalog(Lookup);

impl KernelCatalog {
    /// One that finds functions in these programs.
    #[doc(hidden)]
    pub fn of(target: Target) -> Self {
        Self(Lookup::new(target))
    }

    /// The name of every tracepoint, as `system:event`, sorted.
    pub fn tracepoints(&mut self) -> Result<Vec<String>> {
        self.0.tracefs()?.names()
    }

    /// Describes the tracepoint `system:event`.
    pub fn describe(&mut self, name: &str) -> Result<Schema> {
        tracepoints::describe(name, self.0.tracefs()?)
    }

    fn look_up(&mut self, origin: &Origin) -> Result<Vec<(Origin, Schema)>> {
        // `-e facility:name` has the syntax of a tracepoint.
        if let Origin::Tracepoint { system, event } = origin
            && let Some(facility) = facility::named(system)
        {
            let origin = Origin::Events { facility: system.clone(), name: event.clone() };
            return facility.look_up(&origin, &mut self.0);
        }
        facility::serving(origin)?.look_up(origin, &mut self.0).or_else(|error| {
            // So has a static probe's `provider:name`.
            let Origin::Tracepoint { .. } = origin else { return Err(error) };
            let probe =
                Origin::Events { facility: usdt::FACILITY.into(), name: origin.to_string() };
            self.look_up(&probe).map_err(|_| error)
        })
    }
}

impl Catalog for KernelCatalog {
    fn find(&mut self, origin: &Origin) -> Result<Vec<(Origin, Schema)>, Error> {
        self.look_up(origin).map_err(|error| Error::new(format!("{error:#}")))
    }
}
