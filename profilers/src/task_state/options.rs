//! The command line of `task-state`.

use prof_core::stack::StackNeeds;
use prof_core::{NameFilter, Nanos, State, StateSet, TypedTime};

use crate::heat::HeatOption;
use crate::stacks::StackOptions;
use crate::threshold;

/// Show how long threads spend running, waiting for a CPU and blocked
///
/// A stay is one stretch in one state: R on a CPU, RD runnable but waiting for one, S sleeping,
/// D uninterruptible, T stopped, t traced, I an idle kernel thread, P parked. The table gives the
/// number of stays in each state and their lengths. Stays that are still going on are listed
/// under it, so a hung thread shows.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof task-state -- make -j4                   a command and all that it starts
  prof task-state -p 1234 --perins -i 1s        each thread of a process, every second
  prof task-state -D --than 10ms -d 30          disk and lock waits over 10 ms, anywhere
  prof task-state --filter 'java,python*' -d 5  threads chosen by name
  prof task-state -g --than 10ms -p 1234        where each long wait was, and its waker's stack
  prof task-state --flame-graph waits.svg -- make")]
pub(super) struct Options {
    /// Show sleeping (S) stays only; combines with -D
    #[arg(short = 'S', long)]
    interruptible: bool,

    /// Show uninterruptible (D) stays only; combines with -S
    #[arg(short = 'D', long)]
    uninterruptible: bool,

    /// Show every state but S
    #[arg(long, conflicts_with = "interruptible")]
    no_interruptible: bool,

    /// Watch only threads with these names or globs, as in 'java,python*'
    #[arg(long, value_name = "NAMES")]
    pub(super) filter: Option<NameFilter>,

    /// Give each thread its own rows
    #[arg(long)]
    pub(super) perins: bool,

    /// Print each wait longer than this, with its waker (a bare number is nanoseconds)
    #[arg(long, value_name = "TIME", value_parser = threshold::parse)]
    pub(super) than: Option<TypedTime>,

    /// Give each process that starts during the run its own report, when it exits
    #[arg(long)]
    pub(super) per_process: bool,

    /// When feeding another profiler, emit the scheduler's events instead of stays
    #[arg(long)]
    pub(super) raw: bool,

    /// When feeding another profiler, name the waker in every stay
    #[arg(long)]
    pub(super) wakers: bool,

    /// When feeding another profiler with -g, take the stacks of all waits over a millisecond, but only a sample of the shorter ones
    #[arg(long, conflicts_with = "than")]
    pub(super) sample_stacks: bool,

    /// Do not find out the reason for each wait. This saves a little overhead
    #[arg(long)]
    pub(super) no_reasons: bool,

    /// Whether its consumer has the same `filter`, and so misses nothing by it.
    #[arg(long, hide = true)]
    pub(super) shares_filter: bool,

    /// Whether its consumer applies `-C` itself.
    #[arg(long, hide = true)]
    pub(super) every_cpu: bool,

    /// Whether its consumer follows threads outside the scope.
    #[arg(long, hide = true)]
    pub(super) followed: bool,

    #[command(flatten)]
    pub(super) heatmap: HeatOption,

    #[command(flatten)]
    pub(super) stacks: StackOptions,

    /// In the flame graph, stack each waker on top of the thread that it woke
    #[arg(long, requires = "flame_graph", help_heading = "Stacks")]
    pub(super) flame_wakers: bool,
}

impl Options {
    /// The states to report.
    pub(super) fn states(&self) -> StateSet {
        let none = StateSet::default();
        match (self.interruptible, self.uninterruptible) {
            (true, true) => none.with(State::Sleeping).with(State::Uninterruptible),
            (true, false) => none.with(State::Sleeping),
            (false, true) => none.with(State::Uninterruptible),
            _ if self.no_interruptible => StateSet::ALL.without(State::Sleeping),
            _ => StateSet::ALL,
        }
    }

    /// Whether anything shows who ended a wait.
    pub(super) fn shows_wakers(&self) -> bool {
        self.wakers || self.than.is_some() || self.flame_wakers
    }

    /// A wait longer than this is printed, or has its stack counted.
    pub(super) fn threshold(&self) -> Nanos {
        let without_than = if self.stacks.wanted() { Nanos(0) } else { Nanos::NEVER };
        self.than.map_or(without_than, |than| than.span)
    }

    pub(super) fn stack_needs(&self) -> StackNeeds {
        let mut needs = StackNeeds::default();
        if self.stacks.wanted() {
            needs = self.stacks.parts();
            needs.short_waits = self.sample_stacks;
            needs.waits_over =
                Some(if self.sample_stacks { StackNeeds::TICK } else { self.threshold() });
            needs.wakers = self.shows_wakers() && !self.sample_stacks;
        }
        needs
    }

    /// Whether a source's totals for the whole scope, and its open stays, give all that is asked for.
    pub(super) fn needs_only_totals(&self) -> bool {
        self.filter.is_none()
            && self.threshold() == Nanos::NEVER
            && !self.heatmap.is_given()
            && !(self.perins || self.per_process || self.raw || self.wakers || self.followed)
    }

    /// The switch-outs that those states need.
    pub(super) fn switch_outs(&self) -> StateSet {
        let states = self.states();
        if states.contains(State::Running) {
            StateSet::ALL
        } else if self.interruptible {
            // A signal can cancel a sleep with no wakeup. Seeing the thread block again, in any
            // state, keeps that later wakeup from being taken for this sleep's.
            StateSet::ALL.without(State::Running).without(State::RunDelay)
        } else {
            states.with(State::Dead)
        }
    }
}
