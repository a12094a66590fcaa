//! Recording the real kernel, and reading what perf records of it.

use std::process::Command;

use prof_tests::system::wait_until;
use prof_tests::{Rows, number};
use rustix::process::Signal;

use crate::harness::{
    Finished, Live, MILLISECOND, PROF, Running, WORKLOAD, assert_count, assert_near, assert_stays,
    finish, gated, is_installed, unfinished,
};
use crate::kernel::is_emulated;
use crate::programs::Programs;

on_both_backends!(
    a_replay_agrees_with_the_kernel_and_with_a_live_run_beside_it,
    stacks_and_events_are_recorded_with_their_names,
    a_killed_recorder_loses_under_a_second,
    a_flight_recorder_writes_its_window_when_asked_and_after_a_long_wait,
);

fn record(live: &Live, options: &str) -> Command {
    let mut command = Command::new(PROF);
    command.args(["record", "-v", "--backend", live.backend]).args(options.split(' '));
    command
}

/// Runs a profiler on a file, with no privilege.
fn replay(line: &str, path: &str) -> Finished {
    let mut command = Command::new("setpriv");
    command.args(["--bounding-set=-all", "--inh-caps=-all", PROF]).args(line.split(' '));
    finish(command.args(["--format", "json", "--input", path]))
}

fn a_replay_agrees_with_the_kernel_and_with_a_live_run_beside_it(live: &Live) {
    let (folder, workload) = (Programs::new(), gated("cycle 20"));
    let (path, pid) = (folder.path("run.prof"), workload.process.pid());
    let recorder = Running::watching(&mut record(live, &format!("-o {path} -p {pid}")));
    let beside = live.watch(&format!("--perins -p {pid}"));
    let accounts = workload.run_to_exit();
    assert_eq!(recorder.wait().status, Some(0));
    let (replayed, beside) = (replay("task-state --perins", &path).rows(), beside.wait().rows());
    let sleeps = |rows: &Rows, field| rows.stays("S").sum(field);
    assert_stays(&replayed, &replayed, "S", 20..=22);
    // A switch that the kernel hides, it hides from both.
    assert_eq!(sleeps(&replayed, "calls"), sleeps(&beside, "calls"));
    assert_near(sleeps(&replayed, "total_ns"), sleeps(&beside, "total_ns"), MILLISECOND);
    // The account also has the few times that it blocked before prof attached.
    let blocks = accounts.of("account").sum("blocks");
    assert_stays(&replayed, &replayed, "S D", blocks - 3..=blocks + 3);
}

fn stacks_and_events_are_recorded_with_their_names(live: &Live) {
    let folder = Programs::new();
    let (program, path) = (folder.build("lock", "lock", ""), folder.path("run.prof"));
    let run = finish(&mut record(
        live,
        &format!(
            "-o {path} -g --than 20ms -e raw_syscalls:sys_enter/id=={}/ -- {program}",
            libc::SYS_clock_nanosleep
        ),
    ));
    assert_eq!(run.status, Some(0), "{run:?}");
    std::fs::remove_file(&program).unwrap();
    let rows = replay("task-state -g --than 30ms --filter victim", &path).rows();
    let in_lock = rows
        .of("outlier")
        .with("state", "S")
        .0
        .into_iter()
        .filter(|wait| wait["stack"].to_string().contains("want_lock"));
    assert_count(&rows, in_lock.count() as u64, unfinished(&rows, "S"), 10..=10);
    let run = replay("trace -g -e raw_syscalls:sys_enter", &path);
    let stacks = run.rows().of("event").column("stack");
    assert!(
        stacks.len() == 10 && stacks.iter().all(|stack| stack.to_string().contains("slow_backend")),
        "{stacks:?}"
    );
    assert!(run.stderr.contains("only those raw_syscalls:sys_enter events that passed"));
    assert!(replay("task-state -g", &path).stderr.contains("only for waits over 20000 us"));
}

fn a_killed_recorder_loses_under_a_second(live: &Live) {
    let (folder, mut workload) = (Programs::new(), gated("sleep 9999 10"));
    let path = folder.path("run.prof");
    let recorder =
        Running::watching(&mut record(live, &format!("-o {path} -p {}", workload.process.pid())));
    workload.release();
    std::thread::sleep(std::time::Duration::from_millis(1_800));
    recorder.process.signal(Signal::KILL);
    let killed_at = prof_sources::host::now().0;
    recorder.wait();
    let run = replay("task-state", &path);
    let sleeps = run.rows().stays("S").only().clone();
    assert!(run.stderr.contains("not finished") && number(&sleeps["calls"]) > 50, "{run:?}");
    assert_near(number(&sleeps["end_ns"]), killed_at, 1_000 * MILLISECOND);
}

fn a_flight_recorder_writes_its_window_when_asked_and_after_a_long_wait(live: &Live) {
    let (folder, mut ticker, idler) = (Programs::new(), gated("sleep 9999 5"), gated("sleep 1 1"));
    let (path, pids) = (folder.path("run.prof"), [&ticker, &idler].map(|one| one.process.pid()));
    let options = format!("-o {path} --last 600ms --than 200ms -p {},{}", pids[0], pids[1]);
    let mut recorder = Running::watching(&mut record(live, &options));
    ticker.release();
    // A window starts at a census. Those are slow when emulated, and so prof takes fewer.
    let longest = if is_emulated() { 3_500 } else { 1_500 };
    std::thread::sleep(std::time::Duration::from_millis(longest + 500));
    recorder.process.signal(Signal::USR2);
    recorder.await_stderr("run.prof\":");
    let rows = replay("task-state", &path).rows();
    let sleeps = rows.stays("S").only().clone();
    let length = number(&sleeps["end_ns"]) - number(&sleeps["start_ns"]);
    assert!(
        (600..longest).contains(&(length / MILLISECOND)) && number(&sleeps["calls"]) > 50,
        "{sleeps}"
    );
    assert_eq!(rows.of("open").with("pid", pids[1]).only()["state"], "S");

    ticker.process.stop();
    std::thread::sleep(std::time::Duration::from_millis(300));
    ticker.process.signal(Signal::CONT);
    recorder.await_stderr("run.prof.1\" after a wait");
    let rows = replay("task-state --than 200ms", &format!("{path}.1")).rows();
    assert_count(
        &rows,
        rows.of("outlier").with("state", "T").0.len() as u64,
        unfinished(&rows, "T"),
        1..=1,
    );
    assert_eq!(recorder.interrupt().status, Some(0));
    wait_until("the last window is written", || std::fs::exists(format!("{path}.2")).unwrap());
}

#[test]
fn a_full_disk_leaves_what_was_written() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let folder = Programs::new();
    folder.shell(&format!(
        "mkdir disk; unshare -m sh -c 'mount -t tmpfs -o size=400k none disk; \
         ! {PROF} record -o disk/run.prof -- {WORKLOAD} storm 0 9999 3000 >/dev/null 2>said && cp disk/run.prof .'; \
         grep -q 'No space left' said"
    ));
    let run = replay("task-state", &folder.path("run.prof"));
    assert!(
        run.rows().stays("R").sum("calls") > 10_000 && run.stderr.contains("cut short"),
        "{run:?}"
    );
}

fn with_perf(script: &str) -> Programs {
    let folder = Programs::new();
    folder.shell(&format!(
        "unshare -m sh -ec 'mount -t tracefs none /sys/kernel/tracing || true; {script}'"
    ));
    folder
}

#[test]
fn perf_sched_record_agrees_with_perf_sched_timehist() {
    let Some(_live) = Live::take_turn("perf").filter(|_| is_installed("perf")) else { return };
    let folder = with_perf(&format!(
        "perf sched record -q -o data -- {WORKLOAD} --name cycler cycle 40 >/dev/null; perf sched timehist -i data > history; \
         perf script --ns -i data > text"
    ));
    // Each line is a run: its end, CPU and thread, the wait and the delay before it, and its length.
    let history = std::fs::read_to_string(folder.path("history")).unwrap();
    let lines = history.lines().filter(|line| line.contains(" cycler["));
    let runs: Vec<Vec<f64>> = lines
        .map(|line| line.split_whitespace().skip(3).map(|word| word.parse().unwrap()).collect())
        .collect();
    let [rows, from_text] = ["data", "text"]
        .map(|name| replay("task-state --filter cycler", &folder.path(name)).rows());
    assert_eq!(rows.of("state"), from_text.of("state"));
    // The first run began under another name, and perf gives the last to no thread.
    assert!(runs.len() >= 40, "{history}");
    assert_stays(&rows, &rows, "R", runs.len() as u64 - 1..=runs.len() as u64 + 1);
    let total =
        |column: usize| (runs.iter().skip(1).map(|run| run[column]).sum::<f64>() * 1e6) as u64;
    let slack = MILLISECOND + rows.of("unfinished").sum("total_ns");
    assert_near(rows.stays("R").sum("total_ns"), total(2), 6 * MILLISECOND + slack);
    assert_near(
        ["RD", "S", "D"].iter().map(|state| rows.stays(state).sum("total_ns")).sum(),
        total(0),
        6 * MILLISECOND + slack,
    );
}

#[test]
fn every_form_of_perf_data_is_read() {
    let Some(_live) = Live::take_turn("perf").filter(|_| is_installed("perf")) else { return };
    let record = "perf record -q -a -e sched:sched_switch -e sched:sched_wakeup";
    let load = format!("sh -c \"{WORKLOAD} --name napper sleep 10 5 >/dev/null\"");
    // A running perf can keep up even with one page. It tells of a loss ahead of the next event.
    let storm = format!("{WORKLOAD} storm 0 1 3000");
    let overflow =
        format!(r#"sh -c "kill -STOP \$PPID; {storm}; kill -CONT \$PPID; sleep 0.3; {storm}""#);
    let folder = with_perf(&format!(
        "{record} -o - -- {load} > pipe; {record} -z -g -e cpu-clock -o packed -- {load}; gzip < packed > packed.gz; \
         head -c $(($(wc -c < pipe) - 3)) pipe > torn; {record} -m 1 -o lossy -- {overflow} > /dev/null; \
         perf script --ns --show-lost-events -i lossy > lossy.txt"
    ));
    for name in ["pipe", "packed", "packed.gz", "torn"] {
        let run = replay("task-state -S --than 4ms --filter napper", &folder.path(name));
        let rows = run.rows();
        assert_count(&rows, rows.of("outlier").0.len() as u64, unfinished(&rows, "S"), 10..=10);
        assert_eq!(
            [run.stderr.contains("cut short"), run.stderr.contains("left out")],
            [name == "torn", false]
        );
    }
    let [data, text] = ["lossy", "lossy.txt"].map(|name| {
        replay("task-state", &folder.path(name)).rows().of("lost").with("cause", "overflow")
    });
    let announced =
        data.0.iter().filter(|gap| !gap["cpu"].is_null()).map(|gap| number(&gap["events"]));
    assert!(text.sum("events") > 0, "a buffer of one page lost nothing");
    assert_eq!(announced.sum::<u64>(), text.sum("events"));
}
