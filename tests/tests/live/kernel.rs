//! What some of the kernels that the tests run on cannot do.

use prof_sources::internal::Requirement;
use prof_tests::command::skip;

pub(crate) fn is_emulated() -> bool {
    std::fs::read_to_string("/proc/cmdline").unwrap().contains("prof_test_vm")
}

pub(crate) fn is_real_time() -> bool {
    std::fs::read_to_string("/proc/version").unwrap().contains("PREEMPT_RT")
}

pub(crate) fn is_typed() -> bool {
    Requirement::TypedPrograms.is_met()
}

/// Whether a test that needs typed BPF programs for `purpose` must skip, which it then says.
pub(crate) fn is_too_old_for(purpose: &str) -> bool {
    if !is_typed() {
        skip(&format!("{purpose} needs Linux 5.18"));
    }
    !is_typed()
}
