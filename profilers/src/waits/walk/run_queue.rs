//! Shares run delay out among whoever had the CPU.

use prof_core::identity::Identity;
use prof_core::sched::OccupantKind;
use prof_core::{Nanos, State, Window};

use super::{MAX_WAKEUP_LATENCY, Walk, length};
use crate::waits::chains::{NodeId, Root, Step};
use crate::waits::cpus::Occupancy;
use crate::waits::timeline::PastStay;

impl Walk<'_> {
    pub(super) fn share_out_cpu(&mut self, node: NodeId, past: &PastStay, span: Window) {
        for (part, turn) in self.cpus.turns(past.cpu, span) {
            if !self.may_go_on() {
                let rest = Window { start: part.start, ..span };
                return self.by_moments(rest, |walk, at| walk.share_out_cpu(node, past, at));
            }
            if let Occupancy::Summed = turn {
                let was_estimating = std::mem::replace(&mut self.is_estimating, true);
                self.end_with_turn(
                    node,
                    past,
                    part,
                    self.likely_occupant(node, past, part).unwrap_or(turn),
                );
                self.is_estimating = was_estimating;
            } else {
                self.end_with_turn(node, past, part, turn);
            }
        }
    }

    #[inline]
    fn end_with_turn(&mut self, node: NodeId, past: &PastStay, part: Window, turn: Occupancy) {
        let root = match turn {
            Occupancy::Lost | Occupancy::EndingWith(_) => Root::Gap,
            Occupancy::Forgotten => Root::History,
            Occupancy::Summed => Root::Unsampled,
            Occupancy::Of(occupant, serial) => match occupant.kind {
                OccupantKind::Idle if past.end - past.start > MAX_WAKEUP_LATENCY => Root::IdleCpu,
                OccupantKind::Idle => Root::Wakeup,
                OccupantKind::Unseen => Root::Outside,
                OccupantKind::Thread => {
                    return self.end_behind(node, Identity::new(occupant.thread, serial), part);
                }
            },
        };
        self.end(node, root, part);
    }

    #[inline]
    fn end_behind(&mut self, node: NodeId, thread: Identity, span: Window) {
        let step = Step { state: Some(State::Running), ..self.bare_step(thread) };
        let Some(taker) = self.enter(node, step, thread, span) else { return };
        let beside_idle_cpu =
            self.cpus.idle_during(span).0 * (self.weight(span).0 / length(span).0);
        self.end_in_leaf(taker, Root::Runqueue, span).beside_idle_cpu += Nanos(beside_idle_cpu);
    }
}
