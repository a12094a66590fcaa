//! Where allocations were made, with each stack kept once.

use prof_core::Context;
use prof_core::stack::{Frame, Frames, Stack};
use rustc_hash::FxHashMap;

use crate::stacks::{NO_STACK, OTHERS};

const MAX_SITES: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SiteId(u32);

pub(super) enum Site {
    /// With the most frames to show.
    Captured(Stack, Option<u32>),
    /// The kernel's function that asked, for an event that has no stack.
    Caller(u64),
    Unknown,
    Named(SiteId),
}

#[derive(Default)]
pub(super) struct Sites {
    all: Vec<Frames>,
    ids: FxHashMap<Frames, SiteId>,
    callers: FxHashMap<u64, SiteId>,
}

impl Sites {
    pub(super) fn name(&mut self, site: &mut Site, context: &mut Context) -> SiteId {
        let id = match site {
            Site::Named(id) => *id,
            Site::Unknown => self.add(Frames::default()),
            Site::Captured(stack, depth) => {
                let frames = context.frames(stack);
                match depth.map(|depth| depth as usize).filter(|depth| *depth < frames.len()) {
                    Some(depth) => self.add(
                        frames[..depth]
                            .iter()
                            .cloned()
                            .chain([Frame::marker(Frame::TRUNCATED)])
                            .collect(),
                    ),
                    None => self.add(frames),
                }
            }
            Site::Caller(address) => self.callers.get(address).copied().unwrap_or_else(|| {
                let name =
                    context.kernel_symbol(*address).unwrap_or_else(|| format!("{address:#x}"));
                let id = self.add([Frame::function(name).in_kernel()].into());
                self.callers.extend((self.callers.len() < MAX_SITES).then_some((*address, id)));
                id
            }),
        };
        *site = Site::Named(id);
        id
    }

    fn add(&mut self, mut frames: Frames) -> SiteId {
        if frames.is_empty() {
            frames = [Frame::marker(NO_STACK)].into();
        } else if self.all.len() >= MAX_SITES && !self.ids.contains_key(&frames) {
            frames = [Frame::marker(OTHERS)].into();
        }
        *self.ids.entry(frames).or_insert_with_key(|frames| {
            self.all.push(frames.clone());
            SiteId(self.all.len() as u32 - 1)
        })
    }

    pub(super) fn frames(&self, SiteId(id): SiteId) -> &[Frame] {
        &self.all[id as usize]
    }
}

/// The innermost function that is not itself an allocator, by its name.
pub(super) fn asker(frames: &[Frame]) -> String {
    let is_allocator = |frame: &&Frame| {
        let name = frame.name.to_lowercase();
        let parts = [
            "malloc",
            "calloc",
            "realloc",
            "memalign",
            "operator new",
            "alloc::",
            "strdup",
            "strndup",
            "memdup",
        ];
        parts.iter().any(|part| name.contains(part))
            || name.ends_with("alloc")
            || frame.kernel && name.contains("alloc")
    };
    let named = frames.iter().filter(|frame| frame.function_name().is_some());
    named
        .clone()
        .find(|frame| !is_allocator(frame))
        .or(named.clone().next_back())
        .or(frames.first())
        .map_or(String::new(), |frame| frame.name.to_string())
}
