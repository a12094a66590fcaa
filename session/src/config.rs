//! The typed configuration of a run.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use prof_core::counting::Policy;
use prof_core::{Architecture, CpuSet, Nanos, Pid, Plan};
use prof_sources::internal::Target;
use prof_sources::{Header, Scope, Settings, host};

/// Totals are read at each window's end, and the reader must not miss one.
const MIN_COUNTED_WINDOW: Nanos = Nanos::millis(100);

/// Where a run's records come from, when it reports and when it ends.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Where the records come from.
    pub source: Source,
    /// Count only what happens on these CPUs.
    pub cpus: Option<CpuSet>,
    /// The length of a window. Without one, the run is a single window.
    pub interval: Option<Nanos>,
    /// End after this long.
    pub duration: Option<Nanos>,
    /// End after this many events.
    pub event_limit: Option<u64>,
    /// Add notes on why the backend was chosen, and on the engine's counters at the end.
    pub verbose: bool,
    /// When a live source may count stays in the kernel. Leave it at never if the run may be
    /// paused or reset, or if its records are observed.
    pub counting: Policy,
}

/// Where a run's records come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Source {
    /// The running kernel.
    Live(LiveSource),
    /// A recording, or another tool's trace.
    File(FileSource),
}

/// The running kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LiveSource {
    /// The backend and its buffers.
    pub settings: Settings,
    pub(crate) scope: Scope,
    pub(crate) command: Option<Command>,
}

/// A recording, a `perf.data`, a `trace.dat` or trace text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileSource {
    /// The file. `-` is standard input.
    pub path: PathBuf,
    /// The threads to report on: all of them, or chosen processes and threads.
    pub scope: Scope,
    /// The frequency of the trace's clock, if that counts cycles.
    pub clock_hz: Option<u64>,
    /// Begin this long after the trace's start, as if prof had attached then.
    pub from: Option<Nanos>,
    /// End this long after the trace's start.
    pub to: Option<Nanos>,
}

/// A command to launch and follow, with its descendants.
///
/// To follow descendants, the process adopts orphans and waits for every child that it has. So it
/// should have no other children meanwhile, and only one session at a time can launch a command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Command {
    /// The program, which is looked up in `PATH`.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Under sudo, run it as the user who called sudo.
    pub as_sudo_user: bool,
    /// Give it no input, and throw its output away.
    pub is_silent: bool,
}

impl Config {
    /// A run with one window, which lasts until its source ends or it is stopped.
    pub fn new(source: impl Into<Source>) -> Self {
        let (cpus, interval, duration, event_limit, verbose, counting) = Default::default();
        Self { source: source.into(), cpus, interval, duration, event_limit, verbose, counting }
    }

    pub(crate) fn scope(&self) -> &Scope {
        match &self.source {
            Source::Live(live) => &live.scope,
            Source::File(file) => &file.scope,
        }
    }

    /// `file` is the header of the source, if that is a file.
    pub(crate) fn plan(&self, file: Option<&Header>) -> Result<Plan> {
        let recorded: Option<CpuSet> =
            file.and_then(|file| file.chosen_cpus.as_ref()?.parse().ok());
        if let Some(cpus) = &self.cpus {
            check_cpus_exist(cpus, file)?;
            if let Some(recorded) = &recorded {
                let has_all = cpus.iter().all(|cpu| recorded.contains(cpu));
                ensure!(has_all, "the trace covers only CPU {recorded}");
            }
        }
        let mut plan = Plan::default();
        plan.whole_system =
            matches!(self.scope(), Scope::System) && file.is_none_or(|file| file.whole_system);
        plan.cpus = self.cpus.clone().or(recorded);
        plan.interval = self.interval;
        plan.duration = self.duration;
        plan.event_limit = self.event_limit;
        let has_long_windows = self.interval.is_none_or(|length| length >= MIN_COUNTED_WINDOW);
        if file.is_none() && self.event_limit.is_none() && has_long_windows {
            plan.counting = self.counting;
        }
        plan.architecture = file
            .and_then(|file| file.architecture.as_deref())
            .map(Architecture::named)
            .unwrap_or_default();
        // Another tool may have chosen a rate that the user does not know. A recording's rate was
        // chosen with prof's own -F.
        plan.default_sample_hz =
            file.filter(|file| !file.is_recording()).and_then(|file| file.sample_hz);
        Ok(plan)
    }
}

fn check_cpus_exist(cpus: &CpuSet, file: Option<&Header>) -> Result<()> {
    match file.map(|file| file.cpus) {
        Some(Some(count)) => {
            if let Some(cpu) = cpus.iter().find(|cpu| u32::from(cpu.0) >= count) {
                bail!("the trace has no CPU {cpu}; it has {count}");
            }
        }
        Some(None) => {}
        None => {
            let online = host::online_cpus()?;
            if let Some(cpu) = cpus.iter().find(|cpu| !online.contains(*cpu)) {
                bail!("no CPU {cpu} is online; this machine has {online}");
            }
        }
    }
    Ok(())
}

impl LiveSource {
    /// Watches threads that are running already, or that others start.
    pub fn attach(scope: Scope) -> Self {
        Self { settings: Settings::default(), scope, command: None }
    }

    /// Launches a command, and watches it until its last descendant has exited.
    pub fn launch(command: Command) -> Self {
        Self { command: Some(command), ..Self::attach(Scope::Launched) }
    }

    /// Also launches a command, which is not watched. The run ends when that has exited.
    #[must_use]
    pub fn until_end_of(self, command: Command) -> Self {
        Self { command: Some(command), ..self }
    }

    /// The programs in which functions are looked up.
    pub(crate) fn target(&self) -> Target {
        match (&self.command, &self.scope) {
            (Some(command), Scope::Launched) => Target::command(&command.program),
            (_, Scope::Attached { pids, tids, .. }) => {
                let threads = tids.iter().map(|tid| Pid(tid.0));
                Target::processes(pids.iter().copied().chain(threads).collect())
            }
            _ => Target::processes(Vec::new()),
        }
    }
}

impl FileSource {
    /// Every thread in this file.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), scope: Scope::System, clock_hz: None, from: None, to: None }
    }
}

impl Command {
    /// A command that runs as this process's user, with its input and output.
    pub fn new(
        program: impl Into<OsString>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { program: program.into(), arguments, as_sudo_user: false, is_silent: false }
    }
}

impl From<LiveSource> for Source {
    fn from(live: LiveSource) -> Self {
        Self::Live(live)
    }
}

impl From<FileSource> for Source {
    fn from(file: FileSource) -> Self {
        Self::File(file)
    }
}
