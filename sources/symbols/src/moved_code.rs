//! Finds the file of code that a program has moved to anonymous memory, to get huge pages for it.
//!
//! The file's other segments stay where they were, and say where its code belongs.

use prof_core::Tid;

use crate::elf::{Segment, Segments, with_elf};
use crate::files::{reach, reopen};
use crate::region::Region;

/// Whether no file of code is behind the region.
pub(crate) fn is_anonymous(region: &Region) -> bool {
    let path = region.path.to_string_lossy();
    region.inode == 0 && !path.starts_with("[v")
        || path.contains("hugepage")
        || path.contains("hugetlb")
}

/// The region at `index` as it was before the move. `all` has every mapping of the process, in order.
pub(crate) fn original(tid: Tid, all: &[Region], index: usize) -> Option<Region> {
    let (moved, page) = (&all[index], rustix::param::page_size() as u64);
    let before = index.checked_sub(1).and_then(|before| all.get(before));
    let mut neighbours = before
        .into_iter()
        .chain(all.get(index + 1))
        .filter(|it| it.inode != 0 && !is_anonymous(it));
    neighbours.find_map(|neighbour| {
        let segments = with_elf(&reopen(&reach(tid, neighbour)?)?, |elf| Some(Segments::of(elf)))?;
        let in_pages = |it: &Segment| {
            it.in_file.start / page * page..it.in_file.end.div_ceil(page).saturating_mul(page)
        };
        // Two segments can share a page of the file.
        let mut own = segments.0.iter().filter(|it| in_pages(it).contains(&neighbour.offset));
        let offset = own.find_map(|own| {
            let distance = moved.addresses.start.wrapping_sub(neighbour.addresses.start);
            let linked = own.address_of(neighbour.offset).wrapping_add(distance);
            segments.0.iter().filter(|it| it.is_code).find_map(|code| {
                let offset = linked.wrapping_sub(code.address).wrapping_add(code.in_file.start);
                in_pages(code).contains(&offset).then_some(offset)
            })
        })?;
        Some(Region { addresses: moved.addresses.clone(), offset, ..neighbour.clone() })
    })
}
