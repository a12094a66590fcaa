//! One folder for each facility of the kernel. Each implements
//! [`Facility`](crate::facility::Facility) and registers itself, so a line here is all that it needs.

mod code_maps;
mod counters;
mod cpus;
mod disks;
mod goroutines;
mod objects;
mod probes;
mod sampling;
pub(crate) mod sched_bpf;
mod sched_perf;
mod sched_switches;
mod shared_rings;
mod sockets;
mod software;
mod timers;
pub(crate) mod tracepoints;
mod unscoped;
pub(crate) mod usdt;

#[cfg(test)]
mod tests {
    use prof_core::source::Origin;

    use crate::facility::{self, Lookup};

    #[test]
    fn no_two_facilities_share_a_name() {
        let mut names: Vec<_> = facility::all().iter().map(|one| one.name()).collect();
        let count = names.len();
        names.sort();
        names.dedup();
        assert_eq!(names.len(), count);
    }

    #[test]
    fn an_origin_that_nobody_serves_is_an_error() {
        let origin =
            |facility: &str| Origin::Events { facility: facility.into(), name: "x".into() };
        let error = facility::serving(&origin("nothing")).err().unwrap();
        assert_eq!(
            error.to_string(),
            "cannot get nothing:x: this prof has no facility \"nothing\""
        );
        for facility in facility::all() {
            let found = facility.look_up(&origin(facility.name()), &mut Lookup::default());
            assert!(found.is_err(), "{} took it for one of its own", facility.name());
        }
    }
}
