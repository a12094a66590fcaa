//! Feeds the engine from a source, and calls the sinks and controllers on the way.

mod child;
mod grace_period;
pub(crate) mod live;
pub(crate) mod replay;

use anyhow::Result;
use prof_core::report::{Column, Output, Report, Row, RowType};
use prof_core::source::{EngineView, Origin, Record, RecordObserver};
use prof_core::{Counters, Engine, Nanos, Plan};
use prof_sources::Header;
use serde_json::json;

use crate::controller::{self, Controller};
use crate::sink::{End, Sinks, Start};

static PROBE_COST: RowType = RowType::sentence(
    "probe_cost",
    &[
        Column::duration("cost_ns").titled("the probes add about "),
        Column::literal(" to each call, as measured on a function of prof's own"),
    ],
);

/// How a run went.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The engine's counters. `failures` counts the devices that an error closed.
    pub counters: Counters,
    /// A launched command's exit status, as a shell would give it. It is absent if the command was
    /// ended because the run was over, or is still running.
    pub command_status: Option<u8>,
}

/// What a live run and a replay have in common.
pub(crate) struct Driver<'a> {
    pub(crate) engine: Engine<Sinks<'a>>,
    pub(crate) plan: Plan,
    pub(crate) controllers: Vec<Box<dyn Controller + 'a>>,
    pub(crate) verbose: bool,
    /// Present if the source must be told of a window's end: whether a controller has asked for one.
    pub(crate) wants_window_end: Option<bool>,
}

impl Driver<'_> {
    fn note(&mut self, text: impl Into<String>) {
        self.engine.output().note(text);
    }

    fn start(&mut self, header: &Header, time: Nanos) -> Result<()> {
        log::debug!("starting at {} ns, on the source {:?}", time.0, header.backend);
        self.engine.start(time, header.coverage());
        let (needs, observers, notes) = (self.engine.needs(), Vec::new(), Vec::new());
        let mut start = Start { header, plan: &self.plan, needs, time, observers, notes };
        let started =
            self.engine.output().all.iter_mut().try_for_each(|sink| sink.start(&mut start));
        let Start { mut observers, notes, .. } = start;
        notes.into_iter().for_each(|text| self.note(text));
        // A single observer is spared a second indirect call for each record.
        if observers.len() > 1 {
            self.engine.observe_records(Box::new(Observers(observers)));
        } else if let Some(observer) = observers.pop() {
            self.engine.observe_records(observer);
        }
        started
    }

    /// Flushes the sinks, and returns whether there is a reason to read on.
    fn goes_on(&mut self) -> bool {
        !self.engine.is_finished() && self.engine.output().flush()
    }

    /// Returns whether a controller wants a census.
    fn after_round(&mut self, progress: Option<(u64, Option<u64>)>) -> Result<bool> {
        log::trace!("a round has reached {} ns: {:?}", self.engine.now().0, self.engine.counters());
        self.controllers.iter_mut().try_fold(false, |wants_census, one| {
            let later = self.wants_window_end.as_mut();
            Ok(controller::call(one.as_mut(), &mut self.engine, progress, later)? | wants_census)
        })
    }

    /// Ends a run that has started, however feeding it went.
    fn finish(&mut self, header: &Header, fed: Result<()>) -> Result<Counters> {
        self.engine.finish();
        let reported = self.report_probe_cost(header);
        let (counters, time) = (self.engine.counters(), self.engine.now());
        log::debug!("finished at {} ns", time.0);
        let sinks = self.engine.output();
        let mut outcome = fed.and(reported).and(sinks.failure.take().map_or(Ok(()), Err));
        let (has_failed, is_cut_short) = (outcome.is_err(), sinks.has_closed);
        let mut end = End { header, counters, time, has_failed, is_cut_short, notes: Vec::new() };
        for sink in &mut sinks.all {
            outcome = outcome.and(sink.finish(&mut end));
        }
        end.notes.into_iter().for_each(|text| sinks.note(text));
        if self.verbose {
            self.show_counters();
        }
        outcome.map(|()| counters)
    }

    fn report_probe_cost(&mut self, header: &Header) -> Result<()> {
        let subscriptions = self.engine.needs().subscriptions;
        let has_probes = subscriptions.iter().any(|one| matches!(one.origin, Origin::Site { .. }));
        if let Some(cost) = header.probe_cost_ns.filter(|_| has_probes) {
            let row = Row::of(&PROBE_COST, &json!({ "cost_ns": cost }))?;
            self.engine.output().report(Report::Row(row));
        }
        Ok(())
    }

    fn show_counters(&mut self) {
        let Counters {
            events,
            lost,
            late,
            gaps,
            rounds,
            held,
            threads,
            threads_in_scope,
            devices,
            ..
        } = self.engine.counters();
        self.note(format!(
            "events={events} lost={lost} late={late} gaps={gaps} rounds={rounds} held={held} \
             threads={threads} in_scope={threads_in_scope} devices={devices}"
        ));
    }
}

struct Observers(Vec<Box<dyn RecordObserver>>);

impl RecordObserver for Observers {
    fn saw(&mut self, record: &Record, was_of_use: bool, engine: &mut dyn EngineView) {
        self.0.iter_mut().for_each(|observer| observer.saw(record, was_of_use, engine));
    }
}
