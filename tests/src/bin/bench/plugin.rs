//! A profiler's event rate as a plugin, against its rate built in.

use prof_core::{Device, Graph};
use prof_loader::Library;
use prof_plugin::testing;
use prof_tests::plugins::built_ins_as_plugin;
use prof_tests::replay::device;
use prof_tests::simulator::Simulation;

use crate::chaining::with_consumer;
use crate::engine::{STEPS, nanos_per_event};
use crate::percentile;

fn reporting(device: Box<dyn Device>) -> Graph {
    let mut graph = Graph::default();
    graph.add("task-state", device, &[]);
    graph
}

pub(crate) fn run(rounds: usize) {
    let library = Library::open(&built_ins_as_plugin()).unwrap();
    let foreign = library.profilers().iter().find(|one| one.name() == "task-state").unwrap();
    let simulation = Simulation::run(1, 2, 100, STEPS);
    println!("| `task-state` | built in, ns an event | as a plugin | share of the rate |");
    println!("| --- | --- | --- | --- |");
    let feeding = |device| with_consumer(device, true);
    let uses: [(_, fn(_) -> Graph); 2] =
        [("reporting", reporting), ("feeding every stay to another", feeding)];
    for (role, graph) in uses {
        let turn = |_| {
            [device("task-state"), testing::device(foreign, "task-state").unwrap()]
                .map(|device| nanos_per_event(&simulation, graph(device)))
        };
        let turns: Vec<_> = (0..rounds).map(turn).collect();
        let [own, plugin] =
            [0, 1].map(|side| percentile(turns.iter().map(|turn| turn[side]).collect(), 0.05));
        println!("| {role} | {own:.0} | {plugin:.0} | {:.0}% |", 100.0 * own / plugin);
    }
}
