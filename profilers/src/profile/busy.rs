//! `--than`: holds each second's samples until it is known which CPUs were busy in it.

use prof_core::stack::Stack;
use prof_core::{Comm, Cpu, Nanos};
use rustc_hash::FxHashMap;

pub(super) struct Held {
    pub(super) comm: Comm,
    pub(super) stack: Option<Stack>,
    pub(super) period: u64,
}

#[derive(Default)]
pub(super) struct BusySeconds {
    /// How many samples a second a CPU must have.
    least_rate: f64,
    pub(super) start: Nanos,
    held: FxHashMap<Cpu, Vec<Held>>,
    pub(super) left_out: u64,
}

impl BusySeconds {
    pub(super) fn new(percent: u8, hertz: u32) -> Self {
        Self { least_rate: f64::from(hertz) * f64::from(percent) / 100.0, ..Self::default() }
    }

    /// Returns the samples that count, of any second that has ended.
    pub(super) fn add(&mut self, time: Nanos, cpu: Cpu, sample: Held) -> Vec<Held> {
        let (second, mut due) = (Nanos::seconds(1), Vec::new());
        if time - self.start >= second {
            due = self.end_at(self.start + second);
            self.start = time - Nanos((time - self.start).0 % second.0);
        }
        self.held.entry(cpu).or_default().push(sample);
        due
    }

    /// The same for a second that ends early.
    pub(super) fn end_at(&mut self, time: Nanos) -> Vec<Held> {
        let length = (time - std::mem::replace(&mut self.start, time)).min(Nanos::seconds(1));
        let least = self.least_rate * length.0 as f64 / 1e9;
        self.left_out += self
            .held
            .extract_if(|_, own| own.len() as f64 <= least)
            .map(|(_, own)| own.len() as u64)
            .sum::<u64>();
        self.held.drain().flat_map(|(_, own)| own).collect()
    }
}
