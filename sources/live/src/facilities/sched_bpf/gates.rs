//! Lends other facilities the programs that pass only the events of watched threads. bpf/gates.h has them.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use prof_core::Nanos;
use prof_core::source::{Needs, Origin};

use super::shared::{Probing, word};
use crate::bpf::{self, Ebpf, Loader, SharedWords, Uprobes};

const PROBE: &str = "probe";
const IF_WATCHED: &str = "if_watched";

/// Has probes write to perf events, for the threads that are watched.
pub(crate) struct ProbeGate {
    pub(crate) program: OwnedFd,
    /// The array of those events, with a row of `row_length` for each CPU.
    pub(crate) outputs: Arc<OwnedFd>,
    pub(crate) row_length: u32,
    state: SharedWords,
}

pub(super) fn load(loader: &mut Loader, needs: &Needs) -> Result<()> {
    let origins = || needs.subscriptions.iter().map(|wanted| &wanted.origin);
    if origins().any(|origin| origin.facility() == Origin::PageFaults.facility()) {
        loader.load_sampler(IF_WATCHED)?;
    }
    let is_uprobe = |origin: &Origin| {
        matches!(origin, Origin::Uprobe { .. } | Origin::Site { .. })
            || origin.facility() == prof_core::goroutine::FACILITY
    };
    if origins().any(is_uprobe)
        && let Err(error) = loader.load_for_uprobes(PROBE)
    {
        log::debug!("probes will not go through BPF: {error:#}");
    }
    Ok(())
}

/// The program for a software event, if the run has one.
pub(super) fn for_software(ebpf: &Ebpf) -> Result<Option<Arc<OwnedFd>>> {
    Ok(ebpf.program(IF_WATCHED).ok().map(OwnedFd::try_clone).transpose()?.map(Arc::new))
}

impl ProbeGate {
    /// `None` if the run has no probes, or the kernel cannot set many at once for a process.
    pub(super) fn open(ebpf: &Ebpf, needs: &Needs) -> Result<Option<Self>> {
        let Ok(program) = ebpf.program(PROBE) else { return Ok(None) };
        let refusal = |pid| {
            let nowhere = Uprobes { file: c"/", on_return: false, sites: &[(0, 0)], pid };
            bpf::attach_uprobes(program.as_fd(), &nowhere).err()?.raw_os_error()
        };
        // The first kernels that had these took a process's id for a thread's, and let any pass.
        if (refusal(0), refusal(u32::MAX)) != (Some(libc::EBADF), Some(libc::EINVAL)) {
            log::debug!("probes will not go through BPF, since the kernel lacks multi-uprobes");
            return Ok(None);
        }
        Ok(Some(Self {
            program: program.try_clone()?,
            outputs: ebpf.map_descriptor("probe_outputs")?.into(),
            row_length: needs.subscriptions.len() as u32,
            state: ebpf.share("probing", size_of::<Probing>() / size_of::<u64>())?,
        }))
    }

    /// From now on only probes of this round count. `are_narrow` is whether some processes lack them.
    pub(crate) fn begin_round(&self, round: u32, are_narrow: bool) {
        self.state.words()[word!(Probing, round)].store(round.into(), SeqCst);
        self.state.words()[word!(Probing, watches)].store(are_narrow.into(), SeqCst);
    }

    /// When the scope got a process that lacks the probes, if it has.
    pub(crate) fn escaped_at(&self) -> Option<Nanos> {
        Some(Nanos(self.state.words()[word!(Probing, escaped_at)].load(SeqCst)))
            .filter(|time| *time > Nanos(0))
    }
}
