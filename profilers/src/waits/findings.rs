//! What the wait graph found in one window, unranked.

use std::ops::Deref;

use prof_core::sched::Reason;
use prof_core::stack::Frame;
use prof_core::{Nanos, State, Window};

use super::chains::{Chains, Node, NodeId};
use super::deadlocks::Deadlock;
use super::launch::CriticalPath;
use super::objects::Objects;
use super::stacks::StackTable;
use super::stuck::Stuck;
use super::times::ThreadTimes;

/// The chains, and what their steps refer to.
#[derive(Clone, Copy)]
pub(crate) struct Tables<'a> {
    pub(crate) chains: &'a Chains,
    pub(crate) waits: &'a StackTable,
    pub(crate) samples: &'a StackTable,
    pub(crate) objects: &'a Objects,
}

impl<'a> Tables<'a> {
    pub(crate) fn frames(&self, node: &Node) -> &'a [Frame] {
        match node.step.state {
            Some(State::Running) => self.samples.shared_by_most(&node.samples),
            Some(State::RunDelay) => &[],
            _ => self.waits.frames(node.step.stack),
        }
    }

    /// For a throttled step, the path of the cgroup whose quota it was.
    pub(crate) fn cgroup(&self, node: &Node) -> Option<&'a str> {
        let path = self.waits.frames(node.step.stack).first();
        path.filter(|_| node.step.reason == Reason::Quota).map(|path| &*path.name)
    }
}

pub(crate) struct Findings<'a> {
    pub(crate) window: Window,
    /// Its length, less any time for which the run was stopped.
    pub(crate) observed: Nanos,
    /// Whether threads slept, and the source never said what for.
    pub(crate) lacks_reasons: bool,
    /// Whether a thread that has any of its waits here has them all.
    pub(crate) has_all_waits: bool,
    /// Whether the scope is a command that prof launched.
    pub(crate) is_launch: bool,
    pub(crate) tables: Tables<'a>,
    /// The waits that the chains start with, the longest first.
    pub(crate) first_steps: Vec<NodeId>,
    /// A launched command's, in the window in which it exits.
    pub(crate) critical_path: Option<CriticalPath>,
    pub(crate) stuck: Vec<Stuck>,
    pub(crate) deadlocks: Vec<Deadlock>,
    pub(crate) times: ThreadTimes,
}

impl<'a> Deref for Findings<'a> {
    type Target = Tables<'a>;

    fn deref(&self) -> &Tables<'a> {
        &self.tables
    }
}
