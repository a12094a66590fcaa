//! The tables and lines of the profilers of latency.

use std::borrow::Cow;
use std::cmp::Reverse;

use prof_core::identity::Serial;
use prof_core::report::{Column, Format, Report, Row, RowType};
use prof_core::select::{Attribute, Operand, Scalar, Selection};
use prof_core::{
    Context, Distribution, Error, Histogram, Nanos, Outcome, Pid, Summary, Thread, Tid, Window,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::split::ByState;
use super::syscall::Syscall;
use super::{Path, Span};
use crate::columns::*;

/// With `--perins`, keys after this many in a window share one row.
const MAX_ROWS: usize = 100_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    #[default]
    Pairs,
    Nested,
    Syscalls,
    RunDelays,
}

/// What sort of span a row is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Label {
    /// From one selector's event to another's.
    Selectors(usize, usize),
    Nested(Path),
    Words(&'static str, &'static str),
    Syscall(Syscall),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Named<'a> {
    Pair { from: &'a str, to: &'a str },
    Nested { path: Vec<&'a str>, from: &'a str, to: &'a str },
    Syscall { name: Cow<'static, str> },
}

impl Label {
    fn named(self, selection: &Selection) -> Named<'_> {
        let label = |index: usize| &*selection.selectors()[index].event_type.label;
        match self {
            Self::Selectors(from, to) => Named::Pair { from: label(from), to: label(to) },
            Self::Nested(path) => {
                let entry = self.first_selector().unwrap_or_default();
                Named::Nested {
                    path: path.selectors().map(label).collect(),
                    from: label(entry),
                    to: label(entry + 1),
                }
            }
            Self::Words(from, to) => Named::Pair { from, to },
            Self::Syscall(call) => Named::Syscall { name: call.name() },
        }
    }

    fn first_selector(self) -> Option<usize> {
        match self {
            Self::Selectors(from, _) => Some(from),
            Self::Nested(path) => path.selectors().last(),
            Self::Words(..) | Self::Syscall(_) => None,
        }
    }

    /// The key as `printkey=` shows it.
    fn printed(self, key: Scalar, selection: &Selection, context: &Context) -> Scalar {
        let printer = self
            .first_selector()
            .and_then(|from| selection.selectors()[from].expression(Attribute::PrintKey));
        printer.and_then(|printer| printer.of_key(&key, context)).unwrap_or(key)
    }

    pub(super) fn title(self, selection: &Selection) -> String {
        match self.named(selection) {
            Named::Pair { from, to } => format!("{from} => {to}"),
            Named::Nested { path, .. } => path.join(" > "),
            Named::Syscall { name } => name.into(),
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Owner {
    Everyone,
    /// With the thread's number if the key is its id, which another may have later.
    Key(Scalar, Option<Serial>),
    Thread(Pid, Tid, Serial),
}

impl Owner {
    /// Whose row a span goes to with `--perins`.
    #[inline]
    pub(super) fn of(span: &Span, selection: &Selection) -> Self {
        let thread = &span.start.thread;
        let Some(key) = span.key.clone() else {
            return Self::Thread(thread.pid, thread.tid, thread.serial);
        };
        let Some(from) = span.label.first_selector() else { return Self::Key(key, None) };
        let is_tid = selection.selectors()[from].key == Some(Operand::Tid);
        Self::Key(key, is_tid.then_some(thread.serial))
    }
}

#[derive(Default)]
struct Sums {
    lengths: Distribution,
    /// In place of those, if the source counts.
    counted: Option<Box<Histogram>>,
    errors: u64,
    states: Option<ByState>,
    thread: Thread,
}

#[derive(Serialize)]
struct SpanRow<'a> {
    #[serde(flatten)]
    named: Named<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Scalar>,
    #[serde(flatten)]
    thread: Option<Thread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<u64>,
    #[serde(flatten)]
    summary: Option<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ns: Option<Nanos>,
    #[serde(skip_serializing_if = "Option::is_none")]
    states: Option<ByState>,
    #[serde(flatten)]
    window: Window,
}

const KEY: Column = Column::id("key");
const STATES: Column = Column::breakdown("states");

/// Which columns a table has.
#[derive(Clone, Copy, PartialEq)]
struct Shape {
    form: Form,
    has_key: bool,
    has_thread: bool,
    has_states: bool,
}

impl Shape {
    fn row_type(self) -> &'static RowType {
        static PAIR: RowType = RowType::table("pair", &[]).primary();
        static SYSCALL: RowType = RowType::table("syscall", &[]).primary();
        let Self { form, has_key, has_thread, has_states } = self;
        let is_syscall = form == Form::Syscalls;
        let path = Column::label("path").titled("entry").formatted(Format::Path);
        let nested = [path, Column::label("from"), Column::label("to"), DISTRIBUTION];
        let pair = [
            Column::label("from").titled("start"),
            Column::literal("=>").titled("=>"),
            Column::label("to").titled("end"),
            DISTRIBUTION,
        ];
        // `errors` stands between the distribution's count and its durations.
        let (calls, durations) = DISTRIBUTION.members.split_at(1);
        let errors = [Column::count("errors").titled("errors"), Column::distribution()];
        let syscall =
            [&[Column::label("name").titled("syscall")], calls, &errors, durations].concat();
        let groups: [(bool, &[Column]); 5] = [
            (has_key && !has_thread, &[KEY.titled("key")]),
            (has_thread, &[KEY, THREAD, PID, COMM]),
            (
                true,
                match form {
                    Form::Syscalls => &syscall,
                    Form::Nested => &nested,
                    Form::Pairs | Form::RunDelays => &pair,
                },
            ),
            (has_states, &[STATES.titled("by state")]),
            (true, &[WINDOW]),
        ];
        let columns: Vec<Column> =
            groups.iter().filter(|group| group.0).flat_map(|group| group.1).copied().collect();
        if is_syscall { &SYSCALL } else { &PAIR }.with_columns(&columns)
    }
}

/// An outlier's line, with these columns to say what it was.
macro_rules! outlier {
    ($($what:expr),*) => {
        RowType::sentence(
            "outlier",
            &[
                Column::comm("comm").shown(),
                Column::id("tid").titled("["),
                $($what,)*
                Column::duration("duration_ns").titled(" took "),
                Column::time("start_ns").titled(" from "),
                STATES.titled(": ").optional(),
                Column::time("end_ns"),
                PID,
            ],
        )
    };
}
const FROM: Column = Column::label("from").titled("] ");
const TO: Column = Column::label("to").titled(" => ");
static LONG_PAIR: RowType = outlier![FROM, TO, KEY.titled(", key ")];
static LONG_NESTED: RowType =
    outlier![FROM, TO, KEY.titled(", key ").optional(), Column::label("path")];
static LONG_DELAY: RowType = outlier![FROM, TO];
static LONG_SYSCALL: RowType = outlier![Column::label("name").titled("] ")];

static UNMATCHED: RowType = RowType::sentence(
    "unmatched",
    &[
        Column::count("dropped").titled("starts dropped without an end: "),
        Column::count("open").titled("; still open: "),
        WINDOW,
    ],
);

#[derive(Default)]
pub(super) struct Table {
    pub(super) form: Form,
    rows: FxHashMap<(Owner, Label), Sums>,
}

impl Table {
    pub(super) fn new(form: Form) -> Self {
        Self { form, ..Self::default() }
    }

    #[inline]
    pub(super) fn add(&mut self, span: Span, length: Nanos, states: Option<ByState>, owner: Owner) {
        let mut key = (owner, span.label);
        if self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&key) {
            key.0 = Owner::Key(Scalar::Text("[other]".into()), None);
        }
        let sums = self.rows.entry(key).or_default();
        sums.lengths.add(length);
        sums.errors += u64::from(span.failed);
        sums.thread = *span.start.thread;
        if let Some(states) = states {
            sums.states.get_or_insert_default().add(&states);
        }
    }

    pub(super) fn add_counted(&mut self, label: Label, lengths: &Histogram) {
        let sums = self.rows.entry((Owner::Everyone, label)).or_default();
        sums.counted.get_or_insert_default().merge(lengths);
    }

    pub(super) fn report(
        &mut self,
        window: Window,
        selection: &Selection,
        context: &mut Context,
    ) -> Outcome {
        let is_syscall = self.form == Form::Syscalls;
        let finish = |((owner, label), sums): ((Owner, Label), Sums)| {
            let summary = sums.counted.map_or_else(|| sums.lengths.summary(), |all| all.summary());
            (owner, label, summary, sums.errors, sums.states, sums.thread)
        };
        let mut rows: Vec<_> = self.rows.drain().map(finish).collect();
        let weight = |summary: &Option<Summary>| {
            Reverse(summary.as_ref().filter(|_| is_syscall).map(Summary::total))
        };
        rows.sort_by(|a, b| (&a.0, weight(&a.2), a.1).cmp(&(&b.0, weight(&b.2), b.1)));
        if rows.is_empty() {
            context.report(Report::Remark("nothing began and ended in this window".into()));
        }
        let mut latest = None;
        for (owner, label, summary, errors, states, thread) in rows {
            let (key, thread) = match owner {
                Owner::Everyone => (None, None),
                Owner::Key(key, _) => (Some(label.printed(key, selection, context)), None),
                Owner::Thread(_, tid, _) => (Some(Scalar::Number(tid.0.into())), Some(thread)),
            };
            let shape = Shape {
                form: self.form,
                has_key: key.is_some(),
                has_thread: thread.is_some(),
                has_states: states.is_some(),
            };
            latest.take_if(|(latest, _)| *latest != shape);
            let (_, row_type) = *latest.get_or_insert_with(|| (shape, shape.row_type()));
            let errors = is_syscall.then_some(errors);
            let row = SpanRow {
                named: label.named(selection),
                key,
                thread,
                errors,
                summary,
                duration_ns: None,
                states,
                window,
            };
            context.report(Report::Row(Row::of(row_type, &row)?));
        }
        Ok(())
    }

    pub(super) fn outlier(
        &self,
        span: &Span,
        window: Window,
        states: Option<ByState>,
        selection: &Selection,
        context: &Context,
    ) -> Result<Row, Error> {
        let row = SpanRow {
            named: span.label.named(selection),
            key: span.key.clone().map(|key| span.label.printed(key, selection, context)),
            thread: Some(*span.start.thread),
            errors: None,
            summary: None,
            duration_ns: Some(window.end - window.start),
            states,
            window,
        };
        let row_type = match self.form {
            Form::Pairs => &LONG_PAIR,
            Form::Nested => &LONG_NESTED,
            Form::RunDelays => &LONG_DELAY,
            Form::Syscalls => &LONG_SYSCALL,
        };
        Ok(Row::of(row_type, &row)?.at(window.end))
    }
}

pub(super) fn report_unmatched(
    window: Window,
    dropped: u64,
    open: usize,
    context: &mut Context,
) -> Outcome {
    #[derive(Serialize)]
    struct Unmatched {
        dropped: u64,
        open: usize,
        #[serde(flatten)]
        window: Window,
    }
    if dropped > 0 || open > 0 {
        context.report(Report::Row(Row::of(&UNMATCHED, &Unmatched { dropped, open, window })?));
    }
    Ok(())
}
