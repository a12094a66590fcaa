//! Lends other facilities the programs that pass only the events of watched threads. bpf/gates.h has them.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result};
use bytemuck::Zeroable;
use prof_core::Nanos;
use prof_core::source::{Needs, Origin};

use super::shared::{self, Arguments, Probing, limit, word};
use crate::bpf::{self, Ebpf, Loader, SharedWords, Site, Uprobes};
use crate::facilities::usdt;
use crate::facility::{Argument, MAX_ARGUMENTS, MAX_STRINGS, ProbeControl, ProbeGate};

const PROBE: &str = "probe";
const LONE_PROBE: &str = "lone_probe";
const IF_WATCHED: &str = "if_watched";
const PROBE_IF_WATCHED: &str = "probe_if_watched";
const ARGUMENT_WORDS: usize = size_of::<Arguments>() / size_of::<u64>();

const _: () = assert!(
    limit::MAX_ARGUMENTS as usize == MAX_ARGUMENTS && limit::MAX_STRINGS as usize == MAX_STRINGS
);

struct Control {
    state: SharedWords,
    arguments: SharedWords,
}

fn origins(needs: &Needs) -> impl Iterator<Item = &Origin> {
    needs.subscriptions.iter().map(|wanted| &wanted.origin)
}

pub(super) fn reads_arguments(needs: &Needs) -> bool {
    origins(needs).any(|origin| match origin {
        Origin::Kprobe { function, .. } | Origin::Uprobe { function, .. } => {
            function.contains("string")
        }
        _ => origin.facility() == usdt::FACILITY,
    })
}

/// How many events the run can have.
pub(super) fn columns(needs: &Needs) -> u32 {
    let has_sites = origins(needs).any(|origin| origin.facility() == usdt::FACILITY);
    (needs.subscriptions.len() + if has_sites { usdt::MAX_SITES } else { 0 }) as u32
}

pub(super) fn load(loader: &mut Loader, needs: &Needs, is_typed: bool) -> Result<()> {
    if origins(needs).any(|origin| origin.facility() == Origin::PageFaults.facility()) {
        loader.load_sampler(IF_WATCHED)?;
    }
    let is_uprobe = |origin: &Origin| {
        matches!(origin, Origin::Uprobe { .. } | Origin::Site { .. })
            || [prof_core::goroutine::FACILITY, usdt::FACILITY].contains(&origin.facility())
    };
    if !is_typed {
        if origins(needs).any(is_uprobe) {
            loader.load_for_kprobe(PROBE_IF_WATCHED)?;
        }
        return Ok(());
    }
    if origins(needs).any(is_uprobe)
        && let Err(error) = loader.load_for_uprobes(PROBE)
    {
        log::debug!("probes will not go through BPF: {error:#}");
    }
    // `malloc` is too busy in other processes, prof among them, for each hit to be written.
    let has_signature = |origin: &Origin| matches!(origin, Origin::Uprobe { function, .. } if function.contains('('));
    if reads_arguments(needs) || origins(needs).any(has_signature) {
        loader.load_for_kprobe(LONE_PROBE)?;
    }
    Ok(())
}

/// The program for a software event, if the run has one.
pub(super) fn for_software(ebpf: &Ebpf) -> Result<Option<Arc<OwnedFd>>> {
    shared_program(ebpf, IF_WATCHED)
}

/// That for a probe which takes its own samples.
pub(super) fn for_plain_probes(ebpf: &Ebpf) -> Result<Option<Arc<OwnedFd>>> {
    shared_program(ebpf, PROBE_IF_WATCHED)
}

fn shared_program(ebpf: &Ebpf, name: &str) -> Result<Option<Arc<OwnedFd>>> {
    Ok(ebpf.program(name).ok().map(OwnedFd::try_clone).transpose()?.map(Arc::new))
}

fn sets_many(program: &&OwnedFd) -> bool {
    let refusal = |pid| {
        let nowhere = Uprobes { file: c"/", on_return: false, sites: &[Site::default()], pid };
        bpf::attach_uprobes(program.as_fd(), &nowhere).err()?.raw_os_error()
    };
    // The first kernels that had these took a process's id for a thread's, and let any pass.
    let works = (refusal(0), refusal(u32::MAX)) == (Some(libc::EBADF), Some(libc::EINVAL));
    log::debug!("whether the kernel can set many probes for one process: {works}");
    works
}

/// `None` if the run has no probes that can go through it.
pub(super) fn for_probes(ebpf: &Ebpf, needs: &Needs) -> Result<Option<ProbeGate>> {
    let for_many =
        ebpf.program(PROBE).ok().filter(sets_many).map(OwnedFd::try_clone).transpose()?;
    let for_one = ebpf.program(LONE_PROBE).ok().map(OwnedFd::try_clone).transpose()?;
    if for_many.is_none() && for_one.is_none() {
        return Ok(None);
    }
    Ok(Some(ProbeGate {
        for_many,
        for_one,
        outputs: ebpf.map_descriptor("probe_outputs")?.into(),
        row_length: columns(needs),
        control: Box::new(Control {
            state: ebpf.share("probing", size_of::<Probing>() / size_of::<u64>())?,
            arguments: ebpf.share("probe_arguments", ARGUMENT_WORDS * columns(needs) as usize)?,
        }),
    }))
}

impl ProbeControl for Control {
    fn read(&self, column: u32, arguments: &[Argument]) -> Result<()> {
        let mut all = Arguments { count: arguments.len() as u64, ..Arguments::zeroed() };
        for (shared, own @ Argument { place, .. }) in all.all.iter_mut().zip(arguments) {
            let terms = [place.base.map(|base| (base, 1)), place.index];
            *shared = shared::Argument {
                constant: place.constant.cast_unsigned(),
                registers: terms
                    .map(|term| term.map_or(0, |(register, _)| register.in_pt_regs() as u8)),
                scales: terms.map(|term| term.map_or(0, |(_, scale)| scale)),
                memory_bytes: place.memory_bytes.unwrap_or(0),
                is_string: own.is_string().into(),
                padding: [0; 2],
            };
        }
        let words = self
            .arguments
            .words()
            .chunks(ARGUMENT_WORDS)
            .nth(column as usize)
            .context("there are too many probes")?;
        let values: [u64; ARGUMENT_WORDS] = bytemuck::must_cast(all);
        words.iter().zip(values).for_each(|(word, value)| word.store(value, SeqCst));
        Ok(())
    }

    fn begin_round(&self, round: u32, are_narrow: bool) {
        self.state.words()[word!(Probing, round)].store(round.into(), SeqCst);
        self.state.words()[word!(Probing, watches)].store(are_narrow.into(), SeqCst);
    }

    fn escaped_at(&self) -> Option<Nanos> {
        Some(Nanos(self.state.words()[word!(Probing, escaped_at)].load(SeqCst)))
            .filter(|time| *time > Nanos(0))
    }
}
