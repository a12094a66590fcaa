//! prof's table of functions, behind the traits that `Setup` and `Context` use.
//!
//! Each `unsafe` block here rests on the same facts: the call is in progress, so prof's functions
//! may be used and its pointers are good, and what is lent to a function outlives it.

use std::ptr::null;
use std::sync::Once;

use clap::{ArgMatches, Command};
use prof_abi::raw::*;
use prof_abi::wire::{self, Description, Lender, Wire};
use prof_core::bridge::{self, CallInfo, Maker, Services, SetupServices};
use prof_core::report::{Output, Report};
use prof_core::source::Origin;
use prof_core::stack::{Frames, Stack, StackId};
use prof_core::{
    Batch, Cpu, CpuSet, Device, Error, Filter, Kind, Nanos, Offer, Producer, Profiler, Schema,
    Thread, ThreadId,
};

pub(crate) struct Host<'a> {
    call: &'a prof_call,
    table: &'static prof_host,
}

/// Calls one of prof's functions. Its arguments may use `$lender`.
macro_rules! ask {
    ($host:expr, $function:ident($($argument:expr),*) $(, $lender:ident)?) => {{
        $(let $lender = &mut Lender::default();)?
        #[allow(clippy::macro_metavars_in_unsafe)]
        // SAFETY: see the top of the file.
        unsafe { ($host.table.$function)($host.call $(, $argument)*) }
    }};
}

impl<'a> Host<'a> {
    /// # Safety
    /// The call is in progress for `'a`.
    pub(crate) unsafe fn new(call: &'a prof_call) -> Self {
        // SAFETY: the table lasts for good, and the entry symbol checked its size.
        Self { call, table: unsafe { &*call.host } }
    }

    pub(crate) fn fail(&self, error: &Error) -> i32 {
        ask!(self, fail(lender.text(error.to_string())), lender)
    }

    /// Lets `-e` in this plugin name any profiler that prof has.
    pub(crate) fn learn_profilers(&self) {
        static LEARNED: Once = Once::new();
        LEARNED.call_once(|| {
            let mut count = 0;
            let all = ask!(self, profilers(&mut count));
            // SAFETY: see the top of the file.
            let all: Vec<Description> = unsafe { wire::read_all(all, count) }.unwrap_or_default();
            for description in all.leak().iter() {
                if prof_core::profiler(&description.name).is_none() {
                    let maker = Box::leak(Box::new(Elsewhere(description)));
                    bridge::add_profiler(Box::leak(Box::new(Profiler::new(
                        &description.name,
                        "",
                        maker,
                    ))));
                }
            }
        });
    }

    pub(crate) fn add_source(&self, source: &Producer) {
        let lender = &mut Lender::default();
        let options: Vec<_> = source.options.iter().map(|word| lender.text(word)).collect();
        let name = lender.text(&source.profiler);
        ask!(self, add_source(name, options.as_ptr(), options.len() as u64));
    }

    pub(crate) fn filter(&self, filter: &Filter) {
        ask!(self, filter(&filter.lend(lender)), lender);
    }

    #[inline]
    pub(crate) fn call_info(&self) -> CallInfo {
        // SAFETY: see the top of the file.
        let process = unsafe { self.call.process.as_ref() }.map(|raw| bytemuck::must_cast(*raw));
        CallInfo { now: Nanos(self.call.now), has_run: self.call.has_run != 0, process }
    }

    pub(crate) fn schemas(&self) -> Result<Vec<Schema>, Error> {
        // SAFETY: see the top of the file.
        unsafe { wire::read_all(self.call.schemas, self.call.kind_count) }
    }

    pub(crate) fn wanted(&self) -> Result<Vec<bool>, Error> {
        // SAFETY: see the top of the file.
        let wanted = unsafe { wire::slice(self.call.is_wanted, self.call.kind_count) }?;
        Ok(wanted.iter().map(|byte| *byte != 0).collect())
    }

    #[inline]
    pub(crate) fn emit(&self, batch: Batch) {
        if !batch.events().is_empty() {
            ask!(self, emit(&wire::lend_batch(batch)));
        }
    }

    pub(crate) fn close(&self) {
        ask!(self, close());
    }

    fn own(&self, stack: *mut prof_stack) -> Option<HostStack> {
        (!stack.is_null()).then(|| HostStack { stack, table: self.table })
    }

    /// # Safety
    /// They are the frames that the host gave last.
    unsafe fn read_frames(&mut self, frames: &prof_frames) -> Frames {
        let details = ask!(self, frame_details());
        // SAFETY: the caller's promise. The details are those of the same frames.
        unsafe { wire::with_frame_details(Frames::read(frames).unwrap_or_default(), details) }
    }
}

/// A profiler of prof's, which this plugin can name but not run.
struct Elsewhere(&'static Description);

impl Maker for Elsewhere {
    fn describe(&self, command: Command) -> Command {
        self.0.describe(command)
    }

    fn events(&self) -> Vec<Schema> {
        self.0.events.clone()
    }

    fn create(&self, _: &ArgMatches) -> Result<Box<dyn Device>, clap::Error> {
        Err(clap::Error::raw(clap::error::ErrorKind::InvalidSubcommand, "only prof can run it"))
    }
}

/// A stack that prof holds for us.
struct HostStack {
    stack: *mut prof_stack,
    table: &'static prof_host,
}

// SAFETY: prof.h lets any thread release a stack, and every other use takes a call.
unsafe impl Send for HostStack {}
// SAFETY: as above.
unsafe impl Sync for HostStack {}

impl Drop for HostStack {
    fn drop(&mut self) {
        // SAFETY: we own it, and this is its last use.
        unsafe { (self.table.release_stack)(self.stack) }
    }
}

impl Output for Host<'_> {
    fn report(&mut self, report: Report) {
        let lender = &mut Lender::default();
        match &report {
            Report::Heading(window, process) => {
                ask!(self, heading(window.lend(lender), lender.optional(process.as_ref())));
            }
            Report::Row(row) if row.row_type().is_some() => {
                ask!(self, typed_row(&wire::TypedRow::lend_row(row, lender)));
            }
            Report::ThreadTime(time) => ask!(self, thread_time(time.lend(lender))),
            Report::Row(row) => ask!(self, row(&row.lend(lender))),
            Report::Events(events) => ask!(self, list(&events.lend(lender))),
            Report::Remark(text) => ask!(self, remark(lender.text(text))),
            Report::Note(text) => ask!(self, note(lender.text(text))),
            Report::FlameGraphAhead(path) => ask!(self, plan_flame_graph(lender.text(path))),
            Report::FlameGraph(graph) => ask!(self, flame_graph(&graph.lend(lender))),
            _ => _ = self.fail(&Error::new(format!("only the engine can report {report:?}"))),
        }
    }
}

impl Services for Host<'_> {
    fn thread(&self, id: ThreadId) -> Thread {
        bytemuck::must_cast(ask!(self, thread(bytemuck::must_cast(id))))
    }

    fn note(&self, text: String) {
        ask!(self, note(lender.text(text)), lender);
    }

    fn stack(&self, id: StackId) -> Option<Stack> {
        self.own(ask!(self, keep_stack(bytemuck::must_cast(id)))).map(Stack::new)
    }

    fn share(&mut self, stack: Stack) -> StackId {
        let make = |frames: &Frames| self.own(ask!(self, make_stack(frames.lend(lender)), lender));
        let made = stack.captured::<Frames>().and_then(make);
        let held = stack.captured::<HostStack>().or(made.as_ref());
        held.map_or(StackId::NONE, |held| bytemuck::must_cast(ask!(self, share_stack(held.stack))))
    }

    fn frames(&mut self, stack: &Stack) -> Frames {
        let Some(held) = stack.captured::<HostStack>() else { return Frames::default() };
        let frames = ask!(self, frames(held.stack));
        // SAFETY: see the top of the file.
        unsafe { self.read_frames(&frames) }
    }

    fn blocked_frames(&mut self, thread: ThreadId) -> Frames {
        let frames = ask!(self, blocked_frames(bytemuck::must_cast(thread)));
        // SAFETY: see the top of the file.
        unsafe { self.read_frames(&frames) }
    }
}

/// The host during `init`, with copies of what `Setup` lends out.
pub(crate) struct HostSetup<'a, 'b> {
    host: &'a mut Host<'b>,
    offered: Vec<(prof_offer, Schema)>,
    cpus: Option<CpuSet>,
}

/// # Safety
/// As for [`wire::read_all`].
unsafe fn read_offers(
    offers: *const prof_offer,
    count: u64,
) -> Result<Vec<(prof_offer, Schema)>, Error> {
    // SAFETY: the caller's promise.
    unsafe {
        let read = |offer: &prof_offer| Ok((*offer, Schema::read(&offer.schema)?));
        wire::slice(offers, count)?.iter().map(read).collect()
    }
}

impl<'a, 'b> HostSetup<'a, 'b> {
    pub(crate) fn new(host: &'a mut Host<'b>) -> Result<Self, Error> {
        let mut count = 0;
        let offers = ask!(host, offered(&mut count));
        // SAFETY: see the top of the file.
        let (offered, chosen) = unsafe {
            (read_offers(offers, count)?, wire::slice(host.call.cpus, host.call.cpu_count)?)
        };
        let mut cpus = CpuSet::default();
        chosen.iter().for_each(|cpu| cpus.insert(Cpu(*cpu)));
        Ok(Self { host, offered, cpus: (!chosen.is_empty()).then_some(cpus) })
    }
}

impl Output for HostSetup<'_, '_> {
    fn report(&mut self, report: Report) {
        self.host.report(report);
    }
}

impl SetupServices for HostSetup<'_, '_> {
    fn want(&mut self, kind: Kind, kernel_filter: Option<String>, with_stack: bool) {
        let kind = bytemuck::must_cast(kind);
        ask!(self.host, want(kind, lender.optional_text(kernel_filter), with_stack.into()), lender);
    }

    fn find(&mut self, origin: &Origin) -> Result<Vec<(Kind, Schema)>, Error> {
        let (mut found, mut count) = (null(), 0);
        let why_not = ask!(self.host, find(&origin.lend(lender), &mut found, &mut count), lender);
        // SAFETY: see the top of the file.
        let (why_not, found) =
            unsafe { (wire::optional_text(why_not), read_offers(found, count)?) };
        let found =
            found.into_iter().map(|(offer, schema)| (bytemuck::must_cast(offer.kind), schema));
        why_not.map_or_else(|| Ok(found.collect()), |why| Err(Error::new(why)))
    }

    fn offered(&self) -> Vec<Offer<'_>> {
        let offers = self.offered.iter().map(|(offer, schema)| {
            let kind = bytemuck::must_cast(offer.kind);
            bridge::offer(offer.source as usize, kind, schema, offer.is_default != 0)
        });
        offers.collect()
    }

    fn emits(&mut self, by_default: bool, schema: Schema) -> Result<Kind, Error> {
        match ask!(self.host, emits(&schema.lend(lender), by_default.into()), lender) {
            // prof reports its own reason, which came first.
            PROF_NO_KIND => Err(Error::new(format!("prof refused the event {}", schema.name))),
            kind => Ok(bytemuck::must_cast(kind)),
        }
    }

    fn cpus(&self) -> Option<&CpuSet> {
        self.cpus.as_ref()
    }

    fn whole_system(&self) -> bool {
        self.host.call.whole_system != 0
    }

    fn is_source(&self) -> bool {
        self.host.call.is_source != 0
    }

    fn take_event_limit(&mut self) -> Option<u64> {
        Some(ask!(self.host, take_event_limit())).filter(|limit| *limit > 0)
    }
}
