//! `call-time`: the wall time and CPU time of chosen functions.

mod calls;
mod event;
mod sums;

use prof_core::identity::Identities;
use prof_core::report::Report;
use prof_core::source::{Origin, Role};
use prof_core::stay::StayRequest;
use prof_core::stay::UnknownTime;
use prof_core::{
    Batch, Context, Device, Error, Filter, Gap, GapCause, Kind, Nanos, Outcome, PerThread,
    Producers, Setup, Window, sched,
};
use rustc_hash::FxHashMap;

use crate::heat::{Heat, HeatOption};
use crate::stays::{self, Stays};
use calls::{Calls, Hit};
pub(crate) use event::CallEvent;
use sums::{FunctionId, Sums};

prof_core::register_profiler!("call-time", Options => CallTime, CallEvent::schema());

/// Time functions of a program or its libraries, with and without the time spent off a CPU
///
/// For each function: its calls, their wall time, their CPU time, the part of that which is its
/// own and no traced callee's, and the time off a CPU by state. Nothing needs to be rebuilt.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof call-time -f 'serve_*,parse' --tree -- ./server
  prof call-time -f 'shop::Cart::*' -p 1234 --perins -d 10
  prof call-time -f nanosleep@libc -- sleep 0.1")]
struct Options {
    /// A comma-separated list of function names or globs. Add @FILE to look in one file. At most 64 functions may match
    #[arg(
        short,
        long = "function",
        value_name = "PATTERNS",
        value_delimiter = ',',
        required = true
    )]
    functions: Vec<String>,

    /// Give each thread its own rows
    #[arg(long)]
    perins: bool,

    /// Also show who called whom
    #[arg(long)]
    tree: bool,

    #[command(flatten)]
    heatmap: HeatOption,
}

#[derive(Default)]
struct CallTime {
    options: Options,
    stays: Stays,
    unknown: Option<Kind>,
    exec: Option<Kind>,
    sites: FxHashMap<Kind, (Role, FunctionId)>,
    /// As a producer it emits calls of this kind, and reports nothing.
    emits: Option<Kind>,
    event_bytes: Vec<u8>,
    identities: Identities,
    threads: PerThread<Calls>,
    sums: Sums,
    /// Until then, probes may be missing.
    blind_until: Nanos,
    /// When the latest gap of any cause ended.
    gaps_end: Option<Nanos>,
}

impl From<Options> for CallTime {
    fn from(options: Options) -> Self {
        Self { sums: Sums::new(options.perins, options.tree), options, ..Self::default() }
    }
}

impl Device for CallTime {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(vec![StayRequest::default().into()])
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        if setup.cpus().is_some() {
            return Err(Error::new(
                "call-time cannot be used with -C, because a call can move between CPUs. Choose threads with -p or -t instead",
            ));
        }
        for pattern in &self.options.functions {
            for (kind, schema) in setup.find(&Origin::Calls { pattern: pattern.clone() })? {
                let (role, function) = Role::of_event(&schema.name)
                    .ok_or_else(|| Error::new("a function was found, but its event is not a probe of an entry or a return"))?;
                self.sites.insert(kind, (role, self.sums.function(function)));
            }
        }
        let exec =
            Origin::Tracepoint { system: "sched".into(), event: "sched_process_exec".into() };
        self.exec = setup.find(&exec).ok().and_then(|found| Some(found.first()?.0));
        self.sites
            .keys()
            .copied()
            .chain(self.exec)
            .chain([sched::ENTER, sched::LEAVE])
            .for_each(|kind| setup.want(kind));
        (self.stays, self.unknown) =
            (Stays::want(setup)?, Some(setup.want_named(UnknownTime::NAME)?));
        self.emits = setup.is_producer().then(|| setup.emits(CallEvent::schema())).transpose()?;
        self.sums.heat = Heat::plan(&self.options.heatmap, setup);
        self.sums.ended = self.emits.map(|_| Vec::new());
        Ok(())
    }

    fn filter(&self) -> Filter {
        stays::filter(None)
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        // A recording needs its probes, but none of its events.
        if self.emits.is_some_and(|kind| !context.is_wanted(kind)) {
            return Ok(());
        }
        for event in batch.events() {
            if self.identities.see(batch, event).is_some() {
                continue;
            }
            self.sums.now = event.time;
            let (now, calls) =
                (event.time, self.threads.slot(event.thread).get_or_insert_default());
            if let Some(stay) = self.stays.take(batch, event, &mut calls.reached) {
                calls.stayed(&stay);
            } else if let Some((&(role, function), [stack_pointer, caller])) =
                self.sites.get(&event.kind).zip(batch.payload::<[u64; 2]>(event))
            {
                if now >= self.blind_until {
                    calls.thread = self.identities.of(event.thread, context);
                    calls.hit(Hit { role, function, stack_pointer, caller }, now, &mut self.sums);
                }
            } else if Some(event.kind) == self.unknown {
                let reached = std::mem::replace(&mut calls.reached, now);
                // A thread's first state can be unknown with no event missing, since a census looks
                // after the start. If it entered a call then, it was running from there on.
                let ran = reached == Nanos(0)
                    && batch
                        .payload::<UnknownTime>(event)
                        .is_some_and(|unknown| self.gaps_end.is_none_or(|end| end < unknown.start));
                // A part of a stay may have covered it.
                if reached < now && !ran {
                    calls.forget(&mut self.sums);
                }
            } else if Some(event.kind) == self.exec || batch.payload(event) == Some(true) {
                calls.end_all(now, &mut self.sums);
            } else {
                calls.forget(&mut self.sums);
            }
            if let Some(kind) = self.emits {
                self.sums.emit(kind, event, &mut self.event_bytes, context);
            }
            if event.kind == sched::LEAVE {
                self.threads.take(event.thread);
            }
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        self.gaps_end = self.gaps_end.max(Some(gap.end));
        // Any other gap shows as unknown time, in the threads that it touches.
        if gap.cause == GapCause::Traced || gap.cause.hides_threads() {
            self.blind_until = self.blind_until.max(gap.end);
            self.threads.iter_mut().for_each(|(_, calls)| calls.forget(&mut self.sums));
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.emits.is_some() {
            return Ok(());
        }
        context.report(Report::Heading(window, None));
        let in_progress = self.threads.iter_mut().map(|(_, calls)| calls.depth() as u64).sum();
        self.sums.heat.cover(window);
        self.sums.report(window, in_progress, context)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        self.sums.finish(context);
        Ok(())
    }
}
