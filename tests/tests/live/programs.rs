//! Builds the C programs of `tests/programs`, whose stacks are known.

use std::process::Command;

use tempfile::TempDir;

use crate::harness::finish;

pub(crate) struct Programs(TempDir);

impl Programs {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Builds the ordinary way: optimised, position-independent, with no frame pointers.
    pub(crate) fn build(&self, source: &str, name: &str, flags: &str) -> String {
        let source = format!("{}/programs/{source}.c", env!("CARGO_MANIFEST_DIR"));
        let usual = "-O2 -fPIC -pie -fomit-frame-pointer -fno-optimize-sibling-calls -pthread -Wl,--build-id";
        self.shell(&format!("cc {usual} {flags} {source} -o {name} -ldl"));
        self.path(name)
    }

    pub(crate) fn shell(&self, script: &str) {
        let run = finish(Command::new("sh").args(["-ec", script]).current_dir(&self.0));
        assert_eq!(run.status, Some(0), "{script}: {}", run.stderr);
    }

    /// The total weight of the lines of a folded file that hold all of `parts`.
    pub(crate) fn folded_weight(&self, name: &str, parts: &[&str]) -> u64 {
        let text = std::fs::read_to_string(self.path(name)).unwrap();
        let lines = text.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
        lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
    }
}
