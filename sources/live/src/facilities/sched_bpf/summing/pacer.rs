//! Chooses how much the programs sum, so that what they send costs a bounded share of the machine.
//!
//! It goes by counts and not by the time that prof takes, since reading symbols would mislead it.

use prof_core::Nanos;
use prof_core::summing::Pace;

/// What the programs have done since the pacer last looked.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    /// Events and sums that they sent.
    pub(super) records: u64,
    /// Stays that they summed.
    pub(super) summed: u64,
    pub(super) stacks: u64,
    pub(super) has_lost_stacks: bool,
    /// Whether the engine has left many records waiting.
    pub(super) is_behind: bool,
}

// What each takes to capture and to analyse, about.
const RECORD_COST: u64 = 300;
const STACK_COST: u64 = 11_000;

/// Over this percentage of one CPU for events, the short stays of all busy threads are summed.
const THRIFT_PERCENT: u64 = 2;
const THRIFT_WINDOW: Nanos = Nanos::millis(100);
/// A briefer rush than this lengthens no tick, unless it is the worse for it.
const WINDOW: Nanos = Nanos::millis(500);
/// A burst's sums have 32 bits, and a run's output lags by a tick.
const MAX_TICK_BITS: u8 = 30;
const MAX_STACK_BITS: u8 = 38;
const MAX_STEP: u32 = 4;

pub(super) struct Pacer {
    /// Of one CPU.
    budget_percent: u64,
    pub(super) pace: Pace,
    /// Otherwise only threads that switch in a frenzy have their stays summed.
    pub(super) is_thrifty: bool,
    since: Nanos,
    so_far: Work,
}

impl Pacer {
    /// The budget is 3% of the machine, within what is worth saving and what one thread can do.
    pub(super) fn new(cpus: usize, now: Nanos) -> Self {
        let (budget_percent, (pace, is_thrifty, so_far)) =
            ((3 * cpus as u64).clamp(10, 50), Default::default());
        Self { budget_percent, pace, is_thrifty, since: now, so_far }
    }

    pub(super) fn observe(&mut self, now: Nanos, work: Work) {
        let all = &mut self.so_far;
        all.records += work.records;
        all.summed += work.summed;
        all.stacks += work.stacks;
        let (Work { records, summed, stacks, .. }, elapsed) = (*all, now - self.since);
        let share = |percent: u64, window: Nanos| (elapsed.max(window).0 * percent / 100).max(1);
        let events = records * RECORD_COST;
        // The work comes in a rush at each tick.
        let window = WINDOW.max(Nanos(2 * self.pace.tick().0));
        let (cost, budget) = (events + stacks * STACK_COST, share(self.budget_percent, window));
        let is_overloaded = cost > budget || work.is_behind && cost > budget / 8;

        if !self.is_thrifty && (events > share(THRIFT_PERCENT, THRIFT_WINDOW) || is_overloaded) {
            self.is_thrifty = true;
        } else if work.has_lost_stacks && self.pace != Pace::default() {
            self.pace.stack_bits = MAX_STACK_BITS.min(self.pace.stack_bits + 1);
        } else if is_overloaded {
            let excess = cost / share(self.budget_percent, self.pace.tick());
            let steps = (excess + 1).next_power_of_two().ilog2().clamp(1, MAX_STEP) as u8;
            self.pace.tick_bits = MAX_TICK_BITS.min(self.pace.tick_bits + steps);
            self.pace.stack_bits = MAX_STACK_BITS.min(self.pace.stack_bits + steps);
        } else if elapsed < window + window {
            self.restart_if_idle(now);
            return;
        } else if self.pace == Pace::default() {
            self.is_thrifty &= (events + summed * RECORD_COST) * 2 > share(THRIFT_PERCENT, window);
        } else {
            // Half the tick doubles the cost at most, and nothing costs more than taking every wait.
            let at_most = (records + summed) * (RECORD_COST + STACK_COST / 3);
            self.refine(if at_most < budget / 4 * 3 {
                1 << MAX_STEP
            } else {
                budget / 3 / cost.max(1)
            });
        }
        (self.since, self.so_far) = (now, Work::default());
    }

    /// A quiet time must not leave an allowance for a later storm.
    fn restart_if_idle(&mut self, now: Nanos) {
        if !self.is_thrifty && now - self.since >= WINDOW {
            (self.since, self.so_far) = (now, Work::default());
        }
    }

    /// There is room for this many times the work.
    fn refine(&mut self, room: u64) {
        let (steps, finest) =
            ((2 * room).max(1).ilog2().min(MAX_STEP) as u8, Pace::default().tick_bits);
        self.pace.stack_bits = finest.max(self.pace.stack_bits - steps);
        self.pace.tick_bits = self.pace.tick_bits.min(self.pace.stack_bits);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Threads that each sleep so often, under a pacer for ten seconds. Returns its last cost, in percent.
    fn settle(pacer: &mut Pacer, now: &mut Nanos, threads: u64, sleeps_a_second: u64) -> u64 {
        let (mut cost, period) = (0, Nanos::millis(20));
        for _ in 0..500 {
            let of = |tick: Nanos| threads * sleeps_a_second.min(1_000_000_000 / tick.0 + 1) / 50;
            let (sleeps, sampled) = (threads * sleeps_a_second / 50, of(pacer.pace.tick()));
            let sent = if pacer.is_thrifty { sleeps.min(3 * sampled) } else { sleeps };
            let (records, stacks) = (3 * sent, of(pacer.pace.stack_tick()));
            cost = (records * RECORD_COST + stacks * STACK_COST) * 100 / period.0;
            *now += period;
            pacer.observe(
                *now,
                Work { records, summed: 3 * (sleeps - sent), stacks, ..Work::default() },
            );
        }
        cost
    }

    #[test]
    fn a_light_load_has_nothing_summed() {
        let (mut pacer, mut now) = (Pacer::new(2, Nanos(0)), Nanos(0));
        settle(&mut pacer, &mut now, 20, 200);
        assert_eq!((pacer.is_thrifty, pacer.pace), (false, Pace::default()));
    }

    #[test]
    fn a_few_busy_threads_keep_the_shortest_tick() {
        let (mut pacer, mut now) = (Pacer::new(2, Nanos(0)), Nanos(0));
        settle(&mut pacer, &mut now, 4, 100_000);
        assert_eq!((pacer.is_thrifty, pacer.pace), (true, Pace::default()));
    }

    #[test]
    fn many_threads_are_brought_within_the_budget_and_back_when_they_calm_down() {
        for (cpus, threads, sleeps, budget) in
            [(2, 200, 500, 10), (64, 5_000, 1_000, 50), (256, 20_000, 1_000, 50)]
        {
            let (mut pacer, mut now) = (Pacer::new(cpus, Nanos(0)), Nanos(0));
            let cost = settle(&mut pacer, &mut now, threads, sleeps);
            assert!((budget / 8..=budget).contains(&cost), "{cost}% for {threads} threads");
            (0..2).for_each(|_| _ = settle(&mut pacer, &mut now, 20, 200));
            assert_eq!((pacer.is_thrifty, pacer.pace), (false, Pace::default()));
        }
    }
}
