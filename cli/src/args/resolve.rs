//! Resolves a run's flags, once, into a typed configuration. Nothing after this reads a flag.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use prof_core::counting::Policy;
use prof_core::{Device, Nanos, Pid, Tid};
use prof_output::{Format, Timestamps};
use prof_session::guard::GuardOptions;
use prof_session::show::ShowOptions;
use prof_session::sinks::metrics::{self, MetricsOptions, OwnerLabel};
use prof_session::sinks::recording::RecordingOptions;
use prof_session::sinks::timeline::TimelineOptions;
use prof_session::sinks::{RateLimit, ReportsOptions};
use prof_session::{Command, Config, FileSource, LiveSource, Source};
use prof_sources::internal::time_cycles;
use prof_sources::{Backend, Cgroups, Scope};

use super::commands::{RecordArgs, ShowArgs, TimelineArgs, WatchArgs};
use super::common::{BackendChoice, By, Common};
use super::guard::GuardArgs;

/// A run's flags, as they were parsed.
pub(crate) struct RunArgs {
    pub(super) common: Common,
    pub(super) subcommand: Subcommand,
}

pub(super) enum Subcommand {
    Profiler(&'static str, Box<dyn Device>),
    Guard(GuardArgs),
    Record(RecordArgs),
    Show(ShowArgs),
    Timeline(TimelineArgs),
    Watch(WatchArgs),
}

/// Everything that it takes to build a run.
pub(crate) struct RunConfig {
    pub(crate) session: Config,
    pub(crate) task: Task,
    pub(crate) printing: Printing,
    pub(crate) metrics: Option<MetricsOptions>,
    pub(crate) rate_limit: Option<RateLimit>,
    /// The named pipe that steers it.
    pub(crate) control: Option<PathBuf>,
    /// Whether it reports only on a signal, or when its targets exit.
    pub(crate) is_open_ended: bool,
}

/// What a run is for.
pub(crate) enum Task {
    Profile(&'static str, Box<dyn Device>),
    Guard(Box<GuardOptions>),
    Record(PathBuf, RecordingOptions),
    Show(ShowOptions),
    Timeline(PathBuf, TimelineOptions),
    Watch { has_stacks: bool, has_requests: bool },
}

/// What becomes of the reports.
pub(crate) enum Printing {
    Reports(ReportsOptions),
    OnStderr(Timestamps),
    OnlyLosses,
}

impl RunArgs {
    pub(crate) fn verbosity(&self) -> u8 {
        self.common.verbose
    }

    pub(crate) fn resolve(self) -> Result<RunConfig> {
        let mut common = self.common;
        let redraws = matches!(self.subcommand, Subcommand::Profiler("top", _))
            && prints_to_terminal(&common);
        common.interval = common.interval.or(redraws.then_some(Nanos::seconds(1)));
        let output = || common.output.clone().unwrap_or_default();
        let task = match self.subcommand {
            Subcommand::Profiler(name, device) => Task::Profile(name, device),
            Subcommand::Guard(arguments) => {
                let mut options = arguments.resolve();
                options.reports = reports(&common)?;
                options.metrics =
                    common.prometheus.map(|address| MetricsOptions::new(address, "guard"));
                Task::Guard(options.into())
            }
            Subcommand::Record(arguments) => Task::Record(output(), arguments.resolve()?),
            Subcommand::Show(arguments) => Task::Show(arguments.resolve()),
            Subcommand::Timeline(arguments) => Task::Timeline(output(), arguments.resolve()),
            Subcommand::Watch(arguments) => Task::Watch {
                has_stacks: arguments.call_graph,
                // A request can move between CPUs, and only one backend sees it.
                has_requests: !arguments.no_requests
                    && common.cpus.is_none()
                    && common.input.is_none()
                    && matches!(common.backend, BackendChoice::Auto | BackendChoice::Bpf),
            },
        };
        let mut session = Config::new(source(&common, &task)?);
        session.cpus = common.cpus.clone();
        session.interval = common.interval;
        session.duration = common.duration;
        session.event_limit = common.event_limit;
        session.verbose = common.verbose > 0;
        let mut limit = RateLimit::default();
        (limit.per_second, limit.cpus) = (common.rate_limit, common.rated_cpus.clone());
        let rate_limit =
            Some(limit).filter(|limit| limit.per_second.is_some() || limit.cpus.is_some());
        if common.control.is_none() && common.mmap_pages.is_none() && rate_limit.is_none() {
            session.counting = Policy::WhenEnough;
        }
        let is_open_ended = common.input.is_none()
            && common.command.is_empty()
            && common.interval.or(common.duration).is_none()
            && common.event_limit.is_none()
            && common.prometheus.is_none();
        let (printing, metrics) = (printing(&common, &task, redraws)?, metrics(&common, &task));
        Ok(RunConfig {
            session,
            task,
            printing,
            metrics,
            rate_limit,
            control: common.control,
            is_open_ended,
        })
    }
}

fn scope(common: &Common) -> Result<Scope> {
    Ok(if !common.cgroups.is_empty() {
        Scope::Cgroups(Cgroups::find(&common.cgroups)?)
    } else if common.pids.is_empty() && common.tids.is_empty() {
        Scope::System
    } else {
        let pids = common.pids.iter().copied().map(Pid).collect();
        Scope::attached(pids, common.tids.iter().copied().map(Tid).collect(), !common.no_children)
    })
}

fn source(common: &Common, task: &Task) -> Result<Source> {
    if let Some(path) = &common.input {
        let mut file = FileSource::new(path);
        (file.scope, file.clock_hz) = (scope(common)?, common.clock_hz);
        (file.from, file.to) = (common.from, common.to);
        let is_empty = file.to.is_some_and(|to| to <= file.from.unwrap_or_default());
        ensure!(!is_empty, "--to must be later than --from. Both count from the file's start");
        return Ok(file.into());
    }
    let mut live = match common.command.split_first() {
        Some((program, arguments)) => {
            let mut command = Command::new(program, arguments);
            command.as_sudo_user = common.as_user;
            command.is_silent = matches!(task, Task::Watch { .. });
            match scope(common)? {
                Scope::System => LiveSource::launch(command),
                chosen => LiveSource::attach(chosen).until_end_of(command),
            }
        }
        None => LiveSource::attach(scope(common)?),
    };
    live.settings.backend = match common.backend {
        // A file that is of no use must not be passed over in silence.
        BackendChoice::Auto => common.btf.is_some().then_some(Backend::Bpf),
        BackendChoice::Bpf => Some(Backend::Bpf),
        BackendChoice::Perf => Some(Backend::Perf),
        BackendChoice::Switch => Some(Backend::Switch),
    };
    live.settings.btf = common.btf.clone();
    live.settings.pages = common.mmap_pages;
    live.settings.wake_percent = common.watermark;
    if common.prometheus.is_some() && !matches!(task, Task::Guard(_)) {
        live.settings.period = metrics::ROUND_PERIOD;
    }
    Ok(live.into())
}

/// Whether a live run's text goes there.
fn prints_to_terminal(common: &Common) -> bool {
    let has_other_place =
        common.output.is_some() || common.input.is_some() || common.prometheus.is_some();
    !has_other_place && matches!(common.format, Format::Text) && std::io::stdout().is_terminal()
}

fn reports(common: &Common) -> Result<ReportsOptions> {
    let mut options = ReportsOptions::default();
    options.path = common.output.clone();
    options.format = common.format;
    options.with_histograms = common.histogram;
    let is_monotonic = common.monotonic || common.tsc || common.clock_offset.is_some();
    options.timestamps = if is_monotonic { Timestamps::Monotonic } else { common.timestamp };
    options.clock.offset = common.clock_offset.unwrap_or(0);
    options.clock.cycles =
        common.tsc.then(|| time_cycles().context("--tsc needs an x86-64 processor")).transpose()?;
    Ok(options)
}

fn printing(common: &Common, task: &Task, redraws: bool) -> Result<Printing> {
    let mut options = reports(common)?;
    Ok(match task {
        Task::Record(..) | Task::Timeline(..) => Printing::OnStderr(options.timestamps),
        Task::Guard(_) | Task::Watch { .. } => Printing::OnlyLosses,
        Task::Profile(..) if common.prometheus.is_some() && common.interval.is_none() => {
            Printing::OnlyLosses
        }
        Task::Profile(..) | Task::Show(_) => {
            options.with_deltas = matches!(task, Task::Show(_));
            options.redraws = redraws;
            Printing::Reports(options)
        }
    })
}

fn metrics(common: &Common, task: &Task) -> Option<MetricsOptions> {
    let Task::Profile(name, _) = task else { return None };
    let mut options = MetricsOptions::new(common.prometheus?, name);
    options.by = common.by.map(|by| match by {
        By::Comm => OwnerLabel::Comm,
        By::Cgroup => OwnerLabel::Cgroup,
    });
    Some(options)
}
