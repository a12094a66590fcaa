//! Sets up the BPF programs for one run, and attaches those that it needs.

use anyhow::{Context, Result, bail};
use bytemuck::Zeroable;
use prof_core::source::Needs;
use prof_core::{Follow, StateSet};
use prof_kernel::{Scope, host};

use super::by_call::{call_classes, call_uses};
use super::objects::{self, SURVEY};
use super::percpu::PreemptCount;
use super::resuming::Resuming;
use super::shared::limit::{
    CONNECTIONS, ENDPOINTS, INDEX_BITS, PYTHON_CODES, SEGMENTS, THREAD_NOTES, TID_BITS,
};
use super::shared::{Settings, moment};
use super::sizes::Sizes;
use super::traffic;
use super::{counting, gates};
use crate::bpf::{Ebpf, Kernel, Loader};
use crate::facilities::sampling::Conditions;
use crate::reader_thread::current_tid;

static OBJECT: &[u8] = aya::include_bytes_aligned!("bpf/sched.bpf.o");
static WITH_OBJECTS: &[u8] = aya::include_bytes_aligned!("bpf/with_objects.bpf.o");
static WITH_COUNTING: &[u8] = aya::include_bytes_aligned!("bpf/with_counting.bpf.o");
static UNTYPED: &[u8] = aya::include_bytes_aligned!("bpf/untyped.bpf.o");
const MAX_PYTHONS: u32 = 1 << 13;
const MAX_THROTTLES: u32 = 1 << 13;
/// Room for about 14,000 births, renames and moves between rounds.
const NOTICE_BYTES: u32 = 1 << 20;

/// Room for about 30,000 objects between rounds.
const OBJECT_BYTES: u32 = 1 << 22;

/// Those that note what threads do with sockets, locks and disks. What each records is consumed by
/// an earlier one, so that nothing is left set for want of the hook that clears it.
const OBJECT_HOOKS: [&str; 7] = [
    "softirq_entry",
    "netif_receive_skb",
    "inet_sock_set_state",
    "tcp_probe",
    "net_dev_queue",
    "tcp_rcv_space_adjust",
    "block_bio_queue",
];
const SOCKET_CALLS: [&str; 2] = ["sock_send_length", "sock_recv_length"];
const KERNEL_LOCKS: [&str; 2] = ["contention_end", "contention_begin"];

/// Programs that work only together, and what is missing without them.
type Group = (&'static [&'static str], &'static str);

const OBJECT_GROUPS: [Group; 3] = [
    (&OBJECT_HOOKS, "a chain ends at a TCP socket"),
    (&SOCKET_CALLS, "a request on a Unix socket is seen only if it wakes the server"),
    (&KERNEL_LOCKS, "most of the kernel's own locks have no names or holders"),
];
const TRAFFIC_GROUPS: [Group; 2] = [
    (&traffic::TCP_HOOKS, "requests over TCP are not counted"),
    (&traffic::UNIX_HOOKS, "requests on Unix sockets are not counted"),
];

pub(super) const CENSUS: &str = "census";
pub(super) const SAMPLE: &str = "sample";

pub(super) struct Loaded {
    pub(super) ebpf: Ebpf,
    /// The names of the programs.
    pub(super) attached: Vec<&'static str>,
    pub(super) scope_words: usize,
    pub(super) resuming: Option<Resuming>,
}

pub(super) fn load(
    kernel: Kernel,
    scope: &Scope,
    needs: &Needs,
    sizes: &Sizes,
    notes: &mut Vec<String>,
) -> Result<Loaded> {
    let mut settings = settings(scope, needs, sizes)?;
    let is_typed = kernel.is_typed;
    let stacks = needs.stacks;
    let resuming = stacks.waits_over.and_then(|_| Resuming::find(&kernel));
    let mut sizes = *sizes;
    if resuming.is_some() {
        settings.wait_stacks = moment::RESUMING as u8;
        sizes.stack_bytes /= sizes.thrift;
    } else if stacks.waits_over.is_some() {
        settings.wait_stacks = moment::LEAVING as u8;
        notes.push(Resuming::LACK.into());
    }
    let has_traffic = traffic::kind(needs).is_some();
    settings.traffic = has_traffic.into();
    if needs.wakers || settings.objects != 0 || has_traffic {
        let count = PreemptCount::of(&kernel);
        log::debug!("telling interrupts from threads by {count:?}");
        settings.interrupt_bits = count.interrupt_bits;
        settings.preempt_count_from_runqueue = count.from_runqueue.unwrap_or(0).cast_unsigned();
        if count.from_runqueue.is_none() && !cfg!(target_arch = "aarch64") {
            let note = "neither this kernel's BTF nor /proc/kallsyms shows its per-CPU variables, so \
                        wakers other than timers are unknown; --backend perf names them";
            notes.push(note.into());
        }
    }
    let has_objects = settings.objects != 0;
    let mut groups = Vec::new();
    groups.extend(OBJECT_GROUPS.iter().filter(|_| has_objects));
    groups.extend(TRAFFIC_GROUPS.iter().filter(|_| has_traffic));
    let optional_hooks = available_hooks(&groups, &kernel, notes);
    settings.socket_calls = optional_hooks.contains(&SOCKET_CALLS[0]).into();
    let is_counting = counting::request(scope, needs).is_some();
    let object = match (is_counting, has_objects || has_traffic) {
        _ if !is_typed => UNTYPED,
        (true, _) => WITH_COUNTING,
        (false, true) => WITH_OBJECTS,
        (false, false) => OBJECT,
    };
    if has_objects && needs.stacks.kernel && !kernel.has_own_types {
        notes.push("with --btf, a thread that stays blocked has no kernel stack".into());
    }
    let with_stacks = |count: u32| {
        if stacks.of_waits_or_samples() { count } else { 1 }
    };
    let scope_bits = match (settings.by_process, settings.by_thread) {
        (0, 0) => 64,
        _ if settings.follow != 0 => 4 << TID_BITS,
        (_, 0) => 1 << TID_BITS,
        _ => 2 << TID_BITS,
    };
    let all_slots = u32::try_from(sizes.cpus * sizes.slots).context("the buffers are too large")?;
    let drafts = with_stacks(sizes.cpus as u32 * moment::MOMENTS);
    let entries = [
        ("rings", sizes.cpus as u32),
        ("slots", all_slots),
        ("bursts", (sizes.burst_places + sizes.cpus) as u32),
        ("probe_outputs", (sizes.cpus as u32 * settings.probe_columns).max(1)),
        ("probe_arguments", settings.probe_columns.max(1)),
        ("notices", NOTICE_BYTES),
        ("scope", scope_bits / 64),
        ("stacks", with_stacks(sizes.stack_bytes as u32)),
        ("drafts", drafts),
        ("python_drafts", drafts),
        ("python_codes", with_stacks(PYTHON_CODES)),
        ("python_threads", with_stacks(1 << INDEX_BITS)),
        ("pythons", with_stacks(MAX_PYTHONS)),
        ("wait_starts", with_stacks(1 << INDEX_BITS).max(u32::from(has_objects) << INDEX_BITS)),
        ("objects", OBJECT_BYTES.min(sizes.stack_bytes as u32 / 4).max(OBJECT_BYTES / 4)),
        ("segments", SEGMENTS),
        ("connections", CONNECTIONS),
        ("thread_notes", THREAD_NOTES),
        ("deliveries", sizes.cpus as u32),
        ("waiter_drafts", sizes.cpus as u32 + 1),
        ("traffic", if has_traffic { sizes.traffic_bytes as u32 } else { 1 }),
        ("endpoints", if has_traffic { ENDPOINTS } else { 1 }),
        ("throttles", if needs.reasons { MAX_THROTTLES } else { 1 }),
    ];
    let entries = [&entries[..], &counting::map_entries(&settings, sizes.cpus)].concat();
    let mut loader = Loader::new(object, kernel, bytemuck::bytes_of(&settings), &entries)?;

    let mut attached = tracepoints(scope, needs);
    optional_hooks.iter().chain(&attached).try_for_each(|name| loader.attach_to(name, name))?;
    attached.extend(resuming.as_ref().map(|hook| hook.attach(&mut loader)).transpose()?);
    loader.load_iterator(CENSUS)?;
    if has_objects {
        loader.load_iterator(SURVEY)?;
    }
    if is_counting {
        loader.load_iterator(counting::OPEN_STAYS)?;
    }
    if settings.count_layers != 0 {
        counting::load_layers(&mut loader)?;
    }
    if stacks.sampling.is_some() {
        loader.load_sampler(SAMPLE)?;
    }
    gates::load(&mut loader, needs, is_typed)?;
    Ok(Loaded { ebpf: loader.finish(), attached, scope_words: scope_bits as usize / 64, resuming })
}

fn available_hooks(
    groups: &[Group],
    kernel: &Kernel,
    notes: &mut Vec<String>,
) -> Vec<&'static str> {
    let mut hooks = Vec::new();
    for &(group, lack) in groups {
        match group.iter().find(|name| !kernel.has_tracepoint(name)) {
            Some(name) => notes.push(format!("this kernel has no {name}, so {lack}")),
            None => {
                let new: Vec<_> = group.iter().filter(|name| !hooks.contains(*name)).collect();
                hooks.extend(new)
            }
        }
    }
    hooks
}

fn tracepoints(scope: &Scope, needs: &Needs) -> Vec<&'static str> {
    let mut names = vec!["task_newtask", "task_rename", "sched_process_exec", "sched_switch"];
    if needs.wakeups || counting::request(scope, needs).is_some() {
        names.extend(["sched_wakeup", "sched_wakeup_new"]);
    }
    if needs.wakers || objects::are_wanted(needs) {
        // Exits first, so that no CPU is left marked as being in a timer.
        names.extend(["hrtimer_expire_exit", "timer_expire_exit"]);
        names.extend(["hrtimer_expire_entry", "timer_expire_entry", "sched_waking"]);
    }
    if matches!(scope, Scope::Cgroups(_)) {
        names.push("cgroup_attach_task");
    }
    names
}

fn set_conditions(settings: &mut Settings, conditions: &Conditions) {
    settings.unsampled_pid = conditions.excluded.map_or(0, |pid| pid.0);
    settings.least_running = conditions.least_running.unwrap_or(0);
    settings.most_running = conditions.most_running.unwrap_or(u32::MAX);
    settings.unsampled_policies = conditions.policy.map_or(0, |policy| !(1 << policy));
    settings.unsampled_interrupts =
        conditions.interrupts_are_off.map_or(0, |off| 1 << u8::from(off));
    if let Some(priorities) = &conditions.priorities {
        for (priority, is_unsampled) in (-1..).zip(&mut settings.unsampled_priorities) {
            *is_unsampled = (!priorities.contains(priority)).into();
        }
    }
}

fn settings(scope: &Scope, needs: &Needs, sizes: &Sizes) -> Result<Settings> {
    let mut settings = Settings::zeroed();
    settings.slots = sizes.slots as u32;
    settings.traffic_level = sizes.traffic_bytes as u32 / 8;
    settings.probe_columns = gates::columns(needs);
    settings.reads_arguments = gates::reads_arguments(needs).into();
    set_conditions(&mut settings, &Conditions::of(needs)?);
    settings.burst_places = sizes.burst_places as u32;
    settings.longest_summed = needs.summing.map_or(0, |allowance| allowance.longest.0);
    settings.wake_level = sizes.wake_level as u32;
    // Whether a wait has an object depends on when it began.
    let switch_outs = if objects::are_wanted(needs) { StateSet::ALL } else { needs.switch_outs };
    settings.switch_outs = switch_outs.iter().map(|state| 1 << state as u32).sum();
    settings.switch_ins = needs.switch_ins.into();
    settings.all_switches = needs.all_switches.into();
    settings.wakeups = needs.wakeups.into();
    counting::configure(&mut settings, scope, needs);
    if needs.reasons || objects::are_wanted(needs) {
        (settings.reasons, settings.calls) = (1, bytemuck::must_cast(call_classes()));
        if objects::are_wanted(needs) {
            (settings.objects, settings.uses) = (1, call_uses());
        }
    }
    // In the whole system there is nobody left to follow.
    let follow = if matches!(scope, Scope::System) { Follow::None } else { needs.follow };
    settings.follow = follow as u8;
    let stacks = needs.stacks;
    settings.stack_threshold = stacks.waits_over.unwrap_or_default().0;
    settings.short_wait_stacks = stacks.short_waits.into();
    settings.waker_stacks = stacks.wakers.into();
    settings.user_stacks = (stacks.user && stacks.of_waits_or_samples()).into();
    settings.kernel_stacks = stacks.kernel.into();
    settings.sample_callers = stacks.sampling.is_some_and(|sampling| sampling.callers).into();
    settings.pid_namespace = host::pid_namespace().unwrap_or(0);
    settings.weak_memory_order = (!cfg!(target_arch = "x86_64")).into();
    match scope {
        Scope::System => {}
        Scope::Launched => {
            (settings.by_process, settings.follow_children) = (1, 1);
            // What prof's other threads start, such as the command of `--exec`, stays outside.
            settings.launcher = current_tid().0;
        }
        Scope::Attached { pids, tids, children, .. } => {
            settings.by_process = (!pids.is_empty()).into();
            settings.by_thread = (!tids.is_empty()).into();
            settings.follow_children = (*children).into();
        }
        Scope::Cgroups(cgroups) => {
            (settings.by_process, settings.follow_children) = (1, 1);
            settings.cgroup_hierarchy = cgroups.hierarchy;
            settings.cgroup_count = cgroups.chosen.len() as u32;
        }
        other => bail!("it does not support the scope {other:?}"),
    }
    Ok(settings)
}
