//! The kernel's software events that devices can subscribe to: page faults.

use anyhow::{Result, bail};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Origin, Subscription};
use prof_core::{FieldType, Schema};

use super::counters::built_in;
use crate::facility::{Facility, Lookup, Opening, SampledEvent, register_facility};
use crate::perf::EventPlan;

register_facility!(Software);

struct Software;

impl Facility for Software {
    fn name(&self) -> &'static str {
        "software"
    }

    fn look_up(&self, origin: &Origin, _: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        config(origin)?;
        let fields = [("address", 0, FieldType::ADDRESS), ("ip", 8, FieldType::ADDRESS)];
        Ok(vec![(origin.clone(), Schema::new(&origin.to_string(), &fields))])
    }

    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()> {
        for wanted in wanted {
            let config = config(&wanted.origin)?.into();
            let plan = EventPlan::new("page faults", abi::PERF_TYPE_SOFTWARE, config);
            let mut event = SampledEvent::new(wanted, plan);
            event.plan.add_registers();
            if let Origin::Events { name, .. } = &wanted.origin {
                built_in(name)?.restrict(&mut event.plan.attributes);
            }
            if run.can_inherit() {
                event.plan.inherit();
            } else {
                event.plan.program = run.software_gate.clone();
            }
            event.write_fields = Some(Box::new(|sample, address, bytes| {
                let ip = sample.registers().map_or(0, |registers| registers.ip());
                bytes.extend_from_slice(bytemuck::bytes_of(&[address, ip]));
                Some(())
            }));
            run.sampled.push(event);
        }
        Ok(())
    }
}

fn config(origin: &Origin) -> Result<u32> {
    Ok(match origin {
        Origin::PageFaults => abi::PERF_COUNT_SW_PAGE_FAULTS,
        Origin::PageFaultEnds { major: true } => abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ,
        Origin::PageFaultEnds { major: false } => abi::PERF_COUNT_SW_PAGE_FAULTS_MIN,
        Origin::Events { name, .. } if ["page-faults:u", "page-faults:k"].contains(&&**name) => {
            abi::PERF_COUNT_SW_PAGE_FAULTS
        }
        other => bail!("{other} is not a software event"),
    })
}
