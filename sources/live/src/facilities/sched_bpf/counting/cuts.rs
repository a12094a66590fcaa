//! The times at which totals are cut: the end of each window, and of the run.

use prof_core::Nanos;

pub(super) struct Cuts {
    start: Nanos,
    interval: Option<Nanos>,
    /// The cuts up to this time have been made.
    reached: Nanos,
    /// The end of a window that was asked for, in a run with no interval.
    pub(super) asked: Nanos,
}

impl Cuts {
    pub(super) fn new(start: Nanos, interval: Option<Nanos>) -> Self {
        Self { start, interval, reached: start, asked: Nanos(0) }
    }

    /// The latest end of a window that is not after `time`.
    fn window_end(&self, time: Nanos) -> Option<Nanos> {
        Some(time - Nanos((time - self.start).0 % self.interval?.0))
    }

    pub(super) fn next(&self, end: Nanos) -> Nanos {
        let window =
            self.window_end(self.reached).zip(self.interval).map(|(last, step)| last + step);
        let others = [end, self.asked].into_iter().filter(|time| *time > self.reached);
        window.into_iter().chain(others).min().unwrap_or(Nanos::NEVER)
    }

    /// Moves on to `now`. Returns the first and the last of the cuts on the way, if there are any.
    pub(super) fn pass(&mut self, now: Nanos, end: Nanos) -> Option<(Nanos, Nanos)> {
        let first = Some(self.next(end)).filter(|first| *first <= now)?;
        let is_over = self.reached < end && end <= now;
        let last = if is_over { end } else { self.window_end(now).unwrap_or(first) };
        self.reached = last;
        Some((first, last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cut_is_made_once_and_missed_ones_show() {
        let mut cuts = Cuts::new(Nanos(7), Some(Nanos(100)));
        let mut pass = |now, end| {
            let passed = cuts.pass(Nanos(now), Nanos(end)).map(|(first, last)| (first.0, last.0));
            (passed, cuts.next(Nanos(end)).0)
        };
        assert_eq!(pass(106, u64::MAX), (None, 107));
        assert_eq!(pass(107, u64::MAX), (Some((107, 107)), 207));
        assert_eq!(pass(450, 480), (Some((207, 407)), 480));
        assert_eq!(pass(490, 480), (Some((480, 480)), 507));
        assert_eq!(pass(491, 480), (None, 507));
    }

    #[test]
    fn a_run_of_one_window_is_cut_only_at_its_end() {
        let mut cuts = Cuts::new(Nanos(7), None);
        assert_eq!(cuts.pass(Nanos(50), Nanos::NEVER), None);
        assert_eq!(cuts.pass(Nanos(70), Nanos(60)), Some((Nanos(60), Nanos(60))));
        assert_eq!(cuts.next(Nanos(60)), Nanos::NEVER);
    }
}
