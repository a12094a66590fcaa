//! The real program on files. None of it needs privilege.

mod arm64;
mod damage;
mod forms;
mod histograms;
mod hits;
mod losses;
mod outputs;
mod outsiders;
mod parts;
mod perf_data;
mod perf_writer;
mod recordings;
mod text;
mod timeline;
mod trace_dat;
mod trace_dat_writer;
mod version_2;
mod wakings;

use std::process::Command;

use prof_tests::Rows;
use prof_tests::command::{Finished, finish};
use prof_tests::plugins::ROOT;
use serde_json::{Value, json};
use tempfile::TempDir;

const PROF: &str = env!("CARGO_BIN_EXE_prof-under-test");

/// A folder to run in, where `data` leads to `tests/data`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::os::unix::fs::symlink(format!("{ROOT}/tests/data"), folder.path().join("data"))
            .unwrap();
        Self(folder)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Runs a line of shell, in which `prof` is ours.
    fn run(&self, line: &str) -> Finished {
        let script = format!("prof() {{ {PROF} \"$@\"; }}; {line}");
        finish(Command::new("sh").args(["-c", &script]).current_dir(&self.0))
    }

    #[track_caller]
    fn rows(&self, line: &str) -> Rows {
        self.run(&format!("{line} --format json")).rows()
    }
}

/// Each state's count and total.
fn table(rows: &Rows) -> Value {
    rows.of("state")
        .0
        .iter()
        .map(|row| json!([row["state"], row["calls"], row["total_ns"]]))
        .collect()
}

/// Other people's recordings, which are checked only where they are at hand.
#[test]
fn public_traces_come_out_as_their_readme_says() {
    let traces = format!("{ROOT}/../shared/traces");
    if !std::path::Path::new(&traces).exists() {
        return eprintln!("there are no public traces at {traces}");
    }
    let folder = Folder::new();
    let lisa = folder.rows(&format!("prof task-state --input {traces}/lisa-trace.txt"));
    let expected = json!([
        ["R", 1_431, 4_022_211_000u64],
        ["RD", 1_415, 22_442_000],
        ["S", 897, 119_246_743_000u64],
        ["D", 137, 4_600_326_000u64]
    ]);
    assert_eq!(table(&lisa), expected);
    let events = folder
        .rows(&format!("gzip < {traces}/linuxtracepoints-perf.data | prof show --input -"))
        .of("event");
    assert_eq!((events.0.len(), events.with("name", "sched:sched_switch").0.len()), (539, 285));
    assert!(events.column("time_ns").is_sorted_by_key(Value::as_u64));
}

#[test]
fn what_is_no_trace_is_refused() {
    let folder = Folder::new();
    let cases: [(&[u8], &str); 9] = [
        (b"", "it is empty"),
        (b"hello\nworld\n", "line 1 is \"hello\""),
        (b"# tracer: nop\n", "it has no events"),
        (b"PERFILE2h\0\0\0\0\0\0\0", "cut short"),
        (b"\x17\x08\x44tracing6\0", "cut short"),
        (b"\x17\x08\x44tracing8\0", "version \"8\""),
        (b"\x17\x08\x44tracing6\0\x01\x08\0\0\x10\0", "big-endian"),
        (b"BZh91AY&SY", "not with gzip, xz or zstd"),
        (b"\x89PROF\r\n\x1a\x03\0\0\0", "version 3"),
    ];
    for (bytes, complaint) in cases {
        folder.write("bad", bytes);
        folder.run("prof task-state --input bad").assert_failed(1, &["\"bad\"", complaint]);
    }
    folder.run("prof task-state --input absent").assert_failed(1, &["absent", "No such file"]);
    folder.run("prof task-state --input .").assert_failed(1, &["Is a directory"]);
    folder.write("own", folder.read("data/tracefs.txt"));
    for input in ["own", "- < own"] {
        folder
            .run(&format!("prof task-state -o ./own --input {input}"))
            .assert_failed(1, &["would destroy it"]);
    }
    folder.run("prof task-state --input bad -- true").assert_failed(2, &["--input"]);
    folder.run("prof show").assert_failed(2, &["--input"]);
}
