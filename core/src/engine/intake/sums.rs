//! Takes the records that stand in for events which a source has summed.

use super::{Intake, OnCpu};
use crate::cpus::grown_to;
use crate::identity::NumberedHandover;
use crate::report::Output;
use crate::sched::{self, Left, Reason};
use crate::source::TaskKey;
use crate::summing::Sum;
use crate::{Cpu, State};

const PARTLY_SUMMED: &str = "the trace has only the sums of busy threads' short stays; `why` and `requests` \
                             estimate from those, and anything else leaves them out";

impl<O: Output> Intake<O> {
    /// Returns whether a device took it.
    #[inline(never)]
    pub(super) fn summed(&mut self, cpu: Cpu, key: TaskKey, sum: Sum) -> bool {
        let Some(thread) = self.find(key) else { return false };
        let taken = self.devices.offer_with(sched::SUMMED, thread, cpu, &sum);
        let matters = taken || self.devices.threads.is_member(thread);
        if matters
            && !std::mem::replace(&mut self.has_had_sums, true)
            && self.devices.summing().is_none()
        {
            self.note(PARTLY_SUMMED);
        }
        taken
    }

    pub(super) fn summed_switches(&mut self, cpu: Cpu, next: Option<TaskKey>) {
        let id =
            next.and_then(|key| self.find(key)).filter(|id| self.devices.threads.is_member(*id));
        let on_cpu = OnCpu { key: next, id, since: self.devices.now };
        let before = std::mem::replace(grown_to(&mut self.cpus, cpu.index()), on_cpu);
        let how = Left { state: State::RunDelay, reason: Reason::None };
        let fields = self.handover(before.key.filter(|_| next.is_none()), how, next);
        let fields =
            NumberedHandover { begins_sum: next.is_none(), ends_sum: next.is_some(), ..fields };
        self.devices.offer_to_originals(sched::HANDOVER, cpu, &fields);
    }
}
