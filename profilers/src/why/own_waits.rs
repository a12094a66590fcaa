//! The culprits' own waits, which bound an estimate of how long they held others up.

use prof_core::Nanos;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ranking::Chain;
use crate::waits::{CulpritId, Findings};

/// For each culprit, the chains that have no step but its own wait.
pub(super) struct OwnWaits<'a>(FxHashMap<CulpritId, Vec<Chain<'a>>>);

impl<'a> OwnWaits<'a> {
    pub(super) fn among(chains: &[Chain<'a>], findings: &Findings) -> Self {
        let mut own = FxHashMap::<_, Vec<_>>::default();
        for chain in chains.iter().filter(|it| findings.has_all_waits && it.last.parent.is_none()) {
            own.entry(chain.leaf.culprit).or_default().push(*chain);
        }
        Self(own)
    }

    /// The time for which the threads that end these chains waited so, if some of the chains are
    /// estimates. A sample blames its whole tick, which may be far longer than the culprit's wait.
    pub(super) fn limit<'c>(
        &self,
        id: CulpritId,
        chains: impl Iterator<Item = &'c Chain<'c>> + Clone,
    ) -> Option<Nanos> {
        let (own, mut chains) = (self.0.get(&id)?, chains.filter(|it| it.leaf.culprit == id));
        chains.clone().find(|chain| chain.leaf.estimated > Nanos(0))?;
        let members = own.iter().flat_map(|chain| &chain.last.members);
        let known: FxHashSet<_> = members.map(|(member, _)| member.serial).collect();
        // A thread that is only followed has no waits of its own here.
        let is_known = |chain: &Chain| {
            !chain.last.lacks_members
                && chain.last.members.iter().all(|(member, _)| known.contains(&member.serial))
        };
        chains.all(is_known).then(|| Nanos(own.iter().map(|chain| chain.leaf.sum.total.0).sum()))
    }
}
