//! `rundelay`: how long runnable threads wait for a CPU.

use prof_core::counting::{Counted, Request};
use prof_core::select::EventList;
use prof_core::{
    Batch, Context, CpuSet, Device, Error, FieldType, Filter, Kind, NameFilter, Outcome, PerThread,
    Producers, Schema, Setup, State, Window, sched,
};

use crate::latency::{Form, Label, Latency, LatencyOptions, Span};
use prof_core::stay::Stay;

prof_core::register_profiler!("rundelay", Options => RunDelay, delay_schema());

/// Show how long threads wait for a CPU, after a wakeup and after a preemption
#[derive(Clone, Debug, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof rundelay -i 1s -d 10                          the whole system, every second
  prof rundelay --than 4ms --detail=samecpu -d 10    long delays, and who had the CPU meanwhile")]
struct Options {
    /// Optional, for compatibility with perf-prof. Scheduler events are accepted, and events marked untraced appear in --detail
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<EventList>,

    /// Accepted for compatibility with perf-prof. Delays are always measured for each thread
    #[arg(short, long, value_name = "FIELD", value_parser = ["pid"])]
    key: Option<String>,

    /// Watch only threads with these names or globs, as in 'java,python*'
    #[arg(long, value_name = "NAMES")]
    filter: Option<NameFilter>,

    #[command(flatten)]
    latency: LatencyOptions,
}

fn delay_schema() -> Schema {
    let fields = [
        ("start", 0, FieldType::U64),
        ("duration", 8, FieldType::U64),
        ("preempted", 16, FieldType::U64),
    ];
    Schema::new("rundelay:delay", &fields)
}

fn label(was_preempted: bool) -> Label {
    Label::Words(if was_preempted { "preemption" } else { "wakeup" }, "switch-in")
}

struct RunDelay {
    options: Options,
    latency: Latency,
    /// Of whole stays, and of parts.
    stay_kinds: [Option<Kind>; 2],
    cpus: Option<CpuSet>,
    /// The threads whose latest stay was on a CPU, and its end.
    ran_until: PerThread<prof_core::Nanos>,
}

impl From<Options> for RunDelay {
    fn from(options: Options) -> Self {
        let (latency, stay_kinds, cpus, ran_until) = Default::default();
        Self { options, latency, stay_kinds, cpus, ran_until }
    }
}

impl Options {
    /// `task-state` comes first, so its stays are the first selector.
    fn lists(&self) -> Result<Vec<EventList>, Error> {
        let given = self.events.iter().cloned().map(EventList::only_untraced);
        std::iter::once("task-state/--no-reasons --every-cpu/".parse()).chain(given).collect()
    }
}

impl Device for RunDelay {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.lists()?, false))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.latency = Latency::new(
            Form::RunDelays,
            delay_schema(),
            &self.options.latency,
            &self.options.lists()?,
            None,
            setup,
        )?;
        self.stay_kinds = [Stay::NAME, Stay::PART].map(|name| setup.want_named(name).ok());
        self.cpus = setup.cpus().cloned();
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = Latency::filter();
        // A thread that waits for a chosen CPU may have been preempted on another.
        filter.every_cpu = true;
        let needs_events = self.options.filter.is_some() || !self.options.events.is_empty();
        let request = Request { lengths: true, ..Request::default() };
        filter.counting = (!needs_events && self.latency.needs_only_totals()).then_some(request);
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let mut matches = Vec::new();
        for event in batch.events() {
            if let Some(Counted::Lengths { state: State::RunDelay, were_preempted, histogram }) =
                Counted::of(batch, event)
            {
                self.latency.add_counted(label(were_preempted), &histogram);
            }
            let is_stay = self.stay_kinds.contains(&Some(event.kind));
            let stay = batch.payload::<Stay>(event).filter(|_| is_stay);
            if stay.is_some_and(|stay| stay.state == State::Running) {
                *self.ran_until.slot(event.thread) = Some(event.time);
            }
            let is_elsewhere = self.cpus.as_ref().is_some_and(|cpus| !cpus.contains(event.cpu));
            if is_elsewhere && !matches!(event.kind, sched::ENTER | sched::LEAVE) {
                continue;
            }
            self.latency.see(batch, event, context, &mut matches);
            if event.kind == sched::LEAVE {
                self.ran_until.take(event.thread);
            }
            let Some(stay) = stay.filter(|_| matches.first() == Some(&0)) else { continue };
            // Here rather than in `filter`, so that --detail can show whoever had the CPU.
            let is_named = |names: &NameFilter| names.matches(&context.thread(event.thread).comm);
            if stay.state != State::RunDelay || !self.options.filter.as_ref().is_none_or(is_named) {
                continue;
            }
            let preempted = self.ran_until.get(event.thread) == Some(&stay.start);
            let span = Span {
                start: self.latency.start(event, stay.start, context),
                label: label(preempted),
                key: None,
                failed: false,
            };
            let fields = || [stay.start.0, stay.duration.0, preempted.into()];
            self.latency.end(span, fields, event, context)?;
        }
        self.latency.catch_up(context)
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        self.latency.interval(window, 0, context)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        self.latency.deinit(
            "no thread in scope, or none that --filter names, waited for a CPU during the run",
            context,
        )
    }
}
