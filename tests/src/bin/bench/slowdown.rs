//! How much longer a command takes when prof launches it.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use prof_tests::system::sibling;

use crate::median;
use crate::tool::command;

const SOURCE_FILES: usize = 32;
/// The second is a control: what it differs from the first by is noise.
const LAUNCHERS: [&str; 4] =
    ["", "", "prof task-state --backend bpf --", "prof task-state --backend perf --"];

pub(crate) fn run(rounds: usize) {
    let folder = tempfile::tempdir().unwrap();
    write_project(folder.path());
    let workload = sibling("workload");
    let workload = workload.display();
    println!(
        "A launched command's time as a ratio to its time alone, and prof's own start and exit:\n"
    );
    println!(
        "| command | alone (s) | alone again | `bpf` | `perf` |\n| --- | --- | --- | --- | --- |"
    );
    for (name, script, turns) in [
        ("`make -j4`", "make -s -B -j4".into(), 3 * rounds),
        ("2,000 threads that sleep 30 times", format!("{workload} threads 2000 30 30"), rounds),
        (
            "2,500 children that sleep 1 ms",
            format!("for i in 1 2 3 4 5; do {workload} children 500; done"),
            2 * rounds,
        ),
    ] {
        let mut times: [Vec<Seconds>; LAUNCHERS.len()] = Default::default();
        // Each turn starts with another launcher, so that a drift favours none.
        for index in (0..turns)
            .flat_map(|turn| turn..turn + LAUNCHERS.len())
            .map(|index| index % LAUNCHERS.len())
        {
            times[index].push(time(LAUNCHERS[index], &script, folder.path()));
        }
        let own = |index: usize| median(times[index].iter().map(|time| time.own).collect());
        let with_prof = |index: usize| {
            let around = median(times[index].iter().map(|time| time.whole - time.own).collect());
            format!("{:.3}, and {around:.2} s", own(index) / own(0))
        };
        println!(
            "| {name} | {:.2} | {:.3} | {} | {} |",
            own(0),
            own(1) / own(0),
            with_prof(2),
            with_prof(3)
        );
    }
}

struct Seconds {
    own: f64,
    whole: f64,
}

fn time(launcher: &str, script: &str, folder: &Path) -> Seconds {
    let timed = format!("start=$(date +%s%N); {script}; echo $(($(date +%s%N) - start)) >nanos");
    let start = Instant::now();
    let mut command = command(&format!("{launcher} sh -ec"));
    assert!(
        command
            .arg(timed)
            .current_dir(folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap()
            .success()
    );
    let whole = start.elapsed().as_secs_f64();
    let nanos: f64 = fs::read_to_string(folder.join("nanos")).unwrap().trim().parse().unwrap();
    Seconds { own: nanos / 1e9, whole }
}

/// Many small files, so that the build is mostly short-lived processes.
fn write_project(folder: &Path) {
    for file in 0..SOURCE_FILES {
        let mut source = String::from("#include <stdio.h>\n#include <stdlib.h>\n");
        for function in 0..10 {
            let body =
                "int sum = 0; while (n--) sum += rand() % (n + 1); return printf(\"%d\", sum);";
            writeln!(source, "int f{file}_{function}(int n) {{ {body} }}").unwrap();
        }
        fs::write(folder.join(format!("{file}.c")), source).unwrap();
    }
    fs::write(folder.join("Makefile"), "CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n")
        .unwrap();
}
