//! The benchmark. `tests/bench` builds and runs it; docs/performance.md gives the method.

mod chaining;
mod engine;
mod floor;
mod footprint;
mod perins;
mod plugin;
mod replay;
mod scale;
mod services;
mod slowdown;
mod soak;
mod stacks;
mod summaries;
mod switch_cost;
mod tool;

use clap::{Parser, ValueEnum};
use prof_profilers as _;

#[derive(Parser)]
struct Arguments {
    /// The parts to run; all by default
    parts: Vec<Part>,
    /// How many times the tools take turns
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// In switch-cost and services, run only the tools whose name contains this, or a part of it between | signs
    #[arg(long, default_value = "")]
    only: String,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    SwitchCost,
    Stacks,
    Services,
    Footprint,
    Slowdown,
    Engine,
    Scale,
    Chaining,
    Plugin,
    Replay,
    Summaries,
    Perins,
    Idle,
    /// Only when named: 20 minutes
    Soak,
    /// Only when named: 10 minutes
    WhySoak,
    /// A tool of switch-cost's
    #[value(hide = true)]
    Floor,
}

fn main() {
    let Arguments { parts, rounds, only } = Arguments::parse();
    for part in Part::value_variants().iter().filter(|part| {
        parts.contains(part)
            || parts.is_empty() && !matches!(part, Part::Soak | Part::WhySoak | Part::Floor)
    }) {
        match part {
            Part::SwitchCost => switch_cost::run(rounds, &only),
            Part::Stacks => stacks::run(rounds),
            Part::Footprint => footprint::run(rounds),
            Part::Slowdown => slowdown::run(rounds),
            Part::Chaining => chaining::run(rounds),
            Part::Plugin => plugin::run(rounds),
            Part::Replay => replay::run(rounds),
            Part::Summaries => summaries::run(rounds),
            Part::Soak => soak::metrics(),
            Part::WhySoak => soak::why(),
            Part::Services => services::run(rounds, &only),
            Part::Idle => soak::idle(),
            Part::Floor => floor::run(),
            Part::Perins => perins::run(),
            Part::Scale => scale::run(rounds.min(3)),
            Part::Engine => engine::run(rounds),
        }
        println!();
    }
}

/// The value below which this share of `values` lies.
fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share) as usize).min(values.len() - 1)]
}

fn median(values: Vec<f64>) -> f64 {
    percentile(values, 0.5)
}
