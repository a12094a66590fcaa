//! The event for a pair of events, and the place of a pair among those that it is nested in.

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};
use prof_core::select::Scalar;
use prof_core::{Event, FieldType, Nanos, Schema};

use super::Start;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Pair {
    start: Nanos,
    duration: Nanos,
    /// Zero for a key that is text.
    key: i64,
    /// Which `-e` started it, from 1.
    step: u64,
}

impl Pair {
    pub(crate) fn new(start: &Start, end: &Event, key: Option<&Scalar>, list: usize) -> Self {
        let key = if let Some(Scalar::Number(number)) = key { *number as i64 } else { 0 };
        Self { start: start.time, duration: end.time - start.time, key, step: list as u64 + 1 }
    }

    pub(crate) fn schema(name: &str) -> Schema {
        let fields = [
            ("start", offset_of!(Self, start), FieldType::U64),
            ("duration", offset_of!(Self, duration), FieldType::U64),
            ("key", offset_of!(Self, key), FieldType::I64),
            ("step", offset_of!(Self, step), FieldType::U64),
        ];
        Schema::new(name, &fields)
    }
}

/// The selectors of entries, the outermost first, each plus one. Its order is that of a tree's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Path([u8; 24]);

impl Path {
    pub(crate) const MAX_SELECTORS: usize = u8::MAX as usize;

    pub(super) fn selectors(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().map_while(|one| usize::from(one).checked_sub(1))
    }

    /// One level deeper. At the greatest depth, it replaces the last.
    pub(crate) fn then(mut self, selector: usize) -> Self {
        self.0[self.selectors().count().min(self.0.len() - 1)] = selector as u8 + 1;
        self
    }
}
