//! `task-state`: how long threads stay in each scheduling state.
//!
//! A profiler that needs to know what a thread was doing consumes its [`Stay`] or [`Wait`] events.
//! Its state machine is the reference for the only other one, with which the `bpf` backend counts.

mod counted;
mod family;
mod memory;
mod options;
mod rows;
mod track;
mod unknown;
mod wait_rows;
mod waits;
mod window;

use std::collections::BTreeMap;
use std::rc::Rc;

use prof_core::counting::{Counted, Request};
use prof_core::identity::{Identities, Identity, Serial};
use prof_core::sched::{self, Left, Waker};
use prof_core::stay::{Stay, UnknownTime, Wait};
use prof_core::summing::Allowance;
use prof_core::{
    Batch, Context, Device, Event, Filter, Gap, GapCause, Nanos, Outcome, PerThread, Schema, Setup,
    State, Thread, ThreadId, Window,
};

use counted::Lengths;
use family::Family;
use options::Options;
use rows::{Figures, Statistics};
use track::{Ended, GapEnds, Track};
use unknown::UnknownTimeSums;
use wait_rows::TopStacks;
use waits::Waits;

prof_core::register_profiler!("task-state", Options => TaskState, Stay::schema(true), Wait::schema(true), Stay::part_schema(true), UnknownTime::schema(), raw(0), raw(1), raw(2));

/// The tracks of this many stay in the processor's cache.
const CACHED_THREADS: usize = 4_096;

fn raw(index: usize) -> Schema {
    family::raw_events()[index].1.clone()
}

#[derive(Default)]
struct TaskState {
    family: Rc<Family>,
    blind: GapEnds,
    threads: PerThread<Watched>,
    identities: Identities,
    tally: UnknownTimeSums,
    waits: Waits,
    totals: Statistics,
    /// In place of those, if the source counts.
    counted: Option<Box<Lengths>>,
    top_stacks: TopStacks,
    /// With `--perins`: the threads that exited in this window.
    exited: Vec<(Thread, Figures)>,
    /// With `--perins`: the threads that left the scope in this window, and may come back.
    away: BTreeMap<Serial, (Thread, Box<Statistics>)>,
    /// How many threads have ever entered.
    entered: usize,
    /// With `--perins`: how many more stays are added before threads' statistics are shrunk.
    until_shrinking: usize,
    window_start: Nanos,
}

/// Aligned so as to lie in one cache line.
#[repr(align(32))]
struct Watched {
    track: Track,
    statistics: Option<Box<Statistics>>,
}

impl From<Options> for TaskState {
    fn from(options: Options) -> Self {
        Self { family: Rc::new(Family::before_init(options)), ..Self::default() }
    }
}

impl Device for TaskState {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.family = Rc::new(Family::init(self.family.options.clone(), setup)?);
        Ok(())
    }

    fn filter(&self) -> Filter {
        let options = &self.family.options;
        let mut filter = Filter::default();
        filter.names = options.filter.clone();
        filter.switch_outs = options.switch_outs();
        filter.every_cpu = true;
        filter.reasons = !options.no_reasons && (self.family.is_producer || options.than.is_some());
        filter.stacks = options.stack_needs();
        let request = Request { lengths: !self.family.is_producer, ..Request::default() };
        filter.counting = options.needs_only_totals().then_some(request);
        // Its consumers have their own say.
        filter.summing = self.family.is_producer.then_some(Allowance::ANY);
        filter
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        self.window_start = context.now();
        // A clone may have closed by the time that another meets a loss.
        self.tally.is_reported = self.family.options.per_process;
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        if batch.events().first().and_then(|first| Counted::of(batch, first))
            == Some(Counted::Begun)
        {
            self.counted = Some(Box::default());
        }
        if self.counted.is_some() {
            self.sample_counted(batch, context);
            return Ok(());
        }
        if self.family.options.perins {
            self.bound_memory(batch, context);
        }
        self.family.forward_raw(batch, context);
        let follows_waits = self.family.threshold != Nanos::NEVER || self.family.options.wakers;
        let only_counts = self.family.only_counts;
        // With many threads each is a cache miss. Here those overlap, and below they could not.
        if self.entered > CACHED_THREADS {
            let known =
                batch.events().iter().filter(|event| self.threads.get(event.thread).is_some());
            std::hint::black_box(known.count());
        }
        for event in batch.events() {
            let Event { time, cpu, thread, .. } = *event;
            let Some(Watched { track, .. }) = self.threads.get_mut(thread) else {
                self.enter(batch, event, context);
                continue;
            };
            let (ended, next_state) = match event.kind {
                sched::SWITCH_IN => (Some(track.switch_in(time, cpu, &self.blind)), State::Running),
                sched::SWITCH_OUT => {
                    let Some(left) = batch.payload::<Left>(event) else { continue };
                    (Some(track.switch_out(time, cpu, left, &self.blind)), left.state)
                }
                sched::WAKEUP => (track.wakeup(time, &self.blind), State::RunDelay),
                _ => {
                    self.sample_rare(batch, event, context)?;
                    continue;
                }
            };
            match ended {
                Some(Ended { state: Some(state), start, .. }) if only_counts => {
                    self.totals.add(state, time - start)
                }
                Some(ended) => self.account(event, ended, next_state, context),
                None => {}
            }
            if follows_waits {
                match event.kind {
                    sched::SWITCH_OUT => self.waits.switched_out(thread, time),
                    sched::WAKEUP if ended.is_none() => self.waits.forget_waker(thread),
                    sched::WAKEUP if self.family.states.contains(State::RunDelay) => {}
                    _ => self.waits.finished_waiting(thread),
                }
                self.report_waits(time, context)?;
            }
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, context: &mut Context) -> Outcome {
        if self.counted.is_none() {
            self.blind.add(gap);
        }
        self.tally.is_reported |= gap.cause != GapCause::Stopped;
        if gap.cause.hides_threads() {
            self.waits.release_all();
        }
        self.report_waits(context.now(), context)
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        self.end_window(window, context)?;
        if self.counted.is_some() {
            self.forget_open_stays();
        }
        Ok(())
    }

    fn fork(&mut self, _: &Thread) -> Option<Box<dyn Device>> {
        let clone =
            || Self { family: self.family.clone(), blind: self.blind.clone(), ..Self::default() };
        self.family.options.per_process.then(|| Box::new(clone()) as Box<dyn Device>)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        for (id, watched) in self.threads.iter_mut() {
            self.family.unknown(id, watched.track.rest(&self.blind), context.now(), context);
        }
        self.waits.release_all();
        self.report_waits(context.now(), context)?;
        if Rc::strong_count(&self.family) == 1 && context.has_run() {
            self.family.finish(context);
        }
        Ok(())
    }
}

impl TaskState {
    #[cold]
    fn enter(&mut self, batch: Batch, event: &Event, context: &Context) {
        self.identities.see(batch, event);
        self.tally.change_threads(event.time, 1);
        let thread = self.identities.of(event.thread, context);
        let statistics = self.away.remove(&thread.serial).map(|(_, own)| own);
        *self.threads.slot(event.thread) =
            Some(Watched { track: Track::new(event.time, event.cpu), statistics });
        self.entered += 1;
        self.family.had_threads.set(true);
    }

    #[inline(never)]
    fn sample_rare(&mut self, batch: Batch, event: &Event, context: &mut Context) -> Outcome {
        let Event { time, cpu, thread: id, .. } = *event;
        let stack = || context.stack(batch.payload(event)?);
        let mut ended = None;
        match event.kind {
            sched::WAKING => self.waits.set_waker(id, batch.payload(event)),
            sched::WAKER_STACK => self.waits.set_waker_stack(id, stack()),
            sched::LEAVING_STACK => self.waits.set_leaving_stack(id, time, stack()),
            sched::RESUMING_STACK => self.waits.release(id, stack()),
            sched::THROTTLED => {
                self.threads.get_mut(id).into_iter().for_each(|one| one.track.throttled())
            }
            sched::FOUND => {
                let found = self.threads.get_mut(id).zip(batch.payload(event));
                ended = found.and_then(|(watched, found)| {
                    watched.track.found(time, cpu, found, &self.blind)
                });
            }
            sched::SUMMED => {
                if let Some((watched, sum)) = self.threads.get_mut(id).zip(batch.payload(event)) {
                    let before = watched.track.sum(time, cpu, sum, &self.blind);
                    self.family.part(id, before, time, None, context);
                    self.family.unknown(id, before, time, context);
                    self.family.forward_sum(batch, event, context);
                    self.waits.forget_waker(id);
                    self.waits.switched_out(id, time);
                }
            }
            sched::LEAVE => {
                self.tally.change_threads(time, -1);
                let thread = self.identities.of(id, context);
                ended = self.leave(id, thread, batch.payload(event) == Some(true))
            }
            _ => {}
        }
        if let Some(ended) = ended {
            self.family.part(id, ended, time, None, context);
            self.unknown(id, ended, time, context);
        }
        self.report_waits(time, context)
    }

    fn leave(&mut self, id: ThreadId, thread: Identity, exited: bool) -> Option<Ended> {
        self.waits.remove(id);
        let Watched { track, statistics } = self.threads.take(id)?;
        match statistics {
            Some(own) if exited => self.exited.push((*thread, own.figures())),
            Some(own) => drop(self.away.insert(thread.serial, (*thread, own))),
            None => {}
        }
        Some(track.rest(&self.blind))
    }

    #[inline]
    fn account(&mut self, event: &Event, ended: Ended, next_state: State, context: &mut Context) {
        let family = &*self.family;
        let Some(state) = ended.state else {
            return self.account_rare(event, ended, next_state, context);
        };
        if !family.shows(state, ended.cpu) {
            return;
        }
        let duration = event.time - ended.start;
        match (family.is_producer, family.options.perins) {
            (true, _) => {}
            (false, false) => self.totals.add(state, duration),
            (false, true) => {
                if let Some(watched) = self.threads.get_mut(event.thread) {
                    watched.statistics.get_or_insert_default().add(state, duration);
                }
            }
        }

        if family.options.heatmap.is_given() {
            family.heat.borrow_mut().add(state, event.time, duration.0);
        }
        let is_long_wait = family.is_long_wait(state, ended.start, event.time);
        let consumed = family
            .consumed_stays(context)
            .filter(|_| is_long_wait || family.options.than.is_none());
        if !is_long_wait && consumed.is_none() {
            return;
        }
        let has_waker = family.options.shows_wakers() && state != State::Running;
        let waker = if has_waker { self.waits.waker(event.thread) } else { Waker::unknown() };
        let mut stay = Stay::new(state, ended.start, duration, next_state, waker);
        stay.reason = ended.reason;
        if let Some(kind) = consumed {
            context.emit(kind, event.time, event.thread, ended.cpu, &stay);
        }
        if is_long_wait {
            self.waits.join(event.thread, ended.cpu, stay, false, family.takes_stacks);
        }
    }

    #[cold]
    fn account_rare(
        &mut self,
        event: &Event,
        ended: Ended,
        next_state: State,
        context: &mut Context,
    ) {
        let (family, waker, duration) =
            (&self.family, self.waits.waker(event.thread), event.time - ended.start);
        let takes_parts = if family.is_producer {
            family.options.sample_stacks
        } else {
            family.options.than.is_some()
        };
        let is_long =
            |state: &State| takes_parts && family.is_long_wait(*state, ended.start, event.time);
        if let Some(state) =
            ended.part.filter(is_long).filter(|state| family.shows(*state, ended.cpu))
        {
            let mut stay = Stay::new(state, ended.start, duration, next_state, waker);
            stay.reason = ended.reason;
            self.waits.join(event.thread, ended.cpu, stay, true, family.takes_stacks);
        }
        let next = Some((next_state, waker));
        self.family.part(event.thread, ended, event.time, next, context);
        self.unknown(event.thread, ended, event.time, context);
    }

    /// Takes time that is no whole stay.
    fn unknown(&mut self, id: ThreadId, ended: Ended, now: Nanos, context: &mut Context) {
        let time = now - ended.start.max(self.window_start);
        if let Some(state) = ended.unfinished.filter(|state| self.family.shows(*state, ended.cpu)) {
            self.tally.add_unfinished(context.thread(id), state, time);
        } else if self.blind.hides(&ended) {
            self.tally.add_unknown(time);
        }
        self.family.unknown(id, ended, now, context);
    }

    #[inline]
    fn report_waits(&mut self, now: Nanos, context: &mut Context) -> Outcome {
        if self.waits.joined.is_empty() {
            return Ok(());
        }
        self.report_joined(now, context)
    }

    #[inline(never)]
    fn report_joined(&mut self, now: Nanos, context: &mut Context) -> Outcome {
        self.waits
            .joined
            .drain(..)
            .try_for_each(|wait| self.family.wait(wait, now, &mut self.top_stacks, context))
    }
}
