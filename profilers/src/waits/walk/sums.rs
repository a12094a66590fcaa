//! Charges summed time to the chain that a sampled wait of its sort had at one moment.

use prof_core::sched::OccupantKind;
use prof_core::{Nanos, Window};

use super::budget::any_moment;
use super::{StandIn, Walk};
use crate::waits::chains::NodeId;
use crate::waits::cpus::Occupancy;
use crate::waits::deferred::Lot;
use crate::waits::pending::PendingWait;
use crate::waits::sums::is_like_summed;
use crate::waits::timeline::{PastStay, Timeline};

impl Walk<'_> {
    /// Charges some of a thread's short waits, or of its namesakes' too, by one moment.
    pub(in crate::waits) fn charge_lot(&mut self, lot: &Lot) {
        let PendingWait { thread, timeline, from, ref past, .. } = lot.sample;
        self.chains.next_waits(past.start, lot.count);
        let at = any_moment(Window { start: from, end: past.end });
        (self.stand_in, self.is_estimating) =
            (Some(StandIn { weight: lot.total, extent: lot.span }), true);
        let Some(own) = self.history.get(timeline).filter(|_| past.is_sum()) else {
            return self.charge_current(thread, past, at);
        };
        self.in_place_of(own, past, at, |walk, sample, at| {
            // Whether the waits of two threads overlap shows only at the moments that are sampled.
            if !sample.is_sum() && lot.total == past.end - from {
                let extent =
                    Window { start: own.entered.max(at.start - walk.pace.tick()), end: at.start };
                walk.stand_in = Some(StandIn { weight: lot.total, extent });
            }
            walk.charge_current(thread, sample, at)
        });
    }

    /// Has `charge` take the sample of a sum, for `span` of that. With no sample it takes the sum.
    pub(super) fn in_place_of(
        &mut self,
        own: &Timeline,
        sum: &PastStay,
        span: Window,
        charge: impl FnOnce(&mut Self, &PastStay, Window),
    ) {
        let before = (self.stand_in, std::mem::replace(&mut self.is_estimating, true));
        match own.sample_of(sum) {
            Some((sample, moment)) => {
                self.stand_in =
                    Some(StandIn { weight: self.weight(span), extent: self.extent(span) });
                charge(self, sample, Window { start: moment, end: moment + Nanos(1) });
            }
            None => charge(self, sum, span),
        }
        (self.stand_in, self.is_estimating) = before;
    }

    /// Who stands for those that had the CPU in a `part` of a run delay, whose switches were summed.
    pub(super) fn likely_occupant(
        &self,
        node: NodeId,
        past: &PastStay,
        part: Window,
    ) -> Option<Occupancy> {
        let (before, waiter) =
            (self.pace.tick_of(part.start), self.chains.node(node).latest_member);
        let candidates = [before, before + self.pace.tick()].into_iter().filter_map(|moment| {
            let (length, turn) = self.cpus.turn_at(past.cpu, moment)?;
            let is_outside = !(past.start..past.end).contains(&moment);
            let could_be = matches!(turn, Occupancy::Of(occupant, _)
                if occupant.thread.tid != waiter.tid && (!is_outside || occupant.kind == OccupantKind::Thread));
            could_be.then_some(((is_outside, !is_like_summed(moment, length, self.pace)), turn))
        });
        candidates.min_by_key(|(rank, _)| *rank).map(|(_, turn)| turn)
    }
}
