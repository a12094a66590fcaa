//! Expressions, compiled and then evaluated on an event with any fields.

#![no_main]

use prof_plugin::testing::Script;
use prof_profilers as _;

libfuzzer_sys::fuzz_target!(|input: ([i64; 3], &str)| {
    let (fields, text) = (input.0, input.1.replace('\'', r"'\''"));
    for profiler in [format!("top -e a:b '--key={text}'"), format!("trace '--event=a:b/{text}/'")] {
        let mut script = Script::default();
        script.born(7, 7, "a", 1).runs(7).at(9).tracepoint("a:b", 7, fields);
        let _ = script.run(&profiler);
    }
});
