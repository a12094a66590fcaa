//! The command line of `task-state`.

use prof_core::{Error, NameFilter, Nanos, State, StateSet, TypedTime};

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
  prof task-state --filter 'java,python*' -d 5  threads chosen by name")]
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
    #[arg(long, value_name = "TIME", value_parser = parse_threshold)]
    pub(super) than: Option<TypedTime>,

    /// Give each process that starts during the run its own report, when it exits
    #[arg(long)]
    pub(super) per_process: bool,
}

fn parse_threshold(text: &str) -> Result<TypedTime, Error> {
    TypedTime::parse(text, Nanos(1))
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
