//! Naming the stacks that events refer to.

use std::cell::Cell;

use crate::Thread;
use crate::report::Output;
use crate::stack::{Frame, Frames, Stack, StackId, StackNeeds};

/// Turns what a source captured into frames.
pub trait Resolver {
    /// The stack's frames. What keeps it from doing better goes to `notes`.
    fn resolve(&mut self, stack: &Stack, notes: &mut dyn Output) -> Frames;

    /// Where a blocked thread is at this moment, if the source can look.
    #[allow(unused_variables)]
    fn blocked(&mut self, thread: Thread, needs: StackNeeds, notes: &mut dyn Output) -> Frames {
        Frames::default()
    }

    /// The function of a frame that had no name when its stack was resolved, if it has one now.
    #[doc(hidden)]
    #[allow(unused_variables)]
    fn name_late(&mut self, frame: &Frame) -> Option<Frame> {
        None
    }

    /// The kernel's function that has this address. It fails if no address can be named.
    #[doc(hidden)]
    #[allow(unused_variables)]
    fn kernel_symbol(&self, address: u64) -> Result<Option<String>, &'static str> {
        Err(NO_KERNEL)
    }
}

const NO_KERNEL: &str = "a trace does not have the kernel's symbols";

/// The stacks that undelivered events refer to.
#[derive(Default)]
pub(crate) struct Stacks {
    held: Vec<Stack>,
    pub(crate) needs: StackNeeds,
    pub(crate) resolver: Option<Box<dyn Resolver>>,
    has_lacked_symbols: Cell<bool>,
}

impl Stacks {
    pub(crate) fn share(&mut self, stack: Option<Stack>) -> StackId {
        let Some(stack) = stack else { return StackId::NONE };
        self.held.push(stack);
        StackId(self.held.len() as u32 - 1)
    }

    pub(crate) fn get(&self, id: StackId) -> Option<Stack> {
        self.held.get(id.0 as usize).cloned()
    }

    pub(crate) fn clear(&mut self) {
        self.held.clear();
    }

    pub(crate) fn frames(&mut self, stack: &Stack, notes: &mut dyn Output) -> Frames {
        self.resolver.as_mut().map(|resolver| resolver.resolve(stack, notes)).unwrap_or_default()
    }

    /// The error is a note, which it gives only once.
    pub(crate) fn kernel_symbol(&self, address: u64) -> Result<Option<String>, String> {
        match self.resolver.as_ref().map_or(Err(NO_KERNEL), |one| one.kernel_symbol(address)) {
            Err(why) if !self.has_lacked_symbols.replace(true) => {
                Err(format!("{why}, so its addresses stay numbers"))
            }
            outcome => Ok(outcome.unwrap_or(None)),
        }
    }

    pub(crate) fn blocked(&mut self, thread: Thread, notes: &mut dyn Output) -> Frames {
        let resolver = self.resolver.as_mut();
        resolver.map(|resolver| resolver.blocked(thread, self.needs, notes)).unwrap_or_default()
    }
}
