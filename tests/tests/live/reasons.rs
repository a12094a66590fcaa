//! What threads wait for: every kind of wait in `programs/reasons.c`, and frozen cgroups.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use prof_tests::system::{Owned, wait_until};
use prof_tests::{Rows, number};
use serde_json::Value;

use crate::cgroups::TestCgroup;
use crate::harness::{Live, gated, skip};
use crate::kernel::{is_emulated, is_real_time, is_typed};
use crate::programs::Programs;

on_both_backends!(
    every_kind_of_wait_has_its_reason,
    a_frozen_thread_is_frozen_whatever_it_was_doing
);

/// The times that threads blocked, with their fields beside their ids.
fn blocks(rows: &Rows) -> Rows {
    let flatten = |mut event: Value| {
        for name in ["state", "reason"] {
            event[name] = event["fields"][name].clone();
        }
        event
    };
    let all = rows.of("event").0.into_iter().map(flatten);
    Rows(all.filter(|event| event["state"] != "RD" && event["state"] != "X").collect())
}

fn every_kind_of_wait_has_its_reason(live: &Live) {
    let programs = Programs::new();
    // A temporary folder may be in memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = Command::new(programs.build("reasons", "reasons", "-Wl,-z,now"));
    command.arg(folder.path()).arg("gated").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = Owned::spawn(&mut command);
    let prof = live.start(&format!("trace -e task-state:switch_out/--raw/ -p {}", process.pid()));
    writeln!(process.0.stdin.as_ref().unwrap()).unwrap();
    let lines = BufReader::new(process.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let table =
        Rows::parse(&lines.take_while(|line| line != "ready").collect::<Vec<_>>().join("\n"));
    let seen = blocks(&prof.interrupt().rows());
    assert!(table.0.len() >= 64, "{table:?}");

    let pids: Vec<_> = table.column("pid").iter().map(Value::to_string).collect();
    let attached = live.start(&format!("microstate --perins -d 50ms -p {}", pids.join(",")));
    let attached = attached.wait().rows();
    let (found, has_gap) = (attached.of("microstate"), !attached.of("lost").0.is_empty());

    let (mut wrong, mut lasting) = (Vec::new(), 0);
    for row in &table.0 {
        let (name, own) = (row["name"].as_str().unwrap(), seen.with("pid", row["pid"].clone()));
        // Untyped programs cannot tell which wait has been restarted.
        let is_untold = name.starts_with("resumed") && live.backend == "bpf" && !is_typed();
        let reason = if is_untold { "other" } else { row["reason"].as_str().unwrap() };
        let mut waits = match name {
            "uring_worker" => own
                .0
                .into_iter()
                .filter(|wait| wait["tid"] != row["pid"] && wait["state"] == "D")
                .collect(),
            _ if name.starts_with("resumed") => {
                own.with("tid", row["pid"].clone()).0.pop().into_iter().collect()
            }
            _ => own.with("comm", name).0,
        };
        // There a spinlock sleeps, so any call may wait for one on its way.
        if is_real_time() && reason != "lock" {
            waits.retain(|wait| wait["reason"] != "lock");
        }
        if is_emulated() && waits.is_empty() && ["major_fault", "direct_read"].contains(&name) {
            skip(&format!("the emulated disk answered {name} before the thread could block"));
            continue;
        }
        waits.dedup_by_key(|wait| wait["reason"].clone());
        if Rows(waits.clone()).column("reason") != [reason] {
            wrong.push(format!("{row} blocked as {:?}", Rows(waits).column("reason")));
        }
        for still in found.with("tid", row["pid"].clone()).with("comm", name).0 {
            lasting += 1;
            // A wait for a lease wakes now and then, and so can meet a switch that the kernel hides.
            let wchan = fs::read(format!("/proc/{}/wchan", row["pid"])).unwrap();
            let is_blank = live.backend == "perf" && name == "vfork" && wchan == b"0";
            let reason = if is_blank { "other" } else { reason };
            let states = still["states"].as_object().unwrap().keys();
            let is_wait =
                |state: &&String| !(state.starts_with("run") || has_gap && *state == "unknown");
            if !states.filter(is_wait).eq([reason]) {
                wrong.push(format!("{row} was found as {}", still["states"]));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(lasting >= 55, "{lasting}");
}

fn a_frozen_thread_is_frozen_whatever_it_was_doing(live: &Live) {
    let freezers = [
        (TestCgroup::in_version_2(), "cgroup.freeze", ["1", "0"], "cgroup.events", "frozen 1"),
        (
            TestCgroup::in_version_1("freezer"),
            "freezer.state",
            ["FROZEN", "THAWED"],
            "freezer.state",
            "FROZEN",
        ),
    ];
    if freezers.iter().all(|(cgroup, ..)| cgroup.is_none()) {
        return skip("no cgroup can be frozen");
    }
    for (cgroup, switch, [freeze, thaw], status, is_frozen) in freezers {
        let Some(cgroup) = cgroup else { continue };
        let mut workloads = ["spinners 60000", "sleep 1 60000"].map(gated);
        let pids = workloads.each_ref().map(|workload| workload.process.pid().to_string());
        workloads.iter_mut().for_each(|workload| workload.release());
        let threads = || fs::read_dir(format!("/proc/{}/task", pids[0])).unwrap().count();
        wait_until("both spinners run", || threads() == 3);
        pids.iter().for_each(|pid| fs::write(cgroup.0.join("cgroup.procs"), pid).unwrap());

        let prof = live.start(&format!("trace -e task-state:switch_out/--raw/ -p {}", pids[0]));
        fs::write(cgroup.0.join(switch), freeze).unwrap();
        wait_until("it is frozen", || {
            fs::read_to_string(cgroup.0.join(status)).unwrap().contains(is_frozen)
        });
        // A thread counts as frozen a moment before it leaves its CPU.
        wait_until("the spinners have left their CPUs", || {
            let mut tasks = fs::read_dir(format!("/proc/{}/task", pids[0])).unwrap();
            tasks
                .all(|task| fs::read(task.unwrap().path().join("syscall")).unwrap() != b"running\n")
        });
        let seen = blocks(&prof.interrupt().rows());
        let attached = live.start(&format!("microstate --perins -d 50ms -p {}", pids.join(",")));
        let found = attached.wait().rows().of("microstate");
        let thawing = live.start(&format!("task-state --than 1h -p {}", pids[1]));
        fs::write(cgroup.0.join(switch), thaw).unwrap();
        let sleeper = procfs::process::Process::new(pids[1].parse().unwrap()).unwrap();
        wait_until("it sleeps again", || {
            let stack = fs::read_to_string(format!("/proc/{}/stack", pids[1])).unwrap();
            let is_frozen = ["get_signal", "freezer"].iter().any(|name| stack.contains(name));
            !is_frozen && sleeper.stat().unwrap().state == 'S'
        });

        let spinners: Vec<_> = found.0.iter().filter(|row| row["tid"] != row["pid"]).collect();
        assert_eq!(spinners.len(), 2);
        for spinner in spinners {
            assert_eq!(
                seen.with("tid", spinner["tid"].clone()).0.last().unwrap()["reason"],
                "frozen"
            );
            assert_eq!(
                number(&spinner["states"]["frozen"]),
                number(&spinner["wall_ns"]),
                "{switch}"
            );
        }
        // Version 2 wakes a sleeper to freeze it. Version 1 may leave it asleep, and thaw it unseen.
        let sleeper = found.with("pid", pids[1].parse::<u32>().unwrap()).only().clone();
        let reasons =
            if switch == "cgroup.freeze" { &["frozen"][..] } else { &["timer", "frozen"] };
        let reason = reasons.iter().find(|reason| sleeper["states"][reason] == sleeper["wall_ns"]);
        assert!(reason.is_some(), "{sleeper}");
        let last = thawing.interrupt().rows().of("open").with("pid", sleeper["pid"].clone());
        let resumed = if live.backend == "bpf" && !is_typed() { "other" } else { "timer" };
        assert_eq!([&last.only()["state"], &last.only()["reason"]], ["S", resumed], "{switch}");
    }
}
