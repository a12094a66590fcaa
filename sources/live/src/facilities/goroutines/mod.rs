//! Probes on Go's scheduler, since a goroutine that waits does not block its thread.
//!
//! They are all entry probes. Go moves stacks, so a return probe would crash the program.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use prof_core::Schema;
use prof_core::goroutine::{FACILITY, GoroutineEvent, Transition};
use prof_core::source::{Origin, Subscription};
use prof_symbols::go;

use crate::facility::{Facility, Lookup, Opening, SampledEvent, register_facility};
use crate::perf::EventPlan;

/// Each function, and how many bytes of the stack to copy there.
const PROBES: [(&str, Transition, u32); 3] = [
    ("runtime.gopark", Transition::Park, 4 << 10),
    ("runtime.ready", Transition::Ready, 512),
    ("runtime.execute", Transition::Execute, 0),
];

register_facility!(Goroutines);

struct Goroutines;

impl Facility for Goroutines {
    fn name(&self) -> &'static str {
        FACILITY
    }

    /// Each origin's name is a function and a program, as in `runtime.ready@/bin/app`.
    fn look_up(&self, origin: &Origin, lookup: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        ensure!(*origin == GoroutineEvent::origin(), "there is no event {origin}");
        let is_go =
            |program: &&std::path::PathBuf| go::probe_offset(program, PROBES[0].0).is_some();
        let mut found = Vec::new();
        for program in lookup.target.programs().iter().filter(is_go) {
            for (function, ..) in PROBES {
                let name = format!("{function}@{}", program.display());
                let origin = Origin::Events { facility: FACILITY.into(), name };
                found.push((origin.clone(), GoroutineEvent::schema(&origin)));
            }
        }
        ensure!(
            !found.is_empty(),
            "--goroutines needs a program built with Go 1.18 or later, given with -p or as the command itself"
        );
        Ok(found)
    }

    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()> {
        for wanted in wanted {
            let Origin::Events { name, .. } = &wanted.origin else {
                bail!("there is no event {}", wanted.origin)
            };
            let (function, program) = name.split_once('@').unwrap_or_default();
            let probe = PROBES.into_iter().find(|(own, ..)| *own == function);
            let (probe, offset) = probe
                .zip(go::probe_offset(Path::new(program), function))
                .with_context(|| format!("cannot find {name}"))?;
            let (_, transition, stack_bytes) = probe;
            let mut plan = EventPlan::uprobe(function, Path::new(program), offset, false)?;
            plan.add_registers();
            let mut event = SampledEvent::new(wanted, plan);
            (event.with_stack, event.stack_bytes) =
                (wanted.with_stack && stack_bytes > 0, Some(stack_bytes));
            event.write_fields = Some(Box::new(move |sample, _, bytes| {
                let registers = sample.registers()?;
                let goroutine = if transition == Transition::Park {
                    go::current(&registers)
                } else {
                    go::first_argument(&registers)
                };
                bytes.extend_from_slice(bytemuck::bytes_of(&GoroutineEvent {
                    goroutine: goroutine?,
                    transition,
                }));
                Some(())
            }));
            run.sampled.push(event);
        }
        Ok(())
    }
}
