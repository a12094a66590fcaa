//! `requests`: the latency of each listening address, and why the slow requests were slow.
//!
//! The [`finder`] finds requests on [`connections`], or [`marked`] by hand. The [`ledger`] has the
//! [wait graph](crate::waits) explain them, and [`answer`] contrasts the slow with the typical.

mod answer;
mod connections;
mod contrast;
mod events;
mod exchange;
mod finder;
mod handshake;
mod ledger;
mod marked;
mod rows;
mod services;
mod tally;
mod text;
mod turns;

use prof_core::report::Report;
use prof_core::stack::StackNeeds;
use prof_core::summing::Allowance;
use prof_core::{
    Batch, Context, Device, Error, Filter, Follow, Gap, Outcome, Producers, Setup, TypedTime,
    Window,
};

use crate::heat::{Heat, HeatOption};
use crate::threshold;
use crate::waits::{Config, Tables, WaitGraph};
use answer::Answer;
pub(crate) use finder::{Finder, Found};
use ledger::Ledger;
use marked::{MarkOptions, Marked};

/// How many requests a window lists one by one.
const MAX_LISTED: u32 = 10_000;

prof_core::register_profiler!("requests", Options => Requests, events::schema());

/// Show each listening address's latency, and why its slow requests were slow
///
/// Requests are found from the reads and sends on TCP and Unix stream sockets, whose data is never
/// read. Each request's time is followed across threads and local processes to its causes. The
/// answer says what the slowest 1% spent more time on than a typical request.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof requests -p 1234 -d 10                   a running server, for ten seconds
  prof requests -p 1234 --follow stacks -d 10   with the stacks of the servers that it asks
  prof requests --port 8080 --slowest 3 -d 10   the three slowest, one by one
  prof requests --no-causes -i 1s               the latency of every service, each second
  prof requests -f parse -p 1234 -d 10          each call of a function is a request")]
struct Options {
    /// Count requests as slow if they take longer than this [default: the slowest 1%]
    #[arg(long, value_name = "TIME", value_parser = threshold::parse)]
    than: Option<TypedTime>,

    /// Show this many of the slowest requests one by one
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LISTED)))]
    slowest: Option<u32>,

    /// Report only these listening ports
    #[arg(long = "port", value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..), conflicts_with_all = ["start", "functions"])]
    ports: Vec<u16>,

    /// How far to follow a thread outside the scope that a request waits for
    #[arg(long, value_enum, value_name = "DEPTH", default_value_t = Follow::States)]
    follow: Follow,

    /// Show every address and every cause, however small
    #[arg(long)]
    all: bool,

    /// Only measure latency, which costs much less
    #[arg(long, conflicts_with_all = ["slowest", "follow", "no_stacks", "lines"])]
    no_causes: bool,

    /// Take no stacks, which costs less
    #[arg(long, help_heading = "Stacks", conflicts_with = "lines")]
    no_stacks: bool,

    /// Give native frames their files and lines, from DWARF
    #[arg(long, help_heading = "Stacks")]
    lines: bool,

    // Stacks are the default, but `prof record -g` hands this to its profilers.
    #[arg(short = 'g', long, hide = true)]
    call_graph: bool,

    #[command(flatten)]
    heatmap: HeatOption,

    #[command(flatten)]
    marks: MarkOptions,
}

impl Options {
    fn why_none(&self, saw_traffic: bool) -> &'static str {
        match (self.marks.are_given(), self.ports.is_empty()) {
            (true, _) => "No marked request began and ended in scope.",
            _ if !saw_traffic => {
                "prof saw no read or send on a TCP or Unix stream socket. Only the bpf backend sees them."
            }
            (_, true) => "No process in scope answered a request on a TCP or Unix stream socket.",
            (_, false) => "No process in scope answered a request on that --port.",
        }
    }
}

struct Requests {
    options: Options,
    finder: Finder,
}

impl From<Options> for Requests {
    fn from(options: Options) -> Self {
        let mut parts = StackNeeds::default();
        (parts.user, parts.kernel, parts.lines) = (true, true, options.lines);
        let stacks = (!options.no_stacks).then_some(parts);
        // A short request's own stays explain it far better than their sums.
        let summing = Some(Allowance { is_eager: false, ..Allowance::ANY });
        let config = Config { stacks, summing, follow: options.follow, ..Config::default() };
        let mut finder = Finder::default();
        let Finder { connections, ledger, .. } = &mut finder;
        ledger.graph = (!options.no_causes).then(|| WaitGraph::for_requests(config));
        ledger.than = options.than.map(|than| than.span);
        ledger.room = options.slowest.or(ledger.than.map(|_| MAX_LISTED)).unwrap_or(0) as usize;
        (connections.ports, connections.are_marked) =
            (options.ports.clone(), options.marks.are_given());
        Self { options, finder }
    }
}

impl Device for Requests {
    fn producers(&self) -> Result<Producers, Error> {
        let mut producers = self.options.marks.producers()?;
        producers.extend(self.finder.graph().map(WaitGraph::producer));
        Ok(producers)
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        if setup.cpus().is_some() {
            return Err(Error::new("-C cannot be used, because a request can move between CPUs"));
        }
        threshold::note_if_bare(self.options.than, setup);
        let finder = &mut self.finder;
        finder.marked = Marked::new(&self.options.marks, setup)?;
        if !finder.want_traffic(setup) && finder.marked.is_none() {
            return Err(Error::new(
                "the trace has no reads and sends on sockets; `prof record -e requests` takes them with the bpf backend",
            ));
        }
        finder.ledger.heat = Heat::plan(&self.options.heatmap, setup);
        finder.ledger.emits =
            setup.is_producer().then(|| setup.emits(events::schema())).transpose()?;
        finder.ledger.graph.iter_mut().try_for_each(|graph| graph.init(setup))
    }

    fn filter(&self) -> Filter {
        let mut filter = self.finder.graph().map(WaitGraph::filter).unwrap_or_default();
        // Marks may come from a profiler that needs every stay.
        filter.summing.take_if(|_| self.options.marks.are_given());
        filter
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        self.finder.enabled(context);
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        // `prof record -e requests` only needs the run to take what `requests` would.
        if self.finder.ledger.emits.is_none_or(|kind| context.is_wanted(kind)) {
            self.finder.sample(batch, context);
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, context: &mut Context) -> Outcome {
        self.finder.lost(gap, context);
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        let Self { options, finder } = self;
        finder.end_window(window, context);
        if let Some(graph) = &mut finder.ledger.graph {
            graph.settle(window);
            graph.mention_sums(
                "latencies are exact, and the causes of requests that short are rough",
                context,
            );
        }
        finder.flush(context);
        let ledger = &mut finder.ledger;
        ledger.heat.cover(window);
        let (slowest, is_producer) = (ledger.take_slowest(), ledger.emits.is_some());
        let Ledger { graph, services, .. } = ledger;
        let report = |tables: Option<Tables>, context: &mut Context| {
            if !is_producer {
                context.report(Report::Heading(window, None));
                let answer = Answer { options, window, services, slowest: &slowest, tables };
                answer.rows()?.into_iter().for_each(|row| context.report(Report::Row(row)));
            }
            Ok(())
        };
        match graph {
            Some(graph) => {
                graph.end_shares(context, |tables, context| report(Some(tables), context))?
            }
            None => report(None, context)?,
        }
        let slow: u64 = services.all.iter().map(|service| service.figures.tally.count_slow()).sum();
        if options.slowest.is_none() && slow > slowest.len() as u64 {
            let note =
                format!("of {slow} requests over --than, JSON lists only the slowest {MAX_LISTED}");
            context.report(Report::Note(note));
        }
        services.all.iter_mut().for_each(|service| service.figures = Default::default());
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        let Ledger { heat, services, .. } = &mut self.finder.ledger;
        heat.finish(
            |service| format!("{} {}", services[service].process.comm, services[service].address),
            context,
        );
        if self.finder.connections.nameless > 0 {
            context.report(Report::Note(format!(
                "{} reads and sends are left out, because their connections' addresses are outside this part of the trace",
                self.finder.connections.nameless
            )));
        }
        Ok(())
    }
}
