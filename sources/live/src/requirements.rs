//! What prof's features need of the kernel and of its own privileges.

use std::fs;
use std::path::Path;

use prof_kernel::host;
use rustix::thread::CapabilitySet;

use crate::bpf::Kernel;
use crate::facilities::sched_bpf::has_resuming_hook;
use crate::perf::Pmu;
use crate::system::perf_setting;
use crate::system::tracefs::Tracefs;

/// One thing that a feature may need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Requirement {
    /// A kernel recent enough for the BPF programs.
    RecentKernel,
    /// The kernel's types.
    Btf,
    /// The right to load BPF programs.
    Bpf,
    /// The right to open perf events for whole CPUs.
    Perfmon,
    /// The right to open them for one's own threads.
    OwnPerfEvents,
    /// A tracefs that can be read.
    Tracefs,
    /// The addresses of the kernel's functions.
    KernelNames,
    /// The right to read the kernel stack of a blocked thread.
    BlockedStacks,
    /// The tracepoint at which a long wait's stack can be taken.
    ResumingHook,
    /// Probes in programs.
    Uprobes,
    /// Probes in the kernel.
    Kprobes,
    /// The right to set either.
    Probing,
    /// BPF programs that read the kernel's structures directly, and have storage for each thread.
    TypedPrograms,
}

impl Requirement {
    /// Whether this process has it.
    pub fn is_met(self) -> bool {
        let has = |wanted| {
            rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.intersects(wanted))
        };
        let may_monitor = has(CapabilitySet::SYS_ADMIN | CapabilitySet::PERFMON);
        let paranoid = || perf_setting("paranoid");
        match self {
            Self::RecentKernel => Kernel::find(None).ok().is_none_or(|kernel| kernel.is_recent()),
            Self::Btf => Path::new(crate::bpf::KERNEL_TYPES).exists(),
            Self::Bpf => host::may_load_bpf(),
            // Debian's level 3 takes no notice of CAP_PERFMON.
            Self::Perfmon => {
                has(CapabilitySet::SYS_ADMIN)
                    || paranoid().is_some_and(|level| level < 0 || may_monitor && level <= 2)
            }
            Self::OwnPerfEvents => {
                has(CapabilitySet::SYS_ADMIN) || paranoid().is_some_and(|level| level <= 2)
            }
            Self::Tracefs => {
                Tracefs::open().and_then(|tracefs| tracefs.format("sched/sched_switch")).is_ok()
            }
            Self::KernelNames => prof_kernel::reasons::WaitClassifier::load().is_some(),
            Self::BlockedStacks => fs::read("/proc/self/stack").is_ok(),
            Self::ResumingHook => {
                Kernel::find(None).ok().is_none_or(|kernel| has_resuming_hook(&kernel))
            }
            Self::TypedPrograms => Kernel::find(None).is_ok_and(|kernel| kernel.is_typed),
            Self::Uprobes => Pmu::find("uprobe").is_ok(),
            Self::Kprobes => Pmu::find("kprobe").is_ok(),
            Self::Probing => has(CapabilitySet::SYS_ADMIN),
        }
    }

    /// What is wrong without it.
    pub fn lack(self) -> &'static str {
        match self {
            Self::RecentKernel => "the kernel lacks the BPF helpers of Linux 5.10",
            Self::Btf => "the kernel has no BTF",
            Self::TypedPrograms => {
                "this kernel's BPF cannot count totals by itself or read strings for probes, and each event costs more"
            }
            Self::Bpf => "prof lacks CAP_BPF and CAP_PERFMON",
            Self::Perfmon => "prof may not open perf events for whole CPUs",
            Self::OwnPerfEvents => "kernel.perf_event_paranoid is above 2",
            Self::Tracefs => "prof can neither read nor mount tracefs",
            Self::KernelNames => "kernel addresses are hidden, so kernel frames have no names",
            Self::BlockedStacks => "prof may not read the kernel stacks of stuck threads",
            Self::ResumingHook => {
                "the kernel has no sched_exit_tp, and prof can set no kprobe, so stacks cost more"
            }
            Self::Uprobes => "the kernel has no uprobes",
            Self::Kprobes => "the kernel has no kprobes",
            Self::Probing => "prof lacks CAP_SYS_ADMIN, which probes need",
        }
    }

    /// The command that grants it, or else what has to change.
    pub fn fix(self) -> String {
        let program = std::env::current_exe().unwrap_or("prof".into());
        let grant =
            || format!("sudo setcap cap_bpf,cap_perfmon,cap_syslog+ep {}", program.display());
        match self {
            Self::RecentKernel => "boot Linux 5.10 or later".into(),
            Self::TypedPrograms => {
                "boot Linux 5.18 or later, built with CONFIG_DEBUG_INFO_BTF=y".into()
            }
            Self::Btf => {
                "prof … --btf FILE, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y".into()
            }
            Self::Perfmon if !Self::OwnPerfEvents.is_met() => {
                format!("{} && {}", Self::OwnPerfEvents.fix(), grant())
            }
            Self::Bpf | Self::Perfmon | Self::KernelNames => grant(),
            Self::OwnPerfEvents => "sudo sysctl kernel.perf_event_paranoid=2".into(),
            Self::Tracefs => {
                let remount = if is_tracefs_mounted() { "remount," } else { "" };
                let group = rustix::process::getegid().as_raw();
                format!(
                    "sudo mount -t tracefs -o {remount}gid={group},mode=750 none /sys/kernel/tracing"
                )
            }
            Self::BlockedStacks | Self::Probing => "sudo prof …".into(),
            Self::ResumingHook => {
                "run as root on a kernel with kprobes, or boot Linux 6.16 or later".into()
            }
            Self::Uprobes => "boot a kernel built with CONFIG_UPROBE_EVENTS=y".into(),
            Self::Kprobes => "boot a kernel built with CONFIG_KPROBE_EVENTS=y".into(),
        }
    }
}

fn is_tracefs_mounted() -> bool {
    fs::read_to_string("/proc/self/mounts")
        .is_ok_and(|mounts| mounts.contains(" /sys/kernel/tracing tracefs "))
}
