//! `perf_event_open`: events, their rings, and the samples in them. Several facilities use it.

mod buffer;
mod open;
mod pmu;
mod sample;
mod sys;

use prof_core::Nanos;

pub(crate) use buffer::{Contents, CpuBuffer, RawRecord};
pub(crate) use open::{Buffers, EventPlan, OutputPlace, Sizes};
pub(crate) use pmu::Pmu;
pub(crate) use sample::{MAX_SAMPLE_BYTES, Sample};
pub(crate) use sys::{Observed, PerfEvent, Ring};

/// Nothing tells us of a writer that a hypervisor has paused half way.
pub(crate) const SLACK: Nanos = Nanos::millis(20);
