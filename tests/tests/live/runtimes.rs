//! The frames of Python, Java and Go, and of native code that is hard to unwind or to name.
//!
//! `PROF_TEST_PYTHONS`, `PROF_TEST_JAVAS` and `PROF_TEST_GOS` list other builds to try, separated by spaces.

use std::path::Path;
use std::process::Command;

use prof_tests::system::{Owned, wait_until};
use prof_tests::{Rows, number};
use serde_json::{Value, json};

use crate::harness::{Live, PROF, finish, is_installed};
use crate::programs::Programs;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs");
const WAITS: &str = "task-state -S -g --than 2ms --no-kernel-callchain";

fn builds(variable: &str, usual: &str) -> Vec<String> {
    let all = std::env::var(variable).unwrap_or(usual.into());
    all.split(' ').filter(|build| is_installed(build)).map(Into::into).collect()
}

fn line_of_wait(file: &str) -> usize {
    let text = std::fs::read_to_string(format!("{PROGRAMS}/{file}")).unwrap();
    text.lines().position(|line| line.contains("the line of the wait")).unwrap() + 1
}

/// A row's functions, outermost first, as in a folded file.
fn calls(row: &Value) -> String {
    let names = row["stack"].as_array().unwrap().iter().rev();
    names.map(|name| name.as_str().unwrap()).collect::<Vec<_>>().join(";")
}

fn frame_of<'a>(row: &'a Value, function: &str) -> &'a Value {
    let mut frames = row["frames"].as_array().into_iter().flatten();
    frames.find(|frame| frame["function"] == function).unwrap_or_else(|| panic!("{row}"))
}

struct Known<'a> {
    /// Outermost first. The last is the one that waits.
    chain: &'a str,
    file: &'a str,
    language: &'a str,
}

impl Known<'_> {
    /// Every wait in `sleep` must have the chain and the line, and there must be at least `least`.
    #[track_caller]
    fn assert_waits(&self, rows: &Rows, sleep: &[&str], least: u64) {
        let stacks = rows.of("stack").0;
        let sleeps = stacks.iter().filter(|row| sleep.iter().any(|name| calls(row).contains(name)));
        let mut count = 0;
        for row in sleeps {
            assert!(calls(row).contains(self.chain) && !calls(row).contains('['), "{row}");
            let frame = frame_of(row, self.chain.rsplit(';').next().unwrap());
            assert!(frame["file"].as_str().unwrap().ends_with(self.file), "{frame}");
            assert_eq!(
                [&frame["line"], &frame["language"]],
                [&json!(line_of_wait(self.file)), &json!(self.language)]
            );
            count += number(&row["calls"]);
        }
        assert!(count >= least, "{count} of {stacks:?}");
    }

    /// Of the samples in the thread that computes, 97% must have the chain.
    #[track_caller]
    fn assert_samples(&self, live: &Live, command: &str, is_counted: impl Fn(&str) -> bool) {
        let programs = Programs::new();
        let options = format!(
            "profile -F 499 --no-kernel-callchain --flame-graph {}",
            programs.path("cpu.folded")
        );
        live.run(&options, command).rows();
        let text = std::fs::read_to_string(programs.path("cpu.folded")).unwrap();
        let weight = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
        let all: u64 = text.lines().filter(|line| is_counted(line)).map(weight).sum();
        let right = programs.folded_weight("cpu.folded", &[self.chain]);
        assert!(all >= 50 && right * 100 >= all * 97, "{command}: {right} of {all}\n{text}");
    }
}

fn python_chain(python: &str) -> String {
    let is_qualified =
        finish(Command::new(python).args(["-c", "(lambda: 0).__code__.co_qualname"]));
    let scope = if is_qualified.status == Some(0) { "through_c.<locals>." } else { "" };
    format!("outermost;through_c;{scope}<lambda>;größe;innermost")
}

#[test]
fn python_shows_its_functions_and_none_of_the_interpreters() {
    let Some(live) = Live::take_turn("bpf") else { return };
    for python in builds("PROF_TEST_PYTHONS", "/usr/bin/python3") {
        let chain = python_chain(&python);
        let known = Known { chain: &chain, file: "chain.py", language: "python" };
        let command = format!("exec {python} {PROGRAMS}/chain.py");
        known.assert_waits(
            &live.run(WAITS, &format!("{command} wait")).rows(),
            &["nanosleep", "select"],
            95,
        );
        known
            .assert_samples(&live, &format!("{command} spin"), |line| line.starts_with("chained;"));
    }
}

#[test]
fn a_python_thread_has_its_own_name_unless_it_is_picked_by_the_kernels() {
    let Some(live) = Live::take_turn("bpf") else { return };
    for python in builds("PROF_TEST_PYTHONS", "/usr/bin/python3") {
        let sleeps = |options: &str, comm: &str| {
            let rows = live
                .run(
                    &format!("{WAITS} {options}"),
                    &format!("exec {python} {PROGRAMS}/chain.py wait"),
                )
                .rows();
            let waits = rows.of("outlier").with("comm", comm).0;
            waits.iter().filter(|row| calls(row).contains("innermost")).count()
        };
        assert!(sleeps("", "chained") >= 95, "{python}");
        let tells_kernel =
            finish(Command::new(&python).args(["-c", "from _thread import set_name"]));
        let program = python.rsplit('/').next().unwrap();
        assert!(
            tells_kernel.status == Some(0) || sleeps("--filter 'python*'", program) >= 95,
            "{python}"
        );
    }
}

#[test]
fn python_has_its_frames_in_a_container_in_a_recording_and_while_it_stays_blocked() {
    let Some(live) = Live::take_turn("bpf") else { return };
    for python in builds("PROF_TEST_PYTHONS", "/usr/bin/python3") {
        let (chain, programs) = (python_chain(&python), Programs::new());
        let (file, script) = (programs.path("run.prof"), format!("{PROGRAMS}/chain.py"));
        let prof = |line: String| finish(Command::new(PROF).args(line.split(' ')));
        let recorded = prof(format!(
            "record -g -o {file} -- unshare -pfm --mount-proc {python} {script} wait"
        ));
        assert_eq!(recorded.status, Some(0), "{recorded:?}");
        let rows = prof(format!("{WAITS} --format json --input {file}")).rows();
        Known { chain: &chain, file: "chain.py", language: "python" }.assert_waits(
            &rows,
            &["nanosleep", "select"],
            95,
        );

        let rows = live.run("why -d 1.5", &format!("exec {python} {script} stuck")).rows();
        assert!(rows.of("open").0.iter().any(|row| calls(row).contains(&chain)), "{rows:?}");
    }
}

#[test]
fn the_perf_backend_says_that_it_lacks_pythons_frames() {
    let Some(live) = Live::take_turn("perf") else { return };
    if is_installed("/usr/bin/python3") {
        let run = live.run(WAITS, &format!("exec /usr/bin/python3 {PROGRAMS}/chain.py wait"));
        assert_eq!(
            run.stderr.matches("Python's interpreter in place of").count(),
            1,
            "{}",
            run.stderr
        );
    }
}

#[test]
fn java_shows_its_methods_while_it_warms_up_and_collects() {
    for backend in ["bpf", "perf"] {
        let Some(live) = Live::take_turn(backend) else { return };
        for java in builds("PROF_TEST_JAVAS", "java") {
            let programs = Programs::new();
            programs.shell(&format!("javac -d . {PROGRAMS}/Chain.java"));
            let chain = "Chain.main;Chain.outermost;Chain.middle;Chain.innermost";
            let known = Known { chain, file: "Chain.java", language: "java" };
            let command = format!("exec {java} -Xmx64m -cp {}", programs.path(""));
            known.assert_waits(
                &live.run(WAITS, &format!("{command} Chain wait")).rows(),
                &["JVM_Sleep"],
                30,
            );
            // Between two safepoints the JVM keeps no note of what it has inlined.
            let spin = format!(
                "{command} -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Chain::innermost Chain spin"
            );
            let is_counted = |line: &str| {
                line.contains("Chain.outermost") || line.starts_with("java;[truncated];[unknown]")
            };
            known.assert_samples(&live, &spin, is_counted);
        }
    }
}

#[test]
fn a_stripped_go_program_has_its_names_lines_and_inlined_functions() {
    let Some(live) = Live::take_turn("bpf") else { return };
    for go in builds("PROF_TEST_GOS", "go") {
        let programs = Programs::new();
        let cache = env!("CARGO_TARGET_TMPDIR");
        programs.shell(&format!("GOCACHE={cache}/go CGO_ENABLED=0 {go} build -ldflags '-s -w' -o chain {PROGRAMS}/chain.go"));
        let chain = "runtime.main;main.main;main.outermost;main.middle;main.innermost";
        let known = Known { chain, file: "chain.go", language: "go" };
        let command = format!("exec {}", programs.path("chain"));
        let rows = live.run(WAITS, &format!("{command} wait")).rows();
        known.assert_waits(&rows, &["syscall.Nanosleep"], 50);
        let stacks = rows.of("stack").0;
        let row = stacks.iter().find(|row| calls(row).contains(chain)).unwrap();
        assert_eq!(frame_of(row, "main.middle")["inlined"], true);
        known.assert_samples(&live, &format!("{command} spin"), |line| {
            line.contains("main.") || line.contains("[truncated]")
        });
    }
}

/// The one stack that naps, which must be whole.
#[track_caller]
fn nap(rows: &Rows, chain: &str) -> Value {
    let mut naps = rows.of("stack").0;
    naps.retain(|row| calls(row).contains("nanosleep"));
    let all: Vec<_> = naps.iter().map(calls).collect();
    assert!(
        all.len() == 1 && all[0].starts_with("_start;") && all[0].contains(chain),
        "{chain}: {all:?}"
    );
    naps.remove(0)
}

#[test]
fn awkward_frames_are_unwound_and_named() {
    let Some(live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let program = programs.build("awkward", "awkward", "-g");
    let run = |options: &str, case: &str| {
        let command = format!("cd {}; exec {program} {case}", programs.path(""));
        live.run(&format!("{WAITS} {options}"), &command).rows()
    };
    nap(&run("", "realigned"), "main;outer;realigned;nap");
    if rustix::param::page_size() < 64 << 10 {
        nap(&run("", "unwritten"), "main;outer;unwritten;nap");
    } else {
        prof_tests::command::skip("one page of this kernel is as much of a stack as prof copies");
    }
    let signalled = calls(&nap(&run("", "signalled"), "[signal];handler;nap"));
    assert!(signalled.contains("main;outer;signalled;"), "{signalled}");

    let inlining = nap(&run("", "inlining"), "outer;inlining;folded_in;nap");
    assert_eq!(
        *frame_of(&inlining, "folded_in"),
        json!({ "function": "folded_in", "module": "awkward", "language": "native", "inlined": true })
    );
    let with_lines = nap(&run("--lines", "inlining"), "outer;inlining;folded_in;nap");
    assert_eq!(frame_of(&with_lines, "nap")["line"], line_of_wait("awkward.c"));

    let late = run("", "late");
    std::fs::remove_file(std::fs::read_link(programs.path("map")).unwrap()).unwrap();
    assert_eq!(nap(&late, "outer;late;made;nap")["calls"], 8);

    let moved = Owned::spawn(Command::new(&program).arg("moved").current_dir(programs.path("")));
    wait_until("it has moved its code", || Path::new(&programs.path("moved")).exists());
    let line = format!("{WAITS} --format json -d 0.3 -p {}", moved.pid());
    nap(&finish(Command::new(PROF).args(line.split(' '))).rows(), "main;outer;moved;nap");
}

#[test]
fn tables_and_names_are_found_wherever_the_toolchain_put_them() {
    let Some(live) = Live::take_turn("bpf") else { return };
    if !["clang-14", "ld.lld-14", "dwz", "xz", "debuginfod-find"].into_iter().all(is_installed) {
        return;
    }
    let split = "objcopy --only-keep-debug p p.debug; strip p";
    let link = "objcopy --add-gnu-debuglink=p.debug p";
    let id = "$(readelf -n p | sed -n 's/.*Build ID: //p')";
    let (plain, inlined) = ("main;outer;inlining;nap", "main;outer;inlining;folded_in;nap");
    for (build, afterwards, chain) in [
        ("cc -g -fno-asynchronous-unwind-tables", String::new(), inlined),
        ("cc -g -fno-asynchronous-unwind-tables", format!("{split}; {link}"), inlined),
        ("cc -g -gz -Wl,--build-id=none", format!("{split}; {link}"), inlined),
        ("cc -g", format!("cp p q; dwz -m $PWD/shared p q; {split}; {link}"), inlined),
        (
            "cc -g",
            format!(
                "mkdir -p served/buildid/{id}; {split}; mv p.debug served/buildid/{id}/debuginfo"
            ),
            inlined,
        ),
        (
            "cc",
            format!("{split}; xz p.debug; objcopy --add-section .gnu_debugdata=p.debug.xz p"),
            plain,
        ),
        ("cc -static", String::new(), plain),
        ("cc -Wl,--no-eh-frame-hdr", String::new(), plain),
        ("clang-14 -w -g --ld-path=/usr/bin/ld.lld-14", String::new(), inlined),
    ] {
        let programs = Programs::new();
        programs.shell(&format!("{build} -O2 -fomit-frame-pointer -fno-optimize-sibling-calls {PROGRAMS}/awkward.c -o p; {afterwards}"));
        let mut prof = Command::new(PROF);
        prof.args(WAITS.split(' ')).args([
            "--backend",
            live.backend,
            "--format",
            "json",
            "--",
            &programs.path("p"),
            "inlining",
        ]);
        prof.env("DEBUGINFOD_URLS", format!("file://{}", programs.path("served")));
        nap(&finish(prof.env("DEBUGINFOD_CACHE_PATH", programs.path("cache"))).rows(), chain);
    }
}
