//! Runs a command to its end, and looks at what it printed.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::Rows;
use crate::system::{Owned, wait_until};

/// Says that a test cannot run here, which in CI is a failure.
pub fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI must not skip: {why}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // Straight to stderr, since the test runner hides what a passing test prints.
    std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("skipping {test}: {why}\n").as_bytes(),
    )
    .unwrap();
}

fn package_of(program: &str) -> &str {
    match program.rsplit('/').next().unwrap_or_default() {
        "c++" => "g++",
        "debuginfod-find" => "debuginfod",
        "go" => "golang-go",
        "java" | "javac" => "openjdk-17-jdk-headless",
        "ld.lld-14" => "lld-14",
        "losetup" => "mount",
        "mkfs.ext4" => "e2fsprogs",
        "node" => "nodejs",
        "perf" => "linux-perf",
        "postgres" => "postgresql-15",
        "promtool" => "prometheus",
        "unshare" => "util-linux",
        "ip" => "iproute2",
        "xz" => "xz-utils",
        same => same,
    }
}

/// Whether a program is there. If not, the test is [skipped](skip).
pub fn is_installed(program: &str) -> bool {
    let is_there = Command::new(program).arg("--version").output().is_ok();
    if !is_there {
        skip(&format!("{program} is not installed; Debian has it in {}", package_of(program)));
    }
    is_there
}

/// A command whose output goes to files.
pub struct Running {
    /// It.
    pub process: Owned,
    folder: TempDir,
}

impl Running {
    /// Starts it, with `stdout` in place of a file if that is given.
    pub fn start(command: &mut Command, stdout: Option<Stdio>) -> Self {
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
    pub fn watching(command: &mut Command) -> Self {
        let mut running = Self::start(command, None);
        running.await_stderr(" backend");
        running
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Waits until it has said `text`.
    pub fn await_stderr(&mut self, text: &str) {
        wait_until(&format!("prof says {text:?}"), || {
            let has_exited = self.process.0.try_wait().unwrap().is_some();
            let stderr = fs::read_to_string(self.path("err")).unwrap();
            assert!(stderr.contains(text) || !has_exited, "prof exited: {stderr}");
            stderr.contains(text)
        });
    }

    /// The address at which it serves metrics, once it does.
    pub fn metrics_address(&mut self) -> String {
        self.await_stderr("/metrics\n");
        crate::http::served_at(&fs::read_to_string(self.path("err")).unwrap())
    }

    /// Sends SIGINT, and waits for its end.
    pub fn interrupt(self) -> Finished {
        self.process.signal(Signal::INT);
        self.wait()
    }

    /// Waits for its end.
    pub fn wait(mut self) -> Finished {
        let status = self.process.wait().code();
        let read = |name| fs::read_to_string(self.path(name)).expect("the output is not UTF-8");
        Finished { status, stdout: read("out"), stderr: read("err") }
    }
}

/// Runs a command to its end.
pub fn finish(command: &mut Command) -> Finished {
    Running::start(command, None).wait()
}

/// How a command ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status, unless a signal killed it.
    pub status: Option<i32>,
    /// Its output.
    pub stdout: String,
    /// Its notes and errors.
    pub stderr: String,
}

impl Finished {
    /// The JSON of a run that succeeded.
    #[track_caller]
    pub fn rows(&self) -> Rows {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        let rows = Rows::parse(&self.stdout);
        assert_eq!(rows.0.last().unwrap()["type"], "summary");
        rows
    }

    /// Checks that it gave this status, these words on stderr, and no output.
    #[track_caller]
    pub fn assert_failed(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?}: {self:?}");
        assert!(self.stdout.is_empty() && !self.stderr.contains("panicked"), "{self:?}");
    }
}
