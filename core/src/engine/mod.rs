//! Runs a graph of devices over rounds of records, and keeps the run's time.

mod broadcast;
mod counters;
mod devices;
mod graph;
mod held;
mod intake;
mod keys;
mod node;
mod plan;
mod services;
mod skipper;
mod threads;
mod wiring;

pub use counters::Counters;
pub use graph::{Graph, NodeId};
pub use plan::Plan;
pub use skipper::Skipper;

use crate::counting::Counted;
use crate::report::{Output, Report};
use crate::source::{
    Coverage, Needs, Record, RecordData, RecordObserver, Round, TaskInfo, TaskKey,
};
use crate::stack::Resolver;
use crate::{Cpu, Error, Gap, Nanos, Sorter, Window};
use devices::Devices;
use intake::Intake;
use threads::Threads;

/// Records between flushes. Their events stay in the first-level cache until they are read.
const BATCH: u32 = 128;

/// Orders records and drives devices. Dropping it [finishes](Self::finish) the run.
pub struct Engine<O: Output> {
    sorter: Sorter,
    run: Run<O>,
}

struct Run<O> {
    intake: Intake<O>,
    plan: Plan,
    phase: Phase,
    start: Nanos,
    window: Window,
    deadline: Nanos,
    ends_when_empty: bool,
    unflushed: u32,
    observer: Option<Box<dyn RecordObserver>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Ready,
    Running,
    Finished,
}

impl<O: Output> Engine<O> {
    /// Initialises the devices.
    pub fn new(graph: Graph, plan: Plan, output: O) -> Result<Self, Error> {
        if plan.interval == Some(Nanos(0)) {
            return Err(Error::new("the interval must be longer than zero"));
        }
        let run = Run {
            intake: Intake::new(Devices::new(output, plan.architecture), plan.whole_system),
            plan,
            phase: Phase::Ready,
            start: Nanos(0),
            window: Window { start: Nanos(0), end: Nanos::NEVER },
            deadline: Nanos::NEVER,
            ends_when_empty: false,
            unflushed: 0,
            observer: None,
        };
        let mut engine = Self { sorter: Sorter::default(), run };
        engine.run.intake.devices.init(graph, &mut engine.run.plan)?;
        Ok(engine)
    }

    /// What the source must deliver.
    pub fn needs(&self) -> Needs {
        let (Plan { cpus, interval, event_limit, .. }, needs) =
            (&self.run.plan, self.run.intake.devices.needs());
        // A sum has neither its CPUs nor its events.
        let summing = needs.summing.filter(|_| cpus.is_none() && event_limit.is_none());
        Needs { cpus: cpus.clone(), interval: *interval, summing, ..needs }
    }

    /// Sets what names the source's stacks.
    pub fn resolve_with(&mut self, resolver: Box<dyn Resolver>) {
        self.run.intake.devices.stacks.resolver = Some(resolver);
    }

    /// Sets who is shown the records.
    #[doc(hidden)]
    pub fn observe_records(&mut self, observer: Box<dyn RecordObserver>) {
        self.run.observer = Some(observer);
    }

    /// Starts the run at the time from which every CPU's events are on. Earlier records are
    /// discarded.
    pub fn start(&mut self, time: Nanos, coverage: Coverage) {
        let run = &mut self.run;
        if run.phase == Phase::Ready {
            run.phase = Phase::Running;
            run.start = time;
            run.open_window(time);
            run.deadline = run.deadline.min(time + run.plan.duration.unwrap_or(Nanos::NEVER));
            run.intake.coverage = coverage;
            run.intake.devices.now = time;
            if run.plan.whole_system {
                run.intake.adopt_stand_ins();
            }
            run.intake.devices.enable_all();
        }
    }

    /// Tells the devices, just after the start, that the source gives the totals that they asked for.
    #[doc(hidden)]
    pub fn begin_counting(&mut self) {
        self.run.intake.counted(Cpu(0), TaskKey::TOTALS, &Counted::Begun);
        self.run.intake.devices.flush();
    }

    /// Takes a round's records, leaving it empty, and runs up to its watermark.
    pub fn feed(&mut self, round: &mut Round) {
        self.sorter.merge_in_groups(round, |group| {
            self.run.intake.devices.threads.warm_up(group);
            group.iter().for_each(|record| self.run.take(record));
        });
        self.run.end_round(self.sorter.watermark());
    }

    /// The same for records that are in order already.
    pub fn feed_ordered(&mut self, records: &[Record], watermark: Nanos) {
        for record in records {
            self.run.take(record);
        }
        self.run.end_round(watermark);
    }

    /// The time that the run has reached.
    pub fn now(&self) -> Nanos {
        self.run.intake.devices.now
    }

    /// Whether the source should list the threads again, as after a gap. Asking clears it.
    pub fn take_census_request(&mut self) -> bool {
        std::mem::take(&mut self.run.intake.wants_census)
    }

    /// Ends a window now, and leaves the later ones where they are. With `discard`, nothing is
    /// reported of it.
    pub fn end_window(&mut self, discard: bool) {
        let Run { intake: Intake { devices, .. }, window, phase, .. } = &mut self.run;
        if *phase == Phase::Running && discard {
            devices.discard_window();
        } else if *phase == Phase::Running {
            devices.end_window();
            devices.output.report(Report::WindowEnd(Window { end: devices.now, ..*window }));
        }
        window.start = devices.now;
    }

    /// Has every thread leave the scope, and forgets the records that are waiting, so that the
    /// source can be closed. Returns the live threads, with the memberships that they had.
    #[doc(hidden)]
    pub fn pause(&mut self) -> Vec<TaskInfo> {
        self.sorter = Sorter::default();
        self.run.intake.devices.stopped_since = Some(self.now());
        self.run.intake.pause()
    }

    /// Goes on with a new source, whose events are on from `time`, when it takes a census.
    #[doc(hidden)]
    pub fn resume(&mut self, time: Nanos) {
        self.run.end_round(time);
        self.run.intake.devices.tell_of_stop();
        self.run.intake.devices.stopped_since = None;
        self.run.start = time;
    }

    /// Ends the run when the events reach `time`.
    pub fn end_at(&mut self, time: Nanos) {
        self.run.deadline = self.run.deadline.min(time);
    }

    /// Ends the run as soon as the scope has had threads and has none.
    pub fn end_when_empty(&mut self) {
        self.run.ends_when_empty = true;
        if self.run.is_complete() {
            self.run.finish();
        }
    }

    /// Ends the run at the time reached: the last window, then every `deinit`.
    pub fn finish(&mut self) {
        self.run.finish();
    }

    /// Whether the run has ended.
    pub fn is_finished(&self) -> bool {
        self.run.phase == Phase::Finished
    }

    /// The engine's own figures.
    pub fn counters(&self) -> Counters {
        let devices = &self.run.intake.devices;
        Counters {
            held: self.sorter.held(),
            threads: devices.threads.live(),
            threads_in_scope: devices.threads.members(),
            devices: devices.open(),
            failures: devices.failures,
            ..self.run.intake.counters
        }
    }

    /// Where the reports go.
    pub fn output(&mut self) -> &mut O {
        &mut self.run.intake.devices.output
    }
}

impl<O: Output> Drop for Engine<O> {
    fn drop(&mut self) {
        self.run.finish();
    }
}

impl<O: Output> Run<O> {
    #[inline(always)]
    fn take(&mut self, record: &Record) {
        if self.phase != Phase::Running {
            return;
        }
        if record.time < self.intake.devices.now {
            self.take_late(record);
        } else if self.advance(record.time) {
            let was_of_use = self.intake.apply(record);
            self.notify_observer(record, was_of_use);
        }
        self.unflushed += 1;
        if self.is_complete() {
            self.finish();
        } else if self.unflushed >= BATCH {
            self.flush();
        }
    }

    #[cold]
    fn take_late(&mut self, record: &Record) {
        if record.time >= self.start {
            self.intake.apply_late(record);
            self.notify_observer(record, true);
        } else if let RecordData::Gap(gap) = &record.what
            && gap.end >= self.start
        {
            self.take_late(&Record::gap(Gap { start: self.start, ..**gap }));
        }
    }

    #[inline]
    fn notify_observer(&mut self, record: &Record, was_of_use: bool) {
        if let Some(observer) = &mut self.observer {
            observer.saw(record, was_of_use, &mut self.intake.devices);
        }
    }

    fn end_round(&mut self, watermark: Nanos) {
        self.intake.counters.rounds += 1;
        if self.phase == Phase::Running && self.advance(watermark) {
            self.flush();
        }
    }

    #[inline]
    fn is_complete(&self) -> bool {
        let intake = &self.intake;
        self.plan.event_limit.is_some_and(|limit| intake.counters.events >= limit)
            || self.ends_when_empty
                && intake.devices.threads.members() == 0
                && intake.had_members
                && !intake.is_paused
    }

    fn flush(&mut self) {
        self.unflushed = 0;
        self.intake.devices.flush();
        if !self.intake.devices.any_final_consumer_open() {
            self.finish();
        }
    }

    /// Moves on to `time`, ending windows on the way. Returns whether the run goes on.
    #[inline]
    fn advance(&mut self, time: Nanos) -> bool {
        if time >= self.window.end.min(self.deadline) {
            return self.cross_boundaries(time);
        }
        self.reach(time);
        true
    }

    #[cold]
    fn cross_boundaries(&mut self, time: Nanos) -> bool {
        while self.window.end <= time && self.window.end < self.deadline {
            self.reach(self.window.end);
            self.intake.devices.end_window();
            self.intake.devices.output.report(Report::WindowEnd(self.window));
            self.open_window(self.window.end);
        }
        self.reach(time.min(self.deadline));
        if time >= self.deadline {
            self.finish();
        }
        self.phase == Phase::Running
    }

    #[inline]
    fn reach(&mut self, time: Nanos) {
        let now = &mut self.intake.devices.now;
        *now = time.max(*now);
    }

    fn open_window(&mut self, start: Nanos) {
        self.window = Window { start, end: start + self.plan.interval.unwrap_or(Nanos::NEVER) };
    }

    #[cold]
    fn finish(&mut self) {
        let was = std::mem::replace(&mut self.phase, Phase::Finished);
        let devices = &mut self.intake.devices;
        devices.close_all();
        if was != Phase::Running {
            return;
        }
        devices.output.report(Report::WindowEnd(Window { end: devices.now, ..self.window }));
        if !self.intake.had_members {
            devices.output.report(Report::Note("no thread was in scope during the run".into()));
            return;
        }
        for names in devices.unmatched_names() {
            let note = format!(
                "no thread in scope had a name matching {names:?}; \
                 `ps -eLo comm` lists thread names, which the kernel cuts to 15 bytes"
            );
            devices.output.report(Report::Note(note));
        }
    }
}
