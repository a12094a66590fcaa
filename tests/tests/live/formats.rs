//! This kernel's events: every description parses, and fields come out as `perf script` has them.

use std::process::Command;

use prof_sources::KernelCatalog;
use serde_json::Value;

use crate::harness::*;
use crate::kernel::is_real_time;
use crate::programs::Programs;

#[test]
fn every_format_of_this_kernel_parses_and_is_listed() {
    let Some(_turn) = Live::take_turn("bpf") else { return };
    let mut catalog = KernelCatalog::default();
    let names = catalog.tracepoints().unwrap();
    let schemas: Vec<_> = names.iter().map(|name| catalog.describe(name).unwrap()).collect();
    let fields = || schemas.iter().flat_map(|schema| &schema.fields);
    assert!(names.len() > 200 && fields().filter(|field| field.names.is_some()).count() > 20);
    let is_identifier = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    assert_eq!(fields().find(|field| !is_identifier(&field.name)), None);

    let listed = finish(Command::new(PROF).arg("list")).stdout;
    assert!(
        listed.contains("\n  task-state:stay\n")
            && listed.lines().skip_while(|line| *line != names[0]).eq(&names)
    );
    let listed = finish(Command::new(PROF).args(["list", "irq:softirq_e*"])).stdout;
    assert!(
        listed.starts_with("irq:softirq_entry\n    vec ") && listed.contains("|NET_RX|"),
        "{listed}"
    );
    finish(Command::new(PROF).args(["list", "nothing-at-all"]))
        .assert_failed(1, &["nothing-at-all"]);
}

/// Each event, and how `perf script` writes some of its fields: `{name}` in decimal or as text,
/// `{name:x}` in hexadecimal, and `{name.1:x}` for an array's element.
const EVENTS: [(&str, &str); 13] = [
    (
        "sched:sched_switch",
        "prev_comm={prev_comm} prev_pid={prev_pid} prev_prio={prev_prio} prev_state={prev_state} ==> next_comm={next_comm} next_pid={next_pid}",
    ),
    ("sched:sched_process_exec", "filename={filename} pid={pid} old_pid={old_pid}"),
    (
        "sched:sched_process_fork",
        "comm={parent_comm} pid={parent_pid} child_comm={child_comm} child_pid={child_pid}",
    ),
    ("sched:sched_process_wait", "comm={comm} pid={pid} prio={prio}"),
    (
        "task:task_newtask",
        "pid={pid} comm={comm} clone_flags={clone_flags:x} oom_score_adj={oom_score_adj}",
    ),
    ("task:task_rename", "oldcomm={oldcomm} newcomm={newcomm}"),
    (
        "raw_syscalls:sys_enter",
        "NR {id} ({args.0:x}, {args.1:x}, {args.2:x}, {args.3:x}, {args.4:x}, {args.5:x})",
    ),
    ("raw_syscalls:sys_exit", "NR {id} = {ret}"),
    (
        "signal:signal_generate",
        "sig={sig} errno={errno} code={code} comm={comm} pid={pid} grp={group} res={result}",
    ),
    (
        "signal:signal_deliver",
        "sig={sig} errno={errno} code={code} sa_handler={sa_handler:x} sa_flags={sa_flags:x}",
    ),
    ("timer:hrtimer_start", "expires={expires} softexpires={softexpires} mode="),
    ("irq:softirq_entry", "[action={vec}]"),
    (
        "kmem:kmalloc",
        "bytes_req={bytes_req} bytes_alloc={bytes_alloc} gfp_flags={gfp_flags}{?node}",
    ),
];

fn fill(template: &str, fields: &Value) -> String {
    let mut parts = template.split('{');
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |text, part| {
        let (reference, rest) = part.split_once('}').unwrap();
        // Older kernels lack such a field.
        if let Some(name) = reference.strip_prefix('?') {
            return text
                + &fields.get(name).map_or(String::new(), |value| format!(" {name}={value}"));
        }
        let value = fields
            .pointer(&format!("/{}", reference.trim_end_matches(":x").replace('.', "/")))
            .unwrap();
        match value {
            Value::String(name) => format!("{text}{name}{rest}"),
            _ if reference.ends_with(":x") => format!("{text}{:x}{rest}", value.as_u64().unwrap()),
            _ => format!("{text}{value}{rest}"),
        }
    })
}

#[test]
fn fields_agree_with_perf_script() {
    const EXIT: &str = "sched:sched_process_exit";
    let Some(live) = Live::take_turn("bpf").filter(|_| is_installed("perf")) else { return };
    let programs = Programs::new();
    let (calls, data) = (programs.build("calls", "calls", ""), programs.path("perf.data"));
    let names = EVENTS.map(|(name, _)| name).join(",");
    // perf launches prof, which launches the workload, so both see the very same events.
    let script = format!(
        "mount -t tracefs none /sys/kernel/tracing; perf record -q -N -B -m 32M -o {data} -e {names} -- \
         {PROF} trace --backend {} --format json -e {names},{EXIT} -- sh -c '{calls}; {WORKLOAD} cycle 30' && perf script -i {data} -F tid,event,trace >&2",
        live.backend
    );
    let run = finish(Command::new("unshare").args(["-m", "sh", "-c", &script]));
    let mut events = run.rows().of("event");
    // perf's events leave a thread as it exits, on some kernels before `EXIT`. prof follows it to its last switch.
    let mut exited = Vec::new();
    events.0.retain(|event| {
        let is_exit_call = [libc::SYS_exit, libc::SYS_exit_group]
            .iter()
            .any(|call| event["fields"]["id"] == *call);
        exited.extend((is_exit_call || event["name"] == EXIT).then(|| event["tid"].clone()));
        !exited.contains(&event["tid"])
    });
    for (name, template) in EVENTS {
        let theirs: Vec<_> =
            run.stderr.lines().filter(|line| line.contains(&format!(" {name}: "))).collect();
        let ours = events.with("name", name).0;
        // A real-time kernel leaves most softirqs to its own threads.
        assert!(!ours.is_empty() || is_real_time() && name.contains("softirq"), "no {name}");
        for event in ours {
            let (thread, text) = (format!("{} ", event["tid"]), fill(template, &event["fields"]));
            let agrees =
                |line: &&&str| line.trim_start().starts_with(&thread) && line.contains(&text);
            assert!(
                theirs.iter().any(|line| agrees(&line)),
                "{event} is not among {:#?}",
                run.stderr
                    .lines()
                    .filter(|line| line.trim_start().starts_with(&thread))
                    .collect::<Vec<_>>()
            );
        }
    }
}
