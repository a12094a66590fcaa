//! What a run is for. A profiler's device reports all that it has to say; `record`, `show` and
//! `timeline` also need to know of the source, and have files of their own.

use anyhow::Result;
use prof_core::{Device, Engine, Plan};
use prof_sources::{Header, Input};

use crate::output::Printer;

pub(crate) type RunEngine = Engine<Printer>;

#[allow(unused_variables)]
pub(crate) trait Job {
    /// Called once. `file` is that of `--input`.
    fn device(&mut self, file: Option<&Input>) -> Result<Box<dyn Device>>;

    /// Whether `-o` is its own, so that what the engine has to say goes to stderr.
    fn has_own_output(&self) -> bool {
        false
    }

    /// The engine has started, and has had no record yet.
    fn begin(&mut self, engine: &mut RunEngine, source: &Header, plan: &Plan) -> Result<()> {
        Ok(())
    }

    /// Returns whether it needs a census.
    fn after_round(&mut self, engine: &mut RunEngine) -> Result<bool> {
        Ok(false)
    }

    /// SIGUSR2 has come.
    fn request_dump(&mut self) {}

    /// The engine has finished.
    fn finish(&mut self, engine: &mut RunEngine) -> Result<()> {
        Ok(())
    }
}

/// A registered profiler's device.
pub(crate) struct Profiling(pub(crate) Option<Box<dyn Device>>);

impl Job for Profiling {
    fn device(&mut self, _: Option<&Input>) -> Result<Box<dyn Device>> {
        self.0.take().ok_or_else(|| anyhow::anyhow!("a device runs only once"))
    }
}
