//! Probes on functions of the kernel and of programs.
//!
//! A probe is never inherited: the kernel would read its name from the forking process.

pub(super) mod arguments;
mod calls;
mod cost;
mod exits;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Origin, Role, Subscription};
use prof_core::{FieldType, Schema};
use prof_symbols::{Host, Processor};

use crate::facility::{
    Argument, Facility, FieldWriter, Lookup, Opening, SampledEvent, register_facility,
};
use crate::perf::{EventPlan, Pmu};
use crate::system::binary;
use crate::system::target::{Target, is_called};
use arguments::Signature;

/// A probe's fields start after those that every event has.
const PROBE_FIELDS: usize = 8;

register_facility!(Probes);

struct Probes;

impl Facility for Probes {
    fn name(&self) -> &'static str {
        "probes"
    }

    fn look_up(&self, origin: &Origin, lookup: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        let (mut found, function, on_return) = match origin {
            Origin::Calls { pattern } => {
                Pmu::find("uprobe")?;
                return Ok(calls::find(pattern, &lookup.target)?
                    .into_iter()
                    .map(describe_site)
                    .collect());
            }
            Origin::Site { .. } => return Ok(vec![describe_site(origin.clone())]),
            Origin::Kprobe { function, on_return } | Origin::Uprobe { function, on_return, .. } => {
                (origin.clone(), function, *on_return)
            }
            other => bail!("{other} is not a probe"),
        };
        let (name, signature) = Signature::split(function)?;
        match &mut found {
            Origin::Uprobe { file, .. } => {
                *file = file_with(name, file, &lookup.target)?;
                binary::locate(name, file, on_return)?;
            }
            _ => _ = Pmu::find("kprobe")?,
        }
        let mut schema = probe_schema(&origin.to_string().replace(function, name), on_return);
        schema.fields.extend(arguments::fields(&signature.of_function(on_return)?));
        Ok(vec![(found, schema)])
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
            let mut event = event(wanted, run.kernel_filter(wanted))?;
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
    let popped = if role == Role::Return && Host::LINK.is_none() { 8 } else { 0 };
    Box::new(move |sample, _, bytes| {
        let (registers, on_stack) = (
            sample.registers()?,
            sample.memory.first_chunk().map(|word| u64::from_ne_bytes(*word)),
        );
        let caller =
            Host::LINK.map_or(on_stack, |link| registers.get(link)).map_or(0, Host::code_address);
        let fields = [registers.sp().wrapping_sub(popped), caller];
        bytes.extend_from_slice(bytemuck::bytes_of(&fields));
        Some(())
    })
}

fn plan(origin: &Origin) -> Result<(EventPlan, Vec<Argument>)> {
    let (mut plan, arguments) = match origin {
        Origin::Kprobe { function, on_return } => {
            let (name, signature) = Signature::split(function)?;
            (EventPlan::kprobe(name, *on_return)?, signature.of_function(*on_return)?)
        }
        Origin::Uprobe { function, file, on_return } => {
            let (name, signature) = Signature::split(function)?;
            let offset = binary::locate(name, file, *on_return)?;
            (EventPlan::uprobe(name, file, offset, *on_return)?, signature.of_function(*on_return)?)
        }
        Origin::Site { function, file, offset, role } => {
            let mut plan = EventPlan::uprobe(function, file, *offset, *role == Role::Return)?;
            plan.add_registers();
            plan.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_STACK_USER);
            plan.attributes.sample_stack_user = 8;
            (plan, Vec::new())
        }
        other => bail!("{other} is not a probe that can be opened"),
    };
    plan.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_RAW);
    Ok((plan, arguments))
}

fn event(wanted: &Subscription, filter: Option<String>) -> Result<SampledEvent> {
    let (mut plan, arguments) = plan(&wanted.origin)?;
    plan.optional_filter = filter;
    let mut event = SampledEvent::new(wanted, plan);
    arguments::fetch(arguments, &mut event);
    Ok(event)
}

/// The fields that the kernel gives any probe.
fn probe_schema(name: &str, on_return: bool) -> Schema {
    let names: &[&str] =
        if on_return { &["__probe_func", "__probe_ret_ip"] } else { &["__probe_ip"] };
    let offsets = (PROBE_FIELDS..).step_by(8);
    let fields: Vec<_> = names
        .iter()
        .zip(offsets)
        .map(|(name, offset)| (*name, offset, FieldType::ADDRESS))
        .collect();
    Schema::new(name, &fields)
}

/// With no file given, it is the first that has the function. Another library may replace one of the C library's.
fn file_with(function: &str, given: &Path, target: &Target) -> Result<PathBuf> {
    if given.components().count() > 1 || given.is_file() {
        return Ok(given.into());
    }
    let mut files = target.files(given.to_str().filter(|name| !name.is_empty()))?;
    files.sort_by_key(|file| {
        ["libc.", "libc-", "ld-"].iter().position(|name| is_called(file, name))
    });
    let has_it = |file: &PathBuf| files.len() == 1 || binary::defines(function, file);
    files.iter().find(|file| has_it(file)).cloned().with_context(|| {
        format!("neither the program nor its libraries have a function {function}; it may be inlined, or the file stripped")
    })
}
