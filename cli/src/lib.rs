//! The command line of prof. It turns arguments into a typed configuration, has `prof-session` run
//! that, and turns the outcome into an exit status.
//!
//! A program that calls [`main`] has the profilers that it links as its subcommands: its own, and
//! those of `prof-profilers` if it has `use prof_profilers as _;`. This library links none, and
//! finds them only through the registry.

#![deny(unsafe_code)]

mod args;
mod diff;
mod generate;
mod logging;
mod run;
mod signals;

use std::process::ExitCode;

use anyhow::{Result, bail};
use args::Action;
use prof_loader::{Attempt, FoundBy, Plugins};
use prof_output::{Format, note, print_reports};
use prof_session::inspect::{self, doctor};

/// Runs prof with this process's arguments.
pub fn main() -> ExitCode {
    dispatch().map(ExitCode::from).unwrap_or_else(|error| {
        note(&format!("{error:#}"));
        error
            .downcast_ref::<prof_sources::internal::LaunchError>()
            .map_or(1, |error| error.status())
            .into()
    })
}

/// Returns the exit status.
fn dispatch() -> Result<u8> {
    let arguments: Vec<_> = std::env::args_os().collect();
    let plugins = args::load_plugins(&arguments);
    let action = args::parse(arguments);
    if !matches!(action, Ok(Action::Plugins(_))) {
        check(&plugins)?;
    }
    match action.unwrap_or_else(|error| error.exit()) {
        Action::Doctor { format, btf } => {
            let mut settings = prof_sources::Settings::default();
            settings.btf = btf;
            let diagnosis = doctor::examine_with(&settings);
            print_reports(&diagnosis.reports()?, format)?;
            Ok((!diagnosis.can_trace()).into())
        }
        Action::Diff(arguments) => diff::run(&arguments),
        Action::Incidents(arguments) => {
            print_reports(&prof_session::guard::list(&arguments.folder)?, arguments.format)
                .map(|()| 0)
        }
        Action::Fields(events) => {
            print_reports(&inspect::fields_of(&events)?, Format::Text).map(|()| 0)
        }
        Action::Usdt(arguments) => {
            print_reports(&arguments.reports()?, arguments.format).map(|()| 0)
        }
        Action::Generate(options) => generate::run(options).map(|()| 0),
        Action::List(pattern) => {
            let mut reports = Vec::new();
            let listed = inspect::list(pattern.as_deref(), &mut reports);
            print_reports(&reports, Format::Text).and(listed).map(|()| 0)
        }
        Action::Plugins(format) => {
            print_reports(&inspect::plugins(&plugins)?, format)?;
            let is_fault = |one: &Attempt| one.found_by == FoundBy::Option && one.outcome.is_err();
            Ok(plugins.attempts().iter().any(is_fault).into())
        }
        Action::Run(arguments) => {
            logging::start(arguments.verbosity());
            run::run(arguments.resolve()?)
        }
    }
}

/// Fails if a plugin that the user named was refused. Any other refusal gets a note.
fn check(plugins: &Plugins) -> Result<()> {
    for Attempt { path, found_by, outcome } in plugins.attempts() {
        match outcome {
            Ok(_) => {}
            Err(why) if *found_by == FoundBy::Option => bail!("cannot load {path:?}: {why:#}"),
            Err(why) => note(&format!("not loading {path:?}: {why:#}")),
        }
    }
    Ok(())
}
