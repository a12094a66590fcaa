//! The thread that reads the facilities, and the engine's end of it.
//!
//! Each round reads the clock, drains every buffer, and promises the engine that nothing older
//! than that reading, less a slack, is still to come. Only three rounds exist, and the engine
//! hands each back. If it stalls, the reader does too, and the kernel counts what overflows.
//! Naming stacks stalls the engine whenever it loads a binary, so then the reader goes on
//! draining into one round for as long as that stays of a bounded size.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use prof_core::source::{CensusEntry, Needs, Record, RecordData, Round};
use prof_core::{Cpu, Nanos, Pid};
use prof_kernel::{Scope, Started, host};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use crate::boundaries::Boundaries;
use crate::facility::Opening;
use crate::feed::{CENSUS_BUFFER, Settings};
use crate::feeds::Feeds;
use crate::hotplug::Hotplug;
use crate::priority::Consumer;
use crate::reader_thread::{ReaderThread, current_tid};
use crate::startup;

const ROUNDS: usize = 3;
/// For how long the engine may be behind before it is put ahead of the workload.
const MAX_LAG: Nanos = Nanos::millis(400);
/// 64 MB of records.
const BACKLOG_WITH_STACKS: usize = 2_000_000;
const MIN_PERIOD: Nanos = Nanos::millis(1);
/// Censuses take at most one part in this many of the reader's time.
const CENSUS_SHARE: u64 = 20;

/// Events from the running kernel. Dropping it leaves nothing behind there.
pub struct Live {
    started: Started,
    rounds: Receiver<Result<Round>>,
    spent: Option<Sender<Round>>,
    signals: Arc<Signals>,
    reader: Option<JoinHandle<()>>,
}

struct Signals {
    consumer: Consumer,
    wakeup: OwnedFd,
    /// When the run will end, as far as is known.
    end: AtomicU64,
    census: AtomicBool,
    wants_window: AtomicBool,
    /// When that window will end, until the engine's side has taken note.
    window_end: AtomicU64,
}

impl Live {
    /// Turns the events on, and lists the threads that already exist. A command in scope must be
    /// launched from the thread that calls this.
    pub fn start(scope: Scope, needs: &Needs, settings: &Settings) -> Result<Self> {
        scope.check()?;
        let hotplug = Hotplug::start()?;
        let thread = ReaderThread::start()?;
        let mut run = Opening::new(&scope, needs, settings);
        run.own_tids = vec![current_tid(), thread.tid];
        let (backend, passed_over) = startup::open_all(&mut run)?;
        let Opening { scheduler, mut feeds, stack_feed, notes, probe_cost, is_counting, .. } = run;
        feeds.extend(stack_feed);
        let mut feeds = Feeds::new(scheduler.context("the backend opened nothing")?, feeds);
        let wakeup = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let signals = Arc::new(Signals {
            wakeup,
            end: u64::MAX.into(),
            census: false.into(),
            wants_window: false.into(),
            window_end: 0.into(),
            consumer: Consumer::current(),
        });
        let mut first = Round::default();
        feeds.make_room(&mut first)?;
        let mut started = Started::new(host::now(), feeds.scheduler.coverage(), backend);
        (started.passed_over, started.notes, started.probe_cost) = (passed_over, notes, probe_cost);
        started.is_counting = is_counting;
        feeds.start(started.time)?;

        // Wakers can be anyone, so then every thread's name is needed.
        let only = scope.first_processes().filter(|_| !needs.wakers);
        let mut reader = Reader {
            feeds,
            backlog: if needs.stacks.any() { BACKLOG_WITH_STACKS } else { 0 },
            boundaries: Boundaries::new(needs, started.time, settings.period),
            scope,
            period: settings.period,
            signals: signals.clone(),
            next_census: Nanos(0),
            window_end: None,
            hotplug,
        };
        let entries = reader.census(started.time, true, only.as_deref(), &mut first)?;
        reader.scope.check_found(&entries)?;

        let (filled, rounds) = bounded(ROUNDS);
        let (spent, empty) = bounded(ROUNDS);
        for round in
            std::iter::once(first).chain(std::iter::repeat_with(Round::default)).take(ROUNDS)
        {
            spent.send(round)?;
        }
        let reader = thread.run(move || reader.run(&empty, &filled));
        Ok(Self { started, rounds, spent: Some(spent), signals, reader: Some(reader) })
    }

    /// How it came up.
    pub fn started(&self) -> &Started {
        &self.started
    }

    /// The rounds, each to be [handed back](Self::hand_back). An error is the last.
    pub fn rounds(&self) -> &Receiver<Result<Round>> {
        &self.rounds
    }

    /// Returns an emptied round for reuse.
    pub fn hand_back(&self, round: Round) {
        if self.rounds.is_empty() {
            self.signals.consumer.relax();
        }
        if let Some(spent) = &self.spent {
            // The reader may have stopped at an error, which `rounds` gives.
            let _ = spent.send(round);
        }
    }

    /// Asks for the threads to be listed again soon.
    pub fn request_census(&self) {
        self.signals.census.store(true, Relaxed);
    }

    /// Has a source that counts cut its totals in a moment. One request is served at a time.
    #[doc(hidden)]
    pub fn request_window_end(&self) {
        self.signals.wants_window.store(true, SeqCst);
        self.hurry();
    }

    /// The last moment of that window. It is known before any round passes it, and is given once.
    #[doc(hidden)]
    pub fn take_window_end(&self) -> Option<Nanos> {
        self.signals.window_end.swap(0, SeqCst).checked_sub(1).map(Nanos)
    }

    /// Makes rounds come quickly from `time` on, so that the run's end is not kept waiting.
    pub fn expect_end(&self, time: Nanos) {
        self.signals.end.fetch_min(time.0, SeqCst);
        self.hurry();
    }

    /// Makes the next round come now.
    pub fn hurry(&self) {
        let _ = rustix::io::write(&self.signals.wakeup, &1u64.to_ne_bytes());
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.spent = None;
        self.expect_end(Nanos(0));
        if let Some(reader) = self.reader.take() {
            let _ = reader.join();
        }
        self.signals.consumer.restore();
    }
}

struct Reader {
    feeds: Feeds,
    /// How many records a round may collect while the engine is busy.
    backlog: usize,
    boundaries: Boundaries,
    scope: Scope,
    period: Nanos,
    signals: Arc<Signals>,
    next_census: Nanos,
    /// That of a window that was asked for, until a round has passed it.
    window_end: Option<Nanos>,
    hotplug: Hotplug,
}

impl Reader {
    fn run(mut self, empty: &Receiver<Round>, filled: &Sender<Result<Round>>) {
        host::raise_priority();
        let start = host::now();
        let Ok(mut round) = empty.recv() else { return };
        let mut kept_up_at = start;
        loop {
            // Rounds start out frequent, so that the first events show at once.
            let timeout = self.period.min(host::now() - start + MIN_PERIOD);
            if let Err(error) = self.wait(timeout).and_then(|()| self.fill(&mut round)) {
                let _ = filled.send(Err(error));
                return;
            }
            let spare = empty.try_recv();
            kept_up_at = if spare.is_ok() { host::now() } else { kept_up_at };
            let is_far_behind =
                round.records() >= self.backlog / 8 || host::now() - kept_up_at > MAX_LAG;
            if spare.is_err() && is_far_behind {
                self.signals.consumer.hurry();
            }
            if matches!(spare, Err(TryRecvError::Empty)) && round.records() < self.backlog {
                continue;
            }
            let sent = filled.send(Ok(round)).ok();
            let Some(next) = sent.and_then(|()| spare.or_else(|_| empty.recv()).ok()) else {
                return;
            };
            round = next;
        }
    }

    fn wait(&self, timeout: Nanos) -> Result<()> {
        let now = host::now();
        let until_end = Nanos(self.signals.end.load(Relaxed))
            .min(self.window_end.unwrap_or(Nanos::NEVER))
            - now;
        let timeout = timeout.min(until_end.max(MIN_PERIOD)).min(self.boundaries.next() - now);
        let timeout = Timespec::try_from(std::time::Duration::from_nanos(timeout.0))?;
        let descriptors = self.feeds.poll_fds();
        let mut polled = vec![PollFd::new(&self.signals.wakeup, PollFlags::IN)];
        polled.extend(descriptors.iter().map(|descriptor| PollFd::new(descriptor, PollFlags::IN)));
        match poll(&mut polled, Some(&timeout)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error).context("cannot wait for the kernel's buffers"),
        }
        if !polled[0].revents().is_empty() {
            let _ = rustix::io::read(&self.signals.wakeup, &mut [0; 8]);
        }
        Ok(())
    }

    fn fill(&mut self, round: &mut Round) -> Result<()> {
        let now = host::now();
        round.watermark = now - self.feeds.slack();
        let end = Nanos(self.signals.end.load(SeqCst));
        self.window_end.take_if(|time| *time <= round.watermark);
        if self.window_end.is_none() && self.signals.wants_window.swap(false, SeqCst) {
            let time = *self.window_end.insert(now + MIN_PERIOD);
            self.signals.window_end.store(time.0, SeqCst);
            self.feeds.end_window_at(time);
        }
        let is_boundary = self.boundaries.pass(now) || now >= end;
        self.feeds.drain(round, now, is_boundary, end)?;
        self.hotplug.follow(round, &mut self.feeds)?;
        if self.feeds.scheduler.take_census_request() {
            self.signals.census.store(true, Relaxed);
        }
        if now >= self.next_census && self.signals.census.swap(false, Relaxed) {
            self.census(host::now(), false, None, round)?;
        }
        Ok(())
    }

    /// Lists the threads as of `start`. A thread's state is read later than that, but if it has
    /// changed meanwhile then there are events that say so.
    fn census(
        &mut self,
        start: Nanos,
        is_first: bool,
        only: Option<&[Pid]>,
        round: &mut Round,
    ) -> Result<Vec<CensusEntry>> {
        let in_cgroups = self.scope.cgroup_threads();
        let mut listings = self.feeds.list_threads(only, round)?;
        listings.sort_by_key(|listing| (listing.started, listing.entry.sighting.thread.tid));
        let mut entries: Vec<_> = listings.iter().map(|listing| listing.entry).collect();
        self.scope.judge(&mut entries, is_first, in_cgroups);
        for (listing, entry) in listings.iter().zip(&entries) {
            round.push(
                CENSUS_BUFFER,
                Record::new(start, listing.cpu, RecordData::Listed(Box::new(*entry))),
            );
        }
        let end = host::now();
        log::debug!("listed {} threads in {} us", entries.len(), (end - start).0 / 1_000);
        round.push(CENSUS_BUFFER, Record::new(end, Cpu(0), RecordData::CensusEnd(start)));
        if !is_first {
            self.next_census = start + Nanos((end - start).0 * CENSUS_SHARE);
        }
        Ok(entries)
    }
}
