//! A timer on each CPU, whose event comes only when it is late. Its interrupt cannot be taken while
//! interrupts are off, so it then arrives in the code that turned them on again.
//!
//! Its name is `late@PERIOD`, in nanoseconds.

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Origin, Subscription};
use prof_core::{Cpu, FieldType, Nanos, Schema};
use rustc_hash::FxHashMap;

use crate::facility::{Facility, Lookup, Opening, SampledEvent, register_facility};
use crate::perf::EventPlan;

/// Any timer is a little late.
const TOLERANCE: Nanos = Nanos(100_000);
/// Enough to name the caller. Every tick copies this much.
const STACK_BYTES: u32 = 2 << 10;

register_facility!(Timers);

struct Timers;

fn period(origin: &Origin) -> Result<Nanos> {
    let period = origin.to_string().strip_prefix("timers:late@").and_then(|text| text.parse().ok());
    period
        .map(Nanos)
        .filter(|period| *period >= TOLERANCE)
        .with_context(|| format!("there is no event {origin}"))
}

impl Facility for Timers {
    fn name(&self) -> &'static str {
        "timers"
    }

    fn look_up(&self, origin: &Origin, _: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        period(origin)?;
        Ok(vec![(origin.clone(), Schema::new(&origin.to_string(), &[("late", 0, FieldType::U64)]))])
    }

    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()> {
        for wanted in wanted {
            let period = period(&wanted.origin)?;
            let mut plan = EventPlan::new(
                "a timer",
                abi::PERF_TYPE_SOFTWARE,
                abi::PERF_COUNT_SW_CPU_CLOCK.into(),
            );
            plan.attributes.sample_period = period.0;
            let (mut event, mut latest) =
                (SampledEvent::new(wanted, plan), FxHashMap::<Cpu, Nanos>::default());
            event.stack_bytes = Some(STACK_BYTES);
            // It was due no later than a period after the tick before.
            event.screen = Some(Box::new(move |cpu, time| {
                Some(time - latest.insert(cpu, time)? - period)
                    .filter(|late| *late > TOLERANCE)
                    .map(|late| late.0)
            }));
            event.write_fields = Some(Box::new(|_, late, bytes| {
                bytes.extend_from_slice(&late.to_ne_bytes());
                Some(())
            }));
            run.sampled.push(event);
        }
        Ok(())
    }
}
