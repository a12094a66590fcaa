//! Everything in prof that talks to the kernel or reads a trace.
//!
//! A [`Scope`] says whom to watch and the engine's needs say for what. A [`Live`] source opens a
//! [`Backend`] for them, and a thread of its own turns the kernel's buffers into rounds of records
//! for the engine. An [`Input`] reads them from a recording, or from another tool's trace.
//!
//! ```no_run
//! use prof_core::source::Needs;
//! use prof_sources::{Live, Scope, Settings};
//!
//! let mut needs = Needs::default();
//! needs.wakeups = true;
//! let live = Live::start(Scope::System, &needs, &Settings::default())?;
//! let round = live.rounds().recv()??;
//! assert!(round.watermark >= live.started().time);
//! # Ok::<(), anyhow::Error>(())
//! ```

#[doc(inline)]
pub use prof_files::{Chunk, Header, Input, Replay};
#[doc(hidden)]
pub use prof_kernel::host;
#[doc(inline)]
pub use prof_kernel::{Backend, Cgroups, Scope, Started};
#[doc(inline)]
pub use prof_live::{KernelCatalog, Live, Settings};
#[doc(inline)]
pub use prof_symbols::Namer;

/// For prof's own command line. None of it is promised to anyone else.
#[doc(hidden)]
pub mod internal {
    pub use prof_files::{
        Available, Caveats, Clock, Recorder, RecordingFile, Snapshot, Written, give_to_caller,
    };
    pub use prof_kernel::cgroups::cgroup_of;
    pub use prof_live::{
        Launch, LaunchError, Launched, Requirement, StaticProbe, SudoUser, Target, time_cycles,
        with_memory_returned,
    };
}
