//! The wait graph: who waited for whom, and what that one was doing meanwhile.
//!
//! A device keeps a [`WaitGraph`] and passes its own callbacks on. The graph keeps each thread's
//! recent stays, follows every wait through its wakers to a [`Root`], and sums equal chains. At a
//! window's end it gives its [`Findings`]. Ranking and wording them is the device's business.

mod attribution;
mod chains;
mod cpus;
mod culprits;
mod deadlocks;
mod deferred;
mod evidence;
mod findings;
mod gil;
mod goroutines;
mod hints;
mod history;
mod intake;
mod launch;
mod lazy;
mod loops;
mod marks;
mod objects;
mod path;
mod pending;
mod queues;
mod requests;
mod sampled;
mod search;
mod settling;
mod shares;
mod stacks;
mod stuck;
mod sums;
mod timeline;
mod times;
mod tracker;
pub(crate) mod verdict;
mod walk;
mod whole;

use prof_core::goroutine::GoroutineEvent;
use prof_core::identity::Identities;
use prof_core::object::{Sent, WaitObject};
use prof_core::report::Report;
use prof_core::source::Origin;
use prof_core::stack::{Sampling, StackNeeds};
use prof_core::stay::{Stay, StayRequest, Wait};
use prof_core::summing::{Allowance, Sum};
use prof_core::{
    Batch, Context, Filter, Follow, Gap, GapCause, Kind, NameFilter, Nanos, Outcome, PerThread,
    Producer, Setup, Window, sched,
};
use rustc_hash::FxHashMap;

use crate::throttles::Throttles;
use attribution::Attribution;
pub(crate) use attribution::ExplainedWait;
pub(crate) use chains::{Chains, Leaf, Node, NodeId, Root, Step};
pub(crate) use culprits::CulpritId;
pub(crate) use deadlocks::Deadlock;
pub(crate) use evidence::Evidence;
pub(crate) use findings::{Findings, Tables};
use goroutines::Goroutines;
pub(crate) use goroutines::is_goroutine;
pub(crate) use hints::Hint;
pub(crate) use launch::CriticalPath;
pub(crate) use loops::Away;
pub(crate) use marks::{Actor, Handling, Mark, Reply};
pub(crate) use objects::{Object, PlaceKey};
pub(crate) use path::Segment;
pub(crate) use pending::PendingWait;
pub(crate) use shares::Share;
pub(crate) use stacks::StackKey;
pub(crate) use stuck::Stuck;
pub(crate) use timeline::UNBORN;
use times::ThreadTimes;
use tracker::Tracker;
pub(crate) use verdict::Verdict;
use walk::Budget;

const SAMPLE_HERTZ: u32 = 99;

#[derive(Default)]
pub(crate) struct Config {
    /// Only the waits of threads with these names are explained. Chains pass through all.
    pub(crate) waiters: Option<NameFilter>,
    /// Whether threads of one name are kept apart.
    pub(crate) per_thread: bool,
    /// The parts that stacks have, if any are taken.
    pub(crate) stacks: Option<StackNeeds>,
    pub(crate) follow: Follow,
    /// Only longer waits are explained.
    pub(crate) longer_than: Nanos,
    /// Whether to follow the waits inside Go's runtime.
    pub(crate) goroutines: bool,
    pub(crate) summing: Option<Allowance>,
}

#[derive(Clone, Copy)]
struct Kinds {
    stay: Kind,
    part: Kind,
    wait: Kind,
    sum: Kind,
    /// A file may lack these two.
    object: Option<Kind>,
    sent: Option<Kind>,
}

#[derive(Default)]
pub(crate) struct WaitGraph {
    stacks: Option<StackNeeds>,
    follow: Follow,
    is_for_requests: bool,
    sample_hertz: u32,
    summing: Option<Allowance>,
    /// Known from `init` on.
    kinds: Option<Kinds>,
    /// Whether the next thread to enter would be the first of chosen ones.
    awaits_first: bool,
    identities: Identities,
    threads: PerThread<Tracker>,
    throttles: Throttles,
    /// If they are followed, the kinds of their events.
    goroutines: Option<(Goroutines, Vec<Kind>)>,
    attribution: Attribution,
    times: ThreadTimes,
    /// The coarsest pace of sampling that the user has been told of.
    mentioned_pace: Option<(Nanos, Nanos)>,
}

impl WaitGraph {
    pub(crate) fn new(config: Config) -> Self {
        let Config { waiters, per_thread, stacks, follow, longer_than, goroutines, summing } =
            config;
        let goroutines = goroutines.then(Default::default);
        let mut graph = Self {
            stacks,
            follow,
            goroutines,
            summing,
            sample_hertz: SAMPLE_HERTZ,
            ..Self::default()
        };
        (graph.attribution.waiters, graph.attribution.per_thread) = (waiters, per_thread);
        graph.attribution.longer_than = longer_than;
        graph
    }

    pub(crate) fn producer(&self) -> Producer {
        let stays = StayRequest::default().on_every_cpu().with_reasons().with_wakers();
        let stays = if self.follow == Follow::None { stays } else { stays.with_followed_threads() };
        self.stacks.into_iter().fold(stays, StayRequest::with_sampled_stacks).into()
    }

    pub(crate) fn init(&mut self, setup: &mut Setup) -> Outcome {
        use sched::*;
        let (stay, part) = (setup.want_named(Stay::NAME)?, setup.want_named(Stay::PART)?);
        let mut want = |origin: Origin, with_stack| {
            let (kind, _) = setup.find(&origin).ok()?.pop()?;
            setup.want_narrowed(kind, None, with_stack);
            Some(kind)
        };
        let object = want(WaitObject::origin(), self.stacks.is_some());
        let sent = want(Sent::origin(), false);
        if object.is_none() && !setup.is_producer() {
            let note = "--input: it does not say what threads wait on, so locks, sockets and files have no \
                        names, a lock's last waker stands for its holders, and a chain ends at a TCP socket; \
                        `prof record -e why` takes that with the bpf backend";
            setup.report(Report::Note(note.into()));
        }
        let (wait, sum) = (setup.want_named(Wait::NAME)?, setup.want_named(Sum::NAME)?);
        self.kinds = Some(Kinds { stay, part, wait, sum, object, sent });
        self.follow.kinds().iter().for_each(|kind| setup.want(*kind));
        [ENTER, LEAVE, FOUND, WAKING, CPU_SAMPLE, HANDOVER, PACE]
            .into_iter()
            .for_each(|kind| setup.want(kind));
        Throttles::want(setup);
        let found = match self.goroutines {
            Some(_) => Some(setup.find(&GoroutineEvent::origin())?),
            None => {
                setup.find(&GoroutineEvent::if_recorded()).ok().filter(|_| self.stacks.is_some())
            }
        };
        if let Some(found) = found {
            let kinds: Vec<_> = found.into_iter().map(|(kind, _)| kind).collect();
            kinds.iter().for_each(|kind| setup.want_narrowed(*kind, None, true));
            self.goroutines = Some((Goroutines::default(), kinds));
        }
        // Its consumers want each wait, and a goroutine's must be placed on its thread's.
        self.summing.take_if(|_| setup.is_producer() || self.goroutines.is_some());
        if self.summing.is_some() && !self.is_for_requests {
            self.attribution.budget = Budget::frugal();
        }
        self.attribution.waiters_cpus = setup.cpus().cloned();
        self.awaits_first = !setup.whole_system() && !self.is_for_requests;
        Ok(())
    }

    /// Tells the user if waits were summed in this window, or more coarsely than before.
    pub(crate) fn mention_sums(&mut self, advice: &str, context: &mut Context) {
        let Some(pace) = self.times.coarsest.filter(|it| Some(*it) > self.mentioned_pace) else {
            return;
        };
        self.mentioned_pace = Some(pace);
        let [tick, stack_tick] = [pace.0, pace.1].map(|tick| tick.0 / 1_000_000);
        let stacks = format!(", and waits under {stack_tick} ms may borrow a like one's stack");
        let stacks = if stack_tick > tick { &stacks } else { "" };
        context.report(Report::Note(format!(
            "the threads were busy, so their waits under {tick} ms were summed, and shared out among causes by a \
             sample{stacks}; {advice}"
        )));
    }

    pub(crate) fn follows_goroutines(&self) -> bool {
        self.goroutines.is_some()
    }

    pub(crate) fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        (filter.every_cpu, filter.picked_names) = (true, self.attribution.waiters.clone());
        filter.summing = self.summing;
        if let Some(parts) = self.stacks {
            filter.stacks = parts;
            filter.stacks.samples_are_optional = true;
            filter.stacks.sampling = Some(Sampling {
                hertz: self.sample_hertz,
                in_user: true,
                in_kernel: true,
                by_clock: true,
                callers: true,
            });
        }
        filter
    }

    pub(crate) fn enabled(&mut self, context: &Context) {
        self.attribution.started = context.now();
    }

    pub(crate) fn sample(&mut self, batch: Batch, context: &mut Context) {
        batch.events().iter().for_each(|event| self.take(batch, event, context));
    }

    /// The same, and gives each wait as soon as it is explained. That is at most a little after it
    /// ended, and while its thread is still in scope.
    pub(crate) fn sample_each_wait(
        &mut self,
        batch: Batch,
        context: &mut Context,
        mut each: impl FnMut(Nanos, ExplainedWait, Tables, &mut Context),
    ) {
        self.attribution.explained.get_or_insert_default();
        for event in batch.events() {
            self.take(batch, event, context);
            if event.kind == sched::LEAVE {
                self.attribution.catch_up(Nanos::NEVER);
            }
            self.take_explained(|wait, tables| each(event.time, wait, tables, context));
        }
    }

    /// The waits that a gap has had explained early.
    pub(crate) fn take_explained(&mut self, mut each: impl FnMut(ExplainedWait, Tables)) {
        let waits = self.attribution.explained.as_mut().map(std::mem::take).unwrap_or_default();
        waits.into_iter().for_each(|wait| each(wait, self.attribution.tables()));
    }

    pub(crate) fn lost(&mut self, gap: &Gap, context: &Context) {
        self.times.stopped += gap.stopped_time();
        if gap.cause == GapCause::Traced || gap.stopped_time() > Nanos(0) {
            self.goroutines.iter_mut().for_each(|(all, _)| all.lose(gap.end));
        }
        if gap.cause.hides_threads() {
            self.attribution.catch_up(Nanos::NEVER);
            self.attribution.history.blind_until =
                self.attribution.history.blind_until.max(gap.end);
            self.attribution.cpus.lose(gap, context.now());
        }
    }

    /// Shows `report` what was found in the window, and any waits that are yet to be given. Then
    /// starts afresh.
    pub(crate) fn end_window(
        &mut self,
        window: Window,
        context: &mut Context,
        report: impl FnOnce(Findings, Vec<ExplainedWait>, &mut Context) -> Outcome,
    ) -> Outcome {
        let (mut open, mut timelines) = (Vec::new(), FxHashMap::default());
        for (id, tracker) in self.threads.iter_mut() {
            let wait = tracker.end_window(window, &mut self.attribution);
            self.times.add(tracker, window.end, &self.attribution);
            open.extend(wait.map(|wait| (wait, tracker.described.clone())));
            timelines.insert(context.thread(id).tid, tracker.timeline);
        }
        let (attribution, times) = (&mut self.attribution, std::mem::take(&mut self.times));
        let refused_events = self.goroutines.as_mut().map_or(0, |(all, _)| {
            all.end_window(window, attribution);
            std::mem::take(&mut all.refused)
        });
        let (stuck, deadlocks) =
            stuck::gather(open, (window, self.stacks.is_some()), &timelines, attribution, context);
        attribution.catch_up(Nanos::NEVER);
        attribution.waits.name_late(context);
        attribution.samples.name_late(context);
        let explained = attribution.explained.as_mut().map(std::mem::take).unwrap_or_default();
        let findings = Findings {
            window,
            observed: window.end - window.start - times.stopped,
            lacks_reasons: attribution.has_reasons == Some(false),
            has_all_waits: attribution.charges_sums() && attribution.waiters_cpus.is_none(),
            is_launch: attribution.launch.is_some(),
            first_steps: attribution.chains.finish(),
            critical_path: attribution
                .launch
                .as_mut()
                .and_then(|launch| launch.take_critical_path()),
            stuck,
            deadlocks,
            times,
            tables: attribution.tables(),
        };
        report(findings, explained, context)?;
        self.start_afresh(refused_events, context);
        Ok(())
    }

    fn start_afresh(&mut self, refused_events: u64, context: &mut Context) {
        let left_out = std::mem::take(&mut self.attribution.chains).left_out;
        let refused = self.attribution.waits.make_room() + self.attribution.samples.make_room();
        let notes = [
            (left_out.0 / 1_000, "us of waits have no chain: there were too many different ones"),
            (refused_events, "events of goroutines are left out: there were too many goroutines"),
            (refused, "stacks are left out: there were too many different ones"),
        ];
        for (count, words) in notes.into_iter().filter(|(count, _)| *count > 0) {
            context.report(Report::Note(format!("{count} {words}")));
        }
    }
}
