//! Puts an imported trace's events in order, and its losses in their place.
//!
//! Tools tell of a loss at its end, but the engine must hear of it at its start, which is that
//! CPU's event before. So events are held until every CPU has got past them, within bounds.

use prof_core::source::Round;
use prof_core::{Cpu, Gap, GapCause, Nanos, Sorter};

use super::Chunk;
use super::facts::{Fact, Interpreter, Seen};

/// A CPU that has been quiet for this long holds nothing back.
const LONGEST_WAIT: Nanos = Nanos::seconds(2);
/// About 25 MB. With more held, a quiet CPU holds nothing back.
const MOST_FOR_QUIET: usize = 1 << 18;
/// With more held, nothing does.
const MOST_HELD: usize = 1 << 21;

pub(super) struct Reorder {
    round: Round<Seen>,
    sorter: Sorter<Seen>,
    pub(super) interpreter: Interpreter,
    /// By CPU: the time of its latest event.
    reached: Vec<Option<Nanos>>,
    first: Nanos,
    latest: Nanos,
    /// Whether events of one time keep the file's order across CPUs.
    is_one_stream: bool,
    late_gaps: u64,
    start: Option<Nanos>,
}

impl Reorder {
    pub(super) fn new(interpreter: Interpreter, is_one_stream: bool) -> Self {
        let (round, sorter, reached) = Default::default();
        let (first, latest) = (Nanos::NEVER, Nanos(0));
        Self {
            round,
            sorter,
            interpreter,
            reached,
            first,
            latest,
            is_one_stream,
            late_gaps: 0,
            start: None,
        }
    }

    pub(super) fn latest(&self) -> Nanos {
        self.latest
    }

    #[inline]
    pub(super) fn push(&mut self, seen: Seen) {
        self.reach(seen.cpu, seen.time);
        self.round.push(if self.is_one_stream { 1 } else { seen.cpu.index() + 1 }, seen);
    }

    /// Takes note of an event that is of no other use.
    #[inline]
    pub(super) fn reach(&mut self, cpu: Cpu, time: Nanos) {
        if self.reached.len() <= cpu.index() {
            self.reached.resize(cpu.index() + 1, None);
        }
        self.reached[cpu.index()] = Some(time);
        (self.first, self.latest) = (self.first.min(time), self.latest.max(time));
    }

    /// A CPU's events are missing from its latest until `end`.
    pub(super) fn lose(&mut self, cpu: Cpu, events: u64, end: Nanos) {
        let start = self.reached.get(cpu.index()).copied().flatten().unwrap_or(self.first).min(end);
        self.add_gap(Gap { cpu: Some(cpu), events, start, end, cause: GapCause::Overflow });
    }

    pub(super) fn add_gap(&mut self, gap: Gap) {
        self.late_gaps += u64::from(gap.start < self.sorter.watermark());
        self.first = self.first.min(gap.start);
        self.round
            .push(0, Seen::bare(gap.start, gap.cpu.unwrap_or_default(), Fact::Lost(Box::new(gap))));
    }

    /// Whether so much has come that a release is worth its cost.
    pub(super) fn is_due(&self) -> bool {
        self.round.records() >= (self.sorter.held() / 2).max(4_096)
    }

    /// Releases what is safe, given that the file has nothing more up to `promised`.
    pub(super) fn release(&mut self, promised: Nanos, chunk: &mut Chunk) {
        let held = self.sorter.held() + self.round.records();
        let slowest = self.reached.iter().flatten().min().copied().unwrap_or_default();
        let is_waiting_for_all = self.reached.contains(&None) || self.start.is_none();
        let passed = if is_waiting_for_all { Nanos(0) } else { slowest - Nanos(1) };
        let safe = promised.min(passed.max(self.latest - LONGEST_WAIT));
        let halfway = Nanos(self.sorter.watermark().max(self.first).0.midpoint(self.latest.0));
        let forced = match held {
            ..MOST_FOR_QUIET => Nanos(0),
            MOST_FOR_QUIET..MOST_HELD => halfway.min(promised),
            _ => halfway,
        };
        self.release_to(safe.max(forced), chunk);
    }

    pub(super) fn finish(&mut self, chunk: &mut Chunk) {
        self.release_to(Nanos::NEVER, chunk);
        if self.late_gaps > 0 {
            chunk.notes.push(format!(
                "it tells of {} losses long after they began; stays that ended meanwhile were counted, and may be wrong",
                self.late_gaps
            ));
        }
    }

    fn release_to(&mut self, watermark: Nanos, chunk: &mut Chunk) {
        self.round.watermark = watermark;
        self.sorter.merge(&mut self.round, |seen| self.interpreter.take(seen, &mut chunk.records));
        self.interpreter.complete(&mut chunk.records);
        if !chunk.records.is_empty() {
            self.start.get_or_insert(self.first);
        }
        (chunk.start, chunk.end) = (self.first, self.sorter.watermark().min(self.latest));
    }
}
