//! The entry symbol, and its table of the profilers that the crate registered.

use std::ptr::null;

use prof_abi::raw::*;
use prof_abi::wire::{Description, Lender, Wire};
use prof_core::{Error, Profiler};

use crate::{callbacks, panics};

/// What `create` is given for each profiler.
pub(crate) struct Exported {
    pub(crate) profiler: &'static Profiler,
    pub(crate) description: Description,
}

/// # Safety
/// `host` leads to at least the start of a `prof_host`.
#[unsafe(no_mangle)]
unsafe extern "C" fn prof_plugin_entry(host: *const prof_host) -> *const prof_plugin {
    panics::listen();
    let lender = Box::leak(Box::default());
    // SAFETY: the caller's promise, and every version starts with these fields.
    let (major, size) = unsafe { ((*host).abi_major, (*host).size) };
    let exported = panics::contained(|| {
        if major == PROF_ABI_MAJOR && (size as usize) < size_of::<prof_host>() {
            return Err(Error::new("it was built for a later version of prof"));
        }
        prof_core::bridge::linked_profilers().map(|profiler| export(profiler, lender)).collect()
    });
    let refusal = lender.optional_text(exported.as_ref().err().map(Error::to_string));
    let (profilers, profiler_count) = lender.array(exported.unwrap_or_default());
    let version = prof_core::bridge::linked_profilers().next().map(Profiler::version);
    Box::leak(Box::new(prof_plugin {
        abi_major: PROF_ABI_MAJOR,
        abi_minor: PROF_ABI_MINOR,
        size: size_of::<prof_plugin>() as u32,
        version: version.map_or(null(), |version| lender.text(version)),
        refusal,
        profilers,
        profiler_count,
    }))
}

fn export(profiler: &'static Profiler, lender: &mut Lender) -> Result<*const prof_profiler, Error> {
    let exported =
        Box::leak(Box::new(Exported { profiler, description: Description::of(profiler)? }));
    Ok(Box::leak(Box::new(prof_profiler {
        size: size_of::<prof_profiler>() as u32,
        description: exported.description.lend(lender),
        data: std::ptr::from_ref(exported).cast(),
        create: Some(callbacks::create),
        destroy: Some(callbacks::destroy),
        sources: Some(callbacks::sources),
        init: Some(callbacks::init),
        enabled: Some(callbacks::enabled),
        sample: Some(callbacks::sample),
        lost: Some(callbacks::lost),
        interval: Some(callbacks::interval),
        fork: Some(callbacks::fork),
        deinit: Some(callbacks::deinit),
    })))
}
