//! The syntax of `-e` with its filters, and the other values of options that we parse.

#![no_main]

use prof_core::{CpuSet, NameFilter, Nanos, TypedTime};
use prof_plugin::testing::Script;
use prof_profilers as _;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (text.parse::<CpuSet>(), text.parse::<NameFilter>(), TypedTime::parse(text, Nanos(1)));
    let mut script = Script::default();
    script.born(7, 7, "a", 1).runs(7).at(9).tracepoint("a:b", 7, [1, -2, 0]);
    let _ = script.run(&format!("trace '--event={}'", text.replace('\'', r"'\''")));
});
