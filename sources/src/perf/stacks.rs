//! Stacks through perf events, in rings of their own so that they cost the scheduler's events nothing.
//!
//! The kernel cannot know here how long a wait will be, so it takes a stack at every one.

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Record, TaskKey};
use prof_core::stack::{Moment, StackNeeds};
use prof_core::{Cpu, GapCause, Nanos, Pid, Tid};

use super::buffer::{Contents, CpuBuffer, RawRecord};
use super::decode::{IN_HARDIRQ_OR_NMI, IN_SOFTIRQ};
use super::filters::Filters;
use super::keys::Keys;
use super::open::{self, EventPlan, Sizes};
use super::sampler;
use crate::backend::SMALLEST_STACK_BUFFER;
use crate::stacks::{Capture, Registers, UserStack};
use crate::tracefs::{Format, Place};
use crate::{Scope, Settings, host};

/// Each sample takes this much of the ring, however little of the stack is in use.
const USER_BYTES: u32 = 32 << 10;
const IN_INTERRUPT: u64 = IN_HARDIRQ_OR_NMI | IN_SOFTIRQ;

pub(super) struct StackBuffers {
    pub(super) buffers: Vec<CpuBuffer>,
    layout: Layout,
}

struct Layout {
    event_id: Place,
    current: Place,
    flags: Place,
    /// `sched_waking`'s id, and where it names the thread being woken.
    waking: Option<(u16, Place)>,
}

impl StackBuffers {
    /// The first format is `sched_switch`'s.
    pub(super) fn open(
        scope: &Scope,
        needs: StackNeeds,
        settings: &Settings,
        formats: &[Format],
        filters: &Filters,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let switch = &formats[0];
        let waking = formats.iter().find(|format| format.name == "sched_waking" && needs.wakers);
        let filtered =
            |format, filter| EventPlan { filter: Some(filter), ..EventPlan::tracepoint(format) };
        // A launched command can inherit an event, which spares everyone else.
        let launched = matches!(scope, Scope::Launched);
        let mut plans = Vec::new();
        if needs.waits_over.is_some() {
            plans.push(with_stack(
                filtered(switch, filters.leaving.clone()),
                needs,
                true,
                launched,
            ));
        }
        if let Some(waking) = waking {
            let woken = filters.wakeup.as_ref().map_or(String::new(), |woken| format!("&&{woken}"));
            let by_task = format!("!(common_flags&{IN_INTERRUPT}){woken}");
            plans.push(with_stack(filtered(waking, by_task), needs, true, launched));
            // The wakers that this leaves out get the kernel's part alone.
            let others =
                if launched { "pid>0".into() } else { format!("common_flags&{IN_INTERRUPT}") };
            plans.push(with_stack(filtered(waking, others + &woken), needs, false, false));
        }
        if let Some(sampling) = needs.sampling {
            plans.push(with_stack(
                sampler::plan(sampling, notes)?,
                needs,
                sampling.callers,
                launched,
            ));
        }

        let wanted = settings.stack_bytes(host::online_cpus()?.iter().count());
        let sizes = Sizes { wanted, least: SMALLEST_STACK_BUFFER };
        let contents =
            Contents { longest_record: USER_BYTES as usize + 2048, loss: GapCause::Stacks };
        let buffers =
            open::buffers(&plans, sizes, |size| settings.wake_level(size), contents, notes);
        let layout = Layout {
            event_id: switch.field("common_type")?,
            current: switch.field("common_pid")?,
            flags: switch.field("common_flags")?,
            waking: waking
                .map(|format| format.field("pid").map(|pid| (format.id, pid)))
                .transpose()?,
        };
        Ok(Self { buffers: buffers.context("cannot take stacks")?, layout })
    }

    pub(super) fn drain(
        &mut self,
        keys: &Keys,
        captures: &mut Vec<Capture>,
        gaps: &mut Vec<Record>,
    ) -> Result<()> {
        for buffer in &mut self.buffers {
            let cpu = buffer.cpu;
            buffer.drain(gaps, |raw, _| {
                if raw.kind == abi::PERF_RECORD_SAMPLE {
                    add(captures, self.layout.decode(raw, cpu, keys)?);
                }
                Some(())
            })?;
        }
        Ok(())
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

/// Gives every event the same layout of sample, since they share a ring.
fn with_stack(mut plan: EventPlan, needs: StackNeeds, copies: bool, inherited: bool) -> EventPlan {
    let attributes = &mut plan.attributes;
    let parts = abi::PERF_SAMPLE_CALLCHAIN
        | abi::PERF_SAMPLE_RAW
        | abi::PERF_SAMPLE_REGS_USER
        | abi::PERF_SAMPLE_STACK_USER;
    attributes.sample_type |= u64::from(parts);
    attributes.set_exclude_callchain_user(1);
    attributes.set_exclude_callchain_kernel((!needs.kernel).into());
    attributes.sample_max_stack = Capture::KERNEL_FRAMES as u16;
    attributes.sample_regs_user = Registers::PERF_MASK;
    attributes.sample_stack_user = if needs.user && copies { USER_BYTES } else { 0 };
    attributes.set_inherit(inherited.into());
    attributes.set_enable_on_exec(inherited.into());
    plan
}

impl Layout {
    fn decode(&self, raw: RawRecord, cpu: Cpu, keys: &Keys) -> Option<Capture> {
        let (pid, tid) = (Pid(raw.u32_at(0)?), Tid(raw.u32_at(4)?));
        let mut rest = Cursor(raw.body.get(16..)?);
        let frames = rest.word()?;
        let chain = (0..frames).map(|_| rest.word()).collect::<Option<Vec<u64>>>()?;
        let length = u32::from_ne_bytes(*rest.take(4)?.first_chunk()?);
        let fields = rest.take(length.into())?;
        let registers = match rest.word()? {
            0 => None,
            _ => Some(Registers::from_perf([rest.word()?, rest.word()?, rest.word()?])),
        };
        let memory = match rest.word()? {
            0 => &[],
            size => rest.take(size)?.get(..rest.word()? as usize)?,
        };

        // A sample that is no tracepoint's has only padding for fields.
        let (moment, subject, in_interrupt) = match (self.current.number(fields), self.waking) {
            (None, _) => (Moment::Sampled, keys.of(tid), false),
            (_, Some((id, woken))) if self.event_id.number(fields)? == u64::from(id) => (
                Moment::Waking,
                TaskKey(woken.number(fields)? as u32),
                self.flags.number(fields)? & IN_INTERRUPT != 0,
            ),
            (Some(current), _) => (Moment::Leaving, TaskKey(current as u32), false),
        };
        let registers = registers.filter(|registers| {
            registers.ip != 0
                && tid.0 as i32 > 0
                && (moment != Moment::Waking || !memory.is_empty())
        });
        Some(Capture {
            time: raw.time()?,
            cpu,
            subject,
            moment,
            in_interrupt,
            // The highest numbers mark where the kernel's part starts.
            kernel: chain.into_iter().filter(|address| *address < abi::PERF_CONTEXT_MAX).collect(),
            user: registers.map(|registers| UserStack {
                pid,
                tid,
                registers,
                memory: memory.into(),
            }),
        })
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    fn word(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(*self.take(8)?.first_chunk()?))
    }
}
