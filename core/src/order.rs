//! Puts the records of many buffers in one order.
//!
//! Each buffer's records wait in a lane, sorted by time. A round adds to the lanes and raises
//! the watermark; then a merge releases everything up to the watermark by (time, buffer, place
//! in the buffer). An empty lane holds nothing back. A record that arrives below an earlier
//! watermark keeps its time and comes out first, so the caller can tell that it is late.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use crate::Nanos;
use crate::source::{Record, Round, Timed};

/// Merges rounds into one stream in time order.
#[derive(Debug)]
pub struct Sorter<R = Record> {
    lanes: Vec<Lane<R>>,
    /// The first unreleased record of each lane that has one due, as time and lane in one number.
    heads: BinaryHeap<Reverse<u128>>,
    watermark: Nanos,
}

#[derive(Debug)]
struct Lane<R> {
    records: Vec<R>,
    released: usize,
}

impl<R> Default for Sorter<R> {
    fn default() -> Self {
        Self { lanes: Vec::new(), heads: BinaryHeap::new(), watermark: Nanos(0) }
    }
}

impl<R: Timed> Sorter<R> {
    /// Everything up to this time has been released.
    pub fn watermark(&self) -> Nanos {
        self.watermark
    }

    /// How many records are waiting for the watermark.
    pub fn held(&self) -> usize {
        self.lanes.iter().map(|lane| lane.records.len()).sum()
    }

    /// Takes the round's records, leaving it empty for reuse, and releases those that are due.
    #[inline]
    pub fn merge(&mut self, round: &mut Round<R>, mut release: impl FnMut(&R)) {
        self.watermark = self.watermark.max(round.watermark);
        if self.lanes.len() < round.buffers.len() {
            self.lanes
                .resize_with(round.buffers.len(), || Lane { records: Vec::new(), released: 0 });
        }
        for (lane, buffer) in self.lanes.iter_mut().zip(&mut round.buffers) {
            lane.add(buffer);
        }

        let watermark = self.watermark;
        let lanes = self.lanes.iter().enumerate();
        self.heads.extend(lanes.filter_map(|(index, lane)| lane.head(index, watermark)));
        while let Some(mut head) = self.heads.peek_mut() {
            let index = head.0 as u64 as usize;
            let lane = &mut self.lanes[index];
            release(&lane.records[lane.released]);
            lane.released += 1;
            match lane.head(index, watermark) {
                Some(next) => *head = next,
                None => drop(PeekMut::pop(head)),
            }
        }

        for lane in &mut self.lanes {
            lane.records.drain(..std::mem::take(&mut lane.released));
        }
    }
}

impl<R: Timed> Lane<R> {
    fn add(&mut self, buffer: &mut Vec<R>) {
        let unchecked = self.records.len().saturating_sub(1);
        self.records.append(buffer);
        // An interrupt can stamp and write a record between another's stamp and write.
        if !self.records[unchecked..].is_sorted_by_key(R::time) {
            self.records.sort_by_key(R::time);
        }
    }

    #[inline]
    fn head(&self, index: usize, watermark: Nanos) -> Option<Reverse<u128>> {
        let time = self.records.get(self.released)?.time();
        (time <= watermark).then_some(Reverse(u128::from(time.0) << 64 | index as u128))
    }
}
