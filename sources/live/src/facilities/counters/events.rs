//! The events that can be counted, by perf's names for them.

use anyhow::{Context, Result, bail, ensure};
use perf_event_open_sys::bindings::*;

use crate::facility::Lookup;

const USUAL: [&str; 8] = [
    "task-clock",
    "context-switches",
    "cpu-migrations",
    "page-faults",
    "cycles",
    "instructions",
    "branches",
    "branch-misses",
];

/// Each event's names, with the usual one first.
const BUILT_IN: [(&[&str], Class, u32); 20] = {
    use Class::*;
    [
        (&["task-clock"], Clock, PERF_COUNT_SW_TASK_CLOCK),
        (&["cpu-clock"], Clock, PERF_COUNT_SW_CPU_CLOCK),
        (&["context-switches", "cs"], Scheduler, PERF_COUNT_SW_CONTEXT_SWITCHES),
        (&["cpu-migrations", "migrations"], Scheduler, PERF_COUNT_SW_CPU_MIGRATIONS),
        (&["cgroup-switches"], Scheduler, PERF_COUNT_SW_CGROUP_SWITCHES),
        (&["page-faults", "faults"], Fault, PERF_COUNT_SW_PAGE_FAULTS),
        (&["minor-faults"], Fault, PERF_COUNT_SW_PAGE_FAULTS_MIN),
        (&["major-faults"], Fault, PERF_COUNT_SW_PAGE_FAULTS_MAJ),
        (&["alignment-faults"], Fault, PERF_COUNT_SW_ALIGNMENT_FAULTS),
        (&["emulation-faults"], Fault, PERF_COUNT_SW_EMULATION_FAULTS),
        (&["cycles", "cpu-cycles"], Hardware, PERF_COUNT_HW_CPU_CYCLES),
        (&["instructions"], Hardware, PERF_COUNT_HW_INSTRUCTIONS),
        (&["cache-references"], Hardware, PERF_COUNT_HW_CACHE_REFERENCES),
        (&["cache-misses"], Hardware, PERF_COUNT_HW_CACHE_MISSES),
        (&["branches", "branch-instructions"], Hardware, PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
        (&["branch-misses"], Hardware, PERF_COUNT_HW_BRANCH_MISSES),
        (&["bus-cycles"], Hardware, PERF_COUNT_HW_BUS_CYCLES),
        (&["ref-cycles"], Hardware, PERF_COUNT_HW_REF_CPU_CYCLES),
        (&["stalled-cycles-frontend"], Hardware, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND),
        (&["stalled-cycles-backend"], Hardware, PERF_COUNT_HW_STALLED_CYCLES_BACKEND),
    ]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// It counts nanoseconds, in user code and the kernel alike.
    Clock,
    /// A software event that happens only in the kernel.
    Scheduler,
    Fault,
    Hardware,
    Tracepoint,
}

/// Which code an event is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Both,
    User,
    Kernel,
}

#[derive(Debug)]
pub(crate) struct Event {
    /// With its modifier or filter.
    pub(crate) name: String,
    pub(super) class: Class,
    pub(crate) config: u64,
    pub(super) mode: Mode,
    pub(super) filter: Option<String>,
}

impl Event {
    /// Leaves out the code that its modifier does.
    pub(crate) fn restrict(&self, attributes: &mut perf_event_attr) {
        match self.mode {
            Mode::Both => {}
            Mode::User => attributes.set_exclude_kernel(1),
            Mode::Kernel => attributes.set_exclude_user(1),
        }
    }

    pub(crate) fn perf_type(&self) -> u32 {
        match self.class {
            Class::Clock | Class::Scheduler | Class::Fault => PERF_TYPE_SOFTWARE,
            Class::Hardware => PERF_TYPE_HARDWARE,
            Class::Tracepoint => PERF_TYPE_TRACEPOINT,
        }
    }
}

/// The events that a name stands for.
pub(super) fn find(text: &str, lookup: &mut Lookup) -> Result<Vec<Event>> {
    if text == "*" {
        return USUAL.iter().filter_map(|name| try_built_in(name)).collect();
    }
    let system = text.split(':').next().unwrap_or_default();
    ensure!(
        !["kprobe", "kretprobe", "uprobe", "uretprobe", "usdt"].contains(&system),
        "cannot count probes in the kernel; `prof hrcount` counts their hits, and `prof call-time` counts calls"
    );
    let (name, filter) = split_filter(text)?;
    if let Some(event) = try_built_in(name) {
        ensure!(filter.is_none(), "{name} cannot have a filter; only a tracepoint can");
        return Ok(vec![event?]);
    }
    if !name.contains(':') {
        bail!(
            "cannot count {name:?}; give a tracepoint as system:event, or one of {}",
            built_in_names()
        );
    }
    let tracefs = lookup.tracefs()?;
    let tracepoint = |name: String| {
        let config = tracefs.format(&name.replacen(':', "/", 1))?.id.into();
        let name = filter.map_or(name.clone(), |filter| format!("{name}/{filter}/"));
        Ok(Event {
            name,
            class: Class::Tracepoint,
            config,
            mode: Mode::Both,
            filter: filter.map(Into::into),
        })
    };
    tracefs.matching(name)?.into_iter().map(tracepoint).collect()
}

fn split_filter(text: &str) -> Result<(&str, Option<&str>)> {
    let Some((name, rest)) = text.split_once('/') else { return Ok((text, None)) };
    let filter = rest.strip_suffix('/');
    let filter = filter.with_context(|| format!("a filter ends with a slash, as in {text}/"))?;
    let unquoted = filter.split('"').step_by(2);
    ensure!(
        !unquoted.into_iter().any(|part| part.contains('/')),
        "a counter takes a filter, but no attributes; `prof hrcount` takes both"
    );
    Ok((name, Some(filter).filter(|filter| !filter.is_empty())))
}

fn built_in_names() -> String {
    BUILT_IN.map(|(names, ..)| names[0]).join(", ")
}

/// A software or hardware event.
pub(crate) fn built_in(text: &str) -> Result<Event> {
    try_built_in(text).with_context(|| {
        let instead = "`prof trace -e EVENT --flame-graph FILE` draws the stacks of a tracepoint";
        format!("{text:?} is not one of {}. {instead}", built_in_names())
    })?
}

/// `None` if it is not the name of a software or hardware event.
fn try_built_in(text: &str) -> Option<Result<Event>> {
    let (name, modifier) = text.split_once(':').unwrap_or((text, ""));
    let &(_, class, config) = BUILT_IN.iter().find(|(names, ..)| names.contains(&name))?;
    let mode = || {
        Ok(match (modifier, class) {
            ("", _) => Mode::Both,
            ("u", Class::Fault | Class::Hardware) => Mode::User,
            ("k", Class::Fault | Class::Hardware) => Mode::Kernel,
            ("u" | "k", _) => {
                bail!("the kernel does not split {name} between user code and itself")
            }
            _ => bail!(
                "cannot count {text}; the modifiers are :u for user code and :k for the kernel"
            ),
        })
    };
    Some(mode().map(|mode| Event {
        name: text.into(),
        class,
        config: config.into(),
        mode,
        filter: None,
    }))
}
