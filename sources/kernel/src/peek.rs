//! Reads other processes' maps and memory for a thread that must not be held up.
//!
//! Such a read needs the lock on that process's memory map, and a thread that is starved or hung
//! can keep the lock for any length of time. So a thread of its own reads, and can be left behind.

use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use procfs::process::Process;
use prof_core::source::{Record, RecordData};
use prof_core::{Cpu, Nanos, Pid, Tid};
use rustc_hash::FxHashMap;

use crate::host;

/// For how long reads may sleep for one process. The kernel's buffers hold several times as much.
pub const PATIENCE: Nanos = Nanos::millis(50);
/// The name of the threads that read.
pub const THREAD_NAME: &str = "prof-peeker";
const CHECK_PERIOD: Nanos = Nanos::millis(10);

/// One read, through a thread, since a process's leader may have exited.
#[derive(Clone, Copy)]
pub struct Peek {
    pub pid: Pid,
    pub tid: Tid,
    pub part: Part,
}

#[derive(Clone, Copy)]
pub enum Part {
    /// The text of `/proc/PID/maps`.
    Maps,
    /// As many of these bytes as there are.
    Memory { address: u64, length: usize },
}

/// A read that was given up fails with [`io::ErrorKind::WouldBlock`].
pub type Peeked = io::Result<Vec<u8>>;

impl Peek {
    /// Reads on this thread, however long that takes.
    pub fn read(self) -> Peeked {
        self.read_with(&mut FxHashMap::default())
    }

    fn read_with(self, memories: &mut FxHashMap<Pid, File>) -> Peeked {
        let Self { pid, tid, part } = self;
        let Part::Memory { address, length } = part else {
            let maps = fs::read(format!("/proc/{pid}/task/{tid}/maps"))?;
            // Newer kernels list the maps without the lock, but the caller needs it to reach their files.
            let _ = fs::symlink_metadata(format!("/proc/{tid}/map_files/0-1"));
            return Ok(maps);
        };
        let file = match memories.entry(pid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(File::open(format!("/proc/{pid}/task/{tid}/mem"))?),
        };
        let mut bytes = vec![0; length];
        let found = file.read_at(&mut bytes, address)?;
        Ok(bytes[..found].to_vec())
    }
}

/// Its thread starts with the first read, and ends when it is dropped.
#[derive(Default)]
pub struct Peeker {
    helper: Option<Helper>,
    /// The threads that were left behind. Nothing more is asked of a process until its thread is back.
    stuck: FxHashMap<Pid, JoinHandle<()>>,
    given_up: Vec<Pid>,
}

impl Peeker {
    /// For a user that will lower its priority, which a thread started later would inherit.
    pub fn started() -> Self {
        Self { helper: Helper::start().ok(), ..Self::default() }
    }

    pub fn read(&mut self, peek: Peek) -> Peeked {
        self.read_all(&[peek]).remove(0)
    }

    /// Gives a result for each, in order.
    pub fn read_all(&mut self, peeks: &[Peek]) -> Vec<Peeked> {
        self.stuck.retain(|_, thread| !thread.is_finished());
        let mut results: Vec<Option<Peeked>> = peeks.iter().map(|_| None).collect();
        loop {
            let (places, batch): (Vec<_>, Vec<_>) = (results.iter_mut().zip(peeks))
                .filter(|(result, peek)| result.is_none() && !self.stuck.contains_key(&peek.pid))
                .unzip();
            if batch.is_empty() {
                break;
            }
            let found = self.read_until_stuck(batch.into_iter().copied().collect());
            places.into_iter().zip(found).for_each(|(place, found)| *place = Some(found));
        }
        let would_block = || Err(io::ErrorKind::WouldBlock.into());
        results.into_iter().map(|result| result.unwrap_or_else(would_block)).collect()
    }

    fn read_until_stuck(&mut self, batch: Vec<Peek>) -> Vec<Peeked> {
        let Some(helper) = self.helper.take().or_else(|| Helper::start().ok()) else {
            return batch.into_iter().map(Peek::read).collect();
        };
        let found = helper.read(&batch);
        match batch.get(found.len()) {
            Some(peek) => {
                self.stuck.insert(peek.pid, helper.thread);
                self.given_up.push(peek.pid);
            }
            None => self.helper = Some(helper),
        }
        found
    }

    /// The processes that have been given up on since the last call.
    pub fn take_given_up(&mut self) -> Vec<Pid> {
        std::mem::take(&mut self.given_up)
    }

    /// The same, as notes for a round.
    pub fn take_notes(&mut self, now: Nanos) -> Vec<Record> {
        let note = |pid| {
            let text = format!(
                "prof did not wait to read the memory of process {pid}, which most likely kept its \
                 memory map locked; meanwhile its stacks may lack user frames, and its locks a name \
                 or an owner"
            );
            Record::new(now, Cpu(0), RecordData::Note(Box::new(text)))
        };
        self.take_given_up().into_iter().map(note).collect()
    }
}

struct Helper {
    thread: JoinHandle<()>,
    tid: Arc<OnceLock<i32>>,
    batches: Sender<Vec<Peek>>,
    results: Receiver<Peeked>,
    /// Apart from the results, so that a batch wakes its caller only once.
    ends: Receiver<()>,
}

impl Helper {
    fn start() -> io::Result<Self> {
        let ((batches, given), (give, results), (end, ends)) =
            (channel::<Vec<Peek>>(), channel(), channel());
        let tid = Arc::new(OnceLock::new());
        let own = tid.clone();
        let thread = std::thread::Builder::new().name(THREAD_NAME.into()).spawn(move || {
            own.get_or_init(|| rustix::thread::gettid().as_raw_pid());
            host::raise_priority();
            for batch in given {
                let mut memories = FxHashMap::default();
                let mut found = batch.into_iter().map(|peek| peek.read_with(&mut memories));
                if found.try_for_each(|found| give.send(found)).is_err() || end.send(()).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self { thread, tid, batches, results, ends })
    }

    /// Stops short at a read that the thread is stuck in. Being slow or waiting for a CPU is not that.
    fn read(&self, batch: &[Peek]) -> Vec<Peeked> {
        let _ = self.batches.send(batch.to_vec());
        let (mut found, mut slept) = (Vec::new(), FxHashMap::<Pid, Nanos>::default());
        let period = Duration::from_nanos(CHECK_PERIOD.0);
        while self.ends.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
            found.extend(self.results.try_iter());
            if let Some(peek) = batch.get(found.len()).filter(|_| self.is_blocked()) {
                let slept = slept.entry(peek.pid).or_default();
                *slept += CHECK_PERIOD;
                if *slept >= PATIENCE {
                    return found;
                }
            }
        }
        found.extend(self.results.try_iter());
        found
    }

    fn is_blocked(&self) -> bool {
        let stat = |tid: &i32| Process::myself().ok()?.task_from_tid(*tid).ok()?.stat().ok();
        self.tid.get().and_then(stat).is_some_and(|stat| stat.state == 'D')
    }
}
