//! Runs the engine on records that a test makes up.

use std::sync::Once;

use prof_core::report::Report;
use prof_core::source::{Coverage, Round};
use prof_core::{Device, Engine, Graph, Nanos, Plan, Profiler};
use prof_loader::Plugins;
use prof_plugin::testing;
pub use prof_plugin::testing::{Script, sighting};

use crate::Rows;
use crate::plugins::built_ins_as_plugin;

/// A program that links no profilers gets the built-in ones from a plugin.
fn registered(command_line: &str) -> &'static Profiler {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        if prof_core::profiler("task-state").is_none() {
            Plugins::new(&[]).load(&built_ins_as_plugin());
        }
    });
    prof_core::profiler(command_line.split(' ').next().unwrap()).expect("no such profiler")
}

/// A registered profiler's device, from a line such as `task-state --perins`.
pub fn device(command_line: &str) -> Box<dyn Device> {
    testing::device(registered(command_line), command_line).unwrap()
}

/// A graph of just that device.
pub fn alone(command_line: &str) -> Graph {
    registered(command_line);
    testing::graph(command_line).unwrap()
}

/// A plan for the whole system.
pub fn whole_system() -> Plan {
    let mut plan = Plan::default();
    plan.whole_system = true;
    plan
}

/// An engine that started at time zero.
pub fn started(graph: Graph, plan: Plan) -> Engine<Vec<Report>> {
    let mut engine = Engine::new(graph, plan, Vec::new()).unwrap();
    engine.start(Nanos(0), Coverage::Everything);
    engine
}

/// Runs the rounds and ends the run.
pub fn replay(graph: Graph, plan: Plan, rounds: impl IntoIterator<Item = Round>) -> Vec<Report> {
    let mut engine = started(graph, plan);
    rounds.into_iter().for_each(|mut round| engine.feed(&mut round));
    engine.finish();
    std::mem::take(engine.output())
}

/// The reports as rows.
pub fn rows(reports: &[Report]) -> Rows {
    Rows(testing::rows(reports))
}
