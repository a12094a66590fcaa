//! One run: opens the source, launches the command, and feeds the engine until the end.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, select};
use prof_core::{Counters, Engine, Graph, Nanos};
use prof_sources::{KernelCatalog, Launched, Live, Namer, Scope, Started, host};
use rustix::process::Signal;

use crate::args::Invocation;
use crate::output::{Printer, note};
use crate::signals::{self, Request};

/// A process's last switch comes after its parent hears of its exit. If that switch was lost, we
/// wait no longer than this for it.
const LAST_SWITCH: Nanos = Nanos::millis(500);
/// How long a command that was told to stop is waited for.
const GRACE: Duration = Duration::from_secs(1);

/// Returns the exit status.
pub(crate) fn run(Invocation { profiler, device, common }: Invocation) -> Result<u8> {
    let scope = common.scope()?;
    let plan = common.plan(&scope)?;
    let duration = plan.duration;
    let printer = Printer::open(common.output.as_deref(), common.format, common.timestamps())?;
    let mut graph = Graph::with_catalog(Box::new(KernelCatalog::default()));
    graph.add(profiler, device, &[]);
    let mut engine = Engine::new(graph, plan, printer)?;
    engine.output().check_flames()?;
    engine.resolve_with(Box::new(Namer::default()));
    if matches!(scope, Scope::Attached { .. }) {
        engine.end_when_empty();
    }

    let requests = signals::listen()?;
    let live = Live::start(scope, &engine.needs(), &common.settings())?;
    let Started { time, coverage, backend, .. } = *live.started();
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

    engine.start(time, coverage);
    if let Some(duration) = duration {
        live.expect_end(time + duration);
    }
    let mut run = Run { engine, live, requests, launched, stopped_by: None };
    let fed = run.feed();
    run.engine.finish();
    let counters = run.engine.counters();
    let printed = run.engine.output().finish(backend, &counters);
    if common.verbose {
        show_counters(&counters);
    }
    let status = run.end_command();
    fed.and(printed)?;
    Ok(if counters.failures > 0 { 1 } else { status })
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

fn show_counters(counters: &Counters) {
    let Counters {
        events, lost, late, gaps, rounds, held, threads, threads_in_scope, devices, ..
    } = counters;
    note(&format!(
        "events={events} lost={lost} late={late} gaps={gaps} rounds={rounds} held={held} \
         threads={threads} in_scope={threads_in_scope} devices={devices}"
    ));
}

struct Run {
    engine: Engine<Printer>,
    live: Live,
    requests: Receiver<Request>,
    launched: Option<Launched>,
    /// Set once a signal has asked us to stop, to the one that the command is still owed.
    stopped_by: Option<Option<Signal>>,
}

impl Run {
    fn feed(&mut self) -> Result<()> {
        while !self.engine.is_finished() && self.engine.output().flush() {
            select! {
                recv(self.live.rounds()) -> round => {
                    let mut round = round.context("the reader of the kernel's buffers stopped")??;
                    self.engine.feed(&mut round);
                    self.live.hand_back(round);
                    if self.engine.take_census_request() {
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
