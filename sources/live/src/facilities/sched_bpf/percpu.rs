//! Finds the layout of the preemption count, and where x86 keeps it, which says whether an interrupt is being served.
//!
//! It is a per-CPU variable. Newer kernels' BTF lists each one's offset, and some older kernels'
//! symbol tables do. A program can then reach the count from the run queue.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};

use crate::bpf::Kernel;
use crate::bpf::btf::{SECTION, Types, VARIABLE};

/// Linux 6.2 to 6.14 keep the count in `pcpu_hot`, after one pointer.
const COUNT_IN_HOT_DATA: i64 = 8;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct PreemptCount {
    /// The distance in bytes from a CPU's run queue.
    pub(super) from_runqueue: Option<i64>,
    /// The bits that count hard interrupts and NMIs.
    pub(super) interrupt_bits: u32,
}

#[derive(Clone, Copy)]
struct Variable {
    offset: i64,
    size: u32,
}

impl PreemptCount {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let mut count = Self::find(&kernel.types);
        let in_symbols = || distance_in_symbols(BufReader::new(File::open("/proc/kallsyms").ok()?));
        count.from_runqueue = count.from_runqueue.or_else(in_symbols);
        count
    }

    fn find(btf: &[u8]) -> Self {
        let names = [
            "runqueues",
            "__preempt_count",
            "pcpu_hot",
            "nmi_nesting",
            "local_interrupt_disable_state",
        ];
        let found = variables(btf, &names).unwrap_or_default();
        let [runqueue, count, hot_data, nmi_nesting, saved_flags] =
            names.map(|name| found.get(name));
        let offset =
            count.map(|count| count.offset).or(hot_data.map(|hot| hot.offset + COUNT_IN_HOT_DATA));
        // Kernels that count interrupt disabling in bits 16 to 23 made room for that by widening
        // the count, or by moving part of it out. On any processor they save its flags for each CPU.
        let counts_disabling =
            nmi_nesting.or(saved_flags).is_some() || count.is_some_and(|count| count.size == 8);
        Self {
            from_runqueue: offset.zip(runqueue).map(|(offset, runqueue)| offset - runqueue.offset),
            interrupt_bits: if counts_disabling { 0x1f00_0000 } else { 0x1fff_0000 },
        }
    }
}

/// Per-CPU variables come first, as absolute symbols. Hidden addresses are all 0.
fn distance_in_symbols(symbols: impl BufRead) -> Option<i64> {
    let offsets: HashMap<String, i64> = symbols
        .lines()
        .map_while(|line| {
            let (offset, name) = line.as_deref().ok()?.split_once(" A ")?;
            Some((name.into(), i64::from_str_radix(offset, 16).ok()?))
        })
        .collect();
    let in_hot_data = offsets.get("pcpu_hot").map(|hot| hot + COUNT_IN_HOT_DATA);
    let runqueue = offsets.get("runqueues").filter(|offset| **offset != 0)?;
    Some(offsets.get("__preempt_count").copied().or(in_hot_data)? - runqueue)
}

fn variables<'a>(btf: &[u8], names: &[&'a str]) -> Option<HashMap<&'a str, Variable>> {
    let (mut wanted, mut placed) = (HashMap::new(), HashMap::new());
    for (id, ty) in (1..).zip(Types::new(btf)?) {
        if ty.kind == VARIABLE {
            let name = names.iter().find(|name| name.as_bytes() == ty.name());
            wanted.extend(name.map(|name| (id, *name)));
        } else if ty.kind == SECTION {
            let place =
                |[id, offset, size]: [u32; 3]| (id, Variable { offset: offset.into(), size });
            placed.extend(ty.members().map(place));
        }
    }
    wanted.into_iter().map(|(id, name)| Some((name, *placed.get(&id)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn btf(count_variable: &str, size: u32) -> Vec<u8> {
        let strings = format!("\0runqueues\0{count_variable}\0");
        let integer = [0, 1 << 24, 4, 32];
        let variables = [1, VARIABLE << 24, 1, 1, 11, VARIABLE << 24, 1, 1];
        let section = [0, SECTION << 24 | 2, 0, 2, 500, 64, 3, 100, size];
        let types = [&integer[..], &variables, &section].concat();
        let length = types.len() as u32 * 4;
        let header = [0x0001_eb9f, 24, 0, length, length, strings.len() as u32];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(&types), strings.as_bytes()].concat()
    }

    #[test]
    fn finds_the_count_in_either_place() {
        for (name, size, from_runqueue, interrupt_bits) in [
            ("__preempt_count", 4, Some(-400), 0x1fff_0000),
            ("__preempt_count", 8, Some(-400), 0x1f00_0000),
            ("pcpu_hot", 64, Some(-392), 0x1fff_0000),
            ("local_interrupt_disable_state", 8, None, 0x1f00_0000),
            ("something_else", 4, None, 0x1fff_0000),
        ] {
            assert_eq!(
                PreemptCount::find(&btf(name, size)),
                PreemptCount { from_runqueue, interrupt_bits }
            );
        }
    }

    #[test]
    fn the_symbol_table_stands_in_unless_it_hides_addresses() {
        let distance = |text: &str| distance_in_symbols(text.as_bytes());
        assert_eq!(
            distance("0 A start\n100 A __preempt_count\n300 A runqueues\nff T _text"),
            Some(-0x200)
        );
        assert_eq!(distance("0 A __preempt_count\n0 A runqueues"), None);
        assert_eq!(distance("ffffffff81000000 T _text"), None);
    }

    #[test]
    fn a_cut_file_gives_nothing() {
        let whole = btf("__preempt_count", 4);
        for length in 0..whole.len() - 1 {
            assert_eq!(PreemptCount::find(&whole[..length]).from_runqueue, None);
        }
    }
}
