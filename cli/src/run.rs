//! Builds the session that a command line asks for, and gives its exit status.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::Result;
use prof_output::{Destination, stream};
use prof_session::sinks::recording::Recording;
use prof_session::sinks::{Console, ProgressBar, Reports, metrics, screen, timeline};
use prof_session::{ControlPipe, Session, Sink, Source, Start, guard, show};

use crate::args::{Printing, RunConfig, Task};
use crate::signals;

/// Returns the exit status.
pub(crate) fn run(config: RunConfig) -> Result<u8> {
    let is_live = match &config.session.source {
        Source::File(file) => {
            protect_input(&file.path);
            false
        }
        _ => true,
    };
    let mut session = Session::open(config.session)?;
    session.add_sink(Console);
    session.add_controller(ProgressBar);
    if let Some(options) = &config.metrics {
        metrics::attach(&mut session, options)?;
    }
    let reports = match &config.printing {
        Printing::Reports(options) => Reports::open(&session, options)?,
        Printing::OnStderr(timestamps) => Reports::on_stderr(&session, *timestamps)?,
        Printing::OnlyLosses => Reports::silent()?,
    };
    session.add_sink(reports);
    let mut on_dump = signals::OnDump::Ignore;
    match config.task {
        Task::Profile(name, device) => session.add_root(name, device),
        Task::Guard(options) => {
            on_dump = signals::OnDump::Dump(guard::attach(&mut session, *options)?)
        }
        Task::Show(options) => show::attach(&mut session, options)?,
        Task::Watch { has_stacks, has_requests } => {
            screen::attach(&mut session, has_stacks, has_requests)?
        }
        Task::Timeline(path, options) => {
            timeline::attach(&mut session, &path, options)?;
            reserve_stdout_for(&path)?;
        }
        Task::Record(path, options) => {
            let recording = Recording::attach(&mut session, &path, options)?;
            reserve_stdout_for(&path)?;
            if is_live {
                on_dump =
                    recording.dump_handle().map_or(signals::OnDump::Explain, signals::OnDump::Dump);
            }
        }
    }
    config.rate_limit.into_iter().for_each(|limit| limit.attach(&mut session));
    if config.is_open_ended && std::io::stderr().is_terminal() {
        session.add_sink(CtrlCHint);
    }
    signals::forward(session.handle(), on_dump)?;
    let _pipe =
        config.control.map(|path| ControlPipe::open(&path, session.handle())).transpose()?;
    let summary = session.run()?;
    Ok(if summary.counters.failures > 0 { 1 } else { summary.command_status.unwrap_or(0) })
}

/// Keeps every output of this process from overwriting the input.
fn protect_input(path: &Path) {
    let stat = match path == Path::new("-") {
        true => rustix::fs::fstat(std::io::stdin()),
        false => rustix::fs::stat(path),
    };
    stat.iter().for_each(|stat| Destination::spare(stat.st_dev, stat.st_ino));
}

/// If the result goes to standard output, a launched command's output would corrupt it, and so
/// goes to stderr. The sink has its own descriptor by now.
fn reserve_stdout_for(path: &Path) -> Result<()> {
    if stream::is_stdout(path) {
        rustix::stdio::dup2_stdout(std::io::stderr())?;
    }
    Ok(())
}

struct CtrlCHint;

impl Sink for CtrlCHint {
    fn start(&mut self, start: &mut Start) -> Result<()> {
        start.note("watching; press Ctrl-C to finish");
        Ok(())
    }
}
