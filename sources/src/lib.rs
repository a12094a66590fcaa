//! Everything in prof that talks to the kernel or reads a trace.
//!
//! A [`Scope`] says whom to watch and the engine's needs say for what. A [`Live`] source opens a
//! [`Backend`] for them, and a thread of its own turns the kernel's buffers into rounds of records
//! for the engine. A [`Recorder`] writes those to a file, and an [`Input`] reads such a file, or
//! another tool's.
//!
//! ```no_run
//! use prof_core::source::Needs;
//! use prof_sources::{Live, Scope, Settings};
//!
//! let needs = Needs { wakeups: true, ..Needs::default() };
//! let live = Live::start(Scope::System, &needs, &Settings::default())?;
//! let round = live.rounds().recv()??;
//! assert!(round.watermark >= live.started().time);
//! # Ok::<(), anyhow::Error>(())
//! ```

mod backend;
mod bpf;
mod calls;
mod catalog;
mod census;
mod cgroups;
pub mod host;
mod input;
mod launch;
mod live;
mod perf;
mod probes;
mod reasons;
mod recording;
mod records;
mod requirements;
mod scope;
mod stacks;
mod tracefs;
mod user;

pub use backend::{Backend, Settings};
pub use calls::Target;
pub use catalog::KernelCatalog;
pub use cgroups::Cgroups;
pub use input::{Available, Caveats, Chunk, Clock, Header, Input, Replay};
pub use launch::{Launch, LaunchError, Launched};
pub use live::{Live, Started};
pub use recording::{Recorder, RecordingFile, Written};
pub use requirements::Requirement;
pub use scope::{Resumed, Scope};
pub use stacks::Namer;
pub use user::SudoUser;
