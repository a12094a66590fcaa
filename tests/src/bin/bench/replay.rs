//! The size of recordings, and the speed and memory of reading them and perf's.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use prof_tests::Rows;
use tempfile::TempDir;

use crate::percentile;
use crate::tool::command;

/// A burst is 3,000 switches.
const BURSTS: u32 = 300;

/// Seconds, and peak megabytes.
pub(crate) fn measure(line: &str, folder: &Path) -> (f64, f64) {
    let start = Instant::now();
    let mut timed = command(&format!("/usr/bin/time -f %M -o peak {line}"));
    assert!(
        timed
            .current_dir(folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap()
            .success(),
        "{line}"
    );
    let seconds = start.elapsed().as_secs_f64();
    (
        seconds,
        std::fs::read_to_string(folder.join("peak")).unwrap().trim().parse::<f64>().unwrap()
            * 1024.0
            / 1e6,
    )
}

pub(crate) fn run(rounds: usize) {
    let folder = TempDir::new().unwrap();
    let output = |line: &str| {
        String::from_utf8(command(line).current_dir(&folder).output().unwrap().stdout).unwrap()
    };
    let storm = |bursts| format!("workload storm 0 {bursts} 3000");
    output(&format!("prof record -o small.prof -- {}", storm(BURSTS)));
    output(&format!("prof record -o large.prof -- {}", storm(10 * BURSTS)));
    output(&format!("perf sched record -q -o small.data -- {}", storm(BURSTS)));
    output(&format!("perf sched record -q -o large.data -- {}", storm(10 * BURSTS)));
    let of_perf = |file: &str| {
        let statistics = output(&format!("perf report --stats -i {file}"));
        let count = statistics.split_once("SAMPLE events:").unwrap().1.split_whitespace().next();
        count.unwrap().parse::<f64>().unwrap()
    };
    let of_prof = |file: &str| {
        let summary = output(&format!("prof task-state --than 1s --format json --input {file}"));
        Rows::parse(&summary).of("summary").sum("events") as f64
    };
    println!(
        "| reader | file | events | bytes an event | million events a second | peak memory (MB) |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    let (ours, perfs) = ("prof task-state --input", "perf sched latency -i");
    let cases = [
        (ours, "small.prof"),
        (ours, "large.prof"),
        (ours, "small.data"),
        (perfs, "small.data"),
        (ours, "large.data"),
    ];
    let turn = |_| cases.map(|(reader, file)| measure(&format!("{reader} {file}"), folder.path()));
    let turns: Vec<_> = (0..rounds).map(turn).collect();
    for (index, (reader, file)) in cases.into_iter().enumerate() {
        let events = if file.ends_with("prof") { of_prof(file) } else { of_perf(file) };
        let size = folder.path().join(file).metadata().unwrap().len() as f64 / events;
        let rate =
            events / 1e6 / percentile(turns.iter().map(|turn| turn[index].0).collect(), 0.05);
        let peak = percentile(turns.iter().map(|turn| turn[index].1).collect(), 1.0);
        let reader = reader.rsplit_once(' ').unwrap().0;
        println!("| `{reader}` | {file} | {events:.0} | {size:.1} | {rate:.1} | {peak:.0} |");
    }
    println!("\n| timeline of small.prof | seconds | peak memory (MB) |\n| --- | --- | --- |");
    for format in ["svg", "html", "pftrace"] {
        let line = format!("prof timeline --input small.prof -o timeline.{format}");
        let (seconds, peak) = measure(&line, folder.path());
        println!("| .{format} | {seconds:.1} | {peak:.0} |");
    }
}
