//! `task-state`: how long threads stay in each scheduling state.
//!
//! It is prof's only state machine. A profiler that needs to know what a thread was doing
//! consumes its [`Stay`] events.

mod options;
mod rows;
mod stay;
mod track;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use prof_core::report::Report;
use prof_core::sched::{self, Waker};
use prof_core::{
    Batch, Context, Cpu, CpuSet, Device, Event, Filter, Gap, Kind, Nanos, Outcome, PerThread, Pid,
    Setup, State, StateSet, Thread, ThreadId, Tid, Window,
};

use options::Options;
use rows::{Figures, OpenListing, Statistics};
pub use stay::{Stay, UnknownTime};
use track::{Blindness, Ended, Track};

prof_core::register_profiler!("task-state", Options => TaskState);

struct TaskState {
    family: Rc<Family>,
    blind: Blindness,
    threads: PerThread<Watched>,
    wakers: PerThread<Waker>,
    totals: Statistics,
    /// With `--perins`: the threads that exited in this window.
    exited: Vec<(Thread, Figures)>,
    /// With `--perins`: the threads that left the scope in this window, and may come back.
    away: BTreeMap<(Pid, Tid), (Thread, Box<Statistics>)>,
    had_threads: bool,
}

struct Watched {
    track: Track,
    statistics: Option<Box<Statistics>>,
}

/// What a device has in common with its clones.
#[derive(Default)]
struct Family {
    options: Options,
    states: StateSet,
    threshold: Nanos,
    cpus: Option<CpuSet>,
    whole_system: bool,
    /// Of [`Stay`] and [`UnknownTime`].
    kinds: Option<(Kind, Kind)>,
    had_threads: Cell<bool>,
    had_stays: Cell<bool>,
    /// Stays left out because the event that ended them never came.
    unfinished: Cell<u64>,
}

impl From<Options> for TaskState {
    fn from(options: Options) -> Self {
        Self::new(Rc::new(Family { options, ..Family::default() }), Blindness::default())
    }
}

impl Device for TaskState {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        let options = self.family.options.clone();
        let states = options.states();
        for kind in [sched::ENTER, sched::LEAVE, sched::FOUND, sched::SWITCH_OUT, sched::WAKEUP] {
            setup.want(kind);
        }
        if states.contains(State::Running) {
            setup.want(sched::SWITCH_IN);
        }
        if let Some(than) = options.than {
            setup.want(sched::WAKING);
            if than.bare && than.span > Nanos(0) {
                let count = than.span.0;
                setup.note(format!(
                    "--than {count} means {count} nanoseconds; add a unit, as in {count}ms"
                ));
            }
        }
        self.family = Rc::new(Family {
            states,
            threshold: options.than.map_or(Nanos::NEVER, |than| than.span),
            cpus: setup.cpus().cloned(),
            whole_system: setup.whole_system(),
            kinds: Some((setup.emits(Stay::schema())?, setup.emits(UnknownTime::schema())?)),
            options,
            ..Family::default()
        });
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        filter.names = self.family.options.filter.clone();
        filter.switch_outs = self.family.options.switch_outs();
        filter.every_cpu = true;
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        for event in batch.events() {
            let Event { time, cpu, thread, .. } = *event;
            let Some(Watched { track, .. }) = self.threads.get_mut(thread) else {
                self.enter(event, context);
                continue;
            };
            let (ended, next_state) = match event.kind {
                sched::SWITCH_IN => (Some(track.switch_in(time, cpu, &self.blind)), State::Running),
                sched::SWITCH_OUT => {
                    let Some(state) = batch.payload(event) else { continue };
                    (Some(track.switch_out(time, cpu, state, &self.blind)), state)
                }
                sched::WAKEUP => (track.wakeup(time, &self.blind), State::RunDelay),
                _ => {
                    self.sample_rare(batch, event, context);
                    continue;
                }
            };
            if let Some(ended) = ended {
                self.account(event, ended, next_state, context)?;
            }
            // A waker stands for one sleep and the run delay after it, or for nothing if the
            // thread never slept.
            if event.kind == sched::SWITCH_IN || ended.is_none() {
                self.wakers.take(thread);
            }
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        self.blind.add(gap);
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        let family = &self.family;
        let mut by_thread = std::mem::take(&mut self.exited);
        let away = std::mem::take(&mut self.away).into_values();
        by_thread.extend(away.map(|(thread, statistics)| (thread, statistics.figures())));
        let mut open = Vec::new();
        for (id, watched) in self.threads.iter_mut() {
            let thread = context.thread(id);
            by_thread.extend(watched.statistics.take().map(|own| (thread, own.figures())));
            let stay = watched.track.open(&self.blind);
            open.extend(
                stay.filter(|stay| family.shows(stay.state, stay.cpu)).map(|stay| (thread, stay)),
            );
        }
        by_thread.sort_by_key(|(thread, _)| (thread.pid, thread.tid));
        let totals = std::mem::take(&mut self.totals).figures();

        let has_stays = !totals.is_empty() || !by_thread.is_empty();
        family.had_stays.set(family.had_stays.get() || has_stays);
        if family.options.per_process && !self.had_threads {
            return Ok(());
        }
        context.report(Report::Heading(window, context.process()));
        if !has_stays {
            context.report(Report::Remark(format!("no {} ended in this window", family.subject())));
        }
        rows::report_figures(context, window, None, totals)?;
        for (thread, figures) in by_thread {
            rows::report_figures(context, window, Some(thread), figures)?;
        }
        let listing =
            OpenListing { stuck_only: family.whole_system, unlimited: family.options.perins };
        rows::report_open(context, window, open, listing)
    }

    fn fork(&mut self, _: &Thread) -> Option<Box<dyn Device>> {
        let clone =
            || Box::new(Self::new(self.family.clone(), self.blind.clone())) as Box<dyn Device>;
        self.family.options.per_process.then(clone)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        let family = &self.family;
        for (id, watched) in self.threads.iter_mut() {
            family.emit_unknown(id, watched.track.rest(), context.now(), context);
        }
        let is_last = Rc::strong_count(family) == 1;
        if is_last && family.unfinished.get() > 0 {
            let count = family.unfinished.get();
            let note = format!(
                "stays not counted because the kernel gave no event for their end: {count}"
            );
            context.report(Report::Note(note));
        }
        if is_last && family.had_threads.get() && !family.had_stays.get() {
            let subject = family.subject();
            let note = format!(
                "no {subject} began and ended during the run: the threads in scope had none, \
                 or were in the same one throughout"
            );
            context.report(Report::Note(note));
        }
        Ok(())
    }
}

impl TaskState {
    fn new(family: Rc<Family>, blind: Blindness) -> Self {
        Self {
            family,
            blind,
            threads: PerThread::default(),
            wakers: PerThread::default(),
            totals: Statistics::default(),
            exited: Vec::new(),
            away: BTreeMap::new(),
            had_threads: false,
        }
    }

    #[cold]
    fn enter(&mut self, event: &Event, context: &Context) {
        let thread = context.thread(event.thread);
        let statistics = self.away.remove(&(thread.pid, thread.tid)).map(|(_, own)| own);
        *self.threads.slot(event.thread) =
            Some(Watched { track: Track::new(event.time, event.cpu), statistics });
        self.had_threads = true;
        self.family.had_threads.set(true);
    }

    #[inline(never)]
    fn sample_rare(&mut self, batch: Batch, event: &Event, context: &mut Context) {
        let id = event.thread;
        let ended = match event.kind {
            sched::WAKING => {
                *self.wakers.slot(id) = batch.payload(event);
                None
            }
            sched::FOUND => {
                self.threads.get_mut(id).zip(batch.payload(event)).and_then(|(watched, found)| {
                    watched.track.found(event.time, event.cpu, found, &self.blind)
                })
            }
            sched::LEAVE => self.leave(id, context.thread(id), batch.payload(event) == Some(true)),
            _ => None,
        };
        if let Some(ended) = ended {
            self.family.emit_unknown(id, ended, event.time, context);
        }
    }

    fn leave(&mut self, id: ThreadId, thread: Thread, exited: bool) -> Option<Ended> {
        self.wakers.take(id);
        let Watched { track, statistics } = self.threads.take(id)?;
        match statistics {
            Some(own) if exited => self.exited.push((thread, own.figures())),
            Some(own) => drop(self.away.insert((thread.pid, thread.tid), (thread, own))),
            None => {}
        }
        Some(track.rest())
    }

    #[inline]
    fn account(
        &mut self,
        event: &Event,
        ended: Ended,
        next_state: State,
        context: &mut Context,
    ) -> Outcome {
        let family = &*self.family;
        let Some(state) = ended.state else {
            let is_missed = ended.unfinished.is_some_and(|state| family.shows(state, ended.cpu));
            family.unfinished.set(family.unfinished.get() + u64::from(is_missed));
            family.emit_unknown(event.thread, ended, event.time, context);
            return Ok(());
        };
        if !family.shows(state, ended.cpu) {
            return Ok(());
        }
        let duration = event.time - ended.start;
        if !family.options.perins {
            self.totals.add(state, duration);
        } else if let Some(watched) = self.threads.get_mut(event.thread) {
            watched.statistics.get_or_insert_default().add(state, duration);
        }

        let is_outlier = duration > family.threshold && state != State::Running;
        let consumed = family.kinds.map(|(stay, _)| stay).filter(|kind| context.is_wanted(*kind));
        if !is_outlier && consumed.is_none() {
            return Ok(());
        }
        let waker = self.wakers.get(event.thread).filter(|_| state != State::Running);
        let waker = waker.copied().unwrap_or_else(Waker::unknown);
        let stay = Stay { start: ended.start, duration, waker, state, next_state, padding: [0; 2] };
        if let Some(kind) = consumed {
            context.emit(kind, event.time, event.thread, ended.cpu, &stay);
        }
        if is_outlier {
            rows::report_outlier(context, context.thread(event.thread), &stay)?;
        }
        Ok(())
    }
}

impl Family {
    #[inline]
    fn shows(&self, state: State, cpu: Cpu) -> bool {
        self.states.contains(state) && self.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }

    fn emit_unknown(&self, thread: ThreadId, ended: Ended, now: Nanos, context: &mut Context) {
        if let Some((_, kind)) = self.kinds.filter(|_| now > ended.start) {
            let unknown = UnknownTime { start: ended.start, duration: now - ended.start };
            context.emit(kind, now, thread, ended.cpu, &unknown);
        }
    }

    /// What is being counted, as in "S or D stay on CPU 0".
    fn subject(&self) -> String {
        let letters: Vec<_> = self.states.iter().map(State::letters).collect();
        let states = if self.states.contains(State::Running) {
            String::new()
        } else {
            letters.join(" or ") + " "
        };
        let cpus = self.cpus.as_ref().map_or(String::new(), |cpus| format!(" on CPU {cpus}"));
        format!("{states}stay{cpus}")
    }
}
