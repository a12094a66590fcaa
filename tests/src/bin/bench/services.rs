//! What each tool costs real servers, in throughput and in p99 latency.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use prof_tests::system::{Owned, allowed_cpus, wait_until};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::median;
use crate::tool::Tool;

const NGINX_CONF: &str = "daemon off; pid nginx.pid; events {} http { access_log off; \
    keepalive_requests 100000000; server { listen 127.0.0.1:PORT; root .; } }";

/// The first is the control. SERVER stands for the server's pid.
const TOOLS: [&str; 7] = [
    "nothing",
    "prof task-state -p SERVER",
    "prof why -p SERVER",
    "prof guard -p SERVER",
    "prof requests -p SERVER",
    "perf sched record",
    "offcputime",
];

/// A server and its load, as scripts in which `PORT` is a free one. The load prints its rate and its p99.
struct Case {
    name: &'static str,
    server: &'static str,
    setup: &'static str,
    load: &'static str,
}

const REDIS: Case = Case {
    name: "redis, 50 clients",
    server: "exec redis-server --bind 127.0.0.1 --port PORT --save ''",
    setup: "",
    load: "redis-benchmark -p PORT -c 50 -n 60000 -t get --csv | tail -1 | awk -F'\"' '{ print $4, $14 }'",
};
const CASES: [Case; 3] = [
    REDIS,
    Case {
        name: "nginx, `wrk -c 50`",
        server: "seq 200 >index.html; exec /usr/sbin/nginx -e stderr -p . -c nginx.conf",
        setup: "",
        load: "wrk -t 1 -c 50 -d 1 --latency http://127.0.0.1:PORT/index.html | awk '\
            $1 == \"99%\" { p99 = $2 * ($2 ~ /us/ ? 1 : $2 ~ /ms/ ? 1e3 : 1e6) } \
            /Requests.sec/ { print $2, p99 }'",
    },
    Case {
        name: "PostgreSQL, `pgbench -S -c 8 -j 8`",
        server: "exec setpriv --reuid=nobody --regid=nogroup --clear-groups sh -c \
            'initdb --no-sync --no-locale -A trust -U postgres data && exec postgres -D data -k . -p PORT'",
        setup: "until pg_isready -q -h 127.0.0.1 -p PORT; do sleep 0.1; done; \
            pgbench -h 127.0.0.1 -p PORT -U postgres -i -q postgres",
        // A thread for each client: one that finds each reply ready starves its other clients.
        load: "pgbench -h 127.0.0.1 -p PORT -U postgres -n -S -c 8 -j 8 -T 1 -l postgres | awk '/^tps/ { print $3 }'; \
            cut -d' ' -f3 pgbench_log.* | sort -n | awk '{ all[NR] = $1 } END { print all[int(NR * 0.99)] }'; \
            rm pgbench_log.*",
    },
];

/// The server and its loads share the first CPU.
struct Server {
    process: Owned,
    port: u16,
    folder: TempDir,
}

fn script(text: &str, port: u16, folder: &TempDir) -> Command {
    let mut command = Command::new("taskset");
    command.args([
        "-c",
        &allowed_cpus()[0].to_string(),
        "sh",
        "-ec",
        &text.replace("PORT", &port.to_string()),
    ]);
    command.env("PATH", format!("/usr/lib/postgresql/15/bin:{}", std::env::var("PATH").unwrap()));
    command.current_dir(folder).stdin(Stdio::null()).stderr(Stdio::null());
    command
}

impl Server {
    fn start(case: &Case) -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        fs::write(folder.path().join("nginx.conf"), NGINX_CONF.replace("PORT", &port.to_string()))
            .unwrap();
        let process = Owned::spawn(script(case.server, port, &folder).stdout(Stdio::null()));
        wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        assert!(script(case.setup, port, &folder).status().unwrap().success());
        Self { process, port, folder }
    }

    /// The rate, and the p99.
    fn measure(&self, case: &Case) -> [f64; 2] {
        let output = script(case.load, self.port, &self.folder).output().unwrap().stdout;
        let output = String::from_utf8_lossy(&output);
        let figures: Vec<f64> =
            output.split_whitespace().map(|word| word.parse().unwrap()).collect();
        figures.try_into().expect("the load gave no figures")
    }

    fn watch(&self, tool: &str) -> Option<Tool> {
        let line = tool.replace("SERVER", &self.process.pid().to_string());
        let line = format!("taskset -c {} {line}", allowed_cpus()[1]);
        (tool != TOOLS[0]).then(|| Tool::start(&line).unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.signal(Signal::INT);
        self.process.wait();
    }
}

pub(crate) fn run(rounds: usize, only: &str) {
    let is_chosen =
        |tool: &&str| *tool == TOOLS[0] || only.split('|').any(|part| tool.contains(part));
    let tools: Vec<_> = TOOLS.into_iter().filter(is_chosen).collect();
    let mut lines: Vec<_> = tools.iter().map(|tool| format!("| `{tool}` |")).collect();
    for case in &CASES {
        let server = Server::start(case);
        let mut ratios = vec![[Vec::new(), Vec::new()]; tools.len()];
        // The machine's speed drifts, so each run is compared with those just before and after it.
        let mut before = server.measure(case);
        for index in (0..rounds).flat_map(|_| 0..tools.len()) {
            let tool = server.watch(tools[index]);
            let watched = server.measure(case);
            drop(tool.map(Tool::stop));
            let after = server.measure(case);
            for (figure, ratios) in ratios[index].iter_mut().enumerate() {
                ratios.push(watched[figure] / before[figure].midpoint(after[figure]));
            }
            before = after;
        }
        for (line, ratios) in lines.iter_mut().zip(ratios) {
            let [rate, p99] = ratios.map(median);
            *line += &format!(" {rate:.2}, {p99:.2} |");
        }
    }
    println!("Throughput and p99 latency, as ratios to those with no tool:\n");
    println!("| tool | {} |", CASES.map(|case| case.name).join(" | "));
    println!("| --- | --- | --- | --- |\n{}", lines.join("\n"));
}
