//! `prof guard` and `prof record --on`, on the manual's server. The scenarios try real services.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use prof_tests::http::{get, sample};
use prof_tests::plugins::ROOT;
use prof_tests::system::{Owned, wait_until};
use prof_tests::{Rows, number};
use rustix::process::Signal;

use crate::cgroups::TestCgroup;
use crate::harness::{Live, MILLISECOND, PROF, Running, finish, is_installed, skip};
use crate::kernel::is_emulated;
use crate::programs::Programs;

/// The server's refresher holds a lock for 40 ms in each 100.
const ON: &str = "--on=blocked>15ms";
const CAUSE: &str = "refresher sleeping in call_backend";

fn build_server(programs: &Programs) -> String {
    programs.shell(&format!("cc -O2 -pthread {ROOT}/docs/server.c -o server"));
    programs.path("server")
}

fn prof(programs: &Programs, line: &str) -> Command {
    let mut command = Command::new(PROF);
    command.args(shlex::split(line).unwrap()).current_dir(programs.path(""));
    command
}

fn guard(programs: &Programs, options: &str) -> Running {
    let mut running =
        Running::start(&mut prof(programs, &format!("guard --format json {options}")), None);
    running.await_stderr("guarding against");
    running
}

fn incidents(programs: &Programs) -> Rows {
    Rows::parse(&finish(&mut prof(programs, "incidents --format json")).stdout)
}

fn count(programs: &Programs) -> u64 {
    incidents(programs).with("cause", CAUSE).sum("count")
}

#[test]
fn repeats_make_one_private_incident_that_a_later_guard_goes_on_counting() {
    for backend in ["bpf", "perf"] {
        let Some(_live) = Live::take_turn(backend) else { return };
        let programs = Programs::new();
        let server = Owned::spawn(Command::new(build_server(&programs)).arg("60"));
        let folder = "--dir 'incidents/$(touch injected) x/..'";
        fs::create_dir_all(programs.path("incidents/$(touch injected) x")).unwrap();
        let options = format!(
            "{ON} {folder} --backend {backend} -p {} --exec 'echo \"$PROF_INCIDENT\" >>ran'",
            server.pid()
        );
        let mut first = Running::start(
            &mut prof(&programs, &format!("guard --format json --prometheus 0 {options}")),
            None,
        );
        let address = first.metrics_address();
        wait_until("it has counted several", || count(&programs) >= 3);
        let page = get(&address, "/metrics").unwrap();
        let [times, seconds] = ["prof_incidents_total", "prof_blocked_seconds_total"]
            .map(|name| sample(&page, &[name, CAUSE]));
        assert!(times >= 3.0 && seconds > 0.015 * times, "{page}");
        finish(&mut prof(&programs, &format!("guard {options}"))).assert_failed(1, &["another"]);
        let printed = first.interrupt().rows().of("incident").with("cause", CAUSE);
        let path = Path::new(printed.only()["path"].as_str().unwrap());
        assert!(number(&printed.only()["duration_ns"]) > 15 * MILLISECOND);
        assert_eq!(printed.only()["chain"][1]["comm"], "refresher");

        for name in ["", "trace.prof", "why.txt", "why.json", "timeline.html"] {
            assert_eq!(
                path.join(name).metadata().unwrap().permissions().mode() & 0o077,
                0,
                "{name}"
            );
        }
        assert!(
            fs::read_to_string(path.join("why.txt"))
                .unwrap()
                .matches("slept in call_backend")
                .count()
                >= 2
        );
        assert!(
            !Rows::parse(&fs::read_to_string(path.join("why.json")).unwrap())
                .of("cause")
                .with("root", "timer")
                .0
                .is_empty()
        );
        assert!(
            finish(prof(&programs, "why --input").arg(path.join("trace.prof")))
                .stdout
                .contains("call_backend")
        );

        let (before, second) = (count(&programs), guard(&programs, &options));
        wait_until("it has counted more", || count(&programs) > before);
        assert_eq!(second.interrupt().rows().with("cause", CAUSE).0.len(), 0);
        assert_eq!(incidents(&programs).with("cause", CAUSE).0.len(), 1);
        assert_eq!(
            fs::read_to_string(programs.path("ran"))
                .unwrap()
                .matches(path.to_str().unwrap())
                .count(),
            1
        );
        assert!(!Path::new(&programs.path("injected")).exists());
    }
}

#[test]
fn a_signal_and_an_event_make_incidents_and_a_sleep_does_not() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    finish(&mut prof(&programs, "guard --backend perf --on=request>1s -- true"))
        .assert_failed(1, &["needs the bpf backend"]);
    assert!(
        finish(&mut prof(&programs, "guard --filter typo -- sleep 1.2"))
            .stderr
            .contains("--filter allows")
    );
    let sleeper = Owned::spawn(Command::new("sh").args(["-c", "while sleep 0.3; do :; done"]));
    let guard = guard(
        &programs,
        &format!("--on=blocked>200ms --on=event:sched:sched_process_exec -p {}", sleeper.pid()),
    );
    guard.process.signal(Signal::USR2);
    wait_until("there are two incidents", || incidents(&programs).sum("count") >= 4);
    assert_eq!(guard.interrupt().status, Some(0));
    let mut causes = incidents(&programs).column("cause");
    causes.sort_by_key(ToString::to_string);
    assert_eq!(causes, ["SIGUSR2", "sched:sched_process_exec in sleep"]);
}

#[test]
fn a_service_is_followed_into_a_cgroup_that_is_made_anew() {
    for backend in ["bpf", "perf"] {
        let Some(_live) = Live::take_turn(backend) else { return };
        let Some(cgroup) = TestCgroup::in_version_2() else { return skip("there is no cgroup2") };
        let (programs, inner) = (Programs::new(), cgroup.0.join("inner"));
        let server = build_server(&programs);
        let guard =
            guard(&programs, &format!("{ON} --backend {backend} --cgroups {}", inner.display()));
        for _ in 0..2 {
            fs::remove_dir(&inner).and_then(|()| fs::create_dir(&inner)).unwrap();
            let script = format!("echo $$ >{}/cgroup.procs; exec {server} 1", inner.display());
            let before = count(&programs);
            assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
            wait_until("this start's stalls are counted", || count(&programs) >= before + 3);
            // The count on disk may lag by a second.
            std::thread::sleep(std::time::Duration::from_millis(1_300));
        }
        assert_eq!(guard.interrupt().status, Some(0));
    }
}

#[test]
fn a_full_disk_is_said_and_leaves_the_finished_incidents_whole() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    if !is_installed("unshare") {
        return;
    }
    let programs = Programs::new();
    let server = build_server(&programs);
    let script = format!(
        "mkdir small; mount -t tmpfs -o size=2m none small; cd small
        {PROF} guard '{ON}' -- {server} 1; cp -r incidents ../before; cat /dev/zero >filler
        {PROF} guard --on=event:sched:sched_process_exec -- sleep 0.1 && diff -r incidents ../before && echo same"
    );
    let run = finish(
        Command::new("unshare").args(["-m", "sh", "-c", &script]).current_dir(programs.path("")),
    );
    assert!(run.stdout.contains("call_backend") && run.stdout.ends_with("same\n"), "{run:?}");
    assert_eq!(run.stderr.matches("cannot save a stall").count(), 1, "{run:?}");
}

#[test]
fn a_flight_recorder_writes_after_a_stall_and_not_after_a_sleep() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let record = |name: &str, on: &str, command: &str| {
        finish(&mut prof(&programs, &format!("record -o {name} --last 10s {on} -- {command}")))
            .stderr
    };
    assert_eq!(
        record("calm", "--on=blocked>200ms", "sh -c 'sleep 0.3; sleep 0.5'")
            .matches("wrote")
            .count(),
        1
    );
    // An emulated prof takes over a second to read its first symbols.
    let seconds = if is_emulated() { 4 } else { 1 };
    let said = record("stall", ON, &format!("{} {seconds}", build_server(&programs)));
    assert!(
        said.contains("\"stall\" after blocked>15ms") && said.contains("\"stall.1\""),
        "{said}"
    );
    assert!(
        finish(&mut prof(&programs, "why --input stall")).stdout.contains("slept in call_backend")
    );
}
