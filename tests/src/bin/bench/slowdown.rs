//! How much longer a command takes when prof launches it.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use prof_tests::system::sibling;

use crate::median;
use crate::tool::command;

const SOURCE_FILES: usize = 150;

pub(crate) fn run(rounds: usize) {
    let folder = tempfile::tempdir().unwrap();
    write_project(folder.path());
    let workload = sibling("workload");
    let workload = workload.display();
    println!("A launched command's time, as a ratio to its time alone:\n");
    println!(
        "| command | alone (s) | `bpf` | with prof's start and exit | `perf` | with prof's start and exit |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    for (name, script) in [
        ("`make -j4`", "make -s -B -j4".into()),
        ("2,000 threads that each sleep 100 times", format!("{workload} threads 2000 100 30")),
        (
            "20 times 500 children that sleep 1 ms",
            format!("for i in $(seq 20); do {workload} children 500; done"),
        ),
    ] {
        let launchers =
            ["", "prof task-state --backend bpf --", "prof task-state --backend perf --"];
        let turns: Vec<_> = (0..rounds)
            .map(|_| launchers.map(|launcher| time(launcher, &script, folder.path())))
            .collect();
        let alone = median(turns.iter().map(|turn| turn[0].own).collect());
        let ratios = |index: usize| {
            let own = median(turns.iter().map(|turn| turn[index].own / turn[0].own).collect());
            let whole =
                median(turns.iter().map(|turn| turn[index].whole / turn[0].whole).collect());
            format!("{own:.3} | {whole:.3}")
        };
        println!("| {name} | {alone:.2} | {} | {} |", ratios(1), ratios(2));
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
