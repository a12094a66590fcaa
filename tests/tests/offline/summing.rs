//! The wait graph on sums of short stays, against its own answer on every event.

use prof_core::object::{ObjectKind, Role, WaitObject};
use prof_core::sched::{Reason, WakerKind};
use prof_core::source::Record;
use prof_core::stack::Moment;
use prof_core::summing::Pace;
use prof_core::{Nanos, State};
use prof_tests::replay::{Script, alone, replay, rows, whole_system};
use prof_tests::simulator::{Simulation, drain};
use prof_tests::summer::summed;
use prof_tests::{Rows, number};
use serde_json::Value;

use super::why::{MS, running};
use super::why_objects::{describe, lines, object};

const US: u64 = 1_000;

fn pace(bits: u8) -> Pace {
    Pace { tick_bits: bits, stack_bits: bits }
}

fn run(line: &str, buffers: &[Vec<Record>], end: Nanos, interval: Option<Nanos>) -> Rows {
    let mut plan = whole_system();
    plan.interval = interval;
    rows(&replay(alone(line), plan, drain(buffers, end, 20, 1)))
}

fn total(rows: &Rows, is_chosen: impl Fn(&Value) -> bool) -> u64 {
    rows.of("cause")
        .0
        .iter()
        .filter(|cause| is_chosen(cause))
        .map(|cause| number(&cause["total_ns"]))
        .sum()
}

fn buffers_of(script: &mut Script, cpus: usize) -> Vec<Vec<Record>> {
    let mut round = script.round(0);
    (0..=cpus).map(|cpu| std::mem::take(round.buffer(cpu))).collect()
}

#[test]
fn totals_are_exact_on_any_schedule_and_in_any_windows() {
    for seed in 0..9 {
        let simulation = Simulation::with_exits(
            seed,
            1 + seed as u16 % 4,
            3 + seed as u32,
            40_000,
            seed as u32 % 2,
        );
        let (whole, end) = (simulation.with_wakers(), simulation.end);
        let sums = summed(&whole, pace(20 + seed as u8 % 3));
        let count = |buffers: &[Vec<Record>]| buffers.iter().map(Vec::len).sum::<usize>();
        assert!(count(&sums) < count(&whole) / 3, "seed {seed}");
        let interval = (seed % 3 == 1).then_some(Nanos(7_777 * US));
        let (exact, estimated) =
            (run("why", &whole, end, interval), run("why", &sums, end, interval));
        for state in ["RD", "S", "D", "T", "I"] {
            let is_in_state = |cause: &Value| cause["chain"][0]["state"] == state;
            assert_eq!(
                total(&estimated, is_in_state),
                total(&exact, is_in_state),
                "seed {seed}, {state}"
            );
        }
        assert_eq!(total(&estimated, |cause| cause["root"] == "gap"), 0, "seed {seed}");
        assert_eq!(estimated.of("lost").0.len(), 0, "seed {seed}");
        assert_eq!(total(&exact, |cause| !cause["estimated_ns"].is_null()), 0);
    }
}

#[test]
fn waits_with_too_many_steps_to_follow_keep_their_totals_and_about_their_causes() {
    // Threads take turns at one CPU, in rounds that are shorter than a tick, or longer.
    for (unit, rounds) in [(US, 400), (20 * US, 200)] {
        let (mut script, mut now) = (Script::default(), MS);
        for tid in 1..=200 {
            script.born(tid, tid, if tid % 2 == 0 { "long" } else { "brief" }, 0).wakeup(tid);
        }
        script.at(now).runs(1);
        for tid in (1..=200).cycle().take(200 * rounds) {
            now += if tid % 2 == 0 { 3 * unit } else { unit };
            script.at(now).switch(tid, State::RunDelay, tid % 200 + 1);
        }
        let rows = run("why --no-stacks", &buffers_of(&mut script, 0), Nanos(now + 1), None);
        let all = total(&rows, |_| true);
        assert_eq!(all, 200 * MS + 199 * (now + 1 - MS));
        assert!(
            rows.of("cause")
                .0
                .iter()
                .filter_map(|cause| cause["estimated_ns"].as_u64())
                .sum::<u64>()
                > all / 2
        );
        let behind_long = total(&rows, |cause| cause["chain"][1]["comm"] == "long");
        assert!((70..80).contains(&(100 * behind_long / all)), "{behind_long} of {all}");
    }
}

/// For two seconds, a victim waits for a holder that runs for 30 µs and then waits 10 µs for the
/// disk. Once it sleeps for 150 ms instead.
fn busy_lock() -> Vec<Vec<Record>> {
    let (mut script, mut now) = (running("victim holder"), MS);
    for round in 0..40_000 {
        script.at(now).on(1).blocks(1, Reason::Futex);
        let (reason, wait) =
            if round == 20_000 { (Reason::Timer, 150 * MS) } else { (Reason::Disk, 10 * US) };
        script.at(now + 29 * US).on(2).blocks(2, reason);
        now += 29 * US + wait;
        script.at(now).waking(2, WakerKind::Irq, 0).wakeup(2).at(now + 1).runs(2);
        now += US;
        script.at(now).on(1).waking(1, WakerKind::Task, 2).wakeup(1).at(now + 1).runs(1);
        script.stack(1, Moment::Resuming, "pthread_mutex_lock serve");
        now += 3 * US + round * 7_919 % 9_001;
    }
    buffers_of(&mut script, 2)
}

#[test]
fn short_waits_are_shared_out_by_their_samples_and_a_long_one_is_exact() {
    let (whole, end) = (busy_lock(), Nanos::millis(2_100));
    let exact = run("why --filter victim", &whole, end, None);
    for bits in [20, 22] {
        let estimated = run("why --filter victim", &summed(&whole, pace(bits)), end, None);
        for root in ["running", "disk"] {
            let [estimate, truth] =
                [&estimated, &exact].map(|rows| total(rows, |cause| cause["root"] == root));
            assert!(
                estimate.abs_diff(truth) < truth / 8,
                "{bits}, {root}: {estimate}, not {truth}"
            );
        }
        let stall = estimated.of("cause").with("root", "timer");
        assert_eq!(
            (stall.sum("total_ns"), &stall.only()["estimated_ns"]),
            (150 * MS, &Value::Null)
        );
        let first = estimated.of("cause").0[0].clone();
        assert_eq!(first["chain"][0]["stack"], serde_json::json!(["pthread_mutex_lock", "serve"]));
        assert!(number(&first["estimated_ns"]) > number(&first["total_ns"]) / 10 * 8, "{first}");
        assert!(number(&first["max_ns"]) < 50 * US, "{first}");
    }
}

#[test]
fn short_waits_that_are_put_off_do_not_stretch_a_stall_over_the_time_between() {
    let (mut script, crowd) = (running("holder early late"), 100..300);
    for hold in 0..5 {
        let (start, end) = ((500 + hold * 350) * MS, (700 + hold * 350) * MS);
        script.at(start).on(1).blocks(1, Reason::Timer).on(2).blocks(2, Reason::Futex);
        script.at(end - 500 * US).on(3).blocks(3, Reason::Futex);
        script.at(end).on(1).waking(1, WakerKind::Timer, 0).wakeup(1).runs(1);
        script.stack(1, Moment::Resuming, "usleep refresh");
        for tid in [2, 3] {
            script.at(end + US).on(tid as u16).waking(tid, WakerKind::Task, 1).wakeup(tid);
            script.runs(tid).stack(tid, Moment::Resuming, "pthread_mutex_lock serve");
        }
    }
    // A crowd on one CPU leaves no time to follow short waits one by one.
    script.at(0).on(4);
    for tid in crowd.clone() {
        script.born(tid, tid, "crowd", 0).wakeup(tid);
    }
    script.runs(crowd.start);
    let turns = crowd.clone().cycle().zip(crowd.cycle().skip(1));
    for (now, (tid, next)) in (MS..2_200 * MS).step_by(20_000).zip(turns) {
        script.at(now).switch(tid, State::RunDelay, next);
    }
    let rounds = drain(&buffers_of(&mut script, 4), Nanos::millis(2_200), 20, 1);
    let text = lines(&replay(alone("why --all"), whole_system(), rounds));
    assert!(
        text.contains(r#""holder[1] slept","total_ns":1000000000,"share":"45% of the time"}"#),
        "{text}"
    );
}

#[test]
fn ticks_that_are_longer_than_a_stall_do_not_stretch_it_past_the_culprits_own_waits() {
    for first in (20..350).step_by(55) {
        let mut script = running("holder steady busy");
        for start in (0..5).map(|hold| (first + hold * 350) * MS) {
            let end = start + 200 * MS;
            script.at(start).on(1).blocks(1, Reason::Timer).on(2).blocks(2, Reason::Futex);
            script.at(start + MS).on(3).blocks(3, Reason::Futex);
            script.at(end).on(1).waking(1, WakerKind::Timer, 0).wakeup(1).runs(1);
            script.stack(1, Moment::Resuming, "usleep refresh");
            for tid in [2, 3] {
                script.at(end + US).on(tid as u16).waking(tid, WakerKind::Task, 1).wakeup(tid);
                script.runs(tid).stack(tid, Moment::Resuming, "pthread_mutex_lock serve");
            }
            // Between the stalls one victim switches so often that its waits are summed.
            for nap in (1..140).map(|nap| end + nap * MS) {
                script.at(nap).on(3).blocks(3, Reason::Timer);
                script.at(nap + 500 * US).waking(3, WakerKind::Timer, 0).wakeup(3).runs(3);
            }
        }
        let sums = summed(&buffers_of(&mut script, 3), pace(29));
        let rounds = drain(&sums, Nanos::millis(2_200), 20, 1);
        let text = lines(&replay(alone("why --all"), whole_system(), rounds));
        assert!(text.contains(r#""holder[1] slept","total_ns":1000000000,"#), "{first}: {text}");
    }
}

#[test]
fn a_long_wait_borrows_a_stack_only_from_one_that_went_on_at_the_same_time() {
    let mut script = running("holder worker worker");
    for (start, has_stack) in [(100 * MS, true), (450 * MS, false)] {
        let end = start + 200 * MS;
        script.at(start).on(1).blocks(1, Reason::Timer);
        script.on(2).blocks(2, Reason::Futex).on(3).blocks(3, Reason::Futex);
        script.at(end).on(1).waking(1, WakerKind::Timer, 0).wakeup(1).runs(1);
        if has_stack {
            script.stack(1, Moment::Resuming, "usleep call_backend");
        }
        script.at(end + US).on(2).waking(2, WakerKind::Task, 1).wakeup(2).runs(2);
        script.stack(2, Moment::Resuming, "pthread_mutex_lock serve");
        script.at(end + MS).on(3).waking(3, WakerKind::Task, 1).wakeup(3).runs(3);
    }
    let sums = summed(&buffers_of(&mut script, 3), Pace { tick_bits: 20, stack_bits: 29 });
    let rows = run("why --filter worker", &sums, Nanos::seconds(1), None);
    let with_stack = |step: usize, name: &str| {
        total(&rows, |cause| cause["root"] == "timer" && cause["chain"][step]["stack"][1] == name)
    };
    assert_eq!(with_stack(0, "serve"), 800 * MS, "{rows:?}");
    assert_eq!(with_stack(1, "call_backend"), 400 * MS, "{rows:?}");
}

#[test]
fn the_answer_says_what_is_estimated() {
    let rounds = drain(&summed(&busy_lock(), pace(22)), Nanos::millis(2_100), 20, 1);
    let reports = format!("{:?}", replay(alone("why"), whole_system(), rounds));
    assert_eq!(reports.matches("waits under 4 ms were summed").count(), 1, "{reports}");
    assert!(reports.contains("of this is estimated from samples"), "{reports}");
}

#[test]
fn a_long_run_delay_is_shared_out_among_threads_whose_switches_were_summed() {
    let mut script = running("victim ping pong");
    script.at(MS).on(2).leaves(2, State::RunDelay).on(3).leaves(3, State::RunDelay);
    script.at(2 * MS).on(1).switch(1, State::RunDelay, 2);
    for now in (2 * MS..502 * MS).step_by(40_000) {
        script.at(now + 30 * US).switch(2, State::RunDelay, 3);
        script.at(now + 40 * US).switch(3, State::RunDelay, 2);
    }
    script.at(502 * MS + 1).switch(2, State::Sleeping, 1);
    let sums = summed(&buffers_of(&mut script, 3), pace(20));
    let rows = run("why --filter victim", &sums, Nanos::millis(600), None);
    assert_eq!(total(&rows, |_| true), 500 * MS + 1);
    let behind_ping = total(&rows, |cause| cause["chain"][1]["comm"] == "ping");
    assert!((300 * MS..450 * MS).contains(&behind_ping), "{rows:?}");
}

#[test]
fn a_loop_whose_polls_are_summed_is_not_stalled_until_it_is() {
    for bits in [20, 26] {
        let mut script = running("server client");
        for millis in (10..100).step_by(10) {
            script.at(millis * MS).on(1).blocks(1, Reason::Poll);
            let ready =
                WaitObject { id: millis, poller: 7, ..object(ObjectKind::Socket, Role::Request) };
            describe(&mut script, millis + 9, 1, ready, "socket");
            script.at((millis + 9) * MS).on(1).waking(1, WakerKind::Task, 2).wakeup(1).runs(1);
        }
        for now in (100 * MS..1_000 * MS).chain(1_400 * MS..2_000 * MS).step_by(100_000) {
            script.at(now).on(1).blocks(1, Reason::Poll);
            script.at(now + US).waking(1, WakerKind::Task, 2).wakeup(1).at(now + 2 * US).runs(1);
        }
        let sums = summed(&buffers_of(&mut script, 2), pace(bits));
        let found =
            run("prof-stalls --on loop>50ms", &sums, Nanos::seconds(2), Some(Nanos::seconds(1)));
        assert_eq!(found.of("stall").sum("duration_ns") / MS, 400, "{found:?}");
    }
}

#[test]
fn another_profiler_leaves_sums_out_and_says_so() {
    let (whole, end) = (busy_lock(), Nanos::millis(2_100));
    let rounds = drain(&summed(&whole, pace(20)), end, 20, 1);
    let reports = replay(alone("task-state"), whole_system(), rounds);
    assert_eq!(format!("{reports:?}").matches("anything else leaves them out").count(), 1);
    let (partial, exact) = (rows(&reports), run("task-state", &whole, end, None));
    for state in ["R", "S"] {
        assert!(partial.stays(state).sum("calls") < exact.stays(state).sum("calls") / 4);
        assert!(partial.stays(state).sum("max_ns") <= exact.stays(state).sum("max_ns"));
    }
}
