//! `trace`: any events, in time order, with their fields decoded.

use prof_core::report::{Events, Measure, Report};
use prof_core::select::{EventList, Selection};
use prof_core::{Batch, Context, Device, Error, Filter, Outcome, Producers, Setup, Window};

use crate::chosen::{self, EVENTS_HELP, Forwarder};
use crate::stacks::{Flame, StackOptions, frames_or_placeholder};

prof_core::register_profiler!("trace", Options => Trace);

const KEPT: usize = 4_096;

/// Print events of the kernel and of other profilers, merged in time order
#[derive(Clone, Debug, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof trace -e sched:sched_process_exec -d 10                  every program that starts
  prof trace -e 'raw_syscalls:sys_exit/ret<0/stack/' -- ls x    failing system calls, with stacks
  prof trace -e 'task-state/-S --than 20ms/' -- sleep 0.1       long sleeps, from another profiler")]
struct Options {
    #[arg(short, long = "event", value_name = "EVENTS", required = true, help = EVENTS_HELP)]
    events: Vec<EventList>,

    /// Keep only the latest 4,096 events, and print them at the end of each window
    #[arg(long)]
    overwrite: bool,

    #[command(flatten)]
    stacks: StackOptions,
}

struct Trace {
    options: Options,
    selection: Selection,
    forwards: Option<Forwarder>,
    /// With `--overwrite`, the latest events.
    latest: Events,
    overwritten: u64,
    flame: Option<Flame>,
    matches: Vec<usize>,
    shown: u64,
    limit: u64,
}

impl From<Options> for Trace {
    fn from(options: Options) -> Self {
        Self {
            options,
            selection: Selection::default(),
            forwards: None,
            latest: Events::default(),
            overwritten: 0,
            flame: None,
            matches: Vec::new(),
            shown: 0,
            limit: u64::MAX,
        }
    }
}

impl Trace {
    fn overwrite_if_over(&mut self, most: usize) {
        let Events { listed, bytes, .. } = &mut self.latest;
        if listed.len() > most {
            self.overwritten += listed.drain(..listed.len() - KEPT).count() as u64;
            let start = bytes.drain(..listed[0].fields.start).count();
            listed
                .iter_mut()
                .for_each(|one| one.fields = one.fields.start - start..one.fields.end - start);
        }
    }
}

impl Device for Trace {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.events, self.options.stacks.wanted()))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.selection =
            Selection::new(&self.options.events, None, self.options.stacks.wanted(), setup)?;
        self.flame = Flame::plan(&self.options.stacks, Measure::Events, setup);
        self.limit = setup.take_event_limit().unwrap_or(u64::MAX);
        self.forwards = Forwarder::plan(&self.selection, setup)?;
        Ok(())
    }

    fn filter(&self) -> Filter {
        self.options.stacks.filter()
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let mut events = std::mem::take(&mut self.latest);
        for event in batch.events() {
            self.selection.choose(batch, event, context, &mut self.matches);
            for &index in self.matches.iter().take((self.limit - self.shown) as usize) {
                self.shown += 1;
                if let Some(forwarder) = &self.forwards {
                    forwarder.pass(index, batch, event, context);
                    continue;
                }
                let selector = &self.selection.selectors()[index];
                let frames = selector
                    .stack(batch, event, context)
                    .map(|stack| selector.frames(&stack, context));
                let thread = context.thread(event.thread);
                if let Some(flame) = &mut self.flame {
                    let frames =
                        frames.clone().unwrap_or_else(|| frames_or_placeholder(None, context));
                    flame.add(thread.comm, &frames, None, 1);
                }
                events.push(selector.event_type.clone(), (batch, event), thread, frames);
            }
        }
        if self.options.overwrite {
            self.latest = events;
            self.overwrite_if_over(2 * KEPT);
        } else if !events.listed.is_empty() {
            context.report(Report::Events(events));
        }
        if self.selection.is_exhausted() || self.shown == self.limit {
            context.close();
        }
        Ok(())
    }

    fn interval(&mut self, _: Window, context: &mut Context) -> Outcome {
        self.overwrite_if_over(KEPT);
        if let overwritten @ 1.. = std::mem::take(&mut self.overwritten) {
            context.report(Report::Note(format!("{overwritten} earlier events were overwritten")));
        }
        if !self.latest.listed.is_empty() {
            context.report(Report::Events(std::mem::take(&mut self.latest)));
        }
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if self.shown == 0 && self.forwards.is_none() {
            chosen::say_none_happened(context);
        }
        Flame::finish(self.flame.take(), context);
        Ok(())
    }
}
