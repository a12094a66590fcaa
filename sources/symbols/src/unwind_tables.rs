//! Finds a frame's caller by DWARF's call frame information.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Encoding, EvaluationResult,
    Expression, FrameDescriptionEntry, ParsedEhFrameHdr, Piece, RegisterRule, UnwindContext,
    UnwindSection, Value,
};
use object::elf::PT_GNU_EH_FRAME;
use object::read::elf::ProgramHeader;
use object::{Object, ReadRef};

use crate::arch::{Host, Processor, Register, Registers};
use crate::elf::{self, Bytes, Elf, Segments};
use crate::walk::Step;

const MAX_TABLE_BYTES: u64 = 128 << 20;
const MAX_OPERATIONS: u32 = 256;
const ENCODING: Encoding = Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };

#[derive(Default)]
pub(crate) struct UnwindTables {
    bases: BaseAddresses,
    header: Option<ParsedEhFrameHdr<Bytes>>,
    eh_frame: Option<Table<EhFrame<Bytes>>>,
    debug_frame: Option<Table<DebugFrame<Bytes>>>,
    /// About how much memory they take.
    pub(crate) bytes: u64,
}

struct Table<S> {
    section: S,
    /// Each entry's code and offset, in order of address. It is made when no header has one.
    index: OnceCell<Vec<(Range<u64>, usize)>>,
}

/// How to get from a frame to its caller, at one instruction.
pub(crate) struct Rule {
    /// Where the function starts.
    pub(crate) start: u64,
    frame_address: Formula,
    saved: Box<[(Register, Saved)]>,
}

enum Formula {
    Offset(Register, i64),
    Expression(Expression<Bytes>),
}

enum Saved {
    Nowhere,
    At(i64),
    As(i64),
    In(Register),
    AtExpression(Expression<Bytes>),
    AsExpression(Expression<Bytes>),
}

impl UnwindTables {
    pub(crate) fn of(elf: &Elf, segments: &Segments) -> Self {
        let mut tables = Self::default();
        let read = |range: Range<u64>| {
            let length = (range.end - range.start).min(MAX_TABLE_BYTES);
            elf.data().read_bytes_at(range.start, length).ok().map(elf::shared)
        };
        // The program headers lead to the tables of a file that has lost its section headers.
        let mut headers = elf.elf_program_headers().iter();
        let header = headers.find(|header| header.p_type(elf.endian()) == PT_GNU_EH_FRAME);
        tables.header = header.and_then(|header| {
            let (offset, length) = header.file_range(elf.endian());
            tables.bases = BaseAddresses::default().set_eh_frame_hdr(header.p_vaddr(elf.endian()));
            tables.bytes += length;
            EhFrameHdr::from(read(offset..offset.checked_add(length)?)?)
                .parse(&tables.bases, 8)
                .ok()
        });
        let by_header = || {
            let address = tables.header.as_ref()?.eh_frame_ptr().direct().ok()?;
            Some((address, read(segments.rest_from(address)?)?))
        };
        if let Some((address, bytes)) = elf::section(elf, ".eh_frame").or_else(by_header) {
            tables.bases = tables.bases.set_eh_frame(address);
            tables.bytes += bytes.len() as u64;
            let mut section = EhFrame::from(bytes);
            section.set_vendor(Host::DWARF_VENDOR);
            tables.eh_frame = Some(Table { section, index: OnceCell::new() });
        }
        tables.add_debug_frame(elf);
        tables
    }

    /// Code that is built with `-g` and without unwind tables has only this, perhaps in a debug file.
    pub(crate) fn add_debug_frame(&mut self, elf: &Elf) {
        if self.debug_frame.is_none() && elf.is_64() {
            self.debug_frame = elf::section(elf, ".debug_frame").map(|(_, bytes)| {
                self.bytes += bytes.len() as u64;
                let mut section = DebugFrame::from(bytes);
                section.set_vendor(Host::DWARF_VENDOR);
                Table { section, index: OnceCell::new() }
            });
        }
    }

    pub(crate) fn rule_at(&self, address: u64) -> Option<Rule> {
        let bases = &self.bases;
        let usual = self.eh_frame.as_ref().and_then(|table| {
            let entry = match self.header.as_ref().and_then(ParsedEhFrameHdr::table) {
                Some(sorted) => sorted
                    .fde_for_address(&table.section, bases, address, EhFrame::cie_from_offset)
                    .ok()?,
                None => table.entry_at(address, bases)?,
            };
            table.rule(&entry, address, bases)
        });
        usual.or_else(|| {
            let table = self.debug_frame.as_ref()?;
            table.rule(&table.entry_at(address, bases)?, address, bases)
        })
    }
}

impl<S: UnwindSection<Bytes>> Table<S> {
    fn entry_at(
        &self,
        address: u64,
        bases: &BaseAddresses,
    ) -> Option<FrameDescriptionEntry<Bytes>> {
        let index = self.index.get_or_init(|| {
            let (mut all, mut entries) = (Vec::new(), self.section.entries(bases));
            while let Ok(Some(entry)) = entries.next() {
                // The linker leaves the entries of discarded functions at address 0.
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(entry) = partial.parse(S::cie_from_offset)
                    && entry.initial_address() != 0
                {
                    all.push((entry.initial_address()..entry.end_address(), entry.offset()));
                }
            }
            all.sort_by_key(|(code, _)| code.start);
            all
        });
        let found = index.partition_point(|(code, _)| code.start <= address).checked_sub(1)?;
        let (_, offset) = Some(&index[found]).filter(|(code, _)| code.contains(&address))?;
        self.section.fde_from_offset(bases, (*offset).into(), S::cie_from_offset).ok()
    }

    fn rule(
        &self,
        entry: &FrameDescriptionEntry<Bytes>,
        address: u64,
        bases: &BaseAddresses,
    ) -> Option<Rule> {
        let (section, mut context) = (&self.section, UnwindContext::new());
        let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
        let frame_address = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Formula::Offset(Register(register.0), *offset)
            }
            CfaRule::Expression(expression) => Formula::Expression(expression.get(section).ok()?),
        };
        let saved = row.registers().filter_map(|(register, rule)| {
            let saved = match rule {
                RegisterRule::SameValue => Saved::In(Register(register.0)),
                RegisterRule::Offset(offset) => Saved::At(*offset),
                RegisterRule::ValOffset(offset) => Saved::As(*offset),
                RegisterRule::Register(other) => Saved::In(Register(other.0)),
                RegisterRule::Expression(it) => Saved::AtExpression(it.get(section).ok()?),
                RegisterRule::ValExpression(it) => Saved::AsExpression(it.get(section).ok()?),
                _ => Saved::Nowhere,
            };
            Some((Register(register.0), saved))
        });
        Some(Rule { start: entry.initial_address(), frame_address, saved: saved.collect() })
    }
}

impl Rule {
    /// A frame pointer points at where its function saved the one before.
    fn base_by_frame_pointer(&self, frame: &Registers) -> Option<u64> {
        match self.saved.iter().find(|(register, _)| *register == Host::FRAME_POINTER)? {
            (_, Saved::At(offset)) => frame.get(Host::FRAME_POINTER)?.checked_sub_signed(*offset),
            _ => None,
        }
    }

    pub(crate) fn apply(
        &self,
        frame: &Registers,
        was_interrupted: bool,
        read: impl Fn(u64) -> Option<u64> + Copy,
    ) -> Step {
        let returns_by = Host::LINK.unwrap_or(Host::IP);
        let still_linked = match self.saved.iter().find(|(register, _)| *register == returns_by) {
            // A function that has made no call has its return address where its own call left it.
            None if Host::LINK.is_some() && was_interrupted => frame.get(returns_by),
            None | Some((_, Saved::Nowhere)) => return Step::Outermost,
            Some(_) => None,
        };
        let mut is_doubtful = false;
        let base = match &self.frame_address {
            Formula::Offset(Host::SP, offset) if frame.is_sp_a_guess => {
                let lowest = frame.sp().wrapping_add_signed(*offset);
                let sure = self.base_by_frame_pointer(frame).filter(|base| *base >= lowest);
                is_doubtful = sure.is_none();
                sure.or(Some(lowest))
            }
            Formula::Offset(register, offset) => {
                frame.get(*register).map(|it| it.wrapping_add_signed(*offset))
            }
            Formula::Expression(expression) => evaluate(expression, None, frame, read),
        };
        let Some(base) = base else { return Step::Lost };
        let mut caller = frame.preserved().with(Host::SP, Some(base));
        caller.is_doubtful = is_doubtful;
        for (register, saved) in &self.saved {
            // An epilogue's rules still point at what it has popped.
            let load = |at| {
                if at < frame.sp() && *register != Host::IP {
                    frame.get(*register)
                } else {
                    read(at)
                }
            };
            let value = match saved {
                Saved::Nowhere => None,
                Saved::At(offset) => load(base.wrapping_add_signed(*offset)),
                Saved::As(offset) => Some(base.wrapping_add_signed(*offset)),
                Saved::In(other) => frame.get(*other),
                Saved::AtExpression(it) => evaluate(it, Some(base), frame, read).and_then(load),
                Saved::AsExpression(it) => evaluate(it, Some(base), frame, read),
            };
            caller.set(*register, value);
        }
        match still_linked.or(caller.get(returns_by)).map(Host::code_address) {
            Some(0) if is_doubtful => Step::Lost,
            Some(0) => Step::Outermost,
            found => found.map(|_| caller.with(returns_by, None).with(Host::IP, found)).into(),
        }
    }
}

fn evaluate(
    expression: &Expression<Bytes>,
    pushed: Option<u64>,
    frame: &Registers,
    read: impl Fn(u64) -> Option<u64>,
) -> Option<u64> {
    let mut evaluation = expression.clone().evaluation(ENCODING);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    pushed.into_iter().for_each(|value| evaluation.set_initial_value(value));
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(frame.get(Register(register.0))?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(read(address)?))
            }
            _ => return None,
        };
    }
    match evaluation.as_result() {
        [Piece { location: gimli::Location::Address { address }, .. }] => Some(*address),
        _ => None,
    }
}
