//! `--prio`: the priority of whoever has each CPU, from the kernel's own switches.

use prof_core::select::UNSCOPED;
use prof_core::source::Origin;
use prof_core::{Batch, Cpu, Error, Event, Field, Kind, Nanos, Priorities, Setup, Window};
use rustc_hash::FxHashMap;

pub(super) struct PriorityFilter {
    wanted: Priorities,
    kind: Kind,
    /// The priorities of the thread that left, and of the one that came.
    fields: [Field; 2],
    latest: FxHashMap<Cpu, (Nanos, [Option<i128>; 2])>,
}

impl PriorityFilter {
    pub(super) fn want(wanted: Priorities, setup: &mut Setup) -> Result<Self, Error> {
        let switch = Origin::Tracepoint { system: "sched".into(), event: "sched_switch".into() };
        let unscoped = Origin::Events { facility: UNSCOPED.into(), name: switch.to_string() };
        let found = setup.find(&unscoped).or_else(|_| setup.find(&switch))?.pop();
        let filter = found.and_then(|(kind, schema)| {
            let field = |name| schema.fields.iter().find(|field| field.name == name).cloned();
            Some(Self {
                wanted,
                kind,
                fields: [field("prev_prio")?, field("next_prio")?],
                latest: FxHashMap::default(),
            })
        });
        filter
            .inspect(|filter| setup.want(filter.kind))
            .ok_or_else(|| Error::new("--prio needs switches that give priorities"))
    }

    /// Returns whether the event was its own.
    pub(super) fn see(&mut self, batch: Batch, event: &Event) -> bool {
        if event.kind == self.kind {
            self.latest.insert(
                event.cpu,
                (event.time, self.fields.each_ref().map(|field| field.number(batch.bytes(event)))),
            );
        }
        event.kind == self.kind
    }

    /// `None` if the CPU has not switched yet. The switch that ends a run can come just before its stay, or just after.
    pub(super) fn passes(&self, cpu: Cpu, run: Window) -> Option<bool> {
        let (time, priorities) = self.latest.get(&cpu)?;
        let has_ended_it = time.0 > run.start.0.midpoint(run.end.0);
        Some(self.wanted.contains(priorities[usize::from(!has_ended_it)]?.try_into().ok()?))
    }
}
