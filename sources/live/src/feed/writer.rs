//! Makes records of events and totals that a schema describes. The engine, recordings and plugins
//! handle these without knowing what they mean.

use std::sync::Arc;

use prof_core::source::{Record, RecordData, TaskKey, TracedEvents};
use prof_core::{Cpu, Kind, Nanos, Payload};

/// Collects events, whose records then share one allocation.
#[derive(Default)]
pub(crate) struct EventWriter {
    heads: Vec<(Nanos, Cpu, Kind)>,
    events: TracedEvents,
}

impl EventWriter {
    /// Threads will be given by their ids in prof's pid namespace, if `by_visible_tid`.
    pub(crate) fn new(by_visible_tid: bool) -> Self {
        Self { heads: Vec::new(), events: TracedEvents { by_visible_tid, ..Default::default() } }
    }

    /// Adds an event whose fields `write` appends. Gives `None`, and adds nothing, if `write` does.
    ///
    /// For totals, `thread` is [`TaskKey::TOTALS`] and `time` is the start of their period.
    #[inline]
    pub(crate) fn push(
        &mut self,
        (time, cpu): (Nanos, Cpu),
        kind: Kind,
        thread: TaskKey,
        write: impl FnOnce(&mut Vec<u8>) -> Option<()>,
    ) -> Option<()> {
        let TracedEvents { bytes, events, .. } = &mut self.events;
        let start = bytes.len();
        write(bytes)?;
        events.push((thread, start..bytes.len()));
        self.heads.push((time, cpu, kind));
        Some(())
    }

    /// The same for fields that are a struct.
    pub(crate) fn push_fields(
        &mut self,
        stamp: (Nanos, Cpu),
        kind: Kind,
        thread: TaskKey,
        fields: &impl Payload,
    ) -> Option<()> {
        self.push(stamp, kind, thread, |bytes| {
            bytes.extend_from_slice(bytemuck::bytes_of(fields));
            Some(())
        })
    }

    /// Moves the events to `records`.
    pub(crate) fn flush(&mut self, records: &mut Vec<Record>) {
        let empty = Self::new(self.events.by_visible_tid).events;
        let shared = Arc::new(std::mem::replace(&mut self.events, empty));
        let record = |(index, (time, cpu, kind))| {
            Record::new(time, cpu, RecordData::Traced(kind, index, shared.clone()))
        };
        records.extend((0..).zip(self.heads.drain(..)).map(record));
    }
}
