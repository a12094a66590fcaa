//! `kmemleak` and `kmemprof`, and what they share: matching each free with its allocation.
//!
//! The events are either [`pairs`] that the user chose, or probes on a program's [`malloc`].

mod kmemleak;
mod kmemprof;
mod malloc;
mod pairs;
mod sites;

use std::collections::VecDeque;

use prof_core::identity::{Identities, Serial};
use prof_core::report::Report;
use prof_core::select::EventList;
use prof_core::source::Origin;
use prof_core::stack::Stack;
use prof_core::{
    Batch, Comm, Context, CpuSet, Error, Event, FieldType, Gap, GapCause, Kind, Nanos, Schema,
    Setup, sched,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use malloc::Malloc;
use pairs::Pairs;
use sites::{Site, SiteId, Sites};

/// Each takes about a hundred bytes.
const MAX_LIVE: usize = 2_000_000;
/// Most allocations are soon freed, so a stack need not be named until this many later ones have come.
const MAX_UNNAMED: usize = 1_024;

/// An allocation that has been freed.
fn lifetime_schema(profiler: &str) -> Schema {
    let fields = [
        ("ptr", 0, FieldType::ADDRESS),
        ("size", 8, FieldType::U64),
        ("start", 16, FieldType::U64),
        ("duration", 24, FieldType::U64),
    ];
    Schema::new(&format!("{profiler}:lifetime"), &fields)
}

/// Whose address space an address is in. The default is the kernel's.
type Space = Serial;

/// What an event says.
enum Step {
    Allocate {
        address: u64,
        size: u64,
        site: Site,
    },
    Free {
        address: u64,
        stack: Option<Stack>,
    },
    /// An allocation whose address is not known.
    Unfollowed {
        size: u64,
    },
    /// `realloc` has been called. Another thread may get the address before it returns.
    Lend(u64),
    /// It has returned, and has either freed the memory or failed.
    Settle {
        address: u64,
        is_freed: bool,
    },
}

struct Allocation {
    size: u64,
    time: Nanos,
    site: Site,
    comm: Comm,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Amount {
    bytes: u64,
    allocations: u64,
}

impl Amount {
    fn add(&mut self, bytes: u64) {
        *self = Self { bytes: self.bytes.saturating_add(bytes), allocations: self.allocations + 1 };
    }
}

enum Events {
    Pairs(Pairs),
    Malloc(Malloc),
}

/// Is told of each allocation and free, with its size and where it was made.
type Observer<'a> = &'a mut dyn FnMut(Change, u64, SiteId);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Change {
    Allocated,
    Freed,
}

#[derive(Default)]
struct Heap {
    events: Option<Events>,
    exec: Option<Kind>,
    emits: Option<Kind>,
    cpus: Option<CpuSet>,
    identities: Identities,
    live: FxHashMap<Space, FxHashMap<u64, Allocation>>,
    lent: FxHashMap<(Serial, u64), Allocation>,
    unnamed: VecDeque<(Space, u64)>,
    sites: Sites,
    blind_until: Nanos,
    live_count: usize,
    allocated: Amount,
    freed: Amount,
    /// Those whose free may have been lost, or that there was no room for.
    unknown: Amount,
    was_full: bool,
}

impl Heap {
    /// With no lists it follows `malloc`. Otherwise the last list frees, and the others allocate.
    fn new(
        profiler: &str,
        lists: &[EventList],
        key: Option<&str>,
        with_stacks: bool,
        setup: &mut Setup,
    ) -> Result<Self, Error> {
        let events = match lists {
            [] => Events::Malloc(Malloc::want(setup)?),
            _ => Events::Pairs(Pairs::want(lists, key, with_stacks, setup)?),
        };
        let is_of_programs = !matches!(&events, Events::Pairs(pairs) if pairs.are_kernels);
        let exec =
            Origin::Tracepoint { system: "sched".into(), event: "sched_process_exec".into() };
        let exec = is_of_programs.then(|| Some(setup.find(&exec).ok()?.first()?.0)).flatten();
        exec.into_iter().chain([sched::ENTER, sched::LEAVE]).for_each(|kind| setup.want(kind));
        let emits =
            setup.is_producer().then(|| setup.emits(lifetime_schema(profiler))).transpose()?;
        Ok(Self {
            events: Some(events),
            exec,
            emits,
            cpus: setup.cpus().cloned(),
            ..Self::default()
        })
    }

    fn has_sizes(&self) -> bool {
        !matches!(&self.events, Some(Events::Pairs(pairs)) if !pairs.has_sizes())
    }

    /// With an observer, every stack is named at once.
    fn sample(&mut self, batch: Batch, context: &mut Context, mut observer: Option<Observer>) {
        let mut steps = Vec::new();
        for event in batch.events() {
            self.identities.see(batch, event);
            let mut space = self.identities.of(event.thread, context).process_serial;
            match &mut self.events {
                Some(Events::Pairs(pairs)) => {
                    pairs.see(batch, event, context, &mut steps);
                    space = if pairs.are_kernels { Space::default() } else { space };
                }
                Some(Events::Malloc(malloc)) => malloc.see(batch, event, context, &mut steps),
                None => {}
            }
            if Some(event.kind) == self.exec {
                for allocation in self.live.remove(&space).unwrap_or_default().into_values() {
                    self.live_count -= 1;
                    self.freed.add(allocation.size);
                }
            }
            for step in steps.drain(..) {
                self.take(step, space, event, context, &mut observer);
            }
        }
    }

    fn take(
        &mut self,
        step: Step,
        space: Space,
        event: &Event,
        context: &mut Context,
        observer: &mut Option<Observer>,
    ) {
        let thread = self.identities.of(event.thread, context);
        let (address, freed, stack) = match step {
            Step::Allocate { .. }
                if self.cpus.as_ref().is_some_and(|cpus| !cpus.contains(event.cpu)) =>
            {
                return;
            }
            Step::Allocate { address, size, mut site } => {
                self.allocated.add(size);
                if let Some(observer) = observer {
                    observer(Change::Allocated, size, self.sites.name(&mut site, context));
                }
                return self.insert(
                    space,
                    address,
                    Allocation { size, time: event.time, site, comm: thread.comm },
                    context,
                );
            }
            Step::Unfollowed { size } => {
                self.allocated.add(size);
                return self.unknown.add(size);
            }
            Step::Lend(address) => {
                let lent = self.remove(space, address);
                return self.lent.extend(lent.map(|lent| ((thread.serial, address), lent)));
            }
            Step::Settle { address, is_freed } => match self.lent.remove(&(thread.serial, address))
            {
                Some(kept) if !is_freed => return self.insert(space, address, kept, context),
                freed => (address, freed, None),
            },
            Step::Free { address, stack } => (address, self.remove(space, address), stack),
        };
        let Some(Allocation { size, time, .. }) = freed else { return };
        self.freed.add(size);
        if let Some((observer, stack)) = observer.as_mut().zip(stack) {
            observer(
                Change::Freed,
                size,
                self.sites.name(&mut Site::Captured(stack, None), context),
            );
        }
        if let Some(kind) = self.emits {
            context.emit_like(
                event,
                kind,
                bytemuck::bytes_of(&[address, size, time.0, (event.time - time).0]),
            );
        }
    }

    fn remove(&mut self, space: Space, address: u64) -> Option<Allocation> {
        self.live.get_mut(&space)?.remove(&address).inspect(|_| self.live_count -= 1)
    }

    fn insert(
        &mut self,
        space: Space,
        address: u64,
        allocation: Allocation,
        context: &mut Context,
    ) {
        // Whatever had this address has been freed, if not by an event that was chosen.
        self.remove(space, address).inspect(|earlier| self.freed.add(earlier.size));
        let is_full = self.live_count >= MAX_LIVE;
        if is_full && !std::mem::replace(&mut self.was_full, true) {
            context.report(Report::Note(format!("prof follows at most {MAX_LIVE} allocations at once, and counts the rest as unknown")));
        }
        if is_full || allocation.time <= self.blind_until {
            return self.unknown.add(allocation.size);
        }
        self.unnamed
            .extend(matches!(allocation.site, Site::Captured(..)).then_some((space, address)));
        self.live.entry(space).or_default().insert(address, allocation);
        self.live_count += 1;
        let oldest = (self.unnamed.len() > MAX_UNNAMED).then(|| self.unnamed.pop_front()).flatten();
        if let Some(allocation) =
            oldest.and_then(|(space, address)| self.live.get_mut(&space)?.get_mut(&address))
        {
            self.sites.name(&mut allocation.site, context);
        }
    }

    /// Any of the live allocations may have been freed in a gap.
    fn lost(&mut self, gap: &Gap) {
        if gap.cause != GapCause::Traced && !gap.cause.hides_threads() {
            return;
        }
        self.blind_until = self.blind_until.max(gap.end);
        let live = self.live.drain().flat_map(|(_, own)| own.into_values());
        live.chain(self.lent.drain().map(|(_, lent)| lent))
            .for_each(|one| self.unknown.add(one.size));
        self.live_count = 0;
        if let Some(Events::Malloc(malloc)) = &mut self.events {
            malloc.forget_calls(gap.end);
        }
    }

    /// Shows each live allocation to `visit`, with its site.
    fn visit_live(&mut self, context: &mut Context, mut visit: impl FnMut(&Allocation, SiteId)) {
        for allocation in self.live.values_mut().flat_map(FxHashMap::values_mut) {
            let site = self.sites.name(&mut allocation.site, context);
            visit(allocation, site);
        }
    }

    fn finish(&self, context: &mut Context) {
        if context.has_run() && self.emits.is_none() && self.allocated.allocations == 0 {
            context.report(Report::Note(
                "no thread in scope allocated anything through these events".into(),
            ));
        }
    }
}
