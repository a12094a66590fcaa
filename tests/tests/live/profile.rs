//! Sampling, on a program whose time is known.

use prof_tests::{Rows, number};

use crate::harness::*;
use crate::programs::Programs;

on_both_backends!(
    functions_get_their_shares_and_their_callers_the_total,
    either_side_of_the_kernels_border_can_be_left_out,
    wall_time_has_running_and_waiting_in_one_unit,
    a_process_that_never_runs_gives_a_reason,
);

fn functions(live: &Live, programs: &Programs, options: &str) -> Rows {
    live.run(&format!("profile -F 997 {options}"), &programs.build("busy", "busy", ""))
        .rows()
        .of("function")
}

#[track_caller]
fn assert_share(functions: &Rows, function: &str, field: &str, expected: f64) {
    let share = functions.with("function", function).only()[field].as_f64().unwrap();
    assert!((share - expected).abs() < 7.0, "{function} has {share}, not {expected}");
}

fn functions_get_their_shares_and_their_callers_the_total(live: &Live) {
    let programs = Programs::new();
    let flat = functions(live, &programs, "");
    assert_eq!(flat.0[0]["function"], "heavy");
    assert_share(&flat, "heavy", "self_percent", 60.0);
    assert_share(&flat, "light", "self_percent", 20.0);
    assert!(flat.0[0].get("total_percent").is_none() && flat.sum("self_samples") > 700);

    let full =
        functions(live, &programs, &format!("--flame-graph {}", programs.path("cpu.folded")));
    assert_share(&full, "main", "total_percent", 100.0);
    assert_share(&full, "main", "self_percent", 0.0);
    assert_share(&full, "in_kernel", "total_percent", 20.0);
    assert_eq!(programs.folded_weight("cpu.folded", &[]), full.sum("self_samples"));
    // Samples of cycles weigh what their periods do, in the picture as in the table.
    let percent = full.with("function", "heavy").only()["total_percent"].as_f64().unwrap();
    let expected = (percent * full.sum("self_samples") as f64 / 100.0).round() as u64;
    assert_near(programs.folded_weight("cpu.folded", &[";main;heavy"]), expected, 2);
}

fn either_side_of_the_kernels_border_can_be_left_out(live: &Live) {
    let programs = Programs::new();
    for (option, kernel, least) in [("--exclude-user", true, 100), ("--exclude-kernel", false, 500)]
    {
        let functions = functions(live, &programs, option);
        let (on_side, all) =
            (functions.with("kernel", kernel).sum("self_samples"), functions.sum("self_samples"));
        assert!(on_side > least && on_side == all, "{on_side} of {all}");
    }
}

fn wall_time_has_running_and_waiting_in_one_unit(live: &Live) {
    let programs = Programs::new();
    let functions = functions(
        live,
        &programs,
        &format!("--wall --filter busy --flame-graph {}", programs.path("wall.folded")),
    );
    let row = |function| functions.with("function", function).only().clone();
    let (heavy, rest) = (row("heavy"), row("rest"));
    let on_cpu = number(&heavy["total_ns"]) - number(&heavy["off_cpu_ns"]);
    assert_near(on_cpu, 600 * MILLISECOND, 120 * MILLISECOND);
    assert!(
        (450 * MILLISECOND..750 * MILLISECOND).contains(&number(&rest["off_cpu_ns"])),
        "{rest}"
    );

    let lifetime = number(&heavy["end_ns"]) - number(&heavy["start_ns"]);
    assert_near(functions.sum("self_ns"), lifetime, lifetime / 8);
    assert_near(programs.folded_weight("wall.folded", &[]), functions.sum("self_ns") / 1_000, 500);
    assert!(programs.folded_weight("wall.folded", &[";main;rest;", ";[blocked S] "]) > 450_000);
}

fn a_process_that_never_runs_gives_a_reason(live: &Live) {
    let idle = gated("sleep 0 0");
    let options = format!("profile --backend {} -d 0.1 -p {}", live.backend, idle.process.pid());
    let run = finish(std::process::Command::new(PROF).args(options.split(' ')));
    assert!(
        run.stdout.contains("samples at 99 Hz: 0") && run.stderr.contains("no sample was taken"),
        "{run:?}"
    );
}
