//! Sets probes in programs through BPF, which is quick to undo and can keep them to some processes.
//!
//! A process's children do not inherit such probes. So once there is one, they are set everywhere.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;
use procfs::process::Process;
use prof_core::source::{Record, RecordData};
use prof_core::{Cpu, Gap, GapCause, Pid};
use prof_kernel::{Scope, host};

use crate::bpf::{Site, Uprobes, attach_to_event, attach_uprobes};
use crate::facility::{ProbeGate, SampledEvent};
use crate::perf::{EventPlan, OutputPlace};

/// Each takes its own set of probes.
const MAX_PROCESSES: usize = 32;
const WIDENED: &str = "a process in scope started another, or lost its main thread, so the probes are now set in every \
                       process that runs that code; a child's first moments are a gap, and --no-children avoids both";

pub(super) struct ProbeLinks {
    gate: ProbeGate,
    /// By file, and whether they are on returns. Each one's cookie is its column.
    sites: BTreeMap<(CString, bool), Vec<Site>>,
    /// Those that cannot be set in that way, and still go through the gate.
    lone: Vec<(EventPlan, u32)>,
    links: Vec<OwnedFd>,
    are_narrow: bool,
}

impl ProbeLinks {
    /// Turns the probes that the gate can serve into events that it writes to.
    pub(super) fn divert(gate: ProbeGate, events: &mut [SampledEvent]) -> Result<Self> {
        let (mut sites, mut lone) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (column, SampledEvent { plan, arguments, .. }) in (0..).zip(events) {
            let is_gated = plan.uprobe_returns.is_some()
                && (gate.for_many.is_some() || gate.for_one.is_some());
            plan.optional_filter.take_if(|_| is_gated);
            match plan.uprobe_returns.filter(|_| gate.for_many.is_some()) {
                Some(on_return) => {
                    let site = Site {
                        offset: plan.attributes.config2,
                        semaphore: plan.semaphore(),
                        cookie: column.into(),
                    };
                    sites
                        .entry((plan.target.clone().unwrap_or_default(), on_return))
                        .or_default()
                        .push(site);
                }
                None if arguments.is_empty() && !is_gated => continue,
                None => lone.push((plan.clone(), column)),
            }
            gate.control.read(column, arguments)?;
            (plan.target, plan.attributes.config2) = (None, 0);
            plan.attributes.type_ = abi::PERF_TYPE_SOFTWARE;
            plan.attributes.config = abi::PERF_COUNT_SW_BPF_OUTPUT.into();
            plan.output = Some(OutputPlace {
                array: gate.outputs.clone(),
                row_length: gate.row_length,
                column,
            });
        }
        Ok(Self { gate, sites, lone, links: Vec::new(), are_narrow: false })
    }

    /// An event on one CPU is enough to run its program on all.
    fn set_lone_probes(&mut self) -> Result<()> {
        for (plan, column) in std::mem::take(&mut self.lone) {
            let program =
                self.gate.for_one.as_ref().context("no program can read its arguments")?;
            let event = plan.open(host::online_cpus()?.iter().next().unwrap_or_default())?;
            let link = attach_to_event(program.as_fd(), event.as_fd(), column.into());
            self.links.push(link.with_context(|| format!("cannot set {}", plan.name))?);
            event.enable()?;
        }
        Ok(())
    }

    pub(super) fn attach(&mut self, scope: &Scope) -> Result<()> {
        self.set_lone_probes()?;
        if self.sites.is_empty() {
            self.gate.control.begin_round(0, false);
            return Ok(());
        }
        // The kernel goes by the memory of a process's main thread.
        let has_main_thread = |pid: &Pid| {
            let stat = Process::new(pid.0.cast_signed()).and_then(|process| process.stat());
            host::proc_is_ours() && stat.is_ok_and(|stat| stat.state != 'Z')
        };
        let is_few = |pids: &Vec<Pid>| {
            (1..=MAX_PROCESSES).contains(&pids.len())
                && pids.iter().all(has_main_thread)
                && !self.are_in_a_forking_server(scope)
        };
        let mut pids = scope.first_processes().filter(is_few).unwrap_or(vec![Pid(0)]);
        pids.sort();
        pids.dedup();
        self.are_narrow = pids != [Pid(0)];
        self.gate.control.begin_round(0, self.are_narrow);
        pids.into_iter().try_for_each(|pid| self.set_in(pid, 0))
    }

    /// Its next child may be at work before the probes can be widened. Setting them everywhere costs
    /// little when they are in its own program, and not in a library.
    fn are_in_a_forking_server(&self, scope: &Scope) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let programs: Vec<_> = (scope.forking_processes().iter())
            .filter_map(|pid| identity(format!("/proc/{pid}/exe").as_ref()))
            .collect();
        let mut files = self.sites.keys().map(|(file, _)| OsStr::from_bytes(file.as_bytes()));
        files.all(|file| identity(file.as_ref()).is_some_and(|own| programs.contains(&own)))
    }

    fn set_in(&mut self, Pid(pid): Pid, round: u32) -> Result<()> {
        let Some(program) = &self.gate.for_many else { return Ok(()) };
        host::allow_more_descriptors(self.sites.len());
        for ((file, on_return), sites) in &self.sites {
            let with_cookie =
                |site: &Site| Site { cookie: u64::from(round) << 32 | site.cookie, ..*site };
            let sites: Vec<_> = sites.iter().map(with_cookie).collect();
            let probes = Uprobes { file, on_return: *on_return, sites: &sites, pid };
            match attach_uprobes(program.as_fd(), &probes) {
                // It has just exited.
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                link => {
                    self.links.push(link.with_context(|| format!("cannot set probes in {file:?}"))?)
                }
            }
        }
        Ok(())
    }

    pub(super) fn follow_scope(&mut self, records: &mut Vec<Record>) -> Result<()> {
        let Some(start) = self.gate.control.escaped_at().filter(|_| self.are_narrow) else {
            return Ok(());
        };
        self.are_narrow = false;
        self.set_in(Pid(0), 1)?;
        self.gate.control.begin_round(1, false);
        records.push(Record::gap(Gap {
            cpu: None,
            events: 0,
            start,
            end: host::now(),
            cause: GapCause::Traced,
        }));
        records.push(Record::new(start, Cpu(0), RecordData::Note(Box::new(WIDENED.into()))));
        Ok(())
    }
}

impl Drop for ProbeLinks {
    /// Closing one waits for every CPU, and those waits can overlap.
    fn drop(&mut self) {
        std::thread::scope(|threads| {
            for link in self.links.drain(..) {
                let _ = std::thread::Builder::new().spawn_scoped(threads, move || drop(link));
            }
        });
    }
}
