//! Turns the programs' records into the engine's.

use std::mem::offset_of;

use prof_core::sched::{Reason, WakerKind};
use prof_core::source::{CensusEntry, Membership, Record, RecordData, TaskInfo, TaskKey};
use prof_core::{Comm, Cpu, Nanos, Pid, State, Thread, Tid};
use prof_kernel::cgroups::CgroupPaths;
use prof_kernel::records::Appender;

use super::shared::slot_shift::{DETAIL_SHIFT, KIND_SHIFT};
use super::shared::{Notice, Slot, notice_kind, slot_kind, verdict};
use crate::system::census::Listing;

/// The 64-bit words of a slot: its time, and the rest.
pub(super) const SLOT_WORDS: usize = size_of::<Slot>() / size_of::<u64>();

// A new kind fails the build here, until the code below handles it.
const _: () = assert!(slot_kind::COUNT == 4 && notice_kind::COUNT == 13);
const _: () = assert!(offset_of!(Slot, time) == 0 && SLOT_WORDS == 2);

/// Returns false for a slot that only says that a burst follows.
#[inline]
pub(super) fn decode_slot(cpu: Cpu, words: [u64; SLOT_WORDS], records: &mut Vec<Record>) -> bool {
    let slot: Slot = bytemuck::must_cast(words);
    let [subject, other] =
        [slot.subject, slot.other].map(|word| TaskKey(word % (1 << DETAIL_SHIFT)));
    let detail = (slot.subject % (1 << KIND_SHIFT)) >> DETAIL_SHIFT;
    let mut out = Appender(records, Nanos(slot.time), cpu);
    match slot.subject >> KIND_SHIFT {
        slot_kind::SWITCH => out.switch(
            subject,
            state(detail as u8),
            reason((slot.other >> DETAIL_SHIFT) as u8),
            other,
        ),
        slot_kind::WAKEUP => out.wakeup(subject),
        slot_kind::WAKING => {
            let waker = bytemuck::checked::try_cast(detail).unwrap_or(WakerKind::Unknown);
            out.waking(subject, waker, other);
        }
        _ => return false,
    }
    true
}

#[inline]
pub(super) fn reason(number: u8) -> Reason {
    bytemuck::checked::try_cast(number).unwrap_or_default()
}

#[inline]
pub(super) fn state(number: u8) -> State {
    bytemuck::checked::try_cast(number).unwrap_or(State::Dead)
}

impl Notice {
    fn task(&self) -> TaskInfo {
        let thread = Thread { tid: Tid(self.tid), pid: Pid(self.pid), comm: Comm::new(&self.comm) };
        let membership = match u32::from(self.verdict) {
            verdict::INSIDE => Some(Membership::Family),
            verdict::OUTSIDE => Some(Membership::Outside),
            _ => None,
        };
        TaskInfo::new(TaskKey(self.key), thread, membership)
    }

    /// `None` for an entry of a census, which never comes through the ring buffer, and for what
    /// [`Counting`](super::counting::Counting) takes.
    pub(super) fn record(&self, cgroups: &mut CgroupPaths) -> Option<Record> {
        let (task, other) = (self.task(), TaskKey(self.other));
        let key = task.key;
        let what = match u32::from(self.kind) {
            notice_kind::BORN => RecordData::Born(Box::new(task), other),
            notice_kind::RENAMED => RecordData::Renamed {
                key,
                comm: Box::new(task.thread.comm),
                by_other: other != key,
            },
            notice_kind::EXEC => RecordData::Exec { old: other, new: key },
            notice_kind::THROTTLED => RecordData::Throttled(key, cgroups.of(self.value)),
            notice_kind::UNTHROTTLED => RecordData::Unthrottled(key, Nanos(self.value)),
            notice_kind::FOLLOWED => RecordData::Followed(key),
            // Who left is unknown. The engine reports a gap if it had a thread in scope there.
            notice_kind::CAME_UNSEEN => RecordData::Switch {
                prev: TaskKey::IDLE,
                state: State::RunDelay,
                reason: Reason::None,
                next: key,
            },
            notice_kind::MOVED => {
                let inside = task.membership == Some(Membership::Family);
                RecordData::Moved { key, whole_process: self.whole_process != 0, inside }
            }
            _ => return None,
        };
        Some(Record::new(Nanos(self.time), Cpu(self.cpu), what))
    }

    pub(super) fn listing(&self) -> Listing {
        let entry = CensusEntry {
            sighting: self.task(),
            parent: Pid(self.other),
            state: state(self.state),
            reason: reason(self.reason),
            switches: Some(self.value),
        };
        Listing { entry, cpu: Cpu(self.cpu), started: self.time, is_exiting: false }
    }
}
