//! Each hit of a tracepoint is one event, or else prof says why not.

use std::io::Write;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use aya::programs::TracePoint;
use prof_tests::system::Owned;
use prof_tests::{Rows, number};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::counter::Counter;
use crate::harness::{Live, PROF, WORKLOAD, assert_stays, finish, gated, is_installed};
use crate::kernel::is_emulated;
use crate::programs::Programs;

on_both_backends!(a_name_that_starts_with_a_digit_is_a_name, another_tools_program_is_named_once);

#[test]
fn a_tracepoint_that_counts_nanoseconds_gives_one_event_for_each_hit() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let rows = live
        .run("trace -e sched:sched_stat_runtime", &format!("exec {WORKLOAD} sleep 30 2"))
        .rows();
    let account = rows.of("account").only().clone();
    let own =
        rows.of("event").0.into_iter().filter(|event| event["fields"]["pid"] == account["tid"]);
    let mut events: Vec<_> =
        own.map(|event| (number(&event["time_ns"]), number(&event["fields"]["runtime"]))).collect();
    let count = events.len() as u64;
    events.dedup();
    // The kernel updates the time whenever the thread blocks, and adds each update to its account.
    assert!(
        count == events.len() as u64 && count >= number(&account["blocks"]),
        "{count}: {account}"
    );
    let total: u64 = events.iter().map(|(_, runtime)| runtime).sum();
    assert!(
        total < 2 * number(&account["run_ns"]) && rows.of("lost").0.is_empty(),
        "{total}: {account}"
    );
}

#[test]
fn a_launched_command_gives_the_events_of_its_exit_too() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let rows = live
        .run("trace -e signal:signal_generate/sig==17/", &format!("exec {WORKLOAD} children 5"))
        .rows();
    assert_eq!(rows.of("event").with("comm", "child").0.len(), 5, "{rows:?}");
}

fn a_name_that_starts_with_a_digit_is_a_name(live: &Live) {
    for filter in ["7z*", "7zip"] {
        let rows = live.launch(&format!("--filter {filter}"), "--name 7zip sleep 20 2");
        assert_stays(&rows, &rows, "S", 20..=20);
    }
}

/// An event, its numeric fields and its text fields.
const EVENTS: [(&str, &[&str], &[&str]); 4] = [
    ("syscalls:sys_enter_getpgid", &["pid", "__syscall_nr"], &[]),
    ("syscalls:sys_exit_getpgid", &["ret"], &[]),
    ("signal:signal_generate", &["sig", "code", "result"], &[]),
    ("task:task_rename", &["oom_score_adj"], &["oldcomm", "newcomm"]),
];

fn random_filter(random: &mut SmallRng, numeric: &[&str], text: &[&str], depth: u32) -> String {
    let mut pick = |choices: &[&str]| choices.choose(random).unwrap().to_string();
    let term = match pick(&["own", "common", "text", "text"]).as_str() {
        "text" => {
            let values = [
                "7z",
                "7z*",
                "z*",
                "*z*",
                "?z",
                "[7z]*",
                "a b",
                "a *",
                "!x",
                "!*",
                "x*",
                "x\\*",
                "[z]",
                "swapper",
                "fifteen-bytes-x",
                "fifteen-bytes-xyz",
                "café",
                "caf*",
                "*",
            ];
            format!(
                "{}{}\"{}\"",
                pick(&[text, &["comm"]].concat()),
                pick(&["==", "!=", "~", "~"]),
                pick(&values)
            )
        }
        sort => {
            let (fields, large): (&[&str], &[&str]) = match sort {
                "own" => (numeric, &["-3", "17", "255"]),
                _ => (&["cpu", "common_pid"], &["0x7fffffff", "0xffffffff", "0x100000001"]),
            };
            let value = pick(&[large, &["-1", "0", "1", "010"]].concat());
            format!("{}{}{value}", pick(fields), pick(&["==", "!=", "<", "<=", ">", ">=", "&"]))
        }
    };
    match if depth == 0 { 0 } else { random.random_range(0..5) } {
        0 | 1 => term,
        2 => format!("!({})", random_filter(random, numeric, text, depth - 1)),
        3 => format!("{term}&&({})", random_filter(random, numeric, text, depth - 1)),
        _ => format!("{}||{term}", random_filter(random, numeric, text, depth - 1)),
    }
}

#[test]
fn random_filters_give_the_same_events_with_and_without_the_kernels_help() {
    let (rounds, runs) = if is_emulated() { (1, 6) } else { (3, 12) };
    let Some(live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let (program, mut random) = (programs.build("named", "named", ""), SmallRng::seed_from_u64(14));
    // A tracepoint calls its hooks in the order in which they came. With perf's first, a rename's
    // own event has the old name in every run.
    let _first = Counter::start(&[("task/task_rename", "common_pid>0")]);
    let mut selective = 0;
    for _ in 0..rounds {
        let mut process = Owned::spawn(Command::new(&program).stdin(Stdio::piped()));
        let trace = |lists: &[String]| {
            let options = lists.iter().flat_map(|list| ["-e", list]);
            live.start(&format!(
                "trace -m 64 -p {} {}",
                process.pid(),
                shlex::try_join(options).unwrap()
            ))
        };
        let mut item = |run, (event, numeric, text)| {
            format!("{event}/{}/alias={event}-{run}/", random_filter(&mut random, numeric, text, 2))
        };
        let items: Vec<_> = (0..runs).map(|run| EVENTS.map(|event| item(run, event))).collect();
        let alone: Vec<_> = items.iter().map(|items| trace(items)).collect();
        // An event that is also wanted whole gets no filter in the kernel.
        let reference =
            trace(&[items.concat(), EVENTS.map(|event| event.0.into()).into()].concat());
        writeln!(process.0.stdin.take().unwrap()).unwrap();
        process.wait();

        let reference = reference.wait().rows();
        let of = |rows: &Rows, name: &str| {
            assert!(rows.of("lost").0.is_empty());
            let events = rows.of("event").with("name", name);
            ["fields", "cpu", "comm"].map(|field| events.column(field))
        };
        for (run, (alone, items)) in alone.into_iter().zip(&items).enumerate() {
            let alone = alone.wait().rows();
            for ((event, ..), item) in EVENTS.iter().zip(items) {
                let [got, expected] =
                    [&alone, &reference].map(|rows| of(rows, &format!("{event}-{run}")));
                assert!(
                    got == expected,
                    "{item} gave {} events, not {}",
                    got[0].len(),
                    expected[0].len()
                );
                selective +=
                    usize::from((1..of(&reference, event)[0].len()).contains(&got[0].len()));
            }
        }
    }
    assert!(
        selective >= rounds * runs * 10 / 9,
        "only {selective} filters chose some events and not others"
    );
}

fn another_tools_program_is_named_once(live: &Live) {
    if !is_installed("clang-14") {
        return;
    }
    let programs = Programs::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/withhold.bpf.c");
    programs.shell(&format!("clang-14 -target bpfel -O2 -c {source} -o object"));
    let mut ebpf = aya::Ebpf::load_file(programs.path("object")).unwrap();
    let program: &mut TracePoint = ebpf.program_mut("withhold").unwrap().try_into().unwrap();
    program.load().unwrap();
    let attach = |event| {
        let counter = Counter::start(&[(event, "common_pid>0")]);
        counter.run_program(program.fd().unwrap().as_fd());
        counter
    };
    let id = program.info().unwrap().id();
    let said = |stderr: &str, event| {
        let is_it = |line: &&str| {
            line.contains(&format!("{event} events may be missing"))
                && line.contains(&format!("(id {id})"))
        };
        stderr.lines().filter(is_it).count()
    };

    // One comes during the run, and the other is there from before it.
    let (workload, path) = (gated("sleep 30 10"), programs.path("run.prof"));
    let _before = attach("sched/sched_process_exec");
    let event = "syscalls:sys_enter_clock_nanosleep";
    let recorder =
        live.start(&format!("record -o {path} -e {event} -p {}", workload.process.pid()));
    let _during = attach("syscalls/sys_enter_clock_nanosleep");
    workload.run_to_exit();
    let recorded = recorder.wait().stderr;
    let replay = finish(
        Command::new(PROF).args(["trace", "--format", "json", "-e", event, "--input", &path]),
    );
    for stderr in [recorded, replay.stderr.clone()] {
        assert_eq!(said(&stderr, "sys_enter_clock_nanosleep"), 1, "{stderr}");
        // The bpf backend's own programs get every event.
        assert_eq!(
            said(&stderr, "sched_process_exec"),
            usize::from(live.backend == "perf"),
            "{stderr}"
        );
    }
    assert!(replay.rows().of("event").0.is_empty());
}
