//! The engine and `task-state` alone, on simulated machines.

use std::time::Instant;

use prof_core::Graph;
use prof_tests::replay::{alone, started, whole_system};
use prof_tests::simulator::{Simulation, drain};

use crate::percentile;

pub(crate) const STEPS: usize = 4_000_000;

pub(crate) fn run(rounds: usize) {
    println!("Ordering and accounting on one core:\n");
    println!("| simulated CPUs | threads | ns an event |\n| --- | --- | --- |");
    for (cpus, threads) in [(2, 100), (256, 1_000), (2, 100_000), (256, 100_000)] {
        let simulation = Simulation::run(1, cpus, threads, STEPS);
        let nanos = (0..rounds).map(|_| nanos_per_event(&simulation, alone("task-state")));
        println!("| {cpus} | {threads} | {:.0} |", percentile(nanos.collect(), 0.05));
    }
}

pub(crate) fn nanos_per_event(simulation: &Simulation, graph: Graph) -> f64 {
    let rounds = drain(&simulation.buffers, simulation.end, 200, 1);
    let mut engine = started(graph, whole_system());
    let start = Instant::now();
    rounds.into_iter().for_each(|mut round| engine.feed(&mut round));
    start.elapsed().as_nanos() as f64 / engine.counters().events as f64
}
