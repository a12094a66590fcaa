//! `microstate`: where the wall time of each thread went.
//!
//! A thread's wall time in a window is its time in scope. What no stay covers of that is `unknown`,
//! so every row adds up.

mod modes;
mod rows;

use prof_core::counting::{Counted, Request};
use prof_core::identity::Identities;
use prof_core::report::Report;
use prof_core::sched::{self, Reason};
use prof_core::stay::Stay;
use prof_core::stay::StayRequest;
use prof_core::{
    Batch, Context, Cpu, Device, Error, Filter, Gap, GapCause, Kind, NameFilter, Nanos, Outcome,
    PerThread, Producers, Setup, State, Window,
};

use crate::interruptions::Interruptions;
use crate::stays::{self, Stays};
use crate::throttles::Throttles;
use modes::{Edges, Modes};
use rows::{Microstate, Sums, Times};

prof_core::register_profiler!("microstate", Options => Microstates, Times::schema());

/// Show where wall time went: running, waiting for a CPU, or blocked and on what
///
/// Each row is a group of like-named threads, and gives percentages of their wall time: running,
/// runqueue (waiting for a CPU), quota (throttled by a cgroup), and waits for a futex, another lock,
/// the disk, the net, a pipe, poll, a timer, a child or a page fault, being stopped or frozen, or
/// something other. unknown is time that events do not cover.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof microstate -- make -j4
  prof microstate -p 1234 --perins --extra -i 1s
  prof microstate --control /run/prof.fifo        then: echo report > /run/prof.fifo")]
struct Options {
    /// Give each thread its own row
    #[arg(long)]
    perins: bool,

    /// Split running into user, system, fault, irq and softirq. This traces every system call
    #[arg(long)]
    extra: bool,

    /// Watch only threads with these names or globs, as in 'java,python*'
    #[arg(long, value_name = "NAMES")]
    filter: Option<NameFilter>,
}

#[derive(Default)]
struct Microstates {
    options: Options,
    stays: Stays,
    throttles: Throttles,
    interruptions: Interruptions,
    edges: Edges,
    /// With `-C`, time on other CPUs is left out, and cannot be told from unknown time.
    counts_unknown: bool,
    /// For a producer: the kind of its one event.
    emits: Option<Kind>,
    identities: Identities,
    threads: PerThread<Account>,
    sums: Sums,
    /// How many threads are in scope, and since when there has been any.
    population: (usize, Nanos),
    real_time: Nanos,
    window_start: Nanos,
    /// Until then, the events that `--extra` goes by may be missing.
    blind_until: Nanos,
    lacks_reasons: bool,
    /// With `--extra`, whether the source counts the layers by itself.
    counts_layers: bool,
}

#[derive(Default)]
struct Account {
    /// The start of its wall time in this window.
    since: Nanos,
    reached: Nanos,
    times: Times,
    modes: Modes,
    /// If the source counts it, the time in each layer in this window.
    layers: Option<[Nanos; 4]>,
}

impl From<Options> for Microstates {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

impl Account {
    #[inline(always)]
    fn add(&mut self, stay: &Stay, is_extra: bool, blind_until: Nanos) {
        let microstate = match stay.state {
            State::Running if is_extra && self.layers.is_none() => {
                return self.modes.end_run(stay, stay.start >= blind_until, &mut self.times);
            }
            State::Running => Microstate::Running,
            State::RunDelay if stay.reason != Reason::Quota => Microstate::Runqueue,
            State::Stopped | State::Traced => Microstate::Stopped,
            _ => Microstate::of(stay.reason),
        };
        self.modes.waited(stay);
        self.times.add(microstate, stay.duration);
        self.times.is_awake |=
            !matches!(stay.state, State::Sleeping | State::Idle | State::Parked | State::Blocked);
    }

    /// Its times up to `now`, from where it starts afresh.
    fn close(&mut self, now: Nanos, counts_unknown: bool) -> Times {
        let mut times = std::mem::take(&mut self.times);
        if let Some(layers) = &mut self.layers {
            modes::split_running(&mut times, std::mem::take(layers));
        }
        if counts_unknown {
            times.add(Microstate::Unknown, now - self.since - times.wall());
        }
        self.modes.forget_run();
        (self.since, self.reached) = (now, now);
        times
    }
}

impl Microstates {
    fn populate(&mut self, now: Nanos, change: isize) {
        let (count, since) = self.population;
        self.real_time += if count > 0 { now - since } else { Nanos(0) };
        self.population = (count.saturating_add_signed(change), now);
    }
}

impl Device for Microstates {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(vec![
            StayRequest::default().of_names(self.options.filter.as_ref()).with_reasons().into(),
        ])
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.stays = Stays::want(setup)?;
        [sched::ENTER, sched::LEAVE].into_iter().for_each(|kind| setup.want(kind));
        Throttles::want(setup);
        self.interruptions = Interruptions::want(setup);
        if self.options.extra {
            self.edges = Edges::want(setup)?;
        }
        self.counts_unknown = setup.cpus().is_none();
        self.emits = setup.is_producer().then(|| setup.emits(Times::schema())).transpose()?;
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = stays::filter(self.options.filter.as_ref());
        let request =
            Request { lengths: false, runs: true, waits: true, layers: self.options.extra };
        filter.counting = self.options.filter.is_none().then_some(request);
        filter
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        self.window_start = context.now();
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        if self.emits.is_some_and(|kind| !context.is_wanted(kind)) {
            return Ok(());
        }
        self.interruptions.sample(batch);
        let first = batch.events().first().and_then(|first| Counted::of(batch, first));
        self.counts_layers |= self.options.extra && first == Some(Counted::Begun);
        // Loading it for each event would stall on the store to `lacks_reasons`, which lies next to it.
        let stays = self.stays;
        for event in batch.events() {
            let now = event.time;
            if self.identities.see(batch, event).is_some() {
                let layers = self.counts_layers.then(Default::default);
                *self.threads.slot(event.thread) =
                    Some(Account { since: now, reached: now, layers, ..Account::default() });
                self.populate(now, 1);
            }
            self.throttles.see(batch, event);
            let Some(account) = self.threads.get_mut(event.thread) else { continue };
            let taken = stays.take(batch, event, &mut account.reached).map(|stay| (stay, 1));
            if let Some((stay, count)) = taken.or_else(|| stays::sum(batch, event, account.reached))
            {
                self.lacks_reasons |= stay.state == State::Sleeping && stay.reason == Reason::None;
                let pieces = (count == 1).then(|| self.throttles.split(event.thread, &stay));
                let Some(pieces) = pieces.flatten() else {
                    account.add(&stay, self.options.extra, self.blind_until);
                    continue;
                };
                for (piece, cgroup) in pieces {
                    account.add(&piece, self.options.extra, self.blind_until);
                    if let Some(cgroup) = cgroup.filter(|_| self.emits.is_none()) {
                        *self.sums.throttled.entry(cgroup).or_default() += piece.duration;
                    }
                }
            } else if let Some(edge) = self.edges.of(event.kind) {
                account.modes.cross(edge, now, account.reached);
            } else if let Some(Counted::Layer(layer, time)) = Counted::of(batch, event) {
                account.layers.get_or_insert_default()[layer as usize] += time;
            } else if event.kind == sched::LEAVE {
                let times = account.close(now, self.counts_unknown);
                self.threads.take(event.thread);
                let thread = self.identities.of(event.thread, context);
                match self.emits {
                    Some(kind) => context.emit(kind, now, event.thread, event.cpu, &times.by_state),
                    None if batch.payload(event) == Some(true) => {
                        self.sums.add(thread, times, self.options.perins);
                        if self.options.perins && self.sums.is_full() {
                            let so_far = Window { start: self.window_start, end: now };
                            self.sums.report_exited(so_far, context)?;
                        }
                    }
                    None => self.sums.set_aside(thread, &times),
                }
                self.populate(now, -1);
            }
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        if self.options.extra && gap.cause == GapCause::Traced {
            self.blind_until = self.blind_until.max(gap.end);
            self.threads.iter_mut().for_each(|(_, account)| account.modes = Modes::default());
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        for (id, account) in self.threads.iter_mut() {
            let times = account.close(window.end, self.counts_unknown);
            match self.emits {
                Some(kind) => context.emit(kind, window.end, id, Cpu(0), &times.by_state),
                None => self.sums.add(self.identities.of(id, context), times, self.options.perins),
            }
        }
        if self.emits.is_some() {
            return Ok(());
        }
        self.window_start = window.end;
        self.populate(window.end, 0);
        std::mem::take(&mut self.sums).report(
            window,
            std::mem::take(&mut self.real_time),
            self.options.perins,
            context,
        )?;
        let sentence = self.interruptions.end_window(window, context)?;
        sentence.into_iter().for_each(|sentence| context.report(Report::Remark(sentence)));
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if self.lacks_reasons {
            context.report(Report::Note(
                "the trace does not say why some threads waited, so those waits are counted under `other`"
                    .into(),
            ));
        }
        Ok(())
    }
}
