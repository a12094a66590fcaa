//! Profilers that take `-e`, on the real kernel.

use std::process::Command;

use prof_tests::system::allowed_cpus;
use prof_tests::{Rows, number};
use rustix::process::Signal;
use serde_json::Value;

use crate::counter::Counter;
use crate::harness::*;
use crate::programs::Programs;

on_both_backends!(
    perf_profs_command_lines_run_unchanged,
    order_holds_between_the_scheduler_and_other_events,
    system_calls_are_counted_named_and_split,
    uprobes_pair_up_and_have_stacks,
    run_delay_agrees_with_schedstat,
    page_faults_agree_with_the_kernel,
    a_chain_three_deep_works_inside_a_pid_namespace,
    lost_events_are_counted_and_no_pair_spans_them,
    each_form_of_timestamp_keeps_its_promise,
    mistakes_in_events_are_named,
);

fn prof(live: &Live, line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let mut command = Command::new(PROF);
    command.arg(&words[0]).args(["--backend", live.backend]).args(&words[1..]);
    command
}

#[track_caller]
fn assert_split_adds_up(row: &Value, length: &str) {
    assert_eq!(
        row["states"].as_object().unwrap().values().map(number).sum::<u64>(),
        number(&row[length]),
        "{row}"
    );
}

fn perf_profs_command_lines_run_unchanged(live: &Live) {
    let line = "trace -e 'task-state,page-faults/-N 10/,raw_syscalls:sys_enter,profile/-F 5000 -N 10/' --order -- cat /proc/self/maps";
    let run = finish(&mut prof(live, line));
    let count = |name: &str| run.stdout.matches(name).count();
    assert!(
        run.status == Some(0)
            && count(" task-state:stay ") > 0
            && count(" raw_syscalls:sys_enter ") > 20,
        "{run:?}"
    );
    // A count of cycles has no fixed period.
    let period = if run.stderr.contains("by the CPU clock") { "200000 in " } else { "" };
    assert!(
        count(" page-faults:fault ") == 10
            && (1..=10).contains(&count(&format!(" profile:sample period={period}"))),
        "{run:?}"
    );

    let workload = gated("sleep 5 30");
    let line = format!(
        "multi-trace -v --format json -e syscalls:sys_enter_clock_nanosleep -e 'syscalls:sys_exit_clock_nanosleep,task-state/-m 64/untraced/' \
         -k common_pid --order --than 20ms --detail=sametid -p {}",
        workload.process.pid()
    );
    let running = Running::watching(&mut prof(live, &line));
    workload.run_to_exit();
    let rows = running.wait().rows();
    assert_eq!((rows.of("pair").sum("calls"), rows.of("outlier").0.len()), (5, 5));
    assert_split_adds_up(rows.of("pair").only(), "total_ns");
    rows.of("outlier").0.iter().for_each(|outlier| assert_split_adds_up(outlier, "duration_ns"));
    assert!(number(&rows.of("pair").only()["states"]["S"]) > 145 * MILLISECOND);
    let sleeps = rows.of("event").0.into_iter().filter(|event| event["fields"]["state"] == "S");
    assert_count(&rows, sleeps.count() as u64, unfinished(&rows, "S"), 5..=5);

    let line = "multi-trace -e irq:softirq_entry/vec==1/ -e irq:softirq_exit/vec==1/ -i 1000 --than 100us -d 1.2";
    let text =
        finish(&mut prof(live, line)).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    let table = "start => end calls total(us) min(us) p50(us) p95(us) p99(us) max(us) irq:softirq_entry => irq:softirq_exit";
    assert!(text.contains(table), "{text}");
}

fn order_holds_between_the_scheduler_and_other_events(live: &Live) {
    let events =
        "syscalls:sys_e*_clock_nanosleep,task-state/--raw/filter=common_pid>0/,sched:sched_wakeup";
    let rows =
        live.run(&format!("trace -e '{events}'"), &format!("exec {WORKLOAD} cycle 40")).rows();
    let events = rows.of("event");
    assert!(events.column("time_ns").iter().map(number).is_sorted());
    assert!(events.column("seq").iter().map(number).eq(1..=events.0.len() as u64));
    let letter = |event: &Value| match event["name"].as_str().unwrap() {
        "syscalls:sys_enter_clock_nanosleep" => "(",
        "syscalls:sys_exit_clock_nanosleep" => ")",
        "task-state:switch_out" if event["fields"]["state"] == "S" => "s",
        "task-state:switch_in" => "i",
        _ => "",
    };
    let story: String = events.0.iter().map(letter).collect();
    assert_eq!(story.matches('(').count(), 40);
    let ends = events.with("name", "syscalls:sys_exit_clock_nanosleep").column("time_ns");
    for (call, end) in story.split('(').skip(1).zip(ends.iter().map(number)) {
        let has_it =
            |gap: &Value| (number(&gap["start_ns"])..=number(&gap["end_ns"])).contains(&end);
        let is_hidden = rows.of("lost").with("cause", "unreported").0.iter().any(has_it);
        let inside = call.split(')').next().unwrap();
        assert!(inside.contains(if is_hidden { "s" } else { "si" }), "{story}");
    }
}

fn system_calls_are_counted_named_and_split(live: &Live) {
    let programs = Programs::new();
    let calls = format!("exec {}", programs.build("calls", "calls", ""));
    for options in ["", "-e raw_syscalls:sys_enter -e raw_syscalls:sys_exit -k common_pid --order"]
    {
        let rows = live.run(&format!("syscalls {options}"), &calls).rows();
        let figures = |name| {
            ["calls", "errors"].map(|field| rows.of("syscall").with("name", name).sum(field))
        };
        assert_eq!(
            ["fchdir", "rt_sigreturn", "exit", "exit_group", "recvmsg"].map(figures),
            [[7, 7], [3, 0], [1, 0], [1 + rows.of("truth").sum("calls_32_bit"), 0], [0, 0]]
        );
        // The shell asks for its parent and its group too.
        assert!((11..=12).contains(&figures("getppid")[0]));
        rows.of("syscall").0.iter().for_each(|row| assert_split_adds_up(row, "total_ns"));
        assert!(
            number(&rows.with("name", "clock_nanosleep").only()["states"]["S"]) > 14 * MILLISECOND
        );
    }
    let rows = live
        .run(
            "trace -e 'raw_syscalls:sys_enter/compat==1/,syscalls/name==getgid && comm==calls/'",
            &calls,
        )
        .rows();
    assert_eq!(rows.of("event").0.len() as u64, 2 * rows.of("truth").sum("calls_32_bit"));
}

fn uprobes_pair_up_and_have_stacks(live: &Live) {
    let programs = Programs::new();
    let calls = programs.build("calls", "calls", "");
    let pairs = format!(
        r#"multi-trace -e 'uprobe:probed@"{calls}"' -e 'uretprobe:probed@"{calls}",task-state//untraced/' -k common_pid"#
    );
    let pair = live.run(&pairs, &calls).rows().of("pair");
    assert!(pair.sum("calls") == 4 && pair.sum("min_ns") > 5 * MILLISECOND);
    assert_split_adds_up(pair.only(), "total_ns");

    let flame = format!(
        "trace -e 'syscalls:sys_enter_clock_nanosleep,syscalls:sys_enter_fchdir//max-stack=1/' --flame-graph {}",
        programs.path("f.folded")
    );
    let events = live.run(&flame, &calls).rows().of("event");
    assert_eq!(programs.folded_weight("f.folded", &[";main;probed;"]), 4);
    assert!(
        events
            .with("name", "syscalls:sys_enter_fchdir")
            .column("stack")
            .iter()
            .all(|stack| stack[1] == "[truncated]")
    );

    programs.shell("echo x >note; objcopy --add-section .go.buildinfo=note calls go");
    live.run(&format!(r#"trace -e 'uretprobe:probed@"{}"'"#, programs.path("go")), "true")
        .assert_failed(1, &["Go program", "crash"]);
    live.run(&format!(r#"trace -e 'uprobe:nope@"{calls}"'"#), "true")
        .assert_failed(1, &["has no function nope"]);
}

fn run_delay_agrees_with_schedstat(live: &Live) {
    let rows = live.run("rundelay --perins", &format!("exec {WORKLOAD} spinners 1000")).rows();
    assert_eq!(rows.of("account").0.len(), 2);
    for account in rows.of("account").0 {
        let (own, kernels) =
            (rows.of("pair").with("tid", account["tid"].clone()), number(&account["delay_ns"]));
        let cut = rows.of("unfinished").with("tid", account["tid"].clone()).sum("total_ns");
        assert_near(own.sum("total_ns"), kernels, kernels / 50 + cut);
        assert!(own.with("from", "preemption").sum("total_ns") + cut > kernels * 9 / 10);
    }
}

fn page_faults_agree_with_the_kernel(live: &Live) {
    let mut workload = gated("threads 50 1 1");
    let process = procfs::process::Process::new(workload.process.pid() as i32).unwrap();
    let faults = || process.stat().map(|stat| stat.minflt + stat.majflt).unwrap();
    let running = Running::watching(&mut prof(
        live,
        &format!("page-faults -v --format json -p {}", workload.process.pid()),
    ));
    let before = faults();
    workload.release();
    workload.done();
    let expected = faults() - before;
    assert!(expected > 50);
    assert_near(running.interrupt().rows().of("faults").sum("faults"), expected, expected / 10);
}

fn a_chain_three_deep_works_inside_a_pid_namespace(live: &Live) {
    let mut command = Command::new("unshare");
    command.args([
        "-pf",
        "--mount-proc",
        PROF,
        "trace",
        "--backend",
        live.backend,
        "--format",
        "json",
        "-e",
    ]);
    let rows = finish(command.args([
        "syscalls/--than 9ms/filter=name==clock_nanosleep/,page-faults/-N 3/",
        "--",
        WORKLOAD,
        "sleep",
        "3",
        "10",
    ]))
    .rows();
    let own = rows.of("event").with("tid", rows.of("account").only()["tid"].clone());
    assert_eq!(
        ["syscalls:call", "page-faults:fault"].map(|name| own.with("name", name).0.len()),
        [3, 3]
    );
}

fn lost_events_are_counted_and_no_pair_spans_them(live: &Live) {
    let mut storm = gated(&format!("storm {} 20 3000", allowed_cpus()[0]));
    let tid = storm.process.pid();
    let own = format!("common_pid=={tid}");
    let emitted =
        Counter::start(&[("syscalls/sys_enter_write", &own), ("syscalls/sys_exit_write", &own)]);
    let line = format!(
        "multi-trace -v --format json -m 1 --than 0 -e syscalls:sys_enter_write -e syscalls:sys_exit_write -t {tid}"
    );
    let running = Running::watching(&mut prof(live, &line));
    storm.release();
    running.process.stop();
    std::thread::sleep(std::time::Duration::from_millis(50));
    running.process.signal(Signal::CONT);
    storm.done();
    std::thread::sleep(std::time::Duration::from_millis(20));
    let rows: Rows = running.interrupt().rows();
    let gaps = rows.of("lost").with("cause", "traced");
    assert!(gaps.sum("events") > 0);
    assert_eq!(rows.of("summary").sum("events") + gaps.sum("events"), emitted.read());
    for (gap, pair) in gaps.0.iter().flat_map(|gap| {
        rows.0
            .iter()
            .filter(|row| row["type"] == "outlier")
            .step_by(10)
            .map(move |pair| (gap, pair))
    }) {
        assert!(
            number(&gap["end_ns"]) < number(&pair["start_ns"])
                || number(&pair["end_ns"]) <= number(&gap["start_ns"])
        );
    }
}

fn each_form_of_timestamp_keeps_its_promise(live: &Live) {
    let stamps = |form: &str| {
        let text = finish(&mut prof(live, &format!("trace -e task-state/--raw/,task-state --timestamp {form} -- sh -c '{WORKLOAD} sleep 60 1 >/dev/null'"))).stdout;
        let lines = text.lines().filter(|line| line.contains(" task-state:"));
        let stamps: Vec<String> = lines
            .map(|line| line.split(' ').take(if form == "wall" { 2 } else { 1 }).collect())
            .collect();
        assert!(stamps.len() > 200);
        stamps
    };
    let seconds = |stamp: &String| stamp.split('#').next().unwrap().parse::<f64>().unwrap();
    assert!(stamps("wall").is_sorted());
    assert!(stamps("monotonic").iter().map(seconds).is_sorted());
    let strict = stamps("strict");
    assert!(
        strict.iter().map(seconds).is_sorted()
            && strict.iter().collect::<std::collections::HashSet<_>>().len() == strict.len()
    );
    assert!(stamps("relative").iter().all(|stamp| stamp.starts_with('+')));
}

fn mistakes_in_events_are_named(live: &Live) {
    let trace = |events: &str| live.run(&format!("trace -e '{events}'"), "echo started");
    trace("sched:nope").assert_failed(1, &["no event sched:nope", "prof list"]);
    trace("nope*:x").assert_failed(1, &["matches nope*:x"]);
    trace("*:*").assert_failed(1, &["at most 1024"]);
    trace("sched:sched_switch/pid==1/")
        .assert_failed(1, &["prev_pid, prev_prio", "\n                     ^"]);
    trace("sched:sched_switch//top-at=pid/").assert_failed(2, &["no attribute \"top-at=pid\""]);
    trace("sched:sched_switch//top-by=pid/").assert_failed(1, &["top-by=, which is for top"]);
    trace("task-state/--nope/").assert_failed(2, &["task-state as a source", "--nope"]);
    let run = live.run("trace -e syscalls:sys_enter_reboot", "true");
    assert!(
        run.rows().of("event").0.is_empty() && run.stderr.contains("none of these events happened")
    );
}
