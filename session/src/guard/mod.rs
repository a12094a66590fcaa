//! Leaves a flight recorder on, and saves each rare stall with its explanation.
//!
//! The session's thread finds stalls and keeps the tally of their causes. Another thread, at a low
//! priority, explains and writes each incident, and a third runs the user's command.

mod explain;
mod folder;
mod hook;
mod incident;
mod list;
mod tally;
mod writer;

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use prof_core::report::Report;
use prof_core::{Follow, GapCause, NameFilter, Nanos, Trigger};
use prof_sources::internal::Recorder;

use crate::sinks::metrics::{self, Metrics, MetricsOptions};
use crate::sinks::recording::{self, DumpHandle};
use crate::sinks::{Reports, ReportsOptions};
use crate::stalls::{self, Stall};
use crate::{Controller, End, Flow, Run, Session, Sink, Start};
use folder::Folder;
use incident::Incident;
pub use list::list;
use tally::{Tally, Work};
use writer::{Done, Job, Writer};

const INCIDENTS: (&str, &str) = ("prof_incidents_total", "Times that a trigger fired, by cause.");
const BLOCKED: (&str, &str) =
    ("prof_blocked_seconds_total", "Wall time of the stalls that fired a trigger, by cause.");

/// What a guard watches for, and what it does then.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuardOptions {
    /// The folder for incidents. It is made if it is missing.
    pub folder: PathBuf,
    /// The most bytes that the incidents in it may take.
    pub max_bytes: u64,
    /// How much time before a stall's end its recording has.
    pub last: Nanos,
    /// What fires an incident. With none, the guard chooses.
    pub triggers: Vec<Trigger>,
    /// Only threads with these names fire a trigger.
    pub names: Option<NameFilter>,
    /// How far to follow a thread outside the scope that ends a wait.
    pub follow: Follow,
    /// A shell command to run for each new incident.
    pub command: Option<OsString>,
    /// Where the line for each incident goes.
    pub reports: ReportsOptions,
    /// Where to serve metrics.
    pub metrics: Option<MetricsOptions>,
}

impl GuardOptions {
    /// Keeps ten seconds, and up to 500 MB of incidents in this folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let (triggers, names, command, reports, metrics) = Default::default();
        let (folder, max_bytes, last) = (folder.into(), 500_000_000, Nanos::seconds(10));
        Self {
            folder,
            max_bytes,
            last,
            triggers,
            names,
            follow: Follow::States,
            command,
            reports,
            metrics,
        }
    }
}

fn default_triggers(sees_requests: bool) -> Vec<Trigger> {
    let mut all = vec![
        Trigger::Blocked(Nanos::millis(200)),
        Trigger::Loop(Nanos::millis(200)),
        Trigger::Runqueue(Nanos::millis(200)),
        Trigger::Stuck(Nanos::seconds(5)),
        Trigger::Deadlock,
    ];
    all.extend(sees_requests.then_some(Trigger::Request(Nanos::seconds(1))));
    all
}

/// Adds a guard to a live session. The handle makes an incident of the present.
pub fn attach(session: &mut Session, mut options: GuardOptions) -> Result<DumpHandle> {
    let is_chosen = options.triggers.is_empty();
    if is_chosen {
        options.triggers = default_triggers(session.may_see_requests());
    }
    if !is_chosen {
        stalls::insist_on(session, &options.triggers);
    }
    stalls::watch(session, &options.triggers, options.names.as_ref(), options.follow)?;
    recording::subscribe(session);
    let metrics =
        options.metrics.as_ref().map(|options| metrics::serve(session, options)).transpose()?;
    let (reports, folder) = (
        Reports::open(session, &options.reports)?,
        Folder::open(&options.folder, options.max_bytes)?,
    );
    let guard = Guard {
        recorder: Recorder::in_memory(stalls::time_to_keep(options.last, &options.triggers))?,
        tally: Tally::new(folder.incidents()),
        writer: Writer::start(folder, options.command, options.names, options.follow)?,
        handle: DumpHandle::default(),
        notes: Vec::new(),
        triggers: options.triggers,
        is_chosen,
        path: options.folder,
        reports,
        metrics,
        has_fired: false,
        has_lost: false,
    };
    guard.count(None, 0, Nanos(0));
    let (handle, guard) = (guard.handle.clone(), Rc::new(RefCell::new(guard)));
    session.add_sink(guard.clone());
    session.add_controller(guard);
    Ok(handle)
}

struct Guard {
    recorder: Recorder,
    tally: Tally,
    writer: Writer,
    handle: DumpHandle,
    reports: Reports,
    metrics: Option<Rc<RefCell<Metrics>>>,
    notes: Vec<String>,
    triggers: Vec<Trigger>,
    /// Whether the guard chose them.
    is_chosen: bool,
    path: PathBuf,
    has_fired: bool,
    has_lost: bool,
}

impl Guard {
    fn count(&self, cause: Option<&str>, count: u64, time: Nanos) {
        if let Some(metrics) = &self.metrics {
            let gatherer = &mut metrics.borrow_mut().gatherer;
            gatherer.count(INCIDENTS, cause, count as f64);
            gatherer.count(BLOCKED, cause, time.0 as f64 / 1e9);
        }
    }

    fn take(&mut self, stall: Stall) {
        self.has_fired = true;
        let growth = self.tally.add(stall);
        self.count(Some(&growth.cause), growth.count, growth.time);
    }

    /// Hands the writer what is due by `due`, if it has room or the run is over.
    fn dispatch(&mut self, now: Nanos, due: Nanos) -> Result<()> {
        while (due == Nanos::NEVER || self.writer.has_room())
            && let Some(work) = self.tally.take_work(due)
        {
            self.writer.send(match work {
                Work::Save(incident) => Job::Save(incident, self.recorder.snapshot(now)?),
                Work::Recount(name, repeats) => Job::Recount(name, repeats),
            })?;
        }
        Ok(())
    }

    fn hear(&mut self, news: Vec<Done>) -> Result<()> {
        for done in news {
            match done {
                Done::New(incident, path) => {
                    self.reports.report(&Report::Row(incident.row(&path)?))
                }
                Done::Gone(name) => self.tally.forget(&name),
                Done::Note(text) => self.notes.push(text),
            }
        }
        Ok(())
    }
}

impl Sink for Guard {
    fn start(&mut self, start: &mut Start) -> Result<()> {
        start.observe_records(self.recorder.begin(
            start.header,
            start.plan,
            &start.needs,
            start.time,
        )?);
        let working = self.triggers.iter().filter(|trigger| stalls::can_fire(trigger, start));
        let triggers = working.map(Trigger::to_string).collect::<Vec<_>>().join(", ");
        let advice = if self.is_chosen { "; --on chooses others" } else { "" };
        start.note(format!("guarding against {triggers}{advice}. Incidents go to {:?}", self.path));
        self.reports.start(start)
    }

    fn report(&mut self, report: &Report) {
        if let Some(stall) = Stall::of(report) {
            self.take(stall);
        } else if matches!(report, Report::Lost(gap) if gap.cause == GapCause::Overflow)
            && !std::mem::replace(&mut self.has_lost, true)
        {
            // The sum of the losses comes only at the end, which may be weeks away.
            self.notes.push(
                "a buffer overflowed, and a stall at such a time is missed; a larger -m may help"
                    .into(),
            );
        }
    }

    fn flush(&mut self) -> Result<Flow> {
        self.reports.flush()
    }

    fn finish(&mut self, end: &mut End) -> Result<()> {
        self.handle
            .take_due(Nanos::NEVER)
            .into_iter()
            .for_each(|time| self.take(Incident::signal(time.min(end.time))));
        self.dispatch(end.time, Nanos::NEVER)?;
        let news = self.writer.finish();
        self.hear(news)?;
        self.notes.drain(..).for_each(|text| end.note(text));
        if end.has_failed {
            return Ok(());
        }
        self.reports.report(&Report::Remark(match self.has_fired {
            true => format!(
                "`prof incidents {}` lists the incidents, with their counts.",
                self.path.display()
            ),
            false => "No trigger fired.".into(),
        }));
        self.reports.finish(end)
    }
}

impl Controller for Guard {
    fn after_round(&mut self, run: &mut Run) -> Result<()> {
        if self.recorder.reach(run.now)? {
            run.request_census();
        }
        self.handle
            .take_due(run.now)
            .into_iter()
            .for_each(|time| self.take(Incident::signal(time)));
        self.hear(self.writer.news())?;
        self.notes.drain(..).for_each(|text| run.note(text));
        self.dispatch(run.now, run.now)
    }
}
