//! What each tool adds to a context switch: the load's slowdown plus the tool's own CPU time.

use std::time::Duration;

use prof_tests::system::{Gated, allowed_cpus};
use prof_tests::{Rows, number};
use rustix::process::Signal;

use crate::median;
use crate::tool::Tool;

const BURSTS: u32 = 50;
const SWITCHES: u32 = 3_000;
/// For a tool to read what the load left in its buffers.
const DRAINING: Duration = Duration::from_millis(150);

/// Too short for `prof guard` to take for a stall.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const WARMING: Duration = Duration::from_millis(300);
const STOPPING: Duration = Duration::from_millis(500);

const PERF_RECORD: &str =
    "perf record -a -e sched:sched_switch,sched:sched_wakeup,sched:sched_wakeup_new";
const YARDSTICKS: [&str; 2] = [PERF_RECORD, "runqlat"];
/// LOAD stands for the pid of the load, and BYSTANDER for that of an idle process.
const TOOLS: &[&str] = &[
    "prof task-state",
    "prof task-state -m 512",
    "prof task-state --perins",
    "prof task-state --than 10ms",
    "prof task-state -g --than 10ms -p LOAD",
    "prof task-state -D",
    "prof task-state -p BYSTANDER",
    "prof task-state --backend perf",
    "prof why -p LOAD",
    "prof why --exact -p LOAD",
    "prof guard -p LOAD",
    "prof rundelay",
    "prof oncpu",
    "prof microstate",
    "prof microstate --extra",
    "prof microstate --control stopped",
    "bench floor",
    "runqlat",
    "cpudist -O",
    "offcputime",
    PERF_RECORD,
    "perf sched record",
    "perf-prof task-state",
];

/// The time of one switch, and that of its system calls alone, which shows the machine's speed just then.
#[derive(Clone, Copy)]
struct Burst {
    switch: f64,
    calls: f64,
}

#[derive(Default)]
struct Samples {
    bursts: Vec<Burst>,
    /// Each round's slowdown, against the bare run just before it.
    unscaled: Vec<f64>,
    own_cpu: Vec<f64>,
    lost: u64,
    failure: Option<String>,
}

pub(crate) fn run(rounds: usize, only: &str) {
    let cpus = allowed_cpus();
    let bystander = Gated::start(["sleep", "0", "0"]);
    let chosen = TOOLS.iter().filter(|line| {
        only.split('|').any(|part| line.contains(part)) || YARDSTICKS.contains(line)
    });
    let mut tools: Vec<_> = chosen.map(|line| (*line, Samples::default())).collect();
    let mut bare = Vec::new();
    for _ in 0..rounds {
        for (line, samples) in tools.iter_mut().filter(|(_, samples)| samples.failure.is_none()) {
            let alone = bursts(&storm(cpus[0]).run_to_exit());
            let line = line.replace("BYSTANDER", &bystander.process.pid().to_string());
            samples.failure = measure(&line, &cpus, &alone, samples).err();
            bare.extend(alone);
        }
    }

    let usual_calls = median(bare.iter().map(|burst| burst.calls).collect());
    let typical = |bursts: &[Burst]| {
        median(bursts.iter().map(|burst| burst.switch * usual_calls / burst.calls).collect())
    };
    let parts = |line: &str, samples: &Samples| {
        // That tool slows the system calls too, so they do not show the machine's speed.
        let slowdown = if line.contains("--extra") {
            median(samples.unscaled.clone())
        } else {
            typical(&samples.bursts) - typical(&bare)
        };
        (slowdown, median(samples.own_cpu.clone()))
    };
    let [perf_record, runqlat] = YARDSTICKS.map(|name| {
        let found = tools.iter().find(|(line, samples)| *line == name && samples.failure.is_none());
        found.map(|(line, samples)| parts(line, samples)).map_or(f64::NAN, |(a, b)| a + b)
    });
    println!("Nanoseconds added to a switch, which takes {:.0} bare:\n", typical(&bare));
    println!(
        "| tool | slowdown | own CPU | total | to `perf record` | to `runqlat` |\n| --- | --- | --- | --- | --- | --- |"
    );
    for (line, samples) in &tools {
        if let Some(failure) = &samples.failure {
            println!("| `{line}` | did not run: {failure} |");
            continue;
        }
        let (slowdown, own) = parts(line, samples);
        let total = slowdown + own;
        let lost =
            if samples.lost > 0 { format!(" lost {} events", samples.lost) } else { String::new() };
        println!(
            "| `{line}` | {slowdown:.0} | {own:.0} | {total:.0} | {:.2} | {:.2} |{lost}",
            total / perf_record,
            total / runqlat
        );
    }
}

fn measure(
    line: &str,
    cpus: &[usize],
    alone: &[Burst],
    samples: &mut Samples,
) -> Result<(), String> {
    let mut load = storm(cpus[0]);
    let line = line.replace("LOAD", &load.process.pid().to_string());
    let is_prof = line.starts_with("prof ");
    let tool = Tool::start(&format!(
        "taskset -c {} {line} {}",
        cpus[1],
        if is_prof { "--format json" } else { "" }
    ))?;
    if line.ends_with("--control stopped") {
        tool.write("stopped", "stop\n");
        std::thread::sleep(STOPPING);
    }
    // A first stack has symbols read, which a long run does once. This wait gives one.
    for (signal, time) in [(Signal::STOP, FIRST_WAIT), (Signal::CONT, WARMING)] {
        load.process.signal(signal);
        std::thread::sleep(time);
    }
    let before = tool.cpu_time();
    // The load stays, since prof would exit along with it.
    load.release();
    let watched = bursts(&load.done());
    let middle = |bursts: &[Burst]| median(bursts.iter().map(|burst| burst.switch).collect());
    samples.unscaled.push(middle(&watched) - middle(alone));
    samples.bursts.extend(watched);
    std::thread::sleep(DRAINING);
    samples.own_cpu.push((tool.cpu_time() - before) as f64 / f64::from(BURSTS * SWITCHES));
    let output = tool.stop();
    if is_prof {
        samples.lost += Rows::parse(&output).of("lost").with("cause", "overflow").sum("events");
    }
    Ok(())
}

fn storm(cpu: usize) -> Gated {
    Gated::start(format!("storm {cpu} {BURSTS} {SWITCHES} --calibrate").split(' '))
}

fn bursts(rows: &Rows) -> Vec<Burst> {
    let each = |field: &str| {
        let all = rows.only()[field].as_array().unwrap().iter();
        all.map(|burst| number(burst) as f64 / f64::from(SWITCHES))
    };
    each("nanos").zip(each("nanos_alone")).map(|(switch, calls)| Burst { switch, calls }).collect()
}
