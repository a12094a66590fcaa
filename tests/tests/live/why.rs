//! Plants a cause, and checks that `why` names it first, with its time within 15%.

use std::process::Command;

use prof_tests::system::{Owned, allowed_cpus};
use prof_tests::{Rows, number};
use serde_json::{Value, json};

use crate::cgroups::TestCgroup;
use crate::harness::{Live, MILLISECOND, PROF, assert_near, finish, is_installed, skip};
use crate::programs::Programs;

on_both_backends!(@one plugin: a_lock_whose_holder_sleeps a_deadlock);
on_both_backends!(
    a_lock_whose_holder_sleeps,
    a_deadlock,
    a_lock_whose_holder_computes,
    a_pipeline_with_a_slow_middle_stage,
    a_hog_on_the_same_core,
    a_cpu_quota,
    fsync_in_a_loop,
    a_parallel_build_with_a_slow_serial_step,
);

/// Runs a line in a folder that has `planted`.
pub(crate) fn explain(live: &Live, options: &str, line: &str) -> Rows {
    let programs = Programs::new();
    programs.build("planted", "planted", "");
    let rows = live.run(&format!("why {options}"), &format!("cd {} && {line}", programs.path("")));
    let rows = rows.rows();
    assert_eq!(rows.of("lost"), rows.of("lost").with("cause", "unreported"));
    rows
}

/// The time of a cause, with the time in which a stranger took the CPU of the culprit or the victim, or the kernel
/// hid what the culprit did. The victim waited through those too.
fn with_disturbances(rows: &Rows, cause: &Value) -> u64 {
    let chain = cause["chain"].as_array().unwrap();
    let is_disturbance = |other: &&Value| {
        let steps = other["chain"].as_array().unwrap();
        let is_same_wait =
            ["comm", "reason", "stack"].iter().all(|field| steps[0][field] == chain[0][field]);
        let is_behind_culprit =
            chain.len() > 1 && steps.len() > 1 && steps[1]["comm"] == chain[1]["comm"];
        let is_stranger =
            other["root"] == "runqueue" && (is_behind_culprit || chain[0]["state"] == "RD");
        // A connection's first request has a row of its own, with the same steps.
        let is_same_cause = other["root"] == cause["root"]
            && steps.len() == chain.len()
            && steps
                .iter()
                .zip(chain)
                .all(|(a, b)| a["comm"] == b["comm"] && a["stack"] == b["stack"]);
        *other != cause && is_same_wait && (other["root"] == "gap" || is_stranger || is_same_cause)
    };
    let causes = rows.of("cause").0;
    let disturbed: u64 =
        causes.iter().filter(is_disturbance).map(|other| number(&other["total_ns"])).sum();
    number(&cause["total_ns"]) + disturbed
}

/// Checks the first cause's steps, each a name, a reason and perhaps a function, and its root.
#[track_caller]
fn first_cause(rows: &Rows, steps: &[&str], root: &str) -> Value {
    let cause = rows.of("cause").0[0].clone();
    let chain = cause["chain"].as_array().unwrap();
    assert!(
        cause["root"] == root && cause["idle"] == false && chain.len() == steps.len(),
        "{cause}"
    );
    for (step, expected) in chain.iter().zip(steps) {
        let words: Vec<_> = expected.split(' ').collect();
        let has = |function: &&str| step["stack"].as_array().unwrap().contains(&(*function).into());
        assert!(
            step["comm"] == words[0] && step["reason"] == words[1] && words[2..].iter().all(has),
            "{cause}"
        );
    }
    cause
}

#[track_caller]
pub(crate) fn assert_planted(rows: &Rows, steps: &[&str], root: &str) -> Value {
    let (cause, truth) =
        (first_cause(rows, steps, root), 1_000 * rows.of("truth").sum("held_up_us"));
    assert_near(with_disturbances(rows, &cause), truth, truth * 15 / 100);
    cause
}

fn a_lock_whose_holder_sleeps(live: &Live) {
    let rows = explain(live, "", "exec ./planted sleeper");
    let cause =
        assert_planted(&rows, &["victim futex want_lock", "holder timer slow_backend"], "timer");
    assert_eq!(cause["calls"], 10);
}

fn a_lock_whose_holder_computes(live: &Live) {
    let rows = explain(live, "", "exec ./planted computer");
    assert_planted(&rows, &["victim futex want_lock", "holder running compute"], "running");
}

fn a_pipeline_with_a_slow_middle_stage(live: &Live) {
    let rows = explain(live, "", "exec ./planted pipeline");
    assert_planted(&rows, &["victim pipe", "middle timer slow_backend"], "timer");
}

fn a_hog_on_the_same_core(live: &Live) {
    let (programs, cpu) = (Programs::new(), allowed_cpus()[1].to_string());
    let hog = programs.build("planted", "hog", "");
    let _hog = Owned::spawn(Command::new("taskset").args(["-c", &cpu, &hog, "hog", "60000"]));
    let rows = explain(live, "", &format!("exec taskset -c {cpu} ./planted spin 300"));
    let cause = assert_planted(&rows, &["victim runqueue", "hog running"], "runqueue");
    assert!(number(&cause["beside_idle_cpu_ns"]) > number(&cause["total_ns"]) / 4, "{cause}");
}

fn a_cpu_quota(live: &Live) {
    let Some(cgroup) = TestCgroup::with_quota(20_000) else {
        return skip("no cgroup can have a CPU quota");
    };
    let line =
        format!("echo $$ > {}/inner/cgroup.procs && exec ./planted spin 200", cgroup.0.display());
    let (step, root) = if live.backend == "bpf" {
        ("victim quota", "quota")
    } else {
        ("victim runqueue", "idle_cpu")
    };
    let cause = assert_planted(&explain(live, "", &line), &[step], root);
    let object = &cause["chain"][0]["object"];
    assert_eq!(
        *object == json!({ "kind": "cgroup", "name": cgroup.path() }),
        live.backend == "bpf",
        "{cause}"
    );
}

fn fsync_in_a_loop(live: &Live) {
    // A temporary folder may be in memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let rows =
        explain(live, "", &format!("cd {} && exec $OLDPWD/planted fsync", folder.path().display()));
    assert_planted(&rows, &["victim disk save"], "disk");
}

fn a_parallel_build_with_a_slow_serial_step(live: &Live) {
    if !is_installed("make") {
        return;
    }
    let makefile = "all: c1 c2 c3 c4\nc%: serial\n\t./planted step 20\nserial: a1 a2 a3 a4 a5 a6 a7 a8\n\t./planted step 500\na%:\n\t./planted step 40\n";
    let rows = explain(live, "", &format!("printf %s '{makefile}' > Makefile && exec make -sj4"));
    let cause = first_cause(&rows, &["make child", "step running compute"], "running");
    let path = rows.of("critical");
    let step = path.with("pid", cause["chain"][1]["pid"].clone());
    let unknown = step.only()["states"]["unknown"].as_u64().unwrap_or(0);
    assert!(unknown == 0 || !rows.of("lost").0.is_empty(), "{step:?}");
    assert_near(number(&cause["total_ns"]) + unknown, 500 * MILLISECOND, 75 * MILLISECOND);
    let slow = step.sum("total_ns");
    assert!(path.column("total_ns").iter().all(|time| number(time) <= slow));
    let make = &path.0[0];
    assert_eq!(path.sum("total_ns"), number(&make["end_ns"]) - number(&make["start_ns"]));
}

fn a_deadlock(live: &Live) {
    let rows = explain(live, "-d 1", "exec ./planted deadlock");
    let name = rows.of("cause").0[0]["comm"].as_str().unwrap().to_owned();
    let cause = first_cause(&rows, &[&format!("{name} futex take_both")], "open");
    assert_near(number(&cause["total_ns"]), 980 * MILLISECOND, 147 * MILLISECOND);
    let stuck = rows.of("open").with("idle", false);
    let mut names = stuck.column("comm");
    names.sort_by_key(Value::to_string);
    assert_eq!(names, ["left", "right"]);
    assert!(stuck.0.iter().all(|one| one["stack"][0].as_str().unwrap().contains("futex")
        && number(&one["kernel_frames"]) > 0));
    assert_eq!(rows.of("open").with("idle", true).0.len(), 5);
}

#[test]
fn a_default_answer_fits_in_40_lines_and_a_recording_gives_it_too() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let (planted, file) = (programs.build("planted", "planted", ""), programs.path("run.prof"));
    let causes = "sleeper computer pipeline deadlock deadlock";
    let line = format!("for cause in {causes}; do {planted} $cause > /dev/null & done; wait");
    let stop = format!("exec timeout 1 sh -c '{line}'");
    let live = finish(Command::new(PROF).args(["why", "-d", "0.8", "--", "sh", "-c", &stop]));
    assert!((20..=40).contains(&live.stdout.lines().count()), "{}", live.stdout);
    assert_eq!(live.stdout.matches("a deadlock of 2 threads").count(), 2, "{}", live.stdout);

    finish(
        Command::new(PROF).args(["record", "-e", "why", "-o", &file, "--", &planted, "computer"]),
    );
    let replayed = finish(Command::new(PROF).args(["why", "--input", &file]));
    let mut paragraphs = replayed.stdout.split("\n\n");
    let cause = paragraphs.find(|text| text.starts_with("holder[") && text.contains("] ran for"));
    let words = ["running   compute", "victim[", "for the lock locks", "want_lock ← victim"];
    assert!(cause.is_some_and(|text| words.iter().all(|it| text.contains(it))), "{replayed:?}");
    assert!(!replayed.stderr.contains("prof record"), "{replayed:?}");
}

#[test]
fn priority_inversion_is_named_unless_the_lock_lends_priority() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let (programs, cpu) = (Programs::new(), allowed_cpus()[1].to_string());
    let program = programs.build("inverted", "inverted", "");
    let why = |more: &[&str]| {
        finish(
            Command::new(PROF)
                .args(["why", "--all", "--", "taskset", "-c", &cpu, &program])
                .args(more),
        )
        .stdout
    };
    let (plain, lending) = (why(&[]), why(&["inherit"]));
    assert!(plain.contains("this is priority inversion: high["), "{plain}");
    assert!(lending.contains("middle[") && !lending.contains("inversion"), "{lending}");
}
