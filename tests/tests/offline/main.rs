//! Tests of the engine and the profilers that need no kernel and no privilege.

mod chaining;
mod cloning;
mod forwarding;
mod identity;
mod lifecycle;
mod probe;
mod properties;
mod stacks;
mod task_state;
