//! A run on the kernel: opens the source, launches the command, and feeds the engine until the end.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, select};
use prof_core::{Nanos, Plan};
use prof_sources::{Header, Launched, Live, Namer, Scope, Started, host};
use rustix::process::Signal;

use crate::args::Common;
use crate::job::{Job, RunEngine};
use crate::output::note;
use crate::run::{conclude, show_counters};
use crate::signals::{self, Request};

/// A process's last switch comes after its parent hears of its exit. If that switch was lost, we
/// wait no longer than this for it.
const LAST_SWITCH: Nanos = Nanos::millis(500);
/// How long a command that was told to stop is waited for.
const GRACE: Duration = Duration::from_secs(1);

/// Returns the exit status.
pub(crate) fn run(
    engine: &mut RunEngine,
    job: &mut dyn Job,
    common: &Common,
    scope: Scope,
    plan: &Plan,
) -> Result<u8> {
    engine.resolve_with(Box::new(Namer::default()));
    let requests = signals::listen()?;
    let live = Live::start(scope, &engine.needs(), &common.settings())?;
    let header = Header::of_live(live.started())?;
    explain(live.started(), common.verbose);
    if common.is_open_ended() && std::io::stderr().is_terminal() {
        note("watching; press Ctrl-C to finish");
    }
    let launch = common
        .command
        .split_first()
        .map(|(program, arguments)| Launched::start(program, arguments));
    let launched = launch.transpose()?;
    host::raise_priority();

    let start = live.started().time;
    engine.start(start, header.coverage());
    if let Some(duration) = plan.duration {
        live.expect_end(start + duration);
    }
    let mut run = Run { engine, job, live, requests, launched, stopped_by: None };
    let fed = run.job.begin(run.engine, &header, plan).and_then(|()| run.feed());
    let concluded = conclude(run.engine, run.job, common, &header, fed);
    let status = run.end_command();
    concluded.map(|has_failed| if has_failed { 1 } else { status })
}

fn explain(started: &Started, verbose: bool) {
    let backend = started.backend;
    for (passed_over, error) in &started.passed_over {
        let why = if verbose { format!(": {error:#}") } else { "; -v says why".into() };
        note(&format!(
            "using the slower {backend} backend, since {passed_over} does not work here{why}"
        ));
    }
    if verbose && started.passed_over.is_empty() {
        note(&format!("using the {backend} backend, the first choice"));
    }
    started.notes.iter().for_each(|text| note(text));
}

struct Run<'a> {
    engine: &'a mut RunEngine,
    job: &'a mut dyn Job,
    live: Live,
    requests: Receiver<Request>,
    launched: Option<Launched>,
    /// Set once a signal has asked us to stop, to the one that the command is still owed.
    stopped_by: Option<Option<Signal>>,
}

impl Run<'_> {
    fn feed(&mut self) -> Result<()> {
        while !self.engine.is_finished() && self.engine.output().flush() {
            select! {
                recv(self.live.rounds()) -> round => {
                    let mut round = round.context("the reader of the kernel's buffers stopped")??;
                    self.engine.feed(&mut round);
                    self.live.hand_back(round);
                    if self.job.after_round(self.engine)? | self.engine.take_census_request() {
                        self.live.request_census();
                    }
                }
                recv(self.requests) -> request => self.obey(request.context("the signal listener stopped")?),
            }
        }
        Ok(())
    }

    fn obey(&mut self, request: Request) {
        let now = host::now();
        match request {
            Request::ShowCounters => show_counters(&self.engine.counters()),
            Request::Dump => self.job.request_dump(),
            Request::Stop(signal) => {
                self.stopped_by.get_or_insert(signal);
                self.engine.end_at(now);
                self.live.expect_end(now);
            }
            Request::Reap => {
                if self.launched.as_mut().is_some_and(Launched::reap) {
                    self.engine.end_when_empty();
                    self.engine.end_at(now + LAST_SWITCH);
                    self.live.expect_end(now);
                }
            }
        }
    }

    /// Stops a command that outlived the run. Returns the status to exit with.
    fn end_command(&mut self) -> u8 {
        let Some(launched) = &mut self.launched else { return 0 };
        launched.reap();
        if let Some(status) = launched.status() {
            return status;
        }
        if let Some(signal) = self.stopped_by.unwrap_or(Some(Signal::TERM)) {
            launched.signal(signal);
        }
        let deadline = Instant::now() + GRACE;
        while launched.status().is_none() && self.requests.recv_deadline(deadline).is_ok() {
            launched.reap();
        }
        if launched.status().is_none() {
            note("the command did not stop when asked, and is still running");
        }
        // Ending the command at a limit that the user set is no failure.
        launched.status().filter(|_| self.stopped_by.is_some()).unwrap_or(0)
    }
}
