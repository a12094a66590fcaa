//! Workloads with known answers. Threads that matter print the kernel's account of themselves.

mod sys;

use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};
use prof_tests::system::{allowed_cpus, pin};
use serde_json::json;
use sys::{name_thread, print_account};

#[derive(Parser)]
struct Arguments {
    /// Say "ready", wait for a line, work, say "done", and wait for the end of input
    #[arg(long)]
    gated: bool,
    /// The main thread's name
    #[arg(long)]
    name: Option<OsString>,
    #[command(subcommand)]
    workload: Workload,
}

#[derive(Subcommand)]
enum Workload {
    /// Sleeps some times
    Sleep { times: u32, millis: u64 },
    /// Spins 5 ms and sleeps 5 ms, moving to another CPU each time
    Cycle { times: usize },
    /// Two threads spin on one CPU
    Spinners { millis: u64 },
    /// A real-time thread keeps a lesser one named "starved" off its CPU
    Starve { millis: u64 },
    /// Two threads on different CPUs wake each other, often before the other is off its CPU
    Handoff { times: u32 },
    /// A thread sleeps while another signals it as fast as it can
    Signalled { times: u32 },
    /// Waits in vfork for a child that sleeps
    Vfork { millis: u64 },
    /// Keeps a child named "traced" stopped under ptrace
    Traced { millis: u64 },
    /// Forks children that each sleep 1 ms
    Children { count: u32 },
    /// Starts threads named "sleeper" that all exist at once, and each sleep some times
    Threads { count: usize, times: u32, millis: u64 },
    /// Starts threads named "sleeper" one after another, which each sleep some times
    Relay { count: usize, times: u32, millis: u64 },
    /// A second thread sleeps twice, then runs `workload sleep 3 5` in place of the process
    ExecFromThread,
    /// Forks children one after another, all with one pid; the nth sleeps n times
    ReusePid { count: u32 },
    /// Sleeps 3 times as "wanted", 5 times as "other", and 4 times as "wanted" again
    Rename,
    /// Names a thread "wanted" while it is blocked, which it stays
    NameBlocked { millis: u64 },
    /// Starts this many short-lived threads, and a process with a new name for every tenth
    Churn { threads: u64 },
    /// Pairs of threads named "busy" pass a byte to and fro, and take one lock each time. Half way, a
    /// thread named "holder" sleeps with that lock
    Crowd { pairs: usize, millis: u64, stall_millis: u64 },
    /// Two processes on one CPU pass a byte to and fro; prints each burst's time
    Storm {
        cpu: usize,
        bursts: u32,
        switches: u32,
        /// Before each burst, also time the same system calls without a switch
        #[arg(long)]
        calibrate: bool,
    },
}

fn main() {
    let Arguments { gated, name, workload } = Arguments::parse();
    if let Some(name) = name {
        name_thread(name.as_bytes());
    }
    if gated {
        println!("ready");
        std::io::stdin().read_line(&mut String::new()).unwrap();
    }
    work(workload);
    if gated {
        println!("done");
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    }
}

fn sleeps(times: u32, millis: u64) {
    (0..times).for_each(|_| sleep(Duration::from_millis(millis)));
}

fn spin(millis: u64) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(millis) {}
}

/// Runs `work(0)` and `work(1)` in new threads, which then give their accounts.
fn pair(work: impl Fn(usize) + Sync) {
    scope(|threads| {
        for index in 0..2 {
            let work = &work;
            threads.spawn(move || {
                work(index);
                print_account();
            });
        }
    });
}

fn work(workload: Workload) {
    let cpus = allowed_cpus();
    let pin_to = |index: usize| pin(cpus[index % cpus.len()]);
    match workload {
        Workload::Sleep { times, millis } => {
            sleeps(times, millis);
            print_account();
        }
        Workload::Cycle { times } => {
            for index in 0..times {
                pin_to(index);
                spin(5);
                sleeps(1, 5);
            }
            print_account();
        }
        Workload::Spinners { millis } => {
            pin_to(0);
            // They end together, or else one could wait a whole slice after giving its account.
            let end = Instant::now() + Duration::from_millis(millis);
            pair(|_| while Instant::now() < end {});
        }
        Workload::Starve { millis } => starve(millis, || pin_to(cpus.len() - 1)),
        Workload::Handoff { times } => {
            let pipes = [std::io::pipe().unwrap(), std::io::pipe().unwrap()];
            pair(|index| {
                pin_to(index);
                let (mut input, mut output) = (&pipes[index].0, &pipes[1 - index].1);
                // There is one byte between them, so one of the two always has to wait.
                output.write_all(&b"."[index..]).unwrap();
                for _ in 0..times {
                    input.read_exact(&mut [0]).unwrap();
                    output.write_all(b".").unwrap();
                }
            });
        }
        Workload::Signalled { times } => signalled(times, pin_to),
        Workload::Vfork { millis } => {
            sys::fork(libc::CLONE_VFORK, None, || {
                sys::die_with_parent();
                name_thread(b"child");
                sleeps(1, millis);
            });
            sys::wait_for_children();
        }
        Workload::Traced { millis } => {
            let child = sys::fork(0, None, || {
                name_thread(b"traced");
                sys::stop_traced();
            });
            rustix::process::wait(rustix::process::WaitOptions::empty()).unwrap();
            sleeps(1, millis);
            let child = rustix::process::Pid::from_raw(child).unwrap();
            rustix::process::kill_process(child, rustix::process::Signal::KILL).unwrap();
            sys::wait_for_children();
        }
        Workload::Children { count } => {
            for _ in 0..count {
                sys::fork(0, None, || {
                    name_thread(b"child");
                    sys::sleep_until_blocked(Duration::from_millis(1));
                    print_account();
                });
            }
            sys::wait_for_children();
        }
        Workload::Threads { count, times, millis } => threads(count, times, millis),
        Workload::Relay { count, times, millis } => {
            for _ in 0..count {
                let sleeper = std::thread::Builder::new().name("sleeper".into()).spawn(move || {
                    (0..times)
                        .for_each(|_| sys::sleep_until_blocked(Duration::from_millis(millis)));
                    print_account();
                });
                sleeper.unwrap().join().unwrap();
            }
        }
        Workload::ExecFromThread => {
            let exec = || {
                sleeps(2, 5);
                panic!(
                    "{}",
                    std::process::Command::new(std::env::current_exe().unwrap())
                        .args(["sleep", "3", "5"])
                        .exec()
                )
            };
            std::thread::Builder::new().name("second".into()).spawn(exec).unwrap().join().unwrap()
        }
        Workload::ReusePid { count } => {
            let mut pid = None;
            for nth in 1..=count {
                pid = Some(sys::fork(0, pid, || {
                    name_thread(format!("life-{nth}").as_bytes());
                    sleeps(nth, 2);
                }));
                sys::wait_for_children();
                // Lets the child make its last switch, which a real reuse is never ahead of.
                sleeps(1, 5);
            }
            print_account();
        }
        Workload::Rename => {
            for (name, times) in [("wanted", 3), ("other", 5), ("wanted", 4)] {
                name_thread(name.as_bytes());
                sleeps(times, 5);
            }
        }
        Workload::NameBlocked { millis } => scope(|threads| {
            let (sender, tid) = std::sync::mpsc::channel();
            threads.spawn(move || {
                sender.send(rustix::thread::gettid().as_raw_pid()).unwrap();
                sleeps(1, millis);
            });
            let tid = tid.recv().unwrap();
            sleeps(1, 20);
            std::fs::write(format!("/proc/self/task/{tid}/comm"), "wanted").unwrap();
        }),
        Workload::Churn { threads } => (0..threads).for_each(churn),
        Workload::Crowd { pairs, millis, stall_millis } => crowd(pairs, millis, stall_millis),
        Workload::Storm { cpu, bursts, switches, calibrate } => {
            storm(cpu, bursts, switches, calibrate)
        }
    }
}

fn churn(number: u64) {
    let nap = || sleep(Duration::from_micros(10));
    std::thread::spawn(nap).join().unwrap();
    if number.is_multiple_of(10) {
        sys::fork(0, None, || {
            name_thread(format!("child{number}").as_bytes());
            nap();
        });
        sys::wait_for_children();
    }
}

fn starve(millis: u64, pin_here: impl Fn() + Sync) {
    let over = AtomicBool::new(false);
    scope(|threads| {
        threads.spawn(|| {
            name_thread(b"starved");
            pin_here();
            assert!(sys::become_real_time(1));
            while !over.load(Relaxed) {
                spin(1);
            }
        });
        assert!(sys::become_real_time(2));
        sleeps(1, 20);
        pin_here();
        name_thread(b"hog");
        spin(millis);
        over.store(true, Relaxed);
    });
}

fn signalled(times: u32, pin_to: impl Fn(usize) + Sync) {
    sys::catch_signal();
    let (target, over) = (AtomicI32::new(0), AtomicBool::new(false));
    pair(|index| {
        pin_to(index);
        if index == 0 {
            name_thread(b"target");
            target.store(rustix::thread::gettid().as_raw_pid(), Relaxed);
            for _ in 0..times {
                let _ = rustix::thread::nanosleep(&Duration::from_millis(1).try_into().unwrap());
            }
            over.store(true, Relaxed);
        }
        // Varying the pause makes some signals land between the decision to sleep and the switch.
        for pause in (0..40).cycle().take_while(|_| !over.load(Relaxed)) {
            sys::signal_thread(target.load(Relaxed));
            let start = Instant::now();
            while start.elapsed() < Duration::from_nanos(pause * 500) {}
        }
    });
}

fn threads(count: usize, times: u32, millis: u64) {
    let all_exist = std::sync::Barrier::new(count);
    scope(|threads| {
        for _ in 0..count {
            let builder = std::thread::Builder::new().name("sleeper".into()).stack_size(64 << 10);
            let sleeper = || {
                all_exist.wait();
                sleeps(times, millis);
            };
            builder.spawn_scoped(threads, sleeper).unwrap();
        }
    });
}

fn crowd(pairs: usize, millis: u64, stall_millis: u64) {
    let (lock, over) = (&std::sync::Mutex::new(()), &AtomicBool::new(false));
    let busy = move |mut input: PipeReader, mut output: PipeWriter| {
        while !over.load(Relaxed) && input.read_exact(&mut [0]).is_ok() {
            drop(lock.lock());
            let _ = output.write_all(b".");
        }
    };
    scope(|threads| {
        let mut all = Vec::new();
        for _ in 0..pairs {
            let ((ping_in, mut ping_out), (pong_in, pong_out)) =
                (std::io::pipe().unwrap(), std::io::pipe().unwrap());
            ping_out.write_all(b".").unwrap();
            for (input, output) in [(ping_in, pong_out), (pong_in, ping_out)] {
                let builder = std::thread::Builder::new().name("busy".into()).stack_size(64 << 10);
                let (turn, has_turn) = std::sync::mpsc::channel::<()>();
                let work = move || {
                    busy(input, output);
                    let _ = has_turn.recv();
                    print_account();
                };
                all.push((turn, builder.spawn_scoped(threads, work).unwrap()));
            }
        }
        name_thread(b"holder");
        sleeps(1, millis / 2);
        let held = lock.lock();
        sleeps(1, stall_millis);
        drop(held);
        sleeps(1, millis / 2);
        over.store(true, Relaxed);
        // Threads that exit together block on the kernel's locks, after their accounts are taken.
        for (turn, thread) in all {
            drop(turn);
            thread.join().unwrap();
        }
    });
}

fn storm(cpu: usize, bursts: u32, switches: u32, calibrate: bool) {
    pin(cpu);
    name_thread(b"storm");
    let ((mut ping_in, ping_out), (pong_in, mut pong_out)) =
        (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let mut byte = [0];
    sys::fork(0, None, || {
        sys::die_with_parent();
        for _ in 0..u64::from(bursts) * u64::from(switches / 2) {
            ping_in.read_exact(&mut byte).unwrap();
            pong_out.write_all(&byte).unwrap();
        }
    });
    let (own_in, own_out) = std::io::pipe().unwrap();
    let time = |mut output: &PipeWriter, mut input: &PipeReader, times: u32| {
        let start = Instant::now();
        for _ in 0..times {
            output.write_all(&[0]).unwrap();
            input.read_exact(&mut [0]).unwrap();
        }
        start.elapsed().as_nanos() as u64
    };
    let calls = if calibrate { switches } else { 0 };
    let burst = |_| (time(&own_out, &own_in, calls), time(&ping_out, &pong_in, switches / 2));
    let (alone, times): (Vec<u64>, Vec<u64>) = (0..bursts).map(burst).unzip();
    sys::wait_for_children();
    println!("{}", json!({ "type": "bursts", "nanos": times, "nanos_alone": alone }));
}
