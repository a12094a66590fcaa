//! What a profiler implements, and what it may ask of the engine.

use crate::engine::{Emitted, Threads};
use crate::event::Span;
use crate::report::{Output, Report};
use crate::stack::{Frames, Stack, StackId, StackNeeds, Stacks};
use crate::{
    Batch, Cpu, Event, Gap, Kind, NameFilter, Nanos, Payload, Schema, Setup, StateSet, Thread,
    ThreadId, Window,
};

/// Something that went wrong, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// An error with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// How a callback went. An error closes the device and sends its consumers a gap.
pub type Outcome = Result<(), Error>;

/// Devices that feed another, each with its name.
pub type Sources = Vec<(String, Box<dyn Device>)>;

/// One running instance of a profiler. The engine calls its methods in the order written here,
/// repeating `sample`, `lost`, `interval` and `fork`, and never one within another.
#[allow(unused_variables)]
pub trait Device {
    /// Devices to run ahead of this one and feed it.
    fn sources(&self) -> Result<Sources, Error> {
        Ok(Vec::new())
    }

    /// Says which events it wants and which it emits. Clones skip this and `filter`.
    fn init(&mut self, setup: &mut Setup) -> Outcome;

    /// Narrows the events that it wants.
    fn filter(&self) -> Filter {
        Filter::default()
    }

    /// Events flow from [`Context::now`] on.
    fn enabled(&mut self, context: &mut Context) -> Outcome {
        Ok(())
    }

    /// Takes the next events.
    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome;

    /// Learns of a gap, at its start if the source knew in time. Events of other CPUs from
    /// within the gap may follow.
    fn lost(&mut self, gap: &Gap, context: &mut Context) -> Outcome {
        Ok(())
    }

    /// A window has ended. The last one ends when the device does.
    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        Ok(())
    }

    /// A process in this device's scope has forked `child`. Returns a clone to take the child's
    /// events until it exits, or `None` to keep them. A clone emits to the same consumers.
    fn fork(&mut self, child: &Thread) -> Option<Box<dyn Device>> {
        None
    }

    /// The last call, made exactly once on every way out after `init` was called.
    fn deinit(&mut self, context: &mut Context) -> Outcome {
        Ok(())
    }
}

/// Predicates on a device's events. A source applies what it can in the kernel, and the engine
/// applies them all again, so a device sees the same events from every source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Filter {
    /// Only threads with these names, for as long as they have them.
    pub names: Option<NameFilter>,
    /// Only switch-outs into these states.
    pub switch_outs: StateSet,
    /// Whether it takes events of all CPUs and applies [`Setup::cpus`] itself. Following a thread
    /// needs that: its wakeup may happen on any CPU.
    pub every_cpu: bool,
    /// Which stacks to take. A source may take more.
    pub stacks: StackNeeds,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            names: None,
            switch_outs: StateSet::ALL,
            every_cpu: false,
            stacks: StackNeeds::default(),
        }
    }
}

/// What a running device may do.
pub struct Context<'a> {
    pub(crate) now: Nanos,
    pub(crate) has_run: bool,
    pub(crate) process: Option<Thread>,
    pub(crate) threads: &'a Threads,
    pub(crate) schemas: &'a [Schema],
    pub(crate) emitted: &'a mut Emitted,
    pub(crate) stacks: &'a mut Stacks,
    pub(crate) output: &'a mut dyn Output,
    pub(crate) close_requested: bool,
}

impl Context<'_> {
    /// The watermark: no later batch holds an earlier event.
    pub fn now(&self) -> Nanos {
        self.now
    }

    /// Whether the device was ever enabled. `deinit` comes even if the run failed to start.
    pub fn has_run(&self) -> bool {
        self.has_run
    }

    /// For a clone, its process's main thread under its latest name.
    pub fn process(&self) -> Option<Thread> {
        self.process
    }

    /// A thread's ids and name as of the events being shown.
    pub fn thread(&self, id: ThreadId) -> Thread {
        self.threads.describe(id)
    }

    /// The name and fields of a kind of event.
    pub fn schema(&self, kind: Kind) -> Option<&Schema> {
        self.schemas.get(kind.index())
    }

    /// The stack that a field of an event being shown refers to, if any.
    pub fn stack(&self, id: StackId) -> Option<Stack> {
        self.stacks.get(id)
    }

    /// A field that refers to `stack`, for an event about to be emitted.
    pub fn share(&mut self, stack: Option<Stack>) -> StackId {
        self.stacks.share(stack)
    }

    /// Unwinds and names a stack. This is slow.
    pub fn frames(&mut self, stack: &Stack) -> Frames {
        self.stacks.frames(stack, self.output)
    }

    /// Whether any device consumes this kind.
    #[inline]
    pub fn is_wanted(&self, kind: Kind) -> bool {
        self.emitted.wanted.get(kind.index()) == Some(&true)
    }

    /// Sends an event to this device's consumers. `time` is that of an event in the batch being
    /// shown, or [`now`](Self::now).
    #[inline]
    pub fn emit(
        &mut self,
        kind: Kind,
        time: Nanos,
        thread: ThreadId,
        cpu: Cpu,
        fields: &impl Payload,
    ) {
        let like =
            Event { time, thread, kind, cpu, stack: StackId::NONE, payload: Span::default() };
        self.emit_like(&like, kind, bytemuck::bytes_of(fields));
    }

    /// Sends an event with the time, thread, CPU and stack of `like`.
    #[inline(always)]
    pub fn emit_like(&mut self, like: &Event, kind: Kind, fields: &[u8]) {
        if self.is_wanted(kind) {
            let payload = Span::append_bytes(&mut self.emitted.bytes, fields);
            self.emitted.events.push(Event { kind, payload, ..*like });
        }
    }

    /// Adds to the run's output.
    pub fn report(&mut self, report: Report) {
        self.output.report(report);
    }

    /// Asks to be closed once this call returns: a last `interval`, then `deinit`.
    pub fn close(&mut self) {
        self.close_requested = true;
    }
}
