//! What it takes to drive a device from the far side of the plugin ABI. It is for prof's own SDK
//! and loader, and is no promise to anyone else.

use clap::{ArgMatches, Command};

pub use crate::registry::{Linked, add_profiler, linked_profilers};
use crate::report::Output;
use crate::source::Origin;
use crate::stack::{Frame, Frames, Stack, StackId};
use crate::{
    Architecture, Batch, Context, CpuSet, Device, Error, Event, Kind, Nanos, Offer, Schema, Setup,
    Thread, ThreadId, Tid,
};

/// Makes one profiler's devices.
pub trait Maker: Sync {
    /// Adds the profiler's options and help to its subcommand.
    fn describe(&self, command: Command) -> Command;
    /// The events that it can emit.
    fn events(&self) -> Vec<Schema>;
    /// A device with these options.
    fn create(&self, matches: &ArgMatches) -> Result<Box<dyn Device>, clap::Error>;
}

/// What is behind a [`Context`]. Each method does what that one's namesake says.
#[allow(missing_docs)]
pub trait Services: Output {
    fn thread(&self, id: ThreadId) -> Thread;
    fn stack(&self, id: StackId) -> Option<Stack>;
    fn share(&mut self, stack: Stack) -> StackId;
    fn frames(&mut self, stack: &Stack) -> Frames;
    fn blocked_frames(&mut self, thread: ThreadId) -> Frames;
    /// For a caller that cannot report.
    fn note(&self, text: String);
    fn architecture(&self) -> Architecture {
        Architecture::default()
    }
    fn find_thread(&self, _: Tid) -> Option<Thread> {
        None
    }
    fn kernel_symbol(&self, _: u64) -> Option<String> {
        None
    }
    fn name_late(&mut self, _: &Frame) -> Option<Frame> {
        None
    }
    fn may_have_more_windows(&self) -> bool {
        false
    }
}

/// What is behind a [`Setup`]. Each method does what that one's namesake says.
#[allow(missing_docs)]
pub trait SetupServices: Output {
    fn want(&mut self, kind: Kind, kernel_filter: Option<String>, with_stack: bool);
    fn find(&mut self, origin: &Origin) -> Result<Vec<(Kind, Schema)>, Error>;
    fn offered(&self) -> Vec<Offer<'_>>;
    fn emits(&mut self, by_default: bool, schema: Schema) -> Result<Kind, Error>;
    fn cpus(&self) -> Option<&CpuSet>;
    fn whole_system(&self) -> bool;
    fn is_source(&self) -> bool;
    fn take_event_limit(&mut self) -> Option<u64>;
    fn default_sample_hz(&self) -> Option<u32> {
        None
    }
    fn architecture(&self) -> Architecture {
        Architecture::default()
    }
    fn shorten_windows(&mut self, _: Nanos) -> Result<Option<Nanos>, Error> {
        Err(Error::new("a plugin cannot change the run's windows"))
    }
}

/// Events that a callback emitted, until they are forwarded.
#[derive(Default)]
pub struct Emitted {
    /// The events.
    pub events: Vec<Event>,
    /// Their fields.
    pub bytes: Vec<u8>,
    /// By kind: whether any device consumes it.
    pub wanted: Vec<bool>,
}

/// The facts of one call.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct CallInfo {
    pub now: Nanos,
    pub has_run: bool,
    pub process: Option<Thread>,
}

/// A setup that asks `services`.
pub fn setup(services: &mut dyn SetupServices) -> Setup<'_> {
    Setup(services)
}

/// An offer from its parts.
pub fn offer(source: usize, kind: Kind, schema: &Schema, is_default: bool) -> Offer<'_> {
    Offer { source, kind, schema, is_default }
}

/// A context that asks `services`.
#[inline]
pub fn context<'a>(
    CallInfo { now, has_run, process }: CallInfo,
    schemas: &'a [Schema],
    emitted: &'a mut Emitted,
    services: &'a mut dyn Services,
) -> Context<'a> {
    Context { now, has_run, process, schemas, emitted, services, close_requested: false }
}

/// Whether the device has asked to be closed.
pub fn is_closing(context: &Context) -> bool {
    context.close_requested
}

/// Every schema of the run, by kind.
pub fn schemas<'a>(context: &Context<'a>) -> &'a [Schema] {
    context.schemas
}

/// A batch from its parts.
pub fn batch<'a>(events: &'a [Event], bytes: &'a [u8]) -> Batch<'a> {
    Batch { events, bytes }
}

/// The fields of all of a batch's events.
pub fn bytes(batch: Batch<'_>) -> &[u8] {
    batch.bytes
}

/// Emits a whole batch, whose events the caller has checked.
#[inline]
pub fn emit_all(context: &mut Context, batch: Batch) {
    let Emitted { events, bytes, .. } = &mut *context.emitted;
    let base = bytes.len() as u32;
    bytes.extend_from_slice(batch.bytes);
    events.extend(batch.events.iter().copied().map(|mut event| {
        event.payload.offset += base;
        event
    }));
}
