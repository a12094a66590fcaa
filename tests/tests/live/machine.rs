//! What needs another kernel, more CPUs, or a change to the whole machine. `tests/vm/run` runs these.

use std::fs;
use std::process::Command;

use prof_tests::command::Running;
use prof_tests::number;
use prof_tests::system::wait_until;
use rustix::process::Signal;

use crate::harness::{Live, MILLISECOND, PROF, WORKLOAD, assert_stays, finish, gated, skip};
use crate::kernel::{is_emulated, is_real_time};
use crate::programs::Programs;
use crate::unprivileged::Stranger;

const LAST_CPU: &str = "/sys/devices/system/cpu/cpu7/online";

/// Refuses to run anywhere but in the tests' own virtual machine.
fn in_guest(backends: &[&'static str], test: impl Fn(&Live)) {
    assert!(is_emulated(), "this test is for tests/vm/run alone");
    backends.iter().for_each(|backend| test(&Live::take_turn(backend).unwrap()));
}

fn on_eight_cpus(backends: &[&'static str], test: impl Fn(&Live)) {
    if fs::exists(LAST_CPU).unwrap() {
        in_guest(backends, test)
    } else {
        skip("the machine was started with fewer than eight CPUs")
    }
}

/// A setting, which is put back when this is dropped.
struct Changed(&'static str, String);

impl Changed {
    fn to(path: &'static str, value: &str) -> Self {
        let changed = Self(path, fs::read_to_string(path).unwrap());
        fs::write(path, value).unwrap();
        changed
    }
}

impl Drop for Changed {
    fn drop(&mut self) {
        fs::write(self.0, &self.1).unwrap();
    }
}

#[test]
#[ignore = "for the virtual machine"]
fn kprobes_count_calls_and_returns() {
    in_guest(&["bpf"], |live| {
        let options = "trace -e kprobe:hrtimer_nanosleep,kretprobe:hrtimer_nanosleep";
        let events = live.run(options, &format!("exec {WORKLOAD} sleep 7 2")).rows().of("event");
        assert_eq!(
            events.column("name"),
            ["kprobe:hrtimer_nanosleep", "kretprobe:hrtimer_nanosleep"].repeat(7)
        );
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn a_hog_that_holds_up_rcu_is_given_as_the_reason_for_a_delay() {
    if !is_real_time() {
        return skip("only a real-time kernel does RCU's work in threads");
    }
    on_eight_cpus(&["perf"], |live| {
        let set_rcu_priority = |priority: u8| {
            let thread = "$(grep -lx rcuc/7 /proc/[0-9]*/comm | cut -d/ -f3)";
            Programs::new().shell(&format!("chrt -f -p {priority} {thread}"));
        };
        let mut hog = gated("starve 60000");
        let mut prof = live.watch(&format!("-p {}", hog.process.pid()));
        set_rcu_priority(1);
        hog.release();
        let name = format!("/proc/{}/comm", hog.process.pid());
        wait_until("the hog runs", || fs::read_to_string(&name).unwrap() == "hog\n");
        prof.process.signal(Signal::INT);
        prof.await_stderr("RCU grace periods are being held up");
        set_rcu_priority(3);
        assert_eq!(prof.wait().stderr.matches("RCU grace period").count(), 1);
    });
}

#[test]
#[ignore = "for the virtual machine, where nothing else runs"]
fn profs_own_stacks_do_not_keep_it_awake() {
    in_guest(&["perf"], |_| {
        let line = format!(
            "sleep 3 & exec {PROF} task-state -v -g -m 8 --backend perf -p $! -o /dev/null"
        );
        for namespace in [&[][..], &["-pf", "--mount-proc"]] {
            // `finish` polls, and the stack of each of its sleeps would wake prof.
            let run = Command::new("unshare").args(namespace).args(["sh", "-c", &line]).output();
            let stderr = String::from_utf8(run.unwrap().stderr).unwrap();
            let rounds = stderr.split_whitespace().find_map(|word| word.strip_prefix("rounds="));
            // If they did, it would make more than ten thousand rounds.
            assert!(rounds.unwrap().parse::<u32>().unwrap() < 600, "{stderr}");
        }
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn buffers_that_would_exhaust_the_memory_are_made_smaller() {
    on_eight_cpus(&["bpf", "perf"], |live| {
        let run = live.run("task-state -g -m 65536", &format!("exec {WORKLOAD} sleep 3 2"));
        assert_stays(&run.rows(), &run.rows(), "S", 3..=3);
        assert!(run.stderr.contains("half of the available memory"), "{}", run.stderr);
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn a_thread_is_followed_round_eight_cpus() {
    on_eight_cpus(&["bpf", "perf", "switch"], |live| {
        let rows = live.run("oncpu", &format!("exec {WORKLOAD} cycle 16")).rows();
        assert_eq!(rows.of("oncpu").column("cpu"), [0, 1, 2, 3, 4, 5, 6, 7]);
        assert!(rows.of("lost").0.is_empty(), "{rows:?}");
        assert!(
            rows.of("oncpu").column("total_ns").iter().all(|time| number(time) > 9 * MILLISECOND)
        );
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn a_cpu_that_comes_online_is_followed_or_a_gap() {
    on_eight_cpus(&["bpf", "perf", "switch"], |live| {
        let offline = Changed::to(LAST_CPU, "0");
        let workload = gated("sleep 20 5");
        let pid = workload.process.pid().to_string();
        let prof = live.watch(&format!("-p {pid}"));
        drop(offline);
        finish(Command::new("taskset").args(["-pc", "7", &pid]));
        std::thread::sleep(std::time::Duration::from_secs(1));
        workload.run_to_exit();
        let rows = if live.backend == "switch" { prof.interrupt() } else { prof.wait() }.rows();
        let (sleeps, unwatched) =
            (rows.stays("S").sum("calls"), rows.of("lost").with("cause", "hotplug"));
        match live.backend {
            "switch" => assert_eq!(unwatched.0[0]["cpu"], 7),
            backend => assert!(
                sleeps == 20 && unwatched.0.len() == usize::from(backend == "perf"),
                "{rows:?}"
            ),
        }
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn a_cpu_that_is_gone_for_a_moment_gives_events_and_samples_again() {
    on_eight_cpus(&["bpf", "perf"], |live| {
        let on_it_afterwards = |profiler: &str, workload: &str| {
            let workload = gated(workload);
            let pid = workload.process.pid().to_string();
            let mut prof = Command::new(PROF);
            prof.args(profiler.split(' ')).args(["--backend", live.backend, "-p", &pid]);
            let prof = Running::watching(prof.args(["-v", "--format", "json"]));
            // So that it never sees the CPU offline.
            prof.process.stop();
            drop(Changed::to(LAST_CPU, "0"));
            prof.process.signal(Signal::CONT);
            finish(Command::new("taskset").args(["-pc", "7", &pid]));
            std::thread::sleep(std::time::Duration::from_secs(1));
            workload.run_to_exit();
            prof.wait().rows()
        };
        let rows = on_it_afterwards("syscalls", "sleep 20 5");
        assert_eq!(rows.of("syscall").with("name", "clock_nanosleep").sum("calls"), 20, "{rows:?}");
        assert_eq!(rows.of("lost").with("cause", "traced").only()["cpu"], 7);
        // With cycles, the kernel takes longer than this workload to find the period for a rate.
        let rows = on_it_afterwards("profile -e cpu-clock -F 999", "cycle 16");
        assert!(rows.of("function").sum("self_samples") > 40, "{rows:?}");
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn a_cpu_that_goes_offline_takes_nothing_with_it() {
    on_eight_cpus(&["bpf", "perf", "switch"], |live| {
        let _restored = Changed::to(LAST_CPU, "1");
        let line = format!(
            "taskset -c 7 {WORKLOAD} --name napper sleep 40 50 & sleep 1; echo 0 > {LAST_CPU}; wait"
        );
        let rows = live.run("task-state --perins", &line).rows();
        let own = rows.with("comm", "napper");
        assert_stays(&rows, &own, "S W", 40..=50);
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn a_step_of_the_wall_clock_changes_no_order_or_duration() {
    in_guest(&["bpf", "perf"], |live| {
        let line = "sleep 0.3; date -s '-1 year' >/dev/null; sleep 0.3; date -s '+1 year' >/dev/null; sleep 0.3";
        let run = finish(live.command("-S --than 250ms --filter sleep -- sh -c").arg(line));
        let waits: Vec<_> = run.stdout.lines().filter(|line| line.contains(" us from ")).collect();
        assert!(waits.len() == 3 && waits.is_sorted() && waits[0][..4] == waits[1][..4], "{run:?}");
        let micros =
            |line: &str| line.split(" us from ").next()?.rsplit(' ').next()?.parse::<f64>().ok();
        assert!(waits.iter().all(|line| micros(line).unwrap() < 2e6), "{run:?}");
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn at_paranoid_level_3_root_works_and_others_are_told_what_to_do() {
    in_guest(&["perf"], |live| {
        let _level = Changed::to("/proc/sys/kernel/perf_event_paranoid", "3");
        assert_eq!(live.launch("", "sleep 3 5").stays("S").sum("calls"), 3);
        let stranger = Stranger::new();
        finish(stranger.command(&[], "prof").args(["task-state", "true"]))
            .assert_failed(1, &["perf_event_paranoid"]);
        let doctor = finish(stranger.command(&[], "prof").arg("doctor"));
        assert!(
            doctor.status == Some(1)
                && doctor.stdout.contains("sysctl kernel.perf_event_paranoid=2"),
            "{doctor:?}"
        );
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn without_btf_it_falls_back_to_perf() {
    in_guest(&["auto"], |live| {
        let line = format!(
            "mount -t tmpfs none /sys/kernel/btf && exec {PROF} task-state -v --backend {} --format json {WORKLOAD} sleep 3 5",
            live.backend
        );
        let run = finish(Command::new("unshare").args(["-m", "sh", "-c", &line]));
        assert!(run.stderr.contains("has no BTF"), "{run:?}");
        assert_eq!(run.rows().of("summary").only()["backend"], "perf");
        assert_eq!(run.rows().stays("S").sum("calls"), 3);
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn without_sched_exit_tp_waits_still_have_stacks_reasons_and_wakers() {
    in_guest(&["bpf", "perf"], |live| {
        let has_tracepoint =
            fs::read_to_string("/proc/kallsyms").unwrap().contains("sched_exit_tp");
        for has_kprobes in [true, false] {
            let hide = if has_kprobes {
                ""
            } else {
                "mount -t tmpfs none /sys/bus/event_source/devices/kprobe/ &&"
            };
            let options = format!("-S -g --than 90ms --backend {} --format json", live.backend);
            let line = format!("{hide} exec {PROF} task-state {options} {WORKLOAD} sleep 3 100");
            let run = finish(Command::new("unshare").args(["-m", "sh", "-c", &line]));
            let takes_all = live.backend == "bpf" && !has_kprobes && !has_tracepoint;
            assert_eq!(run.stderr.contains("at every switch"), takes_all, "{run:?}");
            let waits = run.rows().of("outlier").with("reason", "timer").0;
            let is_whole = |stack: String| {
                ["hrtimer_nanosleep", "workload::main", "_start"]
                    .iter()
                    .all(|name| stack.contains(name))
                    && !stack.contains("finish_task_switch")
            };
            let is_right = |wait: &serde_json::Value| {
                is_whole(wait["stack"].to_string()) && wait["waker"]["kind"] == "timer"
            };
            assert!(waits.len() == 3 && waits.iter().all(is_right), "{run:?}");
        }
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn sampling_that_the_kernel_throttles_is_a_gap() {
    in_guest(&["bpf", "perf"], |live| {
        let mut spinners = gated("spinners 60000");
        spinners.release();
        let prof = live.start(&format!("profile -F 999 -p {}", spinners.process.pid()));
        // The kernel lowers this by itself when sampling takes too long.
        let _may_lower = Changed::to("/proc/sys/kernel/perf_cpu_time_max_percent", "99");
        let lowered = Changed::to("/proc/sys/kernel/perf_event_max_sample_rate", "250");
        std::thread::sleep(std::time::Duration::from_millis(500));
        let run = prof.interrupt();
        drop(lowered);
        assert_eq!(run.stderr.matches("the kernel throttled sampling").count(), 1, "{run:?}");
        assert!(!run.rows().of("lost").with("cause", "stacks").0.is_empty(), "{run:?}");
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn a_sleeping_spinlock_is_a_lock_whose_holder_is_the_waker() {
    if !fs::read_to_string("/proc/version").unwrap().contains("PREEMPT_RT") {
        return skip("spinlocks sleep only with PREEMPT_RT");
    }
    in_guest(&["bpf", "perf"], |live| {
        let programs = Programs::new();
        let command = format!("exec taskset -c 1 {}", programs.build("spinlock", "spinlock", ""));
        let rows = live.run("task-state -D --than 1 --filter urgent", &command).rows();
        let waits = rows.of("outlier").0;
        let by_holder: Vec<_> =
            waits.iter().filter(|wait| wait["waker"]["comm"] == "churn").collect();
        assert!(by_holder.len() > 10, "{waits:?}");
        assert!(by_holder.iter().all(|wait| wait["reason"] == "lock"), "{by_holder:?}");
    });
}
