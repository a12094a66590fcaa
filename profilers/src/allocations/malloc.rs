//! Allocations and frees from probes on a program's `malloc` and its kin.
//!
//! A call's entry has the size and the stack, and its return has the address.

use prof_core::source::Origin;
use prof_core::stack::Stack;
use prof_core::{Batch, Context, Error, Event, Field, Kind, Nanos, PerThread, Setup, sched};
use rustc_hash::FxHashMap;

use super::Step;
use super::sites::Site;

/// The first of each is needed. Those that end in `x` are jemalloc's own.
const ALLOCATORS: [&str; 9] = [
    "malloc(size:u64)",
    "calloc(count:u64,size:u64)",
    "realloc(ptr:x64,size:u64)",
    "aligned_alloc(_,size:u64)",
    "memalign(_,size:u64)",
    "posix_memalign(out:x64,_,size:u64)",
    "valloc(size:u64)",
    "mallocx(size:u64)",
    "rallocx(ptr:x64,size:u64)",
];
const FREES: [&str; 5] = [
    "free(ptr:x64)",
    "free_sized(ptr:x64)",
    "free_aligned_sized(ptr:x64)",
    "dallocx(ptr:x64)",
    "sdallocx(ptr:x64)",
];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Enter,
    Return,
    Free,
}

struct Probe {
    role: Role,
    /// The address, the count, the size and the place for the result, where it has them.
    fields: [Option<Field>; 4],
}

/// One of these functions may call another, and only the outermost counts.
struct Call {
    depth: u32,
    old_address: u64,
    /// Whether it returns a status, and leaves the address in memory, which a return probe cannot find.
    returns_status: bool,
    size: u64,
    stack: Option<Stack>,
}

#[derive(Default)]
pub(super) struct Malloc {
    probes: FxHashMap<Kind, Probe>,
    calls: PerThread<Call>,
    /// A call that begins by then may lose its return.
    blind_until: Nanos,
}

impl Malloc {
    pub(super) fn want(setup: &mut Setup) -> Result<Self, Error> {
        let mut malloc = Self::default();
        for (index, function) in ALLOCATORS.into_iter().enumerate() {
            if malloc.probe(function, Role::Enter, index == 0, setup)? {
                let name = function.split('(').next().unwrap_or_default();
                malloc.probe(&format!("{name}(ptr:x64)"), Role::Return, true, setup)?;
            }
        }
        for (index, function) in FREES.into_iter().enumerate() {
            malloc.probe(function, Role::Free, index == 0, setup)?;
        }
        Ok(malloc)
    }

    /// Returns whether the program has the function.
    fn probe(
        &mut self,
        function: &str,
        role: Role,
        is_needed: bool,
        setup: &mut Setup,
    ) -> Result<bool, Error> {
        let origin = Origin::Uprobe {
            function: function.into(),
            file: "".into(),
            on_return: role == Role::Return,
        };
        let found = match setup.find(&origin) {
            Err(error) if is_needed => {
                return Err(Error::new(format!(
                    "with no events given, prof follows one program's malloc, but cannot here: {error}"
                )));
            }
            found => found.unwrap_or_default(),
        };
        for (kind, schema) in &found {
            setup.want_narrowed(*kind, None, role == Role::Enter);
            let fields = ["ptr", "count", "size", "out"]
                .map(|name| schema.fields.iter().find(|field| field.name == name).cloned());
            self.probes.insert(*kind, Probe { role, fields });
        }
        Ok(!found.is_empty())
    }

    pub(super) fn forget_calls(&mut self, until: Nanos) {
        (self.calls, self.blind_until) = (PerThread::default(), self.blind_until.max(until));
    }

    pub(super) fn see(
        &mut self,
        batch: Batch,
        event: &Event,
        context: &Context,
        steps: &mut Vec<Step>,
    ) {
        if event.kind == sched::LEAVE {
            self.calls.take(event.thread);
        }
        let Some(Probe { role, fields }) =
            self.probes.get(&event.kind).filter(|_| event.time > self.blind_until)
        else {
            return;
        };
        let [address, count, size, out] =
            fields.each_ref().map(|field| Some(field.as_ref()?.number(batch.bytes(event))? as u64));
        let (address, slot) = (address.unwrap_or(0), self.calls.slot(event.thread));
        match (role, slot.as_mut()) {
            (Role::Free, None) => steps.push(Step::Free { address, stack: None }),
            (Role::Enter, None) => {
                let size = size.unwrap_or(0).saturating_mul(count.unwrap_or(1));
                *slot = Some(Call {
                    depth: 1,
                    old_address: address,
                    returns_status: out.is_some(),
                    size,
                    stack: context.stack(event.stack),
                });
                steps.extend((address != 0).then_some(Step::Lend(address)));
            }
            (Role::Enter, Some(call)) => call.depth += 1,
            (Role::Return, Some(call)) => call.depth -= 1,
            (Role::Free, Some(_)) | (Role::Return, None) => {}
        }
        if let Some(Call { size, .. }) = slot.take_if(|call| call.depth == 0 && call.returns_status)
        {
            steps.extend((address as u32 == 0).then_some(Step::Unfollowed { size }));
        }
        if let Some(Call { old_address, size, stack, .. }) = slot.take_if(|call| call.depth == 0) {
            let site = stack.map_or(Site::Unknown, |stack| Site::Captured(stack, None));
            steps.extend((old_address != 0).then_some(Step::Settle {
                address: old_address,
                is_freed: address != 0 || size == 0,
            }));
            steps.extend((address != 0).then_some(Step::Allocate { address, size, site }));
        }
    }
}
