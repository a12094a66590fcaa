//! What the start of trace text tells of the whole.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use prof_core::{Cpu, Gap, GapCause, Nanos};
use rustc_hash::{FxHashMap, FxHashSet};

use super::fields::Fields;
use super::line::{EventLine, Line};
use super::lines::{Lines, Next};
use super::sched::{self, States};
use crate::input::{Caveats, Header};

const USUAL_BYTES: usize = 8 << 20;
/// While some CPU's overwritten events may not have ended.
const MOST_BYTES: usize = 256 << 20;
const MOST_EVENTS: usize = 1_000;

#[derive(Default)]
pub(super) struct Survey {
    /// The lines that it read, with their numbers.
    pub(super) lines: VecDeque<(u64, String)>,
    pub(super) header: Header,
    /// Each event's system, name and fields.
    pub(super) events: Vec<(String, String, Fields)>,
    pub(super) by_name: FxHashMap<String, usize>,
    pub(super) states: States,
    /// For each CPU whose oldest events were overwritten.
    pub(super) gaps: Vec<Gap>,
    pub(super) is_whole_trace: bool,
    /// Whether it saw more kinds of event than it lists.
    pub(super) has_unlisted: bool,
    overwritten: u64,
    first: Option<Nanos>,
    cpus_seen: FxHashSet<Cpu>,
    starting: Option<Cpu>,
    has_context: bool,
    has_processes: bool,
}

impl Survey {
    pub(super) fn take(lines: &mut Lines) -> Result<Self> {
        let (mut survey, mut bytes) = (Self::default(), 0);
        loop {
            let mut line = String::new();
            match lines.read(&mut line)? {
                Next::Line => {}
                Next::Quiet if !survey.has("sched_switch") => continue,
                next => {
                    survey.is_whole_trace = next == Next::End;
                    break;
                }
            }
            survey.look_at(Line::parse(&line));
            bytes += line.len() + size_of::<(u64, String)>();
            survey.lines.push_back((lines.number, line));
            let awaits_cpus =
                survey.overwritten > 0 && survey.header.cpus > Some(survey.cpus_seen.len() as u32);
            let is_slow =
                survey.has("sched_switch") && survey.lines.len() > 100 && lines.is_waiting();
            if bytes > if awaits_cpus { MOST_BYTES } else { USUAL_BYTES } || is_slow {
                break;
            }
        }
        survey.conclude()?;
        Ok(survey)
    }

    fn look_at(&mut self, line: Line) {
        match line {
            Line::Event(event) => self.look_at_event(&event),
            Line::Started(cpu) => self.starting = Some(cpu),
            Line::Remark(remark) => self.look_at_remark(remark),
            _ => {}
        }
    }

    fn look_at_event(&mut self, line: &EventLine) {
        if self.first.is_none() {
            self.header.clock.counts_cycles = line.counts_cycles;
        }
        let start = *self.first.get_or_insert(line.time);
        self.cpus_seen.insert(line.cpu);
        if let Some(cpu) = self.starting.take() {
            let events = if self.gaps.is_empty() { self.overwritten } else { 0 };
            let (end, cause) = (line.time.max(start), GapCause::Overflow);
            self.gaps.push(Gap { cpu: Some(cpu), events, start, end, cause });
        }
        self.has_context |= line.flags.is_some();
        self.has_processes |= line.pid.is_some();
        sched::fact(line.event, line.fields, &mut self.states);
        if !self.by_name.contains_key(line.event) && self.events.len() < MOST_EVENTS {
            self.by_name.insert(line.event.into(), self.events.len());
            self.events.push((line.system.into(), line.event.into(), Fields::default()));
        }
        match self.by_name.get(line.event) {
            Some(index) => self.events[*index].2.learn(line.fields),
            None => self.has_unlisted = true,
        }
    }

    fn look_at_remark(&mut self, remark: &str) {
        let after = |label: &str| {
            remark.split_once(label)?.1.trim_start_matches([' ', ':']).split(' ').next()
        };
        let number = |label: &str| after(label)?.parse::<u64>().ok();
        let header = &mut self.header;
        let cpus = number("#P:").or(number("cpus=")).or(number("nrcpus avail"));
        header.cpus = cpus.map(|count| count as u32).or(header.cpus);
        header.clock.hz = number("clock-hz").filter(|hertz| *hertz > 0).or(header.clock.hz);
        header.kernel = after("# os release").map(Into::into).or(header.kernel.take());
        header.architecture = after("# arch ").map(Into::into).or(header.architecture.take());
        if let Some((kept, written)) =
            after("entries-written").and_then(|counts| counts.split_once('/'))
        {
            self.overwritten =
                written.parse::<u64>().unwrap_or(0).saturating_sub(kept.parse().unwrap_or(0));
        }
    }

    pub(super) fn has(&self, event: &str) -> bool {
        self.by_name.contains_key(event)
    }

    fn conclude(&mut self) -> Result<()> {
        let Some(start) = self.first else {
            let odd = self.lines.iter().find(|(_, line)| Line::parse(line) == Line::Unknown);
            let Some((number, line)) = odd else { bail!("it has no events") };
            bail!(
                "it is no recording or perf.data, and no line of it is an event like `name-7 [001] 5.000001: event: …`; \
                 line {number} is {:?}",
                super::excerpt(line)
            );
        };
        if self.gaps.is_empty() && self.overwritten > 0 {
            let (events, cause) = (self.overwritten, GapCause::Overflow);
            self.gaps.push(Gap { cpu: None, events, start, end: start, cause });
        }
        let (has_waking, has_wakeup) = (self.has("sched_waking"), self.has("sched_wakeup"));
        let caveats = Caveats {
            only_waking: has_waking && !has_wakeup,
            no_wakeups: !has_waking && !has_wakeup,
            no_context: !self.has_context,
            no_processes: !self.has_processes,
            no_switches: !self.has("sched_switch"),
        };
        let header = &mut self.header;
        (header.format, header.backend) = ("trace text".into(), "text".into());
        (header.whole_system, header.has_all_switches, header.caveats) = (true, true, caveats);
        header.clock.hz = header.clock.hz.filter(|_| header.clock.counts_cycles);
        Ok(())
    }
}
