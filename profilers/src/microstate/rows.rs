//! The table of microstates.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use prof_core::identity::{Identity, Serial};
use prof_core::report::{Column, Format, Report, Row, RowType};
use prof_core::sched::Reason;
use prof_core::{Comm, Context, FieldType, Nanos, Outcome, Pid, Schema, Thread, Tid, Window};
use serde::Serialize;
use serde::ser::Serializer;

use crate::columns::{COMM, PID, THREAD, WINDOW};
use crate::pools::pattern;

/// Text has this many rows of groups.
const GROUPS_LISTED: usize = 30;
/// The rows of this many exited threads are reported without waiting for the window's end.
const MAX_EXITED: usize = 4_096;

#[derive(Clone, Copy)]
pub(super) enum Microstate {
    Running,
    User,
    System,
    Irq,
    Softirq,
    Runqueue,
    Futex,
    Disk,
    Net,
    Pipe,
    Poll,
    Timer,
    Child,
    Fault,
    Stopped,
    Other,
    Unknown,
    Quota,
    Lock,
    Frozen,
}

/// In the order of the fields of `microstate:times`, which plugins may rely on.
const NAMES: [&str; 20] = [
    "running", "user", "system", "irq", "softirq", "runqueue", "futex", "disk", "net", "pipe",
    "poll", "timer", "child", "fault", "stopped", "other", "unknown", "quota", "lock", "frozen",
];

const COLUMNS: [Microstate; NAMES.len()] = {
    use Microstate::*;
    [
        Running, User, System, Irq, Softirq, Runqueue, Quota, Futex, Lock, Disk, Net, Pipe, Poll,
        Timer, Child, Fault, Stopped, Frozen, Other, Unknown,
    ]
};

impl Microstate {
    pub(super) fn of(reason: Reason) -> Self {
        match reason {
            Reason::Futex => Self::Futex,
            Reason::Disk => Self::Disk,
            Reason::Net => Self::Net,
            Reason::Pipe => Self::Pipe,
            Reason::Poll => Self::Poll,
            Reason::Timer => Self::Timer,
            Reason::Child => Self::Child,
            Reason::Fault => Self::Fault,
            Reason::Stopped => Self::Stopped,
            Reason::Quota => Self::Quota,
            Reason::Lock => Self::Lock,
            Reason::Frozen => Self::Frozen,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Times {
    pub(super) by_state: [Nanos; NAMES.len()],
    /// On a CPU, which `--extra` shares out.
    pub(super) run: Nanos,
    /// Whether it did anything but sleep.
    pub(super) is_awake: bool,
}

impl Times {
    /// Of the event for a thread's time in a window.
    pub(super) fn schema() -> Schema {
        let field = |(index, name)| (name, index * size_of::<Nanos>(), FieldType::U64);
        Schema::new(
            "microstate:times",
            &NAMES.into_iter().enumerate().map(field).collect::<Vec<_>>(),
        )
    }

    #[inline]
    pub(super) fn add(&mut self, state: Microstate, time: Nanos) {
        self.by_state[state as usize] += time;
        if matches!(state, Microstate::Running) {
            self.run += time;
        }
    }

    pub(super) fn wall(&self) -> Nanos {
        self.by_state.iter().fold(Nanos(0), |sum, time| sum + *time)
    }

    fn runnable(&self) -> Nanos {
        self.run
            + self.by_state[Microstate::Runqueue as usize]
            + self.by_state[Microstate::Quota as usize]
    }

    fn merge(&mut self, other: &Self) {
        self.by_state.iter_mut().zip(other.by_state).for_each(|(sum, time)| *sum += time);
        self.run += other.run;
        self.is_awake |= other.is_awake;
    }

    fn named(&self) -> impl Iterator<Item = (&'static str, Nanos)> {
        let all = COLUMNS.map(|state| (NAMES[state as usize], self.by_state[state as usize]));
        all.into_iter().filter(|(_, time)| *time > Nanos(0))
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.named())
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Group(Comm),
    Thread(Pid, Tid, Serial),
}

#[derive(Default)]
struct Sum {
    /// The latest to be added.
    thread: Thread,
    has_one_name: bool,
    threads: u64,
    times: Times,
}

/// One window's rows.
#[derive(Default)]
pub(super) struct Sums {
    rows: BTreeMap<Key, Sum>,
    /// The times of the exited threads whose rows are out already, and how many they are.
    reported: (Times, u64),
    /// The threads that left the scope alive, and count once if they come back.
    away: BTreeMap<Serial, (Identity, Times)>,
    /// The threads' time in `quota`, by the path of the cgroup whose quota it was.
    pub(super) throttled: BTreeMap<Rc<str>, Nanos>,
}

#[derive(Serialize)]
struct MicrostateRow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<Tid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<Pid>,
    comm: Comm,
    threads: u64,
    wall_ns: Nanos,
    states: &'a Times,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct TotalsRow {
    real_ns: Nanos,
    run_ns: Nanos,
    threads: u64,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct ThrottledRow<'a> {
    cgroup: &'a str,
    owner: String,
    total_ns: Nanos,
    #[serde(flatten)]
    window: Window,
}

static THROTTLED: RowType = RowType::sentence(
    "throttled",
    &[
        Column::label("cgroup"),
        Column::label("owner").titled("the CPU quota of "),
        Column::duration("total_ns").titled(" held threads back for ").formatted(Format::Rounded),
        WINDOW,
    ],
);

static TOTALS: RowType = RowType::sentence(
    "totals",
    &[
        Column::duration("real_ns").titled("real time "),
        Column::duration("run_ns").titled(", run time "),
        Column::count("threads").titled(", threads: "),
        WINDOW,
    ],
);

/// A table with a column for each state that `shown` has.
fn table_of(shown: &Times, by_thread: bool) -> &'static RowType {
    static TABLE: RowType = RowType::table("microstate", &[]);
    let (threads, states) = (Column::count("threads"), Column::breakdown("states"));
    let mut columns = match by_thread {
        true => vec![THREAD, PID, COMM, threads],
        false => vec![COMM, threads.titled("threads")],
    };
    columns.extend([Column::duration("wall_ns"), states, WINDOW]);
    columns
        .extend(shown.named().map(|(name, _)| states.titled(name).formatted(Format::Share(name))));
    TABLE.with_columns(&columns)
}

fn total(sums: &[Sum]) -> (Times, u64) {
    let mut times = Times::default();
    sums.iter().for_each(|sum| times.merge(&sum.times));
    (times, sums.iter().map(|sum| sum.threads).sum())
}

/// Text shows the first `listed`.
fn report_rows(
    sums: &[Sum],
    listed: usize,
    by_thread: bool,
    window: Window,
    context: &mut Context,
) -> Outcome {
    let row_type = table_of(&total(&sums[..listed]).0, by_thread);
    for (index, Sum { thread, has_one_name, threads, times }) in sums.iter().enumerate() {
        let row = MicrostateRow {
            tid: by_thread.then_some(thread.tid),
            pid: by_thread.then_some(thread.pid),
            comm: if *has_one_name { thread.comm } else { pattern(&thread.comm) },
            threads: *threads,
            wall_ns: times.wall(),
            states: times,
            window,
        };
        context.report(Report::Row(Row::of(row_type, &row)?.shown_in_text(index < listed)));
    }
    Ok(())
}

impl Sums {
    /// Keeps the times of a thread that may come back in this window.
    pub(super) fn set_aside(&mut self, thread: Identity, times: &Times) {
        let (latest, sum) = self.away.entry(thread.serial).or_default();
        *latest = thread;
        sum.merge(times);
    }

    /// Takes the last of a thread's times in this window.
    pub(super) fn add(&mut self, thread: Identity, mut times: Times, by_thread: bool) {
        self.away.remove(&thread.serial).inspect(|(_, earlier)| times.merge(earlier));
        if times.wall() == Nanos(0) {
            return;
        }
        let key = if by_thread {
            Key::Thread(thread.pid, thread.tid, thread.serial)
        } else {
            Key::Group(pattern(&thread.comm))
        };
        let sum = self.rows.entry(key).or_default();
        sum.has_one_name = sum.threads == 0 || sum.has_one_name && sum.thread.comm == thread.comm;
        (sum.thread, sum.threads) = (*thread, sum.threads + 1);
        sum.times.merge(&times);
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows.len() >= MAX_EXITED
    }

    /// Reports the rows by thread that there are so far, which are all of threads that have exited.
    pub(super) fn report_exited(&mut self, so_far: Window, context: &mut Context) -> Outcome {
        let sums: Vec<_> = std::mem::take(&mut self.rows).into_values().collect();
        let (times, threads) = total(&sums);
        self.reported.0.merge(&times);
        self.reported.1 += threads;
        context.report(Report::Heading(so_far, None));
        report_rows(&sums, sums.len(), true, so_far, context)
    }

    pub(super) fn report(
        mut self,
        window: Window,
        real_ns: Nanos,
        by_thread: bool,
        context: &mut Context,
    ) -> Outcome {
        for (thread, times) in std::mem::take(&mut self.away).into_values() {
            self.add(thread, times, by_thread);
        }
        let mut sums: Vec<_> = self.rows.into_values().collect();
        sums.sort_by_key(|sum| (!sum.times.is_awake, Reverse(sum.times.runnable())));
        let awake = sums.partition_point(|sum| sum.times.is_awake);
        let listed = if by_thread { awake } else { awake.min(GROUPS_LISTED) };
        let (all, threads) = total(&sums);
        let (run_ns, threads) = (all.run + self.reported.0.run, threads + self.reported.1);
        context.report(Report::Heading(window, None));
        context.report(Report::Row(Row::of(
            &TOTALS,
            &TotalsRow { real_ns, run_ns, threads, window },
        )?));
        report_rows(&sums, listed, by_thread, window, context)?;
        for (label, rest) in [
            ("less busy threads", &sums[listed..awake]),
            ("threads that only slept", &sums[awake..]),
        ] {
            let (times, threads) = total(rest);
            let mut parts: Vec<_> = times
                .named()
                .map(|(name, time)| (100.0 * time.0 as f64 / times.wall().0 as f64, name))
                .collect();
            parts.sort_by(|a, b| b.0.total_cmp(&a.0));
            let parts: Vec<_> = parts
                .iter()
                .filter(|(share, _)| *share >= 0.05)
                .map(|(share, name)| format!("{share:.1}% {name}"))
                .collect();
            if threads > 0 {
                context
                    .report(Report::Remark(format!("{label}: {threads} ({})", parts.join(", "))));
            }
        }
        for (cgroup, &total_ns) in &self.throttled {
            context.report(Report::Row(Row::of(
                &THROTTLED,
                &ThrottledRow { cgroup, owner: crate::wording::cgroup(cgroup), total_ns, window },
            )?));
        }
        Ok(())
    }
}
