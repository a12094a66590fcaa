//! The Prometheus output: sums a run's distributions into histograms, and its figures into counters and gauges.

mod series;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use prof_core::report::{Column, ColumnType, Metric, Report, Row, RowDistribution};
use prof_core::{Counters, Nanos, Pid};
use serde_json::Value;

use crate::cells::plain;
use crate::{harmless, note};
pub use series::Series;
use series::{Figures, Labels, STUCK_STATES, Stuck};

const MAX_OWNERS: usize = 200;
const MAX_CAUSES: usize = 100;
const MAX_SERIES: usize = 2_000;
const MAX_VALUE_LENGTH: usize = 256;
const OTHER: &str = "other";
/// The labels that only this output may set.
const OWN_LABELS: [&str; 3] = ["le", "comm", "cgroup"];
/// A thread is stuck once it has been in one of `STUCK_STATES` for this long.
const STUCK_AFTER: Nanos = Nanos::seconds(1);

/// The label that `--by` adds to every histogram.
pub enum GroupBy {
    /// The thread's name.
    Comm,
    /// The cgroup of its process.
    Cgroup(Box<dyn CgroupLookup>),
}

/// Knows each process's cgroup.
pub trait CgroupLookup {
    /// The cgroup's path, if it is known.
    fn of(&self, pid: Pid) -> Option<Rc<str>>;
    /// Every row of the current window has been looked up.
    fn end_window(&self);
}

/// Sums a run's reports into metrics.
pub struct Gatherer {
    profiler: String,
    by: Option<GroupBy>,
    series: Series,
    owners: BTreeSet<String>,
    /// As of the window that is being reported.
    stuck: Option<Stuck>,
    next_gauges: Figures,
    /// When the latest stop ended, or the window that it goes on in.
    stopped_until: Nanos,
    said: BTreeSet<&'static str>,
}

impl Gatherer {
    /// The profiler's name becomes part of its metrics' names.
    pub fn new(profiler: &str, by: Option<GroupBy>) -> Self {
        let (series, owners, stuck, next_gauges, stopped_until, said) = Default::default();
        Self {
            profiler: profiler.into(),
            by,
            series,
            owners,
            stuck,
            next_gauges,
            stopped_until,
            said,
        }
    }

    /// A copy of the metrics so far, with the engine's counters.
    pub fn series(&self, counters: Counters) -> Series {
        Series { counters, ..self.series.clone() }
    }

    /// Adds a report to the metrics.
    pub fn take(&mut self, report: &Report) {
        match report {
            Report::Row(row) => self.take_row(row),
            Report::Stopped(stop) => {
                self.series.stopped += stop.end - stop.start;
                self.stopped_until = stop.end;
            }
            Report::WindowEnd(window) => {
                self.series.gauges = std::mem::take(&mut self.next_gauges);
                let Series { histograms, by_cause, sums, gauges, .. } = &self.series;
                if histograms.is_empty()
                    && by_cause.is_empty()
                    && sums.is_empty()
                    && gauges.is_empty()
                {
                    self.say_once("the profiler has reported no distribution so far, so the metrics have no histogram");
                }
                // While the run is stopped, no figure is better than a count of none.
                let stuck = self.stuck.as_mut().map(std::mem::take);
                self.series.stuck = stuck.filter(|_| self.stopped_until < window.end);
                if let Some(GroupBy::Cgroup(cgroups)) = &self.by {
                    cgroups.end_window();
                }
            }
            _ => {}
        }
    }

    /// Adds to a counter that has the label `cause`. Without a cause, the label is `other`.
    pub fn count(
        &mut self,
        name_and_help: (&'static str, &'static str),
        cause: Option<&str>,
        amount: f64,
    ) {
        let all = self.series.by_cause.entry(name_and_help).or_default();
        let cause = label_value(cause.unwrap_or(OTHER));
        let is_full = all.len() > MAX_CAUSES && !all.contains_key(&cause);
        *all.entry(if is_full { OTHER.into() } else { cause }).or_default() += amount;
        if is_full {
            self.say_once("the metrics have 100 causes; new ones are summed as `other`");
        }
    }

    fn take_row(&mut self, row: &Row) {
        let values = Values { row, columns: row.columns() };
        if values.columns.iter().any(|column| column.ty == ColumnType::Age) {
            self.take_open_stay(&values);
        }
        if let Some(distribution) = row.distribution() {
            self.take_distribution(&values, distribution);
        }
        if let Some(metric) = row.row_type().and_then(|own| own.metric()) {
            self.take_figures(&values, metric);
        }
    }

    fn take_open_stay(&mut self, values: &Values) {
        let stuck = self.stuck.get_or_insert_default();
        let state = values.first(ColumnType::State);
        let state = STUCK_STATES.iter().position(|name| state.is_some_and(|own| own == name));
        let age = values.first(ColumnType::Age).and_then(Value::as_u64).map(Nanos);
        if let Some((state, age)) = state.zip(age).filter(|(_, age)| *age >= STUCK_AFTER) {
            stuck[state] = (stuck[state].0 + 1, stuck[state].1.max(age));
        }
    }

    fn take_distribution(&mut self, values: &Values, distribution: RowDistribution) {
        let (counts, unit) = match distribution.is_of_numbers {
            true => (&distribution.log2_buckets, ""),
            false => (&distribution.buckets, "_seconds"),
        };
        let Some(counts) = counts.clone() else {
            return self.say_once("a distribution without `buckets` is left out of the metrics");
        };
        let (name, labels) = (self.name(values.row, unit), self.labels(values));
        let is_full = is_full(&self.series.histograms, &name, &labels);
        let labels = self.bounded(labels, values, is_full);
        self.series
            .histograms
            .entry(name)
            .or_default()
            .entry(labels)
            .or_default()
            .add(counts, &distribution);
    }

    fn take_figures(&mut self, values: &Values, metric: Metric) {
        let labels = self.labels(values);
        for ty in [ColumnType::Count, ColumnType::Size, ColumnType::Duration] {
            for (field, value) in values.all(ty) {
                let Some(value) = value.as_f64() else { continue };
                let (field, value) = match field.strip_suffix("_ns").filter(|_| ty.is_time()) {
                    Some(stem) => (format!("{stem}_seconds"), value / 1e9),
                    None => (field.into(), value),
                };
                let is_counter = metric == Metric::Counter;
                let name = self.name(
                    values.row,
                    &format!("_{field}{}", if is_counter { "_total" } else { "" }),
                );
                let is_full = is_full(self.figures(metric), &name, &labels);
                let labels = self.bounded(labels.clone(), values, is_full);
                *self.figures(metric).entry(name).or_default().entry(labels).or_default() += value;
            }
        }
    }

    fn figures(&mut self, metric: Metric) -> &mut Figures {
        if metric == Metric::Counter { &mut self.series.sums } else { &mut self.next_gauges }
    }

    fn name(&self, row: &Row, ending: &str) -> String {
        identifier(&match row.is_primary() {
            true => format!("prof_{}{ending}", self.profiler),
            false => format!("prof_{}_{}{ending}", self.profiler, row.name()),
        })
    }

    fn labels(&mut self, values: &Values) -> Labels {
        let own = [ColumnType::Label, ColumnType::State].into_iter().flat_map(|ty| values.all(ty));
        // A user's own column may have a name that is otherwise taken.
        let may_be_comm =
            self.by.is_none() && values.row.row_type().is_some_and(|own| own.metric().is_some());
        let mut labels: Labels = own
            .filter(|(name, _)| !OWN_LABELS.contains(name) || may_be_comm)
            .map(|(name, value)| {
                (
                    identifier(name),
                    label_value(&value.as_str().map_or_else(|| plain(value), Into::into)),
                )
            })
            .collect();
        labels.extend(self.owner(values));
        labels.sort();
        labels.dedup_by(|a, b| a.0 == b.0);
        labels
    }

    fn bounded(&mut self, mut labels: Labels, values: &Values, is_full: bool) -> Labels {
        if is_full {
            self.say_once("there are 2,000 series; new ones are summed as `other`");
            // There are few states, so they stay apart.
            let is_state =
                |name: &str| values.all(ColumnType::State).any(|(own, _)| identifier(own) == name);
            let others = labels.iter_mut().filter(|(name, _)| !is_state(name));
            others.for_each(|(_, value)| *value = OTHER.into());
        }
        labels
    }

    /// The label of `--by`.
    fn owner(&mut self, values: &Values) -> Option<(String, String)> {
        let by = self.by.as_ref()?;
        let pid = values.first(ColumnType::Pid).and_then(Value::as_u64).map(|pid| Pid(pid as u32));
        let value = match by {
            GroupBy::Comm => values
                .first(ColumnType::Comm)
                .and_then(Value::as_str)
                .map(|comm| label_value(without_cpu(comm))),
            GroupBy::Cgroup(all) => pid.and_then(|pid| all.of(pid)).map(|path| label_value(&path)),
        };
        let is_by_comm = matches!(by, GroupBy::Comm);
        if pid.is_none() {
            self.say_once(
                "this profiler's rows do not name a thread, so --by counts them all as `other`",
            );
        } else if value.is_none() && !is_by_comm {
            self.say_once("the cgroup of a process is unknown because it has exited or its pid was reused, so it is counted as `other`");
        }
        let value = value.filter(|value| self.owners.contains(value) || self.admit(value));
        Some((if is_by_comm { "comm" } else { "cgroup" }.into(), value.unwrap_or(OTHER.into())))
    }

    fn admit(&mut self, owner: &str) -> bool {
        if self.owners.len() >= MAX_OWNERS {
            self.say_once("--by has 200 values; new ones are summed as `other`");
        }
        self.owners.len() < MAX_OWNERS && self.owners.insert(owner.into())
    }

    fn say_once(&mut self, text: &'static str) {
        if self.said.insert(text) {
            note(text);
        }
    }
}

/// Whether there is no room for this series.
fn is_full<T>(all: &BTreeMap<String, BTreeMap<Labels, T>>, name: &str, labels: &Labels) -> bool {
    all.values().map(BTreeMap::len).sum::<usize>() >= MAX_SERIES
        && !all.get(name).is_some_and(|own| own.contains_key(labels))
}

/// A row's values, by the types of their columns.
struct Values<'a> {
    row: &'a Row,
    columns: Vec<Column<'a>>,
}

impl Values<'_> {
    fn all(&self, ty: ColumnType) -> impl Iterator<Item = (&str, &Value)> {
        let columns = self.columns.iter().filter(move |column| column.ty == ty);
        columns.filter_map(|column| Some((column.field, self.row.fields().get(column.field)?)))
    }

    fn first(&self, ty: ColumnType) -> Option<&Value> {
        self.all(ty).next().map(|(_, value)| value)
    }
}

/// The kernel's threads for each CPU, such as `kworker/3:1`, would use up the values.
fn without_cpu(comm: &str) -> &str {
    let is_cpu = |rest: &str| {
        rest.trim_start_matches('u').starts_with(|letter: char| letter.is_ascii_digit())
    };
    comm.split_once('/').filter(|(_, rest)| is_cpu(rest)).map_or(comm, |(name, _)| name)
}

fn identifier(text: &str) -> String {
    let plain: String = text
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' })
        .collect();
    if plain.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        plain
    } else {
        format!("x{plain}")
    }
}

/// Control characters are spelled out, as in text. The encoder escapes quotes and backslashes.
fn label_value(text: &str) -> String {
    let cut: String = text.chars().take(MAX_VALUE_LENGTH).collect();
    harmless(&cut).into()
}

#[cfg(test)]
mod tests;
