//! Who is watched.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use prof_tests::system::allowed_cpus;
use prof_tests::{Rows, number};

use crate::cgroups::TestCgroup;
use crate::harness::*;

on_both_backends!(
    every_sleep_of_500_short_lived_children_is_counted,
    a_command_is_followed_until_its_last_orphan_has_gone,
    threads_and_children_born_after_attaching_are_followed,
    a_thread_is_watched_alone,
    exec_from_a_second_thread_mixes_nothing_up,
    a_reused_pid_is_a_new_process,
    each_child_reports_when_it_exits,
    a_thread_is_watched_while_its_name_matches,
    a_thread_named_while_blocked_shows_as_open,
    cpus_choose_the_stays,
    cgroups_take_in_subtrees_joiners_and_their_children,
    inside_a_pid_namespace_the_ids_are_the_users,
    inside_a_pid_namespace_every_birth_and_name_finds_its_thread,
);

fn every_sleep_of_500_short_lived_children_is_counted(live: &Live) {
    let rows = live.launch("--perins", "children 500");
    assert_eq!(rows.of("account").0.len(), 500);
    assert_blocks_agree(&rows);
    assert_eq!(threads_with(&rows, "child", "S"), 500);
    assert!(rows.of("open").0.is_empty());
}

fn a_command_is_followed_until_its_last_orphan_has_gone(live: &Live) {
    let script = format!("{WORKLOAD} --name orphan sleep 4 50 >/dev/null & exit 3");
    let run = finish(live.command("--perins --format json -- sh -c").arg(script));
    assert_eq!(run.status, Some(3));
    let rows = Rows::parse(&run.stdout);
    assert_stays(&rows, &rows.with("comm", "orphan"), "S", 4..=4);
}

fn threads_and_children_born_after_attaching_are_followed(live: &Live) {
    let rows = live.attach("--perins --no-children", "threads 50 3 2");
    assert_eq!(threads_with(&rows, "sleeper", "S"), 50);
    let rows = live.attach("--perins", "children 50");
    assert_blocks_agree(&rows);
    let rows = live.attach("--perins --no-children", "children 50");
    assert!(rows.with("comm", "child").0.is_empty() && !rows.of("state").0.is_empty());
}

fn a_thread_is_watched_alone(live: &Live) {
    let workload = gated("threads 5 3 2");
    let tid = workload.process.pid();
    let prof = live.watch(&format!("--perins -t {tid}"));
    workload.run_to_exit();
    let stays = prof.wait().rows().of("state");
    assert!(!stays.0.is_empty() && stays == stays.with("tid", tid));
}

fn exec_from_a_second_thread_mixes_nothing_up(live: &Live) {
    for rows in [
        live.launch("--perins", "--name first exec-from-thread"),
        live.attach("--perins", "--name first exec-from-thread"),
    ] {
        let pid = rows.of("account").only()["tid"].clone();
        assert_eq!(rows.of("state"), rows.of("state").with("tid", pid.clone()).with("pid", pid));
        // A stay that a hidden switch cuts short is reported under the name that its thread had then.
        let cut_early = rows.of("unfinished").with("comm", "second");
        assert_stays(
            &rows,
            &Rows([rows.with("comm", "workload").0, cut_early.0].concat()),
            "S",
            5..=5,
        );
        assert_stays(&rows, &rows.with("comm", "first"), "S", 1..=1);
        assert!(rows.of("open").0.is_empty());
    }
}

fn a_reused_pid_is_a_new_process(live: &Live) {
    let rows = live.launch("--perins", "reuse-pid 6");
    let pid = rows.stays("R").with("comm", "life-1").only()["pid"].clone();
    for nth in 1..=6 {
        let life = rows.with("comm", format!("life-{nth}")).with("pid", pid.clone());
        assert_stays(&rows, &life, "S", nth..=nth);
    }
}

fn each_child_reports_when_it_exits(live: &Live) {
    let script = format!("{WORKLOAD} --name early sleep 2 5; {WORKLOAD} --name late sleep 7 5; :");
    let rows = finish(live.command("--per-process --format json -- sh -c").arg(script)).rows();
    let running = rows.stays("R");
    assert_eq!(running.column("comm"), ["early", "late", "sh"]);
    assert!(number(&running.0[0]["end_ns"]) + 35 * MILLISECOND < number(&running.0[1]["end_ns"]));
    assert_stays(&rows, &rows.with("comm", "early"), "S", 2..=2);
    assert_stays(&rows, &rows.with("comm", "late"), "S", 7..=7);
}

fn a_thread_is_watched_while_its_name_matches(live: &Live) {
    // The perf backend gives the first filter to the kernel, and cannot give it the second.
    for filter in ["want*", "*anted"] {
        let rows = live.launch(&format!("--filter {filter}"), "rename");
        assert_stays(&rows, &rows, "S", 7..=7);
        let sleeping_as_other = 25 * MILLISECOND;
        assert!(number(&rows.stays("R").only()["max_ns"]) < sleeping_as_other);
    }
}

fn a_thread_named_while_blocked_shows_as_open(live: &Live) {
    let open = live.launch("--filter wanted -d 600ms", "name-blocked 60000").of("open");
    assert_eq!((&open.only()["state"], &open.only()["at_least"]), (&"S".into(), &true.into()));
}

fn cpus_choose_the_stays(live: &Live) {
    let cpus = allowed_cpus();
    let rows = live.launch(&format!("-C {}", cpus[0]), &format!("cycle {}", 10 * cpus.len()));
    assert_stays(&rows, &rows, "S", 10..=10);
}

fn cgroups_take_in_subtrees_joiners_and_their_children(live: &Live) {
    let cgroups = [TestCgroup::in_version_2(), TestCgroup::in_version_1("pids")];
    if cgroups.iter().all(Option::is_none) {
        return skip("no cgroup hierarchy is mounted");
    }
    for cgroup in cgroups.into_iter().flatten() {
        let move_to = |directory: PathBuf, pid: u32| {
            fs::write(directory.join("cgroup.procs"), pid.to_string()).unwrap()
        };
        let [resident, leaver, outsider] = ["resident", "leaver", "outsider"]
            .map(|name| gated(&format!("--name {name} sleep 5 2")));
        move_to(cgroup.0.join("inner"), resident.process.pid());
        move_to(cgroup.0.clone(), leaver.process.pid());

        let prof = live.watch(&format!("--perins --cgroups {}", cgroup.0.display()));
        move_to(cgroup.0.parent().unwrap().into(), leaver.process.pid());
        let script = format!(
            "echo $$ >{}/inner/cgroup.procs; {WORKLOAD} --name joiner sleep 3 2; :",
            cgroup.0.display()
        );
        assert!(finish(Command::new("sh").args(["-c", &script])).status == Some(0));
        for workload in [resident, leaver, outsider] {
            workload.run_to_exit();
        }
        let rows = prof.interrupt().rows();
        for (name, sleeps) in [("resident", 5), ("joiner", 3), ("leaver", 0), ("outsider", 0)] {
            assert_stays(&rows, &rows.with("comm", name), "S", sleeps..=sleeps);
        }
    }
}

fn inside_a_pid_namespace_the_ids_are_the_users(live: &Live) {
    let inside = "unshare -pf --mount-proc";
    let launched = finish(
        &mut live
            .command_under(inside, &format!("--perins --format json -- {WORKLOAD} children 20")),
    );
    assert_blocks_agree(&launched.rows());

    // The shell is 1, so its first child is 2.
    let prof = format!("{PROF} task-state --backend {} --perins --format json -d 1", live.backend);
    for scope in ["-p 2", ""] {
        let script = format!(
            "{WORKLOAD} --name ticker sleep 9999 10 & {WORKLOAD} --name hung sleep 1 60000 & sleep 0.1; {prof} {scope}"
        );
        let rows =
            finish(Command::new("unshare").args(["-pf", "--mount-proc", "sh", "-c", &script]))
                .rows();
        let ticks = rows.stays("S").with("comm", "ticker").with("tid", 2).with("pid", 2);
        assert!((50..=100).contains(&number(&ticks.only()["calls"])));
        let mut open = rows.of("open").column("tid");
        open.sort_by_key(number);
        assert_eq!(open, if scope.is_empty() { vec![1, 2, 3] } else { vec![2] });
    }
}

fn inside_a_pid_namespace_every_birth_and_name_finds_its_thread(live: &Live) {
    // Each child is born on the last CPU and runs `exec` on the first, whose buffer is read sooner.
    let (first, last) = (allowed_cpus()[0], *allowed_cpus().last().unwrap());
    let script = format!("for n in $(seq 40); do taskset -c {first} {WORKLOAD} sleep 1 1; done");
    let mut command = live.command_under("unshare -pf --mount-proc", "--perins --format json --");
    let rows =
        finish(command.args(["taskset", "-c", &last.to_string(), "sh", "-c", &script])).rows();
    let mut names = rows.stays("R").column("comm");
    names.sort_by_key(|name| name.to_string());
    assert_eq!(names, [&["seq", "sh"][..], &["workload"; 40]].concat());
}
