//! The locks, sockets and files that waits are on, each kept once.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::rc::Rc;

use prof_core::object::{ObjectKind, Role, WaitObject};
use rustc_hash::{FxBuildHasher, FxHashMap};

const MAX_OBJECTS: usize = 65_536;
const MAX_PLACES: usize = 1_024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ObjectKey(u32);

/// A peer or a disk. Unlike an object, it keeps chains apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PlaceKey(u16);

#[derive(Debug)]
pub(crate) struct Object {
    pub(crate) id: u64,
    pub(crate) kind: ObjectKind,
    pub(crate) name: Box<str>,
    pub(crate) poller: u64,
    /// A connection's retransmissions so far, or the value that a futex wait expects.
    pub(crate) value: u32,
    hash: u64,
}

/// What the source said of one wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Clue {
    pub(crate) object: ObjectKey,
    pub(crate) place: PlaceKey,
    pub(crate) role: Role,
    pub(crate) in_request: bool,
    pub(crate) is_broadcast: bool,
    pub(crate) outranks_waker: bool,
    pub(crate) is_killed: bool,
}

impl Clue {
    pub(crate) fn is_known(&self) -> bool {
        self.object != ObjectKey::default()
    }
}

#[derive(Default)]
pub(crate) struct Objects {
    /// The latest ones. The key of the last is `count`.
    all: VecDeque<Rc<Object>>,
    count: u32,
    /// It keeps this many powers of two fewer than usual.
    pub(super) thrift: u32,
    keys: FxHashMap<u64, ObjectKey>,
    places: Vec<Rc<str>>,
    place_keys: FxHashMap<Rc<str>, PlaceKey>,
}

impl Objects {
    pub(super) fn add(&mut self, fields: &WaitObject, [name, place]: [&[u8]; 2]) -> Clue {
        let WaitObject { id, kind, poller, value, role, in_request, is_broadcast, .. } = *fields;
        let hash = FxBuildHasher.hash_one((id, kind, poller, value, name));
        let known = self.keys.get(&hash).copied();
        let object = known.unwrap_or_else(|| {
            if self.all.len() >= MAX_OBJECTS >> self.thrift {
                self.all.pop_front().and_then(|oldest| self.keys.remove(&oldest.hash));
            }
            let name = String::from_utf8_lossy(name).into();
            self.all.push_back(Rc::new(Object { id, kind, name, poller, value, hash }));
            self.count = self.count.wrapping_add(1);
            self.keys.insert(hash, ObjectKey(self.count));
            ObjectKey(self.count)
        });
        // Clients come from too many places to keep apart.
        let place = if role == Role::Request { PlaceKey::default() } else { self.place_key(place) };
        Clue {
            object,
            place,
            role,
            in_request,
            is_broadcast,
            outranks_waker: fields.outranks_waker,
            is_killed: fields.is_killed,
        }
    }

    pub(super) fn place_key(&mut self, place: &[u8]) -> PlaceKey {
        let place = String::from_utf8_lossy(place);
        if let Some(known) = self.place_keys.get(&*place) {
            return *known;
        }
        if place.is_empty() || self.places.len() >= MAX_PLACES {
            return PlaceKey::default();
        }
        let place = Rc::<str>::from(place);
        self.places.push(place.clone());
        *self.place_keys.entry(place).or_insert(PlaceKey(self.places.len() as u16))
    }

    #[inline]
    pub(crate) fn get(&self, key: ObjectKey) -> Option<&Rc<Object>> {
        let age = self.count.wrapping_sub(key.0) as usize;
        self.all.get(self.all.len().checked_sub(age + 1)?)
    }

    pub(crate) fn place(&self, key: PlaceKey) -> Option<&str> {
        self.places.get(usize::from(key.0).checked_sub(1)?).map(|place| &**place)
    }
}
