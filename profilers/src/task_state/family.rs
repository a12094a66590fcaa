//! What a `task-state` device has in common with its clones: the settings, and what is said once
//! for them all.

use std::cell::{Cell, RefCell};

use prof_core::report::{Measure, Report};
use prof_core::sched::Waker;
use prof_core::stack::StackNeeds;
use prof_core::summing::Sum;
use prof_core::{
    Batch, Context, Cpu, CpuSet, Error, Event, FieldType, Kind, Nanos, Outcome, Schema, Setup,
    State, StateSet, ThreadId, sched,
};

use super::options::Options;
use super::track::Ended;
use super::wait_rows::{Named, TopStacks};
use super::waits::CompleteWait;
use crate::heat::Heat;
use crate::stacks::{Flame, frames_or_placeholder};
use crate::threshold;
use prof_core::stay::{Stay, UnknownTime, Wait};

#[derive(Default)]
pub(super) struct Family {
    pub(super) options: Options,
    pub(super) states: StateSet,
    pub(super) threshold: Nanos,
    pub(super) takes_stacks: bool,
    pub(super) whole_system: bool,
    /// Whether it feeds another device, and so keeps no statistics.
    pub(super) is_producer: bool,
    /// Whether every stay goes to the totals and nowhere else, as by default.
    pub(super) only_counts: bool,
    pub(super) had_threads: Cell<bool>,
    pub(super) had_stays: Cell<bool>,
    cpus: Option<CpuSet>,
    kinds: Option<Kinds>,
    /// Each of the scheduler's kinds, and ours for it.
    raw: Vec<(Kind, Kind)>,
    flame: RefCell<Option<Flame>>,
    pub(super) heat: RefCell<Heat<State>>,
}

#[derive(Clone, Copy)]
struct Kinds {
    stay: Kind,
    wait: Kind,
    part: Kind,
    sum: Kind,
    /// Only if no stay is left out, so that the two together cover all of a thread's time.
    unknown: Option<Kind>,
}

/// The scheduler's events that `--raw` passes on.
pub(super) fn raw_events() -> [(Kind, Schema); 3] {
    [
        (
            sched::SWITCH_OUT,
            Schema::new(
                "task-state:switch_out",
                &[("state", 0, FieldType::Symbol(State::LETTERS)), sched::Reason::field(1)],
            ),
        ),
        (sched::SWITCH_IN, Schema::new("task-state:switch_in", &[])),
        (sched::WAKEUP, Schema::new("task-state:wakeup", &[])),
    ]
}

impl Family {
    pub(super) fn before_init(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    pub(super) fn init(options: Options, setup: &mut Setup) -> Result<Self, Error> {
        use sched::*;
        let states = options.states();
        let takes_stacks = options.stacks.wanted();
        let wanted = [
            (true, &[ENTER, LEAVE, FOUND, SWITCH_OUT, WAKEUP, THROTTLED, SUMMED][..]),
            (states.contains(State::Running), &[SWITCH_IN]),
            (options.shows_wakers(), &[WAKING]),
            (options.followed, &[FOLLOWED]),
            (takes_stacks, &[LEAVING_STACK, RESUMING_STACK, WAKER_STACK]),
        ];
        wanted
            .iter()
            .filter(|group| group.0)
            .flat_map(|group| group.1)
            .for_each(|kind| setup.want(*kind));
        threshold::note_if_bare(options.than, setup);
        let for_sources = [
            (options.raw, "--raw"),
            (options.wakers, "--wakers"),
            (options.every_cpu, "--every-cpu"),
            (options.followed, "--followed"),
            (options.sample_stacks, "--sample-stacks"),
        ];
        if let Some((_, option)) =
            for_sources.iter().find(|(is_set, _)| *is_set && !setup.is_producer())
        {
            return Err(Error::new(format!(
                "{option} only applies when task-state feeds another profiler, as in: prof trace -e task-state/{option}/"
            )));
        }
        let has_every_thread = options.filter.is_none() || options.shares_filter;
        let is_complete = states == StateSet::ALL && options.than.is_none() && has_every_thread;
        let kinds = Kinds {
            stay: setup
                .emits_if(!options.raw && !takes_stacks, Stay::schema(options.shows_wakers()))?,
            wait: setup
                .emits_if(!options.raw && takes_stacks, Wait::schema(options.shows_wakers()))?,
            part: setup.emits_if(false, Stay::part_schema(options.shows_wakers()))?,
            sum: setup.emits_if(false, Sum::schema(Sum::NAME))?,
            unknown: is_complete
                .then(|| setup.emits_if(false, UnknownTime::schema()))
                .transpose()?,
        };
        let raw =
            raw_events().map(|(from, schema)| Ok((from, setup.emits_if(options.raw, schema)?)));
        let raw = raw.into_iter().collect::<Result<_, Error>>()?;
        Ok(Self {
            states,
            threshold: options.threshold(),
            takes_stacks,
            whole_system: setup.whole_system(),
            is_producer: setup.is_producer(),
            only_counts: states == StateSet::ALL
                && options.threshold() == Nanos::NEVER
                && !options.perins
                && !options.heatmap.is_given()
                && !setup.is_producer()
                && setup.cpus().is_none(),
            cpus: setup.cpus().cloned().filter(|_| !options.every_cpu),
            kinds: Some(kinds),
            raw,
            flame: Flame::plan(&options.stacks, Measure::Waiting, setup).into(),
            heat: Heat::plan(&options.heatmap, setup).into(),
            ..Self::before_init(options)
        })
    }

    #[inline]
    pub(super) fn shows(&self, state: State, cpu: Cpu) -> bool {
        self.states.contains(state) && self.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }

    /// Whether a stay is printed, or has its stack counted.
    #[inline]
    pub(super) fn is_long_wait(&self, state: State, start: Nanos, end: Nanos) -> bool {
        end - start > self.threshold
            && state != State::Running
            && (!self.options.sample_stacks || StackNeeds::spans_tick(start, end))
    }

    /// The kind of [`Stay`] events, if any device consumes them.
    #[inline]
    pub(super) fn consumed_stays(&self, context: &Context) -> Option<Kind> {
        self.kinds.map(|kinds| kinds.stay).filter(|kind| context.is_wanted(*kind))
    }

    pub(super) fn forward_raw(&self, batch: Batch, context: &mut Context) {
        if self.raw.iter().any(|(_, own)| context.is_wanted(*own)) {
            for event in batch.events() {
                if let Some((_, own)) = self.raw.iter().find(|(from, _)| *from == event.kind) {
                    context.emit_like(event, *own, batch.bytes(event));
                }
            }
        }
    }

    pub(super) fn forward_sum(&self, batch: Batch, event: &Event, context: &mut Context) {
        self.kinds.inspect(|kinds| context.emit_like(event, kinds.sum, batch.bytes(event)));
    }

    /// Takes time that is no whole stay.
    pub(super) fn unknown(
        &self,
        thread: ThreadId,
        ended: Ended,
        now: Nanos,
        context: &mut Context,
    ) {
        if let Some(kind) = self.kinds.and_then(|kinds| kinds.unknown).filter(|_| now > ended.start)
        {
            let unknown = UnknownTime { start: ended.start, duration: now - ended.start };
            context.emit(kind, now, thread, ended.cpu, &unknown);
        }
    }

    /// Takes time whose state may be known, though it is no whole stay.
    pub(super) fn part(
        &self,
        thread: ThreadId,
        ended: Ended,
        now: Nanos,
        next: Option<(State, Waker)>,
        context: &mut Context,
    ) {
        let state = ended.part.filter(|state| self.shows(*state, ended.cpu) && now > ended.start);
        if let Some((kinds, state)) = self.kinds.zip(state) {
            let (next_state, waker) = next.unwrap_or((state, Waker::unknown()));
            let mut part = Stay::new(state, ended.start, now - ended.start, next_state, waker);
            part.reason = ended.reason;
            context.emit(kinds.part, now, thread, ended.cpu, &part);
        }
    }

    /// Takes a wait that passed the threshold.
    pub(super) fn wait(
        &self,
        wait: CompleteWait,
        now: Nanos,
        top: &mut TopStacks,
        context: &mut Context,
    ) -> Outcome {
        let CompleteWait { thread, cpu, stay, at_least, stack, waker_stack } = wait;
        if let Some(kinds) = self.kinds.filter(|_| self.is_producer) {
            let wait =
                Wait { stay, stack: context.share(stack), waker_stack: context.share(waker_stack) };
            context.emit(kinds.wait, now, thread, cpu, &wait);
            return Ok(());
        }
        let named = Named {
            thread: context.thread(thread),
            stay,
            frames: self.takes_stacks.then(|| frames_or_placeholder(stack.as_ref(), context)),
            waker_frames: waker_stack
                .map(|stack| context.frames(&stack))
                .filter(|frames| !frames.is_empty()),
        };
        if at_least {
            return named.report_outlier(now, true, context);
        }
        top.add(&named);
        if let Some(flame) = &mut *self.flame.borrow_mut() {
            named.add_to(flame, self.options.flame_wakers);
        }
        self.options.than.map_or(Ok(()), |_| named.report_outlier(now, false, context))
    }

    /// Says what is left to say once the last device is closing.
    pub(super) fn finish(&self, context: &mut Context) {
        if self.had_threads.get() && !self.had_stays.get() && !self.is_producer {
            let subject = self.subject();
            context.report(Report::Note(format!(
                "no {subject} began and ended during the run: the threads in scope had none, \
                 or were in the same one throughout"
            )));
        }
        Flame::finish(self.flame.take(), context);
        self.heat.borrow_mut().finish(|state| format!("stays in {}", state.letters()), context);
    }

    /// What is being counted, as in "S or D stay on CPU 0".
    pub(super) fn subject(&self) -> String {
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
