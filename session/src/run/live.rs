//! A run on the kernel: opens the source, launches the command, and feeds the engine until the end.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{after, never, select};
use prof_core::source::{Needs, Round};
use prof_core::{Follow, Nanos};
use prof_sources::{Backend, Header, Live, Namer, Scope, Settings, Started, host};

use super::child::{Child, Exit};
use super::grace_period::explain_if_stuck;
use super::{Driver, Summary};
use crate::config::LiveSource;
use crate::handle::{Control, Inbox, Request};

/// A process's last switch comes after its parent hears of its exit. If that switch was lost, we
/// wait no longer than this for it.
const LAST_SWITCH_TIMEOUT: Nanos = Nanos::millis(500);
/// A source that counts is told of the run's end this far ahead, so as to cut its totals there.
const COUNTING_NOTICE: Nanos = Nanos::millis(5);
/// How often time moves on while the run is paused.
const PAUSED_TICK: Duration = Duration::from_millis(100);

pub(crate) fn run(
    driver: &mut Driver,
    inbox: &Inbox,
    LiveSource { mut settings, mut scope, command }: LiveSource,
    prefers_all_switches: bool,
) -> Result<Summary> {
    let launch = command.as_ref().map(Child::prepare).transpose()?;
    driver.engine.resolve_with(Box::new(Namer::for_live(driver.engine.needs().stacks)));
    let needs = driver.engine.needs();
    settings.period = settings.period.min(needs.interval.unwrap_or(Nanos::NEVER));
    // A server's master process only waits, so an answer without its workers would be a false all-clear.
    let descendants = if needs.follow == Follow::None { 0 } else { scope.add_descendants() };
    let live = explain_if_stuck(|| open(&scope, needs, &settings, prefers_all_switches))?;
    if descendants > 0 {
        driver.note(format!("watching the processes that descend from -p too, of which there are {descendants}; --no-children leaves them out"));
    }
    let header = Header::of_live(live.started())?;
    backend_notes(live.started(), driver.verbose).into_iter().for_each(|text| driver.note(text));
    let child = launch.map(|launch| launch()).transpose()?;

    let start = live.started().time;
    if let Some(duration) = driver.plan.duration {
        live.expect_end(start + duration);
    }
    let is_counting = live.started().is_counting;
    driver.wants_window_end = is_counting.then_some(false);
    let (state, pending) = (State::Tracing(live), VecDeque::new());
    let mut run = LiveRun { driver, scope, settings, state, pending, child };
    let fed = run.driver.start(&header, start).and_then(|()| {
        if is_counting {
            run.driver.engine.begin_counting();
        }
        run.feed(inbox)
    });
    let counters = run.driver.finish(&header, fed);
    let command_status = match run.child.map(Child::end) {
        Some(Exit::Status(status)) => Some(status),
        Some(Exit::StillRunning) => {
            run.driver.note("the command did not stop when asked, and is still running");
            None
        }
        Some(Exit::Terminated) | None => None,
    };
    explain_if_stuck(|| drop(run.state));
    Ok(Summary { counters: counters?, command_status })
}

fn open(
    scope: &Scope,
    mut needs: Needs,
    settings: &Settings,
    prefers_all_switches: bool,
) -> Result<Live> {
    if prefers_all_switches {
        needs.all_switches = true;
        match Live::start(scope.clone(), &needs, settings) {
            Ok(live) => return Ok(live),
            Err(error) => log::debug!("no backend gives all switches: {error:#}"),
        }
        needs.all_switches = false;
    }
    Live::start(scope.clone(), &needs, settings)
}

/// What the user must know of the backend that was chosen.
fn backend_notes(started: &Started, verbose: bool) -> Vec<String> {
    let (backend, mut notes) = (started.backend, Vec::new());
    if backend == Backend::Switch && !started.passed_over.is_empty() {
        notes.push(
            "using the switch backend, in which blocked time (W) includes the wait for a CPU; root would add \
             S and D, run delay after wakeups, wakers, reasons and stacks"
                .into(),
        );
    }
    for (passed_over, error) in
        started.passed_over.iter().filter(|_| verbose || backend != Backend::Switch)
    {
        notes.push(format!(
            "using the slower {backend} backend, since {passed_over} does not work here: {error:#}"
        ));
    }
    if verbose && started.passed_over.is_empty() {
        notes.push(format!("using the {backend} backend, the first choice"));
    }
    if verbose && started.is_counting {
        notes.push(
            "counting in the kernel, since totals are enough; -m would stream every event".into(),
        );
    }
    notes.extend(started.notes.iter().cloned());
    notes
}

struct LiveRun<'r, 'a> {
    driver: &'r mut Driver<'a>,
    scope: Scope,
    settings: Settings,
    state: State,
    /// Controls whose time the events have yet to reach.
    pending: VecDeque<(Nanos, Control)>,
    child: Option<Child>,
}

enum State {
    Tracing(Live),
    /// Nothing of ours is in the kernel. Tracing will resume with this scope.
    Paused(Scope),
}

impl LiveRun<'_, '_> {
    fn feed(&mut self, inbox: &Inbox) -> Result<()> {
        while self.driver.goes_on() {
            let (rounds, tick) = match &self.state {
                State::Tracing(live) => (live.rounds().clone(), never()),
                State::Paused(_) => (never(), after(PAUSED_TICK)),
            };
            select! {
                recv(rounds) -> round => self.take(round.context("the reader of the kernel's buffers stopped")??)?,
                recv(tick) -> _ => self.advance_while_paused()?,
                recv(inbox.wakeups) -> _ => self.live().into_iter().for_each(Live::hurry),
                recv(inbox.controls) -> control => {
                    self.pending.push_back(control?);
                    self.advance_while_paused()?;
                }
                recv(inbox.requests) -> request => self.handle(request?),
            }
            self.reap();
        }
        Ok(())
    }

    fn live(&self) -> Option<&Live> {
        match &self.state {
            State::Tracing(live) => Some(live),
            State::Paused(_) => None,
        }
    }

    fn take(&mut self, mut round: Round) -> Result<()> {
        let watermark = round.watermark;
        let window_end = self.live().and_then(Live::take_window_end);
        self.pending.extend(window_end.map(|time| (time, Control::Report)));
        while let Some((time, control)) = self.pending.pop_front_if(|(time, _)| *time <= watermark)
        {
            round.watermark = time;
            self.driver.engine.feed(&mut round);
            self.apply(control)?;
            if control == Control::Pause {
                return self.advance_while_paused();
            }
        }
        round.watermark = watermark;
        self.driver.engine.feed(&mut round);
        let wants_census =
            self.driver.after_round(None)? | self.driver.engine.take_census_request();
        let wants_window_end = self.driver.wants_window_end.as_mut().is_some_and(std::mem::take);
        if let Some(live) = self.live() {
            live.hand_back(round);
            if wants_window_end {
                live.request_window_end();
            }
            if wants_census {
                live.request_census();
            }
        }
        Ok(())
    }

    /// Moves time on and applies controls, while there are no rounds to do so.
    fn advance_while_paused(&mut self) -> Result<()> {
        while let State::Paused(scope) = &self.state {
            let Some((time, control)) = self.pending.pop_front() else {
                self.driver.engine.feed_ordered(&[], host::now());
                if scope.has_gone() {
                    self.driver.engine.finish();
                }
                self.driver.after_round(None)?;
                break;
            };
            self.driver.engine.feed_ordered(&[], time);
            self.apply(control)?;
        }
        Ok(())
    }

    fn apply(&mut self, control: Control) -> Result<()> {
        log::debug!("applying the control {control:?}");
        let engine = &mut self.driver.engine;
        match (control, &self.state) {
            _ if engine.is_finished() => {}
            (Control::Pause, State::Tracing(_)) => {
                self.state = State::Paused(self.scope.resumed(&engine.pause()));
                self.driver.note("stopped");
            }
            (Control::Resume, State::Paused(scope)) => {
                let live = Live::start(scope.clone(), &engine.needs(), &self.settings)?;
                engine.resume(live.started().time);
                self.state = State::Tracing(live);
                self.driver.note("started");
            }
            (Control::Pause | Control::Resume, _) => {}
            (Control::Report, _) => engine.end_window(false),
            (Control::Reset, _) => {
                engine.end_window(true);
                let now = engine.now();
                engine.output().all.iter_mut().for_each(|sink| sink.discard_window(now));
            }
        }
        Ok(())
    }

    fn handle(&mut self, request: Request) {
        match request {
            Request::ShowCounters => self.driver.show_counters(),
            Request::Stop => self.end_within(Nanos(0)),
            Request::Interrupt(forward) => {
                self.child.iter_mut().for_each(|child| child.interrupt(forward));
                self.end_within(Nanos(0));
            }
            // It has woken the loop, which reaps on every pass.
            Request::ChildExited => {}
        }
    }

    fn reap(&mut self) {
        if self.child.as_mut().is_some_and(Child::reap) {
            log::debug!("the command and its descendants have exited");
            self.driver.engine.end_when_empty();
            let is_watched = matches!(self.scope, Scope::Launched);
            self.end_within(if is_watched { LAST_SWITCH_TIMEOUT } else { Nanos(0) });
        }
    }

    fn end_within(&mut self, time: Nanos) {
        let is_counting = self.live().is_some_and(|live| live.started().is_counting);
        let soon = host::now() + if is_counting { COUNTING_NOTICE } else { Nanos(0) };
        self.live().inspect(|live| live.expect_end(soon));
        // The clock is read again, so that no round can pass the end without having known of it.
        self.driver.engine.end_at(soon.max(host::now()) + time);
    }
}
