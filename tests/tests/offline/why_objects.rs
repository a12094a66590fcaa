//! `why` on scripts that say what each wait is on: locks, sockets, loops and other processes.

use prof_core::object::{ObjectKind, Role, Sent, WaitObject};
use prof_core::report::Report;
use prof_core::sched::Reason;
use prof_core::source::{Membership, Origin, RecordData, TaskKey, TracedEvents};
use prof_core::stack::Moment;
use prof_core::{Nanos, Plan, State};
use prof_tests::replay::{Script, alone, replay, sighting, started};
use prof_tests::{Rows, number};
use serde_json::json;

use super::why::{MS, answer, block, causes, running, wake};

fn event(script: &mut Script, origin: Origin, tid: u32, bytes: Vec<u8>) {
    let wanted = started(alone("why"), Plan::default()).needs().subscriptions;
    let kind = wanted.iter().find(|one| one.origin == origin).unwrap().kind;
    let events = vec![(TaskKey(tid), 0..bytes.len())];
    let shared = TracedEvents { bytes, events, by_visible_tid: false };
    script.on(tid as u16).record(RecordData::Traced(kind, 0, shared.into()));
}

pub(super) fn describe(script: &mut Script, millis: u64, tid: u32, fields: WaitObject, name: &str) {
    let mut bytes = Vec::new();
    fields.write(name, "", &mut bytes);
    event(script.at(millis * MS), WaitObject::origin(), tid, bytes);
}

pub(super) fn object(kind: ObjectKind, role: Role) -> WaitObject {
    WaitObject { id: 1, kind, role, ..WaitObject::default() }
}

pub(super) fn hand_over(script: &mut Script, millis: u64, tid: u32, waker: u32) {
    describe(script, millis, tid, object(ObjectKind::Futex, Role::Held), "cache");
    wake(script, millis, tid, waker, "pthread_mutex_lock serve");
}

pub(super) fn nap(script: &mut Script, millis: [u64; 2], tid: u32, stack: &str) {
    block(script, millis[0], tid, Reason::Timer);
    wake(script, millis[1], tid, 0, stack);
}

fn text(script: &mut Script, line: &str, end_millis: u64) -> String {
    lines(&replay(alone(line), Plan::default(), [script.round(end_millis * MS)]))
}

/// The fields of the lines of text.
pub(super) fn lines(reports: &[Report]) -> String {
    let lines = reports.iter().filter_map(|report| match report {
        Report::Row(row) if !row.in_json() => Some(json!(row.fields()).to_string()),
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn verdicts(rows: &Rows, comm: &str) -> Vec<String> {
    let all = rows.of("cause").with("comm", comm).column("verdict");
    let mut all: Vec<_> = all.iter().map(|verdict| verdict.as_str().unwrap().to_owned()).collect();
    all.dedup();
    all
}

#[test]
fn a_wait_is_split_among_the_holders_and_a_nap_without_the_lock_is_not_blamed() {
    let mut script = running("victim other slow barger");
    block(&mut script, 9, 2, Reason::Futex);
    block(&mut script, 10, 1, Reason::Futex);
    nap(&mut script, [5, 89], 3, "nap_with_lock");
    nap(&mut script, [5, 89], 4, "nap_without_lock");
    hand_over(&mut script, 90, 2, 3);
    hand_over(&mut script, 95, 1, 4);
    let rows = answer(&mut script, "why --filter victim", 200);
    assert_eq!(
        causes(&rows, false),
        [
            "79 victim:futex slow:timer > timer",
            "5 victim:futex barger:running > running",
            "1 victim:futex slow:running > running"
        ]
    );
    let first = &rows.of("cause").0[0];
    assert_eq!(first["chain"][0]["object"], json!({ "kind": "lock", "name": "cache" }));
    assert_eq!([&first["max_ns"], &first["max_start_ns"]], [79 * MS, 10 * MS]);
}

#[test]
fn a_long_queue_is_one_step_whether_or_not_its_threads_share_an_address() {
    const THREADS: u32 = 300;
    for has_address in [true, false] {
        let mut script = running(&("holder".to_owned() + &" waiter".repeat(THREADS as usize)));
        nap(&mut script, [1, 999], 1, "slow");
        for tid in 2..THREADS + 2 {
            block(&mut script, 2, tid, Reason::Futex);
            let turn = if has_address {
                hand_over
            } else {
                |script: &mut Script, millis, tid, waker| {
                    wake(script, millis, tid, waker, "mutex_lock")
                }
            };
            turn(&mut script, 998 + u64::from(tid), tid, tid - 1);
        }
        let rows = answer(&mut script, "why --filter waiter", 2_000).of("cause");
        let threads = u64::from(THREADS);
        assert_eq!(rows.column("root"), ["timer", "running", "running"], "{has_address}");
        assert_eq!(
            rows.column("total_ns"),
            [997 * threads * MS, threads * (threads - 1) / 2 * MS, threads * MS]
        );
    }
}

#[test]
fn a_writer_that_waits_for_readers_blames_none_of_them() {
    let mut script = running("writer reader");
    block(&mut script, 10, 1, Reason::Futex);
    nap(&mut script, [5, 80], 2, "nap_without_lock");
    describe(
        &mut script,
        90,
        1,
        WaitObject { value: 2, ..object(ObjectKind::Futex, Role::None) },
        "table",
    );
    wake(&mut script, 90, 1, 2, "pthread_rwlock_wrlock update");
    assert_eq!(causes(&answer(&mut script, "why", 100), false), ["80 writer:futex > readers"]);
}

/// Threads 1 and 2 block on locks, which are then seen to have these owners.
pub(super) fn stuck(owners: [u32; 2], can_give_up: bool) -> Script {
    let mut script = running("left right holder");
    block(&mut script, 5, 3, Reason::Timer);
    for (tid, owner) in [1, 2].into_iter().zip(owners) {
        block(&mut script, 10, tid, Reason::Futex);
        let (owner, id) = (sighting(owner, owner, "").thread, tid.into());
        let held = object(ObjectKind::Futex, Role::Held);
        let fields = WaitObject { id, owner, is_open: true, can_give_up, ..held };
        describe(&mut script, 300, tid, fields, &format!("lock{tid}"));
    }
    script
}

#[test]
fn only_a_whole_cycle_is_a_deadlock() {
    let rows = answer(&mut stuck([2, 1], false), "why", 500).of("deadlock");
    let member = |index: usize| {
        let member = &rows.only()["cycle"][index];
        format!("{} {}", member["comm"], member["object"]["name"])
    };
    assert_eq!([member(0), member(1)], [r#""left" "lock1""#, r#""right" "lock2""#]);
    assert!(
        text(&mut stuck([2, 1], false), "why", 500)
            .starts_with(r#"{"remark":"Deadlock: left[1] and right[2]"#)
    );

    for (owners, can_give_up) in [([3, 3], false), ([2, 3], false), ([2, 1], true)] {
        assert!(
            !text(&mut stuck(owners, can_give_up), "why", 500).to_lowercase().contains("deadlock")
        );
    }
    assert_eq!(
        causes(&answer(&mut stuck([3, 3], false), "why --filter left", 500), false),
        ["490 left:futex holder:timer > timer"]
    );
}

#[test]
fn a_socket_says_who_waits_for_whom() {
    let mut script = running("client server");
    nap(&mut script, [5, 40], 1, "think");
    block(&mut script, 1, 2, Reason::Poll);
    describe(&mut script, 41, 2, object(ObjectKind::Socket, Role::Request), "a → b");
    wake(&mut script, 41, 2, 1, "epoll_wait");
    block(&mut script, 41, 1, Reason::Net);
    describe(&mut script, 60, 1, object(ObjectKind::Socket, Role::Reply), "a → b");
    wake(&mut script, 60, 1, 2, "recv");
    let rows = answer(&mut script, "why", 100);
    assert_eq!(causes(&rows, false), ["19 client:net server:running > running"]);
    assert_eq!(verdicts(&rows, "server"), ["idle"]);
}

#[test]
fn an_event_loops_wait_for_a_reply_counts_from_the_request() {
    let mut script = running("proxy backend");
    nap(&mut script, [10, 89], 2, "query");
    block(&mut script, 85, 1, Reason::Poll);
    let fields = WaitObject { asked_at: Nanos(10 * MS), ..object(ObjectKind::Socket, Role::Reply) };
    describe(&mut script, 90, 1, fields, "a → b");
    wake(&mut script, 90, 1, 2, "epoll_wait");
    assert_eq!(
        causes(&answer(&mut script, "why", 100), false),
        ["79 proxy:poll backend:timer > timer", "1 proxy:poll backend:running > running"]
    );
}

#[test]
fn a_sleep_in_the_middle_of_a_request_is_blocked() {
    for (in_request, verdict) in [(true, "blocked"), (false, "idle")] {
        let mut script = running("handler");
        block(&mut script, 10, 1, Reason::Timer);
        describe(&mut script, 90, 1, WaitObject { in_request, ..WaitObject::default() }, "");
        wake(&mut script, 90, 1, 0, "nanosleep");
        assert_eq!(verdicts(&answer(&mut script, "why", 100), "handler"), [verdict]);
    }
}

#[test]
fn a_followed_thread_is_in_chains_but_is_no_victim_and_in_no_other_report() {
    let script = || {
        let mut script = running("victim outsider");
        script.at(MS).record(RecordData::Followed(TaskKey(2)));
        block(&mut script, 5, 2, Reason::Disk);
        block(&mut script, 10, 1, Reason::Pipe);
        wake(&mut script, 30, 2, 0, "fsync");
        wake(&mut script, 35, 1, 2, "read");
        script
    };
    assert_eq!(
        causes(&answer(&mut script(), "why", 50), false),
        ["20 victim:pipe outsider:disk > disk", "5 victim:pipe outsider:running > running"]
    );
    assert_eq!(
        causes(&answer(&mut script(), "why --follow none", 50), false),
        ["25 victim:pipe outsider:unknown > outside"]
    );
    let both = answer(&mut script(), "trace -e why,task-state/--wakers/", 50);
    assert_eq!(both.of("event").with("tid", 2).0.len(), 0);
}

#[test]
fn the_time_before_a_thread_was_followed_comes_from_its_switches() {
    let mut script = running("victim outsider");
    block(&mut script, 5, 2, Reason::Timer);
    block(&mut script, 10, 1, Reason::Lock);
    script.at(80 * MS).on(2).runs(2);
    script.at(90 * MS).record(RecordData::Followed(TaskKey(2)));
    wake(&mut script, 91, 1, 2, "flock");
    assert_eq!(
        causes(&answer(&mut script, "why", 200), false),
        ["70 victim:lock outsider:timer > timer", "11 victim:lock outsider:running > running"]
    );
}

#[test]
fn a_followed_thread_that_never_leaves_its_cpu_is_running() {
    for stops in [false, true] {
        let mut script = running("victim outsider");
        script.at(MS).record(RecordData::Followed(TaskKey(2)));
        for start in [2, 10, 18] {
            block(&mut script, start, 1, Reason::Pipe);
            wake(&mut script, start + 7, 1, 2, "read");
        }
        let mut expected = vec!["21 victim:pipe outsider:running > running"];
        if stops {
            block(&mut script, 26, 1, Reason::Pipe);
            block(&mut script, 30, 2, Reason::Disk);
            wake(&mut script, 35, 2, 0, "fsync");
            wake(&mut script, 36, 1, 2, "read");
            expected = vec![
                "26 victim:pipe outsider:running > running",
                "5 victim:pipe outsider:disk > disk",
            ];
        }
        assert_eq!(causes(&answer(&mut script, "why", 50), false), expected);
    }
}

#[test]
fn whoever_kills_a_locks_waiter_did_not_hold_it_up() {
    let mut script = running("victim main");
    block(&mut script, 5, 2, Reason::Timer);
    block(&mut script, 10, 1, Reason::Futex);
    wake(&mut script, 50, 2, 0, "sleep");
    let killed = WaitObject { is_killed: true, ..object(ObjectKind::Futex, Role::Held) };
    describe(&mut script, 51, 1, killed, "cache");
    wake(&mut script, 51, 1, 2, "pthread_mutex_lock serve");
    let all = causes(&answer(&mut script, "why", 60), false);
    assert!(all.contains(&"41 victim:futex > unknown".into()), "{all:?}");
}

/// A thread polls ten times, and then is away for 100 ms, in which `meanwhile` happens.
fn event_loop(meanwhile: impl Fn(&mut Script)) -> Vec<String> {
    let mut script = running("loop");
    let poll = |script: &mut Script, start| {
        block(script, start, 1, Reason::Poll);
        describe(script, start + 9, 1, WaitObject { poller: 7, ..WaitObject::default() }, "");
        wake(script, start + 9, 1, 0, "epoll_wait");
    };
    (1..=10).for_each(|turn| poll(&mut script, 10 * turn));
    meanwhile(&mut script);
    poll(&mut script, 209);
    causes(&answer(&mut script, "why", 220), false)
}

#[test]
fn whatever_keeps_a_loop_from_its_poll_is_a_cause_unless_it_keeps_sending() {
    assert_eq!(
        event_loop(|script| nap(script, [110, 208], 1, "nanosleep handler")),
        ["98 loop:timer > timer"]
    );
    assert_eq!(event_loop(|_| {}), ["100 loop:running > running"]);
    let busy = |script: &mut Script| {
        (110..209)
            .step_by(5)
            .for_each(|millis| event(script.at(millis * MS), Sent::origin(), 1, vec![1]))
    };
    assert_eq!(event_loop(busy), [""; 0]);
}

#[test]
fn a_pause_is_one_cause_led_by_the_thread_that_asked() {
    let mut script = running("asker");
    for (tid, name) in [(2, "mutator"), (3, "coordinator")] {
        script.on(tid as u16).born(tid, 1, name, 1).wakeup(tid).runs(tid);
    }
    block(&mut script, 10, 1, Reason::Futex);
    block(&mut script, 10, 2, Reason::Futex);
    nap(&mut script, [40, 80], 3, "nanosleep");
    wake(&mut script, 90, 1, 3, "pthread_cond_wait VMThread::execute allocate");
    wake(&mut script, 90, 2, 3, "syscall SafepointSynchronize::block");
    let text = text(&mut script, "why", 100);
    let culprits: Vec<_> = text.lines().filter(|line| line.contains("of the time")).collect();
    assert!(
        culprits.len() == 1
            && culprits[0].contains("asker[1] asked for stop-the-world pauses")
            && culprits[0].contains(&format!(":{}", 80 * MS)),
        "{text}"
    );
}

#[test]
fn ten_threads_that_may_be_idle_count_their_waker_once() {
    let mut script = running(&("busy victim holder".to_owned() + &" pool".repeat(10)));
    for tid in 4..14 {
        block(&mut script, 10, tid, Reason::Futex);
        wake(&mut script, 110, tid, 1, "pthread_cond_wait");
    }
    nap(&mut script, [5, 59], 3, "slow");
    block(&mut script, 10, 2, Reason::Futex);
    hand_over(&mut script, 60, 2, 3);
    let text = text(&mut script, "why", 120);
    let culprits: Vec<_> = text.lines().filter(|line| line.contains("of the time")).collect();
    assert!(culprits.len() == 2 && culprits[0].contains("holder[3] slept"), "{text}");
    assert!(
        culprits[1].contains("busy[1] ran") && culprits[1].contains(&format!(":{}", 100 * MS)),
        "{text}"
    );
}

#[test]
fn than_keeps_only_the_stall() {
    let script = || {
        let mut script = running("victim holder");
        for turn in 0..20 {
            block(&mut script, 10 * turn + 1, 1, Reason::Futex);
            hand_over(&mut script, 10 * turn + 4, 1, 2);
        }
        block(&mut script, 300, 1, Reason::Futex);
        script.at(350 * MS).on(2).stack(2, Moment::Sampled, "rehash");
        script.at(360 * MS).stack(2, Moment::Sampled, "rehash");
        hand_over(&mut script, 400, 1, 2);
        script.on(1).leaves(1, State::Dead);
        script
    };
    let all = answer(&mut script(), "why", 500).of("cause");
    assert_eq!(all.column("total_ns"), [100 * MS, 60 * MS]);
    assert_eq!(all.0[0]["chain"][1]["stack"], json!(["rehash"]));
    let long = answer(&mut script(), "why --than 50ms", 500).of("cause");
    assert_eq!(number(&long.only()["max_start_ns"]), 300 * MS);
}

#[test]
fn data_that_was_on_its_way_is_the_networks_time() {
    let mut script = running("client server");
    block(&mut script, 1, 2, Reason::Poll);
    block(&mut script, 10, 1, Reason::Net);
    describe(&mut script, 210, 2, object(ObjectKind::Socket, Role::Request), "served");
    wake(&mut script, 210, 2, 1, "epoll_wait");
    block(&mut script, 215, 2, Reason::Poll);
    describe(&mut script, 255, 1, object(ObjectKind::Socket, Role::Reply), "asked");
    wake(&mut script, 255, 1, 2, "recv");
    assert_eq!(
        causes(&answer(&mut script, "why --filter client", 300), false),
        ["240 client:net > net", "5 client:net server:running > running"]
    );
}

#[test]
fn a_lock_that_is_tried_again_until_the_end_has_not_timed_out() {
    let mut script = running("waiter");
    for attempt in 0..3 {
        block(&mut script, 10 + 200 * attempt, 1, Reason::Futex);
        wake(&mut script, 210 + 200 * attempt, 1, 0, "pthread_cond_timedwait ObjectMonitor::enter");
    }
    block(&mut script, 610, 1, Reason::Futex);
    assert_eq!(causes(&answer(&mut script, "why", 650), false), ["600 waiter:futex > open"]);
}

#[test]
fn a_timer_is_blamed_for_a_held_lock_only_if_the_holder_was_waiting_for_it() {
    let roots = |first_stack: &str, in_request: bool| {
        let mut script = running("waiter session client");
        nap(&mut script, [5, 89], 3, "think");
        block(&mut script, 9, 2, Reason::Poll);
        block(&mut script, 10, 1, Reason::Futex);
        describe(&mut script, 60, 2, WaitObject { in_request, ..WaitObject::default() }, "");
        wake(&mut script, 60, 2, 0, first_stack);
        block(&mut script, 61, 2, Reason::Poll);
        describe(&mut script, 90, 2, object(ObjectKind::Socket, Role::Request), "a → b");
        wake(&mut script, 90, 2, 3, "epoll_wait read_query");
        hand_over(&mut script, 95, 1, 2);
        causes(&answer(&mut script, "why --filter waiter", 200), false)
    };
    let of_client =
        |millis: u64| format!("{millis} waiter:futex session:poll client:timer > timer");
    assert_eq!(roots("epoll_wait read_query", false)[0], of_client(78));
    let both = ["50 waiter:futex session:poll > timer".to_owned(), of_client(28)];
    assert_eq!(roots("epoll_wait pause", false)[..2], both);
    assert_eq!(roots("epoll_wait read_query", true)[..2], both);
}

#[test]
fn a_stop_ends_a_chain() {
    let mut script = running("server shell");
    script.at(10 * MS).on(1).leaves(1, State::Stopped);
    nap(&mut script, [5, 109], 2, "nanosleep");
    wake(&mut script, 110, 1, 2, "serve");
    assert_eq!(
        answer(&mut script, "why --filter server", 200).of("cause").column("root"),
        ["stopped"]
    );
}

#[test]
fn a_process_is_waited_for_until_its_main_thread_exits_whichever_thread_is_last() {
    let mut script = running("shell app");
    script.on(3).listed(sighting(3, 2, "idler"), Some(Membership::Family), State::Running);
    script.runs(3);
    block(&mut script, 10, 1, Reason::Child);
    nap(&mut script, [5, 98], 3, "idle");
    script.at(99 * MS).on(2).switch(2, State::Dead, 0);
    wake(&mut script, 100, 1, 3, "wait4");
    script.at(100 * MS + 1).on(3).switch(3, State::Dead, 0);
    let causes = causes(&answer(&mut script, "why --filter shell", 200), true);
    assert_eq!(
        causes,
        ["89 shell:child app:running > running", "1 shell:child idler:running > running"]
    );
}
