//! Reads one of the kernel's ring buffers.
//!
//! `aya` maps all of the data twice, so that a record can wrap, and the kernel then counts it twice in
//! prof's memory. Here only as much is mapped again as the longest record needs.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use aya_obj::generated::{BPF_RINGBUF_BUSY_BIT, BPF_RINGBUF_DISCARD_BIT, BPF_RINGBUF_HDR_SZ};
use memmap2::{MmapOptions, MmapRaw};
use rustix::param::page_size;

const HEADER: usize = BPF_RINGBUF_HDR_SZ as usize;

pub(crate) struct RingBuffer {
    map: OwnedFd,
    /// A page with the position up to which the kernel may reuse the ring.
    consumer: MmapRaw,
    /// A page with the position up to which it has reserved, and then the data.
    producer: MmapRaw,
    size: usize,
    /// The end of the record that was last given out.
    position: u64,
}

fn position_in(page: &MmapRaw) -> &AtomicU64 {
    // SAFETY: the mapping starts with an aligned word, which is only ever accessed whole.
    unsafe { &*page.as_ptr().cast() }
}

impl RingBuffer {
    pub(super) fn map(map: OwnedFd, size: usize, longest_record: usize) -> io::Result<Self> {
        let consumer = MmapOptions::new().len(page_size()).map_raw(&map)?;
        let length = page_size() + size + (HEADER + longest_record).min(size);
        let producer =
            MmapOptions::new().offset(page_size() as u64).len(length).map_raw_read_only(&map)?;
        Ok(Self { map, consumer, producer, size, position: 0 })
    }

    /// Frees the record before, and gives the next if that is complete.
    pub(crate) fn next(&mut self) -> Option<&[u8]> {
        loop {
            position_in(&self.consumer).store(self.position, SeqCst);
            if self.position == position_in(&self.producer).load(Acquire) {
                return None;
            }
            let start = page_size() + self.position as usize % self.size;
            // SAFETY: each record starts with an aligned word, within the first copy of the data.
            let header =
                unsafe { &*self.producer.as_ptr().add(start).cast::<AtomicU32>() }.load(Acquire);
            if header & BPF_RINGBUF_BUSY_BIT != 0 {
                return None;
            }
            let length = (header & !BPF_RINGBUF_DISCARD_BIT) as usize;
            self.position += (HEADER + length).next_multiple_of(HEADER) as u64;
            if header & BPF_RINGBUF_DISCARD_BIT == 0 {
                let mapped = length.min(self.producer.len() - start - HEADER);
                // SAFETY: it lies within the mapping, and the kernel leaves it alone until the next
                // call frees it, which the borrow must end for.
                return Some(unsafe {
                    std::slice::from_raw_parts(self.producer.as_ptr().add(start + HEADER), mapped)
                });
            }
        }
    }
}

impl AsFd for RingBuffer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.map.as_fd()
    }
}
