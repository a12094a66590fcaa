//! `page-faults`: which threads take page faults. It is also the example of a small profiler.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use prof_core::identity::{Identities, Serial};
use prof_core::report::{Column, EventType, Events, Measure, Report, Row, RowType};
use prof_core::source::Origin;
use prof_core::{
    Batch, Context, Device, FieldType, Filter, Kind, Outcome, Schema, Setup, Thread, Window, sched,
};
use serde::Serialize;

use crate::columns::{COMM, PID, THREAD, WINDOW};
use crate::stacks::{Flame, StackOptions, frames_or_placeholder};

prof_core::register_profiler!("page-faults", Options => PageFaults, fault_schema());

/// Count each thread's page faults
///
/// With -g and no flame graph, each fault is also listed with its stack.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof page-faults -- make                            who faults most
  prof page-faults --flame-graph faults.svg -- make   where
  prof trace -e 'page-faults/-N 10/' -- ls            the first ten, with their addresses")]
struct Options {
    /// Count only the faults that the kernel's own code takes
    #[arg(long, conflicts_with = "exclude_kernel")]
    exclude_user: bool,

    /// Count only those of user code
    #[arg(long)]
    exclude_kernel: bool,

    #[command(flatten)]
    stacks: StackOptions,
}

fn fault_schema() -> Schema {
    Schema::new(
        "page-faults:fault",
        &[("address", 0, FieldType::ADDRESS), ("ip", 8, FieldType::ADDRESS)],
    )
}

static TABLE: RowType = RowType::table(
    "faults",
    &[THREAD, PID, COMM, Column::count("faults").titled("faults"), WINDOW],
);

#[derive(Serialize)]
struct FaultsRow {
    #[serde(flatten)]
    thread: Thread,
    faults: u64,
    #[serde(flatten)]
    window: Window,
}

#[derive(Default)]
struct PageFaults {
    options: Options,
    /// As a producer it passes faults on, and counts nothing.
    forwards: Option<Kind>,
    identities: Identities,
    counts: BTreeMap<Serial, (Thread, u64)>,
    flame: Option<Flame>,
    listed_as: Option<Arc<EventType>>,
}

impl From<Options> for PageFaults {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

impl Device for PageFaults {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.forwards = setup.is_producer().then(|| setup.emits(fault_schema())).transpose()?;
        self.flame = Flame::plan(&self.options.stacks, Measure::Events, setup);
        let with_stack = self.options.stacks.wanted();
        let event_type =
            || EventType { label: "page-faults:fault".into(), schema: fault_schema() }.into();
        self.listed_as = (with_stack && self.flame.is_none()).then(event_type);
        let only = |level| Origin::Events {
            facility: "software".into(),
            name: format!("page-faults:{level}"),
        };
        let origin = match (self.options.exclude_user, self.options.exclude_kernel) {
            (true, _) => only('k'),
            (_, true) => only('u'),
            _ => Origin::PageFaults,
        };
        setup.want(sched::ENTER);
        for (kind, _) in setup.find(&origin)? {
            setup.want_narrowed(kind, None, with_stack);
        }
        Ok(())
    }

    fn filter(&self) -> Filter {
        self.options.stacks.filter()
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let mut listed = Events::default();
        for event in batch.events() {
            if self.identities.see(batch, event).is_some() {
                continue;
            }
            if let Some(kind) = self.forwards {
                context.emit_like(event, kind, batch.bytes(event));
                continue;
            }
            let thread = self.identities.of(event.thread, context);
            let entry = self.counts.entry(thread.serial).or_default();
            *entry = (*thread, entry.1 + 1);
            if let Some(flame) = &mut self.flame {
                flame.add(
                    thread.comm,
                    &frames_or_placeholder(context.stack(event.stack).as_ref(), context),
                    None,
                    1,
                );
            }
            if let Some(event_type) = &self.listed_as {
                let frames = context.stack(event.stack).map(|stack| context.frames(&stack));
                listed.push(event_type.clone(), (batch, event), *thread, frames);
            }
        }
        if !listed.listed.is_empty() {
            context.report(Report::Events(listed));
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.forwards.is_some() {
            return Ok(());
        }
        let mut counts: Vec<_> = std::mem::take(&mut self.counts).into_values().collect();
        counts.sort_by_key(|(thread, faults)| (Reverse(*faults), thread.pid, thread.tid));
        context.report(Report::Heading(window, None));
        if counts.is_empty() {
            context.report(Report::Remark(
                "no thread in scope took a page fault in this window".into(),
            ));
        }
        for (thread, faults) in counts {
            context.report(Report::Row(Row::of(&TABLE, &FaultsRow { thread, faults, window })?));
        }
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        Flame::finish(self.flame.take(), context);
        Ok(())
    }
}
