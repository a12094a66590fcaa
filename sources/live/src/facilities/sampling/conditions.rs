//! What to sample on, and when. A device says so by asking for `sampling:NAME=VALUE`, which has no
//! events of its own. A recording thus knows how its samples were taken.

use anyhow::{Result, bail, ensure};
use prof_core::source::{Needs, Origin};
use prof_core::{Pid, Priorities};

use super::FACILITY;
use crate::facilities::counters::{Event, built_in};

#[derive(Debug, Default)]
pub(crate) struct Conditions {
    /// If not cycles or the clock.
    pub(super) event: Option<Event>,
    pub(super) excludes_guests: bool,
    pub(crate) priorities: Option<Priorities>,
    pub(crate) policy: Option<u8>,
    pub(crate) excluded: Option<Pid>,
    pub(crate) least_running: Option<u32>,
    pub(crate) most_running: Option<u32>,
    pub(crate) interrupts_are_off: Option<bool>,
    /// One of those that only a BPF program can test.
    pub(super) needs_program: Option<String>,
}

impl Conditions {
    pub(crate) fn of(needs: &Needs) -> Result<Self> {
        let mut all = Self::default();
        let own = needs.subscriptions.iter().filter(|wanted| wanted.origin.facility() == FACILITY);
        own.into_iter().try_for_each(|wanted| all.add(&wanted.origin)).map(|()| all)
    }

    pub(super) fn add(&mut self, origin: &Origin) -> Result<()> {
        let text = origin.to_string();
        let condition = text.split_once(':').and_then(|(_, condition)| condition.split_once('='));
        let Some((name, value)) = condition else { bail!("there is no event {origin}") };
        match name {
            "event" => self.event = Some(built_in(value)?),
            "exclude-guest" => self.excludes_guests = true,
            "prio" => self.priorities = Some(value.parse()?),
            "sched_policy" => self.policy = Some(value.parse()?),
            "exclude_pid" => self.excluded = Some(Pid(value.parse()?)),
            "nr_running_min" => self.least_running = Some(value.parse()?),
            "nr_running_max" => self.most_running = Some(value.parse()?),
            "irqs_disabled" => self.interrupts_are_off = Some(value != "0"),
            _ => bail!("there is no event {origin}"),
        }
        ensure!(
            self.policy.is_none_or(|policy| policy < 32),
            "there is no scheduling policy {value}"
        );
        if !["event", "exclude-guest"].contains(&name) {
            self.needs_program = Some(name.into());
        }
        Ok(())
    }
}
