//! A process whose memory map stays locked. Whoever reads its memory hangs, as `ps` does.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use procfs::process::Process;
use prof_tests::system::{Owned, wait_until};

use crate::harness::{Finished, Live, PROF, finish, is_installed, skip};
use crate::programs::Programs;

on_both_backends!(why_explains_it_and_loses_nothing_of_its_neighbour);

/// A process with a mapped file, on a file system that nothing else uses.
struct Hanger {
    process: Owned,
    programs: Programs,
}

impl Hanger {
    fn start() -> Option<Self> {
        if !Path::new("/dev/loop-control").exists() {
            skip("this kernel has no loop devices");
            return None;
        }
        let programs = is_installed("mkfs.ext4").then(Programs::new)?;
        let program = programs.build("locked_map", "locked_map", "");
        programs.shell(
            "mkdir disk; truncate -s 16M image; mkfs.ext4 -q -O ^has_journal image
             mount -o loop image disk; head -c 4096 /dev/zero >disk/file",
        );
        let mut command = Command::new(program);
        let process = Owned::spawn(command.arg(programs.path("disk/file")).stdin(Stdio::piped()));
        let hanger = Self { process, programs };
        hanger.await_state("writer", 'S');
        hanger.await_state("mapper", 'S');
        Some(hanger)
    }

    fn await_state(&self, name: &str, state: char) {
        let process = Process::new(self.process.pid() as i32).unwrap();
        wait_until(&format!("{name} is in state {state}"), || {
            let mut threads = process.tasks().unwrap().flatten().flat_map(|task| task.stat());
            threads.any(|thread| thread.comm == name && thread.state == state)
        });
    }

    fn hang(&self) {
        self.programs.shell("fsfreeze --freeze disk");
        for name in ["writer", "mapper"] {
            self.process.0.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
            self.await_state(name, 'D');
        }
    }
}

impl Drop for Hanger {
    fn drop(&mut self) {
        self.programs.shell("fsfreeze --unfreeze disk || true; umount --lazy disk");
    }
}

fn why_explains_it_and_loses_nothing_of_its_neighbour(live: &Live) {
    let Some(hanger) = Hanger::start() else { return };
    let planted = hanger.programs.build("planted", "planted", "");
    let neighbour = Owned::spawn(Command::new(planted).arg("deadlock"));
    let (pid, backend) = (hanger.process.pid(), live.backend);
    let line = format!("why --all -p {pid},{}", neighbour.pid());
    let check = |run: Finished| {
        let says = |note: &str| note.contains(&format!("process {pid}")) && note.contains("locked");
        assert!(run.stderr.lines().any(says), "{}", run.stderr);
        let rows = run.rows();
        let mut lost = rows.of("lost");
        // perf copies the stacks of the whole machine, so any other program's burst can lose some.
        lost.0.retain(|row| !(backend == "perf" && row["cause"] == "stacks"));
        assert_eq!(lost, lost.with("cause", "unreported"));
        let has = |comm, field, part| {
            let causes = rows.of("cause").with("comm", comm).0;
            causes.iter().any(|cause| cause["chain"][0][field].to_string().contains(part))
        };
        assert!(has("mapper", "state", "D"), "{rows:?}");
        assert!(
            has("left", "stack", "take_both") && has("right", "stack", "take_both"),
            "{}{rows:?}",
            run.stderr
        );
    };

    let early = live.start(&line);
    hanger.hang();
    let late = format!("{line} -d 1 --format json --backend {backend}");
    check(finish(Command::new(PROF).args(late.split(' '))));
    check(early.interrupt());
}
