//! The one warning about lost events, which text, JSON and stderr all use.

use std::collections::BTreeMap;

use prof_core::report::Report;
use prof_core::{CpuSet, GapCause, Nanos, Window};
use serde::Serialize;

use crate::cover::Cover;

/// What a loss comes to.
#[derive(Serialize)]
pub(crate) struct Warning {
    unknown_percent: f64,
    #[serde(rename = "warning")]
    pub(crate) text: String,
}

/// What a gap hides.
#[derive(Clone, Copy, PartialEq)]
enum Hidden {
    States,
    Events,
    Stacks,
}

impl Hidden {
    fn by(cause: GapCause) -> Self {
        match cause {
            GapCause::Traced => Self::Events,
            GapCause::Stacks => Self::Stacks,
            _ => Self::States,
        }
    }
}

#[derive(Default)]
struct Loss {
    events: u64,
    cpus: CpuSet,
}

/// Of a window, or of the run.
#[derive(Default)]
struct Sums {
    losses: BTreeMap<GapCause, Loss>,
    /// The time for which prof was watching.
    watched: Nanos,
    /// The part of it that lies in gaps, by what they hide.
    in_gaps: [Nanos; 3],
    /// If a device follows the threads' states: their time that is unknown, and all their time.
    threads: Option<(Nanos, Nanos)>,
    /// Stays whose end never came.
    unfinished: u64,
}

#[derive(Default)]
pub(crate) struct Losses {
    is_of_file: bool,
    covers: [Cover; 3],
    /// The part of this window for which the run was stopped.
    stopped: Nanos,
    window: Sums,
    run: Sums,
}

impl Losses {
    pub(crate) fn new(is_of_file: bool) -> Self {
        Self { is_of_file, ..Self::default() }
    }

    /// Takes any report. At a window's end, returns what is to be said of that window.
    #[inline]
    pub(crate) fn take(&mut self, report: &Report) -> Option<Warning> {
        match report {
            Report::Lost(gap) => {
                let loss = self.window.losses.entry(gap.cause).or_default();
                loss.events = loss.events.saturating_add(gap.events);
                gap.cpu.into_iter().for_each(|cpu| loss.cpus.insert(cpu));
                let stretch = Window { start: gap.start, end: gap.end };
                self.covers[Hidden::by(gap.cause) as usize].add(stretch);
            }
            Report::Stopped(stop) => self.stopped += stop.end - stop.start,
            Report::ThreadTime(time) => {
                self.window.add_threads(time.unknown, time.observed);
                self.window.unfinished =
                    self.window.unfinished.saturating_add(time.unfinished_stays);
                self.run.add_threads(Nanos(0), time.earlier);
            }
            Report::WindowEnd(window) => {
                let sums = self.end_window(*window);
                let warning = sums.warning(self.is_of_file);
                self.run.add(sums);
                return warning;
            }
            _ => {}
        }
        None
    }

    fn end_window(&mut self, window: Window) -> Sums {
        let watched = window.end - window.start - std::mem::take(&mut self.stopped);
        let in_gaps = self.covers.each_mut().map(|cover| cover.take_until(window.end).min(watched));
        Sums { watched, in_gaps, ..std::mem::take(&mut self.window) }
    }

    /// Forgets the window that ends at `now`.
    pub(crate) fn discard(&mut self, now: Nanos) {
        self.end_window(Window { start: now, end: now });
    }

    pub(crate) fn of_run(&self) -> Option<Warning> {
        self.run.warning(self.is_of_file)
    }
}

impl Sums {
    fn add_threads(&mut self, unknown: Nanos, observed: Nanos) {
        let so_far = self.threads.get_or_insert_default();
        *so_far = (so_far.0 + unknown, so_far.1 + observed);
    }

    fn add(&mut self, other: Self) {
        for (cause, more) in other.losses {
            let loss = self.losses.entry(cause).or_default();
            loss.events = loss.events.saturating_add(more.events);
            more.cpus.iter().for_each(|cpu| loss.cpus.insert(cpu));
        }
        self.watched += other.watched;
        self.in_gaps.iter_mut().zip(other.in_gaps).for_each(|(sum, time)| *sum += time);
        other.threads.inspect(|(unknown, observed)| self.add_threads(*unknown, *observed));
        self.unfinished = self.unfinished.saturating_add(other.unfinished);
    }

    fn warning(&self, is_of_file: bool) -> Option<Warning> {
        let percent = |(part, whole): (Nanos, Nanos)| {
            (100.0 * part.0 as f64 / whole.0.max(1) as f64).min(100.0)
        };
        let [states, events, stacks] = self.in_gaps.map(|time| percent((time, self.watched)));
        let unknown_percent = self.threads.map_or(states, percent).max(events);
        let mut causes: Vec<_> =
            self.losses.iter().map(|(cause, loss)| loss.describe(*cause, is_of_file)).collect();
        // A switch that went unreported is also the missing end of a stay.
        if self.unfinished > 0 && !self.losses.contains_key(&GapCause::Unreported) {
            causes.push(format!(
                "no event marks the end of {}",
                count(self.unfinished, "stay", "stays")
            ));
        }
        let is_of_stacks = unknown_percent == 0.0
            && causes.len() == usize::from(self.losses.contains_key(&GapCause::Stacks));
        if causes.is_empty() && unknown_percent.max(stacks) > 0.0 {
            causes.push("events were lost in an earlier window".into());
        }
        let effect = match is_of_stacks {
            true => format!("{} of the time lacks stacks", share(stacks)),
            false => format!("{} of the time is unknown", share(unknown_percent)),
        };
        let text = format!("{effect}: {}", causes.join("; "));
        (!causes.is_empty()).then_some(Warning { unknown_percent, text })
    }
}

impl Loss {
    fn describe(&self, cause: GapCause, is_of_file: bool) -> String {
        let place = match self.cpus.iter().next() {
            Some(_) => format!(" on CPU {}", self.cpus),
            None => String::new(),
        };
        let lost = match (self.events, Hidden::by(cause)) {
            (0, Hidden::Stacks) => "stacks may be missing".into(),
            (0, _) => "events may be missing".into(),
            (stacks, Hidden::Stacks) => count(stacks, "stack was lost", "stacks were lost"),
            (events, _) => count(events, "event was lost", "events were lost"),
        };
        let why = match cause {
            GapCause::Unreported => {
                let switches = count(self.events, "context switch", "context switches");
                return format!("the kernel did not report {switches}");
            }
            GapCause::Stacks if self.events == 0 => {
                "sampling was throttled, a buffer was nearly full, or the CPU came online during the run"
            }
            GapCause::Traced if self.events == 0 => {
                "a buffer was nearly full, the CPU came online, or new threads were not yet covered"
            }
            GapCause::Overflow | GapCause::Stacks | GapCause::Traced if is_of_file => {
                "the buffer was full"
            }
            GapCause::Stacks => {
                "the buffer was full (try a larger -m, a narrower scope or fewer stacks)"
            }
            GapCause::Overflow | GapCause::Traced => "the buffer was full (try a larger -m)",
            GapCause::Damaged => "part of the file is damaged",
            GapCause::Hotplug => "it came online during the run",
            GapCause::Late => "of arriving too late to be put in order",
            _ => "the kernel did not deliver everything",
        };
        format!("{lost}{place} because {why}")
    }
}

fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

fn share(percent: f64) -> String {
    match percent {
        ..0.1 => "under 0.1%".into(),
        10.0..99.5 | 100.0.. => format!("{percent:.0}%"),
        _ => format!("{percent:.1}%"),
    }
}
