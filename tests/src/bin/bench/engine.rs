//! The engine and `task-state` alone, on simulated machines.

use std::time::Instant;

use prof_core::Graph;
use prof_tests::replay::{alone, started, whole_system};
use prof_tests::simulator::{Simulation, drain};

use crate::percentile;

pub(crate) const STEPS: usize = 4_000_000;
const ROUNDS: usize = 200;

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
    let mut rounds = drain(&simulation.buffers, simulation.end, ROUNDS as u64, 1);
    let mut engine = started(graph, whole_system());
    // The threads are born in the first rounds.
    let (opening, steady) = rounds.split_at_mut(ROUNDS / 10);
    opening.iter_mut().for_each(|round| engine.feed(round));
    let (start, before) = (Instant::now(), engine.counters().events);
    steady.iter_mut().for_each(|round| engine.feed(round));
    start.elapsed().as_nanos() as f64 / (engine.counters().events - before) as f64
}
