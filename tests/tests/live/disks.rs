//! `blktrace`, and what `why` says of disks, on a loop device that nothing else uses.

use std::process::Command;

use prof_tests::{Rows, number};

use crate::harness::{Live, PROF, finish, is_installed, skip};
use crate::programs::Programs;

on_both_backends!(requests_agree_with_diskstats);
mod only {
    use super::*;
    on_both_backends!(@one bpf: why_tells_a_deep_queue_from_the_device_itself);
}

struct Disk {
    path: String,
    folder: Programs,
}

impl Disk {
    fn new() -> Option<Self> {
        if !std::path::Path::new("/dev/loop-control").exists() {
            skip("this kernel has no loop devices");
            return None;
        }
        let folder = is_installed("losetup").then(Programs::new)?;
        folder.shell("truncate -s 64M image; losetup --find --show image >name; cp /bin/dd filler");
        Some(Self {
            path: std::fs::read_to_string(folder.path("name")).unwrap().trim().into(),
            folder,
        })
    }

    fn name(&self) -> &str {
        self.path.trim_start_matches("/dev/")
    }

    /// Reads, their bytes, writes, and their bytes.
    fn kernels_counts(&self) -> [u64; 4] {
        let own =
            procfs::diskstats().unwrap().into_iter().find(|disk| disk.name == self.name()).unwrap();
        [own.reads, own.sectors_read * 512, own.writes, own.sectors_written * 512]
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.folder.shell(&format!("losetup --detach {}", self.path));
    }
}

fn requests_agree_with_diskstats(live: &Live) {
    let Some(disk) = Disk::new() else { return };
    let (path, before) = (&disk.path, disk.kernels_counts());
    let script = format!(
        "dd if=/dev/zero of={path} bs=64k count=300 oflag=direct; dd if={path} of=/dev/null bs=4k count=700 iflag=direct"
    );
    let run = live.run(&format!("blktrace -d {path} --than 0"), &script);
    let (rows, after) = (run.rows(), disk.kernels_counts());
    // Some kernels trace nothing while some tasks are on the CPU, and a completion can interrupt those.
    let missing = 1_000 - rows.of("disk_issuer").with("comm", "dd").sum("calls");
    assert!(
        missing == 0 || missing < 10 && run.stderr.contains("did not trace the end"),
        "{missing}"
    );
    let of = |operation| {
        ["calls", "bytes"].map(|field| rows.of("disk").with("operation", operation).sum(field))
    };
    let counted = [of("read"), of("write")].concat();
    assert_eq!([counted[1], counted[3]], [counted[0] << 12, counted[2] << 16]);
    let by_kernel = [0, 1, 2, 3].map(|index| after[index] - before[index]);
    assert_eq!(by_kernel, [700, 700 << 12, 300, 300 << 16]);
    assert_eq!(
        [counted[0] + counted[2], rows.of("slow_request").0.len() as u64],
        [1_000 - missing; 2]
    );
    let total = |stage| rows.of("disk_stage").with("stage", stage).sum("total_ns");
    assert_eq!(total("submit") + total("queue") + total("device"), total("total"));

    let script = format!("dd if=/dev/zero of={path} bs=4k count=20 oflag=direct,dsync");
    assert!(
        live.run("blktrace", &script).rows().of("disk").with("operation", "flush").sum("calls")
            >= 20
    );
}

fn why_tells_a_deep_queue_from_the_device_itself(live: &Live) {
    let Some(disk) = Disk::new() else { return };
    let write = |size| {
        format!(
            "while :; do {} if=/dev/zero of={} oflag=direct status=none {size}; done",
            disk.folder.path("filler"),
            disk.path
        )
    };
    let read = format!(
        "while :; do dd if={} of=/dev/null iflag=direct bs=256k status=none; done",
        disk.path
    );
    let why = |format| {
        finish(
            Command::new(PROF)
                .args(["why", "-d", "1", "--format", format, "--", "sh", "-c", &read]),
        )
    };
    let queue = |rows: Rows| rows.of("disk_queue").with("disk", disk.name()).only().clone();
    assert_eq!(queue(why("json").rows())["verdict"], "short");

    // One such write is dozens of requests.
    let _filler =
        prof_tests::system::Owned::spawn(Command::new("sh").args(["-c", &write("bs=64M count=1")]));
    let deep = queue(why("json").rows());
    assert!(
        deep["verdict"] == "deep" && deep["comm"] == "filler" && number(&deep["device_ns"]) > 0,
        "{deep}"
    );
    let slow = live
        .run("blktrace --than 0", &format!("timeout 0.5 sh -c '{read}'; :"))
        .rows()
        .of("slow_request");
    assert!(
        !slow.with("comm", "dd").with("ahead_comm", "filler").0.is_empty()
            && slow.with("comm", "filler").0.is_empty()
    );
    let text = why("text").stdout;
    assert!(
        text.contains(&format!("the queue of {} was deep", disk.name()))
            && text.contains("from filler["),
        "{text}"
    );
}
