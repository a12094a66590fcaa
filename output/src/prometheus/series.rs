//! The metrics' values, and the page that shows them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use prof_core::report::RowDistribution;
use prof_core::{Buckets, Counters, Nanos};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use rustix::time::{ClockId, clock_gettime};

/// The states in which a thread can be stuck.
pub(super) const STUCK_STATES: [&str; 4] = ["D", "RD", "T", "t"];

pub(super) type Labels = Vec<(String, String)>;
/// For each of those states, how many are stuck and for how long the longest has been.
pub(super) type Stuck = [(u64, Nanos); STUCK_STATES.len()];

#[derive(Clone, Debug, Default)]
pub(super) struct Histogram {
    /// One for each bound, and one for the rest.
    counts: Vec<u64>,
    /// Seconds, or plain numbers.
    sum: f64,
    is_of_numbers: bool,
}

/// Plain numbers have a bucket for each count of bits up to this.
const MAX_BITS: usize = 40;

impl Histogram {
    pub(super) fn add(&mut self, counts: Vec<u64>, distribution: &RowDistribution) {
        self.is_of_numbers = distribution.is_of_numbers;
        let (last, unit) =
            if self.is_of_numbers { (MAX_BITS + 1, 1.0) } else { (Buckets::BOUNDS.len(), 1e9) };
        self.counts.resize(last + 1, 0);
        for (index, count) in counts.into_iter().enumerate() {
            let sum = &mut self.counts[index.min(last)];
            *sum = sum.saturating_add(count);
        }
        self.sum += distribution.total / unit;
    }

    fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds: Vec<_> = match self.is_of_numbers {
            true => (0..=MAX_BITS).map(|bits| ((1u64 << bits) - 1) as f64).collect(),
            false => Buckets::BOUNDS.iter().map(|bound| bound.0 as f64 / 1e9).collect(),
        };
        bounds.into_iter().chain([f64::INFINITY]).zip(self.counts.iter().copied()).collect()
    }
}

/// Plain metrics, by name and labels.
pub(super) type Figures = BTreeMap<String, BTreeMap<Labels, f64>>;

/// Every metric at one moment.
#[derive(Clone, Debug, Default)]
pub struct Series {
    pub(super) histograms: BTreeMap<String, BTreeMap<Labels, Histogram>>,
    pub(super) sums: Figures,
    /// As of the latest window.
    pub(super) gauges: Figures,
    /// By name and help, and then by `cause`.
    pub(super) by_cause: BTreeMap<(&'static str, &'static str), BTreeMap<String, f64>>,
    /// Absent unless the profiler reports open stays.
    pub(super) stuck: Option<Stuck>,
    pub(super) counters: Counters,
    /// For how long `--control` has had the run stopped.
    pub(super) stopped: Nanos,
}

impl Series {
    /// The answer to a scrape.
    pub fn page(self: Arc<Self>) -> String {
        let (mut registry, mut page) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut page, &registry);
        page
    }
}

impl Collector for Series {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, all) in &self.histograms {
            let mut family = encoder.encode_descriptor(
                name,
                if all.values().any(|one| one.is_of_numbers) {
                    "Values since prof started."
                } else {
                    "Durations that ended since prof started."
                },
                None,
                MetricType::Histogram,
            )?;
            for (labels, histogram @ Histogram { counts, sum, .. }) in all {
                let count = counts.iter().fold(0, |sum: u64, count| sum.saturating_add(*count));
                let buckets = histogram.buckets();
                match labels.is_empty() {
                    true => family.encode_histogram::<NoLabelSet>(*sum, count, &buckets, None)?,
                    false => family
                        .encode_family(labels)?
                        .encode_histogram::<NoLabelSet>(*sum, count, &buckets, None)?,
                }
            }
        }
        let plain = [
            (&self.sums, "The sum since prof started.", MetricType::Counter),
            (&self.gauges, "The value in the latest window.", MetricType::Gauge),
        ];
        for (figures, help, ty) in plain {
            for (name, all) in figures {
                let mut family = encoder.encode_descriptor(name, help, None, ty)?;
                for (labels, value) in all {
                    match labels.is_empty() {
                        true => family.encode_gauge(value)?,
                        false => family.encode_family(labels)?.encode_gauge(value)?,
                    }
                }
            }
        }
        for ((name, help), all) in &self.by_cause {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (cause, value) in all {
                family.encode_family(&[("cause", cause)])?.encode_gauge(value)?;
            }
        }
        if let Some(stuck) = self.stuck {
            let gauges = [
                (
                    "prof_stuck_threads",
                    "Threads that have been in the state for a second or more.",
                    stuck.map(|(count, _)| count as f64),
                ),
                (
                    "prof_stuck_longest_seconds",
                    "How long the longest of them has been.",
                    stuck.map(|(_, time)| time.0 as f64 / 1e9),
                ),
            ];
            for (name, help, values) in gauges {
                let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
                for (state, value) in STUCK_STATES.into_iter().zip(values) {
                    family.encode_family(&[("state", state)])?.encode_gauge(&value)?;
                }
            }
        }
        let cpu_time = clock_gettime(ClockId::ProcessCPUTime);
        let counters = [
            (
                "prof_events_total",
                "Events of the kernel that reached the profiler.",
                self.counters.events as f64,
            ),
            ("prof_lost_events_total", "Events known to be missing.", self.counters.lost as f64),
            (
                "prof_gaps_total",
                "Stretches of time from which events are missing.",
                self.counters.gaps as f64,
            ),
            (
                "prof_stopped_seconds_total",
                "Time for which prof has been stopped through --control.",
                self.stopped.0 as f64 / 1e9,
            ),
            (
                "prof_cpu_seconds_total",
                "CPU time that prof has used.",
                cpu_time.tv_sec as f64 + cpu_time.tv_nsec as f64 / 1e9,
            ),
        ];
        // The encoder's own counters leave `_total` out of their help, which only OpenMetrics allows.
        counters.into_iter().try_for_each(|(name, help, value)| {
            encoder.encode_descriptor(name, help, None, MetricType::Counter)?.encode_gauge(&value)
        })
    }
}
