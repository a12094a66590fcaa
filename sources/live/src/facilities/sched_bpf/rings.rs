//! Reads the ring of each CPU. bpf/rings.h describes the writing side.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use bytemuck::Zeroable;
use prof_core::source::{Record, Round};
use prof_core::{Cpu, Gap, GapCause, Nanos};

use super::decode::{SLOT_WORDS, decode_slot};
use super::shared::limit::BURST_SLOTS;
use super::shared::{Burst, Losses, Ring, word};
use crate::bpf::SharedWords;
use crate::feed::buffer_of;

/// A drain waits for writers, so this only has to cover clocks and store buffers.
pub(super) const SLACK: Nanos = Nanos::millis(1);

pub(super) const RING_WORDS: usize = size_of::<Ring>() / size_of::<u64>();

const LOSSES: [(usize, GapCause); 3] = [
    (word!(Ring, lost), GapCause::Overflow),
    (word!(Ring, lost_stacks), GapCause::Stacks),
    (word!(Ring, lost_traffic), GapCause::Traced),
];

pub(super) struct Rings {
    pub(super) controls: SharedWords,
    pub(super) slots: SharedWords,
    /// For each CPU, the ends of its latest gaps in events, in stacks and in traffic.
    pub(super) gap_ends: Vec<[Nanos; 3]>,
}

impl Rings {
    pub(super) fn announce_start(&self) {
        for control in self.controls.words().chunks_exact(RING_WORDS) {
            control[word!(Ring, has_started)].store(1, Release);
        }
    }

    /// Waits until every record stamped before this call is in its buffer. A writer that is held
    /// up for over 0.2 s is left behind, and its record counted as late.
    pub(super) fn await_writers(&self) {
        for control in self.controls.words().chunks_exact(RING_WORDS) {
            for flag in
                [&control[word!(Ring, writing_slot)], &control[word!(Ring, writing_notices)]]
            {
                for attempt in 0..2_000 {
                    match flag.load(Acquire) {
                        0 => break,
                        _ if attempt < 1_000 => std::hint::spin_loop(),
                        _ => std::thread::sleep(Duration::from_micros(200)),
                    }
                }
            }
        }
    }

    /// Returns the causes of any new losses.
    pub(super) fn drain(
        &mut self,
        round: &mut Round,
        mut take_burst: impl FnMut(Burst),
    ) -> Vec<GapCause> {
        let mut causes = Vec::new();
        let controls = self.controls.words().chunks_exact(RING_WORDS);
        let (slots, _) = self.slots.words().as_chunks::<SLOT_WORDS>();
        let rings = controls.zip(slots.chunks_exact(slots.len() / self.gap_ends.len()));
        for ((cpu, gap_ends), (control, slots)) in (0..).map(Cpu).zip(&mut self.gap_ends).zip(rings)
        {
            let records = round.buffer(buffer_of(cpu));
            let (tail, head) = (
                control[word!(Ring, tail)].load(Relaxed),
                control[word!(Ring, head)].load(Acquire),
            );
            let read = |position: u64| {
                slots[position as usize & (slots.len() - 1)]
                    .each_ref()
                    .map(|word| word.load(Relaxed))
            };
            let mut filled = (tail..head).map(read);
            while let Some(slot) = filled.next() {
                if !decode_slot(cpu, slot, records) {
                    let mut burst = Burst::zeroed();
                    let parts = bytemuck::must_cast_mut::<_, [[u64; SLOT_WORDS]; 8]>(&mut burst);
                    parts
                        .iter_mut()
                        .take(BURST_SLOTS as usize)
                        .zip(&mut filled)
                        .for_each(|(part, slot)| *part = slot);
                    take_burst(burst);
                }
            }
            control[word!(Ring, tail)].store(head, Release);
            for ((word, cause), gap_end) in LOSSES.into_iter().zip(gap_ends) {
                if let Some(gap) = take_loss(cpu, &control[word..], gap_end, cause) {
                    records.push(Record::gap(gap));
                    causes.push(cause);
                }
            }
        }
        causes
    }
}

/// `losses` starts with a `struct losses`.
fn take_loss(cpu: Cpu, losses: &[AtomicU64], gap_end: &mut Nanos, cause: GapCause) -> Option<Gap> {
    let (count, seen) = (&losses[word!(Losses, count)], &losses[word!(Losses, seen)]);
    let (first_at, last_at) = (&losses[word!(Losses, first_at)], &losses[word!(Losses, last_at)]);
    let lost = count.load(Acquire);
    let events = lost - seen.load(Relaxed);
    if events == 0 {
        return None;
    }
    // A loss that raced with our last look did not restart the first time.
    let start = Nanos(first_at.load(Relaxed)).max(*gap_end);
    *gap_end = Nanos(last_at.load(Relaxed)).max(start);
    seen.store(lost, Release);
    Some(Gap { cpu: Some(cpu), events, start, end: *gap_end, cause })
}
