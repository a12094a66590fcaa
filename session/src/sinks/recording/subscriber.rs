//! The root behind a recording.

use std::cell::Cell;
use std::rc::Rc;

use prof_core::select::{EventList, Selection};
use prof_core::stay::{Stay, StayRequest};
use prof_core::summing::Allowance;
use prof_core::{
    Batch, Context, Device, Error, Filter, Follow, Kind, Outcome, Producer, Producers, Setup,
    State, sched,
};
use prof_sources::internal::Available;
use prof_sources::{Header, Input};

use super::options::{LongWait, RecordingOptions};

const WHY: &str = "why";
const FOLLOWERS: [&str; 3] = [WHY, "requests", "prof-breakdown"];

/// Asks for all that is to be recorded, and watches for long waits.
pub(super) struct Subscriber {
    options: RecordingOptions,
    long_wait: Rc<Cell<Option<Stay>>>,
    stay: Option<Kind>,
    /// What the source has, if it is a file.
    file: Option<(Header, Vec<Available>)>,
    /// Whether the recording may have only the sums of short stays.
    pub(super) takes_sums: bool,
}

impl Subscriber {
    pub(super) fn new(
        options: RecordingOptions,
        file: Option<&Input>,
        long_wait: Rc<Cell<Option<Stay>>>,
    ) -> Self {
        let file = file.map(|file| (file.header().clone(), file.events().into()));
        Self { options, long_wait, stay: None, file, takes_sums: false }
    }

    fn trigger(&self) -> Option<StayRequest> {
        let LongWait { states, than } = self.options.dump_after?;
        Some(StayRequest::default().in_states(states).longer_than(than))
    }
}

impl Device for Subscriber {
    fn producers(&self) -> Result<Producers, Error> {
        let mut producers =
            EventList::producers(&self.options.events, self.options.stacks_over.is_some());
        let goroutines = self.options.goroutines;
        if let Some(follow) = self.options.follow.or(goroutines.then_some(Follow::States)) {
            let is_why = |producer: &Producer| producer.profiler == WHY;
            let follows = |producer: &Producer| FOLLOWERS.contains(&&*producer.profiler);
            if !producers.iter().any(|one| if goroutines { is_why(one) } else { follows(one) }) {
                producers.push(Producer::new(WHY, []));
            }
            for producer in producers.iter_mut().filter(|producer| follows(producer)) {
                producer.options.push(format!("--follow={}", follow.name()));
                producer
                    .options
                    .extend((goroutines && is_why(producer)).then(|| "--goroutines".into()));
            }
        }
        // Even with no trigger, the state machine reports how much time a loss has made unknown.
        producers
            .push(self.trigger().unwrap_or_else(|| StayRequest::default().on_every_cpu()).into());
        Ok(producers)
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        Selection::subscribe_to_kernel(
            &self.options.events,
            self.options.stacks_over.is_some(),
            setup,
        )?;
        // Another tool's events would double the scheduler's, so they are kept only if named.
        let kept = self
            .file
            .iter()
            .filter(|(header, _)| header.is_recording())
            .flat_map(|(_, events)| events);
        for event in kept {
            for (kind, _) in setup.find(&event.origin)? {
                setup.want_narrowed(kind, event.filter.clone(), event.with_stack);
            }
        }
        // A copy of a recording keeps the threads that it followed.
        if self.file.as_ref().is_some_and(|(header, _)| header.has_followed_threads) {
            setup.want(sched::FOLLOWED);
        }
        let last_stay = setup.offered().filter(|offer| offer.schema.name == Stay::NAME).last();
        self.stay = self.trigger().and(last_stay).map(|offer| offer.kind);
        let scheduler =
            [sched::SWITCH_IN, sched::SWITCH_OUT, sched::WAKEUP, sched::WAKING, sched::SUMMED];
        scheduler.into_iter().chain(self.stay).for_each(|kind| setup.want(kind));
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        (filter.every_cpu, filter.reasons) = (true, true);
        filter.summing = self.takes_sums.then_some(Allowance::ANY);
        filter.stacks =
            self.file.as_ref().map_or(self.options.stack_needs(), |(header, _)| header.stacks());
        filter
    }

    fn sample(&mut self, batch: Batch, _: &mut Context) -> Outcome {
        let stays = batch.events().iter().filter(|event| Some(event.kind) == self.stay);
        let mut stays = stays.filter_map(|event| batch.payload::<Stay>(event));
        // An idle kernel thread is waiting for nothing.
        if let Some(stay) = stays.rfind(|stay| !matches!(stay.state, State::Idle | State::Parked)) {
            self.long_wait.set(Some(stay));
        }
        Ok(())
    }
}
