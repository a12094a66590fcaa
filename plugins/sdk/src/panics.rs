//! Turns a panic in a callback into an error.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use prof_core::Error;

thread_local! {
    static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
    static LATEST: Cell<Option<String>> = const { Cell::new(None) };
}

/// Keeps the message of a panic that will be caught, rather than print it. A plugin has its own
/// copy of the standard library, so prof's panics are left alone.
pub(crate) fn listen() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map_or(String::new(), |place| format!(" at {place}"));
        let message = panic.payload_as_str().unwrap_or("no message");
        LATEST.set(Some(format!("it panicked{place}: {message}")));
        if !IS_CAUGHT.get() || std::env::var_os("RUST_BACKTRACE").is_some_and(|wish| wish != "0") {
            print(panic);
        }
    }));
}

#[inline]
pub(crate) fn contained<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let was_caught = IS_CAUGHT.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CAUGHT.set(was_caught);
    outcome.unwrap_or_else(|payload| {
        // Dropping it could panic again.
        std::mem::forget(payload);
        Err(Error::new(LATEST.take().unwrap_or("it panicked".into())))
    })
}
