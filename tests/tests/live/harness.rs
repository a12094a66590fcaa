//! Runs prof.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use prof_tests::plugins::built_ins_as_plugin;
use prof_tests::system::{Gated, Owned, allowed_cpus, wait_until};
use prof_tests::{Rows, number};
use rustix::process::Signal;
use tempfile::TempDir;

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

/// Says that a test cannot run here, which in CI is a failure.
pub(crate) fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI must not skip: {why}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // Straight to stderr, since the test runner hides what a passing test prints.
    std::io::stderr().write_all(format!("skipping {test}: {why}\n").as_bytes()).unwrap();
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

pub(crate) fn gated(workload: &str) -> Gated {
    Gated::start(workload.split_whitespace())
}

pub(crate) struct Running {
    pub(crate) process: Owned,
    folder: TempDir,
}

impl Running {
    pub(crate) fn start(command: &mut Command, stdout: Option<Stdio>) -> Self {
        let folder = TempDir::new().unwrap();
        let file = |name| {
            File::options().append(true).create(true).open(folder.path().join(name)).unwrap()
        };
        command
            .stdout(stdout.unwrap_or(file("out").into()))
            .stderr(file("err"))
            .stdin(Stdio::null());
        file("out");
        Self { process: Owned::spawn(command), folder }
    }

    /// Starts a command that has `-v`, and waits until it is watching.
    pub(crate) fn watching(command: &mut Command) -> Self {
        let mut running = Self::start(command, None);
        running.await_stderr(" backend");
        running
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn await_stderr(&mut self, text: &str) {
        wait_until(&format!("prof says {text:?}"), || {
            let has_exited = self.process.0.try_wait().unwrap().is_some();
            let stderr = fs::read_to_string(self.path("err")).unwrap();
            assert!(stderr.contains(text) || !has_exited, "prof exited: {stderr}");
            stderr.contains(text)
        });
    }

    pub(crate) fn interrupt(self) -> Finished {
        self.process.signal(Signal::INT);
        self.wait()
    }

    pub(crate) fn wait(mut self) -> Finished {
        let status = self.process.wait().code();
        let read = |name| fs::read_to_string(self.path(name)).expect("the output is not UTF-8");
        Finished { status, stdout: read("out"), stderr: read("err") }
    }
}

pub(crate) fn finish(command: &mut Command) -> Finished {
    Running::start(command, None).wait()
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    /// The JSON of a run that succeeded.
    #[track_caller]
    pub(crate) fn rows(&self) -> Rows {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        let rows = Rows::parse(&self.stdout);
        assert_eq!(rows.0.last().unwrap()["type"], "summary");
        rows
    }

    #[track_caller]
    pub(crate) fn assert_failed(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?}: {self:?}");
        assert!(self.stdout.is_empty() && !self.stderr.contains("panicked"), "{self:?}");
    }
}

/// Checks a count of stays. Some kernels keep some tasks from being traced, and each switch that
/// this hides, which prof must report, may cost two stays. No other loss is allowed.
#[track_caller]
pub(crate) fn assert_count(run: &Rows, counted: u64, expected: std::ops::RangeInclusive<u64>) {
    let lost = run.of("lost");
    assert_eq!(lost, lost.with("cause", "unreported"));
    let least = expected.start().saturating_sub(2 * lost.sum("events"));
    assert!(
        (least..=*expected.end()).contains(&counted),
        "{counted} is not in {expected:?}: {:?}",
        run.of("summary")
    );
}

/// Checks that each thread which gave an account blocked as often as `getrusage` says. It may
/// block again on its way out.
#[track_caller]
pub(crate) fn assert_blocks_agree(run: &Rows) {
    let accounts = run.of("account").0;
    assert!(!accounts.is_empty());
    for account in accounts {
        let own = run.with("tid", account["tid"].clone());
        let blocks = number(&account["blocks"]);
        assert_count(
            run,
            own.stays("S").sum("calls") + own.stays("D").sum("calls"),
            blocks..=blocks + 3,
        );
    }
}

#[track_caller]
pub(crate) fn assert_near(measured: u64, expected: u64, tolerance: u64) {
    assert!(
        measured.abs_diff(expected) <= tolerance,
        "{measured} is not within {tolerance} of {expected}"
    );
}
