//! A device for each forked child.

use prof_core::source::Membership;
use prof_core::{Graph, Nanos, Plan, State};
use prof_tests::replay::{Script, alone, replay, rows, sighting, whole_system};

use crate::probe::{Log, Probe};

/// Process 10 forks 20, which starts thread 21 and forks 30. Each is woken once, and 20 exits.
fn family(membership: Membership) -> Script {
    let mut script = Script::default();
    script.listed(sighting(10, 10, "parent"), Some(membership), State::Sleeping);
    script.at(10).born(20, 20, "child", 10).at(11).born(21, 20, "thread", 20).at(12).born(
        30,
        30,
        "grandchild",
        20,
    );
    script.at(20).wakeup(10).at(21).wakeup(20).at(22).wakeup(30).at(23).wakeup(21);
    script.at(30).runs(20).at(40).switch(20, State::Dead, 21).at(50).leaves(21, State::Dead);
    script
}

#[test]
fn each_child_gets_a_clone_that_lives_as_long_as_it_does() {
    let log = Log::default();
    let mut plan = Plan::default();
    plan.interval = Some(Nanos(45));
    let round = family(Membership::Family).at(60).gap(61, 1).round(80);
    replay(Probe { clones: true, ..log.probe("p") }.alone(), plan, [round]);
    assert_eq!(log.of("p")[3..5], ["sample [20 thread:wakeup 10]", "interval 0..45"]);
    assert_eq!(
        log.of("p/20"),
        [
            "enabled 10",
            "sample [21 thread:wakeup 20] [23 thread:wakeup 21]",
            "interval 10..45",
            "interval 45..50",
            "deinit"
        ]
    );
    assert_eq!(
        log.of("p/20/30"),
        [
            "enabled 12",
            "sample [22 thread:wakeup 30]",
            "interval 12..45",
            "lost Overflow 1 from 60",
            "interval 45..80",
            "deinit"
        ]
    );
}

#[test]
fn without_clones_the_scope_decides_who_is_seen() {
    for (membership, expected) in
        [(Membership::Family, 4), (Membership::Process, 1), (Membership::Outside, 0)]
    {
        let log = Log::default();
        replay(log.probe("p").alone(), Plan::default(), [family(membership).round(80)]);
        assert_eq!(
            log.lines().concat().matches("thread:wakeup").count(),
            expected,
            "{membership:?}"
        );
    }
}

#[test]
fn clones_forward_to_their_parents_target_in_one_order() {
    let (log, mut graph) = (Log::default(), Graph::default());
    let source = Probe { clones: true, echoes: true, ..log.probe("p") }.add_to(&mut graph, &[]);
    Probe { wants: vec![], ..log.probe("target") }.add_to(&mut graph, &[source]);
    replay(graph, Plan::default(), [family(Membership::Family).round(80)]);
    assert_eq!(
        log.of("target")[3],
        "sample [20 p:echo 10 seen=1] [21 p:echo 20 seen=1] [22 p:echo 30 seen=1] [23 p:echo 21 seen=2]"
    );
}

#[test]
fn a_clone_that_closes_early_gives_its_threads_to_nobody() {
    let log = Log::default();
    let probe = Probe { clones: true, closes_at: Some("enabled 10"), ..log.probe("p") };
    replay(probe.alone(), Plan::default(), [family(Membership::Family).round(80)]);
    assert_eq!(log.of("p/20"), ["enabled 10", "interval 10..10", "deinit"]);
    assert!(!log.lines().concat().contains("thread:wakeup 21"));
}

#[test]
fn task_state_shares_its_statistics_with_children_unless_told_not_to() {
    let running = |command_line| {
        let round =
            family(Membership::Family).at(55).runs(30).at(58).leaves(30, State::Sleeping).round(80);
        rows(&replay(alone(command_line), whole_system(), [round])).stays("R")
    };
    assert_eq!(running("task-state").column("total_ns"), [23]);
    let own = running("task-state --per-process");
    assert_eq!(own.column("total_ns"), [20, 3]);
    assert_eq!(own.column("comm"), ["child", "grandchild"]);
    assert_eq!(own.column("end_ns"), [50, 80]);
}
