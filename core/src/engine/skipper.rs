//! Passes over the start of a trace, so that a run can begin in the middle of it.

use rustc_hash::FxHashMap;

use super::devices::Devices;
use super::intake::Intake;
use crate::report::Report;
use crate::sched::Reason;
use crate::source::{CensusEntry, Record, RecordData, TaskInfo, TaskKey};
use crate::{Cpu, Nanos, Pid, State};

/// Keeps up with who the threads are and what they are doing, and shows no device anything.
pub struct Skipper {
    intake: Intake<Vec<Report>>,
    states: FxHashMap<TaskKey, (State, Reason, Cpu)>,
    notes: Vec<RecordData>,
    /// No state is known from events up to this time.
    blind_until: Nanos,
}

impl Skipper {
    /// `whole_system` is as in the run's [`Plan`](crate::Plan).
    pub fn new(whole_system: bool) -> Self {
        let (states, notes, blind_until) = Default::default();
        let intake = Intake::new(Devices::new(Vec::new(), Default::default()), whole_system);
        Self { intake, states, notes, blind_until }
    }

    /// Takes the next record.
    pub fn take(&mut self, record: &Record) {
        let (time, cpu) = (record.time, record.cpu);
        let mut set = |key, state, reason| match state {
            _ if time < self.blind_until => {}
            State::Dead => _ = self.states.remove(&key),
            _ => _ = self.states.insert(key, (state, reason, cpu)),
        };
        match &record.what {
            &RecordData::Switch { prev, state, reason, next } => {
                set(prev, state, reason);
                set(next, State::Running, Reason::None);
            }
            &RecordData::Summed { key, count, state, reason, .. } => {
                set(key, if count == 0 { state } else { State::Dead }, reason)
            }
            RecordData::Listed(entry) => set(entry.sighting.key, entry.state, entry.reason),
            RecordData::Wakeup(key) => {
                let asleep = self.states.get_mut(key).filter(|known| !known.0.is_runnable());
                asleep.into_iter().for_each(|known| *known = (State::RunDelay, Reason::None, cpu));
            }
            RecordData::Gap(gap) => {
                if gap.cause.hides_threads() {
                    self.blind_until = self.blind_until.max(gap.end);
                    self.states.clear();
                }
                return;
            }
            RecordData::Note(_) if !self.notes.contains(&record.what) => {
                return self.notes.push(record.what.clone());
            }
            _ => {}
        }
        let devices = &mut self.intake.devices;
        devices.now = devices.now.max(time);
        self.intake.apply(record);
        self.intake.devices.flush();
    }

    /// The records with which a run that starts at `time` is to begin.
    pub fn finish(self, time: Nanos) -> Vec<Record> {
        let threads = &self.intake.devices.threads;
        let mut records: Vec<_> =
            self.notes.into_iter().map(|note| Record::new(time, Cpu(0), note)).collect();
        for entry in threads.select(|_| true).into_iter().map(|id| threads.get(id)) {
            let sighting = TaskInfo::new(entry.key, entry.thread, Some(entry.membership));
            let known = self.states.get(&entry.key);
            let listed = known.map(|&(state, reason, _)| {
                let entry = CensusEntry { sighting, parent: Pid(0), state, reason, switches: None };
                RecordData::Listed(entry.into())
            });
            let followed = entry.is_followed.then_some(RecordData::Followed(entry.key));
            let all = [Some(RecordData::Met(sighting.into())), followed, listed];
            let cpu = known.map_or(Cpu(0), |known| known.2);
            records.extend(all.into_iter().flatten().map(|what| Record::new(time, cpu, what)));
        }
        records
    }
}
