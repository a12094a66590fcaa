//! Charges a thread's own time, which is no wait: its runs, and its event loop's stalls.

use prof_core::{Nanos, State, Window};

use super::{Walk, is_sustained, length};
use crate::waits::chains::Step;
use crate::waits::loops::MIN_STALL;
use crate::waits::timeline::{PastStay, Timeline};
use crate::waits::verdict::Verdict;

impl Walk<'_> {
    pub(in crate::waits) fn charge_running(
        &mut self,
        timeline: &Timeline,
        past: &PastStay,
        run: Window,
    ) {
        self.chains.next_wait(run.start);
        let step = self.step(timeline.thread, past);
        self.add_run(&step, timeline, run);
    }

    /// Charges the time for which a thread ran in a span in which its event loop made no progress.
    pub(in crate::waits) fn charge_stall(
        &mut self,
        timeline: &Timeline,
        stall: &PastStay,
        span: Window,
    ) {
        let stays = timeline.during(span, self.history.blind_until);
        let runs = stays.filter(|past| past.state == State::Running);
        let runs = runs
            .map(|past| Window { start: past.start.max(span.start), end: past.end.min(span.end) });
        if runs.clone().map(|run| length(run).0).sum::<u64>() < MIN_STALL.0 {
            return;
        }
        self.chains.next_wait(span.start);
        let step = Step {
            is_sustained: is_sustained(timeline, span),
            ..self.step(timeline.thread, stall)
        };
        self.at_most = Verdict::at_most(step.evidence);
        runs.for_each(|run| self.add_run(&step, timeline, run));
    }

    /// Charges all that a thread did in a span, under a first step that stands for the span.
    pub(in crate::waits) fn charge_span(&mut self, timeline: &Timeline, span: Window) {
        self.chains.next_wait(span.start);
        let step = self.bare_step(timeline.thread);
        if let Some(node) = self.chains.enter(None, &step, &timeline.thread, Nanos(0)) {
            self.follow(node, timeline, span, false, 1);
        }
    }

    fn add_run(&mut self, step: &Step, timeline: &Timeline, run: Window) {
        match self.chains.enter(None, step, &timeline.thread, length(run)) {
            Some(node) => self.end_running(node, timeline, run),
            None => self.chains.left_out += length(run),
        }
    }
}
