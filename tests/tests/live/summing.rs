//! The short stays of busy threads, which the kernel sums for `why` and `guard`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::Command;
use std::rc::Rc;
use std::sync::mpsc::channel;

use prof_core::sched::Reason;
use prof_core::stay::Stay;
use prof_core::summing::{Allowance, Sum};
use prof_core::{
    Batch, Context, Device, Error, Filter, Kind, Nanos, Outcome, Pid, Producers, Setup, State, Tid,
};
use prof_session::{Config, LiveSource, Session};
use prof_sources::Scope;
use prof_tests::replay::{device, rows};
use prof_tests::system::allowed_cpus;
use prof_tests::{Rows, number};
use rustix::process::Signal;

use crate::counting::Starter;
use crate::harness::{Live, MILLISECOND, PROF, Running, WORKLOAD, finish, gated};
use crate::kernel::is_emulated;
use crate::programs::Programs;

const SUMMED: &str = "were summed";

/// One thread's stays and sums.
#[derive(Debug, Default)]
struct Account {
    blocks: u64,
    /// The waits for the kernel's locks since its last other sleep.
    last_locks: u64,
    summed: u64,
    reached: Option<Nanos>,
    /// How often one did not start where the one before had ended.
    breaks: u64,
}

#[derive(Default)]
struct Accountant(Rc<RefCell<BTreeMap<Tid, Account>>>, Option<Kind>);

impl Device for Accountant {
    fn producers(&self) -> Result<Producers, Error> {
        device("why").producers()
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.1 = Some(setup.want_named(Sum::NAME)?);
        setup.want_named(Stay::NAME).map(drop)
    }

    fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        filter.summing = Some(Allowance::ANY);
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        for event in batch.events() {
            let mut all = self.0.borrow_mut();
            let own = all.entry(context.thread(event.thread).tid).or_default();
            let (start, length, state, reason, count) = if Some(event.kind) == self.1 {
                let sum: Sum = batch.payload(event).unwrap();
                own.summed += u64::from(sum.count);
                (event.time, Nanos(sum.length.into()), sum.state, sum.reason, sum.count.into())
            } else {
                let stay: Stay = batch.payload(event).unwrap();
                (stay.start, stay.duration, stay.state, stay.reason, 1)
            };
            own.breaks +=
                u64::from(own.reached.replace(start + length).is_some_and(|end| end != start));
            if matches!(state, State::Sleeping | State::Uninterruptible) && count > 0 {
                own.blocks += count;
                own.last_locks = if reason == Reason::Lock { own.last_locks + count } else { 0 };
            }
        }
        Ok(())
    }
}

#[test]
fn stays_and_sums_cover_each_threads_time_once_and_count_its_sleeps_as_the_kernel_does() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let crowd = format!("crowd {} 1200 30", if is_emulated() { 32 } else { 200 });
    let mut summed = 0;
    for load in ["crowd 2 400 30", &crowd, "handoff 3000"] {
        let workload = gated(load);
        let scope = Scope::attached(vec![Pid(workload.process.pid())], Vec::new(), true);
        let (mut reports, (starter, started), accountant) =
            (Vec::new(), channel(), Accountant::default());
        let seen = accountant.0.clone();
        let mut session = Session::open(Config::new(LiveSource::attach(scope))).unwrap();
        session.add_root("why", device("why"));
        session.add_root("accountant", Box::new(accountant));
        session.add_sink(&mut reports);
        session.add_sink(Starter(starter));
        let running = std::thread::spawn(move || started.recv().map(|()| workload.run_to_exit()));
        session.run().unwrap();
        let (accounts, run, seen) =
            (running.join().unwrap().unwrap().of("account"), rows(&reports), seen.take());

        let hidden = run.of("lost").with("cause", "unreported");
        assert_eq!(
            hidden.0.len() + run.of("lost").with("cause", "stacks").0.len(),
            run.of("lost").0.len(),
            "{load}: {:?}",
            run.of("lost")
        );
        let mut breaks = 0;
        for account in &accounts.0 {
            let (own, blocks) =
                (&seen[&Tid(number(&account["tid"]) as u32)], number(&account["blocks"]));
            // It may block again on its way out, and unmaps its stacks while prof reads those of others.
            let most = blocks + own.last_locks.max(3);
            assert!(
                (blocks..=most + own.breaks).contains(&(own.blocks + own.breaks)),
                "{load}: {own:?}, {account}"
            );
            breaks += own.breaks;
        }
        assert!(breaks <= 2 * hidden.sum("events"), "{load}: {breaks} breaks, {hidden:?}");
        summed += seen.values().map(|own| own.summed).sum::<u64>();
    }
    assert!(summed > 1_000, "{summed}");
}

/// The time that the busy threads waited for the holder's sleep.
fn stall(rows: &Rows) -> Rows {
    let is_stall = |cause: &&serde_json::Value| {
        let last = cause["chain"].as_array().unwrap().last().unwrap();
        cause["comm"] == "busy" && last["comm"] == "holder" && cause["root"] == "timer"
    };
    Rows(rows.of("cause").0.iter().filter(is_stall).cloned().collect())
}

#[test]
fn a_stall_among_busy_threads_is_found_with_its_stack_and_exact_turns_summing_off() {
    let Some(live) = Live::take_turn("bpf") else { return };
    // With this many, a slow machine's ticks outgrow the stall, and only `--than` keeps it from being summed.
    let many = ("--than 100ms -m 2048", if is_emulated() { 16 } else { 300 });
    for (options, pairs) in [("", 2), many, ("--exact -m 4096", 1)] {
        let output =
            live.run(&format!("why {options}"), &format!("exec {WORKLOAD} crowd {pairs} 1000 300"));
        let (rows, is_exact) = (output.rows(), options.contains("--exact"));
        assert_eq!(output.stderr.contains(SUMMED), !is_exact, "{}", output.stderr);
        assert_eq!(rows.of("lost").with("cause", "overflow").0.len(), 0);
        let on_lock =
            stall(&rows).0.into_iter().filter(|cause| cause["chain"][0]["reason"] == "futex");
        let longest = on_lock.max_by_key(|cause| number(&cause["max_ns"])).unwrap();
        assert!(number(&longest["max_ns"]) > 250 * MILLISECOND, "{longest}");
        assert!(longest["chain"][0]["stack"].to_string().contains("lock"), "{longest}");
    }
}

#[test]
fn a_storm_is_summed_and_not_lost_while_prof_is_stopped() {
    let Some(live) = Live::take_turn("bpf") else { return };
    // Its events would not fit in the buffer.
    let mut load = gated(&format!("storm {} 40 3000", allowed_cpus()[0]));
    let prof = live.start(&format!("why --no-stacks -p {}", load.process.pid()));
    prof.process.stop();
    load.release();
    load.done();
    prof.process.signal(Signal::CONT);
    drop(load);
    let output = prof.wait();
    assert_eq!(output.rows().of("lost").with("cause", "overflow").0.len(), 0);
    assert!(output.stderr.contains(SUMMED), "{}", output.stderr);
}

#[test]
fn a_guard_saves_and_explains_a_stall_among_busy_threads() {
    let Some(_live) = Live::take_turn("bpf") else { return };
    let (programs, load) = (Programs::new(), gated("crowd 2 1500 300"));
    let mut guard = Command::new(PROF);
    guard.args([
        "guard",
        "--format=json",
        "--on=blocked>200ms",
        "--dir",
        &programs.path("incidents"),
    ]);
    let mut guard = Running::start(guard.arg(format!("-p{}", load.process.pid())), None);
    guard.await_stderr("guarding against");
    load.run_to_exit();
    let incidents = guard.wait().rows().of("incident");
    let incident =
        incidents.0.iter().find(|incident| incident["chain"][1]["comm"] == "holder").unwrap();
    let trace = format!("{}/trace.prof", incident["path"].as_str().unwrap());
    let replay =
        |profiler| finish(Command::new(PROF).args([profiler, "--format=json", "--input", &trace]));
    let why = replay("why");
    assert!(stall(&why.rows()).sum("total_ns") > 250 * MILLISECOND && why.stderr.contains(SUMMED));
    let mut lost = why.rows().of("lost");
    // Emulated CPUs take turns, so the stacks of a storm's first moments may overflow before prof runs.
    lost.0.retain(|row| !(is_emulated() && row["cause"] == "stacks"));
    assert_eq!(lost, lost.with("cause", "unreported"));
    assert!(replay("task-state").stderr.contains("leaves them out"));
}
