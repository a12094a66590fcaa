//! Lists threads and their states from /proc.

use std::fs::{self, File};
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use prof_core::sched::Reason;
use prof_core::source::{CensusEntry, TaskInfo, TaskKey};
use prof_core::{Comm, Cpu, Pid, State, Thread, Tid};
use prof_kernel::{host, reasons};

const EXITING: u64 = 0x4;
const WORKQUEUE_WORKER: u64 = 0x20;
/// Longer than the slowest tick, which is when a running thread's CPU time is brought up to date.
const ONE_TICK: Duration = Duration::from_millis(12);

/// A thread, when it started, and its keys.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Listing {
    pub(crate) entry: CensusEntry,
    pub(crate) cpu: Cpu,
    /// In any unit: it only puts parents before their children.
    pub(crate) started: u64,
    /// Whether /proc says that it has begun to exit.
    pub(crate) is_exiting: bool,
}

/// Lists the threads of `only` and the main threads of other processes, or else all threads.
/// Their keys are their visible ids. It is slow, so it calls `keep_up` every so often.
pub(crate) fn from_proc(
    only: Option<&[Pid]>,
    mut keep_up: impl FnMut() -> Result<()>,
) -> Result<Vec<Listing>> {
    let mut listed = Vec::new();
    for pid in process_ids()? {
        let tids = match only {
            Some(only) if !only.contains(&pid) => vec![pid.0],
            _ => numbered(&format!("/proc/{pid}/task")).unwrap_or_default(),
        };
        for tid in tids {
            listed.extend(read_thread(pid, Tid(tid)));
            if listed.len() % 64 == 0 {
                keep_up()?;
            }
        }
    }

    // /proc says R both for running and for waiting to run. Only the first uses CPU time.
    let is_runnable = |listing: &Listing| {
        listing.entry.state == State::Running
            && listing.entry.sighting.thread.pid != host::own_pid()
    };
    if listed.iter().any(|(listing, _)| is_runnable(listing)) {
        std::thread::sleep(ONE_TICK);
        for (listing, used) in listed.iter_mut().filter(|(listing, _)| is_runnable(listing)) {
            let Thread { pid, tid, .. } = listing.entry.sighting.thread;
            if read_thread(pid, tid).is_some_and(|(_, used_later)| used_later == *used) {
                listing.entry.state = State::RunDelay;
            }
        }
    }
    Ok(listed.into_iter().map(|(listing, _)| listing).collect())
}

/// Adds what a blocked thread waits for, by the functions that /proc says it is in.
pub(crate) fn add_reason(entry: &mut CensusEntry) {
    let (Thread { pid, tid, .. }, mut buffer) = (entry.sighting.thread, [0; 4096]);
    let mut read = |file| {
        let text = str::from_utf8(read_small(pid, tid, file, &mut buffer)?).ok()?;
        (!matches!(text, "" | "0")).then(|| text.to_owned())
    };
    // Before Linux 5.16 it is blank unless the kernel has frame pointers, but a sleeper's stack is not.
    let function = match read("wchan") {
        None if entry.state == State::Sleeping => read("stack").map(|_| String::new()),
        function => function,
    };
    let Some(function) = function else { return };
    let as_sleep = reasons::of_functions([&*function], State::Sleeping);
    entry.reason = reasons::of_functions([&*function], entry.state);
    match (entry.state, entry.reason, as_sleep) {
        // Version 1's freezer shows a sleeper as D, and lets it sleep on afterwards with no event.
        (
            State::Uninterruptible,
            Reason::Other,
            Reason::Futex | Reason::Timer | Reason::Poll | Reason::Child,
        ) => {
            (entry.state, entry.reason) = (State::Sleeping, as_sleep);
        }
        // Only root may read the stack. That takes a lock which a thread in D can hold, in `exec`.
        (State::Sleeping, Reason::Other, _) => {
            let stack = read("stack").unwrap_or_default();
            // Its lines are `[<0>] function+0x1/0x2`.
            let names = stack
                .lines()
                .filter_map(|line| line.trim_start_matches("[<0>] ").split('+').next());
            entry.reason = reasons::of_functions(names, State::Sleeping);
            // Of the waits that can be restarted, /proc hides only the functions of a sleep.
            let restart = format!("{} ", libc::SYS_restart_syscall);
            if entry.reason == Reason::Other
                && read("syscall").is_some_and(|call| call.starts_with(&restart))
            {
                entry.reason = Reason::Timer;
            }
        }
        _ => {}
    }
}

fn process_ids() -> Result<impl Iterator<Item = Pid>> {
    ensure!(
        host::proc_is_ours(),
        "/proc belongs to another pid namespace: mount this one's, as `unshare --mount-proc` does"
    );
    Ok(numbered("/proc").context("cannot list /proc")?.into_iter().map(Pid))
}

pub(crate) fn thread_ids() -> Result<impl Iterator<Item = Tid>> {
    let of_process = |pid| numbered(&format!("/proc/{pid}/task")).unwrap_or_default();
    Ok(process_ids()?.flat_map(of_process).map(Tid))
}

pub(crate) fn numbered(directory: &str) -> std::io::Result<Vec<u32>> {
    let entries = fs::read_dir(directory)?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// A live thread, and a number that grows with the CPU time that it uses.
fn read_thread(pid: Pid, tid: Tid) -> Option<(Listing, u64)> {
    let mut buffer = [0; 1024];
    let (mut listing, ticks) = parse_stat(pid, tid, read_small(pid, tid, "stat", &mut buffer)?)?;
    let schedstat = read_small(pid, tid, "schedstat", &mut buffer).unwrap_or_default();
    let mut numbers =
        str::from_utf8(schedstat).ok()?.split_whitespace().map(|n| n.parse::<u64>().ok());
    let nanos = numbers.next().flatten().unwrap_or(0);
    // Zero means that the kernel keeps no count.
    listing.entry.switches = numbers.nth(1).flatten().filter(|count| *count > 0);
    Some((listing, ticks + nanos))
}

fn read_small<'a>(pid: Pid, tid: Tid, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let length = File::open(format!("/proc/{pid}/task/{tid}/{file}")).ok()?.read(buffer).ok()?;
    Some(&buffer[..length])
}

/// By hand, since a name's bytes must survive even when they are not UTF-8.
fn parse_stat(pid: Pid, tid: Tid, stat: &[u8]) -> Option<(Listing, u64)> {
    let name_end = stat.iter().rposition(|byte| *byte == b')')?;
    let mut name = stat.get(stat.iter().position(|byte| *byte == b'(')? + 1..name_end)?;
    let fields: Vec<&str> =
        str::from_utf8(&stat[name_end + 1..]).ok()?.split_whitespace().collect();
    // Numbered as in proc_pid_stat(5).
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    let state = *State::ALL.iter().find(|state| Some(&state.letters()) == fields.first())?;
    if number(9)? & WORKQUEUE_WORKER != 0 && !name.starts_with(b"kworker/R-") {
        // /proc appends the work at hand, which is not part of the thread's name.
        name = name.split(|byte| b"-+".contains(byte)).next()?;
    }
    let thread = Thread { tid, pid, comm: Comm::new(name) };
    let task = TaskInfo::new(TaskKey(tid.0), thread, None);
    let entry = CensusEntry {
        sighting: task,
        parent: Pid(number(4)? as u32),
        state,
        reason: Reason::None,
        switches: None,
    };
    let (cpu, is_exiting) = (Cpu(number(39)? as u16), number(9)? & EXITING != 0);
    let listing = Listing { entry, cpu, started: number(22)?, is_exiting };
    (state != State::Dead).then_some((listing, number(14)? + number(15)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &[u8], state: &str, flags: u64) -> Option<Listing> {
        let rest = format!(
            ") {state} 4 1 1 0 -1 {flags} 0 0 0 0 3 2 0 0 20 0 1 0 77{} 5 0",
            " 0".repeat(16)
        );
        parse_stat(Pid(9), Tid(9), &[b"9 (", name, rest.as_bytes()].concat()).map(|parsed| parsed.0)
    }

    #[test]
    fn reads_a_name_with_brackets_and_broken_text() {
        let listing = parse(b"a) R (\n\xc3", "t", 0).unwrap();
        assert_eq!(listing.entry.sighting.thread.comm.bytes(), b"a) R (\n\xc3");
        assert_eq!((listing.entry.state, listing.entry.parent), (State::Traced, Pid(4)));
        assert_eq!((listing.cpu, listing.started), (Cpu(5), 77));
    }

    #[test]
    fn drops_a_workers_current_job_from_its_name() {
        let name = |flags| parse(b"kworker/0:1-ev", "I", flags).unwrap().entry.sighting.thread.comm;
        assert_eq!(name(WORKQUEUE_WORKER).bytes(), b"kworker/0:1");
        assert_eq!(name(0).bytes(), b"kworker/0:1-ev");
    }

    #[test]
    fn leaves_out_the_dead() {
        assert!(parse(b"a", "Z", 0).is_none() && parse(b"a", "X", 0).is_none());
    }
}
