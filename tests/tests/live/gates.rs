//! Probes and tracepoints that keep to the scope in the kernel.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use prof_tests::Rows;
use prof_tests::system::Owned;
use rustix::process::Signal;

use crate::harness::{Live, skip};
use crate::programs::Programs;

const EVERYWHERE: &str = "cannot keep probes to the scope";

/// A run of `obey.c`.
struct Obedient(Owned, BufReader<ChildStdout>);

impl Obedient {
    fn start(program: &str, arguments: &[&str]) -> Self {
        let mut process = Owned::spawn(
            Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()),
        );
        let answers = BufReader::new(process.0.stdout.take().unwrap());
        let mut own = Self(process, answers);
        assert_eq!(own.answer(), "ready");
        own
    }

    fn answer(&mut self) -> String {
        (&mut self.1).lines().next().unwrap().unwrap()
    }

    fn order(&mut self, line: &str) -> String {
        writeln!(self.0.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.answer()
    }
}

fn losses(rows: &Rows) -> Rows {
    rows.of("lost").with("cause", "traced")
}

#[test]
fn probes_stay_out_of_other_processes_until_one_in_scope_has_a_child() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let program = programs.build("obey", "obey", "");
    let [mut own, mut other] = [(); 2].map(|()| Obedient::start(&program, &[]));
    for (options, last_order, calls) in
        [("--no-children", "f 5", 13), ("", "c 1", 14), ("", "f 5", 18)]
    {
        let prof = live.start(&format!("call-time -f probed -p {} {options}", own.0.pid()));
        assert_eq!([own.order("c 10"), own.order("t 3")], ["patched"; 2]);
        let before = other.order("c 100");
        own.order(last_order);
        let after = other.order("c 100");
        let (output, is_widened) = (prof.interrupt(), calls == 18);
        let rows = output.rows();
        assert_eq!(rows.of("call").sum("calls"), calls, "{rows:?}");
        assert_eq!(own.order("c 0"), "untouched");
        if output.stderr.contains(EVERYWHERE) {
            return skip("this kernel cannot keep probes to one process");
        }
        assert_eq!(
            [before, after],
            ["untouched", if is_widened { "patched" } else { "untouched" }]
        );
        assert_eq!(
            (losses(&rows).0.len() == 1, output.stderr.contains("are now set in every")),
            (is_widened, is_widened)
        );
    }
}

#[test]
fn a_process_whose_main_thread_has_exited_is_probed_too() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let program = programs.build("obey", "obey", "");
    let mut own = Obedient::start(&program, &["headless"]);
    let prof = live.start(&format!("call-time -f probed@{program} -p {}", own.0.pid()));
    own.order("c 10");
    assert_eq!(prof.interrupt().rows().of("call").sum("calls"), 10);
}

#[test]
fn a_flood_outside_the_scope_fills_no_buffer() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let program = programs.build("obey", "obey", "");
    let [mut other, mut own] = [(); 2].map(|()| Obedient::start(&program, &[]));
    let probe = format!("trace -e 'uprobe:probed@\"{program}\"'");
    for (line, json_type) in [
        ("trace -e syscalls:sys_enter_getppid", "event"),
        (&probe, "event"),
        ("page-faults", "faults"),
    ] {
        let prof = live.start(&format!("{line} -m 16 -p {}", own.0.pid()));
        prof.process.stop();
        other.order("c 5000");
        ["c 10", "t 3"].into_iter().for_each(|line| drop(own.order(line)));
        prof.process.signal(Signal::CONT);
        let rows = prof.interrupt().rows();
        assert_eq!(losses(&rows).0.len(), 0, "{line}");
        let count = if json_type == "event" {
            rows.of("event").0.len() as u64
        } else {
            rows.of("faults").sum("faults").min(13)
        };
        assert_eq!(count, 13, "{line}: {rows:?}");
    }
}

#[test]
fn each_new_threads_events_come_once_through_a_whole_cycle_of_ids() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let mut own = Obedient::start(&programs.build("obey", "obey", ""), &[]);
    let threads = procfs::sys::kernel::pid_max().unwrap().min(32_768) as u64;
    let prof = live.start(&format!("syscalls -p {}", own.0.pid()));
    own.order(&format!("t {threads}"));
    let rows = prof.interrupt().rows();
    assert_eq!(losses(&rows).0.len(), 0);
    assert_eq!(rows.of("syscall").with("name", "getppid").sum("calls"), threads);
}
