//! Stays that are counted in the kernel, against those that the stream of events gives.

use std::collections::BTreeMap;
use std::sync::mpsc::{Sender, channel};

use prof_core::Pid;
use prof_core::counting::Policy;
use prof_profilers as _;
use prof_session::{Config, LiveSource, Session, Sink, Start};
use prof_sources::Scope;
use prof_tests::replay::{device, rows};
use prof_tests::system::allowed_cpus;
use prof_tests::{Rows, number};
use rustix::process::Signal;

use crate::harness::{Live, MILLISECOND, WORKLOAD, assert_near, gated, is_in_a_gap};
use crate::kernel::is_too_old_for;

const COUNTING: &str = "counting in the kernel";

pub(crate) struct Starter(pub(crate) Sender<()>);

impl Sink for Starter {
    fn start(&mut self, _: &mut Start) -> anyhow::Result<()> {
        Ok(self.0.send(())?)
    }
}

fn take_turn() -> Option<Live> {
    Live::take_turn("bpf").filter(|_| !is_too_old_for("counting in the kernel"))
}

/// The rows of a root that counts, those of one that streams, and whether the kernel hid a switch.
/// They share one run, so both go by the same readings of the clock.
fn side_by_side(roots: [&str; 2], workload: &str, cpu: Option<usize>) -> (Rows, Rows, bool) {
    let workload = gated(workload);
    let scope = Scope::attached(vec![Pid(workload.process.pid())], Vec::new(), true);
    let mut config = Config::new(LiveSource::attach(scope));
    (config.counting, config.verbose) = (Policy::Always, true);
    config.cpus = cpu.map(|cpu| cpu.to_string().parse().unwrap());
    let (mut reports, (starter, started)) = (Vec::new(), channel());
    let mut session = Session::open(config).unwrap();
    roots.iter().for_each(|root| session.add_root(root, device(root)));
    session.add_sink(&mut reports);
    session.add_sink(Starter(starter));
    let load = std::thread::spawn(move || started.recv().map(|()| workload.run_to_exit()));
    let counters = session.run().unwrap().counters;
    load.join().unwrap().unwrap();

    assert!(format!("{reports:?}").contains(COUNTING));
    let is_heading = |report: &_| matches!(report, prof_core::report::Report::Heading(..));
    let (first, second) = reports.split_at(reports.iter().rposition(is_heading).unwrap());
    (rows(first), rows(second), counters.gaps > 0)
}

/// By the value of a field: the count, total, minimum and maximum.
fn figures(rows: &Rows, field: &str) -> BTreeMap<String, [u64; 4]> {
    let mut all = BTreeMap::new();
    for row in &rows.0 {
        let [calls, total, min, max] =
            all.entry(row[field].to_string()).or_insert([0, 0, u64::MAX, 0]);
        (*calls, *total) = (*calls + number(&row["calls"]), *total + number(&row["total_ns"]));
        (*min, *max) = (number(&row["min_ns"]).min(*min), number(&row["max_ns"]).max(*max));
    }
    all
}

const WORKLOADS: [&str; 4] = ["handoff 2000", "children 100", "spinners 60", "signalled 50"];

#[test]
fn counts_totals_and_extremes_are_exactly_those_of_the_stream() {
    let Some(_live) = take_turn() else { return };
    let mut compared = 0;
    // In `exec` two threads swap ids, so only the sum of the two is exact.
    let others = [("exec-from-thread", None), ("cycle 10", Some(allowed_cpus()[1]))];
    for (workload, cpu) in WORKLOADS.map(|one| (one, None)).into_iter().chain(others) {
        for (profiler, row_type, field) in
            [("task-state", "state", "state"), ("rundelay", "pair", "from")]
        {
            let roots = [profiler, &format!("{profiler} --perins")];
            let (counted, streamed, has_gap) = side_by_side(roots, workload, cpu);
            let counted = figures(&counted.of(row_type), field);
            assert!(!counted.is_empty());
            // The stream can learn of a hidden switch sooner, from a stranger's exit.
            if !has_gap {
                assert_eq!(
                    counted,
                    figures(&streamed.of(row_type), field),
                    "{profiler}, {workload}"
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 0);
}

#[test]
fn each_threads_times_are_exactly_those_of_the_stream() {
    let Some(_live) = take_turn() else { return };
    for (profiler, row_type) in [("microstate --perins", "microstate"), ("oncpu", "oncpu")] {
        let mut compared = 0;
        for workload in WORKLOADS {
            let roots = [profiler, &format!("{profiler} --filter *")];
            let (counted, streamed, has_gap) = side_by_side(roots, workload, None);
            // After a hidden switch, a census tells the stream some of what the thread did.
            if !has_gap {
                assert_eq!(counted.of(row_type), streamed.of(row_type), "{profiler}, {workload}");
                compared += counted.of(row_type).0.len();
            }
        }
        assert!(compared > 0);
    }
}

#[test]
fn the_split_of_a_long_run_goes_to_its_own_windows() {
    let Some(live) = take_turn() else { return };
    let command = "exec timeout 0.9 dd if=/dev/zero of=/dev/null bs=16M";
    let output = live.run("microstate --extra -i 200ms", &format!("({command}) || true"));
    let rows = output.rows();
    for whole in &rows.of("microstate").with("comm", "dd").0[1..4] {
        let time = |state: &str| whole["states"][state].as_u64().unwrap_or(0);
        assert!(time("system") >= 5 * time("user") && time("running") == 0, "{rows:?}");
        assert!(time("system") > 0 || is_in_a_gap(&rows, whole), "{rows:?}");
    }
}

#[test]
fn quantiles_are_within_two_percent() {
    let Some(_live) = take_turn() else { return };
    let (counted, streamed, _) =
        side_by_side(["task-state", "task-state --filter *"], "sleep 100 1", None);
    for (state, field) in ["R", "RD", "S"]
        .into_iter()
        .flat_map(|state| ["p50_ns", "p99_ns"].map(|field| (state, field)))
    {
        let exact = streamed.stays(state).sum(field);
        assert_near(counted.stays(state).sum(field), exact, exact / 50);
    }
}

#[test]
fn prof_counts_only_when_totals_are_enough_and_says_so() {
    let Some(live) = take_turn() else { return };
    let counted = [
        "task-state",
        "task-state --prometheus 0",
        "task-state -D -i 1s",
        "rundelay",
        // Only x86 has a tracepoint for the tick, which sums up a long run.
        if cfg!(target_arch = "x86_64") {
            "microstate --perins --extra"
        } else {
            "microstate --perins"
        },
        "oncpu",
    ];
    let streamed =
        ["task-state --perins", "task-state -m 64", "task-state -i 50ms", "rundelay --than 1s"];
    for line in counted.into_iter().chain(streamed) {
        let stderr = live.run(&format!("{line} -v"), "true").stderr;
        assert_eq!(stderr.contains(COUNTING), counted.contains(&line), "{line}: {stderr}");
    }
}

#[test]
fn a_storm_loses_nothing_while_prof_is_stopped() {
    let Some(live) = take_turn() else { return };
    let mut storm = gated(&format!("storm {} 100 3000", allowed_cpus()[0]));
    let prof = live.watch(&format!("-p {}", storm.process.pid()));
    prof.process.stop();
    storm.release();
    storm.done();
    prof.process.signal(Signal::CONT);
    drop(storm);
    let rows = prof.wait().rows();
    assert_eq!(rows.of("lost"), rows.of("lost").with("cause", "unreported"));
    assert!(rows.stays("R").sum("calls") + rows.of("lost").sum("events") >= 300_000, "{rows:?}");
}

#[test]
fn a_long_wait_is_shared_out_among_the_windows_that_it_spans() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let command = format!("exec {WORKLOAD} sleep 1 700");
    let windows = live.run("microstate -i 200ms", &command).rows().of("microstate");
    for whole in &windows.0[1..3] {
        assert_eq!(
            whole["states"],
            serde_json::json!({ "timer": 200 * MILLISECOND }),
            "{windows:?}"
        );
    }
    let rows = live.run("task-state -i 200ms", &command).rows();
    let ages = rows.of("open").with("state", "S").with("at_least", false).column("duration_ns");
    assert_eq!(number(&ages[2]) - number(&ages[1]), 200 * MILLISECOND, "{rows:?}");
    assert_eq!(
        rows.stays("S").0.last().map(|last| number(&last["max_ns"]) >= 700 * MILLISECOND),
        Some(true)
    );
}
