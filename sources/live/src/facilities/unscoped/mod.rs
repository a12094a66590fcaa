//! Tracepoints of every thread, whatever the scope. Memory that one thread allocates can be freed by any.

use anyhow::{Result, bail};
use prof_core::Schema;
use prof_core::select::UNSCOPED;
use prof_core::source::{Origin, Subscription};

use super::tracepoints;
use crate::facility::{Facility, Lookup, Opening, SampledEvent, register_facility};
use crate::perf::EventPlan;
use crate::system::tracefs::Tracefs;

register_facility!(Unscoped);

struct Unscoped;

fn tracepoint(origin: &Origin) -> Result<&str> {
    if let Origin::Events { name, .. } = origin {
        Ok(name)
    } else {
        bail!("there is no event {origin}")
    }
}

impl Facility for Unscoped {
    fn name(&self) -> &'static str {
        UNSCOPED
    }

    fn look_up(&self, origin: &Origin, lookup: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        let tracefs = lookup.tracefs()?;
        let found = |name: String| {
            let schema = tracepoints::describe(&name, tracefs)?;
            Ok((Origin::Events { facility: UNSCOPED.into(), name }, schema))
        };
        tracefs.matching(tracepoint(origin)?)?.into_iter().map(found).collect()
    }

    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()> {
        for wanted in wanted {
            let format =
                Tracefs::open()?.format(&tracepoint(&wanted.origin)?.replacen(':', "/", 1))?;
            let mut event = SampledEvent::new(wanted, EventPlan::tracepoint(&format));
            (event.plan.optional_filter, event.is_unscoped) =
                (Opening::wanted_filter(wanted), true);
            run.sampled.push(event);
        }
        Ok(())
    }
}
