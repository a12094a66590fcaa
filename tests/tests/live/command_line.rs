//! Mistakes that are caught with no privilege.

use std::process::Command;

use crate::harness::{Finished, PROF, finish};

fn prof(arguments: &[&str]) -> Finished {
    finish(Command::new(PROF).args(arguments))
}

#[test]
fn help_lists_the_registered_profilers_with_their_own_and_the_common_options() {
    assert!(prof(&["--help"]).stdout.contains("Show how long threads spend"));
    let help = prof(&["task-state", "--help"]).stdout;
    assert!(
        ["--perins", "--cgroups", "--exit-N", "Examples:"].iter().all(|word| help.contains(word)),
        "{help}"
    );
}

#[test]
fn a_wrong_command_line_names_the_value() {
    prof(&["task-stat"]).assert_failed(2, &["task-stat", "task-state"]);
    prof(&["task-state", "--filter", ""]).assert_failed(2, &["--filter", "empty"]);
    prof(&["task-state", "--than", "5 parsecs"]).assert_failed(2, &["5 parsecs", "1.5ms"]);
    prof(&["task-state", "-C", "x"]).assert_failed(2, &["'x'", "0,2-3"]);
    prof(&["task-state", "--prometheus", "0", "-o", "x"]).assert_failed(2, &["-o", "-i"]);
}

#[test]
fn what_does_not_exist_is_named() {
    prof(&["task-state", "-p", "99999999"]).assert_failed(1, &["no process has pid 99999999"]);
    prof(&["task-state", "-t", "99999999"]).assert_failed(1, &["no thread has tid 99999999"]);
    prof(&["task-state", "-C", "9999"]).assert_failed(1, &["no CPU 9999"]);
    prof(&["task-state", "--cgroups", "no/such"]).assert_failed(1, &["no cgroup \"no/such\""]);
    prof(&["task-state", "-o", "/no/such/file"])
        .assert_failed(1, &["/no/such/file", "No such file"]);
}

#[test]
fn a_tid_given_as_a_pid_is_pointed_out() {
    let run = std::thread::spawn(|| {
        prof(&["task-state", "-p", &rustix::thread::gettid().as_raw_pid().to_string()])
    });
    run.join()
        .unwrap()
        .assert_failed(1, &[&format!("is a thread of process {}", std::process::id())]);
}
