//! Who has had each CPU lately, in scope or not, and when any CPU was idle.

use std::collections::VecDeque;

use prof_core::identity::{NumberedHandover, Serial};
use prof_core::sched::{Left, Occupant, OccupantKind};
use prof_core::summing::Pace;
use prof_core::{Cpu, Gap, Nanos, Window};

use super::search::search_back;

/// Shared out among the CPUs, within the next two limits.
const MAX_TURNS: usize = 524_288;
const MAX_TURNS_PER_CPU: usize = 65_536;
const MIN_TURNS_PER_CPU: usize = 2_048;

/// Who had a CPU for some time.
#[derive(Clone, Copy)]
pub(super) enum Occupancy {
    Of(Occupant, Serial),
    /// The switch to this thread was not seen.
    EndingWith(Serial),
    /// Several threads, whose switches were summed.
    Summed,
    Lost,
    Forgotten,
}

#[derive(Default)]
struct OneCpu {
    /// Each turn's end, who had it, and how that one left.
    turns: VecDeque<(Nanos, Occupancy, Left)>,
    forgotten_until: Nanos,
    current: Option<(Occupant, Serial)>,
    blind_until: Option<Nanos>,
    is_summed: bool,
}

impl OneCpu {
    #[inline]
    fn keep_latest(&mut self, count: usize) {
        while self.turns.len() > count {
            self.forgotten_until = self.turns.pop_front().map_or(Nanos(0), |(end, ..)| end);
        }
    }

    fn is_idle(&self) -> bool {
        self.current.is_some_and(|(current, _)| current.kind == OccupantKind::Idle)
    }
}

#[derive(Default)]
pub(super) struct Cpus {
    all: Vec<OneCpu>,
    /// It keeps this many powers of two fewer turns than usual.
    pub(super) thrift: u32,
    /// When switches were last left out.
    summed_at: Nanos,
    idle: usize,
    /// Each time that `idle` became or ceased to be zero, the time so far for which it was not, and
    /// whether it is not from then on.
    idle_changes: VecDeque<(Nanos, Nanos, bool)>,
}

impl Cpus {
    pub(super) fn keep_less(&mut self, thrift: u32) {
        let most = MAX_TURNS_PER_CPU >> thrift;
        self.thrift = thrift;
        for own in &mut self.all {
            own.keep_latest(most);
            own.turns.shrink_to(most);
        }
        self.idle_changes.drain(..self.idle_changes.len().saturating_sub(most));
        self.idle_changes.shrink_to(most);
    }

    #[inline]
    pub(super) fn hand_over(&mut self, cpu: Cpu, now: Nanos, fields: NumberedHandover) {
        let NumberedHandover { handover, left, came, how, begins_sum, ends_sum } = fields;
        if self.all.len() <= cpu.index() {
            self.all.resize_with(cpu.index() + 1, OneCpu::default);
        }
        let most =
            (MAX_TURNS / self.all.len()).clamp(MIN_TURNS_PER_CPU, MAX_TURNS_PER_CPU >> self.thrift);
        let own = &mut self.all[cpu.index()];
        let was_summed = std::mem::replace(&mut own.is_summed, begins_sum);
        if begins_sum {
            self.summed_at = now;
            return self.set_current(cpu.index(), now, None);
        }
        let follows_on = !was_summed
            && own.blind_until.is_none()
            && own.current.is_none_or(|(_, current)| current == left);
        own.keep_latest(most - 1);
        let turn = match (ends_sum, follows_on) {
            (true, _) if own.blind_until.is_some() => Occupancy::Lost,
            (true, _) => Occupancy::Summed,
            (false, true) => Occupancy::Of(handover.left, left),
            (false, false) => Occupancy::EndingWith(left),
        };
        own.turns.push_back((now, turn, how));
        own.blind_until.take_if(|until| *until < now);
        let current = own.blind_until.is_none().then_some((handover.came, came));
        self.set_current(cpu.index(), now, current);
    }

    pub(super) fn lose(&mut self, gap: &Gap, now: Nanos) {
        for index in 0..self.all.len() {
            if gap.cpu.is_none_or(|cpu| cpu.index() == index) {
                self.all[index].blind_until = self.all[index].blind_until.max(Some(gap.end));
                self.set_current(index, now, None);
            }
        }
    }

    #[inline]
    fn set_current(&mut self, index: usize, now: Nanos, current: Option<(Occupant, Serial)>) {
        let (own, any_was_idle) = (&mut self.all[index], self.idle > 0);
        self.idle -= usize::from(own.is_idle());
        own.current = current;
        self.idle += usize::from(own.is_idle());
        if any_was_idle != (self.idle > 0) {
            let so_far = self.idle_changes.back().map_or(Nanos(0), |last| idle_until(last, now));
            if self.idle_changes.len() >= MAX_TURNS_PER_CPU >> self.thrift {
                self.idle_changes.pop_front();
            }
            self.idle_changes.push_back((now, so_far, self.idle > 0));
        }
    }

    /// For how much of `span` some CPU is known to have been idle.
    #[inline]
    pub(super) fn idle_during(&self, span: Window) -> Nanos {
        let until = |time| {
            let changes = &self.idle_changes;
            let before = match changes.back() {
                Some(last) if last.0 <= time => changes.len(),
                _ => search_back(changes.len(), |index| changes[index].0 <= time),
            };
            changes
                .get(before.saturating_sub(1))
                .map_or(Nanos(0), |change| idle_until(change, time))
        };
        until(span.end) - until(span.start)
    }

    /// A thread's turns that began before `until`, in order. One that goes on has no way of leaving.
    /// Only the time since the latest loss counts.
    pub(super) fn turns_of(
        &self,
        thread: Serial,
        (blind_until, until): (Nanos, Nanos),
        pace: Pace,
    ) -> Vec<(Window, Cpu, Option<Left>)> {
        let (mut found, mut known_from) = (Vec::new(), blind_until);
        for (cpu, own) in (0..).map(Cpu).zip(&self.all) {
            let mut start = own.forgotten_until;
            known_from = known_from.max(start);
            for &(end, turn, how) in &own.turns {
                match turn {
                    Occupancy::Of(_, serial) if serial == thread => {
                        found.push((Window { start, end }, cpu, Some(how)))
                    }
                    Occupancy::EndingWith(serial) if serial == thread => {
                        found.push((Window { start: end, end }, cpu, Some(how)))
                    }
                    _ => {}
                }
                start = end;
            }
            let is_running = own.current.is_some_and(|(_, serial)| serial == thread);
            found.extend(is_running.then_some((Window { start, end: Nanos::NEVER }, cpu, None)));
        }
        found.sort_by_key(|(span, ..)| span.start);
        // A thread that has turns in one tick after another may have had more, which were summed.
        let ticks = found
            .windows(2)
            .map(|pair| [pair[0].0.end, pair[1].0.end].map(|end| pace.tick_of(end)));
        let busy = ticks
            .filter(|[first, second]| *second <= *first + pace.tick() && *first <= self.summed_at);
        known_from =
            busy.fold(known_from, |known_from, [_, tick]| known_from.max(tick + pace.tick()));
        found.retain(|(span, ..)| span.end > known_from && span.start < until);
        found
    }

    /// Who had the CPU at one moment, and for how long.
    pub(super) fn turn_at(&self, cpu: Cpu, moment: Nanos) -> Option<(Nanos, Occupancy)> {
        let own = self.all.get(cpu.index()).filter(|own| own.forgotten_until <= moment)?;
        let index = search_back(own.turns.len(), |index| own.turns[index].0 <= moment);
        let start = index.checked_sub(1).map_or(own.forgotten_until, |before| own.turns[before].0);
        let current =
            || own.current.map(|(who, serial)| (Nanos::NEVER, Occupancy::Of(who, serial)));
        own.turns.get(index).map(|(end, turn, _)| (*end - start, *turn)).or_else(current)
    }

    /// Turns that cover all of `span`, cut to it.
    #[inline]
    pub(super) fn turns(
        &self,
        cpu: Cpu,
        span: Window,
    ) -> impl Iterator<Item = (Window, Occupancy)> {
        let own = self.all.get(cpu.index());
        let forgotten = own.map(|own| (own.forgotten_until, Occupancy::Forgotten));
        let closed = own.into_iter().flat_map(move |own| {
            let first = search_back(own.turns.len(), |index| own.turns[index].0 <= span.start);
            own.turns.range(first..).map(|(end, turn, _)| (*end, *turn))
        });
        let current = match own.map(|own| (own.current, own.is_summed)) {
            Some((Some((occupant, serial)), _)) => Occupancy::Of(occupant, serial),
            Some((None, true)) => Occupancy::Summed,
            _ => Occupancy::Lost,
        };
        let all = forgotten.into_iter().chain(closed).chain([(Nanos::NEVER, current)]);
        let cut = all.scan(span.start, move |reached, (end, turn)| {
            let start = Some(*reached).filter(|start| *start < span.end)?;
            *reached = end.clamp(start, span.end);
            Some((Window { start, end: *reached }, turn))
        });
        cut.filter(|(part, _)| part.start < part.end)
    }
}

fn idle_until(&(since, so_far, is_idle): &(Nanos, Nanos, bool), time: Nanos) -> Nanos {
    if is_idle { so_far + (time - since) } else { so_far }
}
