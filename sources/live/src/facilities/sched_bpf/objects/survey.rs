//! Looks at the threads that stay blocked, since no wakeup will say what they wait on.
//!
//! What it finds travels as events, so a recording has the stacks and owners of a deadlock too.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use prof_core::object::{ObjectKind, Role, WaitObject};
use prof_core::source::{Record, RecordData, TaskKey};
use prof_core::stack::{Moment, StackNeeds};
use prof_core::{Cpu, Nanos, Pid, Tid};
use prof_kernel::host;
use prof_kernel::peek::{PATIENCE, Part, Peek, Peeker};
use prof_symbols::{Capture, Registers, StackCopy, UserStack};
use rustc_hash::FxHashMap;

use super::super::shared::Waiter;
use super::owners::Owners;
use super::{Describer, SURVEY, futex};
use crate::bpf::Ebpf;
use crate::feed::{EventWriter, SHARED_BUFFER, Sink};

const PERIOD: Nanos = Nanos::millis(250);
/// The end of a window brings one forward, unless the latest was this recent.
const MIN_PERIOD: Nanos = Nanos::millis(20);
/// Surveys take at most one part in this many of the reader's time.
const SHARE: u64 = 50;
/// Each takes a read of /proc, and time to unwind.
const MAX_STACKS: usize = 256;
const USER_BYTES: usize = 64 << 10;
const LOCK_BYTES: usize = size_of::<[u32; futex::WORDS]>();
/// A wait is described again after this long, for those who read only a part of a recording.
const REPEAT_LOCKS: Nanos = Nanos::seconds(1);
const REPEAT_OTHERS: Nanos = Nanos::seconds(10);

pub(super) struct Survey {
    stacks: Option<StackNeeds>,
    next: Nanos,
    latest: Nanos,
    /// No event has yet been passed on that is stamped after this.
    previous_drain: Nanos,
    /// For each thread, its count of switches and the time when its stack was last taken.
    described: FxHashMap<TaskKey, (u64, Nanos)>,
    peeker: Peeker,
}

/// A wait that is to be described.
struct Look<'a> {
    waiter: &'a Waiter,
    fields: WaitObject,
    wants_stack: bool,
    /// What was last read for it: first its lock, and then its stack.
    memory: Vec<u8>,
}

impl Survey {
    pub(super) fn new(stacks: Option<StackNeeds>) -> Self {
        let (next, latest, described, peeker) = Default::default();
        Self { stacks, next, latest, previous_drain: Nanos::NEVER, described, peeker }
    }

    /// Its events are stamped as early as they can be, so that they fall in a window that has
    /// just ended.
    pub(super) fn run_if_due(
        &mut self,
        ebpf: &Ebpf,
        describer: &mut Describer,
        writer: &mut EventWriter,
        sink: &mut Sink,
    ) -> Result<()> {
        let (now, mut stamp) =
            (sink.started, std::mem::replace(&mut self.previous_drain, sink.started));
        let is_due = now >= self.next || sink.is_boundary && now >= self.latest + MIN_PERIOD;
        if !is_due || stamp == Nanos::NEVER || !host::proc_is_ours() {
            return Ok(());
        }
        let waiters: Vec<Waiter> =
            ebpf.iterate(SURVEY).context("cannot look at blocked threads")?;
        let mut looks = self.choose(&waiters, describer, now);
        let mut owners = Owners::default();
        let mut was_refused = self.read(&mut looks, |look, _| {
            (look.fields.kind == ObjectKind::Futex).then_some((look.waiter.object.id, LOCK_BYTES))
        });
        // Locks have room of their own, lest idle threads take it all.
        let mut rooms = [MAX_STACKS; 2];
        for Look { waiter, fields, wants_stack, memory } in &mut looks {
            owners.fill_in(&waiter.object, memory, fields);
            fields.is_open = true;
            let room = &mut rooms[usize::from(fields.role == Role::Held)];
            *wants_stack &= *room > 0;
            *room -= usize::from(*wants_stack);
        }
        let wants_user = self.stacks.is_some_and(|needs| needs.user);
        was_refused |= self.read(&mut looks, |look, registers| {
            (look.wants_stack && wants_user).then_some((registers.sp(), USER_BYTES))
        });
        for Look { waiter, fields, wants_stack, memory } in looks {
            stamp = stamp.max(Nanos(waiter.object.time) + Nanos::micros(10)) + Nanos(1);
            sink.captures.extend(wants_stack.then(|| capture(waiter, stamp, &memory)));
            describer.write(&waiter.object, fields, (stamp, Cpu(0)), writer);
        }
        if was_refused {
            let note = "prof may not read the memory of blocked threads, so those that stay blocked \
                        have no user stack and their locks no owner; that needs CAP_SYS_PTRACE";
            let note = RecordData::Note(Box::new(note.into()));
            sink.round.push(SHARED_BUFFER, Record::new(now, Cpu(0), note));
        }
        let given_up = self.peeker.take_notes(now);
        let took = host::now() - now;
        let work = took - Nanos(PATIENCE.0 * given_up.len() as u64);
        sink.round.buffer(SHARED_BUFFER).extend(given_up);
        (self.latest, self.next) = (now + took, now + PERIOD.max(Nanos(work.0 * SHARE)));
        Ok(())
    }

    /// The waits to describe, oldest first. They count as described from now on.
    fn choose<'a>(
        &mut self,
        waiters: &'a [Waiter],
        describer: &Describer,
        now: Nanos,
    ) -> Vec<Look<'a>> {
        let (mut looks, before) = (Vec::new(), std::mem::take(&mut self.described));
        for waiter in waiters {
            let (fields, key) = (describer.fields(&waiter.object), TaskKey(waiter.object.key));
            let known = before.get(&key).filter(|(switches, _)| *switches == waiter.switches);
            let may_have_owner = matches!(fields.role, Role::Held)
                || fields.kind == ObjectKind::Futex && fields.value != 0;
            let repeat = if may_have_owner { REPEAT_LOCKS } else { REPEAT_OTHERS };
            let current = known.filter(|(_, at)| now < *at + repeat);
            self.described.insert(key, current.copied().unwrap_or((waiter.switches, now)));
            // A lock can change hands while its waiter sleeps on.
            if current.is_none() || may_have_owner {
                let wants_stack = self.stacks.is_some() && current.is_none();
                looks.push(Look { waiter, fields, wants_stack, memory: Vec::new() });
            }
        }
        looks.sort_by_key(|look| look.waiter.object.time);
        looks
    }

    /// Gives each look the memory at the address that `place` chooses, up to its length. Returns
    /// whether prof was refused.
    fn read(
        &mut self,
        looks: &mut [Look],
        place: impl Fn(&Look, Registers) -> Option<(u64, usize)>,
    ) -> bool {
        let peek_for = |look: &Look| {
            // There are none for a thread whose memory prof is not to read.
            let registers = Registers::from_pt_regs(&look.waiter.registers)?;
            let ((address, length), object) = (place(look, registers)?, &look.waiter.object);
            let part = Part::Memory { address, length };
            Some(Peek { pid: Pid(object.pid), tid: Tid(object.tid), part })
        };
        looks.iter_mut().for_each(|look| look.memory.clear());
        let (peeks, looks): (Vec<_>, Vec<_>) =
            looks.iter_mut().filter_map(|look| Some((peek_for(look)?, look))).unzip();
        let mut was_refused = false;
        for (look, found) in looks.into_iter().zip(self.peeker.read_all(&peeks)) {
            match found.map_err(|error| error.kind()) {
                Ok(memory) => look.memory = memory,
                // The next survey tries again.
                Err(ErrorKind::WouldBlock) => {
                    self.described.remove(&TaskKey(look.waiter.object.key));
                }
                Err(kind) => was_refused |= kind == ErrorKind::PermissionDenied,
            }
        }
        was_refused
    }
}

fn capture(waiter: &Waiter, time: Nanos, stack: &[u8]) -> Capture {
    let object = &waiter.object;
    let user =
        Registers::from_pt_regs(&waiter.registers).filter(|_| !stack.is_empty()).map(|registers| {
            let memory = StackCopy::whole(registers.sp(), stack);
            UserStack {
                is_parked: true,
                ..UserStack::new(Pid(object.pid), Tid(object.tid), registers, memory)
            }
        });
    Capture {
        time,
        cpu: Cpu(0),
        subject: TaskKey(object.key),
        moment: Moment::Traced,
        in_interrupt: false,
        period: 0,
        kernel: waiter.kernel.iter().copied().take_while(|address| *address != 0).collect(),
        user,
    }
}
