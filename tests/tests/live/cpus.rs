//! What the CPUs did: `cpu-util`, `sched-migrate`, `irq-off`, and the conditions of samples and runs.

use std::process::Command;

use aya::programs::RawTracePoint;
use prof_tests::system::{Owned, allowed_cpus};
use prof_tests::{Rows, number};

use crate::harness::{Live, MILLISECOND, is_installed};
use crate::programs::Programs;

const SPIN: &str = "timeout 0.4 sh -c 'while :; do :; done'";

on_both_backends!(
    user_and_system_time_are_told_apart,
    every_move_is_counted,
    a_stretch_with_interrupts_off_is_found_with_its_stack,
    only_runs_at_a_priority_count,
    faults_of_the_kernel_and_of_user_code_add_up,
);
mod only {
    use super::*;
    on_both_backends!(@one bpf: only_samples_that_meet_the_conditions_count any_event_can_be_sampled);
}

fn user_and_system_time_are_told_apart(live: &Live) {
    let rows = live
        .run(
            "cpu-util --perins",
            &format!("{SPIN}; timeout 0.4 dd if=/dev/zero of=/dev/null bs=4M; :"),
        )
        .rows();
    let times = |comm| {
        ["user_ns", "system_ns"].map(|field| rows.of("utilization").with("comm", comm).sum(field))
    };
    let ([shell_user, shell_system], [dd_user, dd_system]) = (times("sh"), times("dd"));
    assert!(shell_user > 5 * shell_system && dd_system > 5 * dd_user, "{rows:?}");
    assert!(rows.of("interruptions").sum("busy_ns") > 0);
}

fn every_move_is_counted(live: &Live) {
    if !is_installed("/usr/bin/python3") {
        return;
    }
    let script = "import os\ncpus = sorted(os.sched_getaffinity(0))\nfor i in range(200): os.sched_setaffinity(0, [cpus[i % 2]])\n\
        print(*(line.split()[2] for line in open(\"/proc/self/sched\") if \"nr_migrations\" in line), file=os.sys.stderr)";
    let run = live.run("sched-migrate --detail", &format!("exec /usr/bin/python3 -c '{script}'"));
    let (rows, by_kernel) =
        (run.rows(), run.stderr.lines().find_map(|line| line.parse::<u64>().ok()).unwrap());
    let total = rows.of("migrations");
    // The kernel also counts a move that is undone before the thread runs.
    assert!(
        (199..=by_kernel).contains(&total.sum("moves")),
        "{total:?}, and {by_kernel} by the kernel"
    );
    let by_distance: u64 = ["same_l2", "same_llc", "same_node", "other_node"]
        .map(|field| total.sum(field))
        .iter()
        .sum();
    assert_eq!([by_distance, rows.of("migration").0.len() as u64], [total.sum("moves"); 2]);
}

fn a_stretch_with_interrupts_off_is_found_with_its_stack(live: &Live) {
    if !is_installed("clang-14") {
        return;
    }
    let (programs, source) =
        (Programs::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/programs/stall.bpf.c"));
    programs.shell(&format!("clang-14 -target bpfel -g -O2 -c {source} -o object"));
    let mut ebpf = aya::Ebpf::load_file(programs.path("object")).unwrap();
    let program: &mut RawTracePoint = ebpf.program_mut("stall").unwrap().try_into().unwrap();
    program.load().unwrap();
    // A timer is queued under a lock that turns interrupts off, even with `PREEMPT_RT`.
    program.attach("hrtimer_start").unwrap();
    programs.shell("cp /bin/sleep stalled");
    let script = format!("for i in 1 2 3 4 5; do {} 0.02; done", programs.path("stalled"));
    let rows = live.run("irq-off -g --than 4ms", &script).rows();
    let in_sleep = |row: &serde_json::Value| row["stack"].to_string().contains("do_nanosleep");
    let found = Rows(rows.of("long_irq_off").0.into_iter().filter(in_sleep).collect());
    assert_eq!(found.with("place", "kernel").0.len(), 5, "{rows:?}");
    assert!(found.0.iter().all(|row| number(&row["duration_ns"]) >= 5 * MILLISECOND), "{found:?}");
}

/// Two shells spin on one CPU, and the one named `niced` has priority 125.
fn spin_two(programs: &Programs) -> String {
    programs.shell("cp /bin/dash niced");
    let niced = SPIN.replace(" sh ", &format!(" {} ", programs.path("niced")));
    format!(
        "taskset -cp {} $$ >/dev/null; renice -n 0 $$ >/dev/null; nice -n 5 {niced} & {SPIN}; wait",
        allowed_cpus()[1]
    )
}

fn only_runs_at_a_priority_count(live: &Live) {
    let programs = Programs::new();
    let rows = live
        .run("oncpu --prio 121-139 --only-comm --detail", &spin_two(&programs))
        .rows()
        .of("oncpu");
    let niced = rows.with("comm", "niced");
    assert!(
        niced.sum("total_ns") > 20 * MILLISECOND
            && (1..niced.sum("total_ns")).contains(&niced.sum("max_ns")),
        "{rows:?}"
    );
    assert!(
        rows.with("comm", "sh").sum("total_ns") < 10 * MILLISECOND && niced.only()["tid"].is_null(),
        "{rows:?}"
    );
}

fn only_samples_that_meet_the_conditions_count(live: &Live) {
    let programs = Programs::new();
    let sampled = |conditions: &str| {
        let rows = live
            .run(&format!("trace -e 'profile/-F 499 {conditions}/'"), &spin_two(&programs))
            .rows();
        ["sh", "niced"].map(|comm| rows.of("event").with("comm", comm).0.len() > 10)
    };
    assert_eq!(sampled("--nr_running_min 2 --sched_policy 0 --irqs_disabled=0"), [true, true]);
    assert_eq!(sampled("--prio 125"), [false, true]);
    assert_eq!(["--nr_running_max 1", "--sched_policy 1"].map(sampled), [[false, false]; 2]);

    let spinner = Owned::spawn(Command::new("sh").args(["-c", "while :; do :; done"]));
    let count = |option: String| {
        live.run(&format!("profile -p {} {option}", spinner.pid()), "sleep 0.3")
            .rows()
            .of("function")
            .0
            .len()
    };
    assert!(
        count("--than 10".into()) > 0 && count(format!("--exclude_pid {}", spinner.pid())) == 0
    );
}

fn any_event_can_be_sampled(live: &Live) {
    if !is_installed("/usr/bin/python3") {
        return;
    }
    let script = "def touch():\n    for _ in range(30): bytearray(40 << 20)\ndef spin():\n    for _ in range(5000000): pass\ntouch(), spin()";
    let rows = live
        .run("profile -e page-faults -F 999 -g", &format!("exec /usr/bin/python3 -c '{script}'"))
        .rows();
    let share = |name| {
        rows.of("function")
            .with("function", name)
            .0
            .first()
            .map_or(0.0, |row| row["total_percent"].as_f64().unwrap())
    };
    assert!(share("touch") > 50.0 && share("spin") < 5.0, "{rows:?}");
}

fn faults_of_the_kernel_and_of_user_code_add_up(live: &Live) {
    // The kernel is the first to touch each page of this buffer.
    let copy = "exec setarch -R dd if=/dev/zero of=/dev/null bs=1M count=1";
    let [all, kernel, user] = ["", "--exclude-user", "--exclude-kernel"].map(|option| {
        live.run(&format!("page-faults {option}"), copy).rows().of("faults").sum("faults")
    });
    assert!(
        kernel >= 256 && user > 0 && (kernel + user).abs_diff(all) < all / 10,
        "{all} {kernel} {user}"
    );
}
