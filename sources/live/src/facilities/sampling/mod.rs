//! Samples running threads by a chosen event, by cycles, or else by the CPU clock.
//!
//! With the `bpf` backend, a program takes each sample's stack. It is in the scheduler's object,
//! because it uses that object's scope and stack buffer.

mod conditions;

use std::os::fd::{BorrowedFd, OwnedFd};

use anyhow::{Context, Result, bail, ensure};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Origin, Subscription, TaskKey};
use prof_core::stack::{Moment, Sampling};
use prof_core::{Cpu, GapCause, Pid, Schema, Tid};
use prof_kernel::host;
use prof_symbols::Capture;

use crate::facility::{Facility, Lookup, Opening, register_facility};
use crate::feed::{CpuCoverage, Feed, MIN_STACK_BUFFER, STACK_BUFFER, Sink};
use crate::perf::{Buffers, Contents, EventPlan, RawRecord, Sample, Sizes};
pub(crate) use conditions::Conditions;

const FACILITY: &str = "sampling";
const MAX_SAMPLE_RATE: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

register_facility!(Sampler);

struct Sampler;

impl Facility for Sampler {
    fn name(&self) -> &'static str {
        FACILITY
    }

    fn look_up(&self, origin: &Origin, _: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        Conditions::default().add(origin)?;
        Ok(vec![(origin.clone(), Schema::new(&origin.to_string(), &[]))])
    }

    fn open(&self, run: &mut Opening, _: &[&Subscription]) -> Result<()> {
        let Some(sampling) = run.needs.stacks.sampling else { return Ok(()) };
        let conditions = Conditions::of(run.needs)?;
        if let Some(name) =
            conditions.needs_program.as_ref().filter(|_| run.sample_program.is_none())
        {
            bail!("--{name} needs the bpf backend");
        }
        let plan = plan(sampling, &conditions, &mut run.notes)?;
        if conditions.interrupts_are_off == Some(true)
            && plan.attributes.type_ == abi::PERF_TYPE_SOFTWARE
        {
            let note = "only a hardware event can be sampled while interrupts are off; `prof irq-off` needs none";
            run.notes.push(note.into());
        }
        log::debug!("sampling by {} at {} Hz", plan.name, sampling.hertz);
        let feed = match run.sample_program.take() {
            Some(program) => with_program(plan, program, run)?,
            None => with_copied_stacks(plan, sampling, run)?,
        };
        run.feeds.push(Box::new(feed));
        Ok(())
    }
}

fn plan(sampling: Sampling, conditions: &Conditions, notes: &mut Vec<String>) -> Result<EventPlan> {
    let Sampling { hertz, in_user, in_kernel, by_clock, .. } = sampling;
    let highest =
        std::fs::read_to_string(MAX_SAMPLE_RATE).ok().and_then(|text| text.trim().parse().ok());
    let highest = highest.unwrap_or(u32::MAX);
    // Near its limit the kernel skips samples.
    ensure!(
        hertz <= highest / 2,
        "cannot sample at {hertz} Hz: it must be at most half of kernel.perf_event_max_sample_rate, which is {highest}"
    );

    let plan = |name: &str, kind, config: u32| {
        let mut plan = EventPlan::new(name, kind, config.into());
        plan.attributes.set_freq(1);
        plan.attributes.sample_freq = hertz.into();
        plan.attributes.set_exclude_user((!in_user).into());
        plan.attributes.set_exclude_kernel((!in_kernel).into());
        plan.attributes.set_exclude_guest(conditions.excludes_guests.into());
        plan
    };
    if let Some(event) = &conditions.event {
        let mut plan = plan(&event.name, event.perf_type(), event.config as u32);
        event.restrict(&mut plan.attributes);
        let first = host::online_cpus()?.iter().next().unwrap_or_default();
        let hint = "this machine may have no such counter; `prof stat -e` says which it has";
        return plan.open(first).context(hint).map(|_| plan);
    }
    if !by_clock {
        let cycles = plan("cycles", abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_CPU_CYCLES);
        if host::online_cpus()?.iter().all(|cpu: Cpu| cycles.open(cpu).is_ok()) {
            return Ok(cycles);
        }
        notes.push("sampling by the CPU clock, since this machine cannot count cycles".into());
    }
    let mut clock = plan("the CPU clock", abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CPU_CLOCK);
    clock.attributes.set_exclude_idle(1);
    Ok(clock)
}

/// The rings get no samples, only the kernel's notice that it has throttled them.
fn with_program(plan: EventPlan, program: OwnedFd, run: &mut Opening) -> Result<SampleFeed> {
    let plan = EventPlan { program: Some(program.into()), ..plan };
    let sizes = Sizes::new(32 << 10, rustix::param::page_size());
    let contents = Contents { max_record_bytes: 64, ..Contents::STACKS };
    let buffers = Buffers::open(&[plan], sizes, |size| size - 1, contents, &mut run.notes)?;
    Ok(SampleFeed { buffers, sample_type: None })
}

fn with_copied_stacks(
    mut plan: EventPlan,
    sampling: Sampling,
    run: &mut Opening,
) -> Result<SampleFeed> {
    let (needs, settings) = (run.needs.stacks, run.settings);
    plan.add_stack(needs, sampling.callers);
    plan.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_PERIOD);
    // Inheriting has a price here, paid only to keep from copying other processes' stacks.
    if run.can_inherit() && sampling.callers && needs.user {
        plan.inherit();
        run.notes.push(format!(
            "with stacks on the perf backend, the work of a process's exit is never sampled, and \
             nor is a thread that runs for less than 1/{} s",
            sampling.hertz
        ));
    }
    // The stacks of waits have large rings too, and samples are far rarer than they are.
    let share = if needs.waits_over.is_some() { 4 } else { 1 };
    let wanted = settings.stack_bytes(host::online_cpus()?.iter().count()) / share;
    let sizes = Sizes::new(wanted.max(MIN_STACK_BUFFER), MIN_STACK_BUFFER);
    let (sample_type, wake_level) = (plan.attributes.sample_type, |size| settings.wake_level(size));
    let buffers = Buffers::open(&[plan], sizes, wake_level, Contents::STACKS, &mut run.notes);
    Ok(SampleFeed {
        buffers: buffers.context("cannot take stacks")?,
        sample_type: Some(sample_type),
    })
}

struct SampleFeed {
    buffers: Buffers,
    /// The layout of samples, if they come through the rings.
    sample_type: Option<u64>,
}

impl Feed for SampleFeed {
    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        for buffer in &mut self.buffers.all {
            let cpu = buffer.cpu;
            buffer.drain(sink.round.buffer(STACK_BUFFER), |raw, _| {
                if let (abi::PERF_RECORD_SAMPLE, Some(sample_type)) = (raw.kind, self.sample_type) {
                    sink.captures.push(decode(raw, sample_type, cpu, sink.key_of)?);
                }
                Some(())
            })?;
        }
        Ok(())
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        if self.sample_type.is_some() { self.buffers.poll_fds() } else { Vec::new() }
    }

    fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage {
        self.buffers.cpu_online(cpu)
    }

    fn loss(&self) -> GapCause {
        GapCause::Stacks
    }
}

/// A sample starts with a pid, a tid, a time and a period.
fn decode(
    raw: RawRecord,
    sample_type: u64,
    cpu: Cpu,
    key_of: &dyn Fn(Tid) -> TaskKey,
) -> Option<Capture> {
    let (pid, tid) = (Pid(raw.u32_at(0)?), Tid(raw.u32_at(4)?));
    let sample = Sample::parse(raw.body.get(24..)?, sample_type)?;
    Some(Capture {
        time: raw.time()?,
        cpu,
        subject: key_of(tid),
        moment: Moment::Sampled,
        in_interrupt: false,
        period: raw.u64_at(16)?,
        kernel: sample.kernel_stack(),
        user: sample.user_stack(pid, tid),
    })
}
