//! Decides whether a chain's waiter was blocked or idle, where the wait alone does not show it.

use prof_core::{Nanos, State};
use serde::Serialize;

use super::chains::{Chains, Node, NodeId, Root};
use super::evidence::Evidence;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Blocked,
    Undecided,
    Idle,
}

impl Verdict {
    pub(crate) const NAMES: &[&str] = &["blocked", "undecided", "idle"];

    /// The most that a wait with this evidence can turn out to be.
    #[inline]
    pub(crate) fn at_most(evidence: Evidence) -> Self {
        match evidence {
            _ if evidence.proves_blocking() || evidence == Evidence::Reply => Self::Blocked,
            _ if evidence.proves_idleness() => Self::Idle,
            _ => Self::Undecided,
        }
    }
}

/// What was going on at the far end of a chain.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Background {
    Work,
    /// A sleep, which may stand for work or set the pace of it.
    Sleep,
    /// A timeout while a request was unanswered.
    Delay,
    Quiet,
    Unknown,
    /// The wait had no waker to ask about, or was as good as over.
    Silent,
}

/// The first step after the waiter's own that says anything decides.
fn background(chains: &Chains, last: NodeId, root: Root) -> Background {
    let steps =
        chains.backwards(last).map(|id| chains.node(id)).filter(|node| node.parent.is_some());
    let told = steps.filter_map(|node| match (node.step.state, node.step.evidence) {
        (Some(State::Running), _) | (_, Evidence::Reply) => Some(Background::Work),
        (_, evidence) if evidence.proves_blocking() => Some(Background::Work),
        (_, Evidence::Sleep | Evidence::Doubtful) => Some(Background::Sleep),
        (_, Evidence::Delay) => Some(Background::Delay),
        (_, Evidence::Input | Evidence::Nothing) => Some(Background::Quiet),
        _ => None,
    });
    let last = chains.node(last);
    told.last().unwrap_or(match root {
        Root::Open | Root::Wakeup if last.parent.is_none() => Background::Silent,
        Root::Open | Root::Timer | Root::Interrupt => Background::Quiet,
        _ if last.step.evidence == Evidence::Unexplained => Background::Quiet,
        _ => Background::Unknown,
    })
}

/// The verdict on one chain, taken alone.
pub(crate) fn of_chain(chains: &Chains, last: NodeId, root: Root) -> Verdict {
    use Background::*;
    let first = chains.backwards(last).last().unwrap_or(last);
    let evidence = chains.node(first).step.evidence;
    match (Verdict::at_most(evidence), evidence, background(chains, last, root)) {
        // The server had the request and did nothing: a long poll, or a timer of its own.
        (_, Evidence::Reply, Quiet | Delay) if first != last => Verdict::Undecided,
        (verdict, Evidence::Doubtful, _) => verdict,
        (_, Evidence::Unexplained, Unknown) => Verdict::Idle,
        (Verdict::Undecided, _, Quiet | Silent) => Verdict::Idle,
        (verdict, ..) => verdict,
    }
}

/// The verdict on all chains of a first step whose waits decide nothing by themselves. A worker
/// that waits for work is idle, even for the moments in which its dispatcher runs.
pub(crate) fn of_step(chains: &Chains, first: NodeId) -> Option<Verdict> {
    let node = chains.node(first);
    let evidence = node.step.evidence;
    if !matches!(evidence, Evidence::Thread | Evidence::Condition | Evidence::Unexplained) {
        return None;
    }
    let (mut total, mut quiet, mut asleep) = (0, 0, 0);
    for (last, leaf) in chains.leaves_under(first) {
        let (background, Nanos(time)) = (background(chains, last, leaf.root), leaf.sum.total);
        total += if background == Background::Silent { 0 } else { time };
        asleep += if background == Background::Sleep { time } else { 0 };
        let is_quiet = of_chain(chains, last, leaf.root) == Verdict::Idle;
        quiet += if is_quiet && background != Background::Silent { time } else { 0 };
    }
    let shares_futex = node.main_object().is_some_and(|seen| seen.is_shared);
    // Threads that take turns at one futex are woken by each other. So are a few kinds of pool,
    // but their members do not sleep while the others wait.
    let takes_turns = evidence != Evidence::Unexplained
        && is_woken_by(chains, node, [node])
        && (shares_futex && evidence == Evidence::Thread || node.had_queue && asleep > total / 2);
    let is_pool = evidence == Evidence::Condition && shares_futex && !node.was_broadcast;
    Some(match () {
        () if total == 0 || quiet > total / 2 => Verdict::Idle,
        () if takes_turns => Verdict::Blocked,
        () if is_pool && quiet + asleep > total / 2 => Verdict::Idle,
        () => Verdict::Undecided,
    })
}

/// Threads of several names can take turns at one futex too. Whoever hands out work never waits there.
pub(crate) fn takes_turns_with_others(
    chains: &Chains,
    first: NodeId,
    all_firsts: &[NodeId],
) -> bool {
    let futex_of = |node: &Node| {
        node.main_object()
            .filter(|_| node.step.evidence == Evidence::Thread)
            .map(|seen| (seen.object.id, seen.is_shared))
    };
    let Some((futex, true)) = futex_of(chains.node(first)) else { return false };
    let others = all_firsts.iter().map(|id| chains.node(*id));
    is_woken_by(
        chains,
        chains.node(first),
        others.filter(|other| futex_of(other).is_some_and(|(id, _)| id == futex)),
    )
}

/// Whether the members of these steps mostly woke it.
fn is_woken_by<'a>(
    chains: &Chains,
    node: &Node,
    steps: impl IntoIterator<Item = &'a Node>,
) -> bool {
    let own: rustc_hash::FxHashSet<_> =
        steps.into_iter().flat_map(|step| &step.members).map(|(one, _)| one.serial).collect();
    let wakers = node.children.iter().flat_map(|child| &chains.node(*child).members);
    let by_own = wakers.filter(|(waker, _)| own.contains(&waker.serial)).map(|(_, time)| time.0);
    own.len() > 1 && by_own.sum::<u64>() > node.sum.total.0 / 2
}
