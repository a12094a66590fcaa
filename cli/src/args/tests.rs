//! The command line, with the built-in profilers.

use prof_profilers as _;

use clap::{Args, Command};
use prof_core::Nanos;

use super::*;

fn common(line: &str) -> Result<Common, clap::Error> {
    parse(format!("prof task-state {line}").split_whitespace().map(OsString::from)).map(|action| {
        match action {
            Action::Run(invocation) => invocation.common,
            _ => panic!("not a run"),
        }
    })
}

#[test]
fn every_profilers_options_fit_beside_the_common_ones() {
    command().debug_assert();
}

#[test]
fn no_plugin_can_have_taken_a_common_option() {
    let common = Common::augment_args(Command::new("any")).arg(syntax::plugin_option());
    for option in common.get_arguments() {
        let long = option.get_long().filter(|long| !long.starts_with("prof-"));
        let words = [
            long.map(|long| format!("--{long}")),
            option.get_short().map(|short| format!("-{short}")),
        ];
        for word in words.iter().flatten() {
            assert!(prof_loader::RESERVED_OPTIONS.split(' ').any(|own| own == word), "{word}");
        }
    }
}

#[test]
fn bare_numbers_have_each_options_own_unit() {
    let common = common("-i 250 -d 2").unwrap();
    assert_eq!(
        (common.interval, common.duration),
        (Some(Nanos::millis(250)), Some(Nanos::seconds(2)))
    );
}

#[test]
fn the_command_keeps_its_own_options() {
    for line in ["-SD --order --ptrace --inherit -- make -j4 -p", "make -j4 -p"] {
        assert_eq!(common(line).unwrap().command, ["make", "-j4", "-p"]);
    }
}

fn parsed(line: &str) -> Result<Action, clap::Error> {
    parse(format!("prof {line}").split(' ').map(OsString::from))
}

#[test]
fn a_trailing_help_asks_for_fields_unless_it_belongs_to_a_command() {
    let fields = |line| if let Ok(Action::Fields(lists)) = parsed(line) { lists.len() } else { 0 };
    assert_eq!(["trace -e a:b help", "kmemleak --alloc a:b --free a:c help"].map(fields), [1, 2]);
    assert_eq!(parsed("top help").err().unwrap().kind(), ErrorKind::DisplayHelp);
    for line in ["why git help", "why -- help", "why --filter help"] {
        assert!(matches!(parsed(line), Ok(Action::Run(_))), "{line}");
    }
}

#[test]
fn what_is_left_out_names_the_nearest_thing() {
    for (line, nearest) in [
        ("kvm-exit -i 1000", "guest"),
        ("python x", "json"),
        ("profile -G", "guest"),
        ("trace -e a:b --kvmclock 1", "--tsc"),
    ] {
        let message = parsed(line).err().unwrap().to_string();
        assert!(message.contains("on purpose") && message.contains(nearest), "{message}");
    }
}

#[test]
fn a_device_is_no_duration() {
    let Ok(Action::Run(run)) = parsed("blktrace -d /dev/sda -d 3 -- ls -d /") else {
        panic!("not a run")
    };
    assert_eq!((run.common.duration, run.common.command.len()), (Some(Nanos::seconds(3)), 3));
}

#[test]
fn help_starts_with_why_and_has_every_subcommand_under_a_question() {
    let help = command().render_help().to_string();
    let listed: Vec<_> =
        help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(listed[0] == "why" && !help.contains("plugins add"), "{help}");
    assert!(
        command()
            .get_subcommands()
            .all(|one| one.is_hide_set() || listed.contains(&one.get_name()))
    );
}

#[test]
fn refuses_what_makes_no_sense() {
    let wrong = [
        "-p 1 2",
        "-p 0",
        "--no-children",
        "-S --no-interruptible",
        "-i 0",
        "-d 0",
        "-m 0",
        "-m 65537",
        "--watermark 101",
        "-N 0",
        "-C 2-1",
    ];
    for line in wrong {
        assert_eq!(common(line).unwrap_err().exit_code(), 2, "{line}");
    }
}

#[test]
fn a_label_implies_rows_for_each_thread_in_every_profiler_that_has_them() {
    let has_flag = |own: &&Command| own.get_arguments().any(|one| one.get_long() == Some("perins"));
    let all = command();
    let chosen: Vec<_> = all.get_subcommands().filter(has_flag).collect();
    assert!(chosen.len() >= 5);
    for profiler in chosen {
        let flag = |line: &str| {
            let parser = profiler.clone().mut_args(|one| one.required(false));
            parser.get_matches_from(line.split(' ')).get_flag("perins")
        };
        let lines = [
            "x --prometheus 0",
            "x --prometheus 0 --by comm",
            "x --by cgroup --perins --prometheus 0",
        ];
        assert_eq!(lines.map(flag), [false, true, true], "{}", profiler.get_name());
    }
}
