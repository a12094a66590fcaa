//! `prof watch`, through a real terminal.

use std::process::Command;
use std::time::{Duration, Instant};

use prof_tests::system::{Owned, PATIENCE, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{Action, tcflow};

use crate::harness::{Live, PROF, finish, gated, is_installed};
use crate::programs::Programs;

/// A tmux of our own, 80 columns wide, whose shell says how prof ended and how it left the terminal.
struct Terminal(Programs);

impl Terminal {
    fn run(environment: &str, options: &str) -> Option<Self> {
        if !is_installed("tmux") {
            return None;
        }
        let terminal = Self(Programs::new());
        let pid = terminal.0.path("pid");
        let line = format!(
            "before=$(stty -g); env -u NO_COLOR {environment} sh -c 'echo $$ > {pid}; exec {PROF} watch -i 300 {options}'; \
             status=$?; [ $before = $(stty -g) ] && echo restored with $status; exec cat"
        );
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", &line]);
        Some(terminal)
    }

    fn tmux(&self, words: &[&str]) -> String {
        finish(
            Command::new("tmux")
                .args(["-u", "-f", "/dev/null", "-S", &self.0.path("socket")])
                .args(words),
        )
        .stdout
    }

    fn press(&self, keys: &str) {
        self.tmux(&[&["send-keys"], &keys.split(' ').collect::<Vec<_>>()[..]].concat());
    }

    fn pid(&self) -> i32 {
        std::fs::read_to_string(self.0.path("pid")).unwrap().trim().parse().unwrap()
    }

    fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    #[track_caller]
    fn await_screen(&self, what: &str, is_ready: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let screen = self.screen();
            if is_ready(&screen) {
                return screen;
            }
            let is_over = screen.contains("restored") || start.elapsed() > PATIENCE;
            assert!(!is_over, "the screen lacks {what}:\n{screen}");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    #[track_caller]
    fn await_text(&self, text: &str) -> String {
        self.await_screen(&format!("{text:?}"), |screen| screen.contains(text))
    }

    fn has_colour(&self) -> bool {
        let screen = self.tmux(&["capture-pane", "-p", "-e"]);
        screen.contains("[48;") || screen.contains("[42m")
    }

    #[track_caller]
    fn assert_restored(&self) {
        assert!(!self.await_text("restored with 0").contains("processes"));
        assert_eq!(self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn it_opens_sorts_filters_pauses_and_shows_waits() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let mut spinners = gated("spinners 100000");
    let mut napper =
        prof_tests::system::Gated::start(["--name", "a\x1b[2Jnap", "sleep", "9999", "20"]);
    let scope = format!("-g -p {},{}", spinners.process.pid(), napper.process.pid());
    let Some(terminal) = Terminal::run("", &scope) else { return };
    terminal.await_text("processes: 2");
    spinners.release();
    napper.release();
    let screen = terminal.await_text("###QQQ");
    assert!(
        screen.lines().nth(3).unwrap().contains("+ workload") && terminal.has_colour(),
        "{screen}"
    );

    terminal.press("s s s s");
    assert!(terminal.await_text("sort (name)").lines().nth(3).unwrap().contains("+ a\\x1b[2Jnap"));
    terminal.press("/ N a p Enter");
    assert!(!terminal.await_text("filter (Nap)").contains("workload"));
    terminal.press("Enter Down Enter");
    let screen = terminal.await_text("nanosleep");
    assert!(screen.contains("top waits") && screen.contains("S (timer)      timer"), "{screen}");

    terminal.press("p");
    let paused = terminal.await_text("PAUSED");
    std::thread::sleep(Duration::from_millis(700));
    assert_eq!(terminal.screen(), paused);
    terminal.press("p");
    wait_until("it goes on", || terminal.screen().lines().nth(7) != paused.lines().nth(7));
    terminal.press("q");
    terminal.assert_restored();
}

#[test]
fn it_copes_with_many_threads_any_size_and_no_colour() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let mut workload = gated("threads 10000 100 2000");
    workload.release();
    let Some(terminal) = Terminal::run("NO_COLOR=1", &format!("-p {}", workload.process.pid()))
    else {
        return;
    };
    terminal.await_text("threads: 10001");
    // By name the main thread comes last. By id it could be anywhere, since ids wrap around.
    terminal.press("s s s s Enter End");
    terminal.await_screen("the last threads", |screen| {
        let ends_with_main = screen.lines().nth(22).is_some_and(|line| line.contains("workload"));
        ends_with_main && screen.matches("sleeper").count() == 19
    });
    assert!(!terminal.has_colour());
    terminal.tmux(&["resize-window", "-x", "80", "-y", "2"]);
    terminal.press("/ z z Enter");
    terminal.await_text("no name has that text");
    terminal.press("Escape");
    terminal.await_text("workload");
    terminal.press("End");
    for (columns, lines) in [("1", "1"), ("20", "4"), ("160", "50")] {
        terminal.tmux(&["resize-window", "-x", columns, "-y", lines]);
        std::thread::sleep(Duration::from_millis(400));
    }
    terminal.await_screen("45 long bars", |screen| screen.matches(&".".repeat(80)).count() == 45);
    terminal.press("C-c");
    terminal.assert_restored();
}

#[test]
fn a_key_that_comes_just_after_a_resize_is_taken() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let Some(terminal) = Terminal::run("", "-- sleep 600") else { return };
    terminal.await_text("+ sleep");
    // Holding up its output keeps it drawing until both have come.
    let line = std::fs::File::open(format!("/proc/{}/fd/1", terminal.pid())).unwrap();
    tcflow(&line, Action::OOff).unwrap();
    for words in [["resize-window", "-x", "100"], ["send-keys", "-l", "p"]] {
        std::thread::sleep(Duration::from_millis(500));
        terminal.tmux(&words);
    }
    std::thread::sleep(Duration::from_millis(100));
    tcflow(&line, Action::OOn).unwrap();
    terminal.await_text("PAUSED");
}

#[test]
fn a_signal_or_the_end_of_the_run_restores_the_terminal() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    finish(Command::new(PROF).arg("watch")).assert_failed(1, &["needs a terminal"]);
    let Some(terminal) = Terminal::run("", "-- sleep 1") else { return };
    terminal.await_text("+ sleep");
    terminal.assert_restored();
    let Some(terminal) = Terminal::run("", "") else { return };
    terminal.await_text("processes");
    kill_process(Pid::from_raw(terminal.pid()).unwrap(), Signal::TERM).unwrap();
    terminal.assert_restored();
}

#[test]
fn it_ends_when_its_terminal_goes() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let Some(terminal) = Terminal::run("", "") else { return };
    terminal.await_text("processes");
    let process = procfs::process::Process::new(terminal.pid()).unwrap();
    drop(terminal);
    wait_until("prof has gone", || !process.is_alive());
}

#[test]
fn it_shows_the_latency_of_a_listening_address() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let programs = Programs::new();
    let (server, client) = crate::objects::serve(&programs, "tcp");
    let Some(terminal) = Terminal::run("", &format!("-p {}", server.pid())) else { return };
    terminal.await_text("processes: 1");
    let _client = Owned::spawn(
        Command::new("sh").args(["-c", &format!("while ({client}); do :; done >/dev/null")]),
    );
    let screen = terminal.await_text("requests/s");
    assert!(
        screen.lines().any(|line| line.contains(" ms  127.0.0.1:") && line.ends_with("server")),
        "{screen}"
    );
}
