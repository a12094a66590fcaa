//! `kmemleak` and `kmemprof`, on leaks that were planted.

use std::process::Command;

use prof_tests::Rows;

use crate::harness::{Live, PROF, finish, is_installed};
use crate::programs::Programs;

on_both_backends!(what_the_kernel_keeps_is_found);
mod only {
    use super::*;
    on_both_backends!(@one bpf: a_programs_leaks_are_found_to_the_byte);
}

fn run(live: &Live, options: &str, command: &[&str]) -> Rows {
    let mut prof = Command::new(PROF);
    finish(
        prof.args(options.split(' '))
            .args(["--backend", live.backend, "--format", "json", "--"])
            .args(command),
    )
    .rows()
}

fn a_programs_leaks_are_found_to_the_byte(live: &Live) {
    let programs = Programs::new();
    let (leaky, file) = (programs.build("leaky", "leaky", ""), programs.path("run.prof"));
    let own = |rows: &Rows| {
        let of = |function| {
            ["allocations", "bytes"]
                .map(|field| rows.of("leak").with("function", function).sum(field))
        };
        ["leak_small", "leak_zeroed", "leak_grown", "leak_aligned", "churn"].map(of)
    };
    let expected = [[400, 400 * 123], [1, 7_000], [1, 300_000], [1, 768], [0, 0]];
    let rows = run(live, "kmemleak -m 4096", &[&leaky]);
    assert_eq!((own(&rows), rows.of("leaks").sum("unknown_bytes")), (expected, 55));

    programs.shell(&format!("{PROF} record -m 4096 -e kmemleak -o {file} -- {leaky}"));
    let read = |profiler| {
        finish(Command::new(PROF).args([profiler, "--format", "json", "--input", &file])).rows()
    };
    assert_eq!(own(&read("kmemleak")), expected);
    let churned = read("kmemprof").of("site").with("function", "churn");
    assert_eq!(churned.sum("bytes"), 400 * (123 + 124 + 125 + 126));
}

fn what_the_kernel_keeps_is_found(live: &Live) {
    if !is_installed("/usr/bin/python3") {
        return;
    }
    let script = "import os, time\nfor _ in range(50):\n    for end in os.pipe(): os.close(end)\nkept = [os.pipe() for _ in range(13)]\ntime.sleep(9)";
    let options = "kmemleak -d 1.5 -m 2048 --alloc kmem:kmalloc//ptr=ptr/size=bytes_req/stack/ --free kmem:kfree//ptr=ptr/";
    let rows = run(live, options, &["/usr/bin/python3", "-c", script]);
    // Each pipe has its state, and its slots. A new slab may keep a table of its own too.
    let mut kept = rows.of("leak").with("function", "create_pipe_files");
    kept.0.retain(|leak| !leak["stack"].to_string().contains("_obj_"));
    assert_eq!(kept.sum("allocations"), 2 * 13, "{rows:?}");
}
