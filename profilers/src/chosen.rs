//! What profilers that take any events with `-e` have in common.

use prof_core::expression::Subject;
use prof_core::report::Report;
use prof_core::select::{Selection, Selector};
use prof_core::{Batch, Context, Error, Event, Kind, Schema, Setup, Thread};

pub(crate) const EVENTS_HELP: &str = "Events: system:name/filter/attribute/, profiler/options/, kprobe:function, uprobe:function@\"file\" or usdt:probe";

/// As a producer, such a profiler passes on the events that it chose.
pub(crate) struct Forwarder {
    /// By selector.
    kinds: Vec<Kind>,
}

impl Forwarder {
    /// `None` unless the device is a producer.
    pub(crate) fn plan(selection: &Selection, setup: &mut Setup) -> Result<Option<Self>, Error> {
        if !setup.is_producer() {
            return Ok(None);
        }
        let announce = |selector: &Selector| {
            setup.emits(Schema {
                name: selector.event_type.label.clone(),
                ..selector.event_type.schema.clone()
            })
        };
        Ok(Some(Self {
            kinds: selection.selectors().iter().map(announce).collect::<Result<_, _>>()?,
        }))
    }

    pub(crate) fn pass(&self, selector: usize, batch: Batch, event: &Event, context: &mut Context) {
        context.emit_like(event, self.kinds[selector], batch.bytes(event));
    }

    pub(crate) fn pass_all(&self, selection: &mut Selection, batch: Batch, context: &mut Context) {
        let mut matches = Vec::new();
        for event in batch.events() {
            selection.choose(batch, event, context, &mut matches);
            matches.iter().for_each(|selector| self.pass(*selector, batch, event, context));
        }
    }
}

#[inline]
pub(crate) fn subject<'a, 'c>(
    batch: Batch<'a>,
    event: &Event,
    thread: &'a Thread,
    context: &'a Context<'c>,
) -> Subject<'a, 'c> {
    Subject { bytes: batch.bytes(event), thread, cpu: event.cpu, context }
}

/// Its alias, or its name without the system.
pub(crate) fn short_name(selector: &Selector) -> &str {
    let name = &selector.event_type.schema.name;
    let is_static_probe = name.starts_with("usdt:");
    let own = if is_static_probe { name.rsplit_once(':') } else { name.split_once(':') };
    selector.alias().or(own.map(|(_, own)| own)).unwrap_or(name)
}

pub(crate) fn say_none_happened(context: &mut Context) {
    if context.has_run() {
        let note = "none of these events happened in a thread in scope, or none passed its filter";
        context.report(Report::Note(note.into()));
    }
}
