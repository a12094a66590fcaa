//! Plugins on the real kernel.

use prof_tests::Rows;
use prof_tests::plugins::{built, compile};
use tempfile::TempDir;

use crate::harness::{Live, WORKLOAD, assert_count, unfinished};
use crate::manual::{PLUGIN_TUTORIALS, Page};

#[test]
fn wakers_names_the_other_end_of_a_handoff() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let line = format!("wakers --plugin {}", built("libprof_wakers.so").display());
    let rows = live.run(&line, &format!("{WORKLOAD} storm 0 1 1000 >/dev/null")).rows();
    let pairs = rows.of("wakes").0;
    assert_eq!([&pairs[0]["waker"]["kind"], &pairs[0]["waker"]["comm"]], ["task", "storm"]);
    assert_ne!(pairs[0]["waker"]["tid"], pairs[0]["tid"]);
    let rows = live.run(&line, &format!("exec {WORKLOAD} sleep 10 5")).rows();
    let by_timer = rows.of("wakes").with("waker", serde_json::json!({ "kind": "timer" }));
    assert_count(&rows, by_timer.sum("calls"), unfinished(&rows, "S"), 10..=10);
}

#[test]
fn migrations_counts_a_threads_moves() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let folder = TempDir::new().unwrap();
    let plugin = folder.path().join("migrations.so");
    compile("plugins/migrations/migrations.c", "", &plugin);
    let line = format!("migrations --plugin {}", plugin.display());
    let rows = live.run(&line, &format!("exec {WORKLOAD} cycle 20")).rows();
    // It goes by switch-ins, and one that the kernel hides takes a move there and the move back.
    let hidden = 2 * rows.of("lost").with("cause", "unreported").sum("events");
    let moves = rows.of("migrations").sum("migrations");
    assert!(moves + hidden >= 19 && moves <= 23, "{rows:?}");
}

#[test]
fn a_panic_leaves_the_rest_to_finish_and_fails_the_run() {
    let Some(live) = Live::take_turn("plugin") else { return };
    let line = "trace -e 'task-state/-S --than 4ms/,relay/--panic-in sample --after 1/'";
    let run = live.run(line, &format!("exec {WORKLOAD} sleep 5 5"));
    assert_eq!(run.status, Some(1));
    assert!(run.stderr.contains("relay failed and was closed: it panicked"), "{}", run.stderr);
    let rows = Rows::parse(&run.stdout);
    assert_eq!(rows.with("name", "relay:stay").0.len(), 1);
    assert_count(
        &rows,
        rows.with("name", "task-state:stay").0.len() as u64,
        unfinished(&rows, "S"),
        5..=5,
    );
}

/// Both tutorials build `prof naps`, and run it on two sleeps.
fn check_tutorial(page: &str) -> String {
    let output = Page::read(page).run();
    assert!(output.contains("naps 0.1.0 (ABI 1.1)"), "{output}");
    let row = output.lines().find(|line| line.starts_with("sleep ")).expect(&output);
    assert_eq!(row.split_whitespace().nth(1), Some("2"), "{output}");
    output
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn the_tutorial_works_outside_the_workspace() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let output = check_tutorial(PLUGIN_TUTORIALS[0]);
    assert!(output.contains("1 passed"), "{output}");
}

#[test]
fn the_tutorial_works_in_c() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    check_tutorial(PLUGIN_TUTORIALS[1]);
}
