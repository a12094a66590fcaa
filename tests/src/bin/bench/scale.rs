//! What each stage of `why` costs on simulated machines, and the limits that follow.

use std::time::Instant;

use prof_core::source::{Record, RecordData};
use prof_core::summing::Pace;
use prof_core::{Graph, Nanos, Sorter};
use prof_tests::replay::{alone, started, whole_system};
use prof_tests::simulator::{Simulation, drain};
use prof_tests::summer::summed;

use crate::engine::STEPS;
use crate::percentile;

const ROUNDS: u64 = 200;
/// How many times a thread leaves a CPU in a tick, about. More would be summed at no further cost.
const SWITCHES_IN_TICK: u64 = 8;

pub(crate) fn run(rounds: usize) {
    println!("Nanoseconds on one core, each with the stages before it:\n");
    println!(
        "| simulated CPUs | threads | ordering, a switch | states, a switch | chains, a switch | summed, a thread in a tick |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    for (cpus, threads) in [(2, 100), (64, 10_000), (256, 100_000)] {
        let simulation = Simulation::with_exits(1, cpus, threads, STEPS, 0);
        let (buffers, end) = (simulation.with_wakers(), simulation.end);
        let is_switch = |record: &&Record| matches!(record.what, RecordData::Switch { .. });
        let switches = buffers.iter().flatten().filter(is_switch).count() as u64;
        let bits = (end.0 * SWITCHES_IN_TICK * u64::from(threads) / switches).ilog2() as u8;
        let bits = bits.max(Pace::default().tick_bits);
        let pace = Pace { tick_bits: bits, stack_bits: bits };
        let sums = summed(&buffers, pace);
        let best = |time: &dyn Fn() -> f64| percentile((0..rounds).map(|_| time()).collect(), 0.05);
        let [ordering, states, chains] = [
            best(&|| order(&buffers, end)),
            best(&|| analyse(alone("task-state --than 1000s"), &buffers, end)),
            best(&|| analyse(alone("why --no-stacks"), &buffers, end)),
        ]
        .map(|time| time / switches as f64);
        let ticks = f64::from(threads) * end.0 as f64 / pace.tick().0 as f64;
        let summing = best(&|| analyse(alone("why --no-stacks"), &sums, end)) / ticks;
        println!(
            "| {cpus} | {threads} | {ordering:.0} | {states:.0} | {chains:.0} | {summing:.0} |"
        );
    }
}

fn order(buffers: &[Vec<Record>], end: Nanos) -> f64 {
    let (mut rounds, mut sorter) = (drain(buffers, end, ROUNDS, 1), Sorter::default());
    let start = Instant::now();
    for round in &mut rounds {
        sorter.merge(round, |record| _ = std::hint::black_box(record.time));
    }
    start.elapsed().as_nanos() as f64
}

fn analyse(graph: Graph, buffers: &[Vec<Record>], end: Nanos) -> f64 {
    let (mut rounds, mut engine) = (drain(buffers, end, ROUNDS, 1), started(graph, whole_system()));
    let start = Instant::now();
    rounds.iter_mut().for_each(|round| engine.feed(round));
    start.elapsed().as_nanos() as f64
}
