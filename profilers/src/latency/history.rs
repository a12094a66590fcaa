//! The latest events, for `--detail`.

use std::collections::VecDeque;

use prof_core::identity::Identity;
use prof_core::report::{Column, Events, Listed, Report, Row, RowType};
use prof_core::select::{Scalar, Selection, Selector};
use prof_core::stack::Stack;
use prof_core::{Batch, Context, Cpu, Event, Nanos, Outcome, Window};
use serde::Serialize;

use super::detail::{Detail, Word};
use crate::chosen;

const KEPT: usize = 65_536;
/// For one span. Half are its first events, and half its last.
const LISTED: usize = 200;

/// More outliers than this do not wait for the events after them.
const MAX_WAITING: usize = 1_024;

static OMITTED: RowType = RowType::sentence(
    "omitted",
    &[
        Column::count("events").titled("events left out of the middle of the list below: "),
        Column::flag(
            "earlier_forgotten",
            "; its first events are older than the 65,536 that are kept",
        )
        .shown(),
    ],
);

#[derive(Serialize)]
struct Omitted {
    events: usize,
    earlier_forgotten: bool,
}

#[derive(Default)]
struct SavedEvent {
    selector: usize,
    time: Nanos,
    cpu: Cpu,
    thread: Identity,
    fields: Vec<u8>,
    stack: Option<Stack>,
    /// Only if it is compared.
    key: Option<Scalar>,
}

/// A span that is printed.
pub(super) struct Outlier {
    pub(super) row: Row,
    pub(super) window: Window,
    /// Where it started, and where it ended.
    pub(super) ends: [(Identity, Cpu); 2],
    pub(super) key: Option<Scalar>,
}

pub(super) struct History {
    detail: Detail,
    events: VecDeque<SavedEvent>,
    forgotten_until: Option<Nanos>,
    waiting: VecDeque<Outlier>,
}

impl History {
    pub(super) fn new(detail: Detail) -> Self {
        Self { detail, events: VecDeque::new(), forgotten_until: None, waiting: VecDeque::new() }
    }

    pub(super) fn add(
        &mut self,
        index: usize,
        selector: &Selector,
        thread: Identity,
        batch: Batch,
        event: &Event,
        context: &Context,
    ) {
        let oldest = (self.events.len() >= KEPT).then(|| self.events.pop_front()).flatten();
        self.forgotten_until = oldest.as_ref().map(|oldest| oldest.time);
        let mut fields = oldest.unwrap_or_default().fields;
        batch.bytes(event).clone_into(&mut fields);
        let stack = selector.stack(batch, event, context);
        self.events.push_back(SavedEvent {
            selector: index,
            time: event.time,
            cpu: event.cpu,
            thread,
            fields,
            stack,
            key: (self.detail.sameness.contains(&Word::SameKey))
                .then(|| selector.key_of(&chosen::subject(batch, event, &thread, context)))
                .flatten(),
        });
    }

    pub(super) fn explain(
        &mut self,
        outlier: Outlier,
        selection: &Selection,
        context: &mut Context,
    ) -> Outcome {
        self.waiting.push_back(outlier);
        let is_due = self.detail.after == Nanos(0) || self.waiting.len() > MAX_WAITING;
        self.waiting
            .pop_front_if(|_| is_due)
            .map_or(Ok(()), |outlier| self.report(outlier, selection, context))
    }

    pub(super) fn report_due(
        &mut self,
        now: Nanos,
        selection: &Selection,
        context: &mut Context,
    ) -> Outcome {
        while let Some(outlier) =
            self.waiting.pop_front_if(|first| first.window.end + self.detail.after <= now)
        {
            self.report(outlier, selection, context)?;
        }
        Ok(())
    }

    fn belongs(&self, kept: &SavedEvent, outlier: &Outlier) -> bool {
        let Detail { sameness, ends, .. } = &self.detail;
        let is_same = |word: &Word, (thread, cpu): &(Identity, Cpu)| match (word, &outlier.key) {
            (Word::SameCpu, _) => kept.cpu == *cpu,
            (Word::SamePid, _) => kept.thread.pid == thread.pid,
            (Word::SameKey, Some(_)) => kept.key == outlier.key,
            _ => kept.thread.serial == thread.serial,
        };
        let mut compared = outlier.ends.iter().zip(ends).filter(|(_, counts)| **counts);
        sameness.is_empty()
            || compared.any(|(end, _)| sameness.iter().any(|word| is_same(word, end)))
    }

    fn report(&self, outlier: Outlier, selection: &Selection, context: &mut Context) -> Outcome {
        let (Detail { before, after, hidden_under, .. }, window) = (&self.detail, outlier.window);
        let selector = |kept: &SavedEvent| &selection.selectors()[kept.selector];
        let from = self.events.partition_point(|kept| kept.time < window.start - *before);
        let around = self.events.range(from..).take_while(|kept| kept.time <= window.end + *after);
        let all: Vec<_> = around.filter(|kept| self.belongs(kept, &outlier)).collect();
        let is_near = |later: usize| {
            (1..all.len()).contains(&later) && all[later].time - all[later - 1].time < *hidden_under
        };
        let stands_out = |index: &usize| !(is_near(*index) && is_near(index + 1));
        let mut chosen: Vec<_> =
            (0..all.len()).filter(stands_out).map(|index| all[index]).collect();
        context.report(Report::Row(outlier.row));
        let omitted = Omitted {
            events: chosen.len().saturating_sub(LISTED),
            earlier_forgotten: self
                .forgotten_until
                .is_some_and(|until| until >= window.start - *before),
        };
        if omitted.events > 0 {
            chosen.drain(LISTED / 2..LISTED / 2 + omitted.events);
        }
        if omitted.events > 0 || omitted.earlier_forgotten {
            context.report(Report::Row(Row::of(&OMITTED, &omitted)?.at(window.end)));
        }

        let mut events = Events { within: Some(window), ..Events::default() };
        for kept in chosen {
            let SavedEvent { time, cpu, thread, .. } = *kept;
            let frames = kept.stack.as_ref().map(|stack| selector(kept).frames(stack, context));
            let fields = events.bytes.len()..events.bytes.len() + kept.fields.len();
            events.bytes.extend_from_slice(&kept.fields);
            events.listed.push(Listed {
                event_type: selector(kept).event_type.clone(),
                time,
                cpu,
                thread: *thread,
                fields,
                frames,
            });
        }
        context.report(Report::Events(events));
        Ok(())
    }
}
