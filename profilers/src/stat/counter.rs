//! One counter: its readings, and its row.

use prof_core::report::{Column, Format, Metric, RowType};
use prof_core::{Error, Field, Kind, Nanos, Schema, Window};
use serde::Serialize;
use serde_json::Number;

use crate::columns::WINDOW;

pub(super) static TABLE: RowType = RowType::table(
    "counter",
    &[
        Column::label("event").titled("event"),
        Column::count("count").titled("count"),
        Column::id("per_second").titled("per second"),
        Column::duration("time_ns").titled("time").formatted(Format::Rounded),
        Column::percent("cpu_percent").titled("cpu(%)"),
        Column::label("status").titled("status"),
        Column::percent("running_percent").titled("running(%)"),
        WINDOW,
    ],
)
.primary()
.with_metrics(Metric::Counter);

#[derive(Serialize)]
pub(super) struct CounterRow<'a> {
    event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per_second: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_percent: Option<f64>,
    pub(super) status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    running_percent: Option<f64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    counts: &'a [Option<u64>],
    #[serde(flatten)]
    window: Window,
}

/// How far a row can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    #[default]
    Counted,
    Scaled,
    UserOnly,
    Partial,
    NotCounted,
    NotSupported,
    NotPermitted,
}

impl Status {
    pub(super) fn explanation(self) -> Option<&'static str> {
        Some(match self {
            Self::Counted => return None,
            Self::Scaled => {
                "these events shared the hardware's counters, so their counts are estimates"
            }
            Self::UserOnly => {
                "without root or CAP_PERFMON, these events are counted in user code only"
            }
            Self::Partial => "only some of the CPUs can count these events",
            Self::NotCounted => "no hardware counter was free for these events",
            Self::NotSupported => {
                "this machine has no counters for these events, as is common in a virtual machine"
            }
            Self::NotPermitted => "counting these events needs root or CAP_PERFMON",
        })
    }
}

/// One reading, or the sum of a window's. The times are in nanoseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Total {
    count: u64,
    enabled: u64,
    running: u64,
}

impl Total {
    pub(super) fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.enabled = self.enabled.saturating_add(other.enabled);
        self.running = self.running.saturating_add(other.running);
    }

    /// What the count would have been with a hardware counter all the time. `None` if it had none.
    pub(super) fn scaled(self) -> Option<u64> {
        if self.running >= self.enabled {
            return Some(self.count);
        }
        let product = u128::from(self.count) * u128::from(self.enabled);
        Some(product.checked_div(self.running.into())?.try_into().unwrap_or(u64::MAX))
    }
}

pub(super) struct Counter {
    pub(super) kind: Kind,
    pub(super) name: String,
    /// A reading's first field.
    value: Field,
    /// The time enabled, the time running, the period and the status, if the readings have them.
    details: Option<[Field; 4]>,
    pub(super) total: Total,
    /// With `--period`: the part of that in this period, and the counts of those before.
    pub(super) in_period: Total,
    pub(super) periods: Vec<Option<u64>>,
    /// What the source says of it.
    pub(super) status: Option<Status>,
    /// The status that the user was last told about.
    pub(super) explained: Status,
}

impl Counter {
    pub(super) fn new(kind: Kind, schema: &Schema) -> Result<Self, Error> {
        let value = schema.fields.first().cloned();
        let value = value.ok_or_else(|| Error::new(format!("{} has no fields", schema.name)))?;
        let field = |name: &str| schema.fields.iter().find(|field| field.name == name).cloned();
        let details = || {
            Some([
                field("enabled_ns")?,
                field("running_ns")?,
                field("period_ns")?,
                field("status")?,
            ])
        };
        let details = details();
        let name = schema.name.trim_start_matches("counters:").into();
        Ok(Self {
            kind,
            name,
            value,
            details,
            total: Total::default(),
            in_period: Total::default(),
            periods: Vec::new(),
            status: None,
            explained: Status::Counted,
        })
    }

    /// Adds a reading. Returns it, and the length of its period.
    pub(super) fn add(&mut self, bytes: &[u8]) -> Option<(Total, Nanos)> {
        let number = |field: &Field| u64::try_from(field.number(bytes)?).ok();
        let mut reading = Total { count: number(&self.value)?, ..Total::default() };
        let Some([enabled, running, period, status]) = &self.details else {
            self.total.add(reading);
            return Some((reading, Nanos(0)));
        };
        (reading.enabled, reading.running) = (number(enabled)?, number(running)?);
        let status = match &*status.name_of(status.number(bytes)?)? {
            "counted" => Status::Counted,
            "user_only" => Status::UserOnly,
            "not_supported" => Status::NotSupported,
            "not_permitted" => Status::NotPermitted,
            _ => return None,
        };
        let is_mixed = self.status.is_some_and(|earlier| earlier != status);
        self.status = Some(if is_mixed { Status::Partial } else { status });
        self.total.add(reading);
        Some((reading, Nanos(number(period)?)))
    }

    /// `watched` is the part of the window in which the run was not stopped.
    pub(super) fn row(&self, window: Window, watched: Nanos) -> CounterRow<'_> {
        let Total { enabled, running, .. } = self.total;
        let (status, value) = match (self.status.unwrap_or_default(), self.total.scaled()) {
            (status @ (Status::NotSupported | Status::NotPermitted), _) => (status, None),
            (_, None) => (Status::NotCounted, None),
            (Status::Counted, value) if running < enabled => (Status::Scaled, value),
            (status, value) => (status, value),
        };
        let is_clock = self.value.name == "time_ns";
        let (count, time_ns) = if is_clock { (None, value) } else { (value, None) };
        let per_nanosecond = |value: u64| (watched.0 > 0).then(|| value as f64 / watched.0 as f64);
        let percent = |share: f64| (share * 1e4).round() / 100.0;
        CounterRow {
            event: &self.name,
            count,
            per_second: count.and_then(per_nanosecond).and_then(|rate| rounded(rate * 1e9)),
            time_ns,
            cpu_percent: time_ns.and_then(per_nanosecond).map(percent),
            status,
            running_percent: (running < enabled).then(|| percent(running as f64 / enabled as f64)),
            counts: &self.periods,
            window,
        }
    }
}

/// A low rate keeps its fraction, lest a rare event seem never to happen.
fn rounded(rate: f64) -> Option<Number> {
    match rate {
        ..10.0 if rate > 0.0 => Number::from_f64((rate * 1e3).round() / 1e3),
        _ => Some((rate.round() as u64).into()),
    }
}

#[cfg(test)]
mod tests {
    use prof_core::FieldType;

    use super::*;

    #[test]
    fn a_multiplexed_count_is_scaled_and_marked() {
        let schema = Schema::new("counters:cycles", &[("count", 0, FieldType::U64)]);
        let mut counter = Counter::new(prof_core::sched::ENTER, &schema).unwrap();
        let window = Window { start: Nanos(0), end: Nanos::seconds(2) };
        let mut row = |count, enabled, running| {
            counter.total = Total { count, enabled, running };
            let row = counter.row(window, window.end);
            (
                row.count,
                row.per_second.and_then(|rate| rate.as_u64()),
                row.status,
                row.running_percent,
            )
        };
        assert_eq!(row(100, 40, 40), (Some(100), Some(50), Status::Counted, None));
        assert_eq!(row(100, 40, 10), (Some(400), Some(200), Status::Scaled, Some(25.0)));
        assert_eq!(row(0, 40, 0), (None, None, Status::NotCounted, Some(0.0)));
        assert_eq!(rounded(0.4).and_then(|rate| rate.as_f64()), Some(0.4));
        assert_eq!(row(1 << 62, 1 << 40, 1 << 39).0, Some(1 << 63));
    }
}
