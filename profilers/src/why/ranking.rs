//! Groups a window's chains by culprit, and puts those in the order in which they matter.

use std::cmp::Reverse;
use std::ops::Deref;

use prof_core::{Nanos, State};
use rustc_hash::FxHashMap;

use super::own_waits::OwnWaits;
use crate::disk_queues::Queue;
use crate::folding::{brief, main_function};
use crate::waits::{
    CriticalPath, CulpritId, Evidence, Findings, Leaf, Node, NodeId, Root, Verdict, verdict,
};

/// One wait this long is a problem, however rare.
pub(super) const STALL: Nanos = Nanos::millis(50);
/// Waits for work that are shorter than this, on average, are what a service does all day.
const SLOW_WORK: Nanos = Nanos::millis(10);
/// Run delay that comes in shorter waits is the price of being woken, not a shortage of CPUs.
const TIME_SLICE: Nanos = Nanos::micros(700);
/// A culprit is a problem if it holds somebody up for one part in this many of the window.
const PROBLEM_SHARE: u64 = 10;
/// In the ranking, time that may have been idle counts for one part in this many.
const DOUBT: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Chain<'a> {
    pub(super) first: &'a Node,
    pub(super) last: &'a Node,
    pub(super) last_id: NodeId,
    pub(super) leaf: &'a Leaf,
    pub(super) verdict: Verdict,
}

/// One root cause.
pub(super) struct Culprit<'a> {
    /// Those that have its verdict first, and then the longest.
    pub(super) chains: Vec<Chain<'a>>,
    /// That of its first chain.
    pub(super) verdict: Verdict,
    /// For how long it held anybody up.
    pub(super) wall: Nanos,
    /// The time of the threads that it blocked. If it may have blocked none, its wall time.
    pub(super) weight: Nanos,
    /// Its part in one wait at most, and when that wait began.
    pub(super) longest: (Nanos, Nanos),
    pub(super) is_problem: bool,
}

impl<'a> Culprit<'a> {
    pub(super) fn main(&self) -> &Chain<'a> {
        &self.chains[0]
    }

    pub(super) fn root(&self) -> Root {
        self.main().leaf.root
    }

    /// The chains that have its verdict, or a surer one.
    pub(super) fn counted(&self) -> impl Iterator<Item = &Chain<'a>> + Clone {
        self.chains.iter().filter(|chain| chain.verdict <= self.verdict)
    }

    pub(super) fn is_run_delay(&self) -> bool {
        self.main().last.pause.is_none() && matches!(self.root(), Root::Runqueue | Root::Wakeup)
    }

    fn score(&self) -> u64 {
        let score = self.weight.0 + self.longest.0.0;
        if self.verdict == Verdict::Blocked { score } else { score / DOUBT }
    }
}

pub(super) struct Ranking<'a> {
    findings: Findings<'a>,
    /// In order of rank. The idle ones are last.
    pub(super) culprits: Vec<Culprit<'a>>,
    /// The end of the chain by which a command waited for a slow serial step.
    pub(super) serial: Option<(NodeId, Root)>,
    pub(super) disks: Vec<Queue>,
    /// What there is to say of time that the CPUs lost.
    pub(super) interruptions: Option<String>,
}

impl<'a> Deref for Ranking<'a> {
    type Target = Findings<'a>;

    fn deref(&self) -> &Findings<'a> {
        &self.findings
    }
}

impl<'a> Ranking<'a> {
    /// A user who has chosen a threshold takes any longer wait for a stall.
    pub(super) fn new(findings: Findings<'a>, than: Option<Nanos>) -> Self {
        let stall = than.filter(|than| *than >= TIME_SLICE).map_or(STALL, |than| than.min(STALL));
        let mut all = judged_chains(&findings);
        let serial = serial_chain(&findings, &mut all);
        let own = OwnWaits::among(&all, &findings);
        let mut groups = FxHashMap::<_, Vec<Chain>>::default();
        for chain in all {
            groups
                .entry((culprit_of(&findings, &chain), chain.verdict == Verdict::Idle))
                .or_default()
                .push(chain);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(key, _)| *key);
        let groups = merge_alike(&findings, groups.into_iter().map(|(_, chains)| chains).collect());
        let mut culprits: Vec<_> =
            groups.into_iter().map(|chains| weigh(&findings, &own, chains, stall)).collect();
        let is_serial = |chain: &Chain| serial == Some((chain.last_id, chain.leaf.root));
        let is_in_deadlock = |chain: &Chain| {
            let mut members = findings.deadlocks.iter().flat_map(|deadlock| &deadlock.cycle);
            chain.leaf.root == Root::Open
                && members.any(|member| member.thread.serial == chain.last.members[0].0.serial)
        };
        culprits.sort_by_cached_key(|culprit| {
            let leads =
                culprit.chains.iter().any(|chain| is_serial(chain) || is_in_deadlock(chain));
            (
                !leads,
                culprit.verdict == Verdict::Idle,
                !culprit.is_problem,
                Reverse(culprit.score()),
            )
        });
        Self { findings, culprits, serial, disks: Vec::new(), interruptions: None }
    }

    /// Every chain, in the order of rank.
    pub(super) fn all_chains(&self) -> impl Iterator<Item = &Chain<'a>> {
        self.culprits.iter().flat_map(|culprit| &culprit.chains)
    }

    /// A chain's steps, from the waiter on.
    pub(super) fn steps(&self, chain: &Chain) -> Vec<&'a Node> {
        let chains = self.findings.tables.chains;
        let mut steps: Vec<_> = chains.backwards(chain.last_id).map(|id| chains.node(id)).collect();
        steps.reverse();
        steps
    }
}

fn judged_chains<'a>(findings: &Findings<'a>) -> Vec<Chain<'a>> {
    let (chains, mut all) = (findings.tables.chains, Vec::new());
    for &first in &findings.first_steps {
        let for_all = verdict::of_step(chains, first).map(|verdict| match verdict {
            Verdict::Undecided
                if verdict::takes_turns_with_others(chains, first, &findings.first_steps) =>
            {
                Verdict::Blocked
            }
            verdict => verdict,
        });
        all.extend(chains.leaves_under(first).into_iter().map(|(last_id, leaf)| {
            let own = verdict::of_chain(chains, last_id, leaf.root);
            // What turned out idle stays so, unless the step is known to be on a lock.
            let verdict = match for_all {
                Some(Verdict::Undecided) | None => own,
                Some(verdict) => verdict,
            };
            Chain { first: chains.node(first), last: chains.node(last_id), last_id, leaf, verdict }
        }));
    }
    all
}

/// A thread that waits for a child or a pipe may be idle, but not if it waits for the step that
/// sets the command's time.
fn serial_chain(findings: &Findings, all: &mut [Chain]) -> Option<(NodeId, Root)> {
    let step = findings.critical_path.as_ref().and_then(CriticalPath::serial_step)?;
    let ends_in_it = |chain: &&mut Chain| {
        let is_own = chain.last.parent.is_none();
        (chain.last.step.apart.is_some() || chain.verdict != Verdict::Idle && !is_own)
            && chain.last.members.iter().all(|(member, _)| step.is_of(member))
            && chain.leaf.sum.total.0 >= step.total().0 / 2
    };
    // A reader of its output says more than its ancestors do. Of those, the one with the longest
    // chain is nearest to the command.
    let length = |chain: &Chain| findings.chains.backwards(chain.last_id).count();
    let best = all
        .iter_mut()
        .filter(ends_in_it)
        .max_by_key(|chain| (Reverse(chain.verdict), length(chain), chain.leaf.sum.total))
        .filter(|chain| chain.verdict != Verdict::Blocked)?;
    best.verdict = Verdict::Blocked;
    Some((best.last_id, best.leaf.root))
}

/// The graph keeps apart much that a reader would take for one cause: a thread's long and short
/// runs in one function, stacks that differ only in what is folded away, and waits with no stack.
fn merge_alike<'a>(findings: &Findings, mut groups: Vec<Vec<Chain<'a>>>) -> Vec<Vec<Chain<'a>>> {
    let in_order = |chains: &mut Vec<Chain>| {
        chains.sort_by_key(|chain| (chain.verdict, Reverse(chain.leaf.sum.total)))
    };
    groups.iter_mut().for_each(in_order);
    groups.sort_by_cached_key(|chains| {
        (findings.frames(chains[0].last).is_empty(), Reverse(chains[0].leaf.sum.total))
    });
    let (mut merged, mut places) = (Vec::<Vec<Chain>>::new(), FxHashMap::default());
    for chains in groups {
        let Chain { last, leaf, verdict, .. } = chains[0];
        let (frames, step, new) = (findings.frames(last), last.step, merged.len());
        let place = match leaf.root {
            _ if last.pause.is_some() => None,
            Root::Running => main_function(frames),
            Root::Timer | Root::Open | Root::Readers => Some(brief(frames)),
            _ => None,
        };
        let key = |place| {
            (step.group, step.apart, leaf.root, step.reason, verdict == Verdict::Idle, place)
        };
        let found = place.map_or(new, |place| *places.entry(key(place)).or_insert(new));
        // The largest of its sort takes those that have no stack.
        places.entry(key(String::new())).or_insert(found);
        match merged.get_mut(found) {
            Some(others) => others.extend(chains),
            None => merged.push(chains),
        }
    }
    merged.iter_mut().for_each(in_order);
    merged
}

/// The time that a culprit takes to wake up is part of its sleep.
fn culprit_of(findings: &Findings, chain: &Chain) -> CulpritId {
    let is_waking_up =
        chain.leaf.root == Root::Wakeup && chain.last.step.state == Some(State::RunDelay);
    let siblings =
        chain.last.parent.filter(|_| is_waking_up).map(|id| &findings.chains.node(id).children);
    let siblings = siblings.into_iter().flatten().map(|id| findings.chains.node(*id));
    let mut leaves = siblings
        .filter(|node| node.step.group == chain.last.step.group)
        .flat_map(|node| &node.leaves);
    let sleep = leaves.find(|leaf| matches!(leaf.root, Root::Timer | Root::Disk | Root::Net));
    sleep.filter(|sleep| sleep.sum.total > chain.leaf.sum.total).unwrap_or(chain.leaf).culprit
}

fn weigh<'a>(
    findings: &Findings,
    own: &OwnWaits,
    mut chains: Vec<Chain<'a>>,
    stall: Nanos,
) -> Culprit<'a> {
    // A little of a wait for a reply that is surely blocked must not hide much more that may be.
    let with = |verdict| chains.iter().filter(move |chain| chain.verdict == verdict);
    let blocked: u64 = with(Verdict::Blocked).map(|chain| chain.leaf.sum.total.0).sum();
    let mut replies =
        with(Verdict::Undecided).filter(|chain| chain.first.step.evidence == Evidence::Reply);
    if replies.any(|chain| chain.leaf.sum.longest.0.0 / 2 > blocked) {
        chains.sort_by_key(|chain| Reverse(chain.leaf.sum.total));
    }
    let (verdict, longest) = (chains[0].verdict, Default::default());
    let mut culprit =
        Culprit { chains, verdict, wall: Nanos(0), weight: Nanos(0), longest, is_problem: false };
    // For each sort of wait, the union of its spans is known, but not of those with this verdict.
    let mut sums = FxHashMap::<(Verdict, CulpritId), Nanos>::default();
    let (mut waited, mut calls) = (Nanos(0), 0);
    for Chain { first, leaf, .. } in culprit.counted() {
        *sums.entry((Verdict::at_most(first.step.evidence), leaf.culprit)).or_default() +=
            leaf.sum.total;
        // A stalled loop's own running is the cause, and no wait.
        waited += if first.step.state == Some(State::Running) { Nanos(0) } else { leaf.sum.total };
        calls += leaf.sum.calls;
    }
    let mut walls = FxHashMap::<CulpritId, Nanos>::default();
    for (&(sort, id), &sum) in &sums {
        let wall = walls.entry(id).or_default();
        *wall = findings.chains.culprits.wall_time(id, sort).min(sum).max(*wall);
    }
    for (&id, wall) in &mut walls {
        *wall = own.limit(id, culprit.counted()).unwrap_or(Nanos::NEVER).min(*wall);
    }
    culprit.wall = Nanos(walls.values().map(|wall| wall.0).sum()).min(findings.observed);
    culprit.weight =
        if verdict == Verdict::Blocked { waited.max(culprit.wall) } else { culprit.wall };
    // All of a wait for a pause is the pause's, whatever was done in it.
    let sum_of =
        |chain: &Chain| if chain.first.pause.is_some() { chain.first.sum } else { chain.leaf.sum };
    culprit.longest =
        culprit.counted().map(|chain| sum_of(chain).longest).max().unwrap_or_default();
    // A union forgets its older spans, and so can fall short of one long wait.
    culprit.wall = culprit.wall.max(culprit.longest.0.min(findings.observed));
    let mean = Nanos(sums.values().map(|sum| sum.0).sum::<u64>() / calls.max(1));
    culprit.is_problem = is_problem(findings, &culprit, mean, stall);
    culprit
}

fn is_problem(findings: &Findings, culprit: &Culprit, mean: Nanos, stall: Nanos) -> bool {
    let is_large = culprit.wall.0 >= findings.observed.0 / PROBLEM_SHARE;
    let has_stall = culprit.longest.0 >= stall;
    let is_contended = |chain: &&Chain| {
        findings
            .chains
            .backwards(chain.last_id)
            .map(|id| findings.chains.node(id).step.evidence)
            .any(|evidence| {
                matches!(
                    evidence,
                    Evidence::Lock
                        | Evidence::Readers
                        | Evidence::Pause
                        | Evidence::Pauser
                        | Evidence::Stall
                )
            })
    };
    let contended = culprit.counted().filter(is_contended).map(|chain| chain.leaf.sum.total.0);
    let is_contended = contended.sum::<u64>() > culprit.weight.0 / 2;
    match (culprit.verdict, culprit.root()) {
        (Verdict::Idle, _) => false,
        _ if culprit.is_run_delay() => {
            culprit.wall.0 >= findings.observed.0 / 100
                && (has_stall || is_large && mean >= TIME_SLICE)
        }
        (Verdict::Undecided, Root::Idle) => false,
        (Verdict::Undecided, _) => is_large && (has_stall || mean >= SLOW_WORK),
        (_, Root::Running | Root::Net | Root::Outside) if !is_contended => {
            has_stall || is_large && mean >= SLOW_WORK
        }
        _ => has_stall || is_large,
    }
}
