//! Runs every example in every `--help`.

use std::process::Command;

use prof_tests::plugins::ROOT;
use prof_tests::system::Owned;

use crate::harness::{Live, PROF, finish, is_installed};
use crate::programs::Programs;

/// Each without the remark beside it.
fn examples(subcommand: &str) -> Vec<String> {
    let help = finish(Command::new(PROF).args(subcommand.split_whitespace()).arg("--help")).stdout;
    let section = help.split_once("\nExample").map_or("", |(_, section)| section);
    let joined = section.split("\\\n").map(str::trim_start).collect::<String>();
    let lines = joined.lines().filter_map(|line| line.strip_prefix("  prof "));
    lines.map(|line| line.split("  ").next().unwrap().into()).collect()
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn every_help_has_examples_and_they_run() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    if !["c++", "make", "/usr/bin/python3"].into_iter().all(is_installed) {
        return;
    }
    let folder = Programs::new();
    folder.shell(&format!(
        "c++ -O2 -fno-optimize-sibling-calls {ROOT}/tests/programs/server.cc -o server; ln -s {ROOT}/docs docs; touch x; \
         printf 'all:\\n\\t@seq 1000000 | sort | tail -0\\n' > Makefile"
    ));
    folder.shell(
        "for side in before after; do mkdir $side; cp docs/server.prof $side; cp docs/server.prof $side.prof; done; \
         echo 'sleep 0.1' >old; echo : >new; chmod +x old new",
    );
    let servers =
        [(); 2].map(|()| Owned::spawn(Command::new(folder.path("server")).arg("for ever")));
    let help = finish(Command::new(PROF).arg("--help")).stdout;
    let listed =
        help.lines().take_while(|line| *line != "Options:").filter(|line| line.starts_with("  "));
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    for name in names.chain([""]) {
        let examples = examples(name);
        assert!(!examples.is_empty(), "prof {name} --help has no example");
        for example in examples {
            let pids = servers.each_ref().map(|server| server.pid().to_string());
            let mut words = shlex::split(&example.replace("/run/", "")).unwrap();
            for word in words.iter_mut().filter(|word| word.starts_with("1234")) {
                *word = pids[..word.split(',').count()].join(",");
            }
            let has = |option: &str| words.iter().position(|word| word == option);
            let is_run = !["list", "plugins", "doctor", "generate", "diff", "incidents", "usdt"]
                .contains(&&*words[0]);
            match has("-d") {
                Some(at) => words[at + 1] = "0.2".into(),
                None if is_run && has("--").or(has("--input")).is_none() => {
                    words.extend(["-d".into(), "0.2".into()])
                }
                None => {}
            }
            let run = finish(Command::new(PROF).args(&words).current_dir(folder.path("")));
            let is_expected =
                run.status == Some(0) || name == "watch" && run.stderr.contains("needs a terminal");
            assert!(is_expected, "prof {example}: {run:?}");
        }
    }
}
