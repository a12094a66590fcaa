//! The engine of prof. It makes no system calls and reads no clock.
//!
//! A source hands over [rounds](source::Round) of records. The [`Engine`] puts them in time
//! order and shows them, as [events](Event) about one thread each, to [devices](Device): running
//! instances of profilers. Devices answer with [reports](report::Report), which are plain data.
//!
//! ```
//! use prof_core::report::Report;
//! use prof_core::source::{Coverage, Membership, Record, Round, TaskInfo, TaskKey, RecordData};
//! use prof_core::*;
//!
//! #[derive(Default)]
//! struct Wakeups(usize);
//!
//! impl Device for Wakeups {
//!     fn init(&mut self, setup: &mut Setup) -> Outcome {
//!         setup.want(sched::WAKEUP);
//!         Ok(())
//!     }
//!     fn sample(&mut self, batch: Batch, _: &mut Context) -> Outcome {
//!         self.0 += batch.events().len();
//!         Ok(())
//!     }
//!     fn interval(&mut self, _: Window, context: &mut Context) -> Outcome {
//!         context.report(Report::Remark(format!("wakeups: {}", self.0)));
//!         Ok(())
//!     }
//! }
//!
//! let mut graph = Graph::default();
//! graph.add("wakeups", Box::new(Wakeups::default()), &[]);
//! let mut engine = Engine::new(graph, Plan::default(), Vec::new())?;
//! engine.start(Nanos(0), Coverage::Complete);
//!
//! let thread = Thread { tid: Tid(7), pid: Pid(7), comm: Comm::new(b"worker") };
//! let born = TaskInfo::new(TaskKey(7), thread, Some(Membership::Family));
//! let mut round = Round::default();
//! round.push(0, Record::new(Nanos(10), Cpu(0), RecordData::Born(Box::new(born), TaskKey(1))));
//! round.push(0, Record::new(Nanos(20), Cpu(0), RecordData::Wakeup(TaskKey(7))));
//! round.watermark = Nanos(100);
//! engine.feed(&mut round);
//! engine.finish();
//!
//! assert_eq!(engine.output()[0], Report::Remark("wakeups: 1".into()));
//! # Ok::<(), Error>(())
//! ```

#![forbid(unsafe_code)]

mod architecture;
#[doc(hidden)]
pub mod bridge;
mod call_stack;
mod context;
#[doc(hidden)]
pub mod counting;
#[doc(hidden)]
pub mod cpu_times;
mod cpus;
mod device;
#[doc(hidden)]
pub mod disk;
mod distribution;
mod engine;
mod error;
mod event;
#[doc(hidden)]
pub mod expression;
mod follow;
mod frame;
#[doc(hidden)]
pub mod goroutine;
#[doc(hidden)]
pub mod identity;
pub mod microstate;
mod names;
pub mod object;
mod operand;
mod order;
mod origin;
mod priorities;
mod producer;
mod registry;
pub mod report;
mod resolver;
pub mod sched;
mod schema;
pub mod select;
mod setup;
pub mod source;
pub mod stack;
mod state;
pub mod stay;
#[doc(hidden)]
pub mod summing;
mod thread;
mod time;
#[doc(hidden)]
pub mod traffic;
mod trigger;

pub use architecture::Architecture;
pub use context::Context;
pub use cpus::{Cpu, CpuSet};
pub use device::{Device, Filter, Outcome};
pub use distribution::{Buckets, Distribution, Histogram, Quantiles, Resolution, Summary};
#[doc(hidden)]
pub use engine::Skipper;
pub use engine::{Counters, Engine, Graph, NodeId, Plan};
pub use error::Error;
pub use event::{Batch, Event, Gap, GapCause, Kind, Payload};
pub use follow::Follow;
pub use names::{Comm, NameFilter};
#[doc(hidden)]
pub use order::Sorter;
#[doc(hidden)]
pub use priorities::Priorities;
/// The former name of [`Producer`].
#[deprecated = "use `Producer`"]
pub use producer::Producer as Source;
/// The former name of [`Producers`].
#[deprecated = "use `Producers`"]
pub use producer::Producers as Sources;
pub use producer::{Producer, Producers};
pub use registry::{Profiler, profiler, profilers};
pub use schema::{Extent, Field, FieldType, FieldValue, Integer, Names, Schema};
pub use setup::{Offer, Setup};
pub use state::{State, StateSet};
pub use thread::{PerThread, Pid, Thread, ThreadId, Tid};
pub use time::{Nanos, TypedTime, Window};
pub use trigger::Trigger;

#[doc(hidden)]
pub use inventory;
