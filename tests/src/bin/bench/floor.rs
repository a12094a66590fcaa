//! The least that any tool can cost: empty BPF programs on the scheduler's two tracepoints.

use std::process::Command;

use aya::programs::BtfTracePoint;
use aya::{Btf, Ebpf};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/floor.bpf.c");

/// Attaches them until it is killed.
pub(crate) fn run() {
    let built = Command::new("clang-14")
        .args(["-target", "bpfel", "-O2", "-c", SOURCE, "-o", "-"])
        .output();
    let mut ebpf = Ebpf::load(&built.expect("cannot run clang-14").stdout).unwrap();
    let types = Btf::from_sys_fs().unwrap();
    for (name, program) in ebpf.programs_mut() {
        let program: &mut BtfTracePoint = program.try_into().unwrap();
        program.load(name, &types).unwrap();
        program.attach().unwrap();
    }
    loop {
        std::thread::park();
    }
}
