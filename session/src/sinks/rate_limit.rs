//! Ends a run that has more events than its user will pay for.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use prof_core::source::{EngineView, Record, RecordData, RecordObserver};
use prof_core::stack::Moment;
use prof_core::{Cpu, CpuSet, Nanos};
use rustc_hash::FxHashMap;

use crate::{Controller, End, Run, Session, Sink, Start};

/// Counts each CPU's events in each second, and says at the end which had the most.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RateLimit {
    /// The run ends once a CPU has more than this many in one second.
    pub per_second: Option<u64>,
    /// Only these CPUs count.
    pub cpus: Option<CpuSet>,
}

#[derive(Default)]
struct Rates {
    limit: RateLimit,
    /// The latest second, and the events in it.
    counts: FxHashMap<Cpu, (u64, u64)>,
    most: (u64, Cpu),
}

#[derive(Clone)]
struct Shared(Rc<RefCell<Rates>>);

impl RateLimit {
    /// The session must not count in the kernel.
    pub fn attach(self, session: &mut Session) {
        let shared = Shared(RefCell::new(Rates { limit: self, ..Rates::default() }).into());
        session.add_sink(shared.clone());
        session.add_controller(shared);
    }
}

impl Rates {
    fn exceeded(&self) -> Option<u64> {
        self.limit.per_second.filter(|limit| self.most.0 > *limit)
    }
}

impl RecordObserver for Shared {
    fn saw(&mut self, record: &Record, was_of_use: bool, _: &mut dyn EngineView) {
        let Rates { limit, counts, most } = &mut *self.0.borrow_mut();
        use RecordData::{Stack, Switch, Traced, Wakeup};
        let is_event = matches!(
            record.what,
            Switch { .. } | Wakeup(_) | Traced(..) | Stack(_, Moment::Sampled, _)
        );
        if was_of_use
            && is_event
            && limit.cpus.as_ref().is_none_or(|cpus| cpus.contains(record.cpu))
        {
            let (now, (second, count)) =
                (record.time.0 / Nanos::seconds(1).0, counts.entry(record.cpu).or_default());
            (*second, *count) = (now, if *second == now { *count + 1 } else { 1 });
            *most = (*count, record.cpu).max(*most);
        }
    }
}

impl Controller for Shared {
    fn after_round(&mut self, run: &mut Run) -> Result<()> {
        let is_over = self.0.borrow().exceeded().is_some();
        if is_over {
            run.finish();
        }
        Ok(())
    }
}

impl Sink for Shared {
    fn start(&mut self, start: &mut Start) -> Result<()> {
        start.observe_records(Box::new(self.clone()));
        Ok(())
    }

    fn finish(&mut self, end: &mut End) -> Result<()> {
        let rates = self.0.borrow();
        let (count, cpu) = rates.most;
        end.note(match rates.exceeded() {
            Some(limit) => format!("the run ended early, since CPU {cpu} had more than the {limit} events in a second that --sampling-limit allows"),
            None => format!("the most events in a second were {count}, on CPU {cpu}"),
        });
        Ok(())
    }
}
