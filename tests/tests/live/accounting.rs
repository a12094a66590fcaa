//! `microstate`, `call-time`, `activity`, `oncpu` and `--control` on the real kernel.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use prof_tests::system::{Owned, allowed_cpus};
use prof_tests::{Rows, number};
use serde_json::Value;

use crate::harness::{
    Live, MILLISECOND, PROF, Running, WORKLOAD, assert_count, assert_near, finish, gated,
    is_in_a_gap, is_installed, unfinished, with_stolen,
};
use crate::programs::Programs;

on_both_backends!(
    each_wait_has_its_reason_live_and_from_a_recording,
    a_thread_blocked_before_the_start_has_its_reason,
    accounting_stops_starts_and_resets,
    a_stop_counts_in_no_share,
    a_rings_events_alternate_strictly,
);

fn watch(live: &Live, line: &str) -> Running {
    let mut command = Command::new(PROF);
    Running::watching(command.args(line.split(' ')).args([
        "-v",
        "--format",
        "json",
        "--backend",
        live.backend,
    ]))
}

fn time_in(row: &Value, state: &str) -> u64 {
    row["states"][state].as_u64().unwrap_or(0)
}

/// A switch that the kernel does not trace may leave a stay unknown, and then there is a gap.
fn at_most(rows: &Rows, row: &Value, state: &str) -> u64 {
    time_in(row, state) + if is_in_a_gap(rows, row) { time_in(row, "unknown") } else { 0 }
}

#[track_caller]
fn assert_mostly(rows: &Rows, name: &str) {
    let row = rows.of("microstate").with("comm", name).only().clone();
    assert!(at_most(rows, &row, name) > number(&row["wall_ns"]) * 8 / 10, "{row}");
}

fn each_wait_has_its_reason_live_and_from_a_recording(live: &Live) {
    let programs = Programs::new();
    let file = concat!(env!("CARGO_TARGET_TMPDIR"), "/waits");
    let (command, path) =
        (format!("{} {file}", programs.build("waits", "waits", "")), programs.path("run.prof"));
    assert_eq!(live.run(&format!("record -o {path}"), &command).status, Some(0));
    let replayed =
        finish(Command::new(PROF).args(["microstate", "--format", "json", "--input", &path]))
            .rows();
    for rows in [live.run("microstate", &command).rows(), replayed] {
        ["futex", "pipe", "net", "poll", "timer", "other", "child", "stopped"]
            .iter()
            .for_each(|name| assert_mostly(&rows, name));
        let disk = rows.of("microstate").with("comm", "disk").only().clone();
        assert!(time_in(&disk, "disk") > 0 && time_in(&disk, "fault") > 0, "{disk}");
    }
    let outliers =
        live.run("task-state --than 100ms --filter futex,net", &command).rows().of("outlier");
    assert!(!outliers.0.is_empty() && outliers.column("reason") == outliers.column("comm"));
    std::fs::remove_file(file).unwrap();
}

fn a_thread_blocked_before_the_start_has_its_reason(live: &Live) {
    let programs = Programs::new();
    let mut command = Command::new(programs.build("waits", "waits", ""));
    let mut process = Owned::spawn(
        command.args(["unused", "gated"]).stdin(Stdio::piped()).stdout(Stdio::piped()),
    );
    BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let rows = watch(live, &format!("microstate -d 100ms -p {}", process.pid())).wait().rows();
    ["futex", "pipe", "net"].iter().for_each(|name| assert_mostly(&rows, name));
}

#[test]
fn extra_tells_user_from_system_time_and_faults() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let command = "dd if=/dev/zero of=/dev/null bs=64M count=40 2>/dev/null; awk 'BEGIN { for (i = 0; i < 5000000; i++) x += i }'";
    let rows = live.run("microstate --extra", command).rows();
    let [dd, awk] =
        ["dd", "awk"].map(|name| rows.of("microstate").with("comm", name).only().clone());
    assert!(
        at_most(&rows, &dd, "system") > 10 * time_in(&dd, "user")
            && at_most(&rows, &dd, "fault") > MILLISECOND,
        "{dd}"
    );
    assert!(
        at_most(&rows, &awk, "user") > 10 * time_in(&awk, "system")
            && time_in(&awk, "running") == 0,
        "{awk}"
    );
    assert!(time_in(&dd, "irq") + time_in(&awk, "irq") > 0);
}

fn accounting_stops_starts_and_resets(live: &Live) {
    let folder = Programs::new();
    let fifo = folder.path("control");
    let script = format!("read line; {WORKLOAD} --name late sleep 9999 5 & read line; kill $!");
    let mut shell = Owned::spawn(Command::new("sh").args(["-c", &script]).stdin(Stdio::piped()));
    let mut prof = watch(live, &format!("microstate --control {fifo} -p {}", shell.pid()));
    let (tell, pause) = (
        |command: &str| std::fs::write(&fifo, command).unwrap(),
        |millis| std::thread::sleep(Duration::from_millis(millis)),
    );
    let in_kernel = |pid: u32| {
        let links = std::fs::read_dir(format!("/proc/{pid}/fd"))
            .unwrap()
            .filter_map(|entry| entry.ok()?.path().read_link().ok());
        links
            .filter(|link| {
                ["bpf", "perf_event"].iter().any(|name| link.to_string_lossy().contains(name))
            })
            .count()
    };
    pause(400);
    // A reset has no answer, but commands are read in order.
    tell("reset\nnonsense\n");
    prof.await_stderr("not \"nonsense\"");
    pause(200);
    assert!(in_kernel(prof.process.pid()) > 0);
    tell("stop\n");
    prof.await_stderr("stopped");
    assert_eq!(in_kernel(prof.process.pid()), 0);
    writeln!(shell.0.stdin.as_ref().unwrap()).unwrap();
    pause(500);
    tell("report\nstart\n");
    prof.await_stderr("started");
    pause(300);
    drop(shell.0.stdin.take());
    let run = prof.wait();
    let totals = run.rows().of("totals").column("real_ns");
    assert!(
        totals.len() == 2 && (200..400).contains(&(number(&totals[0]) / MILLISECOND)),
        "{totals:?}"
    );
    let late = run.rows().of("microstate").with("comm", "late").only().clone();
    assert!(
        time_in(&late, "timer") > 200 * MILLISECOND
            && number(&late["wall_ns"]) <= number(&totals[1]),
        "{late}"
    );
    assert!(!std::fs::exists(&fifo).unwrap());
}

fn a_stop_counts_in_no_share(live: &Live) {
    let (folder, spinner) =
        (Programs::new(), Owned::spawn(Command::new("sh").args(["-c", "while :; do :; done"])));
    let fifo = folder.path("control");
    let run = |profiler: &str| {
        let mut prof = watch(live, &format!("{profiler} --control {fifo} -p {}", spinner.pid()));
        for (command, answer) in [("stop\n", "stopped"), ("start\n", "started")] {
            std::thread::sleep(Duration::from_millis(200));
            std::fs::write(&fifo, command).unwrap();
            prof.await_stderr(answer);
        }
        std::thread::sleep(Duration::from_millis(200));
        prof.interrupt().rows()
    };
    let length = |row: &Value| number(&row["end_ns"]) - number(&row["start_ns"]);
    let watched = |rows: &Rows, row: &Value| length(row) - length(rows.of("stopped").only());

    let rows = run("microstate");
    let totals = rows.of("totals").only().clone();
    assert!(totals["threads"] == 1 && totals["real_ns"] == watched(&rows, &totals), "{rows:?}");
    let rows = run("oncpu");
    assert!(rows.of("oncpu").sum("total_ns") > 0);
    for row in &rows.of("oncpu").0 {
        let share = 100.0 * number(&row["total_ns"]) as f64 / watched(&rows, row) as f64;
        assert!((row["percent"].as_f64().unwrap() - share).abs() < 1e-9, "{rows:?}");
    }
}

fn a_rings_events_alternate_strictly(live: &Live) {
    let programs = Programs::new();
    let rows = live.run("activity", &programs.build("ring", "token", "")).rows();
    let changes = Rows(
        rows.of("event")
            .0
            .into_iter()
            .filter(|event| event["name"].as_str().unwrap().ends_with("active"))
            .collect(),
    );
    let mut members = changes.with("comm", "ring").column("tid");
    members.sort_by_key(Value::as_u64);
    members.dedup();
    assert_eq!(members.len(), 10);
    for tid in members {
        let names = changes.with("tid", tid.clone()).column("name");
        // Only a sleep whose end the kernel hid lacks its `active`.
        let cut = unfinished(&rows.with("tid", tid.clone()), "S D");
        assert!(
            names.windows(2).filter(|pair| pair[0] == pair[1]).count() as u64 <= cut,
            "{names:?}"
        );
        let own = changes.with("tid", tid).with("comm", "ring");
        let laps = own.0.windows(2).filter(|pair| {
            pair[0]["fields"]["reason"] == "pipe" && pair[1]["name"] == "activity:active"
        });
        assert_count(&rows, laps.count() as u64, cut, 10..=10);
    }
    let counts =
        rows.of("event").0.into_iter().filter_map(|event| event["fields"]["busy_cpus"].as_u64());
    assert!((1..=allowed_cpus().len() as u64).contains(&counts.max().unwrap()));
}

#[test]
fn oncpu_agrees_with_the_kernels_account() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let (rows, stolen) =
        with_stolen(|| live.run("oncpu", &format!("exec {WORKLOAD} cycle 20")).rows());
    let by_cpu = rows.of("oncpu").column("total_ns");
    let least = 40 * MILLISECOND / allowed_cpus().len() as u64;
    assert!(
        by_cpu.len() >= 2 && by_cpu.iter().take(2).all(|time| number(time) > least),
        "{by_cpu:?}"
    );
    assert_eq!(rows.of("cpu").sum("total_ns"), rows.of("oncpu").sum("total_ns"));
    assert_near(
        rows.of("cpu").sum("total_ns"),
        rows.of("account").sum("run_ns"),
        25 * MILLISECOND + stolen,
    );
}

/// As C, where return probes are used, and as C++, where they cannot be.
fn timed(programs: &Programs) -> [String; 2] {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/timed.c");
    programs
        .shell(&format!("cc -O2 -pthread {source} -o c; c++ -O2 -pthread -x c++ {source} -o cpp"));
    ["c", "cpp"].map(|name| programs.path(name))
}

/// A switch that the kernel hides costs the calls around it, and prof must then count them as dropped.
#[track_caller]
fn assert_whole_or_dropped(rows: &Rows, counted: u64, expected: u64) {
    let dropped = rows.of("irregular_calls").sum("dropped");
    assert!((counted..=counted + dropped).contains(&expected), "{rows:?}");
    assert!(dropped == 0 || unfinished(rows, "R") > 0, "{rows:?}");
}

/// Checks a function's count of calls, and its mean wall time or CPU time in microseconds. The program's
/// own clock leaves out what a hypervisor has stolen, and prof's cannot.
#[track_caller]
fn assert_calls(
    (rows, stolen): &(Rows, u64),
    function: &str,
    calls: u64,
    field: &str,
    micros: u64,
) {
    let named = |row: &Value| row["function"].as_str().unwrap().ends_with(function);
    let row = rows.of("call").0.into_iter().find(named).unwrap_or_else(|| panic!("{rows:?}"));
    assert_whole_or_dropped(rows, number(&row["calls"]), calls);
    let mean = number(&row[field]) / number(&row["calls"]) / 1_000;
    let allowed = micros - micros / 10..=micros + micros / 10 + stolen / calls / 1_000;
    assert!(allowed.contains(&mean), "{field} is {mean} us, not {micros}: {row}");
}

#[test]
fn own_cpu_time_is_right_with_and_without_a_hog() {
    if !is_installed("c++") {
        return;
    }
    let Some(live) = Live::take_turn("bpf") else { return };
    let (programs, mut hog) = (Programs::new(), gated("spinners 60000"));
    let line = format!("call-time -f 't_s*@{}'", timed(&programs)[0]);
    // A sleeper that wants no more than its fair share may go ahead of the hog at once.
    let command =
        format!("exec nice -n 6 taskset -c {} {} spins", allowed_cpus()[0], programs.path("c"));
    let run = || with_stolen(|| live.run(&line, &command).rows());
    assert_calls(&run(), "t_spins", 50, "self_cpu_ns", 1_000);
    hog.release();
    let ran @ (rows, _) = &run();
    assert_calls(ran, "t_spins", 50, "self_cpu_ns", 1_000);
    assert!(
        time_in(&rows.of("call").0[0], "RD") > 5 * MILLISECOND
            && rows.of("probe_cost").sum("cost_ns") > 100,
        "{rows:?}"
    );
}

#[test]
fn calls_are_right_however_they_end() {
    if !is_installed("c++") {
        return;
    }
    let Some(_live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    for (program, prefix) in timed(&programs).into_iter().zip(["", "shop::"]) {
        let run = |functions: &str, choice: &str| {
            let patterns = functions
                .split(',')
                .map(|name| format!("{prefix}{name}"))
                .collect::<Vec<_>>()
                .join(",");
            let line = ["call-time", "--format", "json", "-f", &patterns, "--", &program, choice];
            with_stolen(|| finish(Command::new(PROF).args(line)).rows())
        };
        assert_calls(&run("t_recurses", "recurses"), "t_recurses", 150, "cpu_ns", 1_000);
        assert_calls(&run("t_jumps,t_spins", "jumps"), "t_jumps", 50, "cpu_ns", 2_050);
        let rows = run("t_catches,t_leaps", "catches");
        ["t_catches", "t_leaps"]
            .iter()
            .for_each(|name| assert_calls(&rows, name, 50, "self_cpu_ns", 1_000));
        assert_calls(&run("t_exits", "exits"), "t_exits", 50, "cpu_ns", 1_100);
        let (rows, _) = run("t_forks", "forks");
        assert_whole_or_dropped(&rows, rows.of("call").sum("calls"), 50);
    }
}

#[test]
fn call_time_attaches_and_replays() {
    if !is_installed("c++") {
        return;
    }
    let Some(_live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let (process, path) = (
        Owned::spawn(Command::new(&timed(&programs)[0]).arg("forever")),
        programs.path("run.prof"),
    );
    let pid = process.pid();
    let line = format!(
        "{PROF} record -o {path} -d 300ms -p {pid} -e 'call-time/-f t_spins,nanosleep@libc/'"
    );
    let ((), stolen) = with_stolen(|| programs.shell(&line));
    let rows = finish(Command::new(PROF).args([
        "call-time",
        "--format",
        "json",
        "-f",
        "t_spins,nanosleep",
        "--input",
        &path,
    ]))
    .rows();
    let calls = rows.of("call").with("function", "t_spins").sum("calls");
    assert!(
        calls > 30
            && rows.of("call").with("function", "nanosleep").sum("calls").abs_diff(calls) <= 4,
        "{rows:?}"
    );
    assert_calls(&(rows.clone(), stolen), "t_spins", calls, "self_cpu_ns", 1_000);
}

#[test]
fn call_time_refuses_what_it_cannot_do() {
    if !is_installed("c++") {
        return;
    }
    let programs = Programs::new();
    let program = &timed(&programs)[0];
    programs.shell("echo x >note; objcopy --add-section .go.buildinfo=note c go");
    let refusal = |pattern: &str, program: &str| {
        finish(Command::new(PROF).args(["call-time", "-f", pattern, "--", program]))
    };
    refusal("t_spinz", program)
        .assert_failed(1, &["no function matches t_spinz", "near names: t_spins"]);
    refusal("*@libc", program).assert_failed(1, &["the limit is 64"]);
    refusal("t_spins", &programs.path("go")).assert_failed(1, &["Go program"]);
}
