//! The stacks of waits and wakers, in rings of their own so that they cost the scheduler's events
//! nothing. The kernel cannot know here how long a wait will be, so it takes a stack at every one.

use std::os::fd::BorrowedFd;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;
use prof_core::source::TaskKey;
use prof_core::stack::Moment;
use prof_core::{Cpu, GapCause, Nanos, Pid, Tid};
use prof_kernel::tracepoints::{FieldLayout, Format, IN_INTERRUPT};
use prof_kernel::{host, peek};
use prof_symbols::Capture;

use super::filters::Filters;
use crate::facility::Opening;
use crate::feed::{CpuCoverage, Feed, MIN_STACK_BUFFER, STACK_BUFFER, Sink};
use crate::perf::{Buffers, Contents, EventPlan, RawRecord, Sample, Sizes};

pub(super) struct WaitStacks {
    buffers: Buffers,
    layout: Layout,
}

struct Layout {
    sample_type: u64,
    event_id: FieldLayout,
    current: FieldLayout,
    flags: FieldLayout,
    /// `sched_waking`'s id, and where it names the thread being woken.
    waking: Option<(u16, FieldLayout)>,
}

impl WaitStacks {
    /// Returns `None` if no such stacks are needed. The first format is `sched_switch`'s.
    pub(super) fn open(
        run: &mut Opening,
        formats: &[Format],
        filters: &Filters,
    ) -> Result<Option<Self>> {
        let (needs, settings, switch) = (run.needs.stacks, run.settings, &formats[0]);
        let waking = formats.iter().find(|format| format.name == "sched_waking" && needs.wakers);
        // A copy of prof's own stack can wake it, so that it sleeps again, without end. In a pid namespace
        // the filter cannot name its threads, so there it takes more stacks to wake it than a round makes.
        let can_name_own = host::pid_namespace().is_none();
        let own = run.own_tids.iter().filter(|_| can_name_own);
        let mut not_own: String = own.map(|tid| format!("&&common_pid!={tid}")).collect();
        // These come and go, so only their name is known now.
        not_own += &format!("&&COMM!=\"{}\"", peek::THREAD_NAME);
        let least_level = if can_name_own { 0 } else { MIN_STACK_BUFFER / 2 };
        // Every event gets the same layout of sample, since they share a ring.
        let plan = |format, filter: String, copies: bool| {
            let filter = if copies { filter + &not_own } else { filter };
            let mut plan = EventPlan { filter: Some(filter), ..EventPlan::tracepoint(format) };
            plan.add_stack(needs, copies);
            plan.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_PERIOD);
            // A launched command can inherit an event, which spares everyone else.
            if copies && run.can_inherit() {
                plan.inherit();
            }
            plan
        };
        let mut plans = Vec::new();
        plans.extend(needs.waits_over.map(|_| plan(switch, filters.leaving.clone(), true)));
        if let Some(waking) = waking.filter(|_| needs.of_waits_or_samples()) {
            let woken = filters.wakeup.as_ref().map_or(String::new(), |woken| format!("&&{woken}"));
            plans.push(plan(waking, format!("!(common_flags&{IN_INTERRUPT}){woken}"), true));
            // The wakers that this leaves out get the kernel's part alone.
            let others = if run.can_inherit() {
                "pid>0".into()
            } else {
                format!("common_flags&{IN_INTERRUPT}")
            };
            plans.push(plan(waking, others + &woken, false));
        }
        let Some(first) = plans.first() else { return Ok(None) };
        let layout = Layout {
            sample_type: first.attributes.sample_type,
            event_id: switch.field("common_type")?,
            current: switch.field("common_pid")?,
            flags: switch.field("common_flags")?,
            waking: waking
                .map(|format| format.field("pid").map(|pid| (format.id, pid)))
                .transpose()?,
        };
        let wanted = settings.stack_bytes(host::online_cpus()?.iter().count());
        // Samples and other events, which are opened later, can have stacks too.
        let is_last = needs.sampling.is_none() && run.needs.subscriptions.is_empty();
        let sizes = Sizes { wanted, least: MIN_STACK_BUFFER, parts: if is_last { 1 } else { 2 } };
        let wake_level = |size| settings.wake_level(size).max(least_level);
        let buffers = Buffers::open(&plans, sizes, wake_level, Contents::STACKS, &mut run.notes);
        Ok(Some(Self { buffers: buffers.context("cannot take stacks")?, layout }))
    }
}

impl Feed for WaitStacks {
    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        for buffer in &mut self.buffers.all {
            let cpu = buffer.cpu;
            buffer.drain(sink.round.buffer(STACK_BUFFER), |raw, _| {
                if raw.kind == abi::PERF_RECORD_SAMPLE {
                    add(sink.captures, self.layout.decode(raw, cpu)?);
                }
                Some(())
            })?;
        }
        Ok(())
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        self.buffers.poll_fds()
    }

    fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage {
        self.buffers.cpu_online(cpu)
    }

    fn loss(&self) -> GapCause {
        GapCause::Stacks
    }

    fn fills_before_start(&self) -> bool {
        true
    }
}

/// Two events can see one waking, and then the fuller stack is kept.
fn add(captures: &mut Vec<Capture>, new: Capture) {
    let is_twin = |last: &&mut Capture| {
        (last.moment, last.subject, last.cpu) == (Moment::Waking, new.subject, new.cpu)
            && new.moment == Moment::Waking
            && new.time - last.time < Nanos::micros(100)
            && last.user.is_some() != new.user.is_some()
    };
    match captures.last_mut().filter(is_twin) {
        Some(last) => last.user = last.user.take().or(new.user),
        None => captures.push(new),
    }
}

impl Layout {
    /// A sample starts with a pid, a tid, a time and a period.
    fn decode(&self, raw: RawRecord, cpu: Cpu) -> Option<Capture> {
        let (pid, tid) = (Pid(raw.u32_at(0)?), Tid(raw.u32_at(4)?));
        let sample = Sample::parse(raw.body.get(24..)?, self.sample_type)?;
        let number = |field: FieldLayout| field.number(sample.fields);
        let (moment, subject, in_interrupt) = match self.waking {
            Some((id, woken)) if number(self.event_id)? == u64::from(id) => {
                (Moment::Waking, number(woken)?, number(self.flags)? as u8 & IN_INTERRUPT != 0)
            }
            _ => (Moment::Leaving, number(self.current)?, false),
        };
        let has_user_part = moment != Moment::Waking || !sample.memory.is_empty();
        Some(Capture {
            time: raw.time()?,
            cpu,
            subject: TaskKey(subject as u32),
            moment,
            in_interrupt,
            period: 0,
            kernel: sample.kernel_stack(),
            user: sample.user_stack(pid, tid).filter(|_| has_user_part),
        })
    }
}
