//! Gathers `task-state`'s stays into a picture.

use std::cell::RefCell;
use std::rc::Rc;

use prof_core::report::Report;
use prof_core::stay::Stay;
use prof_core::{
    Batch, Context, Device, Error, Filter, Gap, GapCause, NameFilter, Outcome, PerThread, Pid,
    Setup, Source, Sources, Thread, Tid, Window, sched,
};
use rustc_hash::FxHashMap;

use super::picture::{Lane, Picture, Span};

/// 160 MB.
const MOST_SPANS: usize = 5_000_000;

pub(super) struct Collector {
    picture: Rc<RefCell<Picture>>,
    names: Option<NameFilter>,
    lanes: PerThread<u32>,
    by_ids: FxHashMap<(Pid, Tid), u32>,
    spans: usize,
}

impl Collector {
    pub(super) fn new(picture: Rc<RefCell<Picture>>, names: Option<NameFilter>) -> Self {
        Self { picture, names, lanes: PerThread::default(), by_ids: FxHashMap::default(), spans: 0 }
    }
}

fn lane_of(thread: Thread, by_ids: &mut FxHashMap<(Pid, Tid), u32>, lanes: &mut Vec<Lane>) -> u32 {
    *by_ids.entry((thread.pid, thread.tid)).or_insert_with(|| {
        lanes.push(Lane { thread, spans: Vec::new() });
        lanes.len() as u32 - 1
    })
}

impl Device for Collector {
    fn sources(&self) -> Result<Sources, Error> {
        let filter = self.names.as_ref().map(|names| format!("--filter={names}"));
        Ok(vec![Source::new(
            "task-state",
            filter.as_deref().into_iter().chain(["--wakers", "--no-reasons"]),
        )])
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        setup.want(sched::LEAVE);
        setup.want_named(Stay::NAME).and(setup.want_named(Stay::PART)).map(drop)
    }

    fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        filter.every_cpu = true;
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let lanes = &mut self.picture.borrow_mut().lanes;
        for event in batch.events() {
            let Some(Stay { start, duration, state, next_state, waker, .. }) = batch.payload(event)
            else {
                self.lanes.take(event.thread);
                continue;
            };
            let thread = context.thread(event.thread);
            let own = *self
                .lanes
                .slot(event.thread)
                .get_or_insert_with(|| lane_of(thread, &mut self.by_ids, lanes));
            if lanes[own as usize].thread != thread {
                lanes[own as usize].thread = thread;
                self.by_ids.insert((thread.pid, thread.tid), own);
            }
            let waker_lane = (waker.thread.tid != Tid(0))
                .then(|| lane_of(waker.thread, &mut self.by_ids, lanes));
            let spans = &mut lanes[own as usize].spans;
            // The part of it that an earlier window had.
            spans.pop_if(|last| last.start == start && last.end > start);
            let (end, cpu) = (start + duration, event.cpu);
            let start = spans.last().map_or(start, |last| start.max(last.end)).min(end);
            spans.push(Span {
                start,
                end,
                state,
                next_state,
                cpu,
                waker_kind: waker.kind,
                waker: waker_lane,
            });
            self.spans += 1;
        }
        if self.spans >= MOST_SPANS {
            context.report(Report::Note(format!(
                "the timeline ends here, at its limit of {MOST_SPANS} stays"
            )));
            context.close();
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        if !matches!(gap.cause, GapCause::Stacks | GapCause::Traced) {
            self.picture.borrow_mut().gaps.push(*gap);
            self.spans += 1;
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, _: &mut Context) -> Outcome {
        self.picture.borrow_mut().window.get_or_insert(window).end = window.end;
        Ok(())
    }
}
