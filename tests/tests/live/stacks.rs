//! Stacks of waits and wakers, their names, and flame graphs. Only processes that a test starts
//! have their stacks taken.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use prof_tests::system::{allowed_cpus, wait_until};
use prof_tests::{Rows, number};
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;
use crate::kernel::is_real_time;
use crate::programs::Programs;

on_both_backends!(and_as_plugin:
    a_stack_is_whole_without_frame_pointers_or_without_unwind_tables,
    a_stack_that_is_cut_short_is_marked,
    a_stack_goes_on_through_a_signal_handler_and_out_of_vfork,
    either_part_of_a_stack_can_be_left_out,
    a_lock_holder_and_its_victim_are_both_named,
    a_timer_has_no_user_stack_and_nothing_of_the_bystander,
    a_short_lived_child_keeps_its_names,
    one_path_in_two_mount_namespaces_is_two_binaries,
    libraries_jits_and_mangled_functions_are_named,
    a_stripped_or_truncated_binary_gives_offsets_unless_it_has_a_debug_file,
    a_process_from_before_the_run_is_named,
    text_groups_equal_stacks,
    a_flame_graphs_ending_chooses_its_format,
    lost_stacks_are_said_and_cost_no_stay,
    a_stalled_engine_does_not_stall_the_draining,
);

/// On arm64, code that keeps no frame pointer leaves its caller's in place, so a walk goes on from there.
const KEEPS_FRAME_POINTER: bool = cfg!(target_arch = "aarch64");
const OUTLIERS: &str = "task-state -g --than 15ms";

/// The kernel's and the user's part of the stack in a row or a waker, as `inner<outer`.
fn parts(holder: &Value) -> (String, String) {
    let names: Vec<_> =
        holder["stack"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
    let (kernel, user) = names.split_at(number(&holder["kernel_frames"]) as usize);
    (kernel.join("<"), user.join("<"))
}

fn sleep_of(rows: &Rows, comm: &str) -> Value {
    rows.of("outlier").with("comm", comm).with("state", "S").only().clone()
}

#[track_caller]
fn assert_whole(rows: &Rows, comm: &str, calls: &str) {
    let (_, user) = parts(&sleep_of(rows, comm));
    assert!(user.contains(calls) && user.ends_with("<_start"), "{user}");
}

fn a_stack_is_whole_without_frame_pointers_or_without_unwind_tables(live: &Live) {
    let programs = Programs::new();
    for (name, flags) in [
        ("tables", ""),
        ("pointers", "-fno-asynchronous-unwind-tables -fno-unwind-tables -fno-omit-frame-pointer"),
    ] {
        let rows = live.run(OUTLIERS, &programs.build("chain", name, flags)).rows();
        assert_whole(&rows, name, "nanosleep<f<g<main<");
        let (kernel, _) = parts(&sleep_of(&rows, name));
        // At a kprobe on arm64 the first caller is only in a register, which the kernel passes over.
        let lacks_first = cfg!(target_arch = "aarch64") && kernel.starts_with("schedule<");
        assert!(
            (kernel.starts_with("__schedule<schedule<") || lacks_first)
                && kernel.contains("nanosleep"),
            "{kernel}"
        );
    }
}

fn a_stack_that_is_cut_short_is_marked(live: &Live) {
    let programs = Programs::new();
    let rows = live.run(OUTLIERS, &format!("{} deep", programs.build("chain", "chain", ""))).rows();
    let (_, user) = parts(&sleep_of(&rows, "chain"));
    assert!(user.contains("<f<g<deep<deep<") && user.ends_with("<deep<[truncated]"), "{user}");

    if KEEPS_FRAME_POINTER {
        return;
    }
    let rows = live
        .run(OUTLIERS, &programs.build("chain", "neither", "-fno-asynchronous-unwind-tables"))
        .rows();
    let (_, user) = parts(&sleep_of(&rows, "neither"));
    assert!(user.ends_with("<f<[truncated]"), "{user}");
}

fn a_stack_goes_on_through_a_signal_handler_and_out_of_vfork(live: &Live) {
    let programs = Programs::new();
    let chain = programs.build("chain", "chain", "");
    let rows = live.run(OUTLIERS, &format!("{chain} signal")).rows();
    assert_whole(&rows, "chain", "<g<handler<[signal]<");
    assert_whole(&rows, "chain", "<through_signal<main<");
    let rows = live.run(OUTLIERS, &format!("{chain} vfork")).rows();
    let (_, user) = parts(rows.of("outlier").with("comm", "chain").with("state", "D").only());
    assert!(user.contains("vfork<through_vfork<main<") && user.ends_with("<_start"), "{user}");
}

fn either_part_of_a_stack_can_be_left_out(live: &Live) {
    let programs = Programs::new();
    let chain = programs.build("chain", "chain", "");
    for (option, expected) in
        [("--no-user-callchain", (true, false)), ("--no-kernel-callchain", (false, true))]
    {
        let (kernel, user) =
            parts(&sleep_of(&live.run(&format!("{OUTLIERS} {option}"), &chain).rows(), "chain"));
        assert_eq!((kernel.contains("schedule"), user.contains("main")), expected);
        assert_eq!((kernel.is_empty(), user.is_empty()), (expected.1, expected.0));
    }
}

fn a_lock_holder_and_its_victim_are_both_named(live: &Live) {
    let programs = Programs::new();
    let lock = programs.build("lock", "lock", "");
    for options in ["--than 15ms", "--than 15ms -S", ""] {
        let options = format!(
            "task-state {options} --flame-wakers --flame-graph {}",
            programs.path("waits.folded")
        );
        let rows = live.run(&options, &lock).rows();
        let truth = rows.of("truth").sum("waited_us");
        // One wakeup in a few hundred is hidden on some kernels, and with it the waker or the stay.
        let weight =
            programs.folded_weight("waits.folded", &["victim;", ";main;serve_request;want_lock;"]);
        assert_near(
            weight,
            truth,
            truth / 10 + if options.contains("-S") { truth / 10 } else { 0 },
        );
        let with_waker =
            programs.folded_weight("waits.folded", &[";want_lock;", ";--;", ";hold_lock;holder;"]);
        assert!(with_waker > weight * 8 / 10, "{with_waker} of {weight}");
        assert!(
            programs.folded_weight(
                "waits.folded",
                &["holder;", ";hold_lock;slow_backend;", ";[timer] "]
            ) > truth / 2
        );

        let victims = rows.of("outlier").with("comm", "victim").with("state", "S").0;
        let named = victims.iter().filter(|wait| {
            let waker = &wait["waker"];
            waker["comm"] == "holder"
                && parts(wait).1.contains("<want_lock<serve_request<main<")
                && parts(waker).1.contains("<hold_lock<holder<")
        });
        assert!(named.count() >= if options.contains("--than") { 9 } else { 0 });
        assert_eq!(victims.is_empty(), !options.contains("--than"));
    }
}

fn a_timer_has_no_user_stack_and_nothing_of_the_bystander(live: &Live) {
    let mut bystanders = gated("spinners 60000");
    bystanders.release();
    let rows = live
        .run(OUTLIERS, &format!("taskset -c {} {WORKLOAD} sleep 5 20", allowed_cpus()[0]))
        .rows();
    let wakers =
        Rows(rows.of("outlier").with("comm", "workload").with("state", "S").column("waker"));
    assert_count(
        &rows,
        wakers.with("kind", "timer").0.len() as u64,
        unfinished(&rows.with("comm", "workload"), "S"),
        5..=5,
    );
    for waker in wakers.with("kind", "timer").0 {
        let (kernel, user) = parts(&waker);
        assert!(
            kernel.starts_with("try_to_wake_up<") && kernel.contains("hrtimer") && user.is_empty(),
            "{waker}"
        );
        assert!(waker.get("tid").is_none());
    }
}

fn a_short_lived_child_keeps_its_names(live: &Live) {
    let programs = Programs::new();
    let chain = programs.build("chain", "chain", "");
    let (go, done) = (programs.path("go"), programs.path("done"));
    let script = format!("until [ -e {go} ]; do sleep 0.005; done; {chain}; touch {done}");
    let prof =
        Running::watching(live.command("-v --format json -g --than 15ms -- sh -c").arg(script));
    wait_until("the command runs", || {
        !std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", prof.process.pid()))
            .unwrap()
            .is_empty()
    });
    // prof first hears of the child when that has long gone.
    prof.process.stop();
    std::fs::write(go, "").unwrap();
    wait_until("the child has gone", || Path::new(&done).exists());
    prof.process.signal(Signal::CONT);
    assert_whole(&prof.wait().rows(), "chain", "<f<g<main<");
}

fn one_path_in_two_mount_namespaces_is_two_binaries(live: &Live) {
    let programs = Programs::new();
    let names = ["first", "second"];
    let runs = names.map(|name| {
        let program = programs.build("chain", name, &format!("-Df=in_{name} -Dg=via_{name}"));
        // The pause gives prof time to get hold of the file, which goes with the namespace.
        format!("unshare -m sh -c 'mount -t tmpfs none /mnt; cp {program} /mnt/app; /mnt/app deep; /mnt/app; sleep 0.2'")
    });
    let rows = live.run(OUTLIERS, &runs.join(";")).rows();
    let stacks: Vec<_> = rows
        .of("outlier")
        .with("comm", "app")
        .with("state", "S")
        .0
        .iter()
        .map(|wait| parts(wait).1)
        .collect();
    for (stack, name) in [&stacks[1], &stacks[3]].into_iter().zip(names) {
        assert!(stack.contains(&format!("<in_{name}<via_{name}<main<")), "{stacks:?}");
    }
}

fn libraries_jits_and_mangled_functions_are_named(live: &Live) {
    let programs = Programs::new();
    let chain = programs.build("chain", "chain", "");
    let library = programs.build("chain", "library.so", "-shared -Dg=in_library");
    assert_whole(
        &live.run(OUTLIERS, &format!("{chain} dlopen {library}")).rows(),
        "chain",
        "<f<in_library<main<",
    );
    assert_whole(
        &live.run(OUTLIERS, &format!("{chain} mangled")).rows(),
        "chain",
        "<g<shop::Cart::pay<main<",
    );
    assert_whole(
        &live.run(OUTLIERS, &format!("{WORKLOAD} sleep 1 20")).rows(),
        "workload",
        "<workload::main<",
    );

    let rows = live.run(OUTLIERS, &format!("{chain} jit")).rows();
    std::fs::remove_file(format!("/tmp/perf-{}.map", sleep_of(&rows, "chain")["pid"])).unwrap();
    assert_whole(&rows, "chain", "<f<g<JS:render app.js:7<through_new_code<main<");
}

fn a_stripped_or_truncated_binary_gives_offsets_unless_it_has_a_debug_file(live: &Live) {
    let programs = Programs::new();
    programs.build("chain", "chain", "");
    programs.shell(
        r#"id=$(readelf -n chain | sed -n 's/.*Build ID: //p'); rest=${id#??}; folder=debug/.build-id/${id%$rest}
        mkdir -p $folder; objcopy --only-keep-debug chain $folder/$rest.debug
        strip chain -o stripped; cp stripped cut; truncate -s -1000 cut"#,
    );
    let (_, user) =
        parts(&sleep_of(&live.run(OUTLIERS, &programs.path("stripped")).rows(), "stripped"));
    assert!(user.matches("<stripped+0x").count() == 4 && !user.contains("[truncated]"), "{user}");

    let run = live.run(OUTLIERS, &programs.path("cut"));
    let (_, user) = parts(&sleep_of(&run.rows(), "cut"));
    assert!(user.contains("nanosleep<cut+0x"), "{user}");
    assert!(KEEPS_FRAME_POINTER || user.ends_with("[truncated]"), "{user}");
    assert!(run.stderr.contains("cut\" is not a whole 64-bit ELF file"), "{}", run.stderr);

    let mut prof =
        live.command(&format!("--format json -g --than 15ms -- {}", programs.path("stripped")));
    assert_whole(
        &finish(prof.env("PROF_DEBUG_PATH", programs.path("debug"))).rows(),
        "stripped",
        "<f<g<main<",
    );
}

fn a_process_from_before_the_run_is_named(live: &Live) {
    let workload = gated("sleep 1 20");
    let prof = live.watch(&format!("-g --than 15ms -t {}", workload.process.pid()));
    workload.run_to_exit();
    assert_whole(&prof.wait().rows(), "workload", "<workload::main<");
}

fn text_groups_equal_stacks(live: &Live) {
    // Sleeps this short can be over before the thread has blocked, so the kernel's count decides.
    let run = |options: &str| {
        let text =
            finish(&mut live.command(&format!("{options} -- {WORKLOAD} sleep 200 1"))).stdout;
        let account = text.lines().find(|line| line.starts_with('{')).unwrap();
        (Rows::parse(account).sum("blocks").min(200) as usize, text)
    };
    let (sleeps, text) = run("-g");
    let (_, stacks) =
        text.split_once("waiting stacks, by total time:\n").unwrap_or_else(|| panic!("{text}"));
    let top: Vec<_> = stacks.lines().next().unwrap().split([' ', ',']).collect();
    assert!(
        top[2] == "S"
            && (sleeps - 5..=sleeps).contains(&top[5].parse().unwrap())
            && text.lines().count() < 120,
        "{text}"
    );

    let (sleeps, text) = run("-gS --than 0");
    assert!(
        text.matches("workload::main").count() <= 4
            && text.matches("as above").count() >= sleeps - 5,
        "{text}"
    );
}

fn a_flame_graphs_ending_chooses_its_format(live: &Live) {
    let folder = tempfile::tempdir().unwrap();
    let run = |name: &str, options: &str| {
        finish(
            live.command(&format!("--flame-graph {name} {options} -- sleep 0.02"))
                .current_dir(&folder),
        )
    };
    for name in ["a.folded", "b.svg", "c.pb.gz", "d.txt"] {
        assert_eq!(run(name, "").status, Some(0));
    }
    assert!(run("empty.svg", "--than 1m").stderr.contains("no stack to draw"));
    run("same.svg", "-o same.svg").assert_failed(1, &["cannot both go to"]);
    run("no/such.svg", "").assert_failed(1, &["no/such.svg", "No such file"]);

    let mut files: Vec<_> = folder
        .path()
        .read_dir()
        .unwrap()
        .flatten()
        .map(|entry| (entry.file_name(), std::fs::read(entry.path()).unwrap()))
        .collect();
    files.sort();
    let expected: [(&str, &[u8]); 5] = [
        ("a.folded", b"sleep;"),
        ("b.svg", b"<?xml"),
        ("c.pb.gz", b"\x1f\x8b"),
        ("d.txt.folded", b"sleep;"),
        ("d.txt.svg", b"<?xml"),
    ];
    assert_eq!(files.len(), expected.len());
    for ((name, bytes), (expected_name, mark)) in files.iter().zip(expected) {
        assert!(
            name == expected_name && bytes.windows(mark.len()).any(|part| part == mark),
            "{name:?}"
        );
    }
}

/// The size of a storm that switches at most so often. With `PREEMPT_RT` the woken thread also
/// waits for its waker to unlock the pipe, which doubles the switches.
fn storm_of(switches: u64) -> u64 {
    if is_real_time() { switches / 2 } else { switches }
}

fn lost_stacks_are_said_and_cost_no_stay(live: &Live) {
    // The events must fit, even where perf's records are larger, as on Linux 5.10. The stacks must be
    // far from fitting, and bpf's copies are small.
    let size = storm_of(if live.backend == "bpf" { 4000 } else { 1600 });
    let mut storm = gated(&format!("storm {} 1 {size}", allowed_cpus()[0]));
    let pages = (256 << 10) / rustix::param::page_size();
    let prof = live.watch(&format!("-g -m {pages} -t {}", storm.process.pid()));
    prof.process.stop();
    storm.release();
    storm.done();
    prof.process.signal(Signal::CONT);
    let rows = prof.interrupt().rows();
    assert!(rows.of("lost").with("cause", "stacks").sum("events") > 0);
    assert_eq!(rows.of("lost").with("cause", "overflow").0.len(), 0);
    assert!(rows.stays("R").sum("calls") > size / 2 * 99 / 100);
    let stacks = rows.of("stack");
    assert!(stacks.with("stack", vec!["[no stack]"]).sum("calls") > 0);
    assert!(
        stacks.sum("calls") + 2 >= rows.stays("S").sum("calls") + rows.stays("RD").sum("calls")
    );
}

fn a_stalled_engine_does_not_stall_the_draining(live: &Live) {
    let programs = Programs::new();
    let (done, size) = (programs.path("done"), storm_of(3000));
    // The sleeps' output fills the pipe, which holds the engine up as loading a binary would.
    let script = format!(
        "exec >/dev/null; {WORKLOAD} sleep 300 2; sleep 0.5; {WORKLOAD} storm {} 100 {size}; touch {done}",
        allowed_cpus()[0]
    );
    let mut command = live.command("--format json -g --no-user-callchain --than 1ms -- sh -c");
    let mut prof = Running::start(command.arg(script), Some(Stdio::piped()));
    wait_until("the storm is over", || Path::new(&done).exists());
    let mut text = String::new();
    prof.process.0.stdout.take().unwrap().read_to_string(&mut text).unwrap();
    let rows = Rows::parse(&text);
    assert!(text.len() > 1 << 17);
    assert_eq!(rows.of("lost").with("cause", "overflow").0.len(), 0);
    assert!(rows.stays("R").sum("calls") > (size - 10) * 100);
}
