//! The engine and `task-state` alone, on simulated machines.

use std::time::Instant;

use prof_tests::replay::{alone, started, whole_system};
use prof_tests::simulator::{Simulation, drain};

use crate::percentile;

const STEPS: usize = 4_000_000;

pub(crate) fn run(rounds: usize) {
    println!("Ordering and accounting on one core:\n");
    println!("| simulated CPUs | threads | ns an event |\n| --- | --- | --- |");
    for (cpus, threads) in [(2, 100), (256, 1_000), (2, 100_000), (256, 100_000)] {
        let simulation = Simulation::run(1, cpus, threads, STEPS);
        let nanos = (0..rounds).map(|_| {
            let rounds = drain(&simulation.buffers, simulation.end, 200, 1);
            let mut engine = started(alone("task-state"), whole_system());
            let start = Instant::now();
            rounds.into_iter().for_each(|mut round| engine.feed(&mut round));
            start.elapsed().as_nanos() as f64 / engine.counters().events as f64
        });
        println!("| {cpus} | {threads} | {:.0} |", percentile(nanos.collect(), 0.05));
    }
}
