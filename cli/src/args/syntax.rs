//! The definition of the whole command line.

use std::path::PathBuf;

use clap::builder::ArgPredicate;
use clap::{Arg, ArgAction, Args, Command, value_parser};
use prof_core::Profiler;

use super::commands::{
    DoctorArgs, GenerateArgs, ListArgs, PluginsArgs, RecordArgs, ShowArgs, TimelineArgs, WatchArgs,
};
use super::common::Common;
use super::diff::DiffArgs;
use super::guard::{GuardArgs, IncidentsArgs};
use super::overview;
use super::usdt::UsdtArgs;

/// The subcommands that are not profilers, and whose names no plugin can have taken.
pub(super) const COMMANDS: &[&str] =
    &["doctor", "generate", "help", "list", "plugins", "record", "show", "timeline", "watch"];

/// By convention, the flag with which any profiler reports a row for each thread.
const PER_THREAD_FLAG: &str = "perins";

/// Common options that every run has by their [plain names](with_plain_name).
const NEWEST: [&str; 5] = ["btf", "tsc", "clock-offset", "sampling-limit", "perfeval-cpus"];

pub(crate) fn command() -> Command {
    let newer = [
        with_common(GuardArgs::augment_args(Command::new("guard")))
            .mut_arg("prometheus", |option| {
                option.help("Serve /metrics on this loopback port, or on ADDRESS:PORT")
            }),
        IncidentsArgs::augment_args(Command::new("incidents")),
        DiffArgs::augment_args(Command::new("diff")),
        UsdtArgs::augment_args(Command::new("usdt")),
    ];
    let command = Command::new("prof")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(
            "Examples:\n  prof why -- make -j4\n  prof task-state -- make -j4\n  prof doctor",
        )
        .subcommand_value_name("PROFILER")
        .subcommand_help_heading("Profilers")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .arg(plugin_option())
        .subcommands(prof_core::profilers().into_iter().map(of_profiler))
        .subcommands(newer.into_iter().filter(|one| prof_core::profiler(one.get_name()).is_none()))
        .subcommand(with_own_file(RecordArgs::augment_args(Command::new("record"))))
        .subcommand(with_own_file(TimelineArgs::augment_args(Command::new("timeline"))))
        .subcommand(
            with_common(ShowArgs::augment_args(Command::new("show")))
                .mut_arg("input", |input| input.required(true))
                .mut_arg("timestamp", |form| form.default_value("monotonic")),
        )
        .subcommand(
            with_common(WatchArgs::augment_args(Command::new("watch")))
                .mut_arg("interval", |interval| {
                    interval.default_value("1s").help("Redraw this often")
                }),
        )
        .subcommand(DoctorArgs::augment_args(Command::new("doctor")))
        .subcommand(GenerateArgs::augment_args(Command::new("generate")))
        .subcommand(ListArgs::augment_args(Command::new("list")))
        .subcommand(PluginsArgs::augment_args(Command::new("plugins")));
    overview::grouped(command)
}

pub(super) fn plugin_option() -> Arg {
    Arg::new("plugin")
        .long("plugin")
        .value_name("PATH")
        .value_parser(value_parser!(PathBuf))
        .action(ArgAction::Append)
        .global(true)
        .help("Load the profilers in this shared library. Repeat it to load several")
        .help_heading("Plugins")
}

/// The common options that a subcommand has no use for.
pub(super) fn unused_by(name: &str) -> &'static [&'static str] {
    match name {
        "record" | "timeline" => {
            &["control", "prometheus", "by", "prof-histogram", "prof-tsc", "prof-clock-offset"]
        }
        "guard" => &[
            "input",
            "clock_hz",
            "interval",
            "control",
            "by",
            "prof-histogram",
            "prof-from",
            "prof-to",
        ],
        "show" => &["prometheus", "by", "prof-histogram", "prof-from", "prof-to"],
        "watch" => &[
            "input",
            "output",
            "format",
            "prof-tsc",
            "prof-clock-offset",
            "prometheus",
            "by",
            "prof-histogram",
            "prof-from",
            "prof-to",
        ],
        _ => &[],
    }
}

fn of_profiler(profiler: &Profiler) -> Command {
    // `--by` needs a row for each thread. No values here means "as if the bare flag was given".
    let implied_by_label = |option: Arg| match option.get_long() {
        Some(PER_THREAD_FLAG) => option.default_values_if("by", ArgPredicate::IsPresent, [""; 0]),
        _ => option,
    };
    let command = Common::augment_args(profiler.command().mut_args(implied_by_label));
    ["histogram", "from", "to"].iter().chain(&NEWEST).copied().fold(command, with_plain_name)
}

/// A common option that is newer than plugins is called `--prof-NAME`, which no plugin can have
/// taken. This also makes it `--NAME`, unless the profiler has an option of that name.
fn with_plain_name(command: Command, name: &'static str) -> Command {
    let has_name = |option: &Arg| {
        option.get_long() == Some(name)
            || option.get_all_aliases().is_some_and(|all| all.contains(&name))
    };
    if command.get_arguments().any(has_name) {
        return command;
    }
    let reserved = format!("prof-{name}");
    command.mut_args(|option| match option.get_id() == &reserved {
        true => option.long(name).alias(&reserved),
        false => option,
    })
}

fn with_common(command: Command) -> Command {
    let hide = |command: Command, name| command.mut_arg(name, |option| option.hide(true));
    let command = unused_by(command.get_name()).iter().fold(Common::augment_args(command), hide);
    NEWEST.into_iter().fold(command, with_plain_name)
}

fn with_own_file(command: Command) -> Command {
    let command = ["from", "to"].into_iter().fold(with_common(command), with_plain_name);
    command.mut_arg("output", |output| output.required(true).help("The file to write"))
}
