//! `why` on scripts, whose answers are exact, and on the simulator.

use prof_core::report::Report;
use prof_core::sched::{Reason, WakerKind};
use prof_core::source::{Membership, RecordData, TaskKey};
use prof_core::stack::Moment;
use prof_core::{Cpu, Nanos, Plan, State};
use prof_tests::{Rows, number};
use serde_json::{Value, json};

use prof_tests::replay::{Script, alone, replay, rows, sighting, whole_system};
use prof_tests::simulator::{Simulation, drain};

pub(super) const MS: u64 = 1_000_000;

/// Thread `n` is called by the nth name, and runs on CPU `n` from the start.
pub(super) fn running(names: &str) -> Script {
    let mut script = Script::default();
    for (tid, name) in (1..).zip(names.split(' ')) {
        let membership = if name == "outsider" { Membership::Outside } else { Membership::Family };
        script.on(tid as u16).listed(sighting(tid, tid, name), Some(membership), State::Running);
        script.runs(tid).on(0);
    }
    script
}

pub(super) fn block(script: &mut Script, millis: u64, tid: u32, reason: Reason) {
    script.at(millis * MS).on(tid as u16).blocks(tid, reason);
}

/// A waker of 0 is a timer.
pub(super) fn wake(script: &mut Script, millis: u64, tid: u32, waker: u32, stack: &str) {
    let kind = if waker == 0 { WakerKind::Timer } else { WakerKind::Task };
    script.at(millis * MS).on(tid as u16).waking(tid, kind, waker).wakeup(tid).runs(tid);
    script.stack(tid, Moment::Resuming, stack);
}

pub(super) fn answer(script: &mut Script, line: &str, end_millis: u64) -> Rows {
    rows(&replay(alone(line), Plan::default(), [script.round(end_millis * MS)]))
}

/// As in "30 victim:futex holder:timer > timer".
pub(super) fn causes(rows: &Rows, idle: bool) -> Vec<String> {
    let describe = |cause: &Value| {
        let step = |step: &Value| {
            format!("{}:{}", step["comm"].as_str().unwrap(), step["reason"].as_str().unwrap())
        };
        let steps: Vec<_> = cause["chain"].as_array().unwrap().iter().map(step).collect();
        let millis = number(&cause["total_ns"]) as f64 / MS as f64;
        format!("{millis} {} > {}", steps.join(" "), cause["root"].as_str().unwrap())
    };
    rows.of("cause").with("idle", idle).0.iter().map(describe).collect()
}

#[test]
fn a_wait_is_shared_out_among_its_wakers_stays_and_theirs() {
    let mut script = running("victim holder backend");
    block(&mut script, 5, 2, Reason::Pipe);
    block(&mut script, 10, 1, Reason::Futex);
    block(&mut script, 12, 3, Reason::Disk);
    wake(&mut script, 32, 3, 0, "fsync");
    wake(&mut script, 35, 2, 3, "read ask");
    wake(&mut script, 42, 1, 2, "k:schedule pthread_mutex_lock serve");
    let rows = answer(&mut script, "why --filter victim", 100);
    assert_eq!(
        causes(&rows, false),
        [
            "20 victim:futex holder:pipe backend:disk > disk",
            "7 victim:futex holder:running > running",
            "5 victim:futex holder:pipe backend:running > running"
        ]
    );
    let chain = &rows.of("cause").0[0]["chain"];
    assert_eq!(
        [&chain[0]["stack"], &chain[1]["stack"]],
        [&json!(["pthread_mutex_lock", "serve"]), &json!(["read", "ask"])]
    );
    assert_eq!(rows.of("cause").column("calls"), [1, 1, 1]);
}

#[test]
fn idle_waits_rank_below_blocking_however_long() {
    let mut script = running("victim holder pool parent");
    block(&mut script, 1, 3, Reason::Futex);
    block(&mut script, 1, 4, Reason::Child);
    block(&mut script, 10, 1, Reason::Futex);
    wake(&mut script, 15, 1, 2, "pthread_mutex_lock");
    wake(&mut script, 90, 3, 2, "pthread_cond_wait");
    wake(&mut script, 95, 4, 2, "wait4");
    let rows = answer(&mut script, "why", 100);
    assert_eq!(rows.of("cause").column("comm"), ["victim", "pool", "parent"]);
    assert_eq!(rows.of("cause").column("verdict"), ["blocked", "undecided", "idle"]);
    assert_eq!(rows.of("cause").column("idle"), [false, false, true]);
}

#[test]
fn run_delay_goes_to_everyone_who_ran_in_scope_or_not() {
    let mut script = running("victim");
    script.listed(sighting(7, 7, "hog"), Some(Membership::Outside), State::RunDelay);
    script.listed(sighting(8, 8, "piglet"), Some(Membership::Outside), State::RunDelay);
    script.at(10 * MS).on(1).switch(1, State::RunDelay, 7);
    script.at(25 * MS).on(2).leaves(9, State::Sleeping);
    script.at(40 * MS).on(1).switch(7, State::RunDelay, 8).at(41 * MS).switch(
        8,
        State::Sleeping,
        1,
    );
    let rows = answer(&mut script, "why", 50);
    assert_eq!(
        causes(&rows, false),
        [
            "30 victim:runqueue hog:running > runqueue",
            "1 victim:runqueue piglet:running > runqueue"
        ]
    );
    assert_eq!(rows.of("cause").column("beside_idle_cpu_ns"), [15 * MS, MS]);
}

#[test]
fn a_quota_is_not_contention() {
    let mut script = running("victim");
    script.listed(sighting(7, 7, "hog"), Some(Membership::Outside), State::RunDelay);
    let (prev, next) = (TaskKey(1), TaskKey(7));
    script.at(10 * MS).on(1).record(RecordData::Switch {
        prev,
        state: State::RunDelay,
        reason: Reason::Quota,
        next,
    });
    script.at(90 * MS).switch(7, State::RunDelay, 1);
    assert_eq!(causes(&answer(&mut script, "why", 100), false), ["80 victim:quota > quota"]);
}

#[test]
fn a_chain_says_where_it_leaves_the_scope_or_meets_a_gap() {
    let mut script = running("victim outsider");
    block(&mut script, 10, 1, Reason::Pipe);
    wake(&mut script, 30, 1, 2, "read");
    assert_eq!(
        causes(&answer(&mut script, "why", 50), false),
        ["20 victim:pipe outsider:unknown > outside"]
    );

    let mut script = running("victim holder");
    block(&mut script, 1, 2, Reason::Disk);
    script.at(2 * MS).on(0).gap(3 * MS, 1);
    block(&mut script, 10, 1, Reason::Pipe);
    wake(&mut script, 30, 2, 0, "fsync");
    wake(&mut script, 35, 1, 2, "read");
    assert_eq!(
        causes(&answer(&mut script, "why", 50), false),
        ["20 victim:pipe holder:unknown > gap", "5 victim:pipe holder:running > running"]
    );
}

#[test]
fn a_chain_says_where_it_outruns_the_history_or_the_depth() {
    let mut script = running("victim holder");
    block(&mut script, 1, 1, Reason::Pipe);
    for time in (2 * MS..).step_by(1_000).take(30_000) {
        script
            .at(time)
            .on(2)
            .blocks(2, Reason::Disk)
            .at(time + 500)
            .wakeup(2)
            .at(time + 600)
            .runs(2);
    }
    wake(&mut script, 40, 1, 2, "read");
    let rows = answer(&mut script, "why --filter victim", 100).of("cause");
    assert_eq!(rows.sum("total_ns"), 39 * MS);
    assert!((9 * MS..10 * MS).contains(&rows.with("root", "history").sum("total_ns")));

    let names: Vec<_> = (0..70u8)
        .map(|index| format!("{}{}", (b'a' + index / 10) as char, (b'a' + index % 10) as char))
        .collect();
    let mut script = running(&names.join(" "));
    (1..70).for_each(|tid| block(&mut script, 1, tid, Reason::Pipe));
    (1..70).rev().for_each(|tid| wake(&mut script, 170 - u64::from(tid), tid, tid + 1, "read"));
    let rows = answer(&mut script, "why --filter aa", 200).of("cause");
    assert_eq!(rows.sum("total_ns"), 168 * MS);
    assert_eq!(rows.with("root", "depth").only()["chain"].as_array().unwrap().len(), 64);
}

#[test]
fn attempts_that_time_out_are_one_wait_for_the_last_waker() {
    let mut script = running("victim holder");
    for attempt in 0..3 {
        block(&mut script, 10 + 5 * attempt, 1, Reason::Futex);
        wake(&mut script, 15 + 5 * attempt, 1, if attempt == 2 { 2 } else { 0 }, "take_gil");
    }
    block(&mut script, 40, 1, Reason::Futex);
    wake(&mut script, 45, 1, 0, "take_gil");
    assert_eq!(
        causes(&answer(&mut script, "why", 100), false),
        ["15 victim:futex holder:running > running", "5 victim:futex > timer"]
    );
}

#[test]
fn a_timeout_on_the_gil_goes_to_the_thread_that_then_lets_go() {
    let mut script = Script::default();
    for (tid, name) in [(1, "one"), (2, "two"), (3, "native")] {
        let thread = sighting(tid, 1, name);
        script.on(tid as u16).listed(thread, Some(Membership::Family), State::Running).runs(tid);
    }
    block(&mut script, 5, 2, Reason::Futex);
    wake(&mut script, 8, 2, 1, "take_gil");
    block(&mut script, 10, 1, Reason::Futex);
    wake(&mut script, 15, 1, 0, "take_gil");
    script.at(15 * MS + 50_000).on(2).blocks(2, Reason::Futex);
    wake(&mut script, 20, 2, 1, "take_gil");
    let causes = causes(&answer(&mut script, "why", 100), false);
    assert_eq!(causes[1..], ["5 one:futex two:running > running"]);
}

#[test]
fn a_pool_is_merged_and_its_queue_left_out_unless_perins() {
    for (line, expected) in [
        ("why", vec![("worker1", 120)]),
        ("why --perins", vec![("worker4", 33), ("worker3", 31), ("worker2", 29), ("worker1", 27)]),
    ] {
        let mut script = running("worker1 worker2 worker3 worker4 holder");
        for tid in 1..=4 {
            block(&mut script, 13, tid, Reason::Futex);
        }
        (1..=4).for_each(|tid| wake(&mut script, 38 + 2 * u64::from(tid), tid, 5, "mutex_lock"));
        let rows = answer(&mut script, line, 100).of("cause");
        assert_eq!(
            rows.column("total_ns"),
            expected.iter().map(|(_, millis)| millis * MS).collect::<Vec<_>>()
        );
        assert_eq!(rows.0[0]["chain"][0]["threads"], 4 / expected.len());
    }
    let mut script = running("one two holder");
    [1, 2].into_iter().for_each(|tid| block(&mut script, 10, tid, Reason::Futex));
    wake(&mut script, 30, 2, 3, "mutex_lock");
    wake(&mut script, 31, 1, 2, "mutex_lock");
    assert_eq!(
        causes(&answer(&mut script, "why --filter one", 50), false),
        ["20 one:futex holder:running > running", "1 one:futex two:running > running"]
    );
}

#[test]
fn a_wait_that_spans_windows_is_charged_once_and_listed_while_open() {
    let mut script = running("victim holder");
    block(&mut script, 100, 1, Reason::Disk);
    wake(&mut script, 650, 1, 0, "fsync");
    let mut plan = Plan::default();
    plan.interval = Some(Nanos(300 * MS));
    let rows = rows(&replay(alone("why"), plan, [script.round(700 * MS)]));
    assert_eq!(rows.of("cause").column("total_ns"), [200 * MS, 300 * MS, 50 * MS]);
    assert_eq!(rows.of("open").column("duration_ns"), [200 * MS, 500 * MS]);
}

/// `make` starts three jobs at once, and when the longest has ended, a slow one.
fn build() -> Script {
    let mut script = Script::default();
    let start = |script: &mut Script, millis, tid, name| {
        script.at(millis * MS).on(tid as u16).born(tid, tid, name, 1).wakeup(tid).runs(tid);
    };
    let mut make = sighting(1, 1, "make");
    make.membership = Some(Membership::Family);
    script.on(1).record(RecordData::Born(Box::new(make), TaskKey(99))).wakeup(1).runs(1);
    (2..5).for_each(|tid| start(&mut script, 1, tid, "job"));
    let mut since = 2;
    for (tid, end) in [(2, 20), (3, 30), (4, 50), (5, 250)] {
        if tid == 5 {
            start(&mut script, since, 5, "job");
        }
        block(&mut script, since, 1, Reason::Child);
        wake(&mut script, end, 1, tid, "wait4");
        script.on(tid as u16).leaves(tid, State::Dead);
        since = end + 1;
    }
    script.at(253 * MS).on(1).leaves(1, State::Dead);
    script
}

#[test]
fn the_critical_path_is_who_set_the_wall_time_and_a_serial_step_leads() {
    let rows = answer(&mut build(), "why", 300);
    let path = rows.of("critical");
    assert_eq!(path.column("pid"), [1, 4, 5]);
    assert_eq!(path.column("total_ns"), [5 * MS, 49 * MS, 199 * MS]);
    assert_eq!(causes(&rows, false), ["199 make:child job:running > running"]);
    assert_eq!(rows.of("cause").0[0]["chain"][1]["pid"], 5);
}

#[test]
fn the_flame_graph_stacks_each_step_on_the_one_it_held_up() {
    let mut script = running("victim holder");
    block(&mut script, 10, 1, Reason::Futex);
    block(&mut script, 10, 2, Reason::Timer);
    wake(&mut script, 30, 2, 0, "nap hold");
    wake(&mut script, 31, 1, 2, "lock serve");
    let reports = replay(alone("why --flame-graph x"), Plan::default(), [script.round(50 * MS)]);
    let Some(Report::FlameGraph(flame)) =
        reports.iter().find(|one| matches!(one, Report::FlameGraph(_)))
    else {
        panic!("{reports:?}")
    };
    let fold = |(frames, weight): &(Vec<prof_core::stack::Frame>, u64)| {
        format!(
            "{} {weight}",
            frames.iter().map(|frame| &*frame.name).collect::<Vec<_>>().join(";")
        )
    };
    assert_eq!(
        flame.stacks.iter().map(fold).collect::<Vec<_>>(),
        [
            "victim;serve;lock;[futex];[woken by holder];[running] 1000",
            "victim;serve;lock;[futex];[woken by holder];hold;nap;[timer] 20000"
        ]
    );
}

#[test]
fn each_nanosecond_of_a_wait_is_charged_once_on_any_schedule() {
    for seed in 0..12 {
        let mut simulation = Simulation::run(seed, 1 + seed as u16 % 5, 4 + 3 * seed as u32, 5_000);
        let has_gap = seed % 3 == 2;
        if has_gap {
            simulation.lose(Cpu(0), Nanos(simulation.end.0 / 3), Nanos(simulation.end.0 / 2));
        }
        let buffers = simulation.with_wakers();
        let run = |line| {
            rows(&replay(alone(line), whole_system(), drain(&buffers, simulation.end, 20, seed)))
        };
        let (causes, states) = (run("why").of("cause"), run("task-state"));
        let deepest = causes.0.iter().map(|cause| cause["chain"].as_array().unwrap().len()).max();
        assert!(deepest >= Some(3), "seed {seed}");
        for state in ["S", "D", "T", "I"] {
            // Those whose end was not seen are no stays of task-state's.
            let has_ended =
                |cause: &&Value| cause["chain"][0]["state"] == state && cause["root"] != "open";
            let charged: u64 =
                causes.0.iter().filter(has_ended).map(|cause| number(&cause["total_ns"])).sum();
            assert_eq!(charged, states.stays(state).sum("total_ns"), "seed {seed}, {state}");
        }
        assert!(
            has_gap || causes.with("root", "gap").0.is_empty(),
            "seed {seed}: {:?}",
            causes.with("root", "gap")
        );
    }
}

#[test]
fn chosen_cpus_choose_the_waiters_and_chains_go_on_through_the_others() {
    let mut script = running("victim holder");
    block(&mut script, 5, 2, Reason::Disk);
    block(&mut script, 10, 1, Reason::Futex);
    wake(&mut script, 30, 2, 0, "fsync");
    wake(&mut script, 31, 1, 2, "pthread_mutex_lock serve");
    let mut plan = Plan::default();
    plan.cpus = Some("1".parse().unwrap());
    let rows = rows(&replay(alone("why"), plan, [script.round(100 * MS)]));
    assert_eq!(
        causes(&rows, false),
        ["20 victim:futex holder:disk > disk", "1 victim:futex holder:running > running"]
    );
}

#[test]
fn a_thread_found_stuck_after_a_gap_has_been_so_for_at_least_that_long() {
    let mut script = running("victim");
    script.at(10 * MS).on(1).gap(20 * MS, 5);
    script.at(30 * MS).listed(sighting(1, 1, "victim"), None, State::Uninterruptible);
    let open = answer(&mut script, "why", 500).of("open");
    assert_eq!(
        [&open.only()["duration_ns"], &open.only()["at_least"]],
        [&json!(470 * MS), &json!(true)]
    );
}

#[test]
fn no_deadlock_is_claimed_without_stacks_and_no_calm_without_threads() {
    let text = |line: &str| {
        let mut script = running("main");
        for tid in [2, 3] {
            script.born(tid, 1, "worker", 1).on(tid as u16).runs(tid);
            block(&mut script, 10, tid, Reason::Futex);
        }
        format!("{:?}", replay(alone(line), whole_system(), [script.round(500 * MS)]))
    };
    assert!(text("why").contains("for work or for a lock: 2 threads"), "{}", text("why"));
    assert!(!text("why").contains("eadlock"));
    assert!(text("why --filter wroker").contains("allowed by any --filter"));
}

#[test]
fn as_a_producer_it_gives_each_wait_with_its_main_cause() {
    let mut script = running("victim holder backend");
    block(&mut script, 5, 2, Reason::Pipe);
    block(&mut script, 10, 1, Reason::Futex);
    block(&mut script, 12, 3, Reason::Disk);
    wake(&mut script, 32, 3, 0, "fsync");
    wake(&mut script, 35, 2, 3, "read ask");
    wake(&mut script, 42, 1, 2, "pthread_mutex_lock serve");
    // It is gone before its wait would have been explained.
    script.at(43 * MS).on(1).leaves(1, State::Dead);
    let rounds = [script.round(100 * MS)];
    let reports = replay(alone("trace -e why/duration>0/"), Plan::default(), rounds);
    assert_eq!(rows(&reports).of("event").column("tid"), [3, 2, 1]);
    let fields = "state start duration reason root root_duration culprit_tid culprit_comm";
    let waits = super::accounting::listed(reports, &fields.split(' ').collect::<Vec<_>>());
    let expected = format!("S {} {} futex disk {} 3 backend", 10 * MS, 32 * MS, 20 * MS);
    assert_eq!(waits[2].split_once(": ").unwrap().1, expected);
}
