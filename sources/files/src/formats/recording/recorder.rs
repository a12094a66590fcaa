//! Turns a run's records into blocks, for a file or for a window in memory.
//!
//! A window must start with a census, or threads that never run would be missing from it. So a
//! flight recorder asks for one every so often, and forgets the past a census at a time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use prof_core::disk::DiskRequest;
use prof_core::source::{
    EngineView, Membership, Needs, Record, RecordData, RecordObserver, Subscription,
};
use prof_core::stack::Moment;
use prof_core::{Cpu, Kind, Nanos, Plan, State, Window, object, traffic};
use rustc_hash::FxHashMap;

use super::encode::Encoder;
use super::{Description, MAGIC, RecordedEvent, RecordingFile, VERSION, block};
use crate::trace::Header;

/// With the time between rounds, no record waits in memory for a second.
const MAX_BLOCK_TIME: Nanos = Nanos::millis(500);
const MAX_BYTES_KEPT: usize = 256 << 20;

/// Writes a run's records as a recording.
pub struct Recorder(Rc<RefCell<Recording>>);

/// A file that was completed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written {
    /// Which.
    pub path: PathBuf,
    /// The time that it covers.
    pub covers: Window,
    /// Its records.
    pub records: u64,
    /// Its size.
    pub bytes: u64,
    /// Whether a flight recorder ran out of room, and so has less than was asked for.
    pub is_shortened: bool,
}

/// A flight recorder's window at one moment. Any thread can write it later.
pub struct Snapshot {
    blocks: Vec<Arc<[u8]>>,
    /// The time that it covers.
    pub covers: Window,
    /// Its records.
    pub records: u64,
    is_shortened: bool,
}

impl Snapshot {
    /// Writes it to a new file.
    pub fn save(&self, path: &Path) -> Result<Written> {
        self.write(RecordingFile::create(path, false)?)
    }

    fn write(&self, mut file: RecordingFile) -> Result<Written> {
        self.blocks.iter().try_for_each(|block| file.write(block))?;
        let Self { covers, records, is_shortened, .. } = *self;
        let bytes = self.blocks.iter().map(|block| block.len() as u64).sum();
        Ok(Written { path: file.path().into(), covers, records, bytes, is_shortened })
    }
}

struct Recording {
    file: Option<RecordingFile>,
    path: PathBuf,
    description: Vec<u8>,
    kinds: Vec<Kind>,
    encoder: Encoder,
    packer: block::Packer,
    /// A traced event's stack comes before it is known whether the event is of use.
    traced_stacks: FxHashMap<Cpu, Record>,
    start: Nanos,
    block_start: Nanos,
    records_before: u64,
    bytes: u64,
    latest_census: Nanos,
    flight: Option<Flight>,
    failure: Option<anyhow::Error>,
}

struct Flight {
    length: Nanos,
    blocks: VecDeque<Kept>,
    bytes: usize,
    next_census: Nanos,
    /// Whether its first file is yet to replace one that was there.
    replaces: bool,
}

struct Kept {
    bytes: Arc<[u8]>,
    start: Nanos,
    records_before: u64,
    starts_with_census: bool,
}

impl Recorder {
    /// With `last`, it keeps that much in memory until it is asked to [`dump`](Self::dump).
    pub fn new(file: RecordingFile, last: Option<Nanos>) -> Result<Self> {
        ensure!(
            last.is_none() || file.is_regular(),
            "--last may write several files, so -o must name one"
        );
        let flight = last.map(|length| Flight::new(length, file.replaces_another()));
        // A window's file is made when it is written, so that a kill leaves no empty one.
        Self::from_parts(file.path().into(), last.is_none().then_some(file), flight)
    }

    /// A flight recorder with no file of its own, for [snapshots](Self::snapshot).
    pub fn in_memory(last: Nanos) -> Result<Self> {
        Self::from_parts(PathBuf::new(), None, Some(Flight::new(last, false)))
    }

    fn from_parts(
        path: PathBuf,
        file: Option<RecordingFile>,
        flight: Option<Flight>,
    ) -> Result<Self> {
        Ok(Self(Rc::new(RefCell::new(Recording {
            path,
            file,
            description: Vec::new(),
            kinds: Vec::new(),
            encoder: Encoder::default(),
            packer: block::Packer::new(flight.is_some())?,
            traced_stacks: FxHashMap::default(),
            start: Nanos(0),
            block_start: Nanos(0),
            records_before: 0,
            bytes: 0,
            latest_census: Nanos(0),
            flight,
            failure: None,
        }))))
    }

    /// Starts the recording of a run on such a source. The engine must show its records to what
    /// this returns.
    pub fn begin(
        &self,
        source: &Header,
        plan: &Plan,
        needs: &Needs,
        start: Nanos,
    ) -> Result<Box<dyn RecordObserver>> {
        let describe = |wanted: &Subscription| RecordedEvent {
            origin: wanted.origin.clone(),
            schema: wanted.schema.clone(),
            filter: wanted
                .filters
                .iter()
                .cloned()
                .collect::<Option<Vec<_>>>()
                .map(|any| any.join(" || ")),
            with_stack: wanted.with_stack,
        };
        // Only one backend has these, and a reader must not take their absence for a fact.
        let is_there = |wanted: &&Subscription| {
            let needs_bpf =
                [object::FACILITY, traffic::FACILITY].contains(&wanted.origin.facility());
            !needs_bpf && wanted.origin != DiskRequest::sampled() || source.backend == "bpf"
        };
        let subscriptions = needs.subscriptions.iter().filter(is_there);
        let description = Description {
            header: source.narrowed(plan, needs),
            written_by: concat!("prof ", env!("CARGO_PKG_VERSION")).into(),
            is_big_endian: cfg!(target_endian = "big"),
            events: subscriptions.clone().map(describe).collect(),
        };
        let recording = &mut *self.0.borrow_mut();
        recording.description = serde_json::to_vec(&description)?;
        recording.kinds = subscriptions.map(|wanted| wanted.kind).collect();
        (recording.start, recording.block_start, recording.latest_census) = (start, start, start);
        if let Some(flight) = &mut recording.flight {
            flight.next_census = start + flight.census_period();
        } else {
            let opening = recording.opening(start, 0)?;
            recording.write(&opening)?;
        }
        Ok(Box::new(Self(self.0.clone())))
    }

    /// Takes note that the run has reached `now`. Returns whether it needs a census.
    pub fn reach(&self, now: Nanos) -> Result<bool> {
        let recording = &mut *self.0.borrow_mut();
        if now - recording.block_start >= MAX_BLOCK_TIME {
            recording.end_block(now);
        }
        recording.failure.take().map_or(Ok(()), Err)?;
        let due = recording.flight.as_mut().filter(|flight| now >= flight.next_census);
        Ok(due.map(|flight| flight.next_census = now + flight.census_period()).is_some())
    }

    /// Writes a flight recorder's window to a file of its own. Any other recorder ends its file.
    pub fn dump(&self, now: Nanos) -> Result<Written> {
        let replaces =
            self.0.borrow_mut().flight.as_mut().map(|flight| std::mem::take(&mut flight.replaces));
        if let Some(replaces) = replaces {
            let (snapshot, path) = (self.snapshot(now)?, &self.0.borrow().path);
            return snapshot.write(match replaces {
                true => RecordingFile::create(path, true)?,
                false => RecordingFile::create_beside(path)?,
            });
        }
        let recording = &mut *self.0.borrow_mut();
        let ending = recording.ending(now)?;
        recording.write(&ending)?;
        let (path, covers) = (recording.path.clone(), Window { start: recording.start, end: now });
        Ok(Written {
            path,
            covers,
            records: recording.records_before,
            bytes: recording.bytes,
            is_shortened: false,
        })
    }

    /// A flight recorder's window, up to `now`.
    pub fn snapshot(&self, now: Nanos) -> Result<Snapshot> {
        let recording = &mut *self.0.borrow_mut();
        let (ending, total) = (recording.ending(now)?, recording.records_before);
        let flight = recording.flight.as_ref().context("only a flight recorder has a window")?;
        let (start, records_before) =
            flight.blocks.front().map_or((now, total), |first| (first.start, first.records_before));
        let is_shortened = start > recording.start && now - start < flight.length;
        let kept: Vec<_> = flight.blocks.iter().map(|kept| kept.bytes.clone()).collect();
        let opening = recording.opening(start, records_before)?;
        Ok(Snapshot {
            blocks: [opening.into()].into_iter().chain(kept).chain([ending.into()]).collect(),
            covers: Window { start, end: now },
            records: total - records_before,
            is_shortened,
        })
    }
}

impl RecordObserver for Recorder {
    #[inline]
    fn saw(&mut self, record: &Record, was_of_use: bool, engine: &mut dyn EngineView) {
        let recording = &mut *self.0.borrow_mut();
        let is_member = |key| {
            engine.sighting(key).is_some_and(|known| known.membership != Some(Membership::Outside))
        };
        match record.what {
            // Any thread may be a waker, so every death counts.
            RecordData::Switch { state: State::Dead, .. } => {}
            RecordData::Stack(_, Moment::Traced, _) => {
                return drop(recording.traced_stacks.insert(record.cpu, record.clone()));
            }
            RecordData::Stack(key, ..) if !is_member(key) && !engine.is_followed(key) => return,
            _ if !was_of_use => return,
            RecordData::Traced(..) => {
                if let Some(stack) = recording
                    .traced_stacks
                    .remove(&record.cpu)
                    .filter(|stack| stack.time == record.time)
                {
                    recording.encoder.add(&stack, &recording.kinds, engine);
                }
            }
            RecordData::Listed(_)
                if record.time > recording.latest_census && recording.flight.is_some() =>
            {
                recording.end_block(record.time);
                recording.latest_census = recording.block_start;
            }
            _ => {}
        }
        recording.encoder.add(record, &recording.kinds, engine);
        // A window may start at any census, long after a thread was first followed.
        if let RecordData::Listed(entry) = &record.what
            && recording.flight.is_some()
            && engine.is_followed(entry.sighting.key)
        {
            let what = RecordData::Followed(entry.sighting.key);
            recording.encoder.add(&Record { what, ..*record }, &recording.kinds, engine);
        }
        if recording.encoder.is_full() {
            recording.end_block(record.time);
        }
    }
}

impl Recording {
    fn opening(&mut self, start: Nanos, records_before: u64) -> Result<Vec<u8>> {
        let description = self.packer.pack(
            block::DESCRIPTION,
            Window { start, end: start },
            records_before,
            &self.description,
        )?;
        Ok([MAGIC, &VERSION.to_le_bytes(), &description].concat())
    }

    /// Ends the current block, and returns the one that would end the file.
    fn ending(&mut self, now: Nanos) -> Result<Vec<u8>> {
        self.end_block(now);
        self.failure.take().map_or(Ok(()), Err)?;
        self.packer.pack(block::END, Window { start: now, end: now }, self.records_before, &[])
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        // After a failure the file stays as it is, with all its whole blocks.
        let Some(mut file) = self.file.take() else { return Ok(()) };
        file.write(bytes).map(|()| self.file = Some(file))
    }

    fn end_block(&mut self, end: Nanos) {
        if let Err(error) = self.try_end_block(end.max(self.block_start)) {
            self.failure.get_or_insert(error);
        }
    }

    fn try_end_block(&mut self, end: Nanos) -> Result<()> {
        let (start, records_before) =
            (std::mem::replace(&mut self.block_start, end), self.records_before);
        self.records_before += self.encoder.records();
        let bytes = self.packer.pack(
            block::EVENTS,
            Window { start, end },
            records_before,
            self.encoder.take(),
        )?;
        let Some(flight) = &mut self.flight else { return self.write(&bytes) };
        let is_first_since = flight.blocks.back().is_none_or(|before| before.start < start);
        let starts_with_census = start == self.latest_census && is_first_since;
        flight.keep(Kept { bytes: bytes.into(), start, records_before, starts_with_census }, end);
        Ok(())
    }
}

impl Flight {
    fn new(length: Nanos, replaces: bool) -> Self {
        Self { length, blocks: VecDeque::new(), bytes: 0, next_census: Nanos(0), replaces }
    }

    fn census_period(&self) -> Nanos {
        Nanos(self.length.0 / 4).clamp(Nanos::millis(100), Nanos::seconds(10))
    }

    fn keep(&mut self, block: Kept, now: Nanos) {
        self.bytes += block.bytes.len();
        self.blocks.push_back(block);
        let old = self.blocks.partition_point(|kept| kept.start <= now - self.length);
        let mut surplus =
            self.blocks.range(..old).rposition(|kept| kept.starts_with_census).unwrap_or(0);
        while (surplus > 0 || self.bytes > MAX_BYTES_KEPT)
            && let Some(oldest) = self.blocks.pop_front()
        {
            self.bytes -= oldest.bytes.len();
            surplus = surplus.saturating_sub(1);
        }
    }
}
