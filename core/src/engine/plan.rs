//! What a run is asked to do.

use crate::{CpuSet, Nanos, counting};

/// What a run covers, when it reports and when it ends.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// Whether every thread is in scope unless its source says otherwise.
    pub whole_system: bool,
    /// Only events on these CPUs.
    pub cpus: Option<CpuSet>,
    /// The length of a window. Without one, the run is a single window.
    pub interval: Option<Nanos>,
    /// End after this long.
    pub duration: Option<Nanos>,
    /// End after this many events.
    pub event_limit: Option<u64>,
    /// The sampling rate for a device that the user gave none, such as the rate that a file has.
    pub default_sample_hz: Option<u32>,
    /// The kind of machine that the events are from.
    pub architecture: crate::Architecture,
    /// When the source may count stays by itself.
    #[doc(hidden)]
    pub counting: counting::Policy,
}
