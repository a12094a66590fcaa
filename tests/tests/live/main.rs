//! The real program on the real kernel, with workloads whose answers are known.
//!
//! Tests that need root say so and pass without it, except where `CI` is set. They take turns.

/// Makes each function, which takes a [`harness::Live`], a test on each backend. With
/// `and_as_plugin:`, it also runs with every profiler behind the plugin ABI.
macro_rules! on_both_backends {
    (and_as_plugin: $($test:ident),* $(,)?) => {
        on_both_backends!($($test),*);
        on_both_backends!(@one plugin: $($test)*);
    };
    ($($test:ident),* $(,)?) => {
        on_both_backends!(@one bpf: $($test)*);
        on_both_backends!(@one perf: $($test)*);
    };
    (@one $backend:ident: $($test:ident)*) => {
        mod $backend {$(
            #[test]
            fn $test() {
                if let Some(live) = crate::harness::Live::take_turn(stringify!($backend)) {
                    super::$test(&live);
                }
            }
        )*}
    };
}

mod accounting;
mod btf;
mod cgroups;
mod chaining;
mod command_line;
mod containers;
mod counter;
mod counting;
mod cpus;
mod diff;
mod disks;
mod events;
mod examples;
mod formats;
mod gates;
mod guard;
mod harness;
mod hits;
mod imports;
mod kernel;
mod limits;
mod loading;
mod locked_map;
mod machine;
mod manual;
mod memory;
mod metrics;
mod objects;
mod output;
mod plugins;
mod profile;
mod programs;
mod quota;
mod reasons;
mod recording;
mod released;
mod requests;
mod runtimes;
mod scope;
mod stacks;
mod stat;
mod states;
mod summing;
mod unprivileged;
mod watch;
mod why;
