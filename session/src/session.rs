//! Puts a run together.

use anyhow::{Context, Result, ensure};
use prof_core::source::Catalog;
use prof_core::{Device, Engine, Graph, Plan};
use prof_sources::{Backend, Input, KernelCatalog, Scope};

use crate::config::{Config, FileSource, LiveSource, Source};
use crate::controller::Controller;
use crate::handle::{Handle, Inbox};
use crate::run::{Driver, Summary, live, replay};
use crate::sink::{Sink, Sinks};

/// One run: a source, roots and sinks. See the [crate's example](crate).
pub struct Session<'a> {
    source: Opened,
    plan: Plan,
    ends_when_empty: bool,
    verbose: bool,
    graph: Graph,
    has_root: bool,
    sinks: Sinks<'a>,
    controllers: Vec<Box<dyn Controller + 'a>>,
    prefers_all_switches: bool,
    inbox: Inbox,
}

enum Opened {
    Live(LiveSource),
    File(FileSource, Box<Input>),
}

impl<'a> Session<'a> {
    /// Checks the configuration and reads a file's header. Nothing is traced or launched yet.
    pub fn open(config: Config) -> Result<Self> {
        let (source, catalog): (_, Box<dyn Catalog>) = match config.source.clone() {
            Source::Live(live) => {
                let catalog = Box::new(KernelCatalog::of(live.target()));
                (Opened::Live(live), catalog)
            }
            Source::File(file) => {
                let input =
                    open_file(&file).with_context(|| format!("cannot read {:?}", file.path))?;
                let catalog = input.catalog();
                (Opened::File(file, input.into()), catalog)
            }
        };
        let mut session = Self {
            source,
            plan: Plan::default(),
            ends_when_empty: matches!(config.scope(), Scope::Attached { .. }),
            verbose: config.verbose,
            graph: Graph::with_catalog(catalog),
            has_root: false,
            sinks: Sinks::default(),
            controllers: Vec::new(),
            prefers_all_switches: false,
            inbox: Inbox::new(),
        };
        session.plan = config.plan(session.input().map(Input::header))?;
        Ok(session)
    }

    /// The source, if it is a file.
    pub fn input(&self) -> Option<&Input> {
        match &self.source {
            Opened::Live(_) => None,
            Opened::File(_, input) => Some(input),
        }
    }

    /// Whether the source may have the reads and sends of whole requests.
    pub(crate) fn may_see_requests(&self) -> bool {
        let has_bpf =
            |live: &LiveSource| matches!(live.settings.backend, None | Some(Backend::Bpf));
        self.plan.cpus.is_none() && matches!(&self.source, Opened::Live(live) if has_bpf(live))
    }

    /// A handle that steers the run from any thread.
    pub fn handle(&self) -> Handle {
        self.inbox.handle.clone()
    }

    /// Adds a device that reports, with the profilers that it needs. Errors call it `name`.
    ///
    /// [`prof_core::profiler`] finds a registered profiler, whose `create` makes a device.
    pub fn add_root(&mut self, name: &str, device: Box<dyn Device>) {
        log::debug!("adding the root {name}");
        self.graph.add(name, device, &[]);
        self.has_root = true;
    }

    /// Adds a sink. Sinks are called in the order in which they were added.
    pub fn add_sink(&mut self, sink: impl Sink + 'a) {
        self.sinks.all.push(Box::new(sink));
    }

    /// Adds a controller. Controllers are called in the order in which they were added.
    pub fn add_controller(&mut self, controller: impl Controller + 'a) {
        self.controllers.push(Box::new(controller));
    }

    /// Asks a live source for the switches of threads outside the scope too. If no backend can
    /// give them, the run goes on without them.
    pub fn prefer_all_switches(&mut self) {
        self.prefers_all_switches = true;
    }

    /// Runs on this thread until the source ends, a limit is reached, every root has closed, or the
    /// run is stopped. If it may, a live run lowers the thread's priority meanwhile, and raises it whenever it falls behind.
    pub fn run(self) -> Result<Summary> {
        ensure!(self.has_root, "a session needs at least one root");
        let mut engine = Engine::new(self.graph, self.plan.clone(), self.sinks)?;
        log::debug!("{} devices will run with {:?}", engine.counters().devices, self.plan);
        log::debug!("they need {:?}", engine.needs());
        engine.output().flush();
        engine.output().failure.take().map_or(Ok(()), Err)?;
        if self.ends_when_empty {
            engine.end_when_empty();
        }
        let Self { plan, controllers, verbose, inbox, .. } = self;
        let mut driver = Driver { engine, plan, controllers, verbose, wants_window_end: None };
        match self.source {
            Opened::Live(source) => {
                live::run(&mut driver, &inbox, source, self.prefers_all_switches)
            }
            Opened::File(source, input) => {
                replay::run(&mut driver, &inbox, &source, self.prefers_all_switches, *input)
            }
        }
    }
}

fn open_file(file: &FileSource) -> Result<Input> {
    log::debug!("opening {}", file.path.display());
    let mut input = Input::open(&file.path)?;
    file.clock_hz.map_or(Ok(()), |hertz| input.set_clock_hertz(hertz))?;
    Ok(input)
}
