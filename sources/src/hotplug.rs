//! Notices CPUs that come online. perf's events are opened for each CPU, and die when it goes offline.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use prof_core::source::{Record, Round};
use prof_core::{Cpu, CpuSet, Gap, GapCause, Nanos};

use crate::backend::{SHARED_BUFFER, Tap, Welcome};
use crate::host;

pub(crate) struct Hotplug {
    listing: File,
    latest: Vec<u8>,
    looked_at: Nanos,
    online: CpuSet,
    /// The online CPUs that were offline at some time since the start.
    newcomers: Vec<(Cpu, Welcome)>,
}

impl Hotplug {
    pub(crate) fn start() -> Result<Self> {
        let listing = File::open(host::ONLINE_CPUS)
            .with_context(|| format!("cannot read {}", host::ONLINE_CPUS))?;
        Ok(Self {
            listing,
            latest: Vec::new(),
            looked_at: host::now(),
            online: host::online_cpus()?,
            newcomers: Vec::new(),
        })
    }

    /// Has the backend watch new CPUs, and adds gaps for what it has missed. `missed` is what else
    /// the run takes, which no new CPU gives.
    pub(crate) fn follow(
        &mut self,
        tap: &mut dyn Tap,
        missed: [Option<GapCause>; 2],
        round: &mut Round,
    ) -> Result<()> {
        let (start, mut bytes) = (std::mem::replace(&mut self.looked_at, host::now()), [0; 1024]);
        let length = self.listing.read_at(&mut bytes, 0)?;
        if bytes[..length] != self.latest {
            self.latest = bytes[..length].into();
            let before = std::mem::replace(&mut self.online, host::online_cpus()?);
            self.newcomers.retain(|(cpu, _)| self.online.contains(*cpu));
            let arrived = self.online.iter().filter(|cpu| !before.contains(*cpu));
            self.newcomers.extend(arrived.map(|cpu| (cpu, tap.welcome(cpu))));
        }
        for (cpu, welcome) in &mut self.newcomers {
            let unwatched = (*welcome != Welcome::AllAlong).then_some(GapCause::Hotplug);
            let gap = |cause| {
                Record::gap(Gap { cpu: Some(*cpu), events: 0, start, end: host::now(), cause })
            };
            round
                .buffer(SHARED_BUFFER)
                .extend(missed.into_iter().chain([unwatched]).flatten().map(gap));
            if *welcome == Welcome::FromNow {
                *welcome = Welcome::AllAlong;
            }
        }
        Ok(())
    }
}
