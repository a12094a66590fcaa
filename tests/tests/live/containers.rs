//! prof in a container that has the host's pid namespace, with what `packaging/daemonset.yml` gives it.

use std::fs;
use std::process::Command;

use prof_tests::plugins::ROOT;
use prof_tests::system::{Owned, wait_until};

use crate::harness::{Live, PROF, finish, is_installed};
use crate::kernel::is_typed;
use crate::programs::Programs;

#[test]
fn a_guard_in_one_container_names_the_code_of_another() {
    let Some(_live) = Live::take_turn("bpf").filter(|_| is_installed("unshare")) else { return };
    let manifest = fs::read_to_string(format!("{ROOT}/packaging/daemonset.yml")).unwrap();
    let added = manifest.split_once("add: [").unwrap().1.split_once(']').unwrap().0;
    let paranoia: i32 =
        fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap();
    let capabilities = added.to_lowercase().replace(", ", ",+")
        + if paranoia > 2 { ",+sys_admin" } else { "" }
        + if is_typed() { "" } else { ",+sys_resource" };

    // The server is another user's, and its program is on a file system that only its own container has.
    let programs = Programs::new();
    programs.shell(&format!(
        "cc -O2 -pthread {ROOT}/docs/server.c -o built; mkdir own incidents; chmod 755 ."
    ));
    let serve = "mount -t tmpfs none own; cp built own/server; exec setpriv --reuid=nobody --clear-groups own/server 20";
    let server = Owned::spawn(
        Command::new("unshare")
            .args(["-m", "-n", "sh", "-ec", serve])
            .current_dir(programs.path("")),
    );
    wait_until("the server runs", || {
        fs::read_to_string(format!("/proc/{}/comm", server.pid())).unwrap() == "server\n"
    });

    let guard = format!(
        "mount --bind incidents incidents; mount -o remount,bind,ro /; umount -l /sys/kernel/tracing 2>/dev/null || :; \
         exec setpriv --no-new-privs --bounding-set=-all,+{capabilities} \
         {PROF} guard --backend bpf --dir incidents --on 'blocked>20ms' -d 3 -p {}",
        server.pid()
    );
    let run = finish(
        Command::new("unshare")
            .args(["-m", "-n", "-u", "-i", "-C", "sh", "-ec", &guard])
            .current_dir(programs.path("")),
    );
    assert!(
        run.status == Some(0)
            && run.stdout.contains("call_backend")
            && run.stdout.contains("cache_lock"),
        "{run:?}"
    );
}
