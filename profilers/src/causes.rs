//! Groups shares into what a reader would take for one cause, and puts each into words.

use std::cmp::Reverse;

use prof_core::identity::{Identity, Serial};
use prof_core::sched::Reason;
use prof_core::stack::Frame;
use prof_core::{Comm, Nanos, Pid, State, Thread};
use rustc_hash::FxHashMap;

use crate::folding::{brief, main_function, own_function, stable_function};
use crate::pools;
use crate::waits::{Evidence, Node, PlaceKey, Root, Share, Tables};
use crate::wording::{
    StepFields, activity, deed, doing, mainly, members, name, name_of_root, object_of,
};

pub(crate) struct Cause<'a> {
    tables: Tables<'a>,
    /// The longest first.
    pub(crate) shares: Vec<Share>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Pause(Pid),
    Place(Root, PlaceKey),
    Threads(Root, Comm, Reason, String),
}

fn frames_of<'a>(tables: Tables<'a>, share: &Share) -> &'a [Frame] {
    let last = tables.chains.node(share.node);
    match last.step.state {
        Some(State::Running) => tables.samples.shared_by_most(&share.samples),
        _ => tables.frames(last),
    }
}

fn key_of(tables: Tables, share: &Share) -> Key {
    let (last, frames) = (tables.chains.node(share.node), frames_of(tables, share));
    let (root, step) = (share.root, last.step);
    let group = pools::pattern(&step.group);
    match (last.pause, root) {
        (Some(process), _) => Key::Pause(process),
        (_, Root::Disk | Root::Net) if step.place != PlaceKey::default() => {
            Key::Place(root, step.place)
        }
        (_, Root::Quota) => Key::Threads(
            root,
            Comm::default(),
            step.reason,
            tables.cgroup(last).unwrap_or_default().into(),
        ),
        (_, Root::Running) => {
            Key::Threads(root, group, step.reason, main_function(frames).unwrap_or_default())
        }
        // A timer that ends a loop's wait is seldom seen as such.
        (_, Root::Timer | Root::Idle) if step.evidence == Evidence::SetAside => {
            Key::Threads(Root::Idle, group, step.reason, String::new())
        }
        (_, Root::Wakeup) => Key::Threads(root, group, Reason::None, String::new()),
        _ => Key::Threads(root, group, step.reason, brief(frames)),
    }
}

/// The longest first.
pub(crate) fn group<'a>(
    tables: Tables<'a>,
    shares: impl IntoIterator<Item = Share>,
) -> Vec<Cause<'a>> {
    let mut shares: Vec<_> =
        shares.into_iter().map(|share| (key_of(tables, &share), share)).collect();
    let lacks_stack = |key: &Key| matches!(key, Key::Threads(.., place) if place.is_empty());
    shares.sort_by_key(|(key, share)| {
        (lacks_stack(key), Reverse(share.time), share.node, share.root)
    });
    let (mut causes, mut places) = (Vec::<Cause>::new(), FxHashMap::default());
    for (key, share) in shares {
        let mut place = *places.entry(key.clone()).or_insert(causes.len());
        // A few samples of one short run say nothing about many others that have none.
        let is_larger = |cause: &Cause| share.time > cause.time() && !cause.frames().is_empty();
        if share.root == Root::Running
            && lacks_stack(&key)
            && causes.get(place).is_some_and(is_larger)
        {
            place = causes.len();
            places.insert(key.clone(), place);
        }
        // The largest of its sort takes the time that has no stack.
        if let Key::Threads(root, group, reason, _) = key {
            places.entry(Key::Threads(root, group, reason, String::new())).or_insert(place);
        }
        match causes.get_mut(place) {
            Some(cause) => cause.shares.push(share),
            None => causes.push(Cause { tables, shares: vec![share] }),
        }
    }
    causes.iter_mut().for_each(|cause| cause.shares.sort_by_key(|share| Reverse(share.time)));
    causes.sort_by_key(|cause| Reverse(cause.time()));
    causes
}

impl<'a> Cause<'a> {
    pub(crate) fn sum(&self, part: impl Fn(&Share) -> Nanos) -> Nanos {
        Nanos(self.shares.iter().map(|share| part(share).0).sum())
    }

    pub(crate) fn time(&self) -> Nanos {
        self.sum(|share| share.time)
    }

    pub(crate) fn root(&self) -> Root {
        self.shares[0].root
    }

    pub(crate) fn last(&self) -> &'a Node {
        self.tables.chains.node(self.shares[0].node)
    }

    /// Where its culprit was.
    pub(crate) fn frames(&self) -> &'a [Frame] {
        let mut all = self.shares.iter().map(|share| frames_of(self.tables, share));
        all.find(|frames| !frames.is_empty()).unwrap_or_default()
    }

    /// The longest first.
    pub(crate) fn culprits(&self) -> Vec<(Identity, Nanos)> {
        // With a thread for each request there are too many, and the steps' own lists must do.
        if self.shares.iter().any(Share::may_lack_culprits) {
            return members(self.shares.iter().map(|share| self.tables.chains.node(share.node)));
        }
        let mut sums = FxHashMap::<_, (Thread, Nanos)>::default();
        for (thread, time) in self.shares.iter().flat_map(|share| &share.culprits) {
            sums.entry(thread.tid).or_insert((*thread, Nanos(0))).1 += *time;
        }
        let named = |(thread, time)| (Identity::new(thread, Serial::default()), time);
        let mut sums: Vec<_> = sums.into_values().map(named).collect();
        sums.sort_by_key(|(thread, time)| (Reverse(*time), thread.tid));
        sums
    }

    /// As in "redis-server running in keysCommand". It is the same each time that the cause recurs.
    pub(crate) fn label(&self) -> String {
        let (last, root) = (self.last(), self.root());
        let activity = activity(root, &last.step);
        if last.pause.is_some() {
            return "a stop-the-world pause".into();
        }
        if matches!(root, Root::Quota | Root::IdleCpu) || last.step.state == Some(State::Stopped) {
            let cgroup = self
                .tables
                .cgroup(last)
                .map(|path| format!(" in {}", crate::wording::cgroup(path)));
            return activity.to_owned() + &cgroup.unwrap_or_default();
        }
        let place = stable_function(self.frames()).map(|function| format!(" in {function}"));
        format!("{} {activity}{}", pools::pattern(&last.step.group), place.unwrap_or_default())
    }

    /// What the culprit did, and the last lock on the way to it.
    pub(crate) fn summary(&self) -> String {
        let steps = &self.shares[0].steps;
        let lock = steps.windows(2).rev().find_map(|pair| {
            let waiter = Some(self.tables.chains.node(pair[0].0))
                .filter(|node| node.step.evidence == Evidence::Lock)?;
            let lock = object_of(waiter, true).unwrap_or_else(|| "a lock".into());
            Some(match pair[1].0 == self.shares[0].node {
                true => format!(" while holding {lock}"),
                false => format!(", which held up the holder of {lock}"),
            })
        });
        self.deed() + &lock.unwrap_or_default()
    }

    /// As in "redis-server[911] ran in keysCommand".
    pub(crate) fn deed(&self) -> String {
        let (last, root, culprits) = (self.last(), self.root(), self.culprits());
        if let Some(process) = last.pause {
            return format!("a stop-the-world pause held process {process} still");
        }
        let who = mainly(&culprits);
        let function = match root {
            Root::Running => main_function(self.frames()),
            Root::Timer | Root::Disk | Root::Net | Root::Open => own_function(self.frames()),
            _ => None,
        };
        let place = function.map(|function| format!(" in {function}")).unwrap_or_default();
        match (root, last.step.reason) {
            (Root::Timer | Root::Idle, _) if last.step.evidence == Evidence::SetAside => {
                format!(
                    "{who} was free, and the request awaited a timer or something else inside the process"
                )
            }
            (Root::Idle, Reason::Net) => format!("{who} waited for another client"),
            (Root::Idle, _) => {
                format!("{who} waited for other events, and left the request unread")
            }
            (Root::Disk, _) => match object_of(last, false).filter(|it| it.starts_with("the file"))
            {
                Some(file) => {
                    format!("{}{place}, on {file}", deed(self.tables, last, root, &culprits))
                }
                None => deed(self.tables, last, root, &culprits) + &place,
            },
            (
                Root::Unseen
                | Root::Gap
                | Root::History
                | Root::Depth
                | Root::Overload
                | Root::Unknown
                | Root::Unsampled,
                _,
            ) => {
                format!("what {who} did is {}", name_of_root(root, &last.step).unwrap_or_default())
            }
            _ => deed(self.tables, last, root, &culprits) + &place,
        }
    }

    /// What the culprit was doing, and its stack. For a pause, that of whoever did its work.
    pub(crate) fn activity(&self) -> Option<(&'static str, String)> {
        Some((doing(&self.last().step), brief(self.frames())))
            .filter(|(_, stack)| !stack.is_empty())
    }

    /// The way from the request to the culprit, as in "nginx[8] → 127.0.0.1:81 → python3[9]".
    pub(crate) fn way(&self, share: &Share) -> Option<String> {
        let (last, earlier) =
            share.steps.split_last().filter(|(_, earlier)| !earlier.is_empty())?;
        let mut words = Vec::new();
        for (id, thread) in earlier {
            let node = self.tables.chains.node(*id);
            let function =
                own_function(self.tables.frames(node)).map(|function| format!(" in {function}"));
            words.push(name(thread) + &function.unwrap_or_default());
            let place = self.tables.objects.place(node.step.place).map(Into::into);
            let is_lock = matches!(node.step.evidence, Evidence::Lock | Evidence::Readers);
            words.extend(match node.step.evidence {
                _ if node.step.state == Some(State::RunDelay) => Some("a CPU".into()),
                Evidence::Pause | Evidence::Pauser => Some("the pause".into()),
                _ => place.or(object_of(node, is_lock)).or(is_lock.then(|| "a lock".into())),
            });
        }
        words.push(name(&last.1));
        Some(words.join(" → "))
    }

    /// The steps of its longest chain.
    pub(crate) fn chain(&self) -> Vec<StepFields<'a>> {
        let (main, culprits) = (&self.shares[0], self.culprits());
        let fields = |(id, thread): &(_, Thread)| {
            let node = self.tables.chains.node(*id);
            if *id != main.node {
                return StepFields::new(self.tables, node, *thread, self.tables.frames(node));
            }
            let culprit = culprits.first().map_or(*thread, |(first, _)| **first);
            let mut fields = StepFields::new(self.tables, node, culprit, self.frames());
            fields.threads = culprits.len();
            fields
        };
        main.steps.iter().map(fields).collect()
    }
}
