//! Probes on functions of the kernel and of programs.
//!
//! A probe is never inherited: the kernel would read its name from the forking process.

mod calls;
mod cost;
mod exits;

use anyhow::{Result, bail};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Origin, Role, Subscription};
use prof_core::{FieldType, Schema};

use crate::facility::{Facility, FieldWriter, Lookup, Opening, SampledEvent, register_facility};
use crate::perf::{EventPlan, Pmu};
use crate::system::binary;

/// A probe's fields start after those that every event has.
const PROBE_FIELDS: usize = 8;

register_facility!(Probes);

struct Probes;

impl Facility for Probes {
    fn name(&self) -> &'static str {
        "probes"
    }

    fn look_up(&self, origin: &Origin, lookup: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        let on_return = match origin {
            Origin::Calls { pattern } => {
                Pmu::find("uprobe")?;
                return Ok(calls::find(pattern, &lookup.target)?
                    .into_iter()
                    .map(describe_site)
                    .collect());
            }
            Origin::Site { .. } => return Ok(vec![describe_site(origin.clone())]),
            Origin::Kprobe { on_return, .. } => Pmu::find("kprobe").map(|_| *on_return)?,
            Origin::Uprobe { function, file, on_return } => {
                binary::locate(function, file, *on_return).map(|_| *on_return)?
            }
            other => bail!("{other} is not a probe"),
        };
        let names: &[&str] =
            if on_return { &["__probe_func", "__probe_ret_ip"] } else { &["__probe_ip"] };
        let offsets = (PROBE_FIELDS..).step_by(8);
        let fields: Vec<_> = names
            .iter()
            .zip(offsets)
            .map(|(name, offset)| (*name, offset, FieldType::ADDRESS))
            .collect();
        Ok(vec![(origin.clone(), Schema::new(&origin.to_string(), &fields))])
    }

    fn prepare(&self, run: &mut Opening, wanted: &[&Subscription]) {
        if wanted.iter().any(|wanted| matches!(wanted.origin, Origin::Site { .. })) {
            // If this fails, so will the probes themselves, with a better message.
            let cost = cost::measure_cost();
            log::debug!("the cost of a pair of probes: {cost:?}");
            run.probe_cost = cost.ok();
        }
    }

    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()> {
        calls::check_count(&wanted.iter().map(|wanted| &wanted.origin).collect::<Vec<_>>())?;
        for wanted in wanted {
            let mut event = SampledEvent::new(wanted, plan(&wanted.origin)?);
            event.plan.optional_filter = run.kernel_filter(wanted);
            if let Origin::Site { role, .. } = wanted.origin {
                (event.with_stack, event.write_fields) = (false, Some(site_fields(role)));
            }
            run.sampled.push(event);
        }
        Ok(())
    }
}

fn describe_site(site: Origin) -> (Origin, Schema) {
    let fields = [("stack_pointer", 0, FieldType::ADDRESS), ("caller", 8, FieldType::ADDRESS)];
    let schema = Schema::new(&site.to_string(), &fields);
    (site, schema)
}

fn site_fields(role: Role) -> FieldWriter {
    // A return probe fires once the return address is off the stack.
    let popped = if role == Role::Return && cfg!(target_arch = "x86_64") { 8 } else { 0 };
    Box::new(move |sample, _, bytes| {
        let caller = sample.memory.first_chunk().map_or(0, |word| u64::from_ne_bytes(*word));
        let fields = [sample.registers()?.sp().wrapping_sub(popped), caller];
        bytes.extend_from_slice(bytemuck::bytes_of(&fields));
        Some(())
    })
}

fn plan(origin: &Origin) -> Result<EventPlan> {
    let mut plan = match origin {
        Origin::Kprobe { function, on_return } => EventPlan::kprobe(function, *on_return)?,
        Origin::Uprobe { function, file, on_return } => {
            let offset = binary::locate(function, file, *on_return)?;
            EventPlan::uprobe(function, file, offset, *on_return)?
        }
        Origin::Site { function, file, offset, role } => {
            let mut plan = EventPlan::uprobe(function, file, *offset, *role == Role::Return)?;
            plan.add_registers();
            plan.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_STACK_USER);
            plan.attributes.sample_stack_user = 8;
            plan
        }
        other => bail!("{other} is not a probe that can be opened"),
    };
    plan.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_RAW);
    Ok(plan)
}
