//! The kernel's tracepoints, for devices that subscribe to them.

use anyhow::{Result, bail};
use prof_core::source::{Origin, Subscription};
use prof_core::{FieldType, Schema};
use prof_kernel::tracepoints::Format;
use prof_symbols::{Host, Processor};

use crate::facility::{Facility, FieldWriter, Lookup, Opening, SampledEvent, register_facility};
use crate::perf::EventPlan;
use crate::system::tracefs::Tracefs;

register_facility!(Tracepoints);

struct Tracepoints;

impl Facility for Tracepoints {
    fn name(&self) -> &'static str {
        "tracepoints"
    }

    fn look_up(&self, origin: &Origin, lookup: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        let Origin::Tracepoint { .. } = origin else { bail!("{origin} is not a tracepoint") };
        let tracefs = lookup.tracefs()?;
        let found = |name: String| {
            let (system, event) = name.split_once(':').unwrap_or_default();
            let origin = Origin::Tracepoint { system: system.into(), event: event.into() };
            Ok((origin, describe(&name, tracefs)?))
        };
        tracefs.matching(&origin.to_string())?.into_iter().map(found).collect()
    }

    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let tracefs = Tracefs::open()?;
        for wanted in wanted {
            let name = wanted.origin.to_string();
            let format = tracefs.format(&name.replacen(':', "/", 1))?;
            let mut event = SampledEvent::new(wanted, EventPlan::tracepoint(&format));
            event.plan.optional_filter = run.kernel_filter(wanted);
            // A thread's own events end before it has closed its files and told its parent, so only
            // those that cannot happen by then are inherited.
            let is_call = name.starts_with("syscalls:") || name.starts_with("raw_syscalls:");
            if run.can_inherit() && is_call {
                event.plan.inherit();
            }
            if let Some(offset) = compat_offset(&name, &format) {
                event.plan.add_registers();
                event.write_fields = Some(with_compat(offset));
            }
            run.sampled.push(event);
        }
        Ok(())
    }
}

/// Describes the tracepoint `system:event`.
pub(crate) fn describe(name: &str, tracefs: &Tracefs) -> Result<Schema> {
    let format = tracefs.format(&name.replacen(':', "/", 1))?;
    let mut schema = format.schema(name.split(':').next().unwrap_or_default());
    if let Some(offset) = compat_offset(name, &format) {
        schema.fields.extend(Schema::new("", &[("compat", offset, FieldType::U8)]).fields);
    }
    Ok(schema)
}

/// Where we add a field that the kernel lacks: whether a system call's number is from the 32-bit table.
fn compat_offset(name: &str, format: &Format) -> Option<usize> {
    (name == "raw_syscalls:sys_enter").then_some(format.size)
}

fn with_compat(offset: usize) -> FieldWriter {
    let registers_tell = prof_symbols::registers_tell_compat();
    Box::new(move |sample, _, bytes| {
        let by_interrupt = registers_tell
            && sample.registers().is_some_and(|registers| !Host::came_by_syscall(&registers));
        let start = bytes.len();
        bytes.extend_from_slice(sample.fields);
        bytes.resize(start + offset, 0);
        bytes.push((sample.is_32_bit || by_interrupt).into());
        Some(())
    })
}
