//! The profilers built into prof. Each registers itself, so linking this crate is enough to get
//! its subcommand. None of them knows where its events come from.

#![forbid(unsafe_code)]

mod activity;
mod allocations;
mod blktrace;
mod breakdown;
mod call_time;
mod causes;
mod chosen;
mod columns;
mod cpu_util;
mod disk_queues;
mod folding;
mod heat;
mod hrcount;
mod interruptions;
mod irq_off;
mod latency;
mod microstate;
mod multi_trace;
mod nested_trace;
mod num_dist;
mod oncpu;
mod page_faults;
mod pools;
mod profile;
mod requests;
mod rundelay;
mod sched_migrate;
mod sql;
mod stacks;
mod stalls;
mod stat;
mod stays;
mod syscalls;
mod task_state;
mod threshold;
mod throttles;
mod top;
mod trace;
mod waits;
mod why;
mod wording;
