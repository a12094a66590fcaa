//! The subcommands in `prof --help`, grouped by the question that they answer.

use std::fmt::Write;

use clap::Command;

/// The rest, which plugins have added, go under [`OTHERS`].
const GROUPS: [(&str, &[&str]); 8] = [
    ("Why is it slow?", &["why", "requests", "guard", "incidents", "diff"]),
    (
        "Where does the threads' time go?",
        &["microstate", "task-state", "rundelay", "syscalls", "activity", "watch"],
    ),
    ("What uses the CPUs?", &["profile", "oncpu", "cpu-util", "sched-migrate", "irq-off"]),
    ("What about memory and disks?", &["page-faults", "kmemleak", "kmemprof", "blktrace"]),
    ("How long does this take?", &["call-time", "multi-trace", "nested-trace"]),
    ("What happens, and how often?", &["trace", "top", "num-dist", "stat", "hrcount", "sql"]),
    ("Can I look later?", &["record", "show", "timeline"]),
    ("What can prof do here?", &["doctor", "list", "usdt", "plugins", "generate"]),
];
const OTHERS: &str = "What do plugins add?";

pub(super) fn grouped(command: Command) -> Command {
    let shown = || command.get_subcommands().filter(|one| !one.is_hide_set());
    let is_grouped =
        |one: &&Command| GROUPS.iter().any(|(_, names)| names.contains(&one.get_name()));
    let members = |names: &[&str]| {
        names.iter().filter_map(|name| shown().find(|one| one.get_name() == *name)).collect()
    };
    let groups = GROUPS.iter().map(|(title, names)| (*title, members(names)));
    let (heading, mut text) = (command.get_styles().get_header(), String::new());
    let others = (OTHERS, shown().filter(|one| !is_grouped(one)).collect::<Vec<_>>());
    for (title, members) in groups.chain([others]).filter(|(_, members)| !members.is_empty()) {
        // clap fits the list to the terminal. Padding lines the groups up.
        let line = |one: &Command| {
            Command::new(format!("{:<13}", one.get_name()))
                .about(one.get_about().cloned().unwrap_or_default())
        };
        let list = Command::new("")
            .disable_help_subcommand(true)
            .subcommands(members.into_iter().map(line));
        let _ = writeln!(
            text,
            "{heading}{title}{heading:#}\n{}",
            list.help_template("{subcommands}").render_help().ansi()
        );
    }
    let template = "{about-with-newline}\n{usage-heading} {usage}\n\n{before-help}Options:\n{options}{after-help}";
    command.before_help(text.trim().to_owned()).help_template(template)
}
