//! Each state, against the kernel's own accounting.

use std::thread::sleep;
use std::time::Duration;

use prof_tests::system::{allowed_cpus, wait_until};
use prof_tests::{Rows, number};
use rustix::process::Signal;

use crate::harness::*;
use crate::kernel::is_too_old_for;

on_both_backends!(and_as_plugin:
    an_idle_machine_has_no_stay_for_the_idle_task_or_for_prof,
    a_migrating_threads_states_add_up_to_its_life,
    spinners_agree_with_schedstat_and_getrusage,
    a_waking_ahead_of_the_switch_out_is_one_sleep,
    sleeps_cut_short_by_signals_all_end,
    sleeps_are_the_same_with_and_without_switch_ins,
    vfork_is_d_a_stop_is_t_and_a_trace_is_small_t,
    threads_stuck_from_before_the_start_are_open_for_the_whole_run,
    a_thread_starved_from_before_the_start_is_in_run_delay,
    a_timer_is_the_waker_and_never_the_bystander,
);

fn await_state(pid: u32, state: char) {
    let process = procfs::process::Process::new(pid as i32).unwrap();
    wait_until(&format!("the workload is in {state}"), || process.stat().unwrap().state == state);
}

fn window_length(rows: &Rows) -> u64 {
    number(&rows.0[0]["end_ns"]) - number(&rows.0[0]["start_ns"])
}

fn an_idle_machine_has_no_stay_for_the_idle_task_or_for_prof(live: &Live) {
    let prof = live.watch("--perins -d 500ms");
    let own = prof.process.pid();
    // Gives the kernel's workers something to wake up for.
    (0..20).for_each(|_| drop(std::process::Command::new("unshare").args(["-n", "true"]).status()));
    let rows = prof.wait().rows();
    assert_eq!(rows.of("summary").only()["backend"], live.backend);
    assert!(rows.with("tid", 0).0.is_empty() && rows.with("pid", own).0.is_empty());
    assert!(rows.of("state").0.iter().all(|row| number(&row["max_ns"]) <= 500 * MILLISECOND));
    assert!(rows.of("open").0.iter().all(|row| number(&row["duration_ns"]) <= 500 * MILLISECOND));
    let is_worker = |name: &serde_json::Value| name.as_str().unwrap().starts_with("kworker/");
    assert!(rows.stays("I").column("comm").iter().any(is_worker));
    assert!(rows.of("open").with("state", "I").column("comm").iter().any(is_worker));
}

fn a_migrating_threads_states_add_up_to_its_life(live: &Live) {
    let rows = live.launch("--per-process", "cycle 40");
    let stays = rows.of("state");
    assert_stays(&rows, &rows, "S", 40..=40);
    let excused = rows.of("unfinished").sum("total_ns");
    assert_near(
        stays.sum("total_ns"),
        window_length(&stays),
        window_length(&stays) / 100 + excused,
    );
    assert!(number(&rows.stays("S").only()["min_ns"]) > 4 * MILLISECOND);
    assert_near(number(&rows.stays("S").only()["p50_ns"]), 5 * MILLISECOND, MILLISECOND);
    assert!(
        rows.stays("R").sum("total_ns") + rows.stays("RD").sum("total_ns") + excused
            >= 200 * MILLISECOND
    );
    assert!(rows.stays("R").sum("total_ns") > 100 * MILLISECOND);
}

fn spinners_agree_with_schedstat_and_getrusage(live: &Live) {
    let (rows, stolen) = with_stolen(|| live.launch("--perins", "spinners 1500"));
    assert_eq!(rows.of("account").0.len(), 2);
    for account in rows.of("account").0 {
        let own = rows.with("tid", account["tid"].clone());
        let excused = stolen + own.of("unfinished").sum("total_ns");
        for (state, field) in [("R", "run_ns"), ("RD", "delay_ns")] {
            let kernels = number(&account[field]);
            assert!(kernels > 200 * MILLISECOND);
            assert_near(own.stays(state).sum("total_ns"), kernels, kernels / 50 + excused);
        }
        let switches = number(&account["blocks"]) + number(&account["preemptions"]) + 1;
        assert_stays(&rows, &own, "R", switches..=switches + 3);
    }
}

fn a_waking_ahead_of_the_switch_out_is_one_sleep(live: &Live) {
    if live.backend == "perf" && is_too_old_for("a tracepoint with the state that a thread left in")
    {
        return;
    }
    let rows = live.launch("--perins --than 0", "handoff 5000");
    assert_blocks_agree(&rows);
    let tids = rows.of("account").column("tid");
    for (own, other) in [(&tids[0], &tids[1]), (&tids[1], &tids[0])] {
        let own = rows.with("tid", own.clone());
        let runs = own.stays("R").sum("calls");
        // A run is lost with its switch-in, and so is the delay before it. A hidden wakeup leaves none.
        let unwoken = own.of("outlier").with("state", "S").column("waker");
        let unwoken = unwoken.iter().filter(|waker| waker["kind"] == "unknown").count() as u64;
        assert!(
            (runs - unwoken..=runs).contains(&own.stays("RD").sum("calls")),
            "{runs}: {:?}",
            own.of("state")
        );
        let wakers = own.of("outlier").with("state", "S").column("waker");
        assert_eq!(wakers.len() as u64, own.stays("S").sum("calls"));
        let by_other = wakers.iter().filter(|waker| waker["tid"] == *other).count();
        assert!(
            (wakers.len().saturating_sub(2)..=5_003).contains(&by_other),
            "{by_other} of {}",
            wakers.len()
        );
    }
    assert!(rows.stays("S").sum("calls") > 1_000);
}

fn sleeps_cut_short_by_signals_all_end(live: &Live) {
    let rows = live.launch("--perins", "signalled 20000");
    let target = rows.with("comm", "target");
    let account = rows.of("account").with("tid", target.0[0]["tid"].clone());
    // A sleep that a signal cancels at the last moment is a voluntary switch to `getrusage`, and
    // S or RD to the tracepoint, by the kernel's age. Either way every wait must be counted.
    let switches = account.sum("blocks") + account.sum("preemptions") + 1;
    assert_stays(&rows, &target, "R", switches..=switches + 5);
    assert!(
        target.stays("S").sum("calls") > 100
            && target.stays("S").sum("calls") <= account.sum("blocks") + 1
    );
    assert!(target.of("open").0.is_empty());
}

fn sleeps_are_the_same_with_and_without_switch_ins(live: &Live) {
    let mut events = Vec::new();
    for options in ["", "-SD", "-S"] {
        let rows = live.launch(&format!("--perins {options}"), "sleep 30 2");
        assert_stays(&rows, &rows, "S", 30..=30);
        assert!(number(&rows.stays("S").only()["p50_ns"]) > 1_900_000);
        assert_eq!(rows.stays("R").0.is_empty(), !options.is_empty());
        events.push(rows.of("summary").sum("events"));
    }
    assert!(events[2] < events[0], "{events:?}");
    assert!(live.launch("-D", "sleep 30 2").stays("S").0.is_empty());
}

fn vfork_is_d_a_stop_is_t_and_a_trace_is_small_t(live: &Live) {
    let longest = |rows: Rows, state| number(&rows.stays(state).only()["max_ns"]);
    assert!(longest(live.launch("-D", "vfork 100"), "D") >= 99 * MILLISECOND);
    assert!(longest(live.launch("", "traced 100"), "t") >= 99 * MILLISECOND);

    let workload = gated("sleep 0 0");
    let prof = live.watch(&format!("-p {}", workload.process.pid()));
    workload.process.stop();
    sleep(Duration::from_millis(100));
    workload.process.signal(Signal::CONT);
    workload.run_to_exit();
    assert!(longest(prof.wait().rows(), "T") >= 99 * MILLISECOND);
}

fn threads_stuck_from_before_the_start_are_open_for_the_whole_run(live: &Live) {
    let [asleep, stopped, mut hung] =
        ["--name asleep sleep 0 0", "--name stopped sleep 0 0", "--name hung vfork 60000"]
            .map(gated);
    stopped.process.signal(Signal::STOP);
    hung.release();
    let stuck = [(&asleep, 'S'), (&stopped, 'T'), (&hung, 'D')]
        .map(|(workload, state)| (workload.process.pid(), state));
    stuck.iter().for_each(|(pid, state)| await_state(*pid, *state));

    let pids = stuck.map(|(pid, _)| pid.to_string()).join(",");
    let open = live.watch(&format!("-p {pids} -d 300ms")).wait().rows().of("open");
    assert_eq!(open.0.len(), 3, "children from before the run are not followed");
    for (pid, state) in stuck {
        let row = open.with("tid", pid).with("state", state.to_string()).with("at_least", true);
        assert_eq!(row.only()["duration_ns"], 300 * MILLISECOND);
    }

    let text = finish(&mut live.command("--perins --filter asleep,stopped,hung -d 100ms")).stdout;
    let lines: Vec<Vec<_>> =
        text.lines().map(|line| line.split_whitespace().skip(1).collect()).collect();
    assert!(lines.contains(&vec!["hung", "D", "100000.000", "or", "longer"]), "{text}");
    assert!(text.contains("stopped") && !text.contains("asleep"), "{text}");
}

fn a_thread_starved_from_before_the_start_is_in_run_delay(live: &Live) {
    let mut workload = gated("starve 60000");
    let pid = workload.process.pid();
    // Keeps prof off the CPU that is about to be taken.
    let elsewhere = format!("taskset -c {}", allowed_cpus()[0]);
    workload.release();
    wait_until("the hog runs", || {
        std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap() == "hog\n"
    });
    // Both are real-time, so the twentieth of each second that the hog must give up goes to others.
    let options = format!("--perins --format json -d 150ms -p {pid}");
    let rows = finish(&mut live.command_under(&elsewhere, &options)).rows();
    let starved = rows.with("comm", "starved").only().clone();
    assert!(
        starved["type"] == "open" && starved["state"] == "RD" && starved["at_least"] == true,
        "{starved}"
    );
    assert_eq!(starved["duration_ns"], 150 * MILLISECOND);
    let hog = rows.with("comm", "hog");
    // If that twentieth began within the run and outlasted it, the hog's only stay on the CPU has no
    // start and no row. Its delay then has an exact start.
    let was_stopped = hog.of("open").with("state", "RD").column("at_least") == [false];
    assert!(hog.column("state").contains(&"R".into()) || was_stopped, "{hog:?}");
}

fn a_timer_is_the_waker_and_never_the_bystander(live: &Live) {
    let mut bystanders = gated("spinners 60000");
    bystanders.release();
    let options = format!(
        "--format json --than 4ms -- taskset -c {} {WORKLOAD} sleep 10 5",
        allowed_cpus()[0]
    );
    let rows = finish(&mut live.command(&options)).rows();
    let wakers = rows.of("outlier").with("state", "S").column("waker");
    let kinds = Rows(wakers);
    assert_count(
        &rows,
        kinds.with("kind", "timer").0.len() as u64,
        unfinished(&rows, "S"),
        10..=10,
    );
    assert!(kinds.with("kind", "task").0.is_empty());
}
