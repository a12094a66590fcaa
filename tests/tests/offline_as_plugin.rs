//! The offline tests of profilers again, with every profiler behind the plugin ABI: this program
//! links none of them.

#![allow(dead_code, reason = "these modules' helpers also serve tests of the engine alone")]

#[path = "offline"]
mod offline {
    mod accounting;
    mod chaining;
    mod cloning;
    mod every_profiler;
    mod forwarding;
    mod identity;
    pub(crate) mod probe;
    mod properties;
    mod quota;
    mod request_causes;
    mod stacks;
    mod stops;
    mod summing;
    mod task_state;
    mod traffic;
    mod wholes;
    mod why;
    mod why_identity;
    mod why_objects;
}

use offline::probe;

#[test]
fn no_profiler_is_linked_in() {
    prof_tests::replay::device("task-state");
    assert_eq!(prof_core::bridge::linked_profilers().count(), 0);
}
