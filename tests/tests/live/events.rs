//! The profilers of any events, and probes that read arguments.

use std::net::TcpListener;
use std::process::Command;

use prof_tests::system::{Owned, wait_until};
use prof_tests::{Rows, number};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Live, PROF, WORKLOAD, finish, is_installed};
use crate::kernel::is_too_old_for;
use crate::programs::Programs;

const WRITES: &str = "syscalls:sys_enter_write";
const COPIES: &str = "for size in 7 7 900; do /bin/dd if=/dev/zero of=/dev/null bs=$size count=200 status=none; done";
const POSTGRES: &str = "/usr/lib/postgresql/15/bin";

on_both_backends!(sums_agree_with_perf_stat, a_probe_reads_numbers_and_a_return_value);
mod only {
    use super::*;
    on_both_backends!(@one bpf: a_probe_reads_strings a_static_probe_gives_postgresqls_queries a_command_can_set_the_length_of_a_run);
}

fn sums_agree_with_perf_stat(live: &Live) {
    if !is_installed("perf") {
        return;
    }
    let perf =
        finish(Command::new("perf").args(["stat", "-x,", "-e", WRITES, "sh", "-c", COPIES])).stderr;
    let writes: u64 = perf
        .lines()
        .find(|line| line.contains(&format!(",{WRITES},")))
        .unwrap()
        .split(',')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let top = live
        .run(&format!("top -e '{WRITES}//key=count/top-add=1/top-by=count*2/'"), COPIES)
        .rows()
        .of("top");
    assert_eq!((top.sum("1"), top.column("key")), (writes, vec![json!(900), json!(7)]));
    assert_eq!(top.column("count*2"), [360_000, 5_600]);

    let numbers =
        live.run(&format!("num-dist -e {WRITES}//num=count/"), COPIES).rows().of("numbers");
    assert_eq!(
        ["count", "total", "p50", "max"].map(|field| numbers.sum(field)),
        [writes, 182_800, 7, 900]
    );
    let query = "SELECT count(*) n, sum(count) bytes FROM sys_enter_write WHERE _comm = \"dd\"";
    let table = live.run(&format!("sql -e {WRITES} --query '{query}'"), COPIES).rows().of("row");
    assert_eq!((table.sum("n"), table.sum("bytes")), (writes, 182_800));
    for (profiler, row) in [("hrcount", "counts"), ("stat", "counter")] {
        let rows = live
            .run(&format!("{profiler} -e {WRITES} --period 10ms"), &format!("{COPIES}; sleep 0.12"))
            .rows()
            .of(row);
        let counts = rows.only()["counts"].as_array().unwrap();
        assert!(counts.len() >= 10, "{rows:?}");
        assert_eq!((rows.sum("count"), counts.iter().map(number).sum()), (writes, writes));
    }
}

fn fields_of(live: &Live, events: &str, field: &str) -> Vec<serde_json::Value> {
    let programs = Programs::new();
    let leaky = programs.build("leaky", "leaky", "");
    let rows = live.run(&format!("trace -e '{}'", events.replace("FILE", &leaky)), &leaky).rows();
    Rows(rows.of("event").column("fields")).column(field)
}

fn a_probe_reads_numbers_and_a_return_value(live: &Live) {
    assert_eq!(fields_of(live, "uprobe:greet(_,times:s32)@\"FILE\"", "times"), [3, -4]);
    assert_eq!(fields_of(live, "uretprobe:greet(result:s32)@\"FILE\"/result<0/", "result"), [-6]);
}

fn a_probe_reads_strings(live: &Live) {
    if is_too_old_for("reading a probe's strings") {
        return;
    }
    assert_eq!(
        fields_of(live, "uprobe:greet(name:string)@\"FILE\"", "name"),
        ["Ada", "it's \"x\""]
    );
}

fn a_static_probe_gives_postgresqls_queries(live: &Live) {
    if is_too_old_for("reading a probe's strings") || !is_installed(&format!("{POSTGRES}/postgres"))
    {
        return;
    }
    let (folder, port) =
        (Programs::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    let as_nobody = format!("setpriv --reuid=nobody --regid=nogroup --clear-groups {POSTGRES}");
    folder.shell(&format!(
        "chmod 777 .; {as_nobody}/initdb --no-sync --no-locale -A trust -U postgres data"
    ));
    let serve =
        format!("exec {as_nobody}/postgres -D data -h 127.0.0.1 -k . -p {port} 2>/dev/null");
    let mut server =
        Owned::spawn(Command::new("sh").args(["-c", &serve]).current_dir(folder.path("")));
    let ask = |query| {
        let mut psql = Command::new(format!("{POSTGRES}/psql"));
        finish(psql.args([
            "-h",
            "127.0.0.1",
            "-p",
            &port.to_string(),
            "-U",
            "postgres",
            "-c",
            query,
        ]))
        .status
            == Some(0)
    };
    wait_until("PostgreSQL answers", || ask("select 0"));

    let pid = server.pid().to_string();
    let listed = Rows::parse(
        &finish(Command::new(PROF).args(["usdt", "query__start", "--format", "json", "-p", &pid]))
            .stdout,
    );
    assert_eq!(
        (&listed.only()["name"], &listed.only()["semaphore"]),
        (&json!("postgresql:query__start"), &json!(true))
    );
    let top = live.start(&format!("top -p {pid} -e 'usdt:query__start(query:string)//key=query/'"));
    assert!(["select 1", "select 'two'", "select 1", "select 1"].into_iter().all(ask));
    let rows = top.interrupt().rows();
    server.signal(Signal::INT);
    server.wait();
    // Each query has a new process, which must be probed from its start.
    assert_eq!(rows.of("lost").0.len(), 0, "{rows:?}");
    let rows = rows.of("top");
    assert_eq!(rows.column("key"), ["select 1", "select 'two'"]);
    assert_eq!(rows.column("query__start"), [3, 1]);
}

fn a_command_can_set_the_length_of_a_run(live: &Live) {
    let sleeper =
        Owned::spawn(Command::new(WORKLOAD).args(["--name", "sleeper", "sleep", "5000", "2"]));
    let rows = live
        .run(&format!("task-state --perins -p {}", sleeper.pid()), "sleep 0.3")
        .rows()
        .of("state");
    assert_eq!(rows, rows.with("pid", sleeper.pid()));
    assert!((50..400).contains(&rows.stays("S").sum("calls")), "{rows:?}");
}
