//! How reports speak of the [wait graph](crate::waits)'s threads, activities, objects and shares.

mod cgroups;
mod deeds;
mod steps;

use prof_core::identity::Identity;
use prof_core::object::ObjectKind;
use prof_core::sched::Reason;
use prof_core::{Nanos, State};
use rustc_hash::FxHashMap;

use crate::pools;
use crate::waits::{Evidence, Hint, Node, Object, Root, Step, UNBORN, is_goroutine};
pub(crate) use cgroups::cgroup;
pub(crate) use deeds::{activity, deed};
pub(crate) use steps::{OBJECT, ObjectFields, STEP, StepFields};

/// How many of a group's ids are listed.
const IDS: usize = 4;

pub(crate) fn percent(part: Nanos, whole: Nanos) -> String {
    match 100.0 * part.0 as f64 / whole.0.max(1) as f64 {
        ..0.1 => "under 0.1%".into(),
        share @ ..0.95 => format!("{share:.1}%"),
        share => format!("{share:.0}%"),
    }
}

pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The sum for each name, the longest first.
pub(crate) fn summed(items: impl Iterator<Item = (String, Nanos)>) -> Vec<(String, Nanos)> {
    let mut sums = std::collections::BTreeMap::<String, Nanos>::new();
    items.for_each(|(name, time)| *sums.entry(name).or_default() += time);
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
    sums
}

/// Some steps' threads and their times, the longest first.
pub(crate) fn members<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<(Identity, Nanos)> {
    let mut sums = FxHashMap::<_, (Identity, Nanos)>::default();
    for (thread, time) in nodes.into_iter().flat_map(|node| &node.members) {
        sums.entry(thread.serial).or_insert((*thread, Nanos(0))).1 += *time;
    }
    let mut sums: Vec<_> = sums.into_values().collect();
    sums.sort_by_key(|(thread, time)| (std::cmp::Reverse(*time), thread.tid));
    sums
}

pub(crate) fn name(thread: &prof_core::Thread) -> String {
    format!("{}[{}]", thread.comm, thread.tid)
}

/// As in "holder[12]" or "8 worker-* threads [17, 15, 16, 18, …]".
pub(crate) fn who(members: &[(Identity, Nanos)]) -> String {
    let [(first, _), _, ..] = members else {
        return members.first().map(|(only, _)| name(only)).unwrap_or_default();
    };
    let all = || members.iter().map(|(thread, _)| thread);
    let group = [first.comm, pools::pattern(&first.comm)].into_iter().find(|group| {
        all().all(|thread| thread.comm == *group || pools::pattern(&thread.comm) == *group)
    });
    let noun = if all().all(|thread| thread.is_leader()) { "processes" } else { "threads" };
    let each =
        |thread: &Identity| if group.is_some() { thread.tid.to_string() } else { name(thread) };
    let mut ids: Vec<_> = all().take(IDS).map(each).collect();
    ids.extend((members.len() > IDS).then(|| "…".into()));
    match group {
        Some(_) if is_goroutine(first) => {
            format!("{} goroutines [{}]", members.len(), ids.join(", "))
        }
        Some(group) => format!("{} {group} {noun} [{}]", members.len(), ids.join(", ")),
        None => format!("{} {noun} ({})", members.len(), ids.join(", ")),
    }
}

/// The same, but only the first if it has nearly all the time.
pub(crate) fn mainly(members: &[(Identity, Nanos)]) -> String {
    let total: u64 = members.iter().map(|(_, time)| time.0).sum();
    let stands_out = members.first().is_some_and(|(_, time)| time.0 >= total / 10 * 9);
    who(if stands_out { &members[..1] } else { members })
}

/// What JSON calls an object's kind. A futex that shows no sign of being a lock has none.
pub(crate) fn kind_of(object: &Object, step: &Step) -> Option<&'static str> {
    Some(match object.kind {
        ObjectKind::Futex if !may_be_lock(step) => return None,
        ObjectKind::Futex | ObjectKind::KernelLock | ObjectKind::FileLock => "lock",
        ObjectKind::Socket => "socket",
        ObjectKind::Pipe => "pipe",
        ObjectKind::File => "file",
        ObjectKind::Disk => "disk",
        ObjectKind::None => return None,
    })
}

fn may_be_lock(step: &Step) -> bool {
    use Evidence::*;
    matches!(step.evidence, Lock | Readers | Thread | InRequest | Stall)
        && !matches!(step.hint, Some(Hint::ParkingLock | Hint::Gil | Hint::Sleep))
        && (step.evidence == Lock || step.hint != Some(Hint::Condition))
}

/// As in "the lock cache_lock".
pub(crate) fn the_object(object: &Object, is_lock: bool) -> String {
    let at = if object.name.starts_with("0x") { "at " } else { "" };
    let noun = match object.kind {
        ObjectKind::Futex if is_lock => "lock",
        ObjectKind::Futex => "lock or condition",
        ObjectKind::KernelLock => "kernel lock",
        ObjectKind::FileLock => "lock on",
        ObjectKind::Socket | ObjectKind::Pipe
            if object.name.starts_with("socket:") || object.name.starts_with("pipe:") =>
        {
            return object.name.to_string();
        }
        ObjectKind::Socket => "socket",
        ObjectKind::Pipe => "pipe",
        ObjectKind::Disk => "disk",
        ObjectKind::File | ObjectKind::None => "file",
    };
    format!("the {noun} {at}{}", object.name)
}

/// What a step waits on, if that is known and worth saying.
pub(crate) fn object_of(node: &Node, is_lock: bool) -> Option<String> {
    if node.step.hint == Some(Hint::Gil) {
        return Some("Python's GIL".into());
    }
    let seen = node.main_object()?;
    kind_of(&seen.object, &node.step)?;
    let is_lock = is_lock || matches!(node.step.evidence, Evidence::Lock | Evidence::Readers);
    let others = if seen.time.0 < node.sum.total.0 / 4 * 3 && node.objects.len() > 1 {
        " and others"
    } else {
        ""
    };
    Some(the_object(&seen.object, is_lock) + others)
}

/// What a step's threads wait for, as in "for a reply on the socket …".
pub(crate) fn awaited(node: &Node, is_lock: bool) -> String {
    let (Step { state, reason, evidence, .. }, object) = (node.step, object_of(node, is_lock));
    let goal = match (state, reason, evidence) {
        (Some(UNBORN), ..) => "to be started",
        (Some(State::RunDelay), Reason::Quota, _) => "for CPU quota",
        (Some(State::RunDelay), ..) => "for a CPU",
        (.., Evidence::Pause | Evidence::Pauser) => return "for the pause to end".into(),
        (.., Evidence::Lock | Evidence::Readers) => {
            return format!("for {}", object.as_deref().unwrap_or("a lock"));
        }
        (.., Evidence::Reply) => "for a reply",
        (.., Evidence::Input) => "for the next request",
        (.., Evidence::Condition) => "on a condition",
        (_, Reason::Child, _) => "for a child",
        (.., Evidence::Work) => "for work",
        (_, Reason::Net | Reason::Pipe, Evidence::Resource) => "for room to write",
        (_, Reason::Disk, _) if object.is_none() => "for the disk",
        (.., Evidence::InRequest | Evidence::Delay) => "in the middle of a request",
        _ => "",
    };
    let on = object.map(|object| format!("on {object}"));
    [Some(goal).filter(|goal| !goal.is_empty()), on.as_deref()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

/// One word for what a step's threads were doing.
pub(crate) fn doing(step: &Step) -> &'static str {
    step.state.map_or("unknown", |state| doing_in(state, step.reason))
}

pub(crate) fn doing_in(state: State, reason: Reason) -> &'static str {
    reason.name().unwrap_or(match state {
        State::Running => "running",
        State::RunDelay => "runqueue",
        State::Stopped | State::Traced => "stopped",
        UNBORN => "unborn",
        _ => "blocked",
    })
}

/// What a chain's end adds to its last step, if anything.
pub(crate) fn name_of_root(root: Root, last: &Step) -> Option<&'static str> {
    let is_runnable = last.state == Some(State::RunDelay);
    Some(match root {
        Root::Running | Root::Disk | Root::Runqueue | Root::Quota => return None,
        Root::Timer if last.reason == Reason::Timer => return None,
        Root::Timer if last.reason == Reason::None => "woken by a timer",
        Root::Timer => "until it timed out",
        Root::Net => "woken by the network",
        Root::Interrupt => "woken by an interrupt",
        Root::IdleCpu => "nobody, for so long that a CPU quota had most likely run out",
        Root::Wakeup if is_runnable => "nobody: it was coming out of idle",
        Root::Wakeup => "for its wakeup to take effect",
        Root::Open => "still waiting at the end",
        Root::Outside if is_runnable => "threads that the trace does not show",
        Root::Outside if last.state.is_none() => "outside the scope",
        Root::Outside => "woken by a thread that prof cannot see",
        Root::Unseen => "unknown: this was before its first event",
        Root::Gap => "unknown: its events are missing",
        Root::History => "unknown: older than the history that is kept",
        Root::Depth => "unknown: the chain is longer than prof follows",
        Root::Overload => "unknown: there were too many chains to follow them all",
        Root::Unsampled => "unknown: these short waits were summed, and none was sampled",
        Root::Readers => "held by readers",
        Root::Stopped => "stopped by a signal",
        Root::Idle => "waiting for other requests",
        Root::Unknown => "unknown: no wakeup was seen that explains it",
    })
}
