//! Runs prof.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::RangeInclusive;
use std::process::Command;

use procfs::{CurrentSI, KernelStats};
pub(crate) use prof_tests::command::{Finished, Running, finish, is_installed, skip};
use prof_tests::plugins::built_ins_as_plugin;
use prof_tests::system::{Gated, allowed_cpus};
use prof_tests::{Rows, number};
use serde_json::Value;

use crate::kernel::is_real_time;

pub(crate) const PROF: &str = env!("CARGO_BIN_EXE_prof-under-test");
pub(crate) const WORKLOAD: &str = env!("CARGO_BIN_EXE_workload");
pub(crate) const MILLISECOND: u64 = 1_000_000;

/// A live test's turn, on one backend.
pub(crate) struct Live {
    pub(crate) backend: &'static str,
    /// The words that run prof.
    program: Vec<String>,
    _turn: File,
}

impl Live {
    pub(crate) fn take_turn(backend: &'static str) -> Option<Self> {
        if !rustix::process::geteuid().is_root() || allowed_cpus().len() < 2 {
            skip("live tests need root and two CPUs");
            return None;
        }
        let turn = File::open(WORKLOAD).unwrap();
        turn.lock().unwrap();
        if backend != "plugin" {
            return Some(Self { backend, program: vec![PROF.into()], _turn: turn });
        }
        let plugin = format!("--plugin={}", built_ins_as_plugin().display());
        let program = vec![env!("CARGO_BIN_EXE_prof-bare").into(), plugin];
        Some(Self { backend: "bpf", program, _turn: turn })
    }

    /// `prof task-state` on this backend, run by `wrapper` if there is one.
    pub(crate) fn command_under(&self, wrapper: &str, options: &str) -> Command {
        let mut words = wrapper.split_whitespace().chain(self.program.iter().map(String::as_str));
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .args(["task-state", "--backend", self.backend])
            .args(options.split_whitespace());
        command
    }

    /// Runs a profiler with JSON output on a command. The rows include what that prints.
    pub(crate) fn run(&self, profiler_and_options: &str, command: &str) -> Finished {
        let mut prof = Command::new(&self.program[0]);
        prof.args(&self.program[1..]).args(shlex::split(profiler_and_options).unwrap());
        finish(prof.args([
            "--backend",
            self.backend,
            "--format",
            "json",
            "--",
            "sh",
            "-c",
            command,
        ]))
    }

    /// Starts any profiler with JSON output, and waits until it is watching.
    pub(crate) fn start(&self, profiler_and_options: &str) -> Running {
        let mut prof = Command::new(&self.program[0]);
        prof.args(&self.program[1..]).args(shlex::split(profiler_and_options).unwrap());
        Running::watching(prof.args(["-v", "--backend", self.backend, "--format", "json"]))
    }

    pub(crate) fn command(&self, options: &str) -> Command {
        self.command_under("", options)
    }

    /// Launches a workload under prof. The rows include the workload's accounts.
    pub(crate) fn launch(&self, options: &str, workload: &str) -> Rows {
        let mut command = self.command(&format!("--format json {options} --"));
        finish(command.arg(WORKLOAD).args(workload.split_whitespace())).rows()
    }

    /// Starts prof with JSON output, and waits until it is watching.
    pub(crate) fn watch(&self, options: &str) -> Running {
        Running::watching(&mut self.command(&format!("-v --format json {options}")))
    }

    /// Runs a workload from start to exit with prof attached by `-p`. The rows include its accounts.
    pub(crate) fn attach(&self, options: &str, workload: &str) -> Rows {
        let workload = gated(workload);
        let prof = self.watch(&format!("{options} -p {}", workload.process.pid()));
        let accounts = workload.run_to_exit();
        Rows([prof.wait().rows().0, accounts.0].concat())
    }
}

/// Also gives the most time that a hypervisor can have taken meanwhile. The kernel leaves that out of a
/// thread's running time, and counts it in whole ticks.
pub(crate) fn with_stolen<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let so_far = || KernelStats::current().unwrap().total.steal_ms().unwrap_or(0) * MILLISECOND;
    let (before, result) = (so_far(), work());
    let stolen = so_far() - before;
    (result, if stolen > 0 { stolen + 10 * MILLISECOND } else { 0 })
}

pub(crate) fn gated(workload: &str) -> Gated {
    Gated::start(workload.split_whitespace())
}

/// How many stays in these states prof says that it could not count. Some kernels keep some tasks
/// from being traced, and with them the switch to a thread of ours. That also costs the run that follows.
pub(crate) fn unfinished(own: &Rows, states: &str) -> u64 {
    let is_lost =
        |row: &&Value| states.split(' ').any(|state| state == "R" || row["state"] == state);
    own.of("unfinished").0.iter().filter(is_lost).map(|row| number(&row["calls"])).sum()
}

/// Whether a gap of the run touches the time from a row's `start_ns` to its `end_ns`.
pub(crate) fn is_in_a_gap(run: &Rows, row: &Value) -> bool {
    let is_before = |a: &Value, b: &Value| number(&a["end_ns"]) < number(&b["start_ns"]);
    run.of("lost").0.iter().any(|gap| !is_before(gap, row) && !is_before(row, gap))
}

/// Checks a count, to which it adds the [`unfinished`] stays. Each of those needs a hidden switch to
/// explain it, where prof can tell, and no other loss is allowed.
#[track_caller]
pub(crate) fn assert_count(run: &Rows, counted: u64, cut: u64, expected: RangeInclusive<u64>) {
    let lost = run.of("lost");
    assert_eq!(lost, lost.with("cause", "unreported"));
    let sees_switch_ins = !run.stays("R").0.is_empty();
    // prof cannot tell that a switch was hidden if it has seen none before on that CPU.
    let hidden = lost.sum("events") + allowed_cpus().len() as u64;
    assert!(!sees_switch_ins || cut <= hidden, "{:?}", run.of("unfinished"));
    assert!(
        expected.contains(&(counted + cut)) && (counted > 0 || cut <= 1),
        "{counted} and {cut} unfinished are not in {expected:?}: {:?}",
        run.of("summary")
    );
}

/// Checks how many stays in these states the rows `own` of a run have.
#[track_caller]
pub(crate) fn assert_stays(run: &Rows, own: &Rows, states: &str, expected: RangeInclusive<u64>) {
    let counted = states.split(' ').map(|state| own.stays(state).sum("calls")).sum();
    assert_count(run, counted, unfinished(own, states), expected);
}

/// How many threads of this name had a stay in this state.
pub(crate) fn threads_with(run: &Rows, comm: &str, state: &str) -> u64 {
    let own = run.with("comm", comm);
    let cut =
        own.of("unfinished").0.into_iter().filter(|row| state == "R" || row["state"] == state);
    let all = own.stays(state).0.into_iter().chain(cut);
    all.map(|row| number(&row["tid"])).collect::<BTreeSet<_>>().len() as u64
}

/// Checks that each thread which gave an account blocked as often as `getrusage` says. It may
/// block again on its way out.
#[track_caller]
pub(crate) fn assert_blocks_agree(run: &Rows) {
    let accounts = run.of("account").0;
    assert!(!accounts.is_empty());
    for account in accounts {
        let blocks = number(&account["blocks"]);
        let own = run.with("tid", account["tid"].clone());
        if is_real_time() {
            // There any of the spinlocks on the way out may block it, in state D.
            assert_stays(run, &own, "S D", blocks..=u64::MAX);
            assert_stays(run, &own, "S", 0..=blocks + 3);
        } else {
            assert_stays(run, &own, "S D", blocks..=blocks + 3);
        }
    }
}

#[track_caller]
pub(crate) fn assert_near(measured: u64, expected: u64, tolerance: u64) {
    assert!(
        measured.abs_diff(expected) <= tolerance,
        "{measured} is not within {tolerance} of {expected}"
    );
}
