//! The reader's thread, which is started ahead of its work so that the kernel's filters can name it.

use std::thread::JoinHandle;

use anyhow::{Context, Result};
use crossbeam_channel::{Sender, bounded};
use prof_core::Tid;

type Work = Box<dyn FnOnce() + Send>;

/// The thread ends if this is dropped without work.
pub(crate) struct ReaderThread {
    pub(crate) tid: Tid,
    work: Sender<Work>,
    handle: JoinHandle<()>,
}

pub(crate) fn current_tid() -> Tid {
    Tid(rustix::thread::gettid().as_raw_pid().cast_unsigned())
}

impl ReaderThread {
    pub(crate) fn start() -> Result<Self> {
        let ((tell_tid, tid), (work, given)) = (bounded(1), bounded::<Work>(1));
        let handle = std::thread::Builder::new().name("prof-reader".into()).spawn(move || {
            if tell_tid.send(current_tid()).is_ok()
                && let Ok(work) = given.recv()
            {
                work();
            }
        });
        let handle = handle.context("cannot start a thread")?;
        Ok(Self { tid: tid.recv()?, work, handle })
    }

    pub(crate) fn run(self, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
        // The thread waits for this, and the channel has room.
        let _ = self.work.send(Box::new(work));
        self.handle
    }
}
