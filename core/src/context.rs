//! What a running device may ask of whoever drives it.

use crate::bridge::{Emitted, Services};
use crate::event::Span;
use crate::report::Report;
use crate::stack::{Frame, Frames, Stack, StackId};
use crate::{Cpu, Event, Kind, Nanos, Payload, Schema, Thread, ThreadId};

/// What a running device may do.
pub struct Context<'a> {
    pub(crate) now: Nanos,
    pub(crate) has_run: bool,
    pub(crate) process: Option<Thread>,
    pub(crate) schemas: &'a [Schema],
    pub(crate) emitted: &'a mut Emitted,
    pub(crate) services: &'a mut dyn Services,
    pub(crate) close_requested: bool,
}

impl Context<'_> {
    /// The watermark: no later batch holds an earlier event.
    pub fn now(&self) -> Nanos {
        self.now
    }

    /// Whether the device was ever enabled. `deinit` comes even if the run failed to start.
    pub fn has_run(&self) -> bool {
        self.has_run
    }

    /// In `interval`, whether a later window can take what is unfinished. A plugin is told no.
    #[doc(hidden)]
    pub fn may_have_more_windows(&self) -> bool {
        self.services.may_have_more_windows()
    }

    /// For a clone, its process's main thread under its latest name.
    pub fn process(&self) -> Option<Thread> {
        self.process
    }

    /// A thread's ids and name as of the events being shown.
    pub fn thread(&self, id: ThreadId) -> Thread {
        self.services.thread(id)
    }

    /// The name and fields of a kind of event.
    pub fn schema(&self, kind: Kind) -> Option<&Schema> {
        self.schemas.get(kind.index())
    }

    /// The stack that a field of an event being shown refers to, if any.
    pub fn stack(&self, id: StackId) -> Option<Stack> {
        if id == StackId::NONE { None } else { self.services.stack(id) }
    }

    /// A field that refers to `stack`, for an event about to be emitted.
    pub fn share(&mut self, stack: Option<Stack>) -> StackId {
        stack.map_or(StackId::NONE, |stack| self.services.share(stack))
    }

    /// Unwinds and names a stack. This is slow.
    pub fn frames(&mut self, stack: &Stack) -> Frames {
        stack.captured::<Frames>().cloned().unwrap_or_else(|| self.services.frames(stack))
    }

    /// Where a blocked thread is at this very moment, which is a little after [`now`](Self::now).
    /// This is slow. It is empty for a file, for a thread that is running, and without privilege.
    pub fn blocked_frames(&mut self, thread: ThreadId) -> Frames {
        self.services.blocked_frames(thread)
    }

    /// A JIT may write its names late, even as it exits. Until then each of its addresses is a
    /// different `[unknown]`. This gives such a frame its name, or makes it like all the others.
    #[doc(hidden)]
    pub fn named_late(&mut self, frame: &Frame) -> Frame {
        if frame.unnamed_address().is_none() {
            return frame.clone();
        }
        self.services.name_late(frame).unwrap_or_else(|| Frame::marker(frame.name.clone()))
    }

    /// The function of the running kernel that has this address. A note says once if no address can be named.
    #[doc(hidden)]
    pub fn kernel_symbol(&self, address: u64) -> Option<String> {
        self.services.kernel_symbol(address)
    }

    /// Whether any device consumes this kind.
    #[inline]
    pub fn is_wanted(&self, kind: Kind) -> bool {
        self.emitted.wanted.get(kind.index()) == Some(&true)
    }

    /// Sends an event to this device's consumers. `time` is that of an event in the batch being
    /// shown, or [`now`](Self::now).
    #[inline]
    pub fn emit(
        &mut self,
        kind: Kind,
        time: Nanos,
        thread: ThreadId,
        cpu: Cpu,
        fields: &impl Payload,
    ) {
        self.emit_bytes(kind, time, thread, cpu, bytemuck::bytes_of(fields));
    }

    /// The same for fields whose length varies.
    #[inline]
    pub fn emit_bytes(
        &mut self,
        kind: Kind,
        time: Nanos,
        thread: ThreadId,
        cpu: Cpu,
        fields: &[u8],
    ) {
        self.emit_like(&Event::new(time, thread, kind, cpu, Span::default()), kind, fields);
    }

    /// Sends an event with the time, thread, CPU and stack of `like`.
    #[inline(always)]
    pub fn emit_like(&mut self, like: &Event, kind: Kind, fields: &[u8]) {
        if self.is_wanted(kind) {
            let payload = Span::append_bytes(&mut self.emitted.bytes, fields);
            self.emitted.events.push(Event { kind, payload, ..*like });
        }
    }

    /// Adds to the run's output.
    pub fn report(&mut self, report: Report) {
        self.services.report(report);
    }

    /// Adds many reports that have no time. Each is made only when its turn comes, whereas those
    /// that `sample` gives to [`report`](Self::report) are all in memory at once.
    #[doc(hidden)]
    pub fn report_untimed(&mut self, reports: impl Iterator<Item = Report> + 'static) {
        self.services.report_untimed(Box::new(reports));
    }

    /// Asks to be closed once this call returns: a last `interval`, then `deinit`.
    pub fn close(&mut self) {
        self.close_requested = true;
    }
}
