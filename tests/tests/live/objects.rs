//! What waits are on, and the chains that go through sockets and out of the scope.

use std::path::Path;
use std::process::{Command, Stdio};

use prof_tests::system::{Owned, wait_until};
use prof_tests::{Rows, number};
use serde_json::{Value, json};

use crate::harness::{Live, PROF, finish};
use crate::programs::Programs;
use crate::why::{assert_planted, explain};

/// Starts a server, and returns it and the command of its client.
pub(crate) fn serve(programs: &Programs, kind: &str) -> (Owned, String) {
    let (server, client) = (programs.build("echo", "server", ""), programs.path("client"));
    programs.shell("cp server client");
    let path = programs.path("address");
    let mut command = Command::new(server);
    command.args(["serve", kind, &path]).stdin(Stdio::null()).stdout(Stdio::null());
    let server = Owned::spawn(&mut command);
    wait_until("the server listens", || match kind {
        "unix" => Path::new(&path).exists(),
        _ => std::fs::read_to_string(&path).is_ok_and(|port| port.ends_with('\n')),
    });
    (server, format!("exec {client} ask {kind} {path}"))
}

fn name_of(step: &Value, kind: &str) -> String {
    assert_eq!(step["object"]["kind"], kind, "{step}");
    step["object"]["name"].as_str().unwrap().into()
}

#[test]
fn a_wait_goes_through_a_socket_to_a_server_outside_the_scope() {
    let Some(live) = Live::take_turn("bpf") else { return };
    for (kind, end) in [("tcp", " → 127.0.0.1:"), ("unix", "/address")] {
        let programs = Programs::new();
        let (_server, client) = serve(&programs, kind);
        let rows = live.run("why --follow stacks", &client).rows();
        let cause =
            assert_planted(&rows, &["client poll receive", "server timer slow_backend"], "timer");
        assert!(name_of(&cause["chain"][0], "socket").contains(end), "{cause}");
        assert_eq!(cause["verdict"], "blocked");
        assert_eq!(rows.of("cause").with("comm", "server").0.len(), 0);
    }
}

#[test]
fn a_process_that_is_already_busy_with_the_scope_is_followed() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let (from, to) = std::io::pipe().unwrap();
    let script = "while echo; do i=0; while [ $((i += 1)) -lt 300 ]; do :; done; done";
    let _writer = Owned::spawn(Command::new("sh").args(["-c", script]).stdout(to));
    let reader = Owned::spawn(Command::new("cat").stdin(from).stdout(Stdio::null()));
    let line =
        format!("why --all --backend {} --format json -d 1 -p {}", live.backend, reader.pid());
    let rows = finish(Command::new(PROF).args(line.split(' '))).rows().of("cause");
    let time_of = |root| rows.with("root", root).sum("total_ns");
    assert!(time_of("running") > 5 * time_of("outside"), "{rows:?}");
}

#[test]
fn by_default_a_followed_process_has_no_user_frames_and_with_none_no_states() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let (_server, client) = serve(&programs, "tcp");
    let rows = live.run("why", &client).rows();
    let step =
        &assert_planted(&rows, &["client poll", "server timer do_nanosleep"], "timer")["chain"][1];
    assert_eq!(step["kernel_frames"], step["stack"].as_array().unwrap().len());
    assert_planted(
        &live.run("why --follow none", &client).rows(),
        &["client poll", "server unknown"],
        "outside",
    );
}

#[test]
fn a_server_is_idle_between_requests_and_blocked_within_them() {
    let Some(live) = Live::take_turn("bpf") else { return };
    for kind in ["tcp", "unix"] {
        let programs = Programs::new();
        let (server, client) = serve(&programs, kind);
        let prof = live.start(&format!("why -p {}", server.pid()));
        assert_eq!(finish(Command::new("sh").args(["-c", &client])).status, Some(0));
        let rows = prof.interrupt().rows().of("cause");
        let of = |reason: &'static str| {
            rows.0.iter().filter(move |cause| cause["chain"][0]["reason"] == reason)
        };
        // The client's exit ends the last poll, and an exit does not say through which socket.
        let last = of("poll").map(|cause| number(&cause["max_start_ns"])).max();
        let is_last =
            |cause: &Value| cause["calls"] == 1 && Some(number(&cause["max_start_ns"])) == last;
        let verdicts = |reason| {
            // A wait that spans no tick has no object taken.
            let own =
                of(reason).filter(|cause| number(&cause["max_ns"]) > 2_000_000 && !is_last(cause));
            own.map(|cause| cause["verdict"].as_str().unwrap())
                .collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(
            [verdicts("timer"), verdicts("poll")],
            [["blocked"].into(), ["idle"].into()],
            "{rows:?}"
        );
    }
}

#[test]
fn the_children_that_a_process_already_has_are_explained_too() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let (planted, ready) = (programs.build("planted", "planted", ""), programs.path("ready"));
    let line = format!("setpriv --pdeathsig KILL {planted} deadlock & touch {ready}; wait");
    let parent = Owned::spawn(Command::new("sh").args(["-c", &line]));
    wait_until("it has a child", || Path::new(&ready).exists());
    for (flag, expected) in [("", 1), (" --no-children", 0)] {
        let line =
            format!("why --backend {} --format json -d 1 -p {}{flag}", live.backend, parent.pid());
        let run = finish(Command::new(PROF).args(line.split(' ')));
        assert_eq!(run.stderr.matches("descend from -p").count(), expected, "{}", run.stderr);
        assert_eq!(run.rows().of("deadlock").0.len(), expected);
    }
}

#[test]
fn locks_pipes_and_files_have_names() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let object = |rows: &Rows, reason: &str, kind| {
        let causes = rows.of("cause").with("comm", "victim").0;
        name_of(
            &causes.iter().find(|cause| cause["chain"][0]["reason"] == reason).unwrap()["chain"][0],
            kind,
        )
    };
    assert_eq!(object(&explain(&live, "", "exec ./planted sleeper"), "futex", "lock"), "locks");
    assert!(
        object(&explain(&live, "", "exec ./planted pipeline"), "pipe", "pipe")
            .starts_with("pipe:[")
    );
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = folder.path().canonicalize().unwrap();
    let rows =
        explain(&live, "", &format!("cd {} && exec $OLDPWD/planted fsync", folder.display()));
    assert_eq!(Path::new(&object(&rows, "disk", "file")), folder.join("saved"));
}

fn cycle(rows: &Rows) -> Vec<Value> {
    let describe = |member: &Value| {
        let is_in_place = member["stack"].as_array().unwrap().contains(&"take_both".into());
        json!([member["comm"], member["object"]["name"], is_in_place])
    };
    let mut all: Vec<_> =
        rows.of("deadlock").only()["cycle"].as_array().unwrap().iter().map(describe).collect();
    all.sort_by_key(Value::to_string);
    all
}

#[test]
fn a_deadlock_is_found_afterwards_and_in_a_part_of_a_recording() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let planted =
        Owned::spawn(Command::new(programs.build("planted", "planted", "")).arg("deadlock"));
    let (file, pid) = (programs.path("run.prof"), planted.pid());
    let run = |line: &str| finish(Command::new(PROF).args(line.split(' ')));
    assert_eq!(run(&format!("record -e why -o {file} -d 2 -p {pid}")).status, Some(0));
    let second = format!("locks+{:#x}", size_of::<libc::pthread_mutex_t>());
    let expected = [json!(["left", second, true]), json!(["right", "locks", true])];
    for source in [
        format!("-d 0.5 -p {pid}"),
        format!("--input {file}"),
        format!("--input {file} --from 0.5"),
    ] {
        assert_eq!(
            cycle(&run(&format!("why --format json {source}")).rows()),
            expected,
            "{source}"
        );
    }
}

#[test]
fn two_processes_that_each_want_the_others_file_lock_are_a_deadlock() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let line = format!("cd {}; exec ./planted flocks", programs.path(""));
    programs.build("planted", "planted", "");
    let rows = live.run("why -d 1", &line).rows();
    let members = rows.of("deadlock").only()["cycle"].as_array().unwrap().clone();
    let mut names: Vec<_> = members.iter().map(|member| name_of(member, "lock")).collect();
    names.sort();
    assert_eq!(names, ["first", "second"].map(|name| programs.path(name)));
}

#[test]
fn the_perf_backend_says_what_it_lacks() {
    let Some(live) = Live::take_turn("perf") else { return };
    let run = live.run("why", "true");
    assert_eq!(run.stderr.matches("only the bpf backend names locks").count(), 1, "{}", run.stderr);
}
