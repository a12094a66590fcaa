//! What the kernel says of each CPU: the events of the facility `cpus`. They belong to no thread.

use bytemuck::{Pod, Zeroable};

use crate::source::Origin;
use crate::{FieldType, Nanos, Schema};

/// The name of the facility.
pub const FACILITY: &str = "cpus";

fn origin(name: &str) -> Origin {
    Origin::Events { facility: FACILITY.into(), name: name.into() }
}

fn schema(origin: &Origin, names: &[&str]) -> Schema {
    let fields: Vec<_> =
        names.iter().zip((0..).step_by(8)).map(|(name, at)| (*name, at, FieldType::U64)).collect();
    Schema::new(&origin.to_string(), &fields)
}

/// What the event's CPU has added to the kernel's own accounts since the last such event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, serde::Serialize)]
#[repr(C)]
pub struct CpuTimes {
    /// All that is not idle, with the three below.
    pub busy_ns: Nanos,
    /// In hard interrupts. Some kernels keep no account of those.
    pub irq_ns: Nanos,
    /// In soft interrupts.
    pub softirq_ns: Nanos,
    /// The CPU had work, and its hypervisor ran something else.
    pub steal_ns: Nanos,
}

impl CpuTimes {
    /// How to ask for it.
    pub fn origin() -> Origin {
        origin("times")
    }

    /// Its fields.
    pub fn schema() -> Schema {
        schema(&Self::origin(), &["busy", "irq", "softirq", "steal"])
    }

    /// Each of its times with the other's.
    pub fn combined(self, other: Self, join: impl Fn(Nanos, Nanos) -> Nanos) -> Self {
        let [own, other]: [[Nanos; 4]; 2] = bytemuck::must_cast([self, other]);
        bytemuck::must_cast(std::array::from_fn::<_, 4, _>(|index| join(own[index], other[index])))
    }
}

/// What the event's CPU shares with others. It comes once, at the start. Two that share a part have the same number for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct CpuPlace {
    /// Its level 2 cache.
    pub l2: u64,
    /// Its cache of the last level.
    pub llc: u64,
    /// Its memory node.
    pub node: u64,
}

impl CpuPlace {
    /// How to ask for it.
    pub fn origin() -> Origin {
        origin("place")
    }

    /// Its fields.
    pub fn schema() -> Schema {
        schema(&Self::origin(), &["l2", "llc", "node"])
    }
}
