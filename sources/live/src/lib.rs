//! Events and totals from the running kernel.
//!
//! Each thing that the kernel offers is a *facility*, with a folder in `facilities`. Opening one
//! gives a *feed*, and the reader of a [`Live`] source drains every feed into rounds of records.
//!
//! To add a kind of kernel data, add a folder and its line in `facilities/mod.rs`. It implements
//! `Facility`, describes its data with a schema under `Origin::Events` or `Origin::Totals`, and
//! writes it with an `EventWriter`. It is then recorded, replayed and offered to plugins. A program
//! in the folder's `bpf/*.bpf.c` is compiled by `sources/bpf/build`, and `build.rs` generates the
//! Rust types of its records.
//!
//! This crate is internal. `prof-sources` exports the parts that are stable.

mod boundaries;
mod bpf;
mod catalog;
mod facilities;
mod facility;
mod feed;
mod feeds;
mod hotplug;
mod perf;
mod priority;
mod reader;
mod reader_thread;
mod requirements;
mod startup;
mod system;

pub use bpf::with_memory_returned;
pub use catalog::KernelCatalog;
pub use facilities::usdt::StaticProbe;
pub use feed::Settings;
pub use reader::Live;
pub use requirements::Requirement;
pub use system::cycles::time_cycles;
pub use system::launch::{Launch, LaunchError, Launched};
pub use system::target::Target;
pub use system::user::SudoUser;
