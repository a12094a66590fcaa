//! Follows what code is mapped where, and joins each captured stack with the map of its moment.
//! With that, the stacks of a process that has exited can still be named.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;
use prof_core::source::Subscription;
use prof_core::{Cpu, Follow, GapCause, Pid, Tid};
use prof_kernel::{Scope, host};
use prof_symbols::{Change, Locator, Region};

use crate::facility::{Facility, Opening, register_facility};
use crate::feed::{CpuCoverage, Feed, STACK_BUFFER, Sink};
use crate::perf::{Buffers, Contents, EventPlan, RawRecord, Sizes};

const RING_BYTES: usize = 512 << 10;

register_facility!(CodeMaps);

struct CodeMaps;

impl Facility for CodeMaps {
    fn name(&self) -> &'static str {
        "code-maps"
    }

    fn open(&self, run: &mut Opening, _: &[&Subscription]) -> Result<()> {
        let needs = run.needs.stacks;
        if needs.any() {
            Locator::check(needs)?;
            let buffers = needs.user.then(|| open_buffers(run)).transpose()?;
            let scope = if run.needs.follow == Follow::Stacks { &Scope::System } else { run.scope };
            let locator = Locator::new(scope, needs, run.pythons.take());
            run.stack_feed = Some(Box::new(MapFeed { buffers, locator }));
        }
        Ok(())
    }
}

fn open_buffers(run: &mut Opening) -> Result<Buffers> {
    let mut plan =
        EventPlan::new("mappings", abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
    plan.attributes.set_mmap(1);
    plan.attributes.set_mmap2(1);
    plan.attributes.set_comm(1);
    plan.attributes.set_comm_exec(1);
    plan.attributes.set_task(1);
    let samples_need_rings = run.needs.stacks.sampling.is_some() && run.sample_program.is_none();
    let parts = if samples_need_rings { 8 } else { 1 };
    let sizes = Sizes { wanted: RING_BYTES, least: 16 << 10, parts };
    // Each is read at once: a file in a container can be reached only while its process lives.
    let buffers = Buffers::open(&[plan], sizes, |_| 1, Contents::EVENTS, &mut run.notes);
    buffers.context("cannot follow what code is mapped where")
}

struct MapFeed {
    /// Absent if no user frames are wanted.
    buffers: Option<Buffers>,
    locator: Locator,
}

impl Feed for MapFeed {
    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        let (changes, mut gaps) = (self.locator.changes(), Vec::new());
        for buffer in self.buffers.iter_mut().flat_map(|buffers| &mut buffers.all) {
            buffer.drain(&mut gaps, |raw, _| {
                changes.extend(raw.time().zip(decode(raw)));
                Some(())
            })?;
        }
        changes.extend(gaps.iter().map(|gap| (gap.time, Change::Lost)));
        self.locator.pass_on(sink.captures, sink.started, sink.round.buffer(STACK_BUFFER));
        Ok(())
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        self.buffers.iter().flat_map(Buffers::poll_fds).collect()
    }

    /// The mappings that were made there so far are lost.
    fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage {
        let Some(buffers) = &mut self.buffers else { return CpuCoverage::Unbroken };
        let outcome = buffers.cpu_online(cpu);
        self.locator.changes().push((host::now(), Change::Lost));
        outcome
    }

    fn loss(&self) -> GapCause {
        GapCause::Stacks
    }
}

fn decode(raw: RawRecord) -> Option<Change> {
    // Processes outside our pid namespace show as 0.
    let pid = Pid(raw.u32_at(0).filter(|pid| *pid != 0)?);
    match raw.kind {
        abi::PERF_RECORD_MMAP2 => {
            let start = raw.u64_at(8)?;
            let path = raw.body.get(64..)?.split(|byte| *byte == 0).next()?;
            let region = Region {
                addresses: start..start + raw.u64_at(16)?,
                offset: raw.u64_at(24)?,
                device: rustix::fs::makedev(raw.u32_at(32)?, raw.u32_at(36)?),
                inode: raw.u64_at(40)?,
                path: OsStr::from_bytes(path).into(),
            };
            Some(Change::Mapped(pid, Tid(raw.u32_at(4)?), region))
        }
        abi::PERF_RECORD_COMM if u32::from(raw.flags) & abi::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Some(Change::Exec(pid))
        }
        abi::PERF_RECORD_FORK if raw.u32_at(8)? == pid.0 => {
            Some(Change::Forked { child: pid, parent: Pid(raw.u32_at(4)?) })
        }
        abi::PERF_RECORD_EXIT if raw.u32_at(8)? == pid.0 => Some(Change::LeaderExited(pid)),
        _ => None,
    }
}
