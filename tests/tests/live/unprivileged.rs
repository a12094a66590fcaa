//! The `switch` backend, capabilities in place of root, `--as-user` and `doctor`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use prof_tests::{Rows, number};
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{
    Finished, Live, MILLISECOND, PROF, WORKLOAD, assert_count, assert_near, assert_stays, finish,
    skip, unfinished, with_stolen,
};
use crate::kernel::{is_real_time, is_typed};

const NOBODY: &str = "65534";

/// A user with no rights, and copies of prof and the workload that it can run.
pub(crate) struct Stranger(TempDir);

impl Stranger {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        // Another process does it, lest a test that forks meanwhile keeps a copy open for writing.
        for (from, to) in [(PROF, "prof"), (WORKLOAD, "workload")] {
            assert!(
                Command::new("cp")
                    .arg(from)
                    .arg(folder.path().join(to))
                    .status()
                    .unwrap()
                    .success()
            );
        }
        Self(folder)
    }

    pub(crate) fn command(&self, capabilities: &[String], program: &str) -> Command {
        let granted: String = capabilities.iter().map(|name| format!(",+{name}")).collect();
        let mut command = Command::new("setpriv");
        if !capabilities.is_empty() && !is_typed() {
            // Such a kernel may count BPF as locked memory, whose limit the package's units lift too.
            command = Command::new("prlimit");
            command.args(["--memlock=unlimited", "setpriv"]);
        }
        command.args(["--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]);
        command.args(["inh", "ambient"].map(|set| format!("--{set}-caps=-all{granted}")));
        command
            .current_dir(&self.0)
            .env("PATH", format!("{}:/usr/bin:/bin", self.0.path().display()));
        command.arg(program);
        command
    }

    fn shell(&self, line: &str) -> Finished {
        finish(self.command(&[], "sh").args(["-c", line]))
    }
}

fn as_stranger(test: impl FnOnce(Stranger)) {
    let Some(_live) = Live::take_turn("switch") else { return };
    let level: i32 =
        fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap();
    if level > 2 { skip("perf_event_paranoid is above 2") } else { test(Stranger::new()) }
}

#[test]
fn switch_records_agree_with_the_kernels_account() {
    as_stranger(|stranger| {
        let line = "prof task-state --perins --format json -- workload spinners 300";
        let (run, stolen) = with_stolen(|| stranger.shell(line));
        assert!(
            run.stderr.lines().count() == 1 && run.stderr.contains("root would add"),
            "{}",
            run.stderr
        );
        let rows = run.rows();
        assert_eq!(rows.of("summary").only()["backend"], "switch");
        assert_eq!(rows.of("account").0.len(), 2);
        for account in rows.of("account").0 {
            let (own, preemptions) =
                (rows.with("tid", account["tid"].clone()), number(&account["preemptions"]));
            assert_stays(&rows, &own, "RD", preemptions..=preemptions + 2);
            assert_near(
                own.stays("R").sum("total_ns"),
                number(&account["run_ns"]),
                25 * MILLISECOND + stolen,
            );
            assert_near(
                own.stays("RD").sum("total_ns"),
                number(&account["delay_ns"]),
                25 * MILLISECOND,
            );
        }
        assert!(rows.stays("S").0.is_empty());
    });
}

#[test]
fn it_follows_children_exec_and_threads_that_were_there_or_come_later() {
    as_stranger(|stranger| {
        let blocks = |rows: &Rows, name| rows.with("comm", name).stays("W").sum("calls");
        let rows = stranger
            .shell("prof task-state --perins --format json -- workload children 200")
            .rows();
        let blocked = rows.of("account").0.iter().filter(|one| one["blocks"] != 0).count();
        let seen = rows.with("comm", "child").stays("W").0.len();
        assert!(blocked > 150 && (blocked..=200).contains(&seen), "{seen} of {blocked}");
        // A real-time kernel can preempt a thread between its last switch record and that of its exit.
        let is_expected = |gap: &Value| is_real_time() && gap["cause"] == "unreported";
        let lost = rows.of("lost").0;
        assert!(lost.len() <= 4 && lost.iter().all(is_expected), "{lost:?}");
        assert!(rows.of("open").0.is_empty(), "{:?}", rows.of("open"));
        let rows = stranger
            .shell("prof task-state --perins --format json -- workload exec-from-thread")
            .rows();
        assert!(rows.of("open").0.is_empty() && blocks(&rows, "workload") >= 5, "{rows:?}");

        let later = "sh -c 'sleep 1; exec workload relay 5 10 5' & prof task-state --perins --format json -p $!";
        let rows = stranger.shell(later).rows();
        assert_eq!(rows.of("account").0.len(), 5);
        for account in rows.of("account").0 {
            let (own, counted) =
                (rows.with("tid", account["tid"].clone()), number(&account["blocks"]));
            assert!(counted >= 10, "{account}");
            assert_stays(&rows, &own, "W", counted..=counted + 2);
        }
        let earlier =
            "workload threads 5 10 150 & sleep 0.4; prof task-state --perins --format json -p $!";
        assert_eq!(stranger.shell(earlier).rows().with("comm", "sleeper").stays("W").0.len(), 5);
    });
}

/// The first process of a pid namespace cannot finish its exit until the others there are reaped.
#[test]
fn a_thread_whose_records_have_ended_counts_as_gone() {
    let Some(_live) = Live::take_turn("switch") else { return };
    let script = r#"
        await() { until grep -q "$1" "$2"; do sleep 0.01; done; }
        child_of() { await . /proc/$1/task/$1/children; cut -d' ' -f1 /proc/$1/task/$1/children; }
        unshare --pid --fork sleep 60 2>/dev/null & first=$(child_of $!)
        nsenter --pid --target $first sleep 60 & reaper=$! other=$(child_of $!)
        kill -STOP $reaper; await stopped /proc/$reaper/status
        kill -KILL $first; await zombie /proc/$other/status
        "$0" task-state --backend switch -d 0.2 -p $first; status=$?
        kill -CONT $reaper; wait; exit $status"#;
    finish(Command::new("sh").args(["-c", script, PROF])).assert_failed(1, &["has exited"]);
}

#[test]
fn what_it_cannot_answer_is_refused() {
    as_stranger(|stranger| {
        let others = format!("task-state -p {}", std::process::id());
        let refusals = [
            ("task-state", "only a command"),
            (&others, "not yours"),
            ("task-state -D true", "S from D"),
            ("why true", "no stacks"),
        ];
        for (line, words) in refusals {
            stranger
                .shell(&format!("prof {line}"))
                .assert_failed(1, &[words, "sudo", "prof doctor"]);
        }
    });
}

#[test]
fn two_capabilities_stand_in_for_root() {
    as_stranger(|stranger| {
        for backend in ["bpf", "perf"] {
            let inner = stranger.command(&["bpf".into(), "perfmon".into()], "prof");
            // A mount's options are shared, so the stranger gets a copy of the events' descriptions.
            let mut command = Command::new("unshare");
            let setup = "mount -t tracefs none /sys/kernel/tracing 2>/dev/null; cd /sys/kernel/tracing; copy=$(mktemp -d); \
                         cp --parents events/sched/*/format events/task/*/format events/timer/*/format $copy; chmod -R a+rX $copy; \
                         cd $OLDPWD; mount --bind $copy /sys/kernel/tracing; \"$@\"; status=$?; rm -r $copy; exit $status";
            command
                .args(["-m", "sh", "-c", setup, "sh"])
                .arg(inner.get_program())
                .args(inner.get_args());
            command
                .envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))))
                .current_dir(&stranger.0);
            let line = format!(
                "task-state -g --than 20ms --format json --backend {backend} workload sleep 3 30"
            );
            let rows = finish(command.args(line.split(' '))).rows();
            let sleeps = rows.of("outlier").with("state", "S");
            assert_count(&rows, sleeps.0.len() as u64, unfinished(&rows, "S"), 3..=3);
            assert!(sleeps.0.iter().all(|one| one["stack"].to_string().contains("nanosleep")
                && one["waker"]["kind"] == "timer"));
        }
    });
}

#[test]
fn as_user_runs_the_command_as_sudos_caller() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let mut command = live.command("--as-user -o /dev/null -- sh -c");
    command.arg("id -u; id -G; echo $USER; grep CapEff /proc/self/status").env_remove("SUDO_UID");
    finish(&mut command).assert_failed(1, &["SUDO_UID"]);
    let run = finish(command.env("SUDO_UID", NOBODY).env("SUDO_GID", NOBODY));
    assert_eq!(run.stdout, "65534\n65534\nnobody\nCapEff:\t0000000000000000\n");
}

#[test]
fn doctor_tells_what_works_and_gives_a_fix_for_the_rest() {
    as_stranger(|stranger| {
        let checks = |run: Finished| Rows::parse(&run.stdout);
        let own = checks(stranger.shell("prof doctor --format json"));
        assert_eq!(own.column("works"), ["no", "no", "yes"]);
        assert!(own.0[0]["fixes"][0].as_str().unwrap().contains("setcap cap_bpf,cap_perfmon"));
        let roots = checks(finish(Command::new(PROF).args(["doctor", "--format", "json"])));
        for feature in ["states", "tracepoints", "uprobes", "CPU samples"] {
            let on_bpf = if feature == "states" && !is_typed() { "partly" } else { "yes" };
            assert_eq!(
                roots.with("feature", feature).column("works")[..2],
                [on_bpf, "yes"],
                "{roots:?}"
            );
        }
        assert!(
            roots
                .0
                .iter()
                .chain(&own.0)
                .all(|check| (check["works"] == "yes") == check["fixes"][0].is_null())
        );
    });
}
