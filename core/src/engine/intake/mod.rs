//! Turns ordered records into events: finds each record's threads, and who is on each CPU.
//!
//! The hard case is `exec` from a thread other than the main one. The kernel has the two swap ids
//! some time before it announces the `exec`, and either may be switched in between. Knowing who is
//! on each CPU shows the swap when it first matters; the same knowledge shows losses that nobody
//! reported.

mod follow;
mod identity;
mod sums;

use rustc_hash::FxHashSet;

use super::counters::Counters;
use super::devices::Devices;
use super::keys::Handle;
use crate::counting::Counted;
use crate::cpus::grown_to;
use crate::identity::{NumberedHandover, NumberedWaker, Serial};
use crate::report::{Output, Report};
use crate::sched::{self, Handover, Left, Occupant, OccupantKind, Sample, Waker, WakerKind};
use crate::source::{Coverage, Membership, Record, RecordData, TaskKey, TracedEvents};
use crate::stack::{Moment, Stack, StackId};
use crate::summing::Sum;
use crate::{Cpu, Gap, GapCause, Kind, Nanos, State, Thread, ThreadId, Tid};

pub(super) struct Intake<O> {
    pub(super) devices: Devices<O>,
    pub(super) counters: Counters,
    pub(super) coverage: Coverage,
    pub(super) had_members: bool,
    /// Whether there are threads in scope whose state no event will tell while they stay blocked.
    pub(super) wants_census: bool,
    /// From a pause until the end of the census after it, the scope is empty for no thread's sake.
    pub(super) is_paused: bool,
    /// What a thread of unknown descent gets.
    stranger: Membership,
    cpus: Vec<OnCpu>,
    /// Until then, a gap on some CPU explains any break in the chain of switches.
    blind_until: Nanos,
    /// For traced events in the idle task, and in threads that the table lacks.
    stand_ins: Option<[ThreadId; 2]>,
    /// For totals, which belong to the whole scope.
    totals_thread: Option<ThreadId>,
    /// By CPU: the stack of the traced event that comes next, and its time.
    traced_stacks: Vec<Option<(Nanos, Stack)>>,
    /// The source's notes that have been passed on.
    notes: FxHashSet<String>,
    has_had_sums: bool,
}

/// The thread that a CPU last switched to.
#[derive(Clone, Copy, Default)]
struct OnCpu {
    key: Option<TaskKey>,
    /// Only for a thread in scope: a source may leave out the switches of others.
    id: Option<ThreadId>,
    since: Nanos,
}

impl<O: Output> Intake<O> {
    pub(super) fn new(devices: Devices<O>, whole_system: bool) -> Self {
        Self {
            devices,
            counters: Counters::default(),
            coverage: Coverage::Partial,
            had_members: false,
            wants_census: false,
            is_paused: false,
            stranger: if whole_system { Membership::Family } else { Membership::Outside },
            cpus: Vec::new(),
            blind_until: Nanos(0),
            stand_ins: None,
            totals_thread: None,
            traced_stacks: Vec::new(),
            notes: FxHashSet::default(),
            has_had_sums: false,
        }
    }

    pub(super) fn adopt_stand_ins(&mut self) {
        let ids =
            [&b"swapper"[..], b"[unknown]"].map(|name| self.devices.threads.add_stand_in(name));
        for node in &mut self.devices.nodes {
            ids.iter().for_each(|id| node.adopt_stand_in(*id));
        }
        self.stand_ins = Some(ids);
    }

    fn totals_thread(&mut self) -> ThreadId {
        *self.totals_thread.get_or_insert_with(|| {
            let id = self.devices.threads.add_stand_in(b"[total]");
            self.devices.nodes.iter_mut().for_each(|node| node.adopt_stand_in(id));
            id
        })
    }

    /// Returns false for a switch, wakeup or traced event that no device took.
    #[inline(always)]
    pub(super) fn apply(&mut self, record: &Record) -> bool {
        let cpu = record.cpu;
        let taken = match record.what {
            RecordData::Switch { prev, state, reason, next } => {
                (self.devices.is_wanted(sched::HANDOVER)
                    && self.hand_over(cpu, prev, Left { state, reason }, next))
                    | self.switch(cpu, prev, Left { state, reason }, next)
            }
            RecordData::Wakeup(key) => self
                .devices
                .threads
                .handle(key)
                .is_some_and(|woken| self.devices.offer(sched::WAKEUP, woken, cpu)),
            RecordData::Waking { target, kind, current } => {
                self.devices.is_wanted(sched::WAKING) && self.waking(cpu, target, kind, current)
            }
            RecordData::Traced(kind, index, ref shared) => {
                self.traced(cpu, kind, index as usize, shared)
            }
            RecordData::Summed { key, length, count, state, reason } => {
                self.summed(cpu, key, Sum::new(Left { state, reason }, length, count))
            }
            _ => {
                self.apply_rare(record);
                return true;
            }
        };
        self.counters.events += u64::from(taken);
        taken
    }

    /// Deals with a record from before the time already reached. A change to the thread table
    /// still holds; anything else can only be a gap.
    pub(super) fn apply_late(&mut self, record: &Record) {
        match record.what {
            RecordData::Switch { .. } | RecordData::Wakeup(_) | RecordData::Waking { .. } => {
                self.late(record, GapCause::Late);
                if let RecordData::Switch { prev, state: State::Dead, .. } = record.what {
                    self.retire_all(self.find(prev), record.cpu);
                }
            }
            RecordData::Summed { .. } | RecordData::SummedSwitches(_) => {
                self.late(record, GapCause::Late)
            }
            RecordData::Traced(..) => self.late(record, GapCause::Traced),
            RecordData::Stack(..) => self.late(record, GapCause::Stacks),
            _ => self.apply_rare(record),
        }
    }

    fn late(&mut self, record: &Record, cause: GapCause) {
        self.counters.late += 1;
        let (start, end) = (record.time, self.devices.now);
        self.gap(&Gap { cpu: Some(record.cpu), events: 1, start, end, cause });
    }

    #[inline(never)]
    fn apply_rare(&mut self, record: &Record) {
        let cpu = record.cpu;
        match &record.what {
            RecordData::Born(child, parent) => self.born(cpu, child, *parent),
            RecordData::Met(sighting) => self.met(cpu, sighting),
            RecordData::Renamed { key, comm, by_other } => {
                self.renamed(cpu, *key, **comm, *by_other)
            }
            RecordData::Exec { old, new } => self.exec(cpu, *old, *new),
            RecordData::Rekeyed { old, new } => {
                if let Some(id) = self.find(*old).filter(|_| old != new) {
                    self.retire_all(self.find(*new), cpu);
                    self.devices.threads.rekey(id, *new);
                }
            }
            RecordData::Moved { key, whole_process, inside } => {
                self.moved(cpu, *key, *whole_process, *inside)
            }
            RecordData::Stack(key, moment, stack) => self.stack(cpu, *key, *moment, stack),
            RecordData::Listed(entry) => self.listed(cpu, entry),
            RecordData::CensusEnd(start) => {
                let missed = self.devices.threads.select(|entry| entry.sighted < *start);
                self.retire_all(missed, cpu);
                self.is_paused = false;
            }
            RecordData::Gap(gap) => self.gap(gap),
            RecordData::Throttled(key, cgroup) => {
                self.offer_bytes(sched::THROTTLED, *key, cpu, cgroup.as_bytes())
            }
            RecordData::Unthrottled(key, since) => {
                self.offer_bytes(sched::UNTHROTTLED, *key, cpu, bytemuck::bytes_of(since))
            }
            RecordData::Followed(key) => self.followed(cpu, *key),
            RecordData::Counted(key, counted) => self.counted(cpu, *key, counted),
            RecordData::SummedSwitches(next) => self.summed_switches(cpu, *next),
            RecordData::Pace(pace) => self.devices.offer_to_originals(sched::PACE, cpu, pace),
            RecordData::Note(text) => self.note(text),
            RecordData::Switch { .. }
            | RecordData::Summed { .. }
            | RecordData::Wakeup(_)
            | RecordData::Waking { .. }
            | RecordData::Traced(..) => {}
        }
    }

    fn note(&mut self, text: &str) {
        if self.notes.insert(text.into()) {
            self.devices.output.report(Report::Note(text.into()));
        }
    }

    #[inline]
    fn find(&self, key: TaskKey) -> Option<ThreadId> {
        self.devices.threads.find(key)
    }

    fn offer_bytes(&mut self, kind: Kind, key: TaskKey, cpu: Cpu, fields: &[u8]) {
        if let Some(thread) = self.find(key) {
            self.devices.offer_traced(kind, thread, cpu, fields, StackId::NONE);
        }
    }

    pub(super) fn counted(&mut self, cpu: Cpu, key: TaskKey, counted: &Counted) {
        if let Counted::Events(count) = counted {
            self.counters.events += count;
            return;
        }
        let thread =
            if key == TaskKey::TOTALS { Some(self.totals_thread()) } else { self.find(key) };
        if let Some(thread) = thread {
            let fields = counted.to_bytes();
            self.devices.offer_traced(sched::COUNTED, thread, cpu, &fields, StackId::NONE);
        }
    }

    #[inline(never)]
    fn hand_over(&mut self, cpu: Cpu, prev: TaskKey, how: Left, next: TaskKey) -> bool {
        let fields = self.handover(Some(prev), how, Some(next));
        self.devices.offer_to_originals(sched::HANDOVER, cpu, &fields);
        true
    }

    /// A side with no key is unseen.
    #[inline(always)]
    fn handover(
        &self,
        prev: Option<TaskKey>,
        how: Left,
        next: Option<TaskKey>,
    ) -> NumberedHandover {
        let (threads, sees_all) = (&self.devices.threads, self.coverage == Coverage::Everything);
        let occupant = |key: Option<TaskKey>| match key
            .and_then(|key| threads.handle(key))
            .filter(|one| sees_all || one.is_member)
        {
            Some(one) => {
                let entry = threads.get(one.id);
                (Occupant { kind: OccupantKind::Thread, thread: entry.thread }, entry.serial)
            }
            None => {
                let is_idle = sees_all && key == Some(TaskKey::IDLE);
                let kind = if is_idle { OccupantKind::Idle } else { OccupantKind::Unseen };
                (Occupant { kind, thread: Thread::default() }, Serial::default())
            }
        };
        let (left, came) = (occupant(prev), occupant(next));
        let (handover, begins_sum, ends_sum) =
            (Handover { left: left.0, came: came.0 }, false, false);
        NumberedHandover { handover, left: left.1, came: came.1, how, begins_sum, ends_sum }
    }

    #[inline(always)]
    fn switch(&mut self, cpu: Cpu, prev_key: TaskKey, left: Left, next_key: TaskKey) -> bool {
        if grown_to(&mut self.cpus, cpu.index()).key != Some(prev_key) || left.state == State::Dead
        {
            return self.switch_with_care(cpu, prev_key, left, next_key);
        }
        let (prev, next) =
            (self.devices.threads.handle(prev_key), self.devices.threads.handle(next_key));
        prev.is_some_and(|prev| self.devices.offer_switch_out(prev, cpu, left))
            | self.switch_in(cpu, next_key, next)
    }

    #[inline(never)]
    fn switch_with_care(
        &mut self,
        cpu: Cpu,
        prev_key: TaskKey,
        left: Left,
        next_key: TaskKey,
    ) -> bool {
        let before = self.cpus[cpu.index()];
        let mut prev = self.find(prev_key);
        if before.key != Some(prev_key) && self.trusts(&before) {
            prev = self.explain_break(cpu, before, prev_key, left.state);
        }
        let mut taken = false;
        if let Some(prev) = prev {
            let handle = Handle { id: prev, is_member: self.devices.threads.is_member(prev) };
            taken = self.devices.offer_switch_out(handle, cpu, left);
            if left.state == State::Dead {
                self.retire(prev, cpu);
            }
        }
        taken | self.switch_in(cpu, next_key, self.devices.threads.handle(next_key))
    }

    #[inline(always)]
    fn switch_in(&mut self, cpu: Cpu, key: TaskKey, next: Option<Handle>) -> bool {
        let id = next.filter(|next| next.is_member).map(|next| next.id);
        self.cpus[cpu.index()] = OnCpu { key: Some(key), id, since: self.devices.now };
        next.is_some_and(|next| self.devices.offer(sched::SWITCH_IN, next, cpu))
    }

    /// Whether the thread can only have left the CPU by a switch that we should see.
    #[inline]
    fn trusts(&self, on_cpu: &OnCpu) -> bool {
        self.coverage != Coverage::Partial
            && on_cpu.key.is_some()
            && on_cpu.since > self.blind_until
    }

    /// The CPU is leaving a thread other than the one that it switched to. Returns which thread
    /// that really is.
    fn explain_break(
        &mut self,
        cpu: Cpu,
        before: OnCpu,
        prev_key: TaskKey,
        state: State,
    ) -> Option<ThreadId> {
        let prev = self.find(prev_key);
        if before.id == prev {
            return prev;
        }
        if let Some(running) = before.id {
            let threads = &self.devices.threads;
            let (thread, key) = (threads.get(running).thread, threads.get(running).key);
            if threads.headless(prev_key) == Some(thread.pid) {
                self.promote(running, cpu, prev_key);
                return Some(running);
            }
            let sibling = prev.filter(|prev| threads.get(*prev).thread.pid == thread.pid);
            if let Some(sibling) = sibling.filter(|_| thread.is_leader() && state == State::Dead) {
                self.promote(sibling, cpu, key);
                return Some(running);
            }
        } else if !prev.is_some_and(|id| self.devices.threads.is_member(id)) {
            return prev;
        }
        let (start, end) = (before.since, before.since.max(self.devices.now - Nanos(1)));
        self.gap(&Gap { cpu: Some(cpu), events: 1, start, end, cause: GapCause::Unreported });
        prev
    }

    fn waking(&mut self, cpu: Cpu, target: TaskKey, kind: WakerKind, current: TaskKey) -> bool {
        let Some(target) = self.find(target) else { return false };
        let waker = self.find(current).filter(|_| kind == WakerKind::Task);
        let waker = waker.map(|id| self.devices.threads.get(id));
        let (thread, serial) = waker.map(|entry| (entry.thread, entry.serial)).unwrap_or_default();
        let fields = NumberedWaker { waker: Waker { kind, thread }, serial };
        self.devices.offer_with(sched::WAKING, target, cpu, &fields)
    }

    #[inline(never)]
    fn traced(&mut self, cpu: Cpu, kind: Kind, index: usize, shared: &TracedEvents) -> bool {
        let Some((key, fields)) = shared.events.get(index) else { return false };
        let known = match *key {
            TaskKey::IDLE => None,
            TaskKey::TOTALS => Some(self.totals_thread()),
            TaskKey(tid) if shared.by_visible_tid => self.devices.threads.find_visible(Tid(tid)),
            key => self.find(key),
        };
        let stand_in = || Some(self.stand_ins?[usize::from(*key != TaskKey::IDLE)]);
        let Some(thread) = known.or_else(stand_in) else { return false };
        let stack = self.traced_stacks.get_mut(cpu.index()).and_then(Option::take);
        let stack = stack.filter(|(time, _)| *time == self.devices.now).map(|(_, stack)| stack);
        let stack = self.devices.stacks.share(stack);
        self.devices.offer_traced(
            kind,
            thread,
            cpu,
            shared.bytes.get(fields.clone()).unwrap_or_default(),
            stack,
        )
    }

    fn stack(&mut self, cpu: Cpu, key: TaskKey, moment: Moment, stack: &Stack) {
        let Some(kind) = sched::stack_kind(moment) else {
            *grown_to(&mut self.traced_stacks, cpu.index()) =
                Some((self.devices.now, stack.clone()));
            return;
        };
        if let Some(thread) = self.find(key) {
            let id = self.devices.stacks.share(Some(stack.clone()));
            let sample = Sample::new(id, stack.period());
            let fields = match moment {
                Moment::Sampled => bytemuck::bytes_of(&sample),
                _ => bytemuck::bytes_of(&id),
            };
            let taken = self.devices.offer_traced(kind, thread, cpu, fields, id);
            self.counters.events += u64::from(taken && moment == Moment::Sampled);
        }
    }

    fn gap(&mut self, gap: &Gap) {
        self.counters.lost = self.counters.lost.saturating_add(gap.events);
        self.counters.gaps += 1;
        self.wants_census |= !matches!(gap.cause, GapCause::Stacks | GapCause::Traced);
        if gap.cause.hides_threads() {
            self.blind_until = self.blind_until.max(gap.end);
        }
        self.devices.lost(gap);
    }
}
