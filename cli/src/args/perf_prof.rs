//! What users of perf-prof type that prof spells otherwise, or leaves out on purpose.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};

const IN_GUEST: &str =
    "Run prof inside the guest, or use `prof multi-trace -e kvm:kvm_exit -e kvm:kvm_entry`";

/// Subcommands and options, and the nearest thing to each.
const LEFT_OUT: [(&[&str], &str); 16] = [
    (&["kvm-exit", "bpf:kvm_exit", "kvmmmu", "kvm-pmu", "-G", "--exclude-host"], IN_GUEST),
    (&["--kvmclock"], "Use --tsc and --clock-offset, or run prof inside the guest"),
    (&["python"], "Pipe `prof trace --format json` to your script, or use `prof sql`"),
    (&["expr"], "`prof top -e EVENT//key=EXPRESSION/` shows an expression's values"),
    (
        &["hrtimer", "watchdog"],
        "`prof hrcount` counts events in short periods, and `prof irq-off` finds stalled CPUs",
    ),
    (
        &["hwstat", "llcstat", "tlbstat", "percpu-stat"],
        "`prof stat --perins` counts hardware and software events",
    ),
    (
        &["split-lock", "ldlat-loads", "ldlat-stores"],
        "`prof profile -e EVENT` samples on a hardware event",
    ),
    (
        &["breakpoint"],
        "`prof trace -e kprobe:FUNCTION` and uprobe:FUNCTION stop at code, and `perf record -e mem:ADDRESS` at data",
    ),
    (&["event-care", "event-lost"], "Every profiler reports lost events, and orders the rest"),
    (&["signal"], "Use `prof trace -e signal:signal_generate`"),
    (&["kcore", "misc"], "`prof doctor` describes the kernel"),
    (&["--symbols"], "Probes take functions' names, and stacks are always named"),
    (
        &["--tif_need_resched"],
        "`prof rundelay --than 1ms --detail=samecpu` shows who kept a CPU from a waiting thread",
    ),
    (&["-q", "--quiet"], "Notes go to stderr, and `--format json` has no decoration"),
    (&["--usage-self"], "-v prints prof's own counters at the end, and SIGUSR1 at any time"),
    (
        &["--ldlat", "--triger", "--spte", "--mmio"],
        "It belongs to a subcommand that prof leaves out too",
    ),
];

/// Replaces the error for something unknown, if that is left out on purpose.
pub(super) fn explain(error: clap::Error) -> clap::Error {
    let typed = match error.kind() {
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand),
        _ => None,
    };
    let Some(ContextValue::String(typed)) = typed else { return error };
    match LEFT_OUT.iter().find(|(names, _)| names.contains(&&**typed)) {
        Some((_, instead)) => clap::Error::raw(
            error.kind(),
            format!("prof leaves out {typed} on purpose. {instead}\n"),
        ),
        None => error,
    }
}

/// In `blktrace -d /dev/sda`, `-d` is no duration.
pub(super) fn respell(arguments: &mut [OsString]) {
    let own = arguments.split_mut(|word| word == "--").next().unwrap_or_default();
    if own.get(1).is_some_and(|name| name == "blktrace") {
        for at in 1..own.len() - 1 {
            if own[at] == "-d" && own[at + 1].as_encoded_bytes().starts_with(b"/") {
                own[at] = "--device".into();
            }
        }
    }
}
