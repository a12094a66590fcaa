//! The little that loading needs of the kernel's types. Parsing them all takes 20 MB, and longer than the
//! rest of the start.

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::btf::{ARRAY, ENUM, STRUCT, TYPEDEF, Type, Types};

const POINTER: u32 = 2;
const UNION: u32 = 5;
const RESTRICT: u32 = 11;
const FUNCTION: u32 = 12;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;
/// The magic number, the version, and the header's own length.
const HEADER_START: [u32; 2] = [0x0001_eb9f, 24];

pub(super) struct KernelTypes {
    /// A BTF blob with the structs that one object uses.
    pub(super) structs: Vec<u8>,
    /// The ids of the types that stand for tracepoints and iterators.
    hooks: FxHashMap<Box<[u8]>, u32>,
}

impl KernelTypes {
    pub(super) fn for_object(kernel: &[u8], object: &[u8]) -> Result<Self> {
        // A program can give a struct several definitions, with suffixes that start so.
        let is_name = |word: &&[u8]| word.len() > 1 && word[0].is_ascii_lowercase();
        let words = object.split(|byte| *byte == 0).filter(is_name);
        let named: FxHashSet<_> = words
            .map(|word| &word[..memchr::memmem::find(word, b"___").unwrap_or(word.len())])
            .collect();
        let types = Types::new(kernel).context("the kernel's BTF is damaged")?;
        let (mut copy, mut hooks, mut place) =
            (Excerpt::of(types.clone()), FxHashMap::default(), 0);
        for (id, ty) in (1..).zip(types) {
            copy.places.push(place);
            place += ty.words.len() as u32;
            match ty.kind {
                STRUCT if named.contains(ty.name()) => _ = copy.include(id),
                TYPEDEF if ty.name_starts_with(b"btf_trace_") => {
                    hooks.insert(ty.name().into(), id);
                }
                FUNCTION if ty.name_starts_with(b"bpf_iter_task") => {
                    _ = hooks.insert(ty.name().into(), id)
                }
                _ => {}
            }
        }
        Ok(Self { structs: copy.finish().context("the kernel's BTF is damaged")?, hooks })
    }

    pub(super) fn hook(&self, name: &str) -> Result<u32> {
        self.hooks
            .get(name.as_bytes())
            .copied()
            .with_context(|| format!("the kernel has no {name}"))
    }
}

/// Some types, and all that they hold by value, under new ids.
struct Excerpt<'a> {
    all: Types<'a>,
    /// In words, by id less one.
    places: Vec<u32>,
    /// The old ids, in the order of the new ones.
    included: Vec<u32>,
    new_ids: FxHashMap<u32, u32>,
    strings: Vec<u8>,
}

impl<'a> Excerpt<'a> {
    fn of(all: Types<'a>) -> Self {
        let (places, included) = Default::default();
        Self { all, places, included, new_ids: [(0, 0)].into_iter().collect(), strings: vec![0] }
    }

    fn include(&mut self, id: u32) -> u32 {
        *self.new_ids.entry(id).or_insert_with(|| {
            self.included.push(id);
            self.included.len() as u32
        })
    }

    fn get(&self, id: u32) -> Option<Type<'a>> {
        let mut from = self.all.clone();
        from.rest = &from.rest[*self.places.get((id as usize).checked_sub(1)?)? as usize..];
        from.next()
    }

    fn string(&mut self, text: &[u8]) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let offset = self.strings.len() as u32;
        self.strings.extend(text.iter().chain([&0]));
        offset
    }

    fn renumbered(&mut self, ty: Type) -> Vec<u32> {
        let mut words: Vec<u32> = ty.words.iter().copied().map(u32::from_le_bytes).collect();
        words[0] = self.string(ty.name());
        match ty.kind {
            // A field's offset never depends on what it points to, or on an enum's values.
            POINTER => words[2] = 0,
            ENUM | ENUM64 => words = vec![words[0], words[1] & !0xffff, words[2]],
            ARRAY => words[3..5].iter_mut().for_each(|id| *id = self.include(*id)),
            TYPEDEF..=RESTRICT | TYPE_TAG => words[2] = self.include(words[2]),
            STRUCT | UNION => {
                for [name, id, _] in words[3..].as_chunks_mut().0 {
                    (*name, *id) = (self.string(ty.string(*name)), self.include(*id));
                }
            }
            _ => {}
        }
        words
    }

    fn finish(mut self) -> Option<Vec<u8>> {
        let (mut words, mut done) = (Vec::new(), 0);
        while let Some(&id) = self.included.get(done) {
            words.extend(self.renumbered(self.get(id)?));
            done += 1;
        }
        let length = size_of_val(&*words) as u32;
        let sections = [0, length, length, self.strings.len() as u32];
        let words = HEADER_START.into_iter().chain(sections).chain(words);
        Some(words.flat_map(u32::to_le_bytes).chain(self.strings).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::super::btf::INTEGER;
    use super::*;

    #[test]
    fn a_named_struct_comes_with_what_it_holds_but_not_what_it_points_to() {
        let strings = b"\0task\0far\0pid\0mm\0btf_trace_x\0";
        let types: [&[u32]; 6] = [
            &[6, STRUCT << 24, 0],
            &[0, POINTER << 24, 1],
            &[17, TYPEDEF << 24, 2],
            &[1, STRUCT << 24 | 2, 16, 10, 6, 0, 14, 2, 64],
            &[0, INTEGER << 24, 4, 32],
            &[10, TYPEDEF << 24, 5],
        ];
        let length = types.concat().len() as u32 * 4;
        let words =
            [&HEADER_START[..], &[0, length, length, strings.len() as u32], &types.concat()];
        let kernel = [bytemuck::cast_slice(&words.concat()), &strings[..]].concat();

        let found = KernelTypes::for_object(&kernel, b"\0task___old\0").unwrap();
        let copied: Vec<_> = Types::new(&found.structs).unwrap().collect();
        let outline: Vec<_> = copied.iter().map(|ty| (ty.kind, ty.name(), ty.word(2))).collect();
        let expected: [(u32, &[u8], u32); 4] =
            [(STRUCT, b"task", 16), (TYPEDEF, b"pid", 4), (POINTER, b"", 0), (INTEGER, b"", 4)];
        assert_eq!(outline, expected);
        let members = copied[0].members().map(|[name, id, at]| (copied[0].string(name), id, at));
        assert_eq!(members.collect::<Vec<_>>(), [(&b"pid"[..], 2, 0), (b"mm", 3, 64)]);
        assert_eq!((found.hook("btf_trace_x").unwrap(), found.hook("task").ok()), (3, None));
        assert!(KernelTypes::for_object(&kernel[..40], b"").is_err());
    }
}
