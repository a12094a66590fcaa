//! What a trace says of itself. A recording holds this as JSON.

use anyhow::Result;
use prof_core::source::{Coverage, Needs, Origin};
use prof_core::stack::{Sampling, StackNeeds};
use prof_core::{CpuSet, Follow, Nanos, Plan};
use prof_kernel::{Backend, Scope, Started, host};
use serde::{Deserialize, Serialize};

/// What a trace says of itself. What it does not say is `None`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Header {
    /// What sort of file it is.
    #[serde(skip)]
    pub format: String,
    /// Where its events came from: a backend, `perf.data`, `trace.dat` or `text`.
    pub backend: String,
    /// The kernel's release.
    pub kernel: Option<String>,
    /// As in `x86_64`.
    pub architecture: Option<String>,
    /// How many CPUs the machine could have.
    pub cpus: Option<u32>,
    /// Each CPU's frequency at the start.
    pub cpu_hz: Vec<Option<u64>>,
    /// What its times are.
    #[doc(hidden)]
    pub clock: Clock,
    /// Whether it has every thread's events.
    pub whole_system: bool,
    /// What `-C` chose.
    pub chosen_cpus: Option<String>,
    /// The threshold for the stacks of waits, if it has any.
    pub stacks_over_ns: Option<u64>,
    /// How often running threads were sampled, if they were.
    pub sample_hz: Option<u32>,
    /// What a pair of probes added to a call, if functions were probed.
    pub probe_cost_ns: Option<u64>,
    /// What a reader must know of it.
    #[doc(hidden)]
    pub caveats: Caveats,
    /// Whether it has the events of wakers outside its scope.
    pub has_followed_threads: bool,
    pub(crate) has_all_switches: bool,
    /// Whether it has the switches of threads outside its scope too.
    pub(crate) has_others_switches: bool,
    pub(crate) user_frames: bool,
    pub(crate) kernel_frames: bool,
    pub(crate) sample_callers: bool,
    pub(crate) samples_by_clock: bool,
    pub(crate) unsampled: Option<Unsampled>,
    /// Why its samples cannot be used, if it has such.
    #[serde(skip)]
    pub(crate) unusable_samples: Option<String>,
}

/// The code that a sampler left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unsampled {
    User,
    Kernel,
}

/// What a trace's times are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Clock {
    /// As in `monotonic`.
    pub name: Option<String>,
    /// Whether they are cycles, not nanoseconds.
    pub counts_cycles: bool,
    /// Cycles a second.
    pub hz: Option<u64>,
    /// What to add for nanoseconds since 1970.
    pub wall_offset_ns: Option<i64>,
}

/// Where a trace gives less than the kernel would.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Caveats {
    /// It has `sched_waking` and no `sched_wakeup`.
    pub only_waking: bool,
    /// It has neither.
    pub no_wakeups: bool,
    /// It does not say in which context wakeups happened.
    pub no_context: bool,
    /// It does not say which process a thread is in.
    pub no_processes: bool,
    /// It has no `sched_switch`.
    pub no_switches: bool,
    /// It does not say on which CPU its samples were taken, and they stand as CPU 0's.
    pub no_cpus: bool,
}

impl Caveats {
    /// Those of a trace that has events of these names.
    pub(crate) fn of_events(has: impl Fn(&str) -> bool) -> Self {
        let (has_waking, has_wakeup) = (has("sched_waking"), has("sched_wakeup"));
        Self {
            only_waking: has_waking && !has_wakeup,
            no_wakeups: !has_waking && !has_wakeup,
            no_switches: !has("sched_switch"),
            ..Self::default()
        }
    }
}

impl Header {
    /// Describes a live run on this machine.
    pub fn of_live(started: &Started) -> Result<Self> {
        let system = rustix::system::uname();
        let (cpu_hz, is_switch) = (host::cpu_hertz()?, started.backend == Backend::Switch);
        Ok(Self {
            backend: started.backend.to_string(),
            kernel: Some(system.release().to_string_lossy().into()),
            architecture: Some(std::env::consts::ARCH.into()),
            cpus: Some(cpu_hz.len() as u32),
            cpu_hz,
            clock: Clock {
                name: Some("monotonic".into()),
                wall_offset_ns: Some(host::wall_offset()),
                ..Clock::default()
            },
            has_all_switches: started.coverage != Coverage::Partial,
            whole_system: !is_switch,
            caveats: Caveats { no_wakeups: is_switch, ..Caveats::default() },
            probe_cost_ns: started.probe_cost.map(|cost| cost.0),
            ..Self::default()
        })
    }

    /// The header of what a run with this plan and these needs takes from such a source.
    pub(crate) fn narrowed(&self, plan: &Plan, needs: &Needs) -> Self {
        let chosen_cpus = plan.cpus.as_ref().map(CpuSet::to_string);
        let mut header = Self { whole_system: plan.whole_system, chosen_cpus, ..self.clone() };
        header.has_others_switches = needs.all_switches && self.coverage() == Coverage::Everything;
        let can_follow = if self.format.is_empty() {
            self.backend == "bpf"
        } else {
            self.has_followed_threads || self.whole_system
        };
        header.has_followed_threads =
            needs.follow != Follow::None && can_follow && !plan.whole_system;
        // A file has the stacks that it has.
        if self.format.is_empty() {
            let StackNeeds { user, kernel, waits_over, sampling, .. } = needs.stacks;
            (header.user_frames, header.kernel_frames) = (user, kernel);
            header.stacks_over_ns = waits_over.map(|threshold| threshold.0);
            header.sample_hz = sampling.map(|sampling| sampling.hertz);
            header.sample_callers = sampling.is_some_and(|sampling| sampling.callers);
            header.samples_by_clock = sampling.is_some_and(|sampling| sampling.by_clock);
        }
        if header.clock.hz.take().is_some() {
            header.clock.counts_cycles = false;
        }
        header
    }

    /// Whether its times are cycles that cannot be converted.
    pub fn is_in_cycles(&self) -> bool {
        self.clock.counts_cycles && self.clock.hz.is_none()
    }

    /// Whether it is prof's own format.
    pub fn is_recording(&self) -> bool {
        self.format.starts_with("recording")
    }

    /// Needs that ask for just the stacks that it has.
    pub fn stacks(&self) -> StackNeeds {
        let mut needs = StackNeeds::default();
        (needs.user, needs.kernel) = (self.user_frames, self.kernel_frames);
        (needs.waits_over, needs.wakers) =
            (self.stacks_over_ns.map(Nanos), self.stacks_over_ns.is_some());
        let (by_clock, callers) = (self.samples_by_clock, self.sample_callers);
        needs.sampling = self.sample_hz.map(|hertz| Sampling {
            hertz,
            in_user: true,
            in_kernel: true,
            by_clock,
            callers,
        });
        needs
    }

    /// Which switches it has.
    pub fn coverage(&self) -> Coverage {
        match (self.has_all_switches, self.whole_system || self.has_others_switches) {
            (true, true) => Coverage::Everything,
            (true, false) => Coverage::Complete,
            (false, _) => Coverage::Partial,
        }
    }

    /// Fails if totals are wanted for a smaller part than they were kept for.
    pub(crate) fn check_totals(&self, scope: &Scope, needs: &Needs) -> Result<()> {
        let mut origins = needs.subscriptions.iter().map(|wanted| &wanted.origin);
        let Some(totals) = origins.find(|origin| matches!(origin, Origin::Totals { .. })) else {
            return Ok(());
        };
        anyhow::ensure!(
            matches!(scope, Scope::System),
            "it has {totals} only as a total for everything that was recorded, so -p and -t do not apply"
        );
        anyhow::ensure!(
            needs.cpus.is_none() || self.whole_system || self.chosen_cpus.is_some(),
            "it has {totals} only as a total for all CPUs; give -C when you record"
        );
        Ok(())
    }

    /// Says where it falls short of `needs`. Fails if the result would be wrong or empty.
    pub(crate) fn shortfalls(&self, needs: &Needs, by_process: bool) -> Result<Vec<String>> {
        let (stacks, caveats) = (&needs.stacks, &self.caveats);
        let recorder = if self.backend == "perf.data" { "perf record" } else { "prof record" };
        if let Some(sampling) = stacks.sampling.filter(|_| !stacks.samples_are_optional) {
            let Some(hertz) = self.sample_hz else {
                let why = self.unusable_samples.as_deref();
                let why = why.unwrap_or("it has no samples that prof can use");
                anyhow::bail!("{why}; record some with `{recorder} -g -F 99`");
            };
            anyhow::ensure!(
                hertz == sampling.hertz,
                "it was sampled at {hertz} Hz; give -F {hertz}"
            );
        }
        let held = self.stacks_over_ns.map(Nanos);
        let threshold = format!(
            "it has stacks only for waits over {} us; the rest show [no stack]",
            held.unwrap_or_default().0 as f64 / 1e3
        );
        let has_stacks = held.is_some() || self.sample_hz.is_some();
        let sampled =
            |part: fn(Sampling) -> bool| self.sample_hz.and(stacks.sampling).is_some_and(part);
        let all = [
            (
                needs.all_switches && self.coverage() != Coverage::Everything,
                "it lacks the switches of threads outside its scope; `prof record -e why` takes them",
            ),
            (
                stacks.sampling.is_some() && self.sample_hz.is_none() && held.is_some(),
                &*format!(
                    "it has no samples, so running code has no stack; `{recorder} -g -F 99` takes them"
                ),
            ),
            (
                caveats.no_switches && needs.switch_ins,
                "it has no sched_switch events, so no thread has a state",
            ),
            (
                caveats.only_waking && needs.wakeups,
                "it has no sched_wakeup, so sleeps end at sched_waking, a little early",
            ),
            (
                caveats.no_wakeups && needs.wakeups && !caveats.no_switches,
                "it has no wakeups, so each sleep includes the run delay after it",
            ),
            (
                caveats.no_context && needs.wakers,
                "it does not tell a thread's wakeups from an interrupt's, so wakers are unknown; tracefs's option irq-info and `trace-cmd report -l` show that",
            ),
            (
                caveats.no_processes && by_process,
                "it does not say which process a thread is in, so -p finds only main threads and what they start",
            ),
            (
                stacks.waits_over.is_some() && held.is_none(),
                &format!("it has no stacks of waits that prof can use; `{recorder} -g` takes them"),
            ),
            (stacks.waits_over.zip(held).is_some_and(|(wanted, held)| wanted < held), &threshold),
            (
                stacks.any() && has_stacks && stacks.user && !self.user_frames,
                "its stacks have no user frames",
            ),
            (
                stacks.any() && has_stacks && stacks.kernel && !self.kernel_frames,
                "its stacks have no kernel frames",
            ),
            (
                sampled(|sampling| sampling.callers) && !self.sample_callers,
                &format!(
                    "its samples have only their innermost frame; `{recorder} -g` takes whole stacks"
                ),
            ),
            (
                sampled(|sampling| sampling.in_kernel) && self.unsampled == Some(Unsampled::Kernel),
                "only user code was sampled, so time in the kernel is left out",
            ),
            (
                sampled(|sampling| sampling.in_user) && self.unsampled == Some(Unsampled::User),
                "only the kernel was sampled, so time in user code is left out",
            ),
            (
                sampled(|sampling| sampling.by_clock) && !self.samples_by_clock,
                "its samples may be by cycles, so times on a CPU are rough; `prof record -F` samples by the clock",
            ),
        ];
        Ok(all.iter().filter(|(applies, _)| *applies).map(|(_, note)| (*note).into()).collect())
    }
}
