//! Requests to block devices: the events of the facility `disks`.

use std::mem::offset_of;

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::object::name_values;
use crate::source::Origin;
use crate::{Extent, FieldType, Nanos, Schema, Thread};

/// The name of the facility.
pub const FACILITY: &str = "disks";

/// What a request asks of its device.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    NoUninit,
    CheckedBitPattern,
    serde::Serialize,
)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Operation {
    #[default]
    Read,
    Write,
    Flush,
    Discard,
    Other,
}

impl Operation {
    const NAMES: [&str; 5] = ["read", "write", "flush", "discard", "other"];

    /// What reports call it.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// The kernel's name for a disk or a partition, padded with zeros.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    bytemuck::Pod,
    bytemuck::Zeroable,
)]
#[repr(transparent)]
pub struct DiskName([u8; 32]);

impl DiskName {
    /// The kernel allows no longer name than this holds.
    pub fn new(name: &str) -> Self {
        let mut own = Self::default();
        own.0.iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
        own
    }
}

impl std::fmt::Display for DiskName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').fmt(f)
    }
}

impl serde::Serialize for DiskName {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A request that has just completed. Its three stages add up to its duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct DiskRequest {
    /// When its first part was handed to the block layer.
    pub start: Nanos,
    /// From then until it completed.
    pub duration: Nanos,
    /// Before it was in a queue: while it was batched, or waited for room there.
    pub submit_time: Nanos,
    /// In the queue of the I/O scheduler.
    pub queue_time: Nanos,
    /// With the driver and the device.
    pub device_time: Nanos,
    /// Its first sector on the disk.
    pub sector: u64,
    /// Its size.
    pub bytes: u32,
    /// Who submitted it.
    pub issuer: Thread,
    /// Its disk.
    pub disk: DiskName,
    /// Its partition, or else its disk again.
    pub partition: DiskName,
    /// What it asked.
    pub operation: Operation,
    /// Whether it ended in an error.
    pub has_failed: bool,
    /// Whether it was ever in the scheduler's queue.
    pub was_queued: bool,
    /// Unused.
    pub padding: u8,
}

impl DiskRequest {
    /// How to ask for every request, each as an event of its issuer.
    pub fn of_issuers() -> Origin {
        Origin::Events { facility: FACILITY.into(), name: "request".into() }
    }

    /// How to ask, beside that, for each again whoever issued it. It then belongs to no thread.
    pub fn of_anyone() -> Origin {
        Origin::Events { facility: FACILITY.into(), name: "any".into() }
    }

    /// How to ask for those that [span a tick](crate::stack::StackNeeds::spans_tick), whoever issued them.
    pub fn sampled() -> Origin {
        Origin::Events { facility: FACILITY.into(), name: "sample".into() }
    }

    /// Its fields, under this name.
    pub fn schema(name: &str) -> Schema {
        let (issuer, name_type) =
            (offset_of!(Self, issuer), FieldType::Text(Extent::Fixed(size_of::<DiskName>())));
        let fields = [
            ("disk", offset_of!(Self, disk), name_type),
            ("partition", offset_of!(Self, partition), name_type),
            ("operation", offset_of!(Self, operation), FieldType::U8),
            ("sector", offset_of!(Self, sector), FieldType::U64),
            ("bytes", offset_of!(Self, bytes), FieldType::U32),
            ("start", offset_of!(Self, start), FieldType::U64),
            ("duration", offset_of!(Self, duration), FieldType::U64),
            ("submit_time", offset_of!(Self, submit_time), FieldType::U64),
            ("queue_time", offset_of!(Self, queue_time), FieldType::U64),
            ("device_time", offset_of!(Self, device_time), FieldType::U64),
            ("failed", offset_of!(Self, has_failed), FieldType::U8),
            ("issuer_tid", issuer + offset_of!(Thread, tid), FieldType::U32),
            ("issuer_pid", issuer + offset_of!(Thread, pid), FieldType::U32),
            ("issuer_comm", issuer + offset_of!(Thread, comm), FieldType::COMM),
        ];
        let mut schema = Schema::new(name, &fields);
        name_values(&mut schema, "operation", &Operation::NAMES.join(" "));
        schema
    }
}
