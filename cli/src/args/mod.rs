//! The subcommands, made from the registry, and what a command line asks for.

mod commands;
mod common;
mod diff;
mod guard;
mod overview;
mod perf_prof;
mod plugins;
mod resolve;
mod syntax;
#[cfg(test)]
mod tests;
mod usdt;
mod values;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::FromArgMatches;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use prof_core::select::EventList;
use prof_output::Format;

pub(crate) use commands::GenerateArgs;
use commands::{DoctorArgs, ListArgs, PluginsArgs};
use common::Common;
pub(crate) use diff::{DiffArgs, DiffFormat};
use guard::IncidentsArgs;
pub(crate) use plugins::load_plugins;
pub(crate) use resolve::{Printing, RunConfig, Task};
use resolve::{RunArgs, Subcommand};
pub(crate) use syntax::command;
use usdt::UsdtArgs;

pub(crate) enum Action {
    Diff(Box<DiffArgs>),
    Doctor {
        format: Format,
        btf: Option<PathBuf>,
    },
    /// A trailing `help` asks for the fields of these events.
    Fields(Vec<EventList>),
    Generate(GenerateArgs),
    Incidents(IncidentsArgs),
    /// With its pattern.
    List(Option<String>),
    Plugins(Format),
    Run(Box<RunArgs>),
    Usdt(UsdtArgs),
}

pub(crate) fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Action, clap::Error> {
    let mut arguments = Vec::from_iter(arguments);
    perf_prof::respell(&mut arguments);
    let has_dashes = arguments.iter().any(|word| word == "--");
    if let Some(events) = events_before_help(&arguments).filter(|_| !has_dashes) {
        return events.map(Action::Fields);
    }
    let matches = command().try_get_matches_from(arguments).map_err(perf_prof::explain)?;
    let missing = || clap::Error::new(ErrorKind::MissingSubcommand);
    let (name, matches) = matches.subcommand().ok_or_else(missing)?;
    // A plugin keeps a name that a newer subcommand has too.
    let (profiler, own) = prof_core::profiler(name).map_or((None, name), |found| (Some(found), ""));
    let is_given = |option: &&&str| matches.value_source(option) == Some(ValueSource::CommandLine);
    if let Some(option) = syntax::unused_by(own).iter().find(is_given) {
        let message =
            format!("--{} cannot be used with `prof {name}`\n", option.trim_start_matches("prof-"));
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
    }
    let subcommand = match own {
        "diff" => return Ok(Action::Diff(DiffArgs::from_arg_matches(matches)?.into())),
        "incidents" => return IncidentsArgs::from_arg_matches(matches).map(Action::Incidents),
        "usdt" => return UsdtArgs::from_arg_matches(matches).map(Action::Usdt),
        "guard" => Subcommand::Guard(FromArgMatches::from_arg_matches(matches)?),
        "doctor" => {
            let DoctorArgs { format, btf } = DoctorArgs::from_arg_matches(matches)?;
            return Ok(Action::Doctor { format, btf });
        }
        "generate" => return GenerateArgs::from_arg_matches(matches).map(Action::Generate),
        "list" => return Ok(Action::List(ListArgs::from_arg_matches(matches)?.pattern)),
        "plugins" => return Ok(Action::Plugins(PluginsArgs::from_arg_matches(matches)?.format)),
        "record" => Subcommand::Record(FromArgMatches::from_arg_matches(matches)?),
        "show" => Subcommand::Show(FromArgMatches::from_arg_matches(matches)?),
        "timeline" => Subcommand::Timeline(FromArgMatches::from_arg_matches(matches)?),
        "watch" => Subcommand::Watch(FromArgMatches::from_arg_matches(matches)?),
        _ => {
            let profiler = profiler.ok_or_else(missing)?;
            Subcommand::Profiler(profiler.name(), profiler.create(matches)?)
        }
    };
    let common = Common::from_arg_matches(matches)?;
    let has_scope =
        !(common.pids.is_empty() && common.tids.is_empty() && common.cgroups.is_empty());
    if let Some(word) = common.command.first().filter(|_| has_scope && !has_dashes) {
        let message = format!(
            "{word:?} is no option. Join ids with commas, and put -- before a command that sets the run's length\n"
        );
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
    }
    let for_reports =
        common.output.as_ref().map(|_| "-o").or(common.histogram.then_some("--histogram"));
    if let Some(option) = for_reports
        .filter(|_| common.prometheus.is_some() && common.interval.is_none() && own != "guard")
    {
        let message =
            format!("{option} needs -i here, because --prometheus prints no reports without -i\n");
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
    }
    Ok(Action::Run(Box::new(RunArgs { common, subcommand })))
}

/// If the line ends in `help` where a command would start: its events, or with none the subcommand's help.
fn events_before_help(arguments: &[OsString]) -> Option<Result<Vec<EventList>, clap::Error>> {
    let [program, name, .., last] = arguments else { return None };
    let lenient = (last == "help").then(|| command().ignore_errors(true))?;
    let matches = lenient.try_get_matches_from(arguments).ok()?;
    let (_, own) = matches.subcommand()?;
    if own.try_get_many::<OsString>("command").ok()??.len() != 1 {
        return None;
    }
    let lists = own.ids().filter_map(|id| own.try_get_many::<EventList>(id.as_str()).ok()?);
    match Vec::from_iter(lists.flatten().cloned()) {
        lists if lists.is_empty() => {
            command().try_get_matches_from([program, name, &"--help".into()]).err().map(Err)
        }
        lists => Some(Ok(lists)),
    }
}
