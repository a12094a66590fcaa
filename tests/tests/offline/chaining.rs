//! `trace`, `multi-trace`, `syscalls` and `rundelay`, on scripted events.

use prof_core::State::{Dead, RunDelay, Sleeping};
use prof_core::source::RecordData;
use prof_core::{Cpu, Engine, Gap, GapCause, Kind, Nanos};
use prof_tests::replay::{Script, alone, rows, started, whole_system};
use prof_tests::{Rows, number};
use serde_json::json;

/// `play` gets the kinds of the kernel's events, in the order in which they were first named.
fn run(command_line: &str, play: impl FnOnce(&mut Script, &[Kind])) -> Rows {
    let mut engine = started(alone(command_line), whole_system());
    let kinds: Vec<_> =
        engine.needs().subscriptions.iter().map(|subscription| subscription.kind).collect();
    let mut script = Script::default();
    script.born(7, 7, "seven", 1).born(8, 8, "eight", 1).runs(7);
    play(&mut script, &kinds);
    engine.feed(&mut script.round(1_000_000));
    engine.finish();
    rows(engine.output())
}

fn refusal(command_line: &str) -> String {
    Engine::new(alone(command_line), whole_system(), Vec::new()).err().unwrap().to_string()
}

/// From 10 to 100, thread 7 is in a call in which it runs 17, sleeps 70 and waits 3 for its CPU.
fn slow_call(script: &mut Script, kinds: &[Kind]) {
    script.at(10).traced(kinds[0], 7, [35, 0, 0]).at(20).switch(7, Sleeping, 8).at(90).wakeup(7);
    script.at(93).switch(8, RunDelay, 7).at(100).traced(kinds[1], 7, [35, 0, 0]);
}

#[test]
fn a_pair_is_split_by_state_and_shows_what_lay_between() {
    let options = "multi-trace -e a:in -e a:out,task-state//untraced/ -k common_pid --than 50ns";
    let rows = run(&format!("{options} --detail=sametid"), slow_call);
    let states = json!({"R": 17, "RD": 3, "S": 70});
    assert_eq!(
        [&rows.of("pair").only()["states"], &rows.of("outlier").only()["states"]],
        [&states; 2]
    );
    assert_eq!(rows.of("event").column("time_ns"), [10, 20, 90, 93, 100]);
    assert_eq!(
        run(&format!("{options} --detail"), slow_call).of("event").with("tid", 8).0.len(),
        1
    );
}

#[test]
fn stays_beside_other_events_split_pairs_and_end_none() {
    let rows =
        run("multi-trace -e a:in -e a:out,task-state/-S/,task-state -k common_pid", slow_call);
    assert_eq!(rows.of("pair").only()["states"], json!({"R": 17, "RD": 3, "S": 70}));
}

#[test]
fn a_source_that_leaves_stays_out_gives_unknown_time_and_no_guess() {
    let rows = run("multi-trace -e a:in -e a:out,task-state/-S/untraced/ -k common_pid", slow_call);
    assert_eq!(rows.of("pair").only()["states"], json!({"S": 70, "unknown": 20}));
    let options =
        "multi-trace -e a:in -e 'a:out,task-state/--filter eight/untraced/' -k common_pid";
    assert_eq!(run(options, slow_call).of("pair").only()["states"], json!({"unknown": 90}));
}

#[test]
fn steps_pair_by_key_across_threads_and_by_cpu_without_one() {
    let play = |script: &mut Script, kinds: &[Kind]| {
        script.at(10).traced(kinds[0], 7, [1, 0, 0]).on(1).at(11).traced(kinds[0], 8, [2, 0, 0]);
        script.at(20).traced(kinds[1], 8, [1, 0, 0]).on(0).at(40).traced(kinds[1], 7, [2, 0, 0]);
        script.at(45).traced(kinds[2], 7, [0, 2, 0]);
    };
    let rows =
        run("multi-trace -e a:a -e a:b//alias=middle/ -e a:c//key=ret/ -k id --perins", play);
    assert_eq!(rows.of("pair").column("key"), [1, 2, 2]);
    assert_eq!(rows.of("pair").column("to"), ["middle", "middle", "a:c"]);
    assert_eq!(rows.of("pair").column("total_ns"), [10, 29, 5]);
    assert_eq!(rows.of("unmatched").only()["open"], 1);
    assert_eq!(
        run("multi-trace -e a:a -e a:b -e a:c --perins", play).of("pair").column("total_ns"),
        [30, 5, 9]
    );
}

#[test]
fn no_pair_spans_a_gap_even_down_a_chain() {
    let play = |script: &mut Script, kinds: &[Kind]| {
        let gap = Gap {
            cpu: Some(Cpu(1)),
            events: 2,
            start: Nanos(15),
            end: Nanos(30),
            cause: GapCause::Traced,
        };
        script.at(10).traced(kinds[0], 7, [0; 3]).at(15).record(RecordData::Gap(Box::new(gap)));
        for (time, kind) in [(20, 1), (25, 0), (35, 1), (40, 0), (47, 1)] {
            script.at(time).traced(kinds[kind], 7, [0; 3]);
        }
    };
    let rows = run("multi-trace -e a:in -e a:out", play);
    assert_eq!((rows.of("pair").sum("total_ns"), rows.of("unmatched").sum("dropped")), (7, 2));
    assert_eq!(
        run("trace -e 'multi-trace/-e a:in -e a:out/'", play).of("event").column("time_ns"),
        [47]
    );
}

#[test]
fn unmatched_starts_are_bounded_and_counted() {
    let rows = run("multi-trace -e a:in -e a:out -k id", |script, kinds| {
        (1..=300_000).for_each(|id| _ = script.at(id).traced(kinds[0], 7, [id as i64, 0, 0]));
    });
    let unmatched = rows.of("unmatched");
    assert!(
        unmatched.sum("open") <= 131_072
            && unmatched.sum("open") + unmatched.sum("dropped") == 300_000
    );
}

#[test]
fn system_calls_pair_by_thread_whatever_their_exit_says() {
    let rows = run("syscalls", |script, kinds| {
        let (enter, exit) = (kinds[0], kinds[1]);
        script.at(10).traced(enter, 7, [15, 0, 0]).at(12).traced(exit, 7, [-1, -4, 0]);
        script.at(20).traced(enter, 7, [20, 0, 1]).at(23).traced(exit, 7, [20, 7, 0]);
        script.at(30).traced(enter, 7, [20, 0, 0]).at(34).traced(exit, 7, [20, -9, 0]);
        script.at(40).traced(enter, 7, [9_999, 0, 0]).at(45).traced(exit, 7, [9_999, -38, 0]);
        script.at(50).traced(enter, 7, [60, 0, 0]).at(56).switch(7, Dead, 8);
        script.at(60).traced(enter, 8, [0; 3]).at(70).leaves(8, Dead);
    });
    let calls = rows.of("syscall");
    assert_eq!(calls.column("name"), ["exit", "syscall_9999", "writev", "getpid", "rt_sigreturn"]);
    assert_eq!(calls.column("errors"), [0, 1, 1, 0, 0]);
    assert!(calls.0.iter().all(|call| call["states"] == json!({"R": number(&call["total_ns"])})));
    assert_eq!(rows.of("unmatched").sum("dropped"), 1);
}

#[test]
fn run_delay_tells_wakeups_from_preemptions_and_takes_perf_profs_events() {
    let events = "-e sched:sched_wakeup*,sched:sched_switch//key=prev_pid/ -e sched:sched_switch//key=next_pid/ -k pid";
    let rows = run(&format!("rundelay {events} --filter seven"), |script, kinds| {
        assert!(kinds.is_empty());
        script
            .at(10)
            .switch(7, RunDelay, 8)
            .at(30)
            .switch(8, RunDelay, 7)
            .at(40)
            .switch(7, Sleeping, 8);
        script.at(50).wakeup(7).at(53).switch(8, Sleeping, 7);
    });
    assert_eq!(rows.of("pair").column("from"), ["preemption", "wakeup"]);
    assert_eq!(rows.of("pair").column("total_ns"), [20, 3]);
}

#[test]
fn a_profilers_events_take_its_options_and_the_kernels_filters() {
    let times = |events: &str| {
        run(&format!("trace -e a:in//untraced/,a:out/id==0/ -e '{events}'"), slow_call)
            .of("event")
            .column("time_ns")
    };
    assert_eq!(times("task-state"), [10, 20, 90, 93, 93]);
    assert_eq!(times("task-state/-S --than 20ns/"), [10, 90]);
    assert_eq!(times("task-state/-N 1/"), [10, 20]);
    assert_eq!(times("task-state:stay/state==RD && comm==\"seven\"/"), [10, 93]);
    assert_eq!(times("task-state/--per-process/filter=duration>50/"), [10, 90, 93]);
    assert_eq!(times("task-state/--raw/"), [0, 10, 20, 20, 90, 93, 93]);
}

#[test]
fn a_count_is_of_what_is_printed_or_measured() {
    assert_eq!(
        first_two("trace -e task-state:stay/state==S/").of("event").column("time_ns"),
        [15, 25]
    );
    assert_eq!(first_two("rundelay").of("pair").sum("calls"), 2);
}

fn first_two(command_line: &str) -> Rows {
    let mut plan = whole_system();
    plan.event_limit = Some(2);
    let mut engine = started(alone(command_line), plan);
    let mut script = Script::default();
    script.born(7, 7, "seven", 1);
    (1..5).for_each(|nth| {
        _ = script.at(10 * nth).runs(7).leaves(7, Sleeping).at(10 * nth + 5).wakeup(7)
    });
    engine.feed(&mut script.round(100));
    assert!(engine.is_finished());
    rows(engine.output())
}

#[test]
fn a_chain_three_deep_computes_at_each_step() {
    let rows =
        run("trace -e 'syscalls/--than 50ns/filter=name==nanosleep && duration==90/'", slow_call);
    assert_eq!(rows.of("event").only()["name"], "syscalls:call");
    assert!(rows.of("syscall").0.is_empty() && rows.of("outlier").0.is_empty());
}

#[test]
fn two_consumers_of_one_event_cost_one_subscription_and_keep_their_filters() {
    let command_line = "trace -e 'a:in/id==35/,multi-trace/-e \"a:in/id<3/\" -e a:out/'";
    let needs = Engine::new(alone(command_line), whole_system(), Vec::new()).unwrap().needs();
    let filters: Vec<_> =
        needs.subscriptions.into_iter().map(|subscription| subscription.filters).collect();
    assert_eq!(filters, [vec![Some("id<3".into()), Some("id==35".into())], vec![None]]);
    assert_eq!(run(command_line, slow_call).of("event").column("name"), ["a:in"]);
}

#[test]
fn what_cannot_work_is_refused_with_its_reason() {
    assert_eq!(
        refusal("trace -e 'trace/-e a:b/'"),
        "a profiler cannot be its own source: trace <- trace"
    );
    assert!(
        refusal(r#"trace -e 'multi-trace/-e a:b -e "syscalls/-e rundelay/"/'"#)
            .contains("at most 4 profilers")
    );
    assert!(
        refusal("trace -e a:b/nope==1/")
            .ends_with("id, ret, compat, common_pid, cpu, comm, _pid\n  a:b/nope==1/\n      ^")
    );
    assert!(refusal("trace -e task-state:nope").contains("it has task-state:stay"));
    assert!(refusal("multi-trace -e a:b -e a:c -k nope").contains("-k: a:b has no field"));
    assert!(refusal("multi-trace -e a:b").contains("needs -e at least twice"));
    assert!(refusal("syscalls -e a:b").contains("raw_syscalls:sys_enter"));
    assert!(refusal("rundelay -e sched:sched_wakeup/pid==1/").contains("takes no filter"));
    assert!(refusal("trace -e task-state:stay//stack/").contains("has no stack"));
    assert!(
        refusal("task-state --raw").contains("only applies when task-state feeds another profiler")
    );
    assert!(refusal("trace -e 'profile/-F 10/,profile/-F 20/'").contains("one way only"));
}
