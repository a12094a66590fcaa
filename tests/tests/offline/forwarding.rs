//! Devices that feed others.

use prof_core::{Graph, State, sched};
use prof_tests::replay::{Script, device, replay, rows, started, whole_system};

use crate::probe::{Log, Probe};

#[test]
fn events_and_gaps_pass_down_a_chain_three_deep() {
    let (log, mut graph) = (Log::default(), Graph::default());
    let first = Probe { echoes: true, ..log.probe("first") }.add_to(&mut graph, &[]);
    let second =
        Probe { echoes: true, wants: vec![], ..log.probe("second") }.add_to(&mut graph, &[first]);
    Probe { wants: vec![], ..log.probe("third") }.add_to(&mut graph, &[second]);
    let mut script = Script::default();
    script.born(7, 7, "seven", 1).at(10).wakeup(7).at(20).gap(25, 2).at(30).wakeup(7);
    replay(graph, whole_system(), [script.round(50)]);
    assert_eq!(
        log.of("third")[3..],
        [
            "sample [10 second:echo 7 seen=1]",
            "lost Overflow 2 from 20",
            "sample [30 second:echo 7 seen=2]",
            "interval 0..50",
            "deinit"
        ]
    );
    let closings: Vec<_> =
        log.lines().into_iter().filter(|line| line.ends_with("deinit")).collect();
    assert_eq!(closings, ["first deinit", "second deinit", "third deinit"]);
}

#[test]
fn stays_reach_every_consumer_in_order_with_its_own_events() {
    let (log, mut graph) = (Log::default(), Graph::default());
    let source = graph.add("task-state", device("task-state"), &[]);
    for name in ["one", "two"] {
        Probe { wants: vec![sched::WAKEUP, sched::LEAVE], ..log.probe(name) }
            .add_to(&mut graph, &[source]);
    }
    let mut script = Script::default();
    script.born(7, 7, "seven", 1).wakeup(7).at(10).runs(7).at(15).leaves(7, State::Sleeping);
    script.at(55).wakeup(7).at(56).runs(7).at(60).leaves(7, State::Dead);
    replay(graph, whole_system(), [script.round(100)]);
    let expected = "sample [0 thread:wakeup 7] \
        [10 task-state:stay 7 state=RD start=0 duration=10 next_state=R reason=none] \
        [15 task-state:stay 7 state=R start=10 duration=5 next_state=S reason=none] \
        [55 thread:wakeup 7] \
        [55 task-state:stay 7 state=S start=15 duration=40 next_state=RD reason=none] \
        [56 task-state:stay 7 state=RD start=55 duration=1 next_state=R reason=none] \
        [60 task-state:stay 7 state=R start=56 duration=4 next_state=X reason=none] \
        [60 thread:leave 7 exited=1]";
    assert_eq!([&log.of("one")[3], &log.of("two")[3]], [expected; 2]);
}

#[test]
fn a_failed_source_is_closed_alone_and_its_consumers_get_a_gap() {
    let (log, mut graph) = (Log::default(), Graph::default());
    let source = Probe { echoes: true, fails_at: Some("sample"), ..log.probe("source") }
        .add_to(&mut graph, &[]);
    Probe { wants: vec![], ..log.probe("consumer") }.add_to(&mut graph, &[source]);
    log.probe("bystander").add_to(&mut graph, &[]);
    let mut engine = started(graph, whole_system());
    let mut script = Script::default();
    engine.feed(&mut script.born(7, 7, "seven", 1).at(10).wakeup(7).round(20));
    engine.feed(&mut script.at(30).wakeup(7).round(40));
    engine.finish();
    assert_eq!(
        log.of("consumer")[3..],
        ["sample [10 source:echo 7 seen=1]", "lost Failure 0 from 20", "interval 0..40", "deinit"]
    );
    assert_eq!(
        log.of("bystander")[3..5],
        ["sample [10 thread:wakeup 7]", "sample [30 thread:wakeup 7]"]
    );
    assert_eq!(engine.counters().failures, 1);
    assert_eq!(
        rows(engine.output()).of("note").only()["text"],
        "source failed and was closed: planted"
    );
}
