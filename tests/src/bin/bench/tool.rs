//! A tracer that runs beside a load.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::Duration;

use prof_tests::system::{Owned, sibling};
use rustix::process::Signal;
use tempfile::TempDir;

/// Long enough for the slowest tool to attach.
const SETTLING: Duration = Duration::from_millis(1_200);

/// A command from words, in which `prof` and `workload` are the ones built beside us.
pub(crate) fn command(line: &str) -> Command {
    let mut words = line.split_whitespace().map(|word| match word {
        "prof" | "workload" | "bench" => sibling(word),
        _ => word.into(),
    });
    let mut command = Command::new(words.next().unwrap());
    command.args(words).stdin(Stdio::null());
    command
}

pub(crate) struct Tool {
    process: Owned,
    folder: TempDir,
}

impl Tool {
    /// Starts it in a folder of its own. The error says why it is not running.
    pub(crate) fn start(line: &str) -> Result<Self, String> {
        let folder = TempDir::new().unwrap();
        let file = |name| File::create(folder.path().join(name)).unwrap();
        let mut process = Owned::spawn(
            command(line).current_dir(&folder).stdout(file("out")).stderr(file("err")),
        );
        std::thread::sleep(SETTLING);
        match process.0.try_wait().unwrap() {
            None => Ok(Self { process, folder }),
            Some(_) => Err(fs::read_to_string(folder.path().join("err"))
                .unwrap()
                .lines()
                .last()
                .unwrap_or_default()
                .into()),
        }
    }

    /// Writes to a file in its folder.
    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// The CPU time of its threads so far, in nanoseconds.
    pub(crate) fn cpu_time(&self) -> u64 {
        let tasks = self.procfs().tasks().unwrap().flatten();
        tasks.filter_map(|task| task.schedstat().ok()).map(|times| times.sum_exec_runtime).sum()
    }

    pub(crate) fn peak_megabytes(&self) -> f64 {
        self.procfs().status().unwrap().vmhwm.unwrap() as f64 * 1024.0 / 1e6
    }

    /// What it holds now, less the kernel's buffers, which fill in as they are first used.
    pub(crate) fn own_megabytes(&self) -> f64 {
        self.procfs().status().unwrap().rssanon.unwrap() as f64 * 1024.0 / 1e6
    }

    pub(crate) fn descriptors(&self) -> usize {
        self.procfs().fd_count().unwrap()
    }

    pub(crate) fn stderr(&self) -> String {
        fs::read_to_string(self.folder.path().join("err")).unwrap()
    }

    fn procfs(&self) -> procfs::process::Process {
        procfs::process::Process::new(self.process.pid() as i32).unwrap()
    }

    /// Stops it, and returns its output.
    pub(crate) fn stop(mut self) -> String {
        self.process.signal(Signal::INT);
        self.process.wait();
        String::from_utf8_lossy(&fs::read(self.folder.path().join("out")).unwrap()).into()
    }
}
