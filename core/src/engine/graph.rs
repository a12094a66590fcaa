//! Which devices run, and which feed which.

use crate::source::Catalog;
use crate::{Device, Error, Source};

/// The longest chain of profilers that bring along their own sources.
const LONGEST_CHAIN: usize = 4;

/// The devices of a run. A device can only be fed by those added before it, so there is no cycle.
#[derive(Default)]
pub struct Graph {
    pub(super) nodes: Vec<Planned>,
    pub(super) catalog: Option<Box<dyn Catalog>>,
    /// The first device that could not be added. The engine refuses a graph that has one.
    pub(super) fault: Option<Error>,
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
    /// A graph whose devices can look up the kernel's events.
    pub fn with_catalog(catalog: Box<dyn Catalog>) -> Self {
        Self { catalog: Some(catalog), ..Self::default() }
    }

    /// Adds a device that is offered the events of the sources that it brings along, then those
    /// of `sources`.
    pub fn add(&mut self, name: &str, device: Box<dyn Device>, sources: &[NodeId]) -> NodeId {
        self.add_under(&[], name, device, sources)
    }

    fn add_under(
        &mut self,
        consumers: &[&str],
        name: &str,
        device: Box<dyn Device>,
        given: &[NodeId],
    ) -> NodeId {
        let chain = [consumers, &[name]].concat();
        let brought = if consumers.contains(&name) {
            Err(Error::new(format!("a profiler cannot be its own source: {}", chain.join(" <- "))))
        } else if chain.len() > LONGEST_CHAIN {
            Err(Error::new(format!(
                "a chain can have at most {LONGEST_CHAIN} profilers: {}",
                chain.join(" <- ")
            )))
        } else {
            let create = |source: Source| Ok((source.profiler.clone(), source.create()?));
            let sources = device.sources().and_then(|all| all.into_iter().map(create).collect());
            sources.map_err(|error| Error::new(format!("{name}: {error}")))
        };
        let brought: Vec<(String, Box<dyn Device>)> =
            brought.map_err(|fault| _ = self.fault.get_or_insert(fault)).unwrap_or_default();
        let mut sources: Vec<_> = brought
            .into_iter()
            .map(|(name, source)| self.add_under(&chain, &name, source, &[]))
            .collect();
        sources.extend(given);
        self.nodes.push(Planned { name: name.into(), device, sources });
        NodeId(self.nodes.len() - 1)
    }
}
