//! What the facilities that set probes share with the one that has programs for them.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::Result;
use prof_core::{FieldType, Nanos};
use prof_symbols::Register;

pub(crate) const MAX_ARGUMENTS: usize = 12;
pub(crate) const MAX_STRINGS: usize = 4;

/// Where a value is: at a sum of registers and a constant, or else it is that sum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Place {
    pub(crate) base: Option<Register>,
    /// With its scale.
    pub(crate) index: Option<(Register, u8)>,
    pub(crate) constant: i64,
    /// How many bytes there are to read, if it is in memory.
    pub(crate) memory_bytes: Option<u8>,
}

impl From<Register> for Place {
    fn from(register: Register) -> Self {
        Self { base: Some(register), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Argument {
    pub(crate) name: String,
    pub(crate) ty: FieldType,
    pub(crate) place: Place,
}

impl Argument {
    pub(crate) fn is_string(&self) -> bool {
        matches!(self.ty, FieldType::Text(_))
    }
}

/// Has probes write to perf events, for the threads that are watched.
pub(crate) struct ProbeGate {
    /// The program for probes that are set many at once, if the kernel can do that for one process.
    pub(crate) for_many: Option<OwnedFd>,
    /// That for one which is a perf event, if some probe has arguments.
    pub(crate) for_one: Option<OwnedFd>,
    /// The array of those events, with a row of `row_length` for each CPU.
    pub(crate) outputs: Arc<OwnedFd>,
    pub(crate) row_length: u32,
    pub(crate) control: Box<dyn ProbeControl>,
}

/// Steers a gate's programs.
pub(crate) trait ProbeControl: Send {
    /// Has the probe in this column read these.
    fn read(&self, column: u32, arguments: &[Argument]) -> Result<()>;

    /// From now on only probes of this round count. `are_narrow` is whether some processes lack them.
    fn begin_round(&self, round: u32, are_narrow: bool);

    /// When the scope got a process that lacks the probes, if it has.
    fn escaped_at(&self) -> Option<Nanos>;
}
