//! What the names in a stack suggest that a thread waits for. It is the weakest evidence there is,
//! so the names are those of libraries and runtimes, which mean the same in every program.

use prof_core::stack::{Frame, Language};

use crate::folding::is_starter;

/// How many of the innermost user frames can tell what sort of wait it is.
const NEAR_FRAMES: usize = 8;
/// Further out are the program's own functions, whose names may have common words by chance.
const PRIMITIVE_FRAMES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Hint {
    /// For a stop-the-world pause to end.
    Pause,
    /// For the pause that it has asked for.
    Pauser,
    Lock,
    /// For a lock that parks each thread somewhere else, so that the futex is not the lock.
    ParkingLock,
    /// For Python's global interpreter lock.
    Gil,
    /// For a lock that readers may have.
    WriteLock,
    /// For the result of work that it has handed to another thread.
    Result,
    Sleep,
    /// For work, or for another thread to exit.
    Work,
    Condition,
    /// On something that serves as a lock, a queue or a condition alike.
    Semaphore,
    /// It has names, and none of them says.
    Neither,
}

impl Hint {
    pub(super) fn is_lock(self) -> bool {
        matches!(self, Self::Lock | Self::ParkingLock | Self::Gil)
    }
}

/// Parts of names in lower case, for each hint. The first that applies counts.
type Rules = &'static [(Hint, &'static str)];

const AT_ANY_DEPTH: Rules = &[
    (Hint::Pauser, "vmthread::execute wait_until_executed stoptheworld gc_stop_world suspendee"),
    (
        Hint::Pause,
        "safepointsynchronize::block safepointmechanism::process vmthread::inner_execute \
         vmthread::evaluate_operation runtime.gcstopm gc_suspend_handler safepoint::waitin",
    ),
];
/// These are built on the primitives below, so they come first.
const NEAR: Rules = &[
    (Hint::Gil, "take_gil pyeval_restorethread pyeval_acquire pygilstate_ensure"),
    (
        Hint::ParkingLock,
        "objectmonitor::enter rawmutex::lock rawrwlock::lock_shared runtime.lock lwlockacquire lwlockwait procsleep \
         waitonlock do_mutex_lock lock_wait( mdl_wait::timed_wait group_commit_lock::acquire",
    ),
    (Hint::WriteLock, "rawrwlock::lock_exclusive rawrwlock::wait_for_readers"),
    (Hint::Sleep, "jvm_sleep javathread::sleep pysleep time_sleep item_func_sleep pg_sleep"),
    (Hint::Result, "__atomic_futex_unsigned _state_basev2::wait oneshot::receiver"),
    (
        Hint::Work,
        "thread_join clockjoin timedjoin thread::join joinhandle jobserver notesleep notetsleep \
         futexsleep simplequeue_get blockingpop multi_thread::park rayon_core::sleep \
         compilequeue::get vmthread::wait_for_operation waitforreferencependinglist \
         workerthread::run gangworker::loop concurrentgcthread::run watcherthread:: \
         service_thread_entry monitor_deflation_thread notification_thread_entry signal_thread_entry \
         startiothreadmain sweeper_loop thread_pool_generic::get_task thread_cache::park",
    ),
    (Hint::Semaphore, "pythread_acquire_lock"),
];
/// For the innermost of the frames of Java's and Python's own libraries.
const MANAGED: Rules = &[
    (
        Hint::Work,
        "threadpoolexecutor.gettask forkjoinpool.awaitwork thread.join referencequeue.remove timerthread.mainloop \
         _wait_for_tstate_lock",
    ),
    (Hint::Result, "futuretask.get completablefuture.get completablefuture.join future.result"),
    (Hint::WriteLock, "$writelock.lock"),
    (Hint::ParkingLock, "reentrantlock.lock reentrantlock.trylock $readlock.lock"),
];
const PRIMITIVES: Rules = &[
    (Hint::Work, "accept"),
    (Hint::Condition, "cond_wait cond_timedwait cond_clock condvar condition_variable park ::recv"),
    (Hint::Semaphore, "sem_wait sem_timedwait sem_clockwait"),
    (Hint::WriteLock, "wrlock write_contended"),
    (Hint::Lock, "mutex lock fcntl pthread_once ::once::"),
];

fn find(rules: Rules, names: &[String]) -> Option<Hint> {
    let is_there = |part: &str| {
        // A bracket asks for the whole name.
        let whole = part.strip_suffix('(');
        names.iter().any(|name| match whole {
            Some(whole) => name.split('(').next() == Some(whole),
            None => name.contains(part),
        })
    };
    rules.iter().find(|(_, parts)| parts.split_whitespace().any(is_there)).map(|(hint, _)| *hint)
}

/// Whether it is a task of one of Python's thread pools, whose polls are no event loop's.
pub(super) fn is_pool_task(frames: &[Frame]) -> bool {
    let has = |part: &str| frames.iter().filter_map(Frame::file).any(|file| file.contains(part));
    has("/concurrent/futures/thread.py") && !has("/asyncio/")
}

pub(super) fn of(frames: &[Frame]) -> Option<Hint> {
    let user = frames[Frame::count_kernel(frames)..].iter().cloned();
    // Whether native code shows its inlined functions depends on how it was built.
    let user = user.filter(|frame| !frame.is_inlined() || frame.language() == Language::Java);
    let (managed, user): (Vec<_>, Vec<_>) =
        user.partition(|frame| matches!(frame.language(), Language::Python | Language::Java));
    let user = &user[..];
    let is_named = |frame: &&Frame| frame.function_name().is_some_and(|name| name != "syscall");
    let lowered = |frames: &[Frame]| -> Vec<_> {
        frames.iter().filter(is_named).map(|frame| frame.name.to_lowercase()).collect()
    };
    let near = &user[..user.len().min(NEAR_FRAMES)];
    let names = lowered(near);
    // A Python without symbols lacks `take_gil`, the one timed wait that its interpreter calls.
    let is_gil = |pair: &[String]| {
        pair[0].contains("cond_timedwait")
            && ["_pyeval_", "_py_handle"].iter().any(|part| pair[1].contains(part))
    };
    // Ruby's `Mutex` waits on a condition of the thread's own.
    let is_ruby_mutex =
        |pair: &[String]| pair[0].starts_with("rb_native_cond") && pair[1].starts_with("rb_mutex_");
    // Rust's `thread::scope` parks to join its threads. Further out it is only the caller of their spawner.
    let is_scoped_join =
        |pair: &[String]| pair[0].ends_with("::park") && pair[1].ends_with("thread::scoped::scope");
    // Collectors stop threads by making each wait in a signal's handler.
    let is_suspended = near.iter().any(|frame| &*frame.name == "[signal]")
        && names
            .iter()
            .take(PRIMITIVE_FRAMES)
            .any(|name| name.contains("sigsuspend") || name.contains("sem_wait"));
    let primitive =
        |name: &String| find(PRIMITIVES, &[name.replace("block", "").replace("clock_", "")]);
    let is_own = |frame: &Frame| !is_starter(frame) || frame.name.starts_with("std::");
    find(AT_ANY_DEPTH, &lowered(user))
        .or(is_suspended.then_some(Hint::Pause))
        .or(names.windows(2).any(is_gil).then_some(Hint::Gil))
        .or(names.windows(2).any(is_ruby_mutex).then_some(Hint::ParkingLock))
        .or(names.windows(2).any(is_scoped_join).then_some(Hint::Work))
        .or_else(|| find(NEAR, &names).filter(|hint| *hint != Hint::Semaphore))
        .or_else(|| find(MANAGED, &lowered(&managed[..managed.len().min(NEAR_FRAMES)])))
        .or_else(|| find(NEAR, &names))
        .or_else(|| names.iter().take(PRIMITIVE_FRAMES).find_map(primitive))
        .or(near.iter().filter(is_named).any(is_own).then_some(Hint::Neither))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_telling_name_decides_unless_a_runtime_says_more() {
        let cases = [
            ("libc.so.6+0x1 pthread_mutex_lock park_car main", Some(Hint::Lock)),
            ("libc.so.6+0x1 pthread_cond_wait with_mutex main", Some(Hint::Condition)),
            ("pthread_cond_timedwait take_gil eval", Some(Hint::Gil)),
            ("syscall wait serve run accept_loop", Some(Hint::Neither)),
            ("pthread_cond_timedwait python3+0x9 _PyEval_EvalFrameDefault", Some(Hint::Gil)),
            ("libc.so.6+0x1 PyThread_acquire_lock_timed acquire", Some(Hint::Semaphore)),
            ("pthread_rwlock_wrlock update", Some(Hint::WriteLock)),
            ("pthread_cond_wait Monitor::wait VMThread::execute allocate", Some(Hint::Pauser)),
            ("pthread_cond_wait lock_wait(que_thr_t*)", Some(Hint::ParkingLock)),
            ("pthread_cond_wait lock_wait_timeout_task", Some(Hint::Condition)),
            ("pthread_cond_wait rb_native_cond_wait rb_mutex_synchronize", Some(Hint::ParkingLock)),
            ("syscall Thread::park std::thread::scoped::scope main", Some(Hint::Work)),
            ("syscall Thread::park recv std::thread::scoped::scope", Some(Hint::Condition)),
            ("syscall block_on main", Some(Hint::Neither)),
            ("syscall app+0x1 __libc_start_main", None),
        ];
        for (names, hint) in cases {
            assert_eq!(of(&names.split(' ').map(Frame::user).collect::<Vec<_>>()), hint, "{names}");
        }
    }
}
