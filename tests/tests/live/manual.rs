//! Runs the commands in the README and the manual, and compares their output with what is shown.
//!
//! A page's blocks run in order, in one shell and in a folder of their own.
//!
//! | block | what happens |
//! | --- | --- |
//! | `sh` | Every command must succeed. |
//! | `console` | The same for the lines that start with `$ `. The output must [match](matches) each other line. |
//! | any other, after a line that ends in `` `FILE`: `` | It is appended to that file. |
//! | any, after `<!-- not run: REASON -->` | Nothing. No other block with a `prof` command may be left out. |
//!
//! `./server` and pid 1234 are `docs/server.c`. Pid 5678 is busy under a CPU quota.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use prof_tests::plugins::ROOT;
use prof_tests::system::Owned;
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::cgroups::TestCgroup;
use crate::harness::{Live, PROF, finish, is_installed, skip};

/// `plugins.rs` runs these, and checks their answers too.
pub(crate) const PLUGIN_TUTORIALS: [&str; 2] =
    ["docs/plugin-tutorial.md", "docs/plugin-tutorial-c.md"];

/// Finding fewer than these means that blocks are being overlooked.
const MIN_COMMANDS: usize = 40;
const MIN_SHOWN_LINES: usize = 120;

/// What `-d` becomes, in seconds. A command in the background keeps its own.
const SHORT_DURATION: &str = "0.6";

const PRELUDE: &str = r#"
set -eo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
on_terminal() {
    local tmux="tmux -u -f /dev/null -S tmux.socket"
    $tmux new-session -d -x 90 -y 12 "$* -d 30; echo \$? >watch.status"
    until $tmux capture-pane -p | grep server >/dev/null || [ -s watch.status ]; do sleep 0.1; done
    $tmux capture-pane -p
    $tmux send-keys q
    until [ -s watch.status ]; do sleep 0.1; done
    return "$(cat watch.status)"
}
"#;

#[derive(Debug, PartialEq)]
enum Block {
    Commands { commands: Vec<String>, shown: Vec<String> },
    File { name: String, text: String },
}

pub(crate) struct Page {
    name: String,
    blocks: Vec<Block>,
}

fn runs_prof(command: &str) -> bool {
    command.split_whitespace().any(|word| word == "prof" || word.ends_with("/release/prof"))
}

/// Splits a block into its commands and the output that it shows.
fn parse_commands(body: &str, prompt: &str) -> Block {
    let (mut commands, mut shown) = (Vec::<String>::new(), Vec::new());
    for line in body.lines().filter(|line| !["", "…"].contains(&line.trim())) {
        let unfinished = commands.last_mut().filter(|last| last.ends_with(['\\', '|']));
        match (unfinished, line.strip_prefix(prompt)) {
            (Some(command), _) => *command += &format!("\n{line}"),
            (None, Some(command)) => commands.push(command.into()),
            (None, None) => shown.push(line.into()),
        }
    }
    Block::Commands { commands, shown }
}

impl Page {
    pub(crate) fn read(name: &str) -> Self {
        Self::parse(name, &fs::read_to_string(format!("{ROOT}/{name}")).unwrap())
    }

    fn parse(name: &str, text: &str) -> Self {
        let parts: Vec<_> = text.split("```").collect();
        assert!(parts.len() % 2 == 1, "{name} has a block that does not end");
        let parse_block = |pair: &[&str]| {
            let before = pair[0].trim_end().lines().last().unwrap_or_default();
            let (language, body) = pair[1].split_once('\n').unwrap();
            if let Some(mark) = before.strip_prefix("<!-- not run") {
                assert!(mark.contains(char::is_alphabetic), "{name}: {before} needs a reason");
                return None;
            }
            if language == "sh" {
                return Some(parse_commands(body, ""));
            }
            if language == "console" || body.starts_with("$ ") {
                return Some(parse_commands(body, "$ "));
            }
            let file = before.strip_suffix("`:").and_then(|start| start.rsplit_once('`'));
            if let Some((_, file)) = file.filter(|_| !["", "text"].contains(&language)) {
                return Some(Block::File { name: file.into(), text: body.into() });
            }
            let is_command = |line: &str| {
                let line = line.trim_start().trim_start_matches("$ ");
                line.trim_start_matches("sudo ").starts_with("prof ")
            };
            assert!(!body.lines().any(is_command), "{name}: make this sh or console:\n{body}");
            None
        };
        Self { name: name.into(), blocks: parts.chunks_exact(2).filter_map(parse_block).collect() }
    }

    /// The commands and the shown output of each block that has any.
    fn sessions(&self) -> impl Iterator<Item = (&[String], &[String])> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Commands { commands, shown } => Some((&commands[..], &shown[..])),
            Block::File { .. } => None,
        })
    }

    fn commands(&self) -> impl Iterator<Item = &String> {
        self.sessions().flat_map(|(commands, _)| commands)
    }

    /// The page as a script. The output of each block of commands goes to a numbered file.
    fn script(&self, stand_ins: &StandIns) -> String {
        let (mut script, mut number) = (PRELUDE.to_owned(), 0);
        for block in &self.blocks {
            match block {
                Block::File { name, text } => {
                    script += &format!("cat >>{name} <<'END'\n{text}END\n")
                }
                Block::Commands { commands, .. } => {
                    script += &format!("exec >>\"$OUTPUTS/{number}\" 2>&1\n");
                    for command in commands {
                        // `set -e` overlooks a failure on the left of `&&`.
                        script += &format!("{}\n[ $? = 0 ]\n", stand_ins.apply(command));
                    }
                    number += 1;
                }
            }
        }
        script + "touch \"$OUTPUTS/finished\"\n"
    }

    /// Returns all that the commands printed, or what is wrong with the page.
    fn try_run(&self) -> Result<String, String> {
        // Waits for the disk need a disk, which /tmp may not be.
        let folder = TempDir::new_in("/var/tmp").unwrap();
        let (work, outputs) = (folder.path().join("work"), folder.path().join("outputs"));
        let stand_ins = StandIns::start(self, &work);
        fs::create_dir(&outputs).unwrap();
        let path = format!("{}/target/release:{}", work.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("timeout");
        shell.args(["-s", "KILL", "900", "bash", "-c", &self.script(&stand_ins)]);
        shell.current_dir(&work).env("PATH", path).env("OUTPUTS", &outputs).stdin(Stdio::null());
        shell.env("PROF_SOURCE", ROOT).env("no_proxy", "*");
        shell.env("CARGO_NET_OFFLINE", "true").env_remove("CARGO_TARGET_DIR").status().unwrap();

        let (mut all, mut errors) = (String::new(), String::new());
        for (number, (commands, shown)) in self.sessions().enumerate() {
            let bytes = fs::read(outputs.join(number.to_string())).unwrap_or_default();
            let output = String::from_utf8_lossy(&bytes);
            let context = format!("{}: {}", self.name, commands.join("\n"));
            let later = [(number + 1).to_string(), "finished".into()];
            if !later.iter().any(|name| outputs.join(name).exists()) {
                return Err(format!("{errors}{context}\nfailed:\n{output}\n"));
            }
            let is_missing = |shown: &&str| !output.lines().any(|line| matches(shown, line));
            let missing: Vec<_> = shown.iter().map(String::as_str).filter(is_missing).collect();
            if !missing.is_empty() {
                let missing = missing.join("\n");
                errors += &format!("{context}\nhas no line like:\n{missing}\nbut:\n{output}\n");
            }
            all += &output;
        }
        if errors.is_empty() { Ok(all) } else { Err(errors) }
    }

    /// Returns all that the commands printed.
    pub(crate) fn run(&self) -> String {
        self.try_run().unwrap_or_else(|errors| panic!("{errors}"))
    }
}

/// The programs and processes that a page takes for granted.
struct StandIns {
    /// Text in a command, and what takes its place.
    replacements: Vec<(&'static str, String)>,
    // The processes must end before their cgroup can be removed.
    _processes: Vec<Owned>,
    _cgroup: Option<TestCgroup>,
}

impl StandIns {
    fn start(page: &Page, folder: &Path) -> Self {
        let programs = folder.join("target/release");
        fs::create_dir_all(&programs).unwrap();
        symlink(PROF, programs.join("prof")).unwrap();
        fs::write(programs.join("sudo"), "#!/bin/sh\nexec env \"$@\"\n").unwrap();
        fs::set_permissions(programs.join("sudo"), fs::Permissions::from_mode(0o755)).unwrap();
        for name in ["docs", "plugins"] {
            symlink(format!("{ROOT}/{name}"), folder.join(name)).unwrap();
        }
        fs::write(folder.join("Makefile"), "all:\n\t@seq 300000 | sort >/dev/null\n").unwrap();
        let build = ["-O2", "-pthread", "docs/server.c", "-o", "server"];
        let built = finish(Command::new("cc").args(build).current_dir(folder));
        assert_eq!(built.status, Some(0), "{built:?}");

        let server = Owned::spawn(Command::new(folder.join("server")).arg("900"));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut replacements = vec![
            ("cargo build --release && ", String::new()),
            ("sudo prof watch", "on_terminal prof watch".into()),
            ("-p 1234", format!("-p {}", server.pid())),
            ("--prometheus 9464", format!("--prometheus {port}")),
            (":9464", format!(":{port}")),
            (":8080", format!(":{port}")),
        ];
        let mut processes = vec![server];
        let needs_quota = page.commands().any(|command| command.contains("-p 5678"));
        let cgroup = needs_quota.then(|| TestCgroup::with_quota(20_000).unwrap());
        if let Some(cgroup) = &cgroup {
            let busy = Owned::spawn(Command::new("sha256sum").arg("/dev/zero"));
            fs::write(cgroup.0.join("inner/cgroup.procs"), busy.pid().to_string()).unwrap();
            replacements.push(("-p 5678", format!("-p {}", busy.pid())));
            processes.push(busy);
        }
        Self { replacements, _processes: processes, _cgroup: cgroup }
    }

    fn apply(&self, command: &str) -> String {
        let replace = |text: String, (from, to): &(&str, String)| text.replace(from, to);
        let command = self.replacements.iter().fold(command.to_owned(), replace);
        let mut words: Vec<_> = command.split(' ').collect();
        let duration = words.iter().position(|word| *word == "-d");
        if let Some(at) = duration.filter(|_| runs_prof(&command) && !command.ends_with('&')) {
            words[at + 1] = SHORT_DURATION;
        }
        words.join(" ")
    }
}

/// A line's words, without what differs from run to run: numbers, their units, paths and bars.
fn words(line: &str) -> Vec<String> {
    let is_word = |word: &&str| {
        let first = word.trim_start_matches(['(', '[', '+', '-', '|', '*']).chars().next();
        first.is_some_and(|first| !first.is_ascii_digit() && first != '/')
            && !word.ends_with("..")
            && !word.chars().all(|letter| "|#.".contains(letter))
            && !["ns", "us", "ms", "s"].contains(&word.trim_end_matches([',', ')', ':']))
    };
    // A comma only shows that a list goes on.
    let bare =
        |word: &str| word.replace(|letter: char| letter.is_ascii_digit() || letter == ',', "");
    line.split_whitespace().filter(is_word).map(bare).collect()
}

/// Whether a line of real output has the shape of one in the manual.
///
/// - A JSON object must have the same `type`, and every field that is shown.
/// - A table's header must have every column that is shown, in order.
/// - Any other line must start with the same three words. Function names in a stack depend on the
///   machine's libraries, and `…` stands for anything, so either ends the comparison.
fn matches(shown: &str, real: &str) -> bool {
    let object = |line| serde_json::from_str::<Map<String, Value>>(line).ok();
    if let Some(shown) = object(shown) {
        return object(real).is_some_and(|real| {
            real.get("type") == shown.get("type") && shown.keys().all(|key| real.contains_key(key))
        });
    }
    let has_figures = |line: &str| {
        line.split_whitespace().any(|word| word.starts_with(|first: char| first.is_ascii_digit()))
    };
    let (mut expected, real_words) = (words(shown), words(real));
    let is_stack = shown.contains('←');
    if !has_figures(shown) && !is_stack && shown.trim().contains("  ") {
        let mut rest = real_words.iter();
        return expected.iter().all(|column| column == "…" || rest.any(|word| word == column));
    }
    let end = expected.iter().position(|word| word.contains('…')).unwrap_or(usize::MAX);
    expected.truncate(end.min(if is_stack { 1 } else { 3 }));
    if expected.is_empty() {
        return has_figures(real);
    }
    real_words.starts_with(&expected)
}

fn pages() -> Vec<Page> {
    let files = fs::read_dir(format!("{ROOT}/docs")).unwrap();
    let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
    let mut names: Vec<_> = names.filter(|name| name.ends_with(".md")).collect();
    names.push("README.md".into());
    names.sort();
    names.iter().map(|name| Page::read(name)).collect()
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn every_command_runs_and_prints_what_is_shown() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    if !["curl", "jq", "make", "perf", "python3", "tmux", "/usr/lib/postgresql/15/bin/postgres"]
        .into_iter()
        .all(is_installed)
    {
        return;
    }
    if TestCgroup::with_quota(20_000).is_none() {
        return skip("no cgroup can have a CPU quota");
    }
    let mut pages = pages();
    pages.retain(|page| !page.blocks.is_empty() && !PLUGIN_TUTORIALS.contains(&&*page.name));
    let commands = pages.iter().flat_map(Page::commands).filter(|line| runs_prof(line)).count();
    let shown: usize = pages.iter().flat_map(Page::sessions).map(|(_, shown)| shown.len()).sum();
    assert!(commands >= MIN_COMMANDS, "only {commands} prof commands were found");
    assert!(shown >= MIN_SHOWN_LINES, "only {shown} lines of output were found");
    let errors: String = pages.iter().filter_map(|page| page.try_run().err()).collect();
    assert!(errors.is_empty(), "{errors}");
}

#[test]
fn a_page_that_has_rotted_fails() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let run = |body: &str| Page::parse("page", &format!("```console\n{body}\n```")).try_run();
    let command = "$ prof task-state --input docs/example.prof";
    run(&format!("{command}\nSt   calls  …  max(us)\nRD  1  2.0")).unwrap();
    for (body, error) in [
        (format!("{command} --gone"), "failed"),
        (format!("{command} --gone | cat"), "failed"),
        (format!("{command} --gone && true\n$ true"), "failed"),
        (format!("{command}\nSt   count  …  max(us)"), "has no line like"),
        (format!("{command}\nZ  1  2.0"), "has no line like"),
        (format!("{command} --format json\n{{\"type\":\"state\",\"gone\":1}}"), "has no line like"),
    ] {
        assert!(run(&body).unwrap_err().contains(error), "{body}");
    }
}

#[test]
fn only_a_mark_with_a_reason_leaves_a_command_out() {
    let blocks = |text: &'static str| std::panic::catch_unwind(|| Page::parse("page", text).blocks);
    assert_eq!(blocks("<!-- not run: it needs a network -->\n```sh\nprof why\n```").unwrap(), []);
    assert!(blocks("<!-- not run -->\n```sh\nprof why\n```").is_err());
    assert!(blocks("```text\nsudo prof why\n```").is_err());
}
