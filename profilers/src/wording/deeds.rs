//! Says what the threads at the end of a chain did.

use prof_core::identity::Identity;
use prof_core::sched::Reason;
use prof_core::{Nanos, State};

use super::{awaited, mainly, name, object_of};
use crate::waits::{Evidence, Node, Root, Step, Tables};

/// What a chain's last step was doing, in words that name no thread, object or address. Causes are
/// matched by these across runs, and whether or not the wait has ended.
pub(crate) fn activity(root: Root, last: &Step) -> &'static str {
    match (root, last.reason, last.evidence) {
        _ if last.state == Some(State::Stopped) => "stopped by a signal",
        (Root::Running, ..) => "running",
        (Root::Runqueue, ..) => "taking the CPU",
        (Root::Quota | Root::IdleCpu, ..) => "held back by a CPU quota",
        (Root::Wakeup, ..) => "waking up",
        (Root::Readers, ..) => "waiting for a lock's readers",
        (Root::Idle, ..) | (.., Evidence::SetAside) => "waiting for other events",
        (Root::Timer | Root::Open, Reason::Timer, _) | (Root::Timer, _, Evidence::Sleep) => {
            "sleeping"
        }
        (Root::Timer, ..) => "waiting for a timeout",
        (Root::Disk, ..) | (Root::Open, Reason::Disk, _) => "waiting for the disk",
        (Root::Net | Root::Open, _, Evidence::Reply) => "waiting for a reply",
        (Root::Net, _, Evidence::Input) => "waiting for a client",
        (Root::Net, ..) => "waiting for the network",
        (Root::Open, _, Evidence::Lock) => "waiting for a lock",
        (Root::Open | Root::Interrupt | Root::Stopped, ..) => "waiting",
        (Root::Outside, ..) => "out of prof's sight",
        (
            Root::Unseen
            | Root::Gap
            | Root::History
            | Root::Depth
            | Root::Overload
            | Root::Unknown
            | Root::Unsampled,
            ..,
        ) => "doing something unknown",
    }
}

/// A sentence that a time completes, as in "holder[12] slept". `node` is the last step.
pub(crate) fn deed(
    tables: Tables,
    node: &Node,
    root: Root,
    threads: &[(Identity, Nanos)],
) -> String {
    let who = mainly(threads);
    let has =
        if threads.first().is_some_and(|(first, _)| name(first) == who) { "has" } else { "have" };
    let step = &node.step;
    let place = tables.objects.place(step.place);
    match (root, step.evidence) {
        (Root::Running, _) => format!("{who} ran"),
        (Root::Runqueue, _) => format!("{who} took the CPU"),
        (Root::Timer, Evidence::Lock) => format!("{who} timed out waiting {}", awaited(node, true)),
        (Root::Timer, _) if step.reason == Reason::Poll => format!("{who} waited for a timer"),
        (Root::Timer, Evidence::Nothing) => format!("{who} waited for a timeout"),
        (Root::Timer, _) => format!("{who} slept"),
        (Root::Disk, _) => format!("{who} waited for the disk {}", place.unwrap_or_default()),
        (Root::Net, Evidence::Reply) => match place {
            Some(peer) => format!("{who} waited for a reply from {peer}"),
            None => format!("{who} waited for packets on the network"),
        },
        (Root::Net, Evidence::Resource) => {
            format!("{who} waited for {} to take its data", place.unwrap_or("the network"))
        }
        (Root::Net, Evidence::Input) => format!("{who} waited for a client to send more"),
        (Root::Net, _) => format!("{who} waited for the network"),
        (Root::Quota, _) => match tables.cgroup(node) {
            Some(path) => format!("the CPU quota of {} held back {who}", super::cgroup(path)),
            None => format!("a cgroup's CPU quota held back {who}"),
        },
        (Root::IdleCpu, _) => format!("a CPU quota, most likely, kept {who} off an idle CPU"),
        (Root::Wakeup, _) => format!("{who} waited for a CPU after a wakeup"),
        (Root::Readers, _) => {
            format!("several readers held {}", object_of(node, true).as_deref().unwrap_or("a lock"))
        }
        (Root::Idle, _) => format!("{who} owed a reply, but only waited for other requests"),
        (Root::Stopped, _) => format!("a signal stopped {who}"),
        (Root::Open, _) if step.state == Some(State::Stopped) => {
            format!("{who} {has} been stopped")
        }
        (Root::Open, _) if step.reason == Reason::Timer => format!("{who} {has} been asleep"),
        (Root::Open, evidence) if evidence.proves_blocking() || evidence == Evidence::Reply => {
            format!("{who} {has} been stuck, waiting {}", awaited(node, false))
        }
        (Root::Open, _) => format!("{who} {has} been waiting {}", awaited(node, false)),
        (Root::Outside, _) if step.state.is_none() => {
            format!("{who} went unseen, outside the scope,")
        }
        (Root::Outside, _) if step.state == Some(State::RunDelay) => {
            format!("{who} waited for a CPU behind threads that the trace does not show")
        }
        _ if step.state.is_none() => format!("{who} went unseen"),
        _ => format!("{who} waited {}", awaited(node, false)),
    }
    .trim_end()
    .trim_end_matches(", waiting")
    .to_owned()
}
