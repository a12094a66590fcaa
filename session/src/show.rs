//! Lists a trace's header and events.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use globset::GlobMatcher;
use prof_core::report::{Column, EventType, Events, Report, Row, RowType};
use prof_core::source::Origin;
use prof_core::{
    Batch, Context, Device, Error, Filter, Kind, NameFilter, Nanos, Outcome, Schema, Setup, sched,
};
use prof_sources::Header;
use rustc_hash::FxHashMap;
use serde_json::json;

use crate::Session;

/// Which events to list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShowOptions {
    /// Only events whose names match one of these, with or without their system. Empty means all.
    pub events: Vec<GlobMatcher>,
    /// Only threads with these names.
    pub names: Option<NameFilter>,
    /// Start here.
    pub from: Option<TraceTime>,
    /// Stop here.
    pub to: Option<TraceTime>,
}

/// A moment in a trace.
#[derive(Clone, Copy, Debug)]
pub enum TraceTime {
    /// A reading of the trace's clock.
    Absolute(Nanos),
    /// This long after the trace's start.
    FromStart(Nanos),
}

impl TraceTime {
    fn given(self, start: Nanos) -> Nanos {
        match self {
            // No trace has anything before its start, so such a time can only count from there.
            Self::Absolute(time) if time.0 < start.0 / 2 => start + time,
            Self::Absolute(time) => time,
            Self::FromStart(time) => start + time,
        }
    }
}

/// Adds a root that reports the header and the events of the session's file.
pub fn attach(session: &mut Session, options: ShowOptions) -> Result<()> {
    let file = session.input().context("only a file's events can be shown; give --input")?;
    let show = Show {
        options,
        header: file.header().clone(),
        origins: file.events().iter().map(|event| event.origin.clone()).collect(),
        names: Vec::new(),
        types: FxHashMap::default(),
        times: Nanos(0)..=Nanos::NEVER,
        shown: 0,
        limit: u64::MAX,
    };
    session.add_root("show", Box::new(show));
    Ok(())
}

struct Show {
    options: ShowOptions,
    header: Header,
    origins: Vec<Origin>,
    /// Of every event that the trace has.
    names: Vec<String>,
    types: FxHashMap<Kind, Arc<EventType>>,
    times: std::ops::RangeInclusive<Nanos>,
    shown: u64,
    limit: u64,
}

static HEADER: RowType = RowType::data(
    "header",
    &[
        Column::label("format"),
        Column::label("backend"),
        Column::label("kernel"),
        Column::label("architecture"),
        Column::count("cpus"),
        Column::count("cpu_hz"),
        Column::record(
            "clock",
            &[
                Column::label("name"),
                Column::flag("counts_cycles", "cycles"),
                Column::count("hz"),
                Column::duration("wall_offset_ns"),
            ],
        ),
        Column::flag("whole_system", "the whole system"),
        Column::time("start_ns"),
        Column::label("events"),
    ],
);

impl Show {
    fn describe(&self, start: Nanos) -> Vec<(&str, String)> {
        let Header { format, backend, kernel, architecture, cpus, cpu_hz, clock, .. } =
            &self.header;
        let mut megahertz: Vec<_> = cpu_hz
            .iter()
            .map(|hertz| hertz.map_or("?".into(), |hertz| (hertz / 1_000_000).to_string()))
            .collect();
        if megahertz.iter().all(|each| *each == megahertz[0]) {
            megahertz.truncate(1);
        }
        let speeds = if megahertz.is_empty() {
            String::new()
        } else {
            format!(", at {} MHz", megahertz.join(" "))
        };
        let counting = match (clock.counts_cycles, clock.hz) {
            (true, Some(hertz)) => format!("cycles at {hertz} Hz"),
            (true, None) => "cycles".into(),
            (false, _) => clock.name.clone().unwrap_or("nanoseconds".into()),
        };
        let wall = clock.wall_offset_ns.and_then(|offset| {
            jiff::Timestamp::from_nanosecond(i128::from(offset) + i128::from(start.0)).ok()
        });
        let scope = if self.header.whole_system { "the whole system" } else { "chosen threads" };
        let unplaced =
            if self.header.caveats.no_cpus { ", on CPUs that it does not give" } else { "" };
        let lines = [
            ("format", Some(format.clone())),
            ("source", Some(backend.clone())),
            (
                "kernel",
                kernel.as_ref().map(|kernel| {
                    format!("{kernel} {}", architecture.as_deref().unwrap_or_default())
                }),
            ),
            ("CPUs", cpus.map(|count| format!("{count}{speeds}"))),
            ("clock", Some(counting)),
            ("start", wall.map(|wall| format!("{wall:.6}"))),
            (
                "scope",
                Some(
                    self.header
                        .chosen_cpus
                        .as_ref()
                        .map_or(scope.into(), |cpus| format!("{scope}, on CPU {cpus}")),
                ),
            ),
            (
                "stacks",
                self.header
                    .stacks_over_ns
                    .map(|over| format!("of waits over {} us", over as f64 / 1e3)),
            ),
            ("samples", self.header.sample_hz.map(|hertz| format!("{hertz} Hz{unplaced}"))),
            ("events", Some(self.names.join(" "))),
        ];
        lines.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }
}

impl Device for Show {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        let mut all: Vec<(Kind, Schema)> = Vec::new();
        // Another tool's trace has the scheduler's events as tracepoints.
        let is_there = |kind: Kind| match kind {
            sched::HANDOVER | sched::FOLLOWED | sched::FOLLOWED_STACKS => false,
            sched::COUNTED | sched::SUMMED | sched::PACE => false,
            sched::CPU_SAMPLE => self.header.sample_hz.is_some(),
            sched::LEAVING_STACK | sched::RESUMING_STACK | sched::WAKER_STACK => {
                self.header.stacks_over_ns.is_some()
            }
            _ => self.header.is_recording(),
        };
        all.extend(sched::kinds().filter(|(kind, _)| is_there(*kind)));
        for origin in &self.origins {
            all.extend(setup.find(origin)?);
        }
        self.names = all.iter().map(|(_, schema)| schema.name.clone()).collect();
        let names_it = |glob: &GlobMatcher, name: &str| {
            glob.is_match(name) || name.split_once(':').is_some_and(|(_, bare)| glob.is_match(bare))
        };
        let globs = &self.options.events;
        if let Some(glob) =
            globs.iter().find(|glob| !self.names.iter().any(|name| names_it(glob, name)))
        {
            return Err(Error::new(format!(
                "the trace has no event {}; it has {}",
                glob.glob(),
                self.names.join(", ")
            )));
        }
        for (kind, schema) in all {
            if globs.is_empty() || globs.iter().any(|glob| names_it(glob, &schema.name)) {
                setup.want(kind);
                self.types.insert(kind, Arc::new(EventType { label: schema.name.clone(), schema }));
            }
        }
        self.limit = setup.take_event_limit().unwrap_or(u64::MAX);
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        (filter.names, filter.stacks) = (self.options.names.clone(), self.header.stacks());
        filter
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        let (start, ShowOptions { from, to, .. }) = (context.now(), &self.options);
        self.times = from.map_or(start, |from| from.given(start))
            ..=to.map_or(Nanos::NEVER, |to| to.given(start));
        let Header {
            format, backend, kernel, architecture, cpus, cpu_hz, clock, whole_system, ..
        } = &self.header;
        let fields = json!({
            "format": format, "backend": backend, "kernel": kernel, "architecture": architecture, "cpus": cpus,
            "cpu_hz": cpu_hz, "clock": clock, "whole_system": whole_system, "start_ns": start, "events": self.names,
        });
        context.report(Report::Row(Row::of(&HEADER, &fields)?));
        for (label, text) in self.describe(start) {
            context.report(Report::Remark(format!("# {label:8}{}", text.trim_end())));
        }
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let mut events = Events::default();
        let chosen = batch.events().iter().filter(|event| self.times.contains(&event.time));
        for event in chosen.take((self.limit - self.shown) as usize) {
            let Some(event_type) = self.types.get(&event.kind).cloned() else { continue };
            let frames = context.stack(event.stack).map(|stack| context.frames(&stack));
            events.push(event_type, (batch, event), context.thread(event.thread), frames);
        }
        self.shown += events.listed.len() as u64;
        context.report(Report::Events(events));
        if self.shown == self.limit || context.now() > *self.times.end() {
            context.close();
        }
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if context.has_run() && self.shown == 0 {
            context.report(Report::Note("no event of the trace passed the filters".into()));
        }
        Ok(())
    }
}
