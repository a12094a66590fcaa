//! What perf's records mean.

use anyhow::{Context, Result, ensure};
use linux_perf_data::linux_perf_event_reader::{
    Endianness, EventRecord, PerfEventAttr, PerfEventType, RawData, RawEventRecord, ReadFormat,
    RecordParseInfo, RecordType, SampleFormat,
};
use prof_core::source::TaskKey;
use prof_core::{Comm, Cpu, Gap, GapCause, Kind, Nanos, Pid};
use rustc_hash::FxHashMap;

use super::Raw;
use super::preamble::Preamble;
use crate::input::facts::{Fact, Interpreter, Named, Seen};
use crate::input::reorder::Reorder;
use crate::input::{Available, Caveats, Chunk, Cursor, Header, MOST_CPUS};
use crate::tracefs::{CLONE_THREAD, Format, Place, StateBits};

/// The parts of a sample that come before its counts, in order. Each has eight bytes.
const FIXED_PARTS: [SampleFormat; 9] = {
    use SampleFormat as S;
    [S::IDENTIFIER, S::IP, S::TID, S::TIME, S::ADDR, S::ID, S::STREAM_ID, S::CPU, S::PERIOD]
};

pub(super) struct Decoder {
    pub(super) reorder: Reorder,
    /// For each available event.
    pub(super) kinds: Vec<Option<Kind>>,
    /// For each event that was opened.
    shapes: Vec<Shape>,
    by_id: FxHashMap<u64, usize>,
    /// Whether the ids in perf's own records are not the kernel's, which tracepoints have.
    in_namespace: bool,
    /// What perf has said of threads before the first sample.
    early: Option<Vec<Fact>>,
    online_cpus: Option<u32>,
    lost: u64,
    lost_by_events: u64,
    unreadable: u64,
    not_tracepoints: u64,
}

struct Shape {
    attributes: PerfEventAttr,
    id_at: Option<usize>,
    tracepoint: Option<Tracepoint>,
}

struct Tracepoint {
    /// Its place among the available events.
    event: usize,
    ids_at: Option<usize>,
    time_at: usize,
    cpu_at: usize,
    rest_at: usize,
    current: Place,
    flags: Place,
    meaning: Meaning,
}

/// The fields that name a thread.
#[derive(Clone, Copy)]
struct Naming(Place, Place);

impl Naming {
    #[inline(always)]
    fn read(&self, fields: &[u8]) -> Option<Named> {
        Some(Named(TaskKey(self.0.number(fields)? as u32), self.1.comm(fields)?))
    }
}

enum Meaning {
    Switch { prev: Naming, state: Place, states: StateBits, next: Naming },
    Wakeup(Naming),
    FirstWakeup(Naming),
    Waking(Naming),
    Born(Naming, Option<Place>),
    Exec { old: Place, new: Place },
    Timer { high_resolution: bool, is_running: bool },
    None,
}

impl Meaning {
    fn of(format: &Format) -> Result<Self> {
        let naming = |prefix: &str| {
            Ok::<_, anyhow::Error>(Naming(
                format.field(&format!("{prefix}pid"))?,
                format.field(&format!("{prefix}comm"))?,
            ))
        };
        Ok(match format.name.as_str() {
            "sched_switch" => Self::Switch {
                prev: naming("prev_")?,
                state: format.field("prev_state")?,
                states: StateBits::parse(&format.print_format)?,
                next: naming("next_")?,
            },
            "sched_wakeup" => Self::Wakeup(naming("")?),
            "sched_wakeup_new" => Self::FirstWakeup(naming("")?),
            "sched_waking" => Self::Waking(naming("")?),
            "sched_process_fork" => Self::Born(naming("child_")?, None),
            "task_newtask" => Self::Born(naming("")?, Some(format.field("clone_flags")?)),
            "sched_process_exec" => {
                Self::Exec { old: format.field("old_pid")?, new: format.field("pid")? }
            }
            name => match Fact::of_timer(name) {
                Some(Fact::Timer { high_resolution, is_running }) => {
                    Self::Timer { high_resolution, is_running }
                }
                _ => Self::None,
            },
        })
    }

    #[inline(always)]
    fn read(&self, fields: &[u8]) -> Option<Fact> {
        let key = |place: Place| Some(TaskKey(place.number(fields)? as u32));
        Some(match self {
            Self::Switch { prev, state, states, next } => Fact::Switch {
                prev: prev.read(fields)?,
                state: states.decode(state.number(fields)?),
                next: next.read(fields)?,
            },
            Self::Wakeup(woken) => Fact::Wakeup(woken.read(fields)?),
            Self::FirstWakeup(woken) => Fact::FirstWakeup(woken.read(fields)?),
            Self::Waking(woken) => Fact::Waking(woken.read(fields)?),
            Self::Born(child, flags) => {
                let flags = flags.and_then(|flags| flags.number(fields));
                Fact::Born {
                    child: child.read(fields)?,
                    is_thread: flags.map(|flags| flags & CLONE_THREAD != 0),
                }
            }
            &Self::Exec { old, new } => Fact::Exec { old: key(old)?, new: key(new)? },
            &Self::Timer { high_resolution, is_running } => {
                Fact::Timer { high_resolution, is_running }
            }
            Self::None => Fact::Other,
        })
    }
}

impl Shape {
    fn new(
        attributes: PerfEventAttr,
        formats: &[(String, Format)],
        events: &mut Vec<Available>,
    ) -> Result<Self> {
        let parts = || FIXED_PARTS.iter().filter(|part| attributes.sample_format.contains(**part));
        let at = |wanted| parts().position(|part| *part == wanted).map(|index| 8 * index);
        let id_at = at(SampleFormat::IDENTIFIER).or(at(SampleFormat::ID));
        let PerfEventType::Tracepoint(id) = attributes.type_ else {
            return Ok(Self { attributes, id_at, tracepoint: None });
        };
        let found = formats.iter().find(|(_, format)| u64::from(format.id) == id);
        let (system, format) =
            found.with_context(|| format!("it lacks the format of tracepoint {id}"))?;
        let lacks = |what| {
            format!(
                "its {} events have no {what}; record with `perf record -R --sample-cpu -T`",
                format.name
            )
        };
        ensure!(attributes.sample_format.contains(SampleFormat::RAW), lacks("fields"));
        let available = Available::tracepoint(system, &format.name, format.schema(system));
        let event = events
            .iter()
            .position(|known| known.origin == available.origin)
            .unwrap_or(events.len());
        events.extend((event == events.len()).then_some(available));
        let tracepoint = Tracepoint {
            event,
            ids_at: at(SampleFormat::TID),
            time_at: at(SampleFormat::TIME).with_context(|| lacks("time"))?,
            cpu_at: at(SampleFormat::CPU).with_context(|| lacks("CPU"))?,
            rest_at: 8 * parts().count(),
            current: format.field("common_pid")?,
            flags: format.field("common_flags")?,
            meaning: Meaning::of(format)?,
        };
        Ok(Self { attributes, id_at, tracepoint: Some(tracepoint) })
    }

    /// The tracepoint's own fields, which come after the counts and the call chain.
    #[inline]
    fn fields<'a>(&self, mut rest: Cursor<'a>) -> Option<&'a [u8]> {
        let PerfEventAttr { sample_format, read_format, .. } = self.attributes;
        if sample_format.contains(SampleFormat::READ) {
            let has = |part: ReadFormat| u64::from(read_format.contains(part));
            let counts = if read_format.contains(ReadFormat::GROUP) { rest.u64()? } else { 1 };
            let each = 1 + has(ReadFormat::ID) + (read_format.bits() >> 4 & 1);
            let times = has(ReadFormat::TOTAL_TIME_ENABLED) + has(ReadFormat::TOTAL_TIME_RUNNING);
            rest.take(counts.checked_mul(each)?.checked_add(times)?.checked_mul(8)?)?;
        }
        if sample_format.contains(SampleFormat::CALLCHAIN) {
            let frames = rest.u64()?;
            rest.take(frames.checked_mul(8)?)?;
        }
        let length = rest.u32()?;
        rest.take(length.into())
    }
}

impl Decoder {
    pub(super) fn new(preamble: &Preamble) -> Result<(Self, Vec<Available>, Header)> {
        let (mut events, mut by_id, mut shapes) = (Vec::new(), FxHashMap::default(), Vec::new());
        for (attributes, ids) in &preamble.attributes {
            by_id.extend(ids.iter().map(|id| (*id, shapes.len())));
            shapes.push(Shape::new(*attributes, &preamble.formats, &mut events)?);
        }
        ensure!(!events.is_empty(), "it has no tracepoints; record with `perf sched record`");
        let has = |name: &str| events.iter().any(|event| event.schema.name == name);
        let (has_waking, has_wakeup) = (has("sched:sched_waking"), has("sched:sched_wakeup"));
        let caveats = Caveats {
            only_waking: has_waking && !has_wakeup,
            no_wakeups: !has_waking && !has_wakeup,
            no_switches: !has("sched:sched_switch"),
            ..Caveats::default()
        };
        let header = Header {
            format: "perf.data".into(),
            backend: "perf.data".into(),
            whole_system: true,
            has_all_switches: true,
            caveats,
            ..preamble.header.clone()
        };
        let decoder = Self {
            reorder: Reorder::new(Interpreter::new(caveats, has_waking), false),
            kinds: Vec::new(),
            shapes,
            by_id,
            in_namespace: false,
            early: Some(Vec::new()),
            online_cpus: preamble.online_cpus,
            lost: 0,
            lost_by_events: 0,
            unreadable: 0,
            not_tracepoints: 0,
        };
        Ok((decoder, events, header))
    }

    #[inline]
    pub(super) fn take(&mut self, raw: Raw) {
        let read = match RecordType(raw.kind) {
            RecordType::SAMPLE => self.sample(raw.body),
            RecordType::COMM | RecordType::FORK | RecordType::LOST => self.side_record(raw),
            RecordType::LOST_SAMPLES => Cursor(raw.body)
                .u64()
                .map(|lost| self.lost_by_events = self.lost_by_events.saturating_add(lost)),
            _ => Some(()),
        };
        self.unreadable += u64::from(read.is_none());
    }

    #[inline]
    fn sample(&mut self, body: &[u8]) -> Option<()> {
        let word = |at: usize| Cursor(body.get(at..)?).u64();
        let shape = match &self.shapes[..] {
            [only] => only,
            all => &all[*self.by_id.get(&word(all[0].id_at?)?)?],
        };
        let Some(tracepoint) = &shape.tracepoint else {
            self.not_tracepoints += 1;
            return Some(());
        };
        let (time, cpu) = (Nanos(word(tracepoint.time_at)?), cpu(word(tracepoint.cpu_at)? as u32)?);
        let kind = self.kinds[tracepoint.event];
        if kind.is_none() && matches!(tracepoint.meaning, Meaning::None) {
            self.reorder.reach(cpu, time);
            return Some(());
        }
        let fields = shape.fields(Cursor(body.get(tracepoint.rest_at..)?))?;
        let current = TaskKey(tracepoint.current.number(fields)? as u32);
        let (pid, tid) = tracepoint
            .ids_at
            .and_then(word)
            .map_or((0, u32::MAX), |ids| (ids as u32, (ids >> 32) as u32));
        // A thread that has given up its id shows as -1.
        self.in_namespace |= tid != current.0 && tid != u32::MAX;
        let seen = Seen {
            time,
            cpu,
            current,
            pid: (tid == current.0 && pid as i32 > 0).then_some(Pid(pid)),
            comm: None,
            flags: Some(tracepoint.flags.number(fields)? as u8),
            fact: tracepoint.meaning.read(fields)?,
            traced: kind.map(|kind| Box::new((kind, fields.into()))),
        };
        if current != TaskKey::IDLE && self.early.is_some() {
            self.learn_early();
        }
        self.reorder.push(seen);
        Some(())
    }

    /// Now that a sample has shown whose ids those are.
    #[cold]
    fn learn_early(&mut self) {
        for fact in self.early.take().into_iter().flatten().filter(|_| !self.in_namespace) {
            self.reorder.interpreter.take(&Seen::bare(Nanos(0), Cpu(0), fact), &mut Vec::new());
        }
    }

    #[inline(never)]
    fn side_record(&mut self, raw: Raw) -> Option<()> {
        let last_word = raw.body.last_chunk().map(|word| u64::from_le_bytes(*word));
        let is_identified =
            self.shapes[0].attributes.sample_format.contains(SampleFormat::IDENTIFIER);
        let shape = last_word.filter(|_| is_identified).and_then(|id| self.by_id.get(&id).copied());
        let layout = RecordParseInfo::new(
            &self.shapes[shape.unwrap_or(0)].attributes,
            Endianness::LittleEndian,
        );
        let record =
            RawEventRecord::new(RecordType(raw.kind), raw.misc, RawData::Single(raw.body), layout);
        let common = record.common_data().ok()?;
        let place =
            common.timestamp.filter(|time| *time > 0).map(Nanos).zip(common.cpu.and_then(cpu));
        let in_process = |tid: i32, pid: i32| Fact::InProcess(TaskKey(tid as u32), Pid(pid as u32));
        let facts = match record.parse().ok()? {
            EventRecord::Comm(comm) => {
                let named = Named(TaskKey(comm.tid as u32), Comm::new(&comm.name.as_slice()));
                vec![in_process(comm.tid, comm.pid), Fact::Called(named)]
            }
            EventRecord::Fork(fork) => vec![in_process(fork.tid, fork.pid)],
            EventRecord::Lost(lost) => {
                self.lost = self.lost.saturating_add(lost.count);
                let (time, cpu) = place?;
                self.reorder.lose(cpu, lost.count, time);
                return Some(());
            }
            _ => return None,
        };
        match (place, &mut self.early) {
            (_, Some(early)) => early.extend(facts),
            (Some((time, cpu)), _) if !self.in_namespace => {
                facts
                    .into_iter()
                    .for_each(|fact| self.reorder.push_aside(Seen::bare(time, cpu, fact)));
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn finish(&mut self, chunk: &mut Chunk) {
        // The kernel tells of a loss only before the next record that fits, so not of the last.
        if self.lost_by_events > self.lost {
            let (events, end) = (self.lost_by_events - self.lost, self.reorder.latest());
            self.reorder.add_gap(Gap {
                cpu: None,
                events,
                start: end,
                end,
                cause: GapCause::Overflow,
            });
        }
        self.reorder.finish(self.online_cpus, chunk);
        let counts = [
            (self.unreadable, "records could not be understood, and were left out"),
            (self.not_tracepoints, "samples are not of tracepoints, and were left out"),
        ];
        let told = counts.iter().filter(|(count, _)| *count > 0);
        chunk.notes.extend(told.map(|(count, what)| format!("{count} {what}")));
        if self.in_namespace {
            chunk.notes.push("it was recorded in a pid namespace; the ids shown are the kernel's own, and each thread stands as a process".into());
        }
    }
}

#[inline]
fn cpu(number: u32) -> Option<Cpu> {
    ((number as usize) < MOST_CPUS).then_some(Cpu(number as u16))
}
