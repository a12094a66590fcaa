//! Sets the devices up, and answers questions about the graph as a whole.

use super::devices::Devices;
use super::graph::{Graph, NodeId};
use super::node::Node;
use super::plan::Plan;
use super::services::Wiring;
use crate::counting::{Policy, Request};
use crate::report::Output;
use crate::source::Needs;
use crate::stack::StackNeeds;
use crate::summing::Allowance;
use crate::{Error, Follow, Kind, Outcome, Setup, sched};

impl<O: Output> Devices<O> {
    pub(super) fn init(&mut self, graph: Graph, plan: &mut Plan) -> Outcome {
        graph.fault.map_or(Ok(()), Err)?;
        self.kinds.catalog = graph.catalog;
        let feeding: Vec<NodeId> =
            graph.nodes.iter().flat_map(|node| node.sources.clone()).collect();
        for planned in graph.nodes {
            let sources = planned.sources.iter().filter_map(|source| self.nodes.get(source.0));
            let offered: Vec<_> = sources.map(|source| source.emits.clone()).collect();
            let mut node = Node::new(planned.name, planned.device, planned.sources);
            let mut setup = Wiring {
                plan: &mut *plan,
                kinds: &mut self.kinds,
                offered: &offered,
                is_source: feeding.contains(&NodeId(self.nodes.len())),
                wants: Vec::new(),
                emits: Vec::new(),
                output: &mut self.output,
            };
            let device = &mut node.instances[0].device;
            let outcome = device.init(&mut Setup(&mut setup));
            if outcome.is_ok() {
                let filter = device.filter();
                node.subscribe(&setup.wants, filter, setup.plan.cpus.as_ref());
                node.emits = setup.emits;
            }
            let outcome = outcome.map_err(|error| Error::new(format!("{}: {error}", node.name)));
            self.nodes.push(node);
            outcome?;
        }
        let mut samplings = self.nodes.iter().filter_map(|node| node.filter.stacks.sampling);
        if samplings.next().is_some_and(|first| samplings.any(|other| other != first)) {
            return Err(Error::new(
                "a run samples in one way only: give each profile the same options",
            ));
        }
        self.choose_counting(plan.counting);
        if self.wanting(sched::FOLLOWED).next().is_some() {
            self.nodes.iter_mut().for_each(Node::expect_followed_threads);
        }
        let kinds = (0..self.kinds.schemas.len()).map(|kind| Kind(kind as u16));
        self.emitted.wanted = kinds.map(|kind| self.wanting(kind).next().is_some()).collect();
        self.stacks.needs = self.needs().stacks;
        Ok(())
    }

    /// A producer can go by totals only if its consumers all do.
    fn choose_counting(&mut self, policy: Policy) {
        let are_enough = self.nodes.iter().all(|node| node.filter.counting.is_some());
        let is_allowed = policy == Policy::Always || policy == Policy::WhenEnough && are_enough;
        for index in (0..self.nodes.len()).rev() {
            let mut consumers =
                self.nodes.iter().filter(|one| one.sources.contains(&NodeId(index)));
            let all_count = consumers.all(|consumer| consumer.filter.counting.is_some());
            let node = &mut self.nodes[index];
            node.filter.counting = node.filter.counting.filter(|_| is_allowed && all_count);
            if node.filter.counting.is_some() {
                node.want(sched::COUNTED);
            }
        }
    }

    fn wanting(&self, kind: Kind) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.wants(kind))
    }

    /// What every device lets a source sum.
    pub(super) fn summing(&self) -> Option<Allowance> {
        self.nodes.iter().try_fold(Allowance::ANY, |all, node| Some(all.and(node.filter.summing?)))
    }

    pub(super) fn needs(&self) -> Needs {
        let wanted = |kind| self.wanting(kind).next().is_some();
        let switch_outs = self.wanting(sched::SWITCH_OUT).map(|node| node.filter.switch_outs);
        let direct =
            [sched::SWITCH_IN, sched::SWITCH_OUT, sched::WAKEUP, sched::WAKING, sched::CPU_SAMPLE];
        let readers = self.nodes.iter().filter(|node| direct.iter().any(|kind| node.wants(*kind)));
        let names = readers.map(|node| node.filter.names.clone());
        let mut subscriptions = self.kinds.subscriptions.clone();
        subscriptions.retain(|subscription| !subscription.filters.is_empty());
        let stacks = self.nodes.iter().map(|node| node.filter.stacks);
        let mut stacks = stacks.fold(StackNeeds::default(), StackNeeds::union);
        stacks.at_events = subscriptions.iter().any(|subscription| subscription.with_stack);
        let picked =
            self.nodes.iter().flat_map(|node| [&node.filter.names, &node.filter.picked_names]);
        let requests = self.nodes.iter().map(|node| node.filter.counting);
        Needs {
            counting: requests.clone().flatten().reduce(Request::union),
            counting_is_enough: requests.clone().all(|request| request.is_some()),
            summing: self.summing(),
            picked_names: picked.flatten().cloned().reduce(|a, b| a.union(&b)),
            subscriptions,
            stacks,
            cpus: None,
            interval: None,
            switch_ins: wanted(sched::SWITCH_IN),
            switch_outs: switch_outs.reduce(|a, b| a.union(b)).unwrap_or_default(),
            all_switches: wanted(sched::HANDOVER),
            follow: match (wanted(sched::FOLLOWED), wanted(sched::FOLLOWED_STACKS)) {
                (false, _) => Follow::None,
                (true, false) => Follow::States,
                (true, true) => Follow::Stacks,
            },
            wakeups: wanted(sched::WAKEUP),
            wakers: wanted(sched::WAKING),
            reasons: self.nodes.iter().any(|node| node.filter.reasons),
            names: names.reduce(|a, b| Some(a?.union(&b?))).flatten(),
        }
    }

    pub(super) fn open(&self) -> usize {
        self.nodes.iter().map(|node| node.instances.len()).sum()
    }

    /// Whether a device that feeds no other is still open.
    pub(super) fn any_final_consumer_open(&self) -> bool {
        let feeds = |index| self.nodes.iter().any(|node| node.sources.contains(&NodeId(index)));
        self.nodes
            .iter()
            .enumerate()
            .any(|(index, node)| !node.instances.is_empty() && !feeds(index))
    }

    /// The name filters that no thread has passed.
    pub(super) fn unmatched_names(&self) -> Vec<String> {
        let unmatched = self.nodes.iter().filter(|node| !node.matched);
        let mut names: Vec<_> =
            unmatched.filter_map(|node| Some(node.filter.names.as_ref()?.to_string())).collect();
        names.dedup();
        names
    }
}
