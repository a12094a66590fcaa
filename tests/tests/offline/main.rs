//! Tests of the engine and the profilers that need no kernel and no privilege.

use prof_profilers as _;

mod accounting;
mod any_events;
mod chaining;
mod cloning;
mod distributions;
mod every_profiler;
mod forwarding;
mod identity;
mod lifecycle;
mod plugins;
mod probe;
mod properties;
mod quota;
mod request_causes;
mod request_turns;
mod stacks;
mod stalls;
mod stops;
mod summing;
mod task_state;
mod traffic;
mod wholes;
mod why;
mod why_identity;
mod why_objects;
