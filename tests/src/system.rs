//! Processes and CPUs, for workloads, live tests and the benchmark.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use rustix::thread::CpuSet;

use crate::Rows;

/// Long enough for the slowest machine, so reaching it means a hang.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Keeps the calling thread, and those that it starts, on one CPU.
pub fn pin(cpu: usize) {
    let mut set = CpuSet::new();
    set.set(cpu);
    rustix::thread::sched_setaffinity(None, &set).expect("cannot pin a thread");
}

/// The CPUs that the calling thread may use.
pub fn allowed_cpus() -> Vec<usize> {
    let set = rustix::thread::sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|cpu| set.is_set(*cpu)).collect()
}

/// Another program of this crate, built beside the running one.
pub fn sibling(name: &str) -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let found =
        own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| {
        panic!("{name} is not built: run `cargo build -p prof-tests` with the same profile")
    })
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A process of ours, killed when dropped.
pub struct Owned(pub Child);

impl Owned {
    /// Starts it.
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }

    /// Its pid.
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Stops it, and waits until every thread has stopped. They all run on until one of them has
    /// taken the signal, and that one may be waiting for a CPU.
    #[track_caller]
    pub fn stop(&self) {
        self.signal(Signal::STOP);
        let process = procfs::process::Process::new(self.pid() as i32).unwrap();
        wait_until("a process stops", || {
            let mut threads = process.tasks().unwrap().flatten().flat_map(|task| task.stat());
            threads.all(|thread| thread.state == 'T')
        });
    }

    /// Waits for it to exit.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("a process exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A workload that waits to be told to start, and when it is done, to exit.
pub struct Gated {
    /// Its process.
    pub process: Owned,
    output: BufReader<ChildStdout>,
}

impl Gated {
    /// Starts `workload --gated` with these arguments, and waits until it is at its gate.
    pub fn start<A: AsRef<OsStr>>(arguments: impl IntoIterator<Item = A>) -> Self {
        let mut command = Command::new(sibling("workload"));
        command.arg("--gated").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Owned::spawn(&mut command);
        let output = BufReader::new(process.0.stdout.take().unwrap());
        let mut gated = Self { process, output };
        gated.read_until("ready");
        gated
    }

    /// Lets it start.
    pub fn release(&mut self) {
        self.process.0.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    }

    /// Waits until it is done. Returns the accounts that its threads gave.
    pub fn done(&mut self) -> Rows {
        Rows::parse(&self.read_until("done"))
    }

    /// Lets it start and exit. Returns the accounts that its threads gave.
    pub fn run_to_exit(mut self) -> Rows {
        self.release();
        self.process.0.stdin = None;
        let mut text = String::new();
        self.output.read_to_string(&mut text).unwrap();
        assert!(self.process.wait().success());
        Rows::parse(&text.replace("done\n", ""))
    }

    fn read_until(&mut self, word: &str) -> String {
        let mut text = String::new();
        for line in (&mut self.output).lines().map(Result::unwrap) {
            if line == word {
                return text;
            }
            text += &(line + "\n");
        }
        panic!("the workload ended before it said {word}");
    }
}
