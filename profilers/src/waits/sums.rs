//! Takes the sums of a busy thread's short waits, and finds a sampled wait to stand for each.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::num::NonZero;

use prof_core::identity::Identity;
use prof_core::sched::Reason;
use prof_core::stack::StackNeeds;
use prof_core::summing::{Pace, Sum};
use prof_core::{Event, Nanos, State, Window};
use rustc_hash::FxBuildHasher;

use super::pending::PendingWait;
use super::timeline::{Ending, PastStay};

/// How many sums a thread holds back until a wait of their sort is sampled.
const MAX_HELD: usize = 256;
/// A sum goes by one of this many samples, from about this long before it.
const MAX_RECENT: usize = 16;
const MAX_AGE: Nanos = Nanos::millis(100);
/// Ticks start at multiples of this power of two.
const TICK_BITS: u32 = StackNeeds::TICK.0.ilog2();

/// What a stay in a thread's history stands for, if it is a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summed {
    pub(super) count: u32,
    /// How many of the shortest ticks before it its sample was taken, plus one.
    sample_age: Option<NonZero<u32>>,
}

impl Summed {
    /// The moment at which its sample was taken, if there was one before it.
    pub(super) fn sample(self, start: Nanos) -> Option<Nanos> {
        let age = u64::from(self.sample_age?.get() - 1);
        Some(Nanos(((start.0 >> TICK_BITS) - age) << TICK_BITS))
    }
}

/// Whether to let a sample stand for summed stays. The longer a stay, the less likely it is to be
/// summed, so this draws lots by `time`.
pub(super) fn is_like_summed(time: Nanos, length: Nanos, pace: Pace) -> bool {
    FxBuildHasher.hash_one(time) % pace.summed_under().0 >= length.0
}

/// The moments at which one sort of a thread's short waits was lately sampled.
struct Recent {
    sort: (State, Reason),
    moments: VecDeque<Nanos>,
    /// Whether the latest has yet to stand for a sum.
    is_fresh: bool,
}

#[derive(Default)]
pub(super) struct Samples(Vec<Recent>);

impl Samples {
    pub(super) fn latest(&self, state: State, reason: Reason) -> Option<Nanos> {
        self.0.iter().find(|recent| recent.sort == (state, reason))?.moments.back().copied()
    }

    /// Takes a wait that has crossed into the tick that starts at `moment`.
    pub(super) fn offer(&mut self, past: &PastStay, moment: Nanos, pace: Pace) {
        let (sort, length) = ((past.state, past.reason), past.end - past.start);
        match self.0.iter_mut().find(|recent| recent.sort == sort) {
            _ if length >= pace.summed_under() => {}
            Some(_) if !is_like_summed(past.start, length, pace) => {}
            Some(Recent { moments, is_fresh, .. }) => {
                while moments.len() >= MAX_RECENT
                    || moments.front().is_some_and(|first| *first + MAX_AGE < moment)
                {
                    moments.pop_front();
                }
                moments.push_back(moment);
                *is_fresh = true;
            }
            None => self.0.push(Recent { sort, moments: [moment].into(), is_fresh: true }),
        }
    }

    /// Always taking the latest would favour whatever a periodic thread does before a lull in samples.
    fn choose(&mut self, sum: Sum, now: Nanos) -> Option<Nanos> {
        let recent = self.0.iter_mut().find(|recent| recent.sort == (sum.state, sum.reason))?;
        let Recent { moments, is_fresh, .. } = recent;
        let lot = if std::mem::take(is_fresh) { 0 } else { FxBuildHasher.hash_one(now) as usize };
        moments.iter().rev().nth(lot % moments.len()).copied()
    }

    /// The stay that stands for a sum in the thread's history.
    pub(super) fn stay_of(&mut self, event: &Event, sum: Sum) -> PastStay {
        let age = |moment: Nanos| {
            let ticks = (event.time.0 >> TICK_BITS).checked_sub(moment.0 >> TICK_BITS)?;
            NonZero::new(u32::try_from(ticks + 1).ok()?)
        };
        let sample_age = self.choose(sum, event.time).and_then(age);
        let span = Window { start: event.time, end: event.time + Nanos(sum.length.into()) };
        let ending = Ending::Summed(Summed { count: sum.count, sample_age });
        PastStay::new(span, sum.state, sum.reason, event.cpu, ending)
    }
}

/// A thread's sums that have yet to be charged.
#[derive(Default)]
pub(super) struct Sums {
    /// The one that the run's time has reached, and its thread.
    pub(super) current: Option<(Identity, PastStay)>,
    held: Vec<PendingWait>,
}

impl Sums {
    /// Takes as much of the current one as lies before `now`, with its share of the count.
    pub(super) fn take_until(&mut self, now: Nanos) -> Option<(Identity, PastStay)> {
        let (thread, whole) = self.current.take()?;
        let Ending::Summed(summed) = whole.ending else { return None };
        if now >= whole.end {
            return Some((thread, whole));
        }
        let cut = now.max(whole.start);
        let count = u64::from(summed.count) * (cut - whole.start).0 / (whole.end - whole.start).0;
        // A later part is in the same tick, but not always in the same shortest one.
        let later = (cut.0 >> TICK_BITS) - (whole.start.0 >> TICK_BITS);
        let sample_age = summed.sample_age.map(|age| age.saturating_add(later as u32));
        let rest = Ending::Summed(Summed { count: summed.count - count as u32, sample_age });
        self.current = Some((thread, PastStay { start: cut, ending: rest, ..whole }));
        let first = Ending::Summed(Summed { count: count as u32, ..summed });
        Some((thread, PastStay { end: cut, ending: first, ..whole }))
    }

    /// Returns those of its sort once that has a sample, and all if they can wait no longer.
    pub(super) fn add(
        &mut self,
        wait: PendingWait,
        samples: &Samples,
    ) -> impl Iterator<Item = PendingWait> + use<'_> {
        let sort = (wait.past.state, wait.past.reason);
        self.held.push(wait);
        let (is_full, has_sample) =
            (self.held.len() >= MAX_HELD, samples.latest(sort.0, sort.1).is_some());
        let first = if has_sample || is_full { 0 } else { self.held.len() };
        self.held
            .extract_if(first.., move |one| is_full || (one.past.state, one.past.reason) == sort)
    }

    pub(super) fn give_up(&mut self, give: impl FnMut(PendingWait)) {
        self.held.drain(..).for_each(give);
    }
}
