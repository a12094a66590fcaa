//! Charges summed time to the chain that a sampled wait of its sort had at one moment.

use prof_core::identity::Identity;
use prof_core::sched::OccupantKind;
use prof_core::{Nanos, Window};

use super::{StandIn, Walk};
use crate::waits::chains::NodeId;
use crate::waits::cpus::Occupancy;
use crate::waits::history::{Ending, PastStay, Timeline};
use crate::waits::sums::is_like_summed;

impl Walk<'_> {
    /// Charges the sum of some of a thread's own waits.
    pub(in crate::waits) fn charge_sum(
        &mut self,
        thread: Identity,
        own: &Timeline,
        sum: &PastStay,
    ) {
        let Ending::Summed(summed) = sum.ending else { return };
        self.chains.next_waits(sum.start, summed.count.into());
        let span = Window { start: sum.start, end: sum.end };
        self.in_place_of(own, sum, span, |walk, past, span| {
            // Whether the waits of two threads overlap shows only at the moments that are sampled.
            let start = own.entered.max(span.start - walk.pace.tick());
            walk.stand_in.iter_mut().for_each(|it| it.extent = Window { start, end: span.start });
            walk.charge_current(thread, past, span)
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
