//! The kernel's own accounts of each CPU's time, and the caches that CPUs share.

use std::fs;
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result, bail};
use prof_core::cpu_times::{CpuPlace, CpuTimes, FACILITY};
use prof_core::source::{Origin, Subscription, TaskKey};
use prof_core::{Cpu, CpuSet, GapCause, Kind, Nanos, Schema};
use prof_kernel::host;
use rustc_hash::FxHashMap;

use crate::facility::{Facility, Lookup, Opening, register_facility};
use crate::feed::{CpuCoverage, EventWriter, Feed, SHARED_BUFFER, Sink};

/// The accounts are in hundredths of a second.
const MIN_PERIOD: Nanos = Nanos::millis(200);
/// Reading them takes at most one part in this many of the time.
const READING_SHARE: u64 = 500;

register_facility!(Cpus);

struct Cpus;

impl Facility for Cpus {
    fn name(&self) -> &'static str {
        FACILITY
    }

    fn look_up(&self, origin: &Origin, _: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        let schema = match origin {
            _ if *origin == CpuTimes::origin() => read_times().map(|_| CpuTimes::schema())?,
            _ if *origin == CpuPlace::origin() => CpuPlace::schema(),
            _ => bail!("there is no event {origin}"),
        };
        Ok(vec![(origin.clone(), schema)])
    }

    fn open(&self, run: &mut Opening, _: &[&Subscription]) -> Result<()> {
        // A run that counts in the kernel has these too.
        let kind_of = |origin| {
            run.needs.subscriptions.iter().find(|one| one.origin == origin).map(|one| one.kind)
        };
        let (times, places) = (kind_of(CpuTimes::origin()), kind_of(CpuPlace::origin()));
        if times.or(places).is_some() {
            let (read, last_drain, next_reading) = Default::default();
            run.feeds.push(Box::new(CpuFeed { times, places, read, last_drain, next_reading }));
        }
        Ok(())
    }
}

/// `procfs` does not say which CPU a line is for.
fn read_times() -> Result<FxHashMap<Cpu, CpuTimes>> {
    let tick = 1_000_000_000 / rustix::param::clock_ticks_per_second();
    let parse = |line: &str| {
        let mut words = line.strip_prefix("cpu")?.split(' ');
        let cpu = Cpu(words.next()?.parse().ok()?);
        let all: Vec<_> =
            words.map_while(|word| Some(Nanos(word.parse::<u64>().ok()? * tick))).collect();
        let [user, nice, system, _, _, irq_ns, softirq_ns, steal_ns] = *all.first_chunk()?;
        let busy_ns = user + nice + system + irq_ns + softirq_ns + steal_ns;
        Some((cpu, CpuTimes { busy_ns, irq_ns, softirq_ns, steal_ns }))
    };
    Ok(fs::read_to_string("/proc/stat")
        .context("cannot read /proc/stat")?
        .lines()
        .filter_map(parse)
        .collect())
}

/// A cache goes by the first CPU that shares it.
fn read_place(cpu: Cpu) -> Option<CpuPlace> {
    let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
    let cache = |index: u8| {
        let read = |name| fs::read_to_string(format!("{folder}/cache/index{index}/{name}")).ok();
        let first = read("shared_cpu_list")?.parse::<CpuSet>().ok()?.iter().next()?;
        Some((read("level")?.trim().parse::<u8>().ok()?, u64::from(first.0)))
    };
    let caches: Vec<_> = (0..u8::MAX).map_while(cache).collect();
    let mut entries = fs::read_dir(&folder).ok()?.flatten();
    let node =
        entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok());
    let l2 = caches.iter().filter(|(level, _)| *level <= 2).max()?.1;
    Some(CpuPlace { l2, llc: caches.iter().max()?.1, node: node.unwrap_or(0) })
}

struct CpuFeed {
    times: Option<Kind>,
    /// Until they have been sent.
    places: Option<Kind>,
    read: FxHashMap<Cpu, CpuTimes>,
    last_drain: Nanos,
    next_reading: Nanos,
}

impl Feed for CpuFeed {
    fn start(&mut self, time: Nanos) -> Result<()> {
        (self.last_drain, self.next_reading) = (time, time + MIN_PERIOD);
        self.read = self.times.map(|_| read_times()).transpose()?.unwrap_or_default();
        Ok(())
    }

    /// A reading has the earliest time that is still allowed, so that it falls in a window that has just ended.
    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        let (time, mut writer) = (
            std::mem::replace(&mut self.last_drain, sink.started) + Nanos(1),
            EventWriter::default(),
        );
        if let Some(kind) = self.places.take() {
            for cpu in host::online_cpus()?.iter() {
                read_place(cpu).and_then(|place| {
                    writer.push_fields((time, cpu), kind, TaskKey::TOTALS, &place)
                });
            }
        }
        if let Some(kind) = self.times.filter(|_| sink.started >= self.next_reading) {
            let start = host::now();
            for (cpu, now) in read_times()? {
                let added = now
                    .combined(self.read.insert(cpu, now).unwrap_or(now), |now, before| {
                        now - before
                    });
                if added.busy_ns > Nanos(0) {
                    writer.push_fields((time, cpu), kind, TaskKey::TOTALS, &added);
                }
            }
            self.next_reading = start
                + MIN_PERIOD
                    .max(Nanos((host::now() - start).0 * READING_SHARE))
                    .min(Nanos::seconds(2));
        }
        writer.flush(sink.round.buffer(SHARED_BUFFER));
        Ok(())
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn cpu_online(&mut self, _: Cpu) -> CpuCoverage {
        CpuCoverage::Unbroken
    }

    fn loss(&self) -> GapCause {
        GapCause::Traced
    }
}
