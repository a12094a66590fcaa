//! Chooses how much the programs sum, so that what they send costs a bounded share of the machine.
//!
//! It goes first by counts. The time that prof takes corrects those only if it stays high, and only
//! so far, since reading symbols takes time too.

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
    /// prof's own time on CPUs.
    pub(super) spent: Nanos,
    pub(super) has_lost_stacks: bool,
    /// Whether the engine has left many records waiting.
    pub(super) is_behind: bool,
}

// What each takes to capture and to analyse, about.
const RECORD_COST: u64 = 300;
const STACK_COST: u64 = 11_000;
/// With many threads or a slow machine, they take up to this many times as long.
const MAX_CORRECTION: u64 = 8;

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
    /// prof's time on CPUs in the window before, as a percentage of one.
    spent_percent: u64,
}

impl Pacer {
    /// The budget is 3% of the machine, within what is worth saving and what one thread can do.
    pub(super) fn new(cpus: usize, now: Nanos) -> Self {
        let (budget_percent, (pace, is_thrifty, so_far)) =
            ((3 * cpus as u64).clamp(10, 50), Default::default());
        Self { budget_percent, pace, is_thrifty, since: now, so_far, spent_percent: 0 }
    }

    pub(super) fn observe(&mut self, now: Nanos, work: Work) {
        let all = &mut self.so_far;
        all.records += work.records;
        all.summed += work.summed;
        all.stacks += work.stacks;
        all.spent += work.spent;
        let (Work { records, summed, stacks, spent, .. }, elapsed) = (*all, now - self.since);
        let share = |percent: u64, window: Nanos| (elapsed.max(window).0 * percent / 100).max(1);
        // The work comes in a rush at each tick.
        let window = WINDOW.max(Nanos(2 * self.pace.tick().0));
        let (events, budget) = (records * RECORD_COST, share(self.budget_percent, window));
        let counted = events + stacks * STACK_COST;
        let lasting =
            if elapsed < window { 0 } else { spent.0.min(share(self.spent_percent, window)) };
        let cost = lasting.clamp(counted, MAX_CORRECTION * counted);
        let is_overloaded = cost > budget || work.is_behind && counted > budget / MAX_CORRECTION;

        if !self.is_thrifty && (events > share(THRIFT_PERCENT, THRIFT_WINDOW) || is_overloaded) {
            self.is_thrifty = true;
        } else if work.has_lost_stacks && self.pace != Pace::default() {
            self.pace.stack_bits = MAX_STACK_BITS.min(self.pace.stack_bits + 1);
        } else if is_overloaded {
            let excess = cost / share(self.budget_percent, self.pace.tick());
            let steps = (excess + 1).next_power_of_two().ilog2().clamp(1, MAX_STEP) as u8;
            self.pace.tick_bits = MAX_TICK_BITS.min(self.pace.tick_bits + steps);
            self.pace.stack_bits = MAX_STACK_BITS.min(self.pace.stack_bits + steps);
        } else if elapsed < window {
            return;
        } else if self.pace == Pace::default() {
            self.is_thrifty &= (events + summed * RECORD_COST) * 2 > share(THRIFT_PERCENT, window);
        } else {
            // Half the tick doubles the cost at most, and nothing costs more than taking every wait.
            let at_most = (records + summed)
                * (RECORD_COST + STACK_COST / 3)
                * (cost / counted.max(1)).max(1);
            self.refine(if at_most < budget / 4 * 3 {
                1 << MAX_STEP
            } else {
                budget / 3 / cost.max(1)
            });
        }
        self.spent_percent = spent.0 * 100 / elapsed.0.max(1);
        (self.since, self.so_far) = (now, Work::default());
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

    struct Machine {
        pacer: Pacer,
        now: Nanos,
        /// How many times as long as counted the work takes.
        slowness: u64,
    }

    impl Machine {
        fn new(cpus: usize, slowness: u64) -> Self {
            Self { pacer: Pacer::new(cpus, Nanos(0)), now: Nanos(0), slowness }
        }

        /// Has threads each sleep so often for ten seconds. Returns prof's last cost, in percent.
        fn run(&mut self, threads: u64, sleeps_a_second: u64) -> u64 {
            let (Self { pacer, now, slowness }, mut spent, period) =
                (self, Nanos(0), Nanos::millis(20));
            for _ in 0..500 {
                let of =
                    |tick: Nanos| threads * sleeps_a_second.min(1_000_000_000 / tick.0 + 1) / 50;
                let (sleeps, sampled) = (threads * sleeps_a_second / 50, of(pacer.pace.tick()));
                let sent = if pacer.is_thrifty { sleeps.min(3 * sampled) } else { sleeps };
                let (records, summed, stacks) =
                    (3 * sent, 3 * (sleeps - sent), of(pacer.pace.stack_tick()));
                spent = Nanos((records * RECORD_COST + stacks * STACK_COST) * *slowness);
                *now += period;
                pacer.observe(*now, Work { records, summed, stacks, spent, ..Work::default() });
            }
            spent.0 * 100 / period.0
        }

        fn setting(&self) -> (bool, Pace) {
            (self.pacer.is_thrifty, self.pacer.pace)
        }
    }

    #[test]
    fn a_light_load_has_nothing_summed_even_while_symbols_are_read() {
        let mut machine = Machine::new(2, 1);
        machine.run(20, 200);
        machine.pacer.observe(machine.now, Work { spent: Nanos::millis(300), ..Work::default() });
        for _ in 0..2 {
            machine.now += WINDOW;
            machine.pacer.observe(machine.now, Work { stacks: 2_000, ..Work::default() });
            assert_eq!(machine.setting(), (false, Pace::default()));
        }
    }

    #[test]
    fn a_few_busy_threads_keep_the_shortest_tick() {
        let mut machine = Machine::new(2, 1);
        machine.run(4, 100_000);
        assert_eq!(machine.setting(), (true, Pace::default()));
    }

    #[test]
    fn many_threads_are_brought_within_the_budget_and_back_when_they_calm_down() {
        for (cpus, slowness, threads, budget) in
            [(2, 1, 200, 10), (2, 5, 200, 10), (64, 2, 5_000, 50), (256, 1, 20_000, 50)]
        {
            let mut machine = Machine::new(cpus, slowness);
            let cost = machine.run(threads, 1_000);
            assert!((budget / 8..=budget).contains(&cost), "{cost}% for {threads} threads");
            machine.run(5, 100);
            assert_eq!(machine.setting(), (false, Pace::default()));
        }
    }
}
