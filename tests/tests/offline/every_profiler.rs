//! What must hold for every registered profiler, on a seeded random program.

use std::collections::BTreeSet;

use prof_core::report::Report;
use prof_core::{
    Batch, Context, Cpu, Device, Error, Graph, Nanos, Outcome, Plan, Producer, Producers, Setup,
};
use prof_tests::program;
use prof_tests::replay::{alone, device, started};
use prof_tests::simulator::Simulation;

/// The options without which a profiler cannot run.
fn required_options(name: &str) -> &'static str {
    match name {
        "call-time" => "-f f -f g",
        "multi-trace" => "-e raw_syscalls:sys_enter -e raw_syscalls:sys_exit -k common_pid",
        "prof-stalls" => "--on runqueue>2ms --on blocked>2ms --on request>2ms --on stuck>2ms",
        "hrcount" | "stat" | "top" | "trace" => "-e raw_syscalls:sys_enter",
        "kmemleak" => {
            "--alloc raw_syscalls:sys_enter//ptr=ret/size=id/ --free raw_syscalls:sys_exit//ptr=ret/"
        }
        "kmemprof" => {
            "-e raw_syscalls:sys_enter//ptr=ret/size=id/ -e raw_syscalls:sys_exit//ptr=ret/"
        }
        "nested-trace" => "-e raw_syscalls:sys_enter,raw_syscalls:sys_exit",
        "num-dist" => "-e raw_syscalls:sys_enter//num=id/",
        "sql" => "-e raw_syscalls:sys_enter --query SELECT(1)",
        _ => "",
    }
}

fn names() -> Vec<&'static str> {
    device("task-state");
    let names: Vec<_> = prof_core::profilers().into_iter().map(|one| one.name()).collect();
    assert!(names.len() >= 12, "{names:?}");
    names
}

fn run(graph: Graph) -> Vec<Report> {
    let mut simulation = Simulation::with_exits(1, 2, 8, 1_500, 25);
    let end = simulation.end;
    simulation.lose(Cpu(0), Nanos(end.0 / 20), Nanos(end.0 / 10));
    let mut plan = Plan::default();
    plan.interval = Some(Nanos(end.0 / 3));
    let mut engine = started(graph, plan);
    engine.feed_ordered(&program::records(&simulation, &engine.needs(), 1), end);
    engine.finish();
    std::mem::take(engine.output())
}

/// Asks for all that a profiler emits, and remarks on each batch of it.
struct Consumer(&'static str);

const FED: &str = "the consumer was fed";

impl Device for Consumer {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(vec![Producer::new(self.0, required_options(self.0).split_whitespace())])
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        let kinds: Vec<_> = setup.offered().map(|offer| offer.kind).collect();
        kinds.into_iter().for_each(|kind| setup.want(kind));
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        if !batch.events().is_empty() {
            context.report(Report::Remark(FED.into()));
        }
        Ok(())
    }
}

#[test]
fn any_profiler_can_feed_another() {
    let is_silent = |name: &&'static str| {
        let mut graph = alone("page-faults");
        graph.add("consumer", Box::new(Consumer(name)), &[]);
        !run(graph).contains(&Report::Remark(FED.into()))
    };
    // These serve prof's own subcommands, through their rows.
    let listed = names().into_iter().filter(|name| !name.starts_with("prof-"));
    assert_eq!(listed.filter(is_silent).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_field_of_every_row_is_declared() {
    let more = [
        "blktrace --than 1ns",
        "call-time -f f,g --perins --tree",
        "cpu-util --perins",
        "irq-off --perins --than 1ns -g",
        "multi-trace -e raw_syscalls:sys_enter -e a:b --impl pair",
        "nested-trace -e raw_syscalls:sys_enter,raw_syscalls:sys_exit --than 1ns --perins",
        "oncpu --detail --only-comm",
        "sched-migrate --detail",
        "microstate --perins",
        "multi-trace -e raw_syscalls:sys_enter -e raw_syscalls:sys_exit,task-state --perins --than 1ns",
        "profile -g",
        "profile --wall",
        "requests --slowest 3 --all",
        "rundelay --perins --than 1ns --detail",
        "syscalls --perins --than 1ns",
        "task-state --per-process",
        "task-state --perins --than 1ns -g",
        "why --all",
    ];
    let plain = names().into_iter().map(|name| format!("{name} {}", required_options(name)));
    let (mut undeclared, mut types) = (BTreeSet::new(), BTreeSet::new());
    for line in plain.chain(more.map(Into::into)) {
        for report in run(alone(line.trim_end())) {
            let Report::Row(row) = report else { continue };
            assert!(row.row_type().is_some(), "{line}: {} has only a layout", row.name());
            let fields = row.undeclared_fields();
            undeclared.extend(fields.iter().map(|field| format!("{line}: {}.{field}", row.name())));
            types.insert(row.name());
        }
    }
    assert_eq!(undeclared, BTreeSet::new());
    assert!(types.len() >= 15, "{types:?}");
}
