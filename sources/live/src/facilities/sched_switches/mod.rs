//! The `switch` backend: the records of context switches that perf gives anyone for their own
//! threads. They say when a thread leaves a CPU, whether it was preempted, and when it is back.
//!
//! A user may not watch a whole CPU, so each thread that is there at the start needs an event on
//! each CPU. Later threads inherit theirs.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result, anyhow, bail, ensure};
use perf_event_open_sys::bindings as abi;
use prof_core::sched::Reason;
use prof_core::source::{
    Coverage, Membership, Needs, Origin, Record, RecordData, Round, Subscription, TaskInfo, TaskKey,
};
use prof_core::{Comm, Cpu, GapCause, Nanos, Pid, State, Thread, Tid};
use prof_kernel::{Backend, Scope, host};
use rustc_hash::FxHashMap;

use crate::facility::{Facility, Opening, Stage, register_facility};
use crate::feed::{CpuCoverage, DrainAll, Feed, Scheduler, Settings, Sink, buffer_of};
use crate::perf::{self, Buffers, Contents, CpuBuffer, EventPlan, RawRecord, Sizes};
use crate::system::Unprivileged;
use crate::system::census::{self, Listing};

/// What the kernel lets any user lock for each CPU.
const DEFAULT_RING_BYTES: usize = 512 << 10;
/// Threads that are still new after this many have inherited their events, and a busy process
/// always has some.
const MAX_SCANS: usize = 8;

struct SwitchFeed {
    /// With each, what its latest record said.
    buffers: Vec<(CpuBuffer, Vec<u8>)>,
    /// The process whose children are in scope.
    launcher: Option<Pid>,
    /// Each thread's name, which its children start with.
    names: FxHashMap<Tid, Comm>,
}

register_facility!(SwitchRecords);

struct SwitchRecords;

impl Facility for SwitchRecords {
    fn name(&self) -> &'static str {
        "sched-switches"
    }

    fn stage(&self) -> Stage {
        Stage::Scheduler(Backend::Switch)
    }

    fn open(&self, run: &mut Opening, _: &[&Subscription]) -> Result<()> {
        run.scheduler = Some(Box::new(open(run.scope, run.needs, run.settings, &mut run.notes)?));
        Ok(())
    }
}

fn open(
    scope: &Scope,
    needs: &Needs,
    settings: &Settings,
    notes: &mut Vec<String>,
) -> Result<SwitchFeed> {
    ensure!(!needs.stacks.any(), "it has no stacks");
    ensure!(!needs.all_switches, "it sees neither wakers nor other processes");
    // A user may count the events of their own threads.
    let mut origins = needs.subscriptions.iter().map(|wanted| &wanted.origin);
    ensure!(
        origins.all(|origin| matches!(origin, Origin::Totals { .. })),
        "it has no events but the scheduler's"
    );
    let [sleeping, blocked] =
        [State::Sleeping, State::Uninterruptible].map(|state| needs.switch_outs.contains(state));
    ensure!(sleeping == blocked, "it cannot tell S from D");
    let (pids, tids) = match scope {
        Scope::Launched => Default::default(),
        Scope::Attached { pids, tids, resumed: None, .. } => (pids.clone(), tids.clone()),
        Scope::Attached { .. } => bail!("it cannot start again after a stop"),
        _ => {
            bail!("it watches only a command, or your own processes with -p or -t")
        }
    };

    // An event of our own holds each ring, since one whose thread has gone would poll for ever.
    let is_launched = matches!(scope, Scope::Launched);
    let sizes =
        Sizes::new(settings.buffer_bytes(DEFAULT_RING_BYTES, 1), rustix::param::page_size());
    let plans = [plan(Tid(0), is_launched)];
    let buffers =
        Buffers::open(&plans, sizes, |size| settings.wake_level(size), Contents::EVENTS, notes);
    let mut buffers = buffers
        .map_err(|error| match error.is::<Unprivileged>() {
            true => {
                anyhow!(Unprivileged("needs kernel.perf_event_paranoid to be 2 or less".into()))
            }
            false => error,
        })?
        .all;
    let mut watched = BTreeSet::new();
    // A thread may start another before it has its events, so look again.
    for _ in 0..MAX_SCANS {
        let of_process = |pid| census::numbered(&format!("/proc/{pid}/task")).unwrap_or_default();
        let all = pids.iter().flat_map(of_process).map(Tid).chain(tids.iter().copied());
        let new: Vec<_> = all.filter(|tid| watched.insert(*tid)).collect();
        if new.is_empty() {
            break;
        }
        host::allow_more_descriptors(new.len() * buffers.len());
        new.into_iter().try_for_each(|tid| watch(tid, &mut buffers))?;
    }
    let buffers = buffers.into_iter().map(|buffer| (buffer, Vec::new())).collect();
    let launcher = is_launched.then(host::own_pid);
    Ok(SwitchFeed { buffers, launcher, names: FxHashMap::default() })
}

fn plan(thread: Tid, has_records: bool) -> EventPlan {
    let mut plan =
        EventPlan::new("switch records", abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
    plan.thread = Some(thread);
    let (attributes, has_records) = (&mut plan.attributes, has_records.into());
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes.set_inherit(has_records);
    attributes.set_context_switch(has_records);
    attributes.set_task(has_records);
    attributes.set_comm(has_records);
    plan
}

fn watch(tid: Tid, buffers: &mut [CpuBuffer]) -> Result<()> {
    let has_gone = |error: &anyhow::Error| {
        error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.raw_os_error() == Some(libc::ESRCH))
    };
    for buffer in buffers {
        match plan(tid, true).open(buffer.cpu) {
            Ok(event) => buffer.add(event).context("cannot share a buffer between events")?,
            Err(error) if has_gone(&error) => break,
            Err(error) if error.is::<Unprivileged>() => {
                bail!(Unprivileged(format!("thread {tid} is not yours to watch")))
            }
            Err(error) => {
                return Err(error.context("it needs a descriptor for each thread on each CPU"));
            }
        }
    }
    Ok(())
}

/// What a record says, but for a new thread's name, which is left to be filled in.
fn decode(raw: RawRecord, launcher: Option<Pid>) -> Option<Option<RecordData>> {
    let (running, has) = (TaskKey(raw.u32_at(raw.identity_offset() + 4)?), |flag: u32| {
        u32::from(raw.flags) & flag != 0
    });
    let switch = |prev, state, next| RecordData::Switch { prev, state, reason: Reason::None, next };
    Some(Some(match raw.kind {
        abi::PERF_RECORD_SWITCH if !has(abi::PERF_RECORD_MISC_SWITCH_OUT) => {
            switch(TaskKey::IDLE, State::RunDelay, running)
        }
        abi::PERF_RECORD_SWITCH if has(abi::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) => {
            switch(running, State::RunDelay, TaskKey::IDLE)
        }
        abi::PERF_RECORD_SWITCH => switch(running, State::Blocked, TaskKey::IDLE),
        // Its events end a little before it does.
        abi::PERF_RECORD_EXIT => switch(TaskKey(raw.u32_at(8)?), State::Dead, TaskKey::IDLE),
        abi::PERF_RECORD_FORK => {
            let thread = Thread {
                pid: Pid(raw.u32_at(0)?),
                tid: Tid(raw.u32_at(8)?),
                comm: Comm::default(),
            };
            let is_command = thread.is_leader() && Some(Pid(raw.u32_at(4)?)) == launcher;
            let child = TaskInfo::new(
                TaskKey(thread.tid.0),
                thread,
                is_command.then_some(Membership::Family),
            );
            RecordData::Born(Box::new(child), running)
        }
        abi::PERF_RECORD_COMM => {
            let key = TaskKey(raw.u32_at(4)?);
            RecordData::Renamed {
                key,
                comm: Box::new(Comm::new(raw.body.get(8..)?)),
                by_other: key != running,
            }
        }
        _ => return Some(None),
    }))
}

impl SwitchFeed {
    /// A birth's record has no name, and its parent's may have been given on another CPU.
    fn name_newborns(&mut self, round: &mut Round, starts: &[usize]) {
        let mut places = Vec::new();
        for ((buffer, _), start) in self.buffers.iter().zip(starts) {
            let index = buffer_of(buffer.cpu);
            let is_common = |what: &RecordData| matches!(what, RecordData::Switch { state, .. } if *state != State::Dead);
            let rare = round
                .buffer(index)
                .iter()
                .enumerate()
                .skip(*start)
                .filter(|(_, record)| !is_common(&record.what));
            places.extend(rare.map(|(place, record)| (record.time, index, place)));
        }
        places.sort();
        for (_, index, place) in places {
            match &mut round.buffer(index)[place].what {
                RecordData::Born(child, parent) => {
                    child.thread.comm = self.names.get(&Tid(parent.0)).copied().unwrap_or_default();
                    self.names.insert(child.thread.tid, child.thread.comm);
                }
                RecordData::Renamed { key, comm, .. } => _ = self.names.insert(Tid(key.0), **comm),
                RecordData::Switch { prev, .. } => _ = self.names.remove(&Tid(prev.0)),
                _ => {}
            }
        }
    }
}

impl Feed for SwitchFeed {
    fn slack(&self) -> Nanos {
        perf::SLACK
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        self.buffers.iter().map(|(buffer, _)| buffer.poll_fd()).collect()
    }

    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        let round = &mut *sink.round;
        let mut starts = Vec::new();
        for (buffer, latest) in &mut self.buffers {
            let (cpu, records) = (buffer.cpu, round.buffer(buffer_of(buffer.cpu)));
            starts.push(records.len());
            buffer.drain(records, |raw, records| {
                // A thread born during the start can have both an inherited event and its own.
                let has_own_time =
                    matches!(raw.kind, abi::PERF_RECORD_FORK | abi::PERF_RECORD_EXIT);
                let untimed = raw
                    .body
                    .get(..if has_own_time { 16 } else { raw.body.len().checked_sub(8)? })?;
                let sort = [raw.kind as u8, (raw.flags >> 8) as u8];
                let said = sort.iter().chain(untimed);
                if !said.clone().eq(latest.iter()) {
                    latest.clear();
                    latest.extend(said);
                    let time = raw.time()?;
                    records.extend(
                        decode(raw, self.launcher)?.map(|what| Record::new(time, cpu, what)),
                    );
                }
                Some(())
            })?;
        }
        self.name_newborns(round, &starts);
        Ok(())
    }

    /// A thread's events, unlike a CPU's, outlast its being offline.
    fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage {
        let has_events = self.buffers.iter().any(|(buffer, _)| buffer.cpu == cpu);
        if has_events { CpuCoverage::Unbroken } else { CpuCoverage::NotYet }
    }

    fn loss(&self) -> GapCause {
        GapCause::Hotplug
    }
}

impl Scheduler for SwitchFeed {
    fn coverage(&self) -> Coverage {
        Coverage::Complete
    }

    fn list_threads(&mut self, only: Option<&[Pid]>, _: &mut DrainAll) -> Result<Vec<Listing>> {
        let mut listings = census::from_proc(only, || Ok(()))?;
        // Their records may have ended already, and then nothing would end their stays.
        listings.retain(|listing| !listing.is_exiting);
        self.names.clear();
        for Listing { entry, .. } in &mut listings {
            self.names.insert(entry.sighting.thread.tid, entry.sighting.thread.comm);
            if !entry.state.is_runnable() {
                entry.state = State::Blocked;
            }
        }
        Ok(listings)
    }
}
