//! CPython, whose frames are on its heap.
//!
//! The kernel's side reads them at the moment of the event, with the [`Layout`] that the [`Finder`]
//! gives it. Here they take the place of the interpreter's own native frames.

mod builds;
mod code;
mod layout;
mod parked;
mod thread_names;

use prof_core::stack::Frame;

use crate::memory::ProcessMemory;
use crate::spaces::CodeMap;
use crate::user_stack::{Call, UserStack};
use crate::walk::{Placed, Runtime, Walk};
use builds::Builds;
pub(crate) use builds::likely_processes;
pub use builds::{Finder, Image};
pub use code::Code;
pub use layout::{Layout, Version};
pub use thread_names::thread_name;

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
const TAKE_GIL: &str = "take_gil";
/// The starts of the names of the interpreter's functions that tell a reader something.
const TELLING: [&str; 7] = [
    TAKE_GIL,
    "drop_gil",
    "gc_collect_main",
    "PyThread_acquire_lock",
    "time_sleep",
    "_queue_SimpleQueue_get",
    "_PyMutex_Lock",
];

pub(super) struct Python(Builds);

impl Python {
    pub(super) fn new() -> Self {
        Self(Builds::new())
    }
}

impl Runtime for Python {
    fn finish(&mut self, walk: &mut Walk) {
        let is_evaluator = |placed: &Placed| placed.frame.name.starts_with(EVALUATOR);
        let interpreted = walk.user.interpreted.as_ref();
        if interpreted.is_none() && !walk.frames.iter().any(is_evaluator) {
            return;
        }
        let Some((file, layout)) =
            self.0.find(walk.code).and_then(|(it, layout)| Some((it.file.as_ref()?, layout)))
        else {
            return;
        };
        let Some(interpreted) = interpreted else {
            return walk.notes.push(match layout {
                None => format!("{:?} is not CPython 3.9 to 3.15, so its stacks have only native frames", file.path()),
                Some(_) => "some stacks show Python's interpreter in place of your functions: prof reads those only with the bpf backend, \
                            only for waits and CPU samples, from a moment after it first sees a process, and in another user's only with CAP_SYS_PTRACE".into(),
            });
        };
        if interpreted.calls.iter().any(|call| matches!(call, Call::Function(_))) {
            walk.frames = merge(std::mem::take(&mut walk.frames), &interpreted.calls, file.serial);
            if interpreted.is_cut {
                let last =
                    walk.frames.iter().rposition(|placed| placed.sp == 0 && placed.file == 0);
                walk.frames.truncate(last.map_or(0, |last| last + 1));
                walk.is_whole = false;
            }
        }
    }

    fn read_parked(&mut self, user: &mut UserStack, code: &CodeMap) {
        if let Some((_, Some(layout))) = self.0.find(code)
            && let Ok(memory) = ProcessMemory::open(user.pid, user.tid)
        {
            let is_main = user.pid.0 == user.tid.0;
            user.interpreted = Some(
                parked::read(&memory, &layout, user.registers.sp(), is_main).unwrap_or_default(),
            );
        }
    }
}

/// Puts the functions that each call of the interpreter ran where that call is on the native stack.
fn merge(native: Vec<Placed>, calls: &[Call], interpreter: u64) -> Vec<Placed> {
    let mut merged: Vec<Placed> = Vec::with_capacity(calls.len() + 8);
    let (mut native, mut is_innermost) = (native.into_iter().peekable(), true);
    for run in calls.split_inclusive(|call| matches!(call, Call::Entry(_))) {
        let address = run
            .last()
            .and_then(|last| if let Call::Entry(address) = last { *address } else { None });
        let functions = run
            .iter()
            .filter_map(|call| if let Call::Function(frame) = call { Some(frame) } else { None });
        if functions.clone().next().is_none() {
            continue;
        }
        while let Some(placed) =
            native.next_if(|placed| address.is_none_or(|address| placed.sp <= address))
        {
            let is_last = address.is_none() && placed.frame.name.starts_with(EVALUATOR);
            if placed.file != interpreter {
                merged.push(placed);
            } else if is_innermost {
                keep_if_telling(placed, &mut merged);
            }
            if is_last {
                break;
            }
        }
        merged.extend(functions.map(|frame| Placed { frame: frame.clone(), sp: 0, file: 0 }));
        is_innermost = false;
    }
    merged.extend(native.filter(|placed| placed.file != interpreter));
    merged
}

fn keep_if_telling(mut placed: Placed, merged: &mut Vec<Placed>) {
    // A stripped build lacks the name, but the GIL is all that the interpreter waits for in this way.
    let is_gil =
        merged.last().is_some_and(|inner| inner.frame.name.contains("pthread_cond_timedwait"));
    if is_gil {
        merged.push(Placed { frame: Frame::function(TAKE_GIL), ..placed });
    } else if TELLING.iter().any(|start| placed.frame.name.starts_with(start))
        && merged.last().is_none_or(|inner| inner.frame != placed.frame)
    {
        // The compiler adds suffixes such as `.lto_priv.0`.
        let name = placed.frame.name.split('.').next().unwrap_or_default().into();
        placed.frame.name = name;
        merged.push(placed);
    }
}

#[cfg(any(test, fuzzing))]
pub(super) fn read_anything(bytes: &[u8]) {
    let first = bytes.first().copied().unwrap_or(0);
    for layout in (9..=12).filter_map(layout::fixed) {
        let layout = Layout { code_type: first.into(), ..layout };
        let found = parked::read(&bytes, &layout, 0, first % 16 == 0).unwrap_or_default();
        merge(Vec::new(), &found.calls, 1);
        thread_names::read(&bytes, layout.version, first.into());
        // A compact string of one letter.
        let name = [&[0; 16][..], &[1], &[0; 15], &[0x64, 0, 0, 0], &[b'f'; 16]].concat();
        let code = Code::new(layout.version, u32::MAX, &name, bytes, bytes);
        code.into_iter()
            .for_each(|mut code| (-3..400).step_by(37).for_each(|at| drop(code.frame(at))));
    }
}
