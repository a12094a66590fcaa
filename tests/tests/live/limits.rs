//! Losses, limits and faults.

use std::io::Read;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use prof_tests::system::{Gated, allowed_cpus, wait_until};
use prof_tests::{Rows, number};
use rustix::process::Signal;

use crate::counter::Counter;
use crate::harness::*;
use crate::kernel::{is_emulated, is_typed};

on_both_backends!(
    a_one_page_buffer_accounts_for_every_event,
    a_loss_at_the_very_end_is_counted,
    a_reader_that_sleeps_causes_gaps_and_no_silent_drop,
    the_text_says_what_was_lost_and_a_hung_thread_still_shows,
    a_storm_on_every_cpu_loses_nothing,
    five_thousand_threads_need_few_descriptors,
    more_threads_than_a_kernel_filter_holds,
    a_low_locked_memory_limit_gives_smaller_buffers,
    without_privilege_it_says_what_to_do,
    tracefs_is_found_or_mounted_and_left_as_it_was,
    killing_prof_leaves_the_workload_and_nothing_in_the_kernel,
);

/// Has prof watch one side of a storm, during which `meddle` runs, and checks its books against
/// the kernel's. `meddle` lets the storm run, and returns prof's output if it took that over.
fn audit(
    live: &Live,
    options: &str,
    stdout: Option<Stdio>,
    meddle: impl FnOnce(&mut Running, &mut Gated) -> Option<String>,
) -> Rows {
    let mut storm = gated(&format!("storm {} 100 3000", allowed_cpus()[0]));
    let tid = storm.process.pid();
    let own = Counter::start(&[
        ("sched/sched_switch", &format!("prev_pid=={tid}||next_pid=={tid}")),
        ("sched/sched_wakeup", &format!("pid=={tid}")),
    ]);
    let wakings = Counter::start(&[("sched/sched_waking", &format!("pid=={tid}"))]);
    // Anyone's births, names and deaths are recorded too, so they can be among the lost.
    let others = Counter::start(&[
        ("task/task_newtask", "pid>0"),
        ("task/task_rename", "common_pid>0"),
        ("sched/sched_process_exit", "pid>0"),
    ]);

    let mut prof =
        Running::start(&mut live.command(&format!("-v --format json -t {tid} {options}")), stdout);
    prof.await_stderr(" backend");
    let taken_over = meddle(&mut prof, &mut storm);
    let emitted = own.read() + if options.contains("--than") { wakings.read() } else { 0 };
    let rows = taken_over.map_or_else(|| prof.interrupt().rows(), |text| Rows::parse(&text));

    let summary = rows.of("summary");
    assert_eq!(summary.sum("lost"), rows.of("lost").sum("events"));
    let dropped = rows.of("lost").with("cause", "overflow").sum("events") + summary.sum("late");
    let accounted = summary.sum("events") + dropped;
    assert!(dropped > 0 && emitted > 300_000);
    // Timers are traced for wakers, on every CPU.
    let timers = if options.contains("--than") { emitted / 50 } else { 0 };
    assert!(
        (emitted..=emitted + 3 * others.read() + timers).contains(&accounted),
        "{emitted} emitted: {summary:?}"
    );
    rows
}

fn run_storm(storm: &mut Gated) {
    storm.release();
    storm.done();
    let process = procfs::process::Process::new(storm.process.pid() as i32).unwrap();
    wait_until("the storm is still", || process.stat().unwrap().state == 'S');
}

fn a_one_page_buffer_accounts_for_every_event(live: &Live) {
    let rows = audit(live, "-m 1 --watermark 100", None, |_, storm| {
        run_storm(storm);
        None
    });
    assert!(rows.stays("R").sum("calls") > 0);
}

fn a_loss_at_the_very_end_is_counted(live: &Live) {
    let rows = audit(live, "-m 16", None, |prof, storm| {
        prof.process.stop();
        run_storm(storm);
        sleep(Duration::from_millis(500));
        prof.process.signal(Signal::CONT);
        None
    });
    let longest_gap = rows
        .of("lost")
        .0
        .iter()
        .map(|gap| number(&gap["end_ns"]) - number(&gap["start_ns"]))
        .max()
        .unwrap();
    assert!(rows.of("state").0.iter().all(|row| number(&row["max_ns"]) < longest_gap));
}

fn a_reader_that_sleeps_causes_gaps_and_no_silent_drop(live: &Live) {
    let rows = audit(live, "-m 16 --than 0", Some(Stdio::piped()), |prof, storm| {
        run_storm(storm);
        prof.process.signal(Signal::INT);
        let mut text = String::new();
        prof.process.0.stdout.take().unwrap().read_to_string(&mut text).unwrap();
        Some(text)
    });
    let (gaps, waits) = (rows.of("lost").with("cause", "overflow").0, rows.of("outlier").0);
    assert!(!waits.is_empty());
    for (gap, wait) in gaps.iter().flat_map(|gap| waits.iter().map(move |wait| (gap, wait))) {
        let is_before = |a: &serde_json::Value, b: &serde_json::Value| {
            number(&a["end_ns"]) <= number(&b["start_ns"])
        };
        assert!(is_before(gap, wait) || is_before(wait, gap), "{wait} spans {gap}");
    }
}

fn the_text_says_what_was_lost_and_a_hung_thread_still_shows(live: &Live) {
    let hung = gated("--name hung sleep 0 0");
    let mut storm = gated(&format!("storm {} 10 3000", allowed_cpus()[0]));
    let prof = Running::watching(&mut live.command(&format!(
        "-v -m 1 -d 2 -p {},{}",
        hung.process.pid(),
        storm.process.pid()
    )));
    prof.process.stop();
    run_storm(&mut storm);
    prof.process.signal(Signal::CONT);
    let text = prof.wait().stdout;
    assert!(
        text.lines()
            .any(|line| line.contains("is unknown: ") && line.contains("the buffer was full")),
        "{text}"
    );
    assert!(
        text.lines().any(|line| line.contains("hung") && line.ends_with(" 2000000.000 or longer")),
        "{text}"
    );
}

fn a_storm_on_every_cpu_loses_nothing(live: &Live) {
    if is_emulated() && (live.backend == "perf" || !is_typed()) {
        return skip(
            "emulated CPUs take turns, so a storm leaves too little time to read a stream",
        );
    }
    let mut storms: Vec<_> =
        allowed_cpus().iter().take(4).map(|cpu| gated(&format!("storm {cpu} 100 3000"))).collect();
    let prof = live.watch("");
    storms.iter_mut().for_each(Gated::release);
    storms.iter_mut().for_each(|storm| drop(storm.done()));
    let rows = prof.interrupt().rows();
    assert!(rows.of("lost").with("cause", "overflow").0.is_empty());
    assert!(rows.stays("R").sum("calls") >= 299_000 * storms.len() as u64);
}

fn five_thousand_threads_need_few_descriptors(live: &Live) {
    let limited = "prlimit --nofile=256:256";
    let rows = finish(&mut live.command_under(
        limited,
        &format!("--perins --format json -- {WORKLOAD} threads 5000 1 20"),
    ))
    .rows();
    assert_eq!(threads_with(&rows, "sleeper", "S"), 5_000);

    let (workload, _) = sleepers(5_000);
    let rows = finish(
        &mut live
            .command_under(limited, &format!("--format json -d 0.1 -p {}", workload.process.pid())),
    )
    .rows();
    assert_eq!(rows.of("open").0.len(), 5_001);
}

/// A process with this many sleeping threads besides its main one, and all their tids.
fn sleepers(count: usize) -> (Gated, Vec<String>) {
    let mut workload = gated(&format!("threads {count} 1 600000"));
    workload.release();
    let process = procfs::process::Process::new(workload.process.pid() as i32).unwrap();
    let asleep =
        || process.tasks().unwrap().flatten().filter(|task| task.stat().unwrap().state == 'S');
    wait_until("all threads sleep", || asleep().count() > count);
    let tids = process.tasks().unwrap().flatten().map(|task| task.tid.to_string()).collect();
    (workload, tids)
}

fn more_threads_than_a_kernel_filter_holds(live: &Live) {
    let (workload, tids) = sleepers(400);
    let prof = live.watch(&format!("--perins -t {}", tids[1..].join(",")));
    drop(workload);
    let rows = prof.wait().rows();
    assert_eq!(threads_with(&rows, "sleeper", "R"), 400);
}

fn a_low_locked_memory_limit_gives_smaller_buffers(live: &Live) {
    let limited = "prlimit --memlock=0:0 setpriv --bounding-set -ipc_lock";
    let run =
        finish(&mut live.command_under(limited, &format!("--format json -- {WORKLOAD} sleep 3 2")));
    assert_stays(&run.rows(), &run.rows(), "S", 3..=3);
    // BPF maps do not count against this limit.
    assert_eq!(run.stderr.contains("ulimit -l"), live.backend == "perf", "{}", run.stderr);
}

#[test]
fn the_usual_locked_memory_limit_has_room_for_events_stacks_and_samples() {
    let Some(_live) = Live::take_turn("perf") else { return };
    let limited = "--memlock=8388608 setpriv --bounding-set -ipc_lock".split(' ');
    let line = format!("why --backend perf --format json -- {WORKLOAD} sleep 3 30");
    let run = finish(Command::new("prlimit").args(limited).arg(PROF).args(line.split(' ')));
    assert!(run.stderr.contains("ulimit -l"), "{}", run.stderr);
    let sleeps = run.rows().of("cause").with("root", "timer");
    assert!(format!("{sleeps:?}").contains("nanosleep"), "{sleeps:?}");
}

fn without_privilege_it_says_what_to_do(live: &Live) {
    let run = finish(&mut live.command_under("setpriv --bounding-set -all", "-- echo started"));
    run.assert_failed(1, &["needs root", "is root, but lacks capabilities", live.backend]);
    finish(&mut live.command_under("unshare -Ur", "-- echo started"))
        .assert_failed(1, &["is in a user namespace"]);
    let without_bpf = [
        "--bounding-set",
        "-bpf,-sys_admin",
        PROF,
        "task-state",
        "-v",
        "--format",
        "json",
        "--",
        "true",
    ];
    let mounted = "mount -t tracefs none /sys/kernel/tracing; exec setpriv \"$@\"";
    let run =
        finish(Command::new("unshare").args(["-m", "sh", "-c", mounted, "sh"]).args(without_bpf));
    assert_eq!(run.rows().of("summary").only()["backend"], "perf");
    assert!(run.stderr.contains("CAP_BPF"), "{}", run.stderr);
}

fn tracefs_is_found_or_mounted_and_left_as_it_was(live: &Live) {
    for setup in
        ["", "mount -t debugfs none /sys/kernel/debug; ls /sys/kernel/debug/tracing/ >/dev/null;"]
    {
        let script = format!(
            "umount -aq -t tracefs,debugfs; {setup} before=$(cat /proc/self/mounts); \
             {PROF} task-state --backend {} --format json -- {WORKLOAD} sleep 3 2 && [ \"$before\" = \"$(cat /proc/self/mounts)\" ]",
            live.backend
        );
        let rows = finish(Command::new("unshare").args(["-m", "sh", "-c", &script])).rows();
        assert_stays(&rows, &rows, "S", 3..=3);
    }
}

fn killing_prof_leaves_the_workload_and_nothing_in_the_kernel(live: &Live) {
    let folder = tempfile::tempdir().unwrap();
    let [started, go, descriptors] =
        ["started", "go", "descriptors"].map(|name| folder.path().join(name));
    let script = r#"touch started; for i in $(seq 2000); do [ -e go ] && break; sleep 0.01; done; ls -l /proc/$$/fd >new; mv new descriptors"#;
    let prof =
        Running::watching(live.command("-v -- sh -c").arg(script).current_dir(folder.path()));
    wait_until("the command runs", || started.exists());
    let infos = std::fs::read_dir(format!("/proc/{}/fdinfo", prof.process.pid())).unwrap();
    let infos: String =
        infos.flatten().filter_map(|entry| std::fs::read_to_string(entry.path()).ok()).collect();
    let programs: Vec<u32> = infos
        .lines()
        .filter_map(|line| line.strip_prefix("prog_id:")?.trim().parse().ok())
        .collect();
    assert_eq!(programs.is_empty(), live.backend == "perf");

    prof.process.signal(Signal::KILL);
    assert_eq!(prof.wait().status, None);
    let is_loaded =
        |id: &u32| aya::programs::loaded_programs().flatten().any(|program| program.id() == *id);
    wait_until("the programs are unloaded", || !programs.iter().any(is_loaded));
    std::fs::write(go, "").unwrap();
    wait_until("the command goes on", || descriptors.exists());
    // Perf events and BPF links last only as long as someone holds their descriptors.
    assert!(!std::fs::read_to_string(descriptors).unwrap().contains("anon_inode"));
}
