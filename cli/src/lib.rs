//! The command line of prof: it parses arguments, wires a source to the engine, and renders reports.
//!
//! A program that links profilers of its own and calls [`main`] has them as subcommands too.

#![deny(unsafe_code)]

mod args;
mod list;
mod output;
mod run;
mod signals;

use std::process::ExitCode;

use prof_profilers as _;

/// Runs prof with this process's arguments.
pub fn main() -> ExitCode {
    let status = match args::parse(std::env::args_os()).unwrap_or_else(|error| error.exit()) {
        args::Action::List(options) => list::run(options).map(|()| 0),
        args::Action::Run(invocation) => run::run(*invocation),
    };
    status.map(ExitCode::from).unwrap_or_else(|error| {
        output::note(&format!("{error:#}"));
        error.downcast_ref::<prof_sources::LaunchError>().map_or(1, |error| error.status()).into()
    })
}
