//! Facts about the machine, and about prof's own place on it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use prof_core::{Cpu, CpuSet, Nanos, Pid, Tid};
use rustix::process::{Resource, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;
use rustix::time::{ClockId, clock_gettime};

pub const ONLINE_CPUS: &str = "/sys/devices/system/cpu/online";

/// The kernel's monotonic clock, which stamps every event.
pub fn now() -> Nanos {
    // A time namespace shifts what we read, but not the kernel's stamps.
    static SHIFT: LazyLock<i64> = LazyLock::new(|| time_namespace_shift().unwrap_or(0));
    let time = clock_gettime(ClockId::Monotonic);
    Nanos((time.tv_sec * 1_000_000_000 + time.tv_nsec - *SHIFT) as u64)
}

/// The time that all of prof's threads have had on CPUs.
pub fn own_cpu_time() -> Nanos {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Nanos((time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64)
}

fn time_namespace_shift() -> Option<i64> {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = line.split_whitespace().map(|number| number.parse::<i64>().ok());
    Some(numbers.next()?? * 1_000_000_000 + numbers.next()??)
}

/// What to add to [`now`] for nanoseconds since 1970.
pub fn wall_offset() -> i64 {
    let wall = clock_gettime(ClockId::Realtime);
    wall.tv_sec * 1_000_000_000 + wall.tv_nsec - now().0 as i64
}

/// The frequency of each CPU that could run, where the kernel tells it.
pub fn cpu_hertz() -> Result<Vec<Option<u64>>> {
    let described = <procfs::CpuInfo as procfs::Current>::current().ok();
    let from_cpuinfo = |cpu: Cpu| {
        let all = described.as_ref()?;
        let is_it = |index: &usize| all.get_field(*index, "processor") == Some(&cpu.to_string());
        let megahertz = all.get_field((0..all.num_cores()).find(is_it)?, "cpu MHz")?;
        Some((megahertz.parse::<f64>().ok()? * 1e6).round() as u64)
    };
    let from_cpufreq = |cpu: Cpu| {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq");
        Some(fs::read_to_string(path).ok()?.trim().parse::<u64>().ok()? * 1_000)
    };
    Ok(possible_cpus()?.iter().map(|cpu| from_cpufreq(cpu).or_else(|| from_cpuinfo(cpu))).collect())
}

/// The CPUs that are running now.
pub fn online_cpus() -> Result<CpuSet> {
    cpu_list(ONLINE_CPUS)
}

/// The CPUs that could ever run.
pub fn possible_cpus() -> Result<CpuSet> {
    cpu_list("/sys/devices/system/cpu/possible")
}

fn cpu_list(path: &str) -> Result<CpuSet> {
    let read = || Ok::<_, anyhow::Error>(fs::read_to_string(path)?.parse()?);
    read().with_context(|| format!("cannot read {path}"))
}

/// The name of a block device, by the kernel's own form of its number.
pub fn disk_name(number: u32) -> String {
    const MINOR_BITS: u32 = 20;
    let numbers = format!("{}:{}", number >> MINOR_BITS, number % (1 << MINOR_BITS));
    let folder = fs::read_link(format!("/sys/dev/block/{numbers}")).unwrap_or_default();
    let name = folder.file_name().map(|name| name.to_string_lossy().into_owned());
    name.unwrap_or(if number == 0 { String::new() } else { numbers })
}

/// The nice value of work that cannot wait.
pub const URGENT: i32 = -20;

/// Puts the calling thread ahead of the workload, if allowed, so that it keeps up with a storm.
/// Processes started from this thread afterwards would inherit that.
pub fn raise_priority() {
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), URGENT);
}

/// Whether this process was told to ignore a signal.
pub fn ignores(signal: i32) -> bool {
    let status = procfs::process::Process::myself().and_then(|own| own.status());
    status.is_ok_and(|status| status.sigign >> (signal - 1) & 1 != 0)
}

/// Raises the soft limit on open files, if that many more would not fit under it.
pub fn allow_more_descriptors(count: usize) {
    let mut limit = getrlimit(Resource::Nofile);
    let open = fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    let needed = (open + count + 64) as u64;
    if limit.current.is_some_and(|current| current < needed) {
        limit.current = Some(limit.maximum.map_or(needed, |maximum| maximum.min(needed)));
        // If this fails, so does opening them, which names the limit.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

pub fn own_pid() -> Pid {
    Pid(std::process::id())
}

/// The inode of our pid namespace, unless it is the first, whose ids are the kernel's own.
pub fn pid_namespace() -> Option<u32> {
    namespace("pid").filter(|inode| *inode != 0xEFFF_FFFC)
}

pub fn in_cgroup_namespace() -> bool {
    namespace("cgroup").is_some_and(|inode| inode != 0xEFFF_FFFB)
}

pub fn in_user_namespace() -> bool {
    namespace("user").is_some_and(|inode| inode != 0xEFFF_FFFD)
}

fn namespace(kind: &str) -> Option<u32> {
    Some(fs::metadata(format!("/proc/self/ns/{kind}")).ok()?.ino() as u32)
}

/// Whether /proc uses the ids of our pid namespace.
pub fn proc_is_ours() -> bool {
    fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == own_pid().to_string().as_str())
}

pub fn may_load_bpf() -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| {
        sets.effective.contains(CapabilitySet::SYS_ADMIN)
            || sets.effective.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
    })
}

/// The process that a live thread belongs to.
pub fn process_of(tid: Tid) -> Option<Pid> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok().map(Pid)
}
