//! prof's own format. docs/recording-format.md defines it.

mod block;
mod decode;
mod encode;
mod file;
mod frames;
mod reader;
mod recorder;

use prof_core::GapCause;
use prof_core::Schema;
use prof_core::source::{Membership, Origin};
use prof_core::stack::Moment;
use serde::{Deserialize, Serialize};

use crate::trace::{Header, Importer};
pub use file::{RecordingFile, give_to_caller};
pub use recorder::{Recorder, Snapshot, Written};

const MAGIC: &[u8] = b"\x89PROF\r\n\x1a";
const VERSION: u32 = 2;

inventory::submit!(Importer::new("a recording", &[MAGIC], |bytes, _| reader::open(bytes)));

/// The first block.
#[derive(Clone, Serialize, Deserialize)]
struct Description {
    #[serde(flatten)]
    header: Header,
    written_by: String,
    /// That of the fields of traced events.
    is_big_endian: bool,
    events: Vec<RecordedEvent>,
}

#[derive(Clone, Serialize, Deserialize)]
struct RecordedEvent {
    origin: Origin,
    schema: Schema,
    filter: Option<String>,
    with_stack: bool,
}

/// The first byte of a record. The first four have a number added.
mod tag {
    pub(super) const SWITCH: u8 = 0x00;
    pub(super) const SWITCH_WITH_REASON: u8 = 0x10;
    pub(super) const WAKING: u8 = 0x20;
    pub(super) const STACK: u8 = 0x30;
    pub(super) const WAKEUP: u8 = 0x40;
    pub(super) const TRACED: u8 = 0x41;
    pub(super) const BORN: u8 = 0x42;
    pub(super) const MET: u8 = 0x43;
    pub(super) const RENAMED: u8 = 0x44;
    pub(super) const EXEC: u8 = 0x45;
    pub(super) const REKEYED: u8 = 0x46;
    pub(super) const MOVED: u8 = 0x47;
    pub(super) const LISTED: u8 = 0x48;
    pub(super) const CENSUS_END: u8 = 0x49;
    pub(super) const GAP: u8 = 0x4a;
    pub(super) const SAMPLE: u8 = 0x4b;
    pub(super) const THROTTLED: u8 = 0x4c;
    pub(super) const UNTHROTTLED: u8 = 0x4d;
    pub(super) const NOTE: u8 = 0x4e;
    pub(super) const FOLLOWED: u8 = 0x4f;
    pub(super) const SUMMED: u8 = 0x50;
    pub(super) const SWITCHES_PAUSE: u8 = 0x51;
    pub(super) const SWITCHES_RESUME: u8 = 0x52;
    pub(super) const PACE: u8 = 0x53;
}

// The file holds each of these as its place in the list, so the lists may only grow.
const MEMBERSHIPS: [Option<Membership>; 5] = {
    use Membership::*;
    [None, Some(Outside), Some(Thread), Some(Process), Some(Family)]
};
const MOMENTS: [Moment; 5] = {
    use Moment::*;
    [Leaving, Resuming, Waking, Sampled, Traced]
};
const CAUSES: [GapCause; 9] = {
    use GapCause::*;
    [Overflow, Late, Skipped, Unreported, Stacks, Traced, Failure, Damaged, Hotplug]
};

// These enums are not exhaustive, so it takes the lint to catch a new variant. A code that is not
// in the list makes a reader report damage, rather than something false.
#[deny(clippy::wildcard_enum_match_arm)]
fn moment_code(moment: Moment) -> u8 {
    use Moment::*;
    match moment {
        Leaving => 0,
        Resuming => 1,
        Waking => 2,
        Sampled => 3,
        Traced => 4,
        _ => MOMENTS.len() as u8,
    }
}

#[deny(clippy::wildcard_enum_match_arm)]
fn cause_code(cause: GapCause) -> u8 {
    use GapCause::*;
    match cause {
        // Only the engine makes a gap for a stop, so no record has one.
        Overflow | Stopped => 0,
        Late => 1,
        Skipped => 2,
        Unreported => 3,
        Stacks => 4,
        Traced => 5,
        Failure => 6,
        Damaged => 7,
        Hotplug => 8,
        _ => CAUSES.len() as u8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_code_is_read_back_as_what_it_was_written_for() {
        assert!(MOMENTS.into_iter().map(moment_code).eq(0..MOMENTS.len() as u8));
        assert!(CAUSES.into_iter().map(cause_code).eq(0..CAUSES.len() as u8));
    }
}
