//! The text of one cause: its culprit, and under that whom it held up, and through whom.

use std::cmp::Reverse;

use prof_core::disk::DiskName;
use prof_core::object::ObjectKind;
use prof_core::stack::Frame;
use prof_core::{Nanos, Pid, State};
use rustc_hash::FxHashMap;

use super::lines::Line;
use super::ranking::{Chain, Culprit, Ranking};
use super::subject::Subject;
use crate::disk_queues::{self, Filler, Queue};
use crate::folding::brief;
use crate::pools;
use crate::waits::{Deadlock, Evidence, Node, Root, UNBORN, Verdict};
use crate::wording::{
    awaited, count, doing, mainly, members, name, name_of_root, percent, the_object, who,
};

/// Shorter run delay beside an idle CPU is the scheduler's ordinary imprecision.
const NOTABLE_IDLENESS: Nanos = Nanos::millis(5);
/// A longer way from a victim to the culprit has its middle left out.
const MAX_STEPS_BETWEEN: usize = 3;
const MAX_WORKERS: usize = 2;

/// The chains of a culprit that start in one place.
pub(super) struct Victims<'a> {
    /// The longest first.
    pub(super) chains: Vec<Chain<'a>>,
    pub(super) total: Nanos,
}

impl<'a> Victims<'a> {
    pub(super) fn firsts(&self) -> impl Iterator<Item = &'a Node> {
        self.chains.iter().map(|chain| chain.first)
    }
}

/// The longest first. The culprit's own waits are not among them.
pub(super) fn victims<'a>(ranking: &Ranking<'a>, culprit: &Culprit<'a>) -> Vec<Victims<'a>> {
    let (mut all, mut places) = (Vec::<Victims>::new(), FxHashMap::default());
    let is_victim = |chain: &&Chain| {
        chain.last.parent.is_some()
            || chain.last.pause.is_some()
            || chain.leaf.root == Root::Readers
    };
    for chain in culprit.counted().filter(is_victim) {
        let step = chain.first.step;
        // Where a thread happened to be does not matter to a pause, or to a shortage of CPUs.
        let is_anywhere = chain.last.pause.is_some() || culprit.is_run_delay();
        let place = (!is_anywhere).then(|| (doing(&step), brief(ranking.frames(chain.first))));
        let key = (pools::pattern(&step.group), step.apart, place);
        let place = *places.entry(key).or_insert(all.len());
        all.resize_with(all.len().max(place + 1), || Victims {
            chains: Vec::new(),
            total: Nanos(0),
        });
        all[place].chains.push(*chain);
        all[place].total += chain.leaf.sum.total;
    }
    all.sort_by_key(|victims| Reverse(victims.total));
    all
}

/// `groups` is how many groups of victims it may list.
pub(super) fn lines(
    ranking: &Ranking,
    culprit: &Culprit,
    subject: &Subject,
    groups: usize,
) -> Vec<Line> {
    let (main, victims) = (culprit.main(), victims(ranking, culprit));
    let share = format!("{} of the time", percent(culprit.wall, ranking.observed));
    let own_waits =
        culprit.counted().filter(|chain| chain.last.parent.is_none() && chain.last.pause.is_none());
    let own_waits: u64 = own_waits.map(|chain| chain.leaf.sum.calls).sum();
    let noun = if culprit.root() == Root::Running { "stall" } else { "wait" };
    let waits = (own_waits > 1 && culprit.root() != Root::Open).then(|| count(own_waits, noun));
    let mut lines = vec![Line::culprit(&subject.deed, culprit.wall, &share, waits)];
    lines.extend(own_stack(ranking, culprit, subject));
    lines.extend(
        remarks(ranking, culprit, subject).into_iter().map(|words| Line::remark(words).at_depth(2)),
    );

    lines.extend(queue_of(ranking, culprit).map(disk_line));

    let is_worth_listing =
        |one: &&Victims| groups == usize::MAX || one.total.0 >= victims[0].total.0 / 10;
    let listed: Vec<_> = victims.iter().take(groups).take_while(is_worth_listing).collect();
    if !listed.is_empty() {
        let words = match culprit.verdict {
            Verdict::Blocked => "it held up:",
            Verdict::Undecided => "these waited for it, though they may have had nothing to do:",
            Verdict::Idle => "these idled meanwhile:",
        };
        lines.push(Line::remark(words).at_depth(2));
    }
    for group in &listed {
        lines.extend(victim_lines(ranking, group, groups == usize::MAX));
    }
    let rest = Nanos(victims[listed.len()..].iter().map(|one| one.total.0).sum());
    if rest.0 >= culprit.weight.0 / 20 && rest > Nanos(0) {
        let others = members(victims[listed.len()..].iter().flat_map(Victims::firsts));
        lines.push(Line::part(rest, &format!("in other waits of {}", who(&others))).at_depth(3));
    }
    let is_one_wait = culprit.counted().all(|chain| chain.leaf.sum.calls == 1);
    let (longest, start) = culprit.longest;
    // The attempts of one thread that is still waiting are one wait to the reader.
    let is_one_wait = is_one_wait || victims.is_empty() && subject.threads.len() == 1;
    if main.leaf.root != Root::Open || !is_one_wait {
        lines.push(Line::tail(longest, start, start - ranking.window.start));
    }
    lines
}

/// The queue of the disk that a culprit waited for.
pub(super) fn queue_of<'a>(ranking: &'a Ranking, culprit: &Culprit) -> Option<&'a Queue> {
    let place = ranking
        .objects
        .place(culprit.main().last.step.place)
        .filter(|_| culprit.root() == Root::Disk)?;
    ranking.disks.iter().find(|queue| queue.places.contains(&DiskName::new(place)))
}

fn disk_line(&Queue { disk, verdict, depth, device_ns, ref filler, .. }: &Queue) -> Line {
    let (words, time) = match (verdict, filler) {
        (disk_queues::Verdict::Deep, Some(Filler { pid, comm, percent })) => {
            let whose = if comm.text().starts_with("kworker") {
                ", which writes the page cache out"
            } else {
                ""
            };
            let filler = format!("{percent:.0}% of them from {comm}[{pid}]{whose}");
            (
                format!("the queue of {disk} was deep: {depth:.0} requests on average, {filler}"),
                None,
            )
        }
        (disk_queues::Verdict::Idle, _) => (
            format!(
                "{disk} was mostly idle meanwhile, so the time went to the file system or to a cgroup's limit"
            ),
            None,
        ),
        _ => {
            let words = format!(
                "the queue of {disk} was short, {depth:.1} requests on average, so the time went to the device itself, where each stayed"
            );
            (words, Some(device_ns))
        }
    };
    Line::verdict(&words, time, "", None).at_depth(2)
}

fn own_stack(ranking: &Ranking, culprit: &Culprit, subject: &Subject) -> Vec<Line> {
    let last = culprit.main().last;
    if last.pause.is_some() {
        return pause_lines(ranking, culprit, subject);
    }
    let (mut lines, stack) = (Vec::new(), brief(subject.frames));
    if !stack.is_empty() && culprit.root() != Root::Readers {
        lines.push(Line::activity(doing(&last.step), &stack));
    }
    let is_own =
        |stuck: &&crate::waits::Stuck| stuck.wait.thread.serial == subject.threads[0].0.serial;
    let stuck = ranking.stuck.iter().find(is_own).filter(|_| culprit.root() == Root::Open);
    if let Some(stuck) = stuck.filter(|stuck| stuck.wait.past.state == State::Uninterruptible) {
        let kernel = &stuck.frames[..Frame::count_kernel(&stuck.frames)];
        lines.extend((!kernel.is_empty()).then(|| Line::activity("kernel", &brief(kernel))));
    }
    if let Some(stuck) = stuck.filter(|stuck| stuck.evidence == Evidence::Lock) {
        let words = match stuck.owner.map(|owner| owner.thread) {
            Some(owner) if owner.pid == Pid(0) => {
                format!("its owner, thread {}, has exited", owner.tid)
            }
            Some(owner) => format!("its owner is {}", name(&owner)),
            None => "prof cannot tell who has the lock".into(),
        };
        lines.push(Line::remark(words).at_depth(2));
    }
    lines
}

/// Where the pauses were asked for, and what they were spent on.
fn pause_lines(ranking: &Ranking, culprit: &Culprit, subject: &Subject) -> Vec<Line> {
    let stack = brief(subject.frames);
    let mut lines = Vec::from_iter((!stack.is_empty()).then(|| Line::activity("asked in", &stack)));
    let (mut workers, mut said) = (Vec::<Vec<&Node>>::new(), None);
    for chain in culprit
        .counted()
        .filter(|chain| matches!(chain.leaf.root, Root::Running | Root::Timer | Root::Disk))
    {
        let sort = |node: &Node| (node.step.group, doing(&node.step));
        match workers.iter_mut().find(|nodes| sort(nodes[0]) == sort(chain.last)) {
            Some(nodes) => nodes.push(chain.last),
            None => workers.push(vec![chain.last]),
        }
    }
    for nodes in workers
        .iter()
        .take(MAX_WORKERS)
        .filter(|nodes| nodes[0].sum.total.0 >= workers[0][0].sum.total.0 / 5)
    {
        let words = format!("the work was done by {}", who(&members(nodes.iter().copied())));
        if said.replace(words.clone()).as_ref() != Some(&words) {
            lines.push(Line::remark(words).at_depth(2));
        }
        let stack = brief(ranking.frames(nodes[0]));
        lines.extend((!stack.is_empty()).then(|| Line::activity(doing(&nodes[0].step), &stack)));
    }
    lines
}

fn remarks(ranking: &Ranking, culprit: &Culprit, subject: &Subject) -> Vec<String> {
    let (mut all, last) = (Vec::new(), culprit.main().last);
    let object = last.main_object().map(|seen| &*seen.object).filter(|_| last.pause.is_none());
    let sum = |time: fn(&Chain) -> Nanos| Nanos(culprit.counted().map(|chain| time(chain).0).sum());
    let total = sum(|chain| chain.leaf.sum.total);
    match (culprit.root(), object) {
        (Root::Disk, Some(object)) if object.kind == ObjectKind::File => {
            all.push(format!("on {}", the_object(object, false)))
        }
        (Root::Net, Some(object)) => {
            let most = last.objects.iter().map(|seen| seen.object.value).max().unwrap_or(0);
            let resent =
                (most > 0).then(|| format!(", with {}", count(most.into(), "retransmission")));
            all.push(format!("on {}{}", the_object(object, false), resent.unwrap_or_default()))
        }
        (Root::Readers, _) => {
            all.push("a lock does not record its readers, so prof blames none of them".into())
        }
        (
            root @ (Root::Unseen
            | Root::Gap
            | Root::History
            | Root::Depth
            | Root::Overload
            | Root::Unknown
            | Root::Unsampled),
            _,
        ) => all.extend(name_of_root(root, &last.step).map(|why| format!("the cause is {why}"))),
        (Root::Runqueue, _) => {
            let mut steps = culprit.counted().flat_map(|chain| ranking.steps(chain));
            all.extend(steps.find(|node| node.outranked_waker && node.step.evidence == Evidence::Lock).map(|node| {
                format!(
                    "this is priority inversion: {} is real-time, and the lock's holder has a lower priority; PTHREAD_PRIO_INHERIT would lend it that",
                    who(&node.members)
                )
            }));
            let idle = sum(|chain| chain.leaf.beside_idle_cpu);
            if idle >= NOTABLE_IDLENESS.max(Nanos(total.0 / 4)) {
                all.push(format!(
                    "another CPU was idle for {} of that time, so see whether the thread is pinned",
                    percent(idle, total)
                ));
            }
        }
        _ => {}
    }
    let estimated = sum(|chain| chain.leaf.estimated);
    if estimated.0 > total.0 / 10 {
        all.push(format!("{} of this is estimated from samples", percent(estimated, total)));
    }
    all.extend(subject.stalls_loop.then(|| {
        "that kept it away from its event loop, which served nothing else meanwhile".into()
    }));
    let is_outside =
        subject.threads.first().filter(|(thread, _)| !ranking.times.has(thread.serial));
    if let Some((thread, _)) = is_outside.filter(|(thread, _)| !thread.is_leader()) {
        all.push(format!("{} belongs to process {}", name(thread), thread.pid));
    }
    all
}

fn victim_lines(ranking: &Ranking, group: &Victims, is_in_full: bool) -> Vec<Line> {
    let (main, threads) = (&group.chains[0], members(group.firsts()));
    let time = ranking.times.of(threads.iter().map(|(thread, _)| thread.serial));
    let own = if threads.len() == 1 { "its" } else { "their" };
    let share = time.filter(|time| *time >= group.total);
    let share = share.map(|time| format!("{} of {own} time", percent(group.total, time)));
    // A wait can reach its culprit by several chains.
    let mut calls = FxHashMap::<*const Node, u64>::default();
    for chain in &group.chains {
        let most = calls.entry(chain.first).or_default();
        *most = chain.leaf.sum.calls.max(*most);
    }
    let is_lock = main.verdict == Verdict::Blocked && main.first.step.evidence == Evidence::Thread;
    let waits = match calls.values().sum() {
        1 => format!("once {}", awaited(main.first, is_lock)),
        times => format!("{times} times {}", awaited(main.first, is_lock)),
    };
    let mut lines = vec![Line::victims(group.total, &who(&threads), share, waits.trim_end())];
    let stack_line = |node: &Node, depth| {
        let stack = brief(ranking.frames(node));
        (!stack.is_empty()).then(|| Line::activity(doing(&node.step), &stack).at_depth(depth))
    };
    if main.last.pause.is_some() {
        return lines;
    }
    lines.extend(stack_line(main.first, Line::UNDER_VICTIMS));
    let steps = ranking.steps(main);
    let mut between = steps.get(1..steps.len() - 1).unwrap_or_default().to_vec();
    between.retain(|node| node.step.state != Some(UNBORN));
    let left_out = if is_in_full { 0 } else { between.len().saturating_sub(MAX_STEPS_BETWEEN) };
    between.drain(between.len().min(1)..between.len().min(1) + left_out);
    for (index, node) in between.into_iter().enumerate() {
        if index == 1 && left_out > 0 {
            let words = format!("through {}", count(left_out as u64, "more step"));
            lines.push(Line::remark(words).at_depth(Line::UNDER_VICTIMS));
        }
        let is_behind_lock =
            node.parent.is_some_and(|id| ranking.chains.node(id).step.evidence == Evidence::Lock);
        let holds = if is_behind_lock && node.step.evidence != Evidence::Lock {
            "had the lock and "
        } else {
            ""
        };
        let words = format!(
            "through {}, which {holds}waited {}",
            mainly(&node.members),
            awaited(node, false)
        );
        lines.push(Line::remark(words.trim_end()).at_depth(Line::UNDER_VICTIMS));
        lines.extend(stack_line(node, Line::UNDER_VICTIMS));
    }
    lines
}

pub(super) fn deadlock(ranking: &Ranking, deadlock: &Deadlock) -> Vec<Line> {
    let Deadlock { cycle, since, at_least } = deadlock;
    let threads = count(cycle.len() as u64, "thread");
    let mut lines = vec![Line::deadlock(&threads, *at_least, ranking.window.end - *since)];
    for (member, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
        let (own, next) = (name(&member.thread), name(&next.thread));
        let words = match &member.lock {
            Some(lock) if cycle.len() == 1 => {
                format!("{own} waits for {}, which it already holds", the_object(lock, true))
            }
            Some(lock) => format!("{own} waits for {}, which {next} holds", the_object(lock, true)),
            None => format!("{own} waits for {next} to exit"),
        };
        lines.push(Line::remark(words).at_depth(2));
        let user = &member.frames[Frame::count_kernel(&member.frames)..];
        let stack = brief(if user.is_empty() { &member.frames } else { user });
        lines.extend((!stack.is_empty()).then(|| Line::remark(stack).at_depth(4)));
    }
    let is_member = |serial| cycle.iter().any(|member| member.thread.serial == serial);
    let behind = ranking.all_chains().filter(|chain| {
        chain.verdict != Verdict::Idle
            && chain.leaf.root == Root::Open
            && is_member(chain.last.members[0].0.serial)
    });
    let mut others = members(behind.map(|chain| chain.first));
    others.retain(|(thread, _)| !is_member(thread.serial));
    lines.extend(
        (!others.is_empty())
            .then(|| Line::remark(format!("it also holds up {}", who(&others))).at_depth(2)),
    );
    lines
}
