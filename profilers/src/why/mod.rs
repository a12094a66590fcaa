//! `why`: ranks what the [wait graph](crate::waits) finds, and puts it into words.

mod command;
mod events;
mod headline;
mod lines;
mod own_waits;
mod paragraph;
mod ranking;
mod rows;
mod subject;
mod text;

use prof_core::report::{Measure, Report};
use prof_core::stack::Language;
use prof_core::summing::Allowance;
use prof_core::{
    Batch, Context, Device, Error, Filter, Follow, Gap, Kind, NameFilter, Nanos, Outcome,
    Producers, Setup, TypedTime, Window,
};

use crate::disk_queues::{self, DiskQueues};
use crate::interruptions::Interruptions;
use crate::stacks::{Flame, StackOptions};
use crate::threshold;
use crate::waits::{Config, WaitGraph};
use ranking::Ranking;

const GOROUTINES: &str = "a goroutine that waits for a mutex, a channel or the network does not block its thread, so such waits in this Go program are not seen; --goroutines follows them";

prof_core::register_profiler!("why", Options => Why, events::schema());

/// Name the cause of threads' waits: who held them up, and what that one was doing
///
/// Each wait is followed to the thread that held the lock or sent the data, and on through that
/// thread's own waits, until running code, a timer, the disk, another machine or the run queue.
/// Each root cause gets a paragraph, with the threads that it held up. Threads that merely waited
/// for work are left out. Deadlocks are reported, and so is a command's critical path.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof why -p 1234 -d 10                     a running process, for ten seconds
  prof why -- make -j4                       a command, with its critical path
  prof why -p 1234 --follow stacks -d 10     with the stacks of the servers that it waits for
  prof why -p 1234 --than 100ms -d 60        only the long waits
  prof why -p 1234,5678 --filter 'worker*'   follow both processes, and explain only the workers
  prof why --flame-graph why.svg -- make     draw the chains")]
struct Options {
    /// Show every cause, idle waits included
    #[arg(long)]
    all: bool,

    /// Explain only threads with these names or globs; chains still pass through all
    #[arg(long, value_name = "NAMES")]
    filter: Option<NameFilter>,

    /// Explain only waits longer than this (a bare number is nanoseconds)
    #[arg(long, value_name = "TIME", value_parser = threshold::parse)]
    than: Option<TypedTime>,

    /// How far to follow a thread outside the scope that ends a wait
    #[arg(long, value_enum, value_name = "DEPTH", default_value_t = Follow::States)]
    follow: Follow,

    /// Follow the waits of goroutines too. Each wait then costs the Go program tens of microseconds
    #[arg(long, conflicts_with_all = ["no_stacks", "no_user_callchain"])]
    goroutines: bool,

    /// Keep threads of one name apart
    #[arg(long)]
    perins: bool,

    /// Follow every wait, however busy the threads are. By default, short waits are then summed and sampled
    #[arg(long)]
    exact: bool,

    /// Take no stacks, which costs less but leaves more waits undecided
    #[arg(long, help_heading = "Stacks", conflicts_with_all = ["call_graph", "no_user_callchain", "no_kernel_callchain"])]
    no_stacks: bool,

    #[command(flatten)]
    stacks: StackOptions,
}

struct Why {
    options: Options,
    graph: WaitGraph,
    disks: DiskQueues,
    interruptions: Interruptions,
    /// As a producer it emits each wait with its cause, and reports nothing.
    emits: Option<Kind>,
    may_mention_go: bool,
    flame: Option<Flame>,
}

impl From<Options> for Why {
    fn from(options: Options) -> Self {
        let than = options.than.map(|than| than.span).filter(|than| *than > Nanos(0));
        let graph = WaitGraph::new(Config {
            waiters: options.filter.clone(),
            per_thread: options.perins,
            stacks: (!options.no_stacks).then(|| options.stacks.parts()),
            follow: options.follow,
            goroutines: options.goroutines,
            longer_than: than.unwrap_or_default(),
            summing: (!options.exact).then(|| than.map_or(Allowance::ANY, Allowance::up_to)),
        });
        let (disks, interruptions) = Default::default();
        Self {
            options,
            graph,
            disks,
            interruptions,
            emits: None,
            flame: None,
            may_mention_go: false,
        }
    }
}

impl Device for Why {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(vec![self.graph.producer()])
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.emits = setup.is_producer().then(|| setup.emits(events::schema())).transpose()?;
        self.flame = Flame::plan(&self.options.stacks, Measure::Waiting, setup);
        threshold::note_if_bare(self.options.than, setup);
        self.graph.init(setup)?;
        (self.disks, self.interruptions) = (DiskQueues::want(setup)?, Interruptions::want(setup));
        self.may_mention_go = !self.graph.follows_goroutines();
        Ok(())
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        self.graph.enabled(context);
        Ok(())
    }

    fn filter(&self) -> Filter {
        self.graph.filter()
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        match self.emits {
            None => {
                self.graph.sample(batch, context);
                self.disks.sample(batch);
                self.interruptions.sample(batch);
            }
            Some(kind) if context.is_wanted(kind) => {
                self.graph.sample_each_wait(batch, context, |now, wait, tables, context| {
                    events::emit(kind, now, &wait, tables, context)
                })
            }
            // `prof record -e why` only needs the run to take what `why` would.
            Some(_) => {}
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, context: &mut Context) -> Outcome {
        self.graph.lost(gap, context);
        if let Some(kind) = self.emits {
            self.graph.take_explained(|wait, tables| {
                events::emit(kind, context.now(), &wait, tables, context)
            });
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.emits.is_none() {
            let advice = "totals are exact, and a live run with --exact follows every wait";
            self.graph.mention_sums(advice, context);
        }
        self.graph.end_window(window, context, |findings, explained, context| {
            if let Some(kind) = self.emits {
                let emit = |wait| events::emit(kind, context.now(), wait, findings.tables, context);
                explained.iter().for_each(emit);
                return Ok(());
            }
            if self.may_mention_go && findings.tables.waits.has_language(Language::Go) {
                self.may_mention_go = false;
                context.report(Report::Note(GOROUTINES.into()));
            }
            let mut ranking = Ranking::new(findings, self.options.than.map(|than| than.span));
            ranking.disks = self.disks.take(window);
            context.report(Report::Heading(window, None));
            rows::report(&ranking, context)?;
            disk_queues::report(&ranking.disks, context)?;
            ranking.interruptions = self.interruptions.end_window(window, context)?;
            if let Some(flame) = &mut self.flame {
                rows::draw(&ranking, self.options.all, flame);
            }
            text::report(&ranking, &self.options, context)
        })
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        Flame::finish(self.flame.take(), context);
        Ok(())
    }
}
