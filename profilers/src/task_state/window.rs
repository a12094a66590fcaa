//! What `task-state` reports, or emits, at the end of a window.

use prof_core::report::Report;
use prof_core::{Context, Outcome, Window};

use super::TaskState;
use super::rows::{self, OpenListing};

impl TaskState {
    pub(super) fn end_window(&mut self, window: Window, context: &mut Context) -> Outcome {
        for (_, watched) in self.threads.iter_mut() {
            let rest = watched.track.rest(&self.blind);
            if self.blind.hides(&rest) {
                self.tally.add_unknown(window.end - rest.start.max(window.start));
            }
        }
        self.tally.report(window, context)?;
        self.window_start = window.end;
        let family = &self.family;
        if family.is_producer {
            for (id, watched) in self.threads.iter_mut() {
                family.part(id, watched.track.rest(&self.blind), window.end, None, context);
            }
            return Ok(());
        }
        family.heat.borrow_mut().cover(window);
        if family.options.per_process && self.entered == 0 {
            return Ok(());
        }
        let mut by_thread = std::mem::take(&mut self.exited);
        let away = std::mem::take(&mut self.away).into_values();
        by_thread.extend(away.map(|(thread, statistics)| (thread, statistics.figures())));
        let mut open = Vec::new();
        for (id, watched) in self.threads.iter_mut() {
            let thread = context.thread(id);
            by_thread.extend(watched.statistics.take().map(|own| (thread, own.figures())));
            let stay = watched.track.open(&self.blind);
            open.extend(
                stay.filter(|stay| family.shows(stay.state, stay.cpu)).map(|stay| (thread, stay)),
            );
        }
        by_thread.sort_by_key(|(thread, _)| (thread.pid, thread.tid));
        let totals = match &mut self.counted {
            Some(lengths) => lengths.take_figures(),
            None => std::mem::take(&mut self.totals).figures(),
        };

        context.report(Report::Heading(window, context.process()));
        if totals.is_empty() && by_thread.is_empty() {
            context.report(Report::Remark(format!("no {} ended in this window", family.subject())));
        } else {
            family.had_stays.set(true);
        }
        rows::report_figures(context, window, None, totals)?;
        for (thread, figures) in by_thread {
            rows::report_figures(context, window, Some(thread), figures)?;
        }
        let listing =
            OpenListing { stuck_only: family.whole_system, unlimited: family.options.perins };
        rows::report_open(context, window, open, listing)?;
        self.top_stacks.report(window, context)
    }
}
