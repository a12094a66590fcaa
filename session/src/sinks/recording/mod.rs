//! Writes a run to a file that every profiler can read: all of it, or as a flight recorder only
//! its last seconds.

mod options;
mod subscriber;
mod triggers;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use prof_core::{Follow, Nanos};
use prof_output::stream;
use prof_sources::internal::{Recorder, RecordingFile, Written};

use crate::{Controller, End, Flow, Run, Session, Sink, Start, stalls};
pub use options::{LongWait, RecordingOptions};
use subscriber::Subscriber;
pub use triggers::DumpHandle;
use triggers::Triggers;

/// A session's recording.
#[derive(Clone)]
pub struct Recording {
    writer: Rc<RefCell<Writer>>,
    /// Absent unless it is a flight recorder.
    dump_handle: Option<DumpHandle>,
}

impl Recording {
    /// Has the session write a recording to `path`, which may be `-` or a pipe.
    pub fn attach(session: &mut Session, path: &Path, options: RecordingOptions) -> Result<Self> {
        ensure!(
            options.dump_after.is_none() && options.triggers.is_empty() || options.last.is_some(),
            "only a flight recorder can write a file after a long wait"
        );
        let file = match stream::duplicate(path)? {
            Some(stream) => RecordingFile::of_stream(stream, path)?,
            None => RecordingFile::create(path, options.overwrite)?,
        };
        let mut kept = options.last;
        let RecordingOptions { triggers, names, follow, .. } = &options;
        if !triggers.is_empty() {
            stalls::insist_on(session, triggers);
            stalls::watch(session, triggers, names.as_ref(), follow.unwrap_or(Follow::States))?;
            kept = kept.map(|last| stalls::time_to_keep(last, triggers));
        }
        let writer = Rc::new(RefCell::new(Writer {
            recorder: Some(Recorder::new(file, kept)?),
            triggers: None,
        }));
        let (last, long_wait) = (options.last, Rc::default());
        let subscriber = Subscriber::new(options, session.input(), Rc::clone(&long_wait));
        session.add_root("record", Box::new(subscriber));
        let dump_handle = last.map(|last| {
            let (writer, handle) = (writer.clone(), DumpHandle::default());
            let triggers = Rc::new(RefCell::new(Triggers::new(last, long_wait, handle.clone())));
            session.add_sink(triggers.clone());
            writer.borrow_mut().triggers = Some(triggers.clone());
            session.add_controller(move |run: &mut Run| {
                triggers.borrow_mut().check(run, |now, why| {
                    Ok(writer.borrow_mut().dump(now)?.map(|written| describe(&written, why)))
                })
            });
            handle
        });
        session.add_controller(writer.clone());
        session.add_sink(writer.clone());
        Ok(Self { writer, dump_handle })
    }

    /// For a flight recorder: a handle with which any thread can have its window written.
    pub fn dump_handle(&self) -> Option<DumpHandle> {
        self.dump_handle.clone()
    }

    /// Writes a flight recorder's window to a new file, for a controller with triggers of its own.
    pub fn dump(&self, run: &Run) -> Result<Option<Written>> {
        ensure!(self.dump_handle.is_some(), "only a flight recorder can be dumped");
        self.writer.borrow_mut().dump(run.now)
    }
}

/// Asks for the scheduler's events, or the sums of short stays, for a recorder of the caller's own.
pub(crate) fn subscribe(session: &mut Session) {
    let mut subscriber = Subscriber::new(RecordingOptions::default(), None, Rc::default());
    subscriber.takes_sums = true;
    session.add_root("record", Box::new(subscriber));
}

fn describe(written: &Written, why: &str) -> String {
    let seconds = (written.covers.end - written.covers.start).0 as f64 / 1e9;
    let shortened = if written.is_shortened { "; 256 MB held no more" } else { "" };
    format!(
        "wrote {:?}{why}: {} events of {seconds:.3} s in {} bytes{shortened}",
        written.path, written.records, written.bytes
    )
}

struct Writer {
    /// It loses this when the recording's reader has gone.
    recorder: Option<Recorder>,
    triggers: Option<Rc<RefCell<Triggers>>>,
}

impl Writer {
    /// Returns nothing if the reader has gone, which is no error.
    fn attempt<T>(&mut self, write: impl FnOnce(&Recorder) -> Result<T>) -> Result<Option<T>> {
        match self.recorder.as_ref().map(write).transpose() {
            Err(error) if error.downcast_ref().is_some_and(stream::is_closed) => {
                self.recorder = None;
                Ok(None)
            }
            outcome => outcome,
        }
    }

    fn dump(&mut self, now: Nanos) -> Result<Option<Written>> {
        self.attempt(|recorder| recorder.dump(now))
    }
}

impl Sink for Writer {
    fn start(&mut self, start: &mut Start) -> Result<()> {
        let observer = self.attempt(|recorder| {
            recorder.begin(start.header, start.plan, &start.needs, start.time)
        })?;
        observer.into_iter().for_each(|observer| start.observe_records(observer));
        Ok(())
    }

    fn flush(&mut self) -> Result<Flow> {
        Ok(if self.recorder.is_some() { Flow::Open } else { Flow::Closed })
    }

    fn finish(&mut self, end: &mut End) -> Result<()> {
        if !end.has_failed
            && let Some(written) = self.dump(end.time)?
        {
            let why = self.triggers.as_ref().and_then(|it| it.borrow_mut().last_reason());
            end.note(describe(&written, &why.unwrap_or_default()));
        }
        Ok(())
    }
}

impl Controller for Writer {
    fn after_round(&mut self, run: &mut Run) -> Result<()> {
        if self.attempt(|recorder| recorder.reach(run.now))? == Some(true) {
            run.request_census();
        }
        Ok(())
    }
}
