//! Chooses how much the programs sum, so that what they send costs a bounded share of the machine.
//!
//! It goes first by counts. The time that prof takes corrects those only if it stays high, and only
//! so far, since reading symbols takes time too.

use prof_core::Nanos;
use prof_core::summing::{Allowance, Pace};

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
const MAX_PERCENT: u64 = 50;
const TICKS_IN_LONG_WAIT: u64 = 32;
/// With longer ticks, some stalls of event loops are missed.
const MAX_THRIFTY_BITS: u8 = 22;

pub(super) struct Pacer {
    /// Of one CPU.
    budget_percent: u64,
    is_eager: bool,
    /// The finest, while it is thrifty.
    thrifty_pace: Pace,
    pub(super) pace: Pace,
    /// Otherwise only threads that switch in a frenzy have their stays summed.
    pub(super) is_thrifty: bool,
    since: Nanos,
    so_far: Work,
    /// prof's time on CPUs in the window before, as a percentage of one.
    spent_percent: u64,
}

impl Pacer {
    /// An eager one has 3% of the machine, within what is worth saving and what one thread can do.
    pub(super) fn new(cpus: usize, Allowance { longest, is_eager }: Allowance, now: Nanos) -> Self {
        let budget_percent =
            if is_eager { (3 * cpus as u64).clamp(10, MAX_PERCENT) } else { MAX_PERCENT };
        let (pace, is_thrifty, so_far) = (Pace::default(), false, Work::default());
        // Whoever wants only long waits needs no fine sample of the short ones.
        let wants_all = longest == Nanos::NEVER;
        let bits =
            if wants_all { 0 } else { (longest.0 / TICKS_IN_LONG_WAIT).max(1).ilog2() as u8 };
        let bits = bits.clamp(pace.tick_bits, MAX_THRIFTY_BITS);
        let thrifty_pace = Pace { tick_bits: bits, stack_bits: bits };
        Self {
            budget_percent,
            is_eager,
            thrifty_pace,
            pace,
            is_thrifty,
            since: now,
            so_far,
            spent_percent: 0,
        }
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
        let thrift_percent = if self.is_eager { THRIFT_PERCENT } else { self.budget_percent };
        let is_wasteful = self.is_eager && events > share(thrift_percent, THRIFT_WINDOW);

        if !self.is_thrifty && (is_wasteful || is_overloaded) {
            (self.is_thrifty, self.pace) = (true, self.thrifty_pace);
        } else if work.has_lost_stacks && self.pace != self.thrifty_pace && self.is_thrifty {
            self.pace.stack_bits = MAX_STACK_BITS.min(self.pace.stack_bits + 1);
        } else if is_overloaded {
            let excess = cost / share(self.budget_percent, self.pace.tick());
            let steps = (excess + 1).next_power_of_two().ilog2().clamp(1, MAX_STEP) as u8;
            self.coarsen(steps, stacks * STACK_COST > events / 2 || summed > records);
        } else if elapsed < window {
            return;
        } else if !self.is_thrifty || self.pace == self.thrifty_pace {
            if (events + summed * RECORD_COST) * 2 <= share(thrift_percent, window)
                && cost < budget / 4
            {
                (self.is_thrifty, self.pace) = (false, Pace::default());
            }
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

    /// Threads outside the scope have only events, and must not cost those in it their stacks.
    fn coarsen(&mut self, steps: u8, is_scope_busy: bool) {
        let Pace { tick_bits, stack_bits } = &mut self.pace;
        if !is_scope_busy || *stack_bits >= *tick_bits {
            *tick_bits = MAX_TICK_BITS.min(*tick_bits + steps);
        }
        if is_scope_busy {
            *stack_bits = MAX_STACK_BITS.min(*stack_bits + steps);
        }
    }

    /// There is room for this many times the work.
    fn refine(&mut self, room: u64) {
        let (steps, finest) =
            ((2 * room).max(1).ilog2().min(MAX_STEP) as u8, self.thrifty_pace.tick_bits);
        let Pace { tick_bits, stack_bits } = self.pace;
        self.pace.stack_bits = finest.max(stack_bits - steps);
        self.pace.tick_bits = finest.max(tick_bits.min(tick_bits.max(stack_bits) - steps));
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
            Self { pacer: Pacer::new(cpus, Allowance::ANY, Nanos(0)), now: Nanos(0), slowness }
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
    fn the_allowance_says_how_soon_and_how_coarsely() {
        let setting = |allowance, sleeps| {
            let mut machine =
                Machine { pacer: Pacer::new(2, allowance, Nanos(0)), ..Machine::new(2, 1) };
            machine.run(2, sleeps);
            (machine.pacer.is_thrifty, machine.pacer.pace.tick_bits)
        };
        let (reluctant, guard) =
            (Allowance { is_eager: false, ..Allowance::ANY }, Allowance::up_to(Nanos::millis(200)));
        assert_eq!(
            [setting(reluctant, 100_000), setting(reluctant, 1_000_000)],
            [(false, 20), (true, 20)]
        );
        assert_eq!([setting(guard, 1_000), setting(guard, 100_000)], [(false, 20), (true, 22)]);
    }

    #[test]
    fn busy_strangers_lengthen_the_tick_and_leave_the_stacks() {
        let mut pacer = Pacer::new(64, Allowance::ANY, Nanos(0));
        for round in 1..100 {
            let records = 5_000 * Nanos::millis(100).0 / pacer.pace.tick().0;
            pacer.observe(
                Nanos::millis(100 * round),
                Work { records, stacks: 50, ..Work::default() },
            );
        }
        assert_eq!(pacer.pace, Pace { tick_bits: 22, ..Pace::default() });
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
