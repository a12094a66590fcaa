//! Who had each CPU while no thread in scope did. Only their names and ids are known.
//!
//! They have no events of their own, so this goes by the source's records.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use prof_core::identity::{Identity, Serial};
use prof_core::sched::WakerKind;
use prof_core::source::{EngineView, Membership, Record, RecordData, RecordObserver, TaskKey};
use prof_core::{Cpu, GapCause, NameFilter, Nanos, State, Thread, Window};
use rustc_hash::FxHashMap;

use prof_output::timeline::{Lane, LaneSpan, Picture, Role, Span, Spans};

/// About 24 MB.
const MAX_RUNS: usize = 2_000_000;

/// How much a source shows of the threads outside its scope.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visibility {
    /// All their switches, from the start.
    FromStart,
    /// The same, but each CPU's events may begin at another time, as in other tools' traces.
    FromFirstSwitch,
    /// Only their switches to and from threads in scope.
    Edges,
}

#[derive(Clone, Copy)]
struct Occupant {
    key: TaskKey,
    /// All zeros for one outside prof's pid namespace.
    thread: Thread,
    is_member: bool,
    /// Whether it is in the picture's own scope.
    is_drawn: bool,
}

#[derive(Default)]
struct OnCpu {
    occupant: Option<Occupant>,
    /// Absent until the first switch.
    since: Option<Nanos>,
    unknown_until: Option<Nanos>,
}

pub(super) struct Outsiders {
    visibility: Visibility,
    names: Option<NameFilter>,
    start: Nanos,
    cpus: FxHashMap<Cpu, OnCpu>,
    unknown_until: Option<Nanos>,
    /// A lane for each CPU, since the spans of one must not overlap.
    runs: FxHashMap<(Cpu, Thread, Role), Spans>,
    count: usize,
}

/// Shows the engine's records to the outsiders.
pub(super) struct OutsiderObserver(pub(super) Rc<RefCell<Outsiders>>);

impl RecordObserver for OutsiderObserver {
    #[inline]
    fn saw(&mut self, record: &Record, _: bool, engine: &mut dyn EngineView) {
        self.0.borrow_mut().take(record, engine);
    }
}

impl Outsiders {
    pub(super) fn new(visibility: Visibility, names: Option<NameFilter>, start: Nanos) -> Self {
        let (cpus, runs) = Default::default();
        Self { visibility, names, start, cpus, unknown_until: None, runs, count: 0 }
    }

    fn take(&mut self, &Record { time, cpu, ref what }: &Record, engine: &dyn EngineView) {
        let names = self.names.as_ref();
        let look_up = |key| {
            let sighting = engine.sighting(key)?;
            let is_member = sighting.membership != Some(Membership::Outside);
            let is_drawn =
                is_member && names.is_none_or(|names| names.matches(&sighting.thread.comm));
            Some(Occupant { key, thread: sighting.thread, is_member, is_drawn })
        };
        let unnamed =
            |key| Occupant { key, thread: Thread::default(), is_member: false, is_drawn: false };
        match *what {
            RecordData::Switch { prev, state, next, .. } => {
                let own = self.cpus.entry(cpu).or_default();
                // One that came too late is a gap.
                if own.since > Some(time) {
                    own.unknown_until = own.since;
                    return;
                }
                let came = own.occupant.replace(look_up(next).unwrap_or(unnamed(next)));
                let (since, came) = (own.since.replace(time), came.filter(|came| came.key == prev));
                // The engine has forgotten a thread that has exited.
                let left = look_up(prev).or(came).unwrap_or(unnamed(prev));
                let is_first = since.is_none() && self.visibility == Visibility::FromStart;
                let role = match self.visibility {
                    _ if left.is_drawn && came.is_none_or(|came| came.is_drawn) => return,
                    Visibility::Edges if came.is_none() || !left.is_member => Role::LastOutsider,
                    _ if is_first || since.is_some() && came.is_some() => Role::Outsider,
                    _ => return,
                };
                let run = Window { start: since.unwrap_or(self.start), end: time };
                self.add(cpu, left, role, run, state);
            }
            RecordData::SummedSwitches(next) => {
                let own = self.cpus.entry(cpu).or_default();
                own.occupant = next.map(|key| look_up(key).unwrap_or(unnamed(key)));
                own.since = Some(time);
            }
            // This is all there is to go by for a CPU that never switches.
            RecordData::Listed(ref entry)
                if entry.state == State::Running && time == self.start =>
            {
                self.cpus.entry(cpu).or_default().occupant = look_up(entry.sighting.key);
            }
            RecordData::Renamed { .. } | RecordData::Met(_) | RecordData::Moved { .. } => {
                for own in self.cpus.values_mut().filter_map(|own| own.occupant.as_mut()) {
                    if let Some(now) = look_up(own.key) {
                        *own = Occupant { is_drawn: own.is_drawn && now.is_drawn, ..now };
                    }
                }
            }
            RecordData::Gap(ref gap)
                if !matches!(gap.cause, GapCause::Stacks | GapCause::Traced) =>
            {
                let until = match gap.cpu {
                    Some(cpu) => &mut self.cpus.entry(cpu).or_default().unknown_until,
                    None => &mut self.unknown_until,
                };
                *until = Some(gap.end).max(*until);
            }
            _ => {}
        }
    }

    fn add(&mut self, cpu: Cpu, who: Occupant, role: Role, run: Window, next_state: State) {
        let unknown_until =
            self.cpus.get(&cpu).and_then(|own| own.unknown_until).max(self.unknown_until);
        if who.key == TaskKey::IDLE || unknown_until >= Some(run.start) {
            return;
        }
        self.count += 1;
        if self.count <= MAX_RUNS {
            let Window { start, end } = run;
            let (state, waker_kind, waker) = (State::Running, WakerKind::Unknown, None);
            let span = Span { start, end, state, next_state, cpu, waker_kind, waker, chain: None };
            self.runs.entry((cpu, who.thread, role)).or_default().push(span);
        }
    }

    /// Adds them to the CPUs that threads in scope ran on or waited for. Returns what the user
    /// must be told.
    pub(super) fn draw_into(&mut self, picture: &mut Picture) -> Option<String> {
        let end = picture.window().end;
        let current: Vec<_> =
            self.cpus.iter().map(|(cpu, own)| (*cpu, own.occupant, own.since)).collect();
        for (cpu, occupant, since) in current {
            let role = if self.visibility == Visibility::Edges {
                Role::LastOutsider
            } else {
                Role::Outsider
            };
            if let Some(who) = occupant.filter(|who| !who.is_drawn) {
                self.add(
                    cpu,
                    who,
                    role,
                    Window { start: since.unwrap_or(self.start), end },
                    State::Running,
                );
            }
        }
        let uses = uses_by_cpu(picture);
        let mut runs: Vec<_> = self.runs.drain().collect();
        runs.sort_by_key(|(key, _)| *key);
        for ((cpu, thread, role), mut spans) in runs {
            let Some(Uses { ran, waited }) = uses.get(&cpu) else { continue };
            if role == Role::LastOutsider {
                // The CPU may have been idle meanwhile, but not while a thread waited for it.
                spans = cut(&spans, waited, true);
            }
            // A thread can enter the scope, or leave it, in the middle of a run.
            spans = cut(&cut(&spans, &[picture.window()], true), ran, false);
            if !spans.is_empty() {
                let thread = Identity::new(thread, Serial::default());
                picture.lanes.push(Lane { thread, role, spans });
            }
        }
        (self.count > MAX_RUNS).then(|| {
            format!("only the first {MAX_RUNS} runs of threads outside the scope are drawn")
        })
    }
}

/// When threads in scope ran on a CPU, and when any waited for it. Each is in time order, without overlaps.
#[derive(Default)]
struct Uses {
    ran: Vec<Window>,
    waited: Vec<Window>,
}

fn uses_by_cpu(picture: &Picture) -> BTreeMap<Cpu, Uses> {
    let mut all = BTreeMap::<Cpu, Uses>::new();
    for LaneSpan { span, before, .. } in picture.in_order(|one| one.span.state.is_runnable()) {
        let uses = all.entry(span.cpu).or_default();
        // One that was preempted elsewhere waited there for some of the time.
        let has_moved =
            before.is_some_and(|before| before.state == State::Running && before.cpu != span.cpu);
        let stretches = match span.state {
            State::Running => &mut uses.ran,
            _ if !has_moved => &mut uses.waited,
            _ => continue,
        };
        match stretches.last_mut().filter(|last| span.start <= last.end) {
            Some(last) => last.end = last.end.max(span.end),
            None => stretches.push(Window { start: span.start, end: span.end }),
        }
    }
    all
}

/// The parts of the spans that lie inside the stretches, or else those that lie outside them.
fn cut(spans: &Spans, stretches: &[Window], inside: bool) -> Spans {
    let mut parts = Spans::default();
    for span in spans.iter() {
        let mut keep = |start: Nanos, end: Nanos, is_inside: bool| {
            let next_state = if end == span.end { span.next_state } else { State::Running };
            if is_inside == inside && start < end {
                parts.push(Span { start, end, next_state, ..span });
            }
        };
        let first = stretches.partition_point(|stretch| stretch.end <= span.start);
        let mut reached = span.start;
        for stretch in stretches[first..].iter().take_while(|stretch| stretch.start < span.end) {
            keep(reached, stretch.start, false);
            keep(stretch.start.max(reached), stretch.end.min(span.end), true);
            reached = stretch.end;
        }
        keep(reached, span.end, false);
    }
    parts
}
