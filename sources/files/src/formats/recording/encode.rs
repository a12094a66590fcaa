//! The payload of a block of events. Each has its own tables of threads and stacks, so that it can
//! be read whatever became of the others.

use prof_core::sched::Reason;
use prof_core::source::{EngineView, Record, RecordData, TaskInfo, TaskKey};
use prof_core::stack::{Frame, Frames, Moment};
use prof_core::{Comm, Kind, Nanos};
use rustc_hash::FxHashMap;

use super::frames::Exact;
use super::{MEMBERSHIPS, cause_code, moment_code, tag};

const TARGET_RECORDS: u64 = 1 << 15;
const TARGET_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Section {
    pub(super) bytes: Vec<u8>,
    count: u64,
}

impl Section {
    #[inline]
    pub(super) fn number(&mut self, number: impl Into<u64>) {
        let mut number = number.into();
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    pub(super) fn sized(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.bytes.extend_from_slice(bytes);
    }

    pub(super) fn choice<T: PartialEq>(&mut self, list: &[T], item: T) {
        self.number(list.iter().position(|known| *known == item).unwrap_or(0) as u64);
    }

    fn comm(&mut self, comm: &Comm) {
        self.sized(comm.bytes());
    }

    /// All but its key.
    fn task_info(&mut self, task: &TaskInfo) {
        self.number(task.thread.tid.0);
        self.number(task.thread.pid.0);
        self.comm(&task.thread.comm);
        self.choice(&MEMBERSHIPS, task.membership);
    }

    /// Counts an entry, and returns its place.
    fn add(&mut self) -> u64 {
        self.count += 1;
        self.count - 1
    }
}

#[derive(Default)]
pub(super) struct Encoder {
    threads: Section,
    frames: Section,
    stacks: Section,
    times: Section,
    records: Section,
    /// That of the latest block.
    payload: Section,
    thread_places: FxHashMap<TaskKey, u64>,
    frame_places: FxHashMap<Exact<Frame>, u64>,
    stack_places: FxHashMap<Exact<Frames>, u64>,
    latest: Nanos,
}

impl Encoder {
    pub(super) fn records(&self) -> u64 {
        self.records.count
    }

    pub(super) fn is_full(&self) -> bool {
        let bytes = self.records.bytes.len() + self.frames.bytes.len() + self.stacks.bytes.len();
        self.records.count >= TARGET_RECORDS || bytes >= TARGET_BYTES
    }

    /// Leaves it empty. The large buffers are kept, since fresh pages cost more than encoding does.
    pub(super) fn take(&mut self) -> &[u8] {
        let Self { threads, frames, stacks, mut times, mut records, mut payload, .. } =
            std::mem::take(self);
        payload.bytes.clear();
        for section in [&threads, &frames, &stacks, &times, &records] {
            payload.number(section.count);
            payload.sized(&section.bytes);
        }
        times.bytes.clear();
        records.bytes.clear();
        (self.times.bytes, self.records.bytes, self.payload) =
            (times.bytes, records.bytes, payload);
        &self.payload.bytes
    }

    /// `kinds` are those of the file's events, in order.
    #[inline]
    pub(super) fn add(&mut self, record: &Record, kinds: &[Kind], engine: &mut dyn EngineView) {
        match record.what {
            RecordData::Switch { prev, state, reason: Reason::None, next } => {
                self.begin(record, tag::SWITCH + state as u8, [prev, next], engine);
            }
            RecordData::Switch { prev, state, reason, next } => {
                self.begin(record, tag::SWITCH_WITH_REASON + state as u8, [prev, next], engine);
                self.records.number(reason as u8);
            }
            RecordData::Wakeup(key) => self.begin(record, tag::WAKEUP, [key], engine),
            RecordData::Waking { target, kind, current } => {
                self.begin(record, tag::WAKING + kind as u8, [target, current], engine);
            }
            _ => self.add_rare(record, kinds, engine),
        }
    }

    // `RecordData` is not exhaustive, so it takes the lint to catch a new variant.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn add_rare(&mut self, record: &Record, kinds: &[Kind], engine: &mut dyn EngineView) {
        // What the engine made of it holds even for a reader that lacks the thread's ancestors.
        let settled = |task: &TaskInfo| engine.sighting(task.key).unwrap_or(*task);
        match &record.what {
            RecordData::Traced(kind, index, shared) => {
                let Some((key, fields)) = shared.events.get(*index as usize) else { return };
                let key = if shared.by_visible_tid { engine.key_of_visible(*key) } else { *key };
                self.begin(record, tag::TRACED, [key], engine);
                self.records.choice(kinds, *kind);
                self.records.sized(shared.bytes.get(fields.clone()).unwrap_or_default());
            }
            RecordData::Stack(key, Moment::Sampled, stack) => {
                let place = self.place_of_stack(engine.frames(stack));
                self.begin(record, tag::SAMPLE, [*key], engine);
                self.records.number(place);
                self.records.number(stack.period());
            }
            RecordData::Stack(key, moment, stack) => {
                let place = self.place_of_stack(engine.frames(stack));
                let moment = moment_code(*moment);
                self.begin(record, tag::STACK + moment, [*key], engine);
                self.records.number(place);
            }
            RecordData::Born(child, parent) => {
                let child = settled(child);
                // It was not there at the block's start.
                self.place_of_thread(child.key, || None);
                self.begin(record, tag::BORN, [child.key, *parent], engine);
                self.records.task_info(&child);
            }
            RecordData::Met(task) => {
                let task = settled(task);
                self.begin(record, tag::MET, [task.key], engine);
                self.records.task_info(&task);
            }
            RecordData::Listed(entry) => {
                let task = settled(&entry.sighting);
                self.begin(record, tag::LISTED, [task.key], engine);
                self.records.task_info(&task);
                self.records.number(entry.parent.0);
                self.records.number(entry.state as u8 + 16 * entry.reason as u8);
                self.records.number(entry.switches.map_or(0, |count| count.saturating_add(1)));
            }
            RecordData::Renamed { key, comm, by_other } => {
                self.begin(record, tag::RENAMED, [*key], engine);
                self.records.comm(comm);
                self.records.number(*by_other);
            }
            &RecordData::Exec { old, new } => self.begin(record, tag::EXEC, [old, new], engine),
            &RecordData::Rekeyed { old, new } => {
                self.begin(record, tag::REKEYED, [old, new], engine)
            }
            &RecordData::Moved { key, whole_process, inside } => {
                self.begin(record, tag::MOVED, [key], engine);
                self.records.number(whole_process);
                self.records.number(inside);
            }
            RecordData::CensusEnd(start) => {
                self.begin(record, tag::CENSUS_END, [], engine);
                self.records.number(start.0);
            }
            RecordData::Gap(gap) => {
                self.begin(record, tag::GAP, [], engine);
                self.records.number(gap.cpu.is_some());
                self.records.number(gap.events);
                self.records.number((gap.end - gap.start).0);
                self.records.number(cause_code(gap.cause));
            }
            RecordData::Throttled(key, cgroup) => {
                self.begin(record, tag::THROTTLED, [*key], engine);
                self.records.sized(cgroup.as_bytes());
            }
            RecordData::Unthrottled(key, since) => {
                self.begin(record, tag::UNTHROTTLED, [*key], engine);
                self.records.number((record.time - *since).0);
            }
            RecordData::Followed(key) => self.begin(record, tag::FOLLOWED, [*key], engine),
            &RecordData::Summed { key, length, count, state, reason } => {
                self.begin(record, tag::SUMMED, [key], engine);
                self.records.number(state as u8 + 16 * reason as u8);
                self.records.number(length);
                self.records.number(count);
            }
            RecordData::SummedSwitches(None) => self.begin(record, tag::SWITCHES_PAUSE, [], engine),
            &RecordData::SummedSwitches(Some(key)) => {
                self.begin(record, tag::SWITCHES_RESUME, [key], engine)
            }
            RecordData::Pace(pace) => {
                self.begin(record, tag::PACE, [], engine);
                self.records.bytes.extend([pace.tick_bits, pace.stack_bits]);
            }
            RecordData::Note(text) => {
                self.begin(record, tag::NOTE, [], engine);
                self.records.sized(text.as_bytes());
            }
            RecordData::Switch { .. } | RecordData::Wakeup(_) | RecordData::Waking { .. } => {
                self.add(record, kinds, engine)
            }
            _ => {
                self.begin(record, tag::NOTE, [], engine);
                self.records
                    .sized(b"some records are missing, since the format cannot hold their kind");
            }
        }
    }

    #[inline]
    fn begin<const N: usize>(
        &mut self,
        record: &Record,
        tag: u8,
        keys: [TaskKey; N],
        engine: &dyn EngineView,
    ) {
        let step =
            record.time.0.wrapping_sub(std::mem::replace(&mut self.latest, record.time).0) as i64;
        self.times.add();
        self.times.number((step << 1 ^ step >> 63) as u64);
        self.records.add();
        self.records.bytes.push(tag);
        self.records.number(record.cpu.0);
        for key in keys {
            let place = self.place_of_thread(key, || engine.sighting(key));
            self.records.number(place);
        }
    }

    #[inline]
    fn place_of_thread(&mut self, key: TaskKey, task: impl FnOnce() -> Option<TaskInfo>) -> u64 {
        *self.thread_places.entry(key).or_insert_with(|| {
            let task = task();
            self.threads.number(key.0);
            self.threads.number(task.is_some());
            task.inspect(|task| self.threads.task_info(task));
            self.threads.add()
        })
    }

    fn place_of_stack(&mut self, frames: Frames) -> u64 {
        *self.stack_places.entry(Exact(frames)).or_insert_with_key(|Exact(frames)| {
            self.stacks.number(frames.len() as u64);
            for frame in frames.iter() {
                let place = self.frame_places.entry(Exact(frame.clone())).or_insert_with(|| {
                    self.frames.frame(frame);
                    self.frames.add()
                });
                self.stacks.number(*place);
            }
            self.stacks.add()
        })
    }
}
