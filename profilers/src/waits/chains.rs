//! The sums of one window: a tree in which equal chains share a path.

use std::rc::Rc;

use prof_core::identity::{Identity, Serial};
use prof_core::sched::Reason;
use prof_core::{Comm, Nanos, Pid, State, Thread, Window};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::culprits::{CulpritId, Culprits};
use super::evidence::Evidence;
use super::hints::Hint;
use super::loops::Away;
use super::objects::{Object, ObjectKey, Objects, PlaceKey};
use super::stacks::StackKey;
use super::verdict::Verdict;

const MAX_NODES: usize = 40_000;
const MAX_MEMBERS: usize = 100_000;
const MAX_SAMPLES: usize = 64;
const MAX_COUNTED_SAMPLES: usize = 500_000;
const MAX_OBJECTS: usize = 8;
/// Looking through this many is quicker than hashing.
const FEW: usize = 4;

/// What makes two steps equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    /// `None` if it is not known.
    pub(crate) state: Option<State>,
    pub(crate) stack: StackKey,
    pub(crate) reason: Reason,
    /// The threads' name, or their pool's.
    pub(crate) group: Comm,
    /// The thread, if it is kept apart from its namesakes.
    pub(crate) apart: Option<Serial>,
    /// The disk, or the peer on another machine.
    pub(crate) place: PlaceKey,
    pub(crate) evidence: Evidence,
    /// That of its stack.
    pub(crate) hint: Option<Hint>,
    pub(crate) away: Away,
    /// For a running thread, whether one wait was long enough to have several samples of it. That
    /// keeps a rare slow request apart from the ordinary ones.
    pub(crate) is_sustained: bool,
}

/// Where a chain ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Root {
    Running,
    Timer,
    Disk,
    Net,
    Interrupt,
    /// The last step's thread had the CPU that the one before was waiting for.
    Runqueue,
    Quota,
    /// The thread could run, and its own CPU stayed idle.
    IdleCpu,
    /// The waker had done its part, and the wakeup was on its way.
    Wakeup,
    /// The wait had not ended.
    Open,
    Outside,
    /// The thread had not yet come into sight.
    Unseen,
    Gap,
    History,
    Depth,
    Overload,
    Unknown,
    /// Several readers had the lock, and it does not say which.
    Readers,
    /// A server that owed a reply was waiting for other requests.
    Idle,
    /// A signal had stopped the thread.
    Stopped,
    /// Short waits were summed, and none of their sort was sampled.
    Unsampled,
}

impl Root {
    /// What reports call them, by number.
    pub(crate) const NAMES: &[&str] = &[
        "running",
        "timer",
        "disk",
        "net",
        "interrupt",
        "runqueue",
        "quota",
        "idle_cpu",
        "wakeup",
        "open",
        "outside",
        "unseen",
        "gap",
        "history",
        "depth",
        "overload",
        "unknown",
        "readers",
        "idle",
        "stopped",
        "unsampled",
    ];
}

const _: () = assert!(Root::NAMES.len() == Root::Unsampled as usize + 1);

impl Serialize for Root {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(Self::NAMES[*self as usize])
    }
}

/// The time of one wait whose chains end at one root in one thread.
pub(crate) struct Cause {
    pub(crate) root: Root,
    pub(crate) culprit: Thread,
    pub(crate) time: Nanos,
    /// The first of those chains, from its end: each step, and its thread and object in this wait.
    pub(crate) steps: Vec<(NodeId, Thread, ObjectKey)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(u32);

/// Time, and how many waits had a part in it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sum {
    pub(crate) total: Nanos,
    pub(crate) calls: u64,
    /// The most that one wait added, and when that wait began.
    pub(crate) longest: (Nanos, Nanos),
    latest_wait: u64,
    of_latest_wait: Nanos,
}

/// The wait being charged.
#[derive(Clone, Copy, Default)]
struct Current {
    number: u64,
    start: Nanos,
    /// If it is a sum, how many waits that has.
    summed: Option<u64>,
}

impl Sum {
    #[inline]
    fn add(&mut self, time: Nanos, Current { number, start, summed }: Current) {
        if std::mem::replace(&mut self.latest_wait, number) != number {
            (self.calls, self.of_latest_wait) = (self.calls + summed.unwrap_or(1), Nanos(0));
        }
        self.total += time;
        self.of_latest_wait += summed.map_or(time, |count| Nanos(time.0 / count.max(1)));
        if self.of_latest_wait > self.longest.0 {
            self.longest = (self.of_latest_wait, start);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Leaf {
    pub(crate) root: Root,
    pub(crate) sum: Sum,
    pub(crate) culprit: CulpritId,
    /// For [`Root::Runqueue`]: the part in which another CPU was idle.
    pub(crate) beside_idle_cpu: Nanos,
    /// The part that it got by sampling.
    pub(crate) estimated: Nanos,
}

/// One of the objects that a step's waits were on.
#[derive(Debug)]
pub(crate) struct Seen {
    pub(crate) object: Rc<Object>,
    pub(crate) time: Nanos,
    /// Whether several threads waited on it.
    pub(crate) is_shared: bool,
    first_waiter: Serial,
}

#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) step: Step,
    pub(crate) parent: Option<NodeId>,
    pub(crate) children: Vec<NodeId>,
    pub(crate) leaves: Vec<Leaf>,
    /// Of its leaves and all that is below it, once the tree is [finished](Chains::finish).
    pub(crate) sum: Sum,
    /// The threads and their times; once the tree is finished, the longest first.
    pub(crate) members: Vec<(Identity, Nanos)>,
    pub(crate) lacks_members: bool,
    /// The one that entered it last, whose chain is being followed.
    pub(super) latest_member: Thread,
    pub(super) latest_object: ObjectKey,
    /// The objects that have had the most time.
    pub(crate) objects: Vec<Seen>,
    /// Whether threads in the same wait were left out between it and a child.
    pub(crate) had_queue: bool,
    /// Whether a wakeup on its futex woke several threads at once.
    pub(crate) was_broadcast: bool,
    /// Whether some waiter was a real-time thread, and its waker a lesser one.
    pub(crate) outranked_waker: bool,
    /// The process whose stop-the-world pause this step or an earlier one waits for.
    pub(crate) pause: Option<Pid>,
    /// An even choice among the samples of running code.
    pub(crate) samples: Vec<StackKey>,
    recent_children: [Option<NodeId>; FEW],
    samples_seen: usize,
    sample_stride: usize,
}

impl Node {
    pub(crate) fn main_object(&self) -> Option<&Seen> {
        self.objects.iter().max_by_key(|seen| seen.time)
    }

    #[inline]
    pub(super) fn add_object(
        &mut self,
        key: ObjectKey,
        objects: &Objects,
        waiter: Serial,
        time: Nanos,
    ) {
        self.latest_object = key;
        let Some(object) = objects.get(key) else { return };
        let is_same = |seen: &&mut Seen| {
            Rc::ptr_eq(&seen.object, object) || object.id != 0 && seen.object.id == object.id
        };
        if let Some(seen) = self.objects.iter_mut().find(is_same) {
            seen.time += time;
            seen.is_shared |= seen.first_waiter != waiter;
            // A name is an address once its process has gone.
            if !Rc::ptr_eq(&seen.object, object) && !object.name.starts_with("0x") {
                seen.object = object.clone();
            }
        } else if !object.name.is_empty() {
            if self.objects.len() >= MAX_OBJECTS {
                self.objects.sort_by_key(|seen| std::cmp::Reverse(seen.time));
                self.objects.pop();
            }
            self.objects.push(Seen {
                object: object.clone(),
                time,
                is_shared: false,
                first_waiter: waiter,
            });
        }
    }
}

#[derive(Default)]
pub(crate) struct Chains {
    nodes: Vec<Node>,
    ids: FxHashMap<(Option<NodeId>, Step), NodeId>,
    /// Places among a node's members, but for the first.
    members: FxHashMap<(NodeId, Serial), usize>,
    wait: Current,
    pub(crate) culprits: Culprits,
    recent_firsts: [Option<NodeId>; FEW],
    /// The time of waits whose first step there was no room for.
    pub(crate) left_out: Nanos,
    /// If the walk counts them, how often each step was sampled in each stack.
    pub(crate) sample_counts: FxHashMap<(NodeId, StackKey), u64>,
}

impl Chains {
    pub(crate) fn next_wait(&mut self, start: Nanos) {
        self.wait = Current { number: self.wait.number + 1, start, summed: None };
    }

    pub(super) fn next_waits(&mut self, start: Nanos, count: u64) {
        self.wait = Current { number: self.wait.number + 1, start, summed: Some(count) };
    }

    /// Whether there is room to keep namesakes apart.
    pub(crate) fn is_roomy(&self) -> bool {
        self.nodes.len() < MAX_NODES / 2
    }

    #[inline]
    pub(crate) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    #[inline]
    pub(crate) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }

    /// The node for a step after `parent`, if there is room for it.
    #[inline]
    pub(crate) fn enter(
        &mut self,
        parent: Option<NodeId>,
        step: &Step,
        thread: &Identity,
        time: Nanos,
    ) -> Option<NodeId> {
        // Most steps are like one of the last few that were entered from the same place.
        let recent =
            parent.map_or(&self.recent_firsts, |parent| &self.node(parent).recent_children);
        let id = match recent.iter().flatten().find(|id| self.node(**id).step == *step) {
            Some(id) => *id,
            None => self.find(parent, *step, *thread)?,
        };
        let node = &mut self.nodes[id.0 as usize];
        node.sum.add(time, self.wait);
        node.latest_member = **thread;
        let listed = node.members.iter().take(FEW).position(|(one, _)| one.serial == thread.serial);
        let known = listed.or_else(|| self.members.get(&(id, thread.serial)).copied());
        match known {
            Some(index) => node.members[index].1 += time,
            None if self.members.len() < MAX_MEMBERS => {
                self.members.insert((id, thread.serial), node.members.len());
                node.members.push((*thread, time));
            }
            None => node.lacks_members = true,
        }
        Some(id)
    }

    fn find(&mut self, parent: Option<NodeId>, step: Step, thread: Identity) -> Option<NodeId> {
        let id = self.ids.get(&(parent, step)).copied().or_else(|| self.add(parent, step, thread));
        let recent = match parent {
            Some(parent) => &mut self.node_mut(parent).recent_children,
            None => &mut self.recent_firsts,
        };
        recent.rotate_right(1);
        recent[0] = id;
        id
    }

    #[cold]
    fn add(&mut self, parent: Option<NodeId>, step: Step, thread: Identity) -> Option<NodeId> {
        let id = Some(self.nodes.len())
            .filter(|count| *count < MAX_NODES)
            .map(|count| NodeId(count as u32))?;
        let is_pause = matches!(step.evidence, Evidence::Pause | Evidence::Pauser);
        let pause = parent.and_then(|id| self.node(id).pause).or(is_pause.then_some(thread.pid));
        self.nodes.push(Node {
            step,
            parent,
            children: Vec::new(),
            leaves: Vec::new(),
            sum: Sum::default(),
            members: vec![(thread, Nanos(0))],
            lacks_members: false,
            latest_member: *thread,
            latest_object: ObjectKey::default(),
            objects: Vec::new(),
            had_queue: false,
            was_broadcast: false,
            outranked_waker: false,
            pause,
            recent_children: [None; FEW],
            samples: Vec::new(),
            samples_seen: 0,
            sample_stride: 1,
        });
        self.ids.insert((parent, step), id);
        parent.into_iter().for_each(|parent| self.node_mut(parent).children.push(id));
        Some(id)
    }

    /// Charges `time` to a chain. Its culprit held the waiter up during `span`.
    #[inline]
    pub(crate) fn end(
        &mut self,
        id: NodeId,
        root: Root,
        (time, span): (Nanos, Window),
        at_most: Verdict,
    ) -> &mut Leaf {
        let Node { leaves, step, pause, .. } = &mut self.nodes[id.0 as usize];
        let index = leaves.iter().position(|leaf| leaf.root == root).unwrap_or_else(|| {
            let culprit = self.culprits.of(step, root, *pause);
            let (sum, beside_idle_cpu, estimated) = Default::default();
            leaves.push(Leaf { root, sum, culprit, beside_idle_cpu, estimated });
            leaves.len() - 1
        });
        let leaf = &mut leaves[index];
        leaf.sum.add(time, self.wait);
        self.culprits.add(leaf.culprit, at_most, (time, span));
        leaf
    }

    pub(crate) fn add_sample(&mut self, id: NodeId, stack: StackKey, is_counted: bool) {
        let counts = &mut self.sample_counts;
        if is_counted && (counts.len() < MAX_COUNTED_SAMPLES || counts.contains_key(&(id, stack))) {
            *counts.entry((id, stack)).or_default() += 1;
        }
        let node = self.node_mut(id);
        if node.samples_seen.is_multiple_of(node.sample_stride) {
            node.samples.push(stack);
        }
        node.samples_seen += 1;
        if node.samples.len() == MAX_SAMPLES {
            node.samples = node.samples.iter().copied().step_by(2).collect();
            node.sample_stride *= 2;
        }
    }

    /// Puts everything in order, the longest first. Returns the first steps.
    pub(crate) fn finish(&mut self) -> Vec<NodeId> {
        let totals: Vec<_> = self.nodes.iter().map(|node| node.sum.total).collect();
        let longest_first = |id: &NodeId| std::cmp::Reverse(totals[id.0 as usize]);
        for node in &mut self.nodes {
            node.children.sort_by_key(longest_first);
            node.leaves.sort_by_key(|leaf| std::cmp::Reverse(leaf.sum.total));
            node.members.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
        }
        let all = (0..).map(NodeId).zip(&self.nodes);
        let mut firsts: Vec<_> =
            all.filter(|(_, node)| node.parent.is_none()).map(|(id, _)| id).collect();
        firsts.sort_by_key(longest_first);
        firsts
    }

    /// The node, then each step before it.
    pub(crate) fn backwards(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |id| self.node(*id).parent)
    }

    /// Every leaf of the node and of those below it.
    pub(crate) fn leaves_under(&self, id: NodeId) -> Vec<(NodeId, &Leaf)> {
        let node = self.node(id);
        let below = node.children.iter().flat_map(|child| self.leaves_under(*child));
        node.leaves.iter().map(|leaf| (id, leaf)).chain(below).collect()
    }
}
