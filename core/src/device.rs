//! What a profiler implements.

use crate::counting;
use crate::stack::StackNeeds;
use crate::summing::Allowance;
use crate::{Batch, Context, Error, Gap, NameFilter, Producers, Setup, StateSet, Thread, Window};

/// How a callback went. An error closes the device and sends its consumers a gap.
pub type Outcome = Result<(), Error>;

/// One running instance of a profiler. The engine calls its methods in the order written here,
/// repeating `sample`, `lost`, `interval` and `fork`, and never one within another.
#[allow(unused_variables)]
pub trait Device {
    /// Profilers to run ahead of this device and feed it.
    fn producers(&self) -> Result<Producers, Error> {
        #[allow(deprecated)]
        self.sources()
    }

    /// The former name of [`producers`](Self::producers).
    #[deprecated = "implement `producers`"]
    fn sources(&self) -> Result<Producers, Error> {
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
    /// Whether it needs to know what blocked threads wait for.
    pub reasons: bool,
    /// Which stacks to take. A source may take more.
    pub stacks: StackNeeds,
    /// Names by which the device picks threads itself.
    #[doc(hidden)]
    pub picked_names: Option<NameFilter>,
    /// The totals that would do in place of switches and wakeups, if any would.
    #[doc(hidden)]
    pub counting: Option<counting::Request>,
    /// Whether a source may [sum](crate::summing) short stays, and which.
    #[doc(hidden)]
    pub summing: Option<Allowance>,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            names: None,
            switch_outs: StateSet::ALL,
            every_cpu: false,
            reasons: false,
            stacks: StackNeeds::default(),
            picked_names: None,
            counting: None,
            summing: None,
        }
    }
}
