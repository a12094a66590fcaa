//! `arm64.prof`, which `tests/vm/record-arm64` made. The figures are those that prof printed on that machine.

use crate::Folder;

#[test]
fn a_recording_from_arm64_gives_the_same_answers_on_any_processor() {
    let folder = Folder::new();
    let why = folder.run("prof why --input data/arm64.prof").stdout;
    for line in [
        "refresher[9] slept in call_backend for 312 ms while holding the lock cache_lock, and held up 4 threads.",
        "pthread_mutex_lock ← read_cache ← serve_request ← worker",
    ] {
        assert!(why.contains(line), "{why}");
    }
    let run = folder.run("prof syscalls --format json --input data/arm64.prof");
    assert_eq!(run.stderr, "");
    let calls = run.rows().of("syscall");
    let counts =
        ["ppoll", "clock_nanosleep", "futex"].map(|name| calls.with("name", name).sum("calls"));
    assert_eq!(counts, [152, 11, 85]);
}
