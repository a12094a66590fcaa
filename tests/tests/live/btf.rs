//! `--btf`, which runs the programs that older kernels run too.

use std::process::Command;

use crate::harness::{Finished, Live, PROF, WORKLOAD, assert_stays, finish};
use crate::objects::serve;
use crate::programs::Programs;
use crate::why::assert_planted;

const OWN: &str = "/sys/kernel/btf/vmlinux";

/// Runs prof where the kernel's types are only in a file.
fn with_file(programs: &Programs, line: &str) -> Finished {
    let file = programs.path("kernel.btf");
    std::fs::copy(OWN, &file).unwrap();
    let (profiler, rest) = line.split_once(' ').unwrap();
    let line = format!(
        "mount -t tmpfs none /sys/kernel/btf && exec {PROF} {profiler} --btf {file} --format json {rest}"
    );
    finish(Command::new("unshare").args(["-m", "sh", "-c", &line]))
}

#[test]
fn states_and_reasons_are_those_that_the_kernels_own_types_give() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let rows =
        with_file(&Programs::new(), &format!("task-state --than 15ms {WORKLOAD} sleep 5 20"))
            .rows();
    assert_eq!(rows.of("summary").only()["backend"], "bpf");
    assert_stays(&rows, &rows, "S", 5..=5);
    let sleeps = rows.of("outlier").with("state", "S");
    assert!(
        sleeps.0.len() as u64 == rows.stays("S").sum("calls")
            && sleeps == sleeps.with("reason", "timer"),
        "{rows:?}"
    );
}

#[test]
fn a_wait_is_followed_through_a_socket() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let (_server, client) = serve(&programs, "tcp");
    let rows = with_file(&programs, &format!("why --follow stacks -- sh -c '{client}'")).rows();
    assert_planted(&rows, &["client poll receive", "server timer slow_backend"], "timer");
}

#[test]
fn threads_that_never_move_are_listed_and_their_deadlock_is_found() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let planted = prof_tests::system::Owned::spawn(
        Command::new(programs.build("planted", "planted", "")).arg("deadlock"),
    );
    let rows = with_file(&programs, &format!("why -d 1 -p {}", planted.pid())).rows();
    assert_eq!(rows.of("deadlock").only()["cycle"].as_array().unwrap().len(), 2);
}

#[test]
fn a_file_that_is_not_this_kernels_types_is_refused() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let (programs, own) = (Programs::new(), std::fs::read(OWN).unwrap());
    // With two names swapped, it describes a kernel that has those fields the other way round.
    let mut other = own.clone();
    for (name, instead) in [
        (&b"\0group_leader\0"[..], &b"\0last_siginfo\0"[..]),
        (b"\0last_siginfo\0", b"\0group_leader\0"),
    ] {
        let at = own.windows(name.len()).position(|bytes| bytes == name).unwrap();
        other[at..][..name.len()].copy_from_slice(instead);
    }
    let file = programs.path("file");
    for (bytes, complaint) in [
        (&b"text"[..], "neither BTF nor a vmlinux"),
        (&std::fs::read("/bin/true").unwrap(), "no .BTF section"),
        (&own[..own.len() / 2], "damaged"),
        (&other, "not describe the kernel"),
    ] {
        std::fs::write(&file, bytes).unwrap();
        live.run(&format!("task-state --btf {file}"), "true").assert_failed(1, &[complaint]);
    }
}
