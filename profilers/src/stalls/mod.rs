//! `prof-stalls`: reports each stall that a trigger chooses, with its cause, as soon as it is known.
//!
//! `prof guard` and `prof record --on` act on its rows. They end a window every second, which is
//! when it looks for threads that are stuck.

mod events;
mod idle;
mod rows;

use prof_core::identity::Serial;
use prof_core::report::Report;
use prof_core::stack::StackNeeds;
use prof_core::summing::Allowance;
use prof_core::{
    Batch, Context, Device, Error, Filter, Follow, Gap, NameFilter, Nanos, Outcome, Producers,
    Setup, State, Trigger, Window,
};
use rustc_hash::FxHashSet;

use crate::causes::{Cause, group};
use crate::requests::{Finder, Found};
use crate::waits::{
    Away, Config, Deadlock, Evidence, PendingWait, Root, Stuck, Verdict, WaitGraph,
};
use events::Events;
use rows::Stall;

prof_core::register_profiler!("prof-stalls", Options => Stalls);

/// Find the stalls that `prof guard` saves
#[derive(Clone, Debug, clap::Args)]
#[command(hide = true)]
struct Options {
    /// What counts as a stall
    #[arg(long = "on", value_name = "TRIGGER", required = true)]
    triggers: Vec<Trigger>,

    /// Only stalls of threads with these names or globs
    #[arg(long, value_name = "NAMES")]
    filter: Option<NameFilter>,

    /// How far to follow a thread outside the scope that ends a wait
    #[arg(long, value_enum, value_name = "DEPTH", default_value_t = Follow::States)]
    follow: Follow,
}

/// The lowest threshold of each sort of trigger, or [`Nanos::NEVER`].
struct Thresholds {
    blocked: Nanos,
    request: Nanos,
    runqueue: Nanos,
    event_loop: Nanos,
    stuck: Nanos,
    deadlock: bool,
}

impl Thresholds {
    fn of(triggers: &[Trigger]) -> Self {
        let [blocked, request, runqueue, event_loop, stuck] = [Nanos::NEVER; 5];
        let deadlock = triggers.contains(&Trigger::Deadlock);
        let mut all = Self { blocked, request, runqueue, event_loop, stuck, deadlock };
        for trigger in triggers {
            let (lowest, time) = match *trigger {
                Trigger::Blocked(time) => (&mut all.blocked, time),
                Trigger::Request(time) => (&mut all.request, time),
                Trigger::Runqueue(time) => (&mut all.runqueue, time),
                Trigger::Loop(time) => (&mut all.event_loop, time),
                Trigger::Stuck(time) => (&mut all.stuck, time),
                _ => continue,
            };
            *lowest = time.min(*lowest);
        }
        all
    }
}

struct Stalls {
    thresholds: Thresholds,
    finder: Finder,
    events: Events,
    /// Whether it is yet to see if `--filter` allows any thread.
    must_check_names: bool,
    /// The waits that were reported as stuck or deadlocked and still go on, by thread and start.
    reported: FxHashSet<(Serial, Nanos)>,
}

impl From<Options> for Stalls {
    fn from(Options { triggers, filter, follow }: Options) -> Self {
        let (thresholds, mut stacks) = (Thresholds::of(&triggers), StackNeeds::default());
        (stacks.user, stacks.kernel) = (true, true);
        let (events, longer_than) = (
            Events::new(&triggers, filter.clone()),
            thresholds.blocked.min(thresholds.runqueue).min(thresholds.event_loop),
        );
        let shortest = longer_than.min(thresholds.request).min(thresholds.stuck);
        let graph = WaitGraph::lazy(Config {
            waiters: filter.clone(),
            stacks: Some(stacks),
            follow,
            longer_than,
            // A profiler that a trigger names may need every stay.
            summing: events.producers().is_empty().then_some(Allowance::up_to(shortest)),
            ..Config::default()
        });
        let finder = Finder::handing_over(graph, Some(thresholds.request));
        Self {
            thresholds,
            finder,
            must_check_names: filter.is_some(),
            events,
            reported: FxHashSet::default(),
        }
    }
}

impl Device for Stalls {
    fn producers(&self) -> Result<Producers, Error> {
        let mut producers = self.events.producers();
        producers.extend(self.finder.graph().map(WaitGraph::producer));
        Ok(producers)
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        if self.has_requests() && (setup.cpus().is_some() || !self.finder.want_traffic(setup)) {
            return Err(Error::new("the trigger `request` needs the reads and sends on every CPU"));
        }
        self.events.init(setup)?;
        self.finder.graph_mut().init(setup)
    }

    fn filter(&self) -> Filter {
        self.finder.graph().map(WaitGraph::filter).unwrap_or_default()
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        self.finder.enabled(context);
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        match self.has_requests() {
            true => self.finder.sample(batch, context),
            false => self.finder.graph_mut().sample(batch, context),
        }
        self.events.sample(batch, context);
        self.report_ended(context)
    }

    fn lost(&mut self, gap: &Gap, context: &mut Context) -> Outcome {
        self.finder.lost(gap, context);
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        self.finder.end_window(window, context);
        let (stuck, deadlocks) = self.finder.graph_mut().look(window, context);
        self.finder.flush(context);
        self.report_ended(context)?;
        self.report_open(&stuck, if self.thresholds.deadlock { &deadlocks } else { &[] }, context)?;
        self.events.report(context)?;
        if std::mem::take(&mut self.must_check_names) && !self.finder.graph_mut().has_waiters() {
            let note = "no thread in scope has a name that --filter allows, so nothing fires until one has";
            context.report(Report::Note(note.into()));
        }
        self.finder.graph_mut().end_shares(context, |_, _| Ok(()))
    }
}

fn id_of(wait: &PendingWait) -> (Serial, Nanos) {
    (wait.thread.serial, wait.past.start)
}

impl Stalls {
    fn has_requests(&self) -> bool {
        self.thresholds.request != Nanos::NEVER
    }

    fn report_ended(&mut self, context: &mut Context) -> Outcome {
        let waits = self.finder.graph_mut().take_long_waits();
        waits.iter().try_for_each(|wait| self.judge_wait(wait, context))?;
        self.finder
            .take_found()
            .into_iter()
            .try_for_each(|request| self.judge_request(request, context))
    }

    fn judge_wait(&mut self, wait: &PendingWait, context: &mut Context) -> Outcome {
        let (graph, span) = (self.finder.graph_mut(), wait.span());
        let Thresholds { blocked, runqueue, event_loop, .. } = self.thresholds;
        let (threshold, trigger) = match wait.past.state {
            State::Running if wait.past.away == Away::Stall => {
                (event_loop, Trigger::Loop(event_loop))
            }
            State::Running => return Ok(()),
            State::RunDelay => (runqueue, Trigger::Runqueue(runqueue)),
            _ => (blocked, Trigger::Blocked(blocked)),
        };
        if span.end - span.start <= threshold
            || Verdict::at_most(graph.evidence(wait)) == Verdict::Idle
        {
            return Ok(());
        }
        let shares = graph.explain_wait(wait);
        let is_stall = |cause: &&Cause| match trigger {
            Trigger::Loop(_) => idle::was_away(graph.tables(), cause),
            Trigger::Runqueue(_) => idle::is_seen(cause),
            _ => idle::is_blocked(graph.tables(), wait, cause),
        };
        let causes = group(graph.tables(), shares);
        let Some(cause) = causes.first().filter(is_stall) else { return Ok(()) };
        Stall::of_wait(&trigger, wait, cause, graph.tables()).report(context)
    }

    fn judge_request(&mut self, mut request: Found, context: &mut Context) -> Outcome {
        let graph = self.finder.graph_mut();
        let thread = graph.thread_of(request.handling.answered).unwrap_or(request.process);
        if !graph.explains(&thread.comm) {
            return Ok(());
        }
        let shares =
            request.shares.take().unwrap_or_else(|| graph.explain(&request.handling).into());
        let causes = group(graph.tables(), shares.iter().cloned());
        // A server that awaits the rest of a request has nothing to do.
        let is_own = |cause: &&Cause| {
            (cause.root(), cause.last().step.evidence) != (Root::Net, Evidence::Input)
        };
        let Some(cause) = causes.first().filter(is_own) else { return Ok(()) };
        Stall::of_request(&Trigger::Request(self.thresholds.request), &request, thread, cause)
            .report(context)
    }

    fn report_open(
        &mut self,
        all: &[Stuck],
        deadlocks: &[Deadlock],
        context: &mut Context,
    ) -> Outcome {
        let (graph, before) = (self.finder.graph_mut(), std::mem::take(&mut self.reported));
        for deadlock in deadlocks {
            let members: Vec<_> = deadlock.cycle.iter().map(|member| member.wait).collect();
            self.reported.extend(members.iter().map(id_of));
            if !members.iter().all(|wait| before.contains(&id_of(wait))) {
                let firsts = members
                    .iter()
                    .filter_map(|wait| graph.explain_wait(wait).first()?.steps.first().copied());
                let firsts: Vec<_> = firsts.collect();
                Stall::of_deadlock(deadlock, &firsts, graph.tables(), context.now())
                    .report(context)?;
            }
        }
        let is_deadlocked = |cause: &Cause| {
            let mut members = deadlocks.iter().flat_map(|deadlock| &deadlock.cycle);
            members.any(|member| {
                cause.culprits().iter().any(|(culprit, _)| culprit.tid == member.thread.tid)
            })
        };
        for Stuck { wait, evidence, .. } in all {
            let is_long = wait.past.end - wait.past.start > self.thresholds.stuck;
            if !is_long
                || Verdict::at_most(*evidence) == Verdict::Idle
                || !self.reported.insert(id_of(wait))
            {
                continue;
            }
            // With no end to go by, a wait for a reply cannot be told from a subscription.
            if before.contains(&id_of(wait))
                || *evidence == Evidence::Reply && !wait.past.clue.in_request
            {
                continue;
            }
            let shares = graph.explain_wait(wait);
            let causes = group(graph.tables(), shares);
            let is_stall = |cause: &&Cause| {
                idle::is_blocked(graph.tables(), wait, cause) && !is_deadlocked(cause)
            };
            if let Some(cause) = causes.first().filter(is_stall) {
                Stall::of_wait(&Trigger::Stuck(self.thresholds.stuck), wait, cause, graph.tables())
                    .report(context)?;
            }
        }
        Ok(())
    }
}
