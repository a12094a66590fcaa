//! Decides when a flight recorder writes its window.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use prof_core::Nanos;
use prof_core::report::Report;
use prof_core::stay::Stay;
use prof_output::rounded;
use prof_sources::host;

use crate::stalls::{Stall, TAIL};
use crate::{Run, Sink};

const MAX_DUMPS_FOR_WAITS: u32 = 100;

/// Has a flight recorder write its window, from any thread.
#[derive(Clone, Debug, Default)]
pub struct DumpHandle(Arc<Mutex<Option<Nanos>>>);

impl DumpHandle {
    /// The window is written once the events have reached the present.
    pub fn request(&self) {
        self.requested_at().get_or_insert_with(host::now);
    }

    /// The time of a request that the events have reached.
    pub(crate) fn take_due(&self, now: Nanos) -> Option<Nanos> {
        self.requested_at().take_if(|time| *time <= now)
    }

    fn requested_at(&self) -> MutexGuard<'_, Option<Nanos>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Triggers {
    window: Nanos,
    /// The latest long wait, until it has been acted on.
    long_wait: Rc<Cell<Option<Stay>>>,
    /// The longest stall since the last file.
    stall: Option<Stall>,
    handle: DumpHandle,
    quiet_until: Nanos,
    dumps_for_waits: u32,
}

impl Triggers {
    pub(super) fn new(
        window: Nanos,
        long_wait: Rc<Cell<Option<Stay>>>,
        handle: DumpHandle,
    ) -> Self {
        Self { window, long_wait, stall: None, handle, quiet_until: Nanos(0), dumps_for_waits: 0 }
    }

    /// `dump` is given the time and the reason, and returns a note on what it wrote.
    pub(super) fn check(
        &mut self,
        run: &mut Run,
        mut dump: impl FnMut(Nanos, &str) -> Result<Option<String>>,
    ) -> Result<()> {
        let now = run.now;
        if self.handle.take_due(now).is_some() {
            dump(now, "")?.into_iter().for_each(|text| run.note(text));
        }
        // One file for each half window is enough to show every long wait.
        let may_dump = now >= self.quiet_until
            && !run.is_finished
            && self.dumps_for_waits < MAX_DUMPS_FOR_WAITS;
        if may_dump && let Some(why) = self.take_reason(now) {
            dump(now, &why)?.into_iter().for_each(|text| run.note(text));
            self.quiet_until = now + Nanos(self.window.0 / 2);
            self.dumps_for_waits += 1;
            if self.dumps_for_waits == MAX_DUMPS_FOR_WAITS {
                run.note(format!(
                    "long waits have triggered {MAX_DUMPS_FOR_WAITS} files, which is the limit; \
                     they will trigger no more"
                ));
            }
        }
        Ok(())
    }

    /// For the file at the run's end, which stands in for one that was still due.
    pub(super) fn last_reason(&mut self) -> Option<String> {
        self.take_reason(Nanos::NEVER).filter(|_| self.dumps_for_waits < MAX_DUMPS_FOR_WAITS)
    }

    fn take_reason(&mut self, now: Nanos) -> Option<String> {
        let stall = self.stall.take_if(|stall| stall.span().end + TAIL <= now).map(|stall| {
            format!(" after {} ({}, {})", stall.trigger, rounded(stall.duration_ns), stall.summary)
        });
        stall.or_else(|| {
            let stay = self.long_wait.take()?;
            let (millis, state) = (stay.duration.0 as f64 / 1e6, stay.state.letters());
            Some(format!(" after a wait of {millis:.3} ms in {state}"))
        })
    }
}

impl Sink for Triggers {
    fn report(&mut self, report: &Report) {
        // One stall may hold up several threads, and a later one must not put the file off for ever.
        let replaces = |new: &Stall| {
            self.stall.as_ref().is_none_or(|old| {
                new.duration_ns > old.duration_ns && new.start_ns < old.span().end
            })
        };
        if let Some(stall) = Stall::of(report).filter(replaces) {
            self.stall = Some(stall);
        }
    }
}
