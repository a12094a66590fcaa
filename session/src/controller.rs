//! Steers a run from its own thread.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use prof_core::{Counters, Engine, Nanos};

use crate::sink::Sinks;

/// Steers a run between rounds of records. A closure that takes a [`Run`] is one.
pub trait Controller {
    /// The devices have seen every event up to [`Run::now`]. An error ends the run.
    fn after_round(&mut self, run: &mut Run) -> Result<()>;
}

impl<F: FnMut(&mut Run) -> Result<()>> Controller for F {
    fn after_round(&mut self, run: &mut Run) -> Result<()> {
        self(run)
    }
}

/// Lets one value be both a controller and a [`Sink`](crate::Sink). What it asks of the run
/// happens after its call, so the two never overlap.
impl<C: Controller + ?Sized> Controller for Rc<RefCell<C>> {
    fn after_round(&mut self, run: &mut Run) -> Result<()> {
        self.borrow_mut().after_round(run)
    }
}

/// A run, as a controller sees it. What a controller asks for is done as soon as it returns,
/// before the next controller is called.
#[non_exhaustive]
pub struct Run {
    /// The time that the events have reached.
    pub now: Nanos,
    /// The engine's counters.
    pub counters: Counters,
    /// Whether this round was the last.
    pub is_finished: bool,
    /// For a file: the bytes read, and its size if that is known.
    pub progress: Option<(u64, Option<u64>)>,
    ends_window: bool,
    finishes: bool,
    wants_census: bool,
    notes: Vec<String>,
}

impl Run {
    /// Ends the window, so that every root reports. If the source counts, that takes a few rounds.
    pub fn end_window(&mut self) {
        self.ends_window = true;
    }

    /// Ends the run.
    pub fn finish(&mut self) {
        self.finishes = true;
    }

    /// Has a live source list all threads again.
    pub fn request_census(&mut self) {
        self.wants_census = true;
    }

    /// Tells the user something.
    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }
}

/// Calls a controller and does what it asks, but for a window's end if `later_window_end` is there
/// to take that. Returns whether it wants a census.
pub(crate) fn call(
    controller: &mut dyn Controller,
    engine: &mut Engine<Sinks>,
    progress: Option<(u64, Option<u64>)>,
    later_window_end: Option<&mut bool>,
) -> Result<bool> {
    let mut run = Run {
        now: engine.now(),
        counters: engine.counters(),
        is_finished: engine.is_finished(),
        progress,
        ends_window: false,
        finishes: false,
        wants_census: false,
        notes: Vec::new(),
    };
    let outcome = controller.after_round(&mut run);
    run.notes.into_iter().for_each(|text| engine.output().note(text));
    match later_window_end {
        Some(is_wanted) => *is_wanted |= run.ends_window,
        None if run.ends_window => engine.end_window(false),
        None => {}
    }
    if run.finishes {
        engine.finish();
    }
    outcome.map(|()| run.wants_census)
}
