//! Which devices run, and which feed which.

use crate::Device;

/// The devices of a run. A device can only be fed by those added before it, so there is no cycle.
#[derive(Default)]
pub struct Graph {
    pub(super) nodes: Vec<Planned>,
}

pub(super) struct Planned {
    pub(super) name: String,
    pub(super) device: Box<dyn Device>,
    pub(super) sources: Vec<NodeId>,
}

/// A device's place in a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(pub(super) usize);

impl Graph {
    /// Adds a device that is offered the events which `sources` emit, after the sources that it
    /// brings along itself.
    pub fn add(&mut self, name: &str, device: Box<dyn Device>, sources: &[NodeId]) -> NodeId {
        let mut sources = sources.to_vec();
        for (name, source) in device.sources() {
            sources.push(self.add(&name, source, &[]));
        }
        self.nodes.push(Planned { name: name.into(), device, sources });
        NodeId(self.nodes.len() - 1)
    }
}
