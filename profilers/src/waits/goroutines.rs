//! Gives each goroutine a timeline like a thread's, so that chains pass through its waits.

use prof_core::goroutine::{GoroutineEvent, Transition};
use prof_core::identity::Identity;
use prof_core::object::Role;
use prof_core::sched::{Reason, WakerKind};
use prof_core::stack::{Frame, Frames};
use prof_core::{Comm, Cpu, Event, Nanos, Pid, State, Thread, ThreadId, Tid, Window};
use rustc_hash::FxHashMap;

use super::attribution::Attribution;
use super::pending::PendingWait;
use super::settling::Settling;
use super::stuck;
use super::timeline::{Ending, PastStay, Sight, TimelineId};
use crate::folding::own_function;

const MAX_GOROUTINES: usize = 50_000;
/// The engine numbers its threads from 1, and never gets this far.
const FIRST_SERIAL: u32 = 1 << 31;

pub(crate) fn is_goroutine(identity: &Identity) -> bool {
    identity.serial >= bytemuck::cast(FIRST_SERIAL)
}

#[derive(Default)]
pub(super) struct Goroutines {
    /// By a process and an address in it.
    all: FxHashMap<(Pid, u64), Goroutine>,
    /// The one that each thread is running, as far as is known.
    running: FxHashMap<Tid, u64>,
    /// How many events there was no room for.
    pub(super) refused: u64,
}

struct Goroutine {
    identity: Identity,
    timeline: TimelineId,
    /// The end of its latest stay.
    reached: Nanos,
    /// The thread that is running it.
    thread: Option<TimelineId>,
    parked: Option<PendingWait>,
    settling: Settling,
}

/// The thread that an event is of.
pub(super) struct Carrier {
    pub(super) identity: Identity,
    pub(super) timeline: TimelineId,
}

impl Goroutines {
    /// `frames` unwinds the event's stack.
    pub(super) fn take(
        &mut self,
        (event, fields): (&Event, GoroutineEvent),
        carrier: Carrier,
        frames: impl FnOnce() -> Frames,
        attribution: &mut Attribution,
    ) {
        let (now, pid, tid) = (event.time, carrier.identity.pid, carrier.identity.tid);
        // A timer fires on the scheduler's own stack, whichever goroutine the thread ran last.
        let ending = |this: &mut Self, attribution: &mut Attribution, frames: Frames| {
            if frames.iter().any(|frame| frame.name.to_lowercase().contains("timer")) {
                return Ending::By(WakerKind::Timer);
            }
            let waker =
                this.running.get(&tid).and_then(|address| this.all.get_mut(&(pid, *address)));
            Ending::WokenBy(waker.map_or(carrier.timeline, |waker| {
                waker.ran_until(now, attribution);
                waker.timeline
            }))
        };
        let (ending, frames) = match fields.transition {
            Transition::Ready => (ending(self, attribution, frames()), Frames::default()),
            // The network's poller and a failed attempt to park make a goroutine run without readying it.
            Transition::Execute => {
                self.running.insert(tid, fields.goroutine);
                (Ending::By(WakerKind::Softirq), Frames::default())
            }
            Transition::Park => {
                self.running.remove(&tid);
                (Ending::Open, frames())
            }
        };
        let Some(own) = self.find(&carrier, fields.goroutine, event.thread, attribution) else {
            return;
        };
        own.wake(now, ending, attribution);
        // While it waits for its turn, what keeps it is whatever the thread that will run it is doing.
        own.thread = own.thread.or(Some(carrier.timeline));
        own.ran_until(now, attribution);
        own.thread = Some(carrier.timeline).filter(|_| fields.transition == Transition::Execute);
        if fields.transition == Transition::Park {
            own.park(event, &frames, attribution);
        }
    }

    fn find(
        &mut self,
        carrier: &Carrier,
        address: u64,
        id: ThreadId,
        attribution: &mut Attribution,
    ) -> Option<&mut Goroutine> {
        let (key, number) = ((carrier.identity.pid, address), self.all.len() as u32 + 1);
        if self.all.len() >= MAX_GOROUTINES && !self.all.contains_key(&key) {
            self.refused += 1;
            return None;
        }
        Some(self.all.entry(key).or_insert_with(|| {
            let thread = Thread { tid: Tid(number), pid: key.0, comm: Comm::new(b"goroutine") };
            let identity = Identity {
                thread,
                serial: bytemuck::cast(FIRST_SERIAL + number),
                ..carrier.identity
            };
            // What it did before its first event is not known.
            let now = attribution
                .history
                .get(carrier.timeline)
                .and_then(|it| it.stays.back())
                .map_or(attribution.started, |last| last.end);
            let timeline = attribution.history.begin(identity, now, Sight::InScope);
            Goroutine {
                identity,
                timeline,
                reached: now,
                thread: None,
                parked: None,
                settling: Settling::new(id, timeline),
            }
        }))
    }

    /// Posts the long waits that go on.
    pub(super) fn end_window(&mut self, window: Window, attribution: &mut Attribution) {
        for own in self.all.values_mut() {
            own.settling.give_up(attribution);
            if let Some(wait) = &mut own.parked {
                wait.past.end = window.end;
                attribution.history.add(own.timeline, wait.past, State::Sleeping);
                if stuck::is_long(wait, window) {
                    attribution.post(*wait);
                    wait.from = window.end;
                }
            }
        }
    }

    /// Some events are missing, so no wait that has begun can be trusted to end where it seems to.
    pub(super) fn lose(&mut self, until: Nanos) {
        self.running.clear();
        for own in self.all.values_mut() {
            (own.parked, own.thread, own.reached) = (None, None, own.reached.max(until));
        }
    }
}

impl Goroutine {
    fn ran_until(&mut self, end: Nanos, attribution: &mut Attribution) {
        if let Some(thread) = self.thread.filter(|_| self.reached < end) {
            let span = Window { start: std::mem::replace(&mut self.reached, end), end };
            let past =
                PastStay::new(span, State::Running, Reason::None, Cpu(0), Ending::OnThread(thread));
            attribution.history.add(self.timeline, past, State::Running);
        }
    }

    fn park(&mut self, event: &Event, frames: &[Frame], attribution: &mut Attribution) {
        let (reason, role) = classify(frames);
        let span = Window { start: event.time, end: event.time };
        let mut past = PastStay::new(span, State::Sleeping, reason, event.cpu, Ending::Open);
        (past.stack, past.clue.role) = (attribution.waits.of_wait(frames, reason, role), role);
        // The threads' own waits explain the network, and the runtime's goroutines wait all the time.
        let is_in_scope = reason != Reason::Net
            && own_function(frames).is_some()
            && attribution.explained.is_none();
        let (id, timeline, thread) = (event.thread, self.timeline, self.identity);
        self.parked = Some(PendingWait {
            id,
            timeline,
            thread,
            past,
            from: event.time,
            is_in_scope,
            at_least: false,
        });
    }

    fn wake(&mut self, now: Nanos, ending: Ending, attribution: &mut Attribution) {
        let Some(mut wait) = self.parked.take() else { return };
        wait.past.ending = match (wait.past.reason, ending) {
            (Reason::Timer, _) => Ending::By(WakerKind::Timer),
            (Reason::Net, _) => Ending::By(WakerKind::Softirq),
            (_, Ending::Open | Ending::By(WakerKind::Softirq)) => Ending::By(WakerKind::Unknown),
            _ => ending,
        };
        (wait.past.end, self.reached) = (now, now);
        attribution.budget.earn();
        attribution.history.add(self.timeline, wait.past, State::Running);
        self.settling.take(wait, attribution);
        self.settling.give_up(attribution);
    }
}

/// The functions of Go's own library say what a goroutine waits for.
fn classify(frames: &[Frame]) -> (Reason, Role) {
    let mut near = frames[Frame::count_kernel(frames)..].iter().take(8);
    let kind = |frame: &Frame| match frame.name.trim_start_matches("internal/") {
        "sync.(*Mutex).lockSlow" | "sync.(*RWMutex).RLock" => Some((Reason::Futex, Role::Held)),
        "sync.(*RWMutex).Lock" => Some((Reason::Futex, Role::Shared)),
        "runtime.chansend" => Some((Reason::Futex, Role::Drain)),
        "time.Sleep" => Some((Reason::Timer, Role::None)),
        "runtime.netpollblock" => Some((Reason::Net, Role::None)),
        _ => None,
    };
    near.find_map(kind).unwrap_or((Reason::Futex, Role::None))
}
