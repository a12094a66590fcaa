//! The events that a device chose with `-e`, once they have been looked up.

use super::syntax::{Item, Named};
use super::{Attribute, EventList, Selector};
use crate::cpus::grown_to;
use crate::expression::mistake;
use crate::source::Origin;
use crate::{Batch, Context, Error, Event, Kind, Schema, Setup};

/// The facility that gives a tracepoint's events whichever thread they happen in. They belong to no thread.
#[doc(hidden)]
pub const UNSCOPED: &str = "unscoped";

/// How a device wants its events.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner<'a> {
    /// For every event that has no `key=`.
    pub key: Option<&'a str>,
    /// Whether every event has its stack.
    pub with_stacks: bool,
    /// The attributes that it takes as expressions. Any device takes a field's name for `key=`.
    pub attributes: &'a [Attribute],
    /// The list whose tracepoints are [unscoped](UNSCOPED), if the source can do that. They get stacks only by `stack`.
    pub unscoped: Option<usize>,
}

/// What a device chose.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    selectors: Vec<Selector>,
    by_kind: Vec<Vec<usize>>,
    /// For each item, how many more events its `-N` allows.
    allowances: Vec<u64>,
    silent_items: usize,
}

impl Manner<'_> {
    /// A recording may be given the very lists that a profiler will later be.
    fn of_recording(with_stacks: bool) -> Self {
        Self { with_stacks, attributes: &Attribute::ALL, ..Self::default() }
    }
}

impl Selection {
    /// Looks the events up and asks for them. The device's sources must be
    /// [those of the lists](EventList::producers). `key` and `with_stacks` apply to every event that
    /// does not say otherwise.
    pub fn new(
        lists: &[EventList],
        key: Option<&str>,
        with_stacks: bool,
        setup: &mut Setup,
    ) -> Result<Self, Error> {
        Self::in_manner(lists, Manner { key, with_stacks, ..Manner::default() }, setup)
    }

    /// The same with more choices.
    #[doc(hidden)]
    pub fn in_manner(
        lists: &[EventList],
        manner: Manner,
        setup: &mut Setup,
    ) -> Result<Self, Error> {
        let selection = Self::look_up(lists, manner, true, setup)?;
        match selection.silent_items {
            0 => Ok(selection),
            _ => Err(Error::new(
                "-e names a profiler that emits no events; `prof list` shows those that do",
            )),
        }
    }

    /// Only asks for the events, and for whatever the profilers among them need.
    pub fn subscribe(
        lists: &[EventList],
        with_stacks: bool,
        setup: &mut Setup,
    ) -> Result<(), Error> {
        Self::look_up(lists, Manner::of_recording(with_stacks), true, setup).map(drop)
    }

    /// The same, without the profilers' own events, which they then need not work out.
    pub fn subscribe_to_kernel(
        lists: &[EventList],
        with_stacks: bool,
        setup: &mut Setup,
    ) -> Result<(), Error> {
        Self::look_up(lists, Manner::of_recording(with_stacks), false, setup).map(drop)
    }

    fn look_up(
        lists: &[EventList],
        manner: Manner,
        wants_emitted: bool,
        setup: &mut Setup,
    ) -> Result<Self, Error> {
        let mut selection = Self::default();
        let mut sources = 0..;
        for (index, list) in lists.iter().enumerate() {
            for item in &list.items {
                let source =
                    matches!(item.what, Named::Profiler { .. }).then(|| sources.next()).flatten();
                let is_unscoped = manner.unscoped == Some(index);
                let unscoped = is_unscoped.then(|| look_up_unscoped(item, setup)).flatten();
                let is_scoped = unscoped.is_none();
                let found = unscoped
                    .map_or_else(|| look_up(item, source, setup), Ok)
                    .map_err(|error| mistake(&list.text, item.at, error))?;
                selection.silent_items += usize::from(found.is_empty());
                for event in found {
                    let mut selector =
                        Selector::new((item, &list.text), event, manner.key, manner.attributes)?;
                    let kind = selector.kind;
                    selector.is_scoped = is_scoped;
                    (selector.list, selector.source, selector.item) =
                        (index, source, selection.allowances.len());
                    selector.with_stack |= manner.with_stacks && !is_unscoped || source.is_some();
                    if wants_emitted || source.is_none() {
                        setup.want_narrowed(kind, selector.kernel_filter(), selector.with_stack);
                    }
                    grown_to(&mut selection.by_kind, kind.index()).push(selection.selectors.len());
                    selection.selectors.push(selector);
                }
                selection.allowances.push(item.attributes.limit.unwrap_or(u64::MAX));
            }
        }
        Ok(selection)
    }

    /// Every selector, in the order typed.
    pub fn selectors(&self) -> &[Selector] {
        &self.selectors
    }

    /// Replaces `matches` with the places among [`selectors`](Self::selectors) of those that choose this event.
    #[inline]
    pub fn choose(
        &mut self,
        batch: Batch,
        event: &Event,
        context: &Context,
        matches: &mut Vec<usize>,
    ) {
        matches.clear();
        for &index in self.by_kind.get(event.kind.index()).into_iter().flatten() {
            let selector = &self.selectors[index];
            if self.allowances[selector.item] > 0 && selector.passes(batch, event, context) {
                self.allowances[selector.item] -= 1;
                matches.push(index);
            }
        }
    }

    /// Makes a selector untraced, as if it had the attribute.
    pub fn untrace(&mut self, selector: usize) {
        self.selectors[selector].untraced = true;
    }

    /// Whether every item has reached its `-N`.
    pub fn is_exhausted(&self) -> bool {
        self.allowances.iter().all(|left| *left == 0)
    }
}

fn look_up_unscoped(item: &Item, setup: &mut Setup) -> Option<Vec<(Kind, Schema)>> {
    let Named::Kernel(origin @ Origin::Tracepoint { .. }) = &item.what else { return None };
    setup.find(&Origin::Events { facility: UNSCOPED.into(), name: origin.to_string() }).ok()
}

fn look_up(
    item: &Item,
    source: Option<usize>,
    setup: &mut Setup,
) -> Result<Vec<(Kind, Schema)>, Error> {
    let (profiler, event) = match &item.what {
        Named::Kernel(origin) => return setup.find(origin),
        Named::Profiler { source, event, .. } => (&source.profiler, event),
    };
    let offered = || setup.offered().filter(|offer| Some(offer.source) == source);
    let chosen = offered()
        .filter(|offer| event.as_ref().map_or(offer.is_default, |name| offer.schema.name == *name));
    if item.attributes.stack && chosen.clone().any(|offer| !offer.is_default) {
        return Err(Error::new(format!(
            "this event has no stack; {profiler}//stack/ gives those that do"
        )));
    }
    let chosen: Vec<_> = chosen.map(|offer| (offer.kind, offer.schema.clone())).collect();
    // A profiler that emits nothing may be named for what it asks of a recording.
    if chosen.is_empty() && (offered().next().is_some() || event.is_some()) {
        let names: Vec<_> = offered().map(|offer| &*offer.schema.name).collect();
        return Err(Error::new(format!(
            "{profiler} has no such event; it has {}",
            names.join(", ")
        )));
    }
    Ok(chosen)
}
