//! Appends the common records quickly.
//!
//! A plain push builds the record on the stack in pieces and then copies it whole, which stalls the
//! CPU for longer than decoding takes. These push a constant, and write the pieces over it.

use prof_core::sched::{Reason, WakerKind};
use prof_core::source::{Record, RecordData, TaskKey};
use prof_core::{Cpu, Nanos, State};

const NOBODY: TaskKey = TaskKey::IDLE;

/// Where records of one time and CPU go.
pub struct Appender<'a>(pub &'a mut Vec<Record>, pub Nanos, pub Cpu);

impl Appender<'_> {
    #[inline(always)]
    fn blank(&mut self, record: Record) -> &mut RecordData {
        let index = self.0.len();
        self.0.push(record);
        let record = &mut self.0[index];
        (record.time, record.cpu) = (self.1, self.2);
        &mut record.what
    }

    #[inline(always)]
    pub fn switch(&mut self, from: TaskKey, into: State, why: Reason, to: TaskKey) {
        const BLANK: Record = Record::new(
            Nanos(0),
            Cpu(0),
            RecordData::Switch {
                prev: NOBODY,
                state: State::Running,
                reason: Reason::None,
                next: NOBODY,
            },
        );
        if let RecordData::Switch { prev, state, reason, next } = self.blank(BLANK) {
            (*prev, *state, *reason, *next) = (from, into, why, to);
        }
    }

    #[inline(always)]
    pub fn wakeup(&mut self, woken: TaskKey) {
        const BLANK: Record = Record::new(Nanos(0), Cpu(0), RecordData::Wakeup(NOBODY));
        if let RecordData::Wakeup(key) = self.blank(BLANK) {
            *key = woken;
        }
    }

    #[inline(always)]
    pub fn waking(&mut self, woken: TaskKey, by: WakerKind, on_cpu: TaskKey) {
        const BLANK: Record = Record::new(
            Nanos(0),
            Cpu(0),
            RecordData::Waking { target: NOBODY, kind: WakerKind::Unknown, current: NOBODY },
        );
        if let RecordData::Waking { target, kind, current } = self.blank(BLANK) {
            (*target, *kind, *current) = (woken, by, on_cpu);
        }
    }

    /// Any other record.
    #[inline]
    pub fn push(&mut self, what: RecordData) {
        self.0.push(Record::new(self.1, self.2, what));
    }
}
