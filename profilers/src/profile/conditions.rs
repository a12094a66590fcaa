//! The options that say what `profile` samples on, and when.

use prof_core::source::Origin;
use prof_core::{Outcome, Priorities, Setup};

// A doc comment here would replace the profiler's own help.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "What to sample")]
pub(super) struct Conditions {
    /// Sample on this hardware or software event, as `prof stat` names it, such as cache-misses or page-faults
    #[arg(short, long, value_name = "EVENT", conflicts_with = "wall")]
    pub(super) event: Option<String>,

    /// Only threads with these priorities, as in 0-99,120. Real-time ones are under 100, and nice 0 is 120
    #[arg(long, value_name = "LIST", conflicts_with = "wall")]
    prio: Option<Priorities>,

    /// Only threads with this policy: 0 normal, 1 FIFO, 2 round robin, 3 batch, 5 idle or 6 deadline
    #[arg(long = "sched_policy", value_name = "NUMBER", conflicts_with = "wall", value_parser = clap::value_parser!(u8).range(0..=7))]
    policy: Option<u8>,

    /// Not this process or thread
    #[arg(long = "exclude_pid", value_name = "PID", conflicts_with = "wall")]
    excluded: Option<u32>,

    /// Only while the CPU has at least this many runnable threads
    #[arg(long = "nr_running_min", value_name = "COUNT", conflicts_with = "wall")]
    least_running: Option<u32>,

    /// Only while it has at most this many
    #[arg(long = "nr_running_max", value_name = "COUNT", conflicts_with = "wall")]
    most_running: Option<u32>,

    /// Only while interrupts are off, or with =0 on. Only a hardware event can be sampled while they are off
    #[arg(long = "irqs_disabled", value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1", conflicts_with = "wall", value_parser = clap::value_parser!(u8).range(0..=1))]
    interrupts_are_off: Option<u8>,

    /// Not while the CPU runs a virtual machine's code
    #[arg(long)]
    exclude_guest: bool,
}

impl Conditions {
    fn given(&self) -> impl Iterator<Item = String> {
        let number = |number: Option<u32>| number.map(|number| number.to_string());
        let all = [
            ("event", self.event.clone()),
            ("prio", self.prio.as_ref().map(Priorities::to_string)),
            ("sched_policy", number(self.policy.map(u32::from))),
            ("exclude_pid", number(self.excluded)),
            ("nr_running_min", number(self.least_running)),
            ("nr_running_max", number(self.most_running)),
            ("irqs_disabled", number(self.interrupts_are_off.map(u32::from))),
            ("exclude-guest", number(self.exclude_guest.then_some(1))),
        ];
        all.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?)))
    }

    pub(super) fn are_given(&self) -> bool {
        self.given().next().is_some()
    }

    /// Tells the source. A file has samples under some conditions only if it was recorded with them.
    pub(super) fn want(&self, setup: &mut Setup) -> Outcome {
        for name in self.given() {
            let found = setup.find(&Origin::Events { facility: "sampling".into(), name })?;
            found.into_iter().for_each(|(kind, _)| setup.want(kind));
        }
        Ok(())
    }
}
