//! prof's own format.

use std::os::unix::fs::PermissionsExt;

use prof_core::source::Round;
use prof_core::{Cpu, Nanos};
use prof_profilers as _;
use prof_sources::Header;
use prof_sources::internal::{Recorder, RecordingFile};
use prof_tests::plugins::built;
use prof_tests::replay::{alone, replay, rows, started, whole_system};
use prof_tests::simulator::{Simulation, drain};
use prof_tests::{Rows, number};
use serde_json::json;

use crate::{Folder, table};

fn rounds(simulation: &Simulation) -> Vec<Round> {
    drain(&simulation.buffers, simulation.end, 50, 1)
}

/// Records a simulation as `name`, and returns what `task-state` makes of it directly.
pub(crate) fn record(folder: &Folder, name: &str, simulation: &Simulation) -> Rows {
    let file = RecordingFile::create(&folder.0.path().join(name), false).unwrap();
    let (recorder, mut engine) =
        (Recorder::new(file, None).unwrap(), started(alone("task-state"), whole_system()));
    engine.observe_records(
        recorder.begin(&Header::default(), &whole_system(), &engine.needs(), Nanos(0)).unwrap(),
    );
    rounds(simulation).iter_mut().for_each(|round| engine.feed(round));
    engine.finish();
    recorder.dump(engine.now()).unwrap();
    rows(engine.output())
}

#[test]
fn a_replay_reports_what_the_run_itself_does() {
    let (folder, mut simulation) = (Folder::new(), Simulation::run(7, 8, 200, 100_000));
    simulation.lose(Cpu(3), Nanos::millis(20), Nanos::millis(21));
    record(&folder, "run.prof", &simulation);
    for line in
        ["task-state --perins --than 3ms", "task-state -S --per-process", "rundelay --perins"]
    {
        let mut plan = whole_system();
        plan.interval = Some(Nanos::millis(30));
        let direct = rows(&replay(alone(line), plan, rounds(&simulation)));
        let mut replayed = folder.rows(&format!("prof {line} -i 30ms --input run.prof"));
        assert!(replayed.0.pop().is_some() && replayed.0.len() > 100);
        assert!(
            replayed.0.iter().eq(direct.0.iter().filter(|row| row["type"] != "note")),
            "{line}"
        );
    }
    let events = folder.rows("prof task-state --input run.prof").of("summary").sum("events");
    assert!(folder.read("run.prof").len() as u64 <= 8 * events);
}

#[test]
fn what_is_cut_off_or_damaged_is_said_and_never_guessed() {
    let (folder, simulation) = (Folder::new(), Simulation::run(3, 4, 50, 200_000));
    let whole = record(&folder, "run.prof", &simulation).stays("S").sum("calls");
    let bytes = folder.read("run.prof");
    let mut true_stays: Vec<_> = simulation
        .stays
        .iter()
        .map(|stay| (stay.start.0, stay.end.0, u64::from(stay.tid.0)))
        .collect();
    true_stays.sort();
    let check = |name: &str, warning: &str| {
        let run = folder.run(&format!("prof task-state -S --than 0 --format json --input {name}"));
        let (rows, stays) = (run.rows(), run.rows().of("outlier").0);
        assert!(run.stderr.contains(warning), "{}", run.stderr);
        assert!((whole / 3..whole).contains(&(stays.len() as u64)), "{} of {whole}", stays.len());
        for stay in stays {
            let found = (number(&stay["start_ns"]), number(&stay["end_ns"]), number(&stay["tid"]));
            assert!(true_stays.binary_search(&found).is_ok(), "{stay}");
        }
        rows
    };
    folder.write("torn", &bytes[..bytes.len() * 2 / 3]);
    check("torn", "cut short");
    folder.run(
        "gzip < run.prof > whole.gz; head -c $(($(wc -c < whole.gz) * 3 / 4)) whole.gz > torn.gz",
    );
    check("torn.gz", "cut short");
    let mut damaged = bytes.clone();
    damaged[bytes.len() / 2] ^= 1;
    folder.write("damaged", damaged);
    let gap = check("damaged", "damaged parts").of("lost").only().clone();
    assert_eq!([&gap["cause"], &gap["events"]], [&json!("damaged"), &json!(32_768)]);
    folder.write("holed", [&bytes[..bytes.len() / 2], &bytes[bytes.len() / 2 + 999..]].concat());
    check("holed", "damaged parts");
    folder.write("headless", &bytes[..40]);
    folder.run("prof task-state --input headless").assert_failed(1, &["header is damaged"]);
}

#[test]
fn a_recording_is_private_and_destroys_nothing() {
    let folder = Folder::new();
    let convert = |more: &str| folder.run(&format!("prof record --input data/tracefs.txt {more}"));
    assert_eq!(convert("-o a.prof").status, Some(0));
    let mode = || folder.0.path().join("a.prof").metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o600);
    let of = |name| table(&folder.rows(&format!("prof task-state --input {name}")));
    assert_eq!(of("a.prof"), of("data/tracefs.txt"));

    folder.run("echo precious > a.prof; chmod 644 a.prof");
    convert("-o a.prof").assert_failed(1, &["exists", "--overwrite"]);
    convert("-o a.prof --overwrite -e no:such").assert_failed(1, &["no event no:such"]);
    convert("-o b.prof -e no:such").assert_failed(1, &["no event no:such"]);
    assert_eq!([folder.text("a.prof"), folder.run("ls").stdout], ["precious\n", "a.prof\ndata\n"]);
    assert_eq!((convert("-o a.prof --overwrite").status, mode()), (Some(0), 0o600));
    convert("-o /dev/full").assert_failed(1, &["No space left"]);
}

/// `version-1.prof` is `tests/programs/lock.c` under `prof record -g -F 999 -e syscalls`. It must
/// never change, and nor must these figures.
#[test]
fn a_recording_of_version_1_opens_whole() {
    let folder = Folder::new();
    let rows = |line: &str| folder.rows(&format!("prof {line} --input data/version-1.prof"));
    assert_eq!(
        table(&rows("task-state")),
        json!([["R", 48, 3_859_920], ["RD", 48, 695_071], ["S", 39, 803_680_106]])
    );
    let shown = rows("show");
    assert_eq!(shown.of("event").0.len(), 524);
    let header = shown.of("header").only().clone();
    assert_eq!(
        [&header["cpus"], &header["clock"]["name"], &header["architecture"]],
        [&json!(2), &json!("monotonic"), &json!("x86_64")]
    );
    assert!(
        number(&header["cpu_hz"][1]) > 1_000_000_000 && header["clock"]["wall_offset_ns"].is_u64()
    );

    let waits =
        rows("task-state -g --than 30ms --filter victim --no-kernel-callchain").of("outlier");
    assert_eq!(waits.0.len(), 10);
    assert!(
        waits
            .0
            .iter()
            .all(|wait| wait["stack"].to_string().contains("\"want_lock\",\"serve_request\"")
                && wait["kernel_frames"] == 0)
    );
    assert_eq!(waits.0[0]["waker"]["comm"], "holder");
    assert_eq!(rows("syscalls").of("syscall").with("name", "clock_nanosleep").sum("calls"), 10);
    assert_eq!(rows("profile -F 999").of("function").sum("self_samples"), 3);
    folder.run("prof profile --input data/version-1.prof").assert_failed(1, &["give -F 999"]);
    let wakers =
        rows(&format!("--plugin {} wakers", built("libprof_wakers.so").display())).of("wakes");
    assert_eq!(
        wakers.with("comm", "holder").with("waker", json!({"kind": "timer"})).sum("calls"),
        10
    );
    let holder = wakers.with("comm", "holder").0[0]["tid"].clone();
    assert_eq!(
        rows(&format!("task-state -S --than 30ms -t {holder}")).of("outlier").column("tid"),
        vec![holder; 10]
    );
}

#[test]
fn a_recording_of_a_recording_keeps_all_of_it() {
    let folder = Folder::new();
    folder.run(
        "prof record --input data/version-1.prof -o copy.prof; cat copy.prof copy.prof > two.prof",
    );
    let shown = |name| folder.rows(&format!("prof show --input {name}")).of("event");
    assert_eq!(shown("copy.prof"), shown("data/version-1.prof"));
    assert!(folder.run("prof task-state --input two.prof").stderr.contains("cannot be joined"));
}

#[test]
fn the_readmes_examples_print_what_it_shows() {
    let readme =
        std::fs::read_to_string(format!("{}/README.md", prof_tests::plugins::ROOT)).unwrap();
    for file in ["shop", "server"] {
        let (before, after) = readme.split_once(&format!(" --input docs/{file}.prof\n")).unwrap();
        let profiler = before.rsplit_once(' ').unwrap().1;
        let shown = after.split(['…', '`']).next().unwrap();
        let root = prof_tests::plugins::ROOT;
        let run = Folder::new().run(&format!("prof {profiler} --input {root}/docs/{file}.prof"));
        assert!(shown.lines().count() > 5 && run.stdout.contains(shown), "{run:?}");
        assert_eq!((run.status, &*run.stderr), (Some(0), ""));
    }
}
