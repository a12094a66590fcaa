//! What threads wait on: the events of the facility `objects`.

use std::mem::offset_of;
use std::sync::Arc;

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::source::Origin;
use crate::{Extent, FieldType, Names, Nanos, Schema, Thread};

/// The name of the facility.
pub const FACILITY: &str = "objects";

/// What sort of thing an object is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum ObjectKind {
    /// It is not known.
    #[default]
    None,
    /// A word in user space, which may be a lock or a condition.
    Futex,
    /// A mutex or a semaphore of the kernel's.
    KernelLock,
    /// A lock on a file.
    FileLock,
    /// A socket.
    Socket,
    /// A pipe.
    Pipe,
    /// A file that is being read, written or synced.
    File,
    /// A block device.
    Disk,
}

/// What an object's own state says about a wait on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum Role {
    /// Nothing.
    #[default]
    None,
    /// It is a lock, and one thread has it.
    Held,
    /// It is a lock, and readers have it.
    Shared,
    /// The thread serves this socket, and awaits a connection or the next request.
    Request,
    /// The thread's process connected this socket, and sent last.
    Reply,
    /// The same, as far as can be told of a wait that has not ended.
    Unanswered,
    /// It is full, and the thread waits for the other end to read.
    Drain,
    /// A signal ended the poll.
    Signal,
    /// The thread waits for another to exit.
    Join,
    /// The poll is of nothing, so it is a sleep.
    Sleep,
}

/// What a thread waits on. The event comes as a wait that spans a tick is being ended, and from
/// time to time during a long one. The object's name follows these fields, and then its place's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct WaitObject {
    /// The same for all waits on one object.
    pub id: u64,
    /// The same for all waits in one `epoll` instance. It is 0 for any other wait.
    pub poller: u64,
    /// When the request was sent whose reply has now come, or 0 if that is not known.
    pub asked_at: Nanos,
    /// Who has the lock, or is being joined. All zeros if that is not known. The pid is 0 if the
    /// thread no longer exists.
    pub owner: Thread,
    /// The value that a futex wait expects, or how many segments a connection has retransmitted.
    pub value: u32,
    /// The length of the name. The place is a socket's peer, or a file's disk.
    pub name_bytes: u16,
    /// What it is.
    pub kind: ObjectKind,
    /// What it says about the wait.
    pub role: Role,
    /// Whether the thread has read a request, which nobody has answered.
    pub in_request: bool,
    /// Whether the wait goes on. Such an event may have the thread's stack.
    pub is_open: bool,
    /// Whether the wait can end with no help from the owner, as by a timeout.
    pub can_give_up: bool,
    /// Whether the waker woke all who wait on the futex, and not just one.
    pub is_broadcast: bool,
    /// Whether it is a real-time thread, whose waker has a lower priority and was lent none.
    pub outranks_waker: bool,
    /// Whether it ended because the thread was killed, as by the exit of its process.
    pub is_killed: bool,
    /// Unused.
    pub padding: [u8; 2],
}

fn origin(name: &str) -> Origin {
    Origin::Events { facility: FACILITY.into(), name: name.into() }
}

pub(crate) fn name_values(schema: &mut Schema, field: &str, names: &str) {
    let values = (0..).zip(names.split(' ').map(Into::into)).collect();
    let names = Some(Arc::new(Names { are_flags: false, values }));
    schema
        .fields
        .iter_mut()
        .filter(|one| one.name == field)
        .for_each(|one| one.names = names.clone());
}

impl WaitObject {
    /// How to ask for it.
    pub fn origin() -> Origin {
        origin("wait")
    }

    /// Its fields.
    pub fn schema() -> Schema {
        let owner = offset_of!(Self, owner) + offset_of!(Thread, tid);
        let fields = [
            ("kind", offset_of!(Self, kind), FieldType::U8),
            ("name", size_of::<Self>(), FieldType::Text(Extent::Rest)),
            ("role", offset_of!(Self, role), FieldType::U8),
            ("in_request", offset_of!(Self, in_request), FieldType::U8),
            ("open", offset_of!(Self, is_open), FieldType::U8),
            ("owner_tid", owner, FieldType::U32),
        ];
        let mut schema = Schema::new(&Self::origin().to_string(), &fields);
        name_values(&mut schema, "kind", "none futex kernel_lock file_lock socket pipe file disk");
        name_values(
            &mut schema,
            "role",
            "none held shared request reply unanswered drain signal join sleep",
        );
        schema
    }

    /// Appends the event's bytes.
    pub fn write(mut self, name: &str, place: &str, bytes: &mut Vec<u8>) {
        let name = &name[..name.floor_char_boundary(u16::MAX.into())];
        self.name_bytes = name.len() as u16;
        let parts = [bytemuck::bytes_of(&self), name.as_bytes(), b"\0", place.as_bytes()];
        parts.into_iter().for_each(|part| bytes.extend_from_slice(part));
    }

    /// The name and the place, from all of the event's bytes.
    pub fn names<'a>(&self, bytes: &'a [u8]) -> [&'a [u8]; 2] {
        let text = bytes.get(size_of::<Self>()..).unwrap_or_default();
        let (name, rest) = text.split_at(text.len().min(self.name_bytes.into()));
        [name, rest.get(1..).unwrap_or_default()]
    }
}

/// A thread has sent data on a socket. Each sort comes at most once in a tick for a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Sent {
    /// Whether the socket is an accepted one.
    pub is_answer: bool,
}

impl Sent {
    /// How to ask for it.
    pub fn origin() -> Origin {
        origin("sent")
    }

    /// Its fields.
    pub fn schema() -> Schema {
        Schema::new(&Self::origin().to_string(), &[("answer", 0, FieldType::U8)])
    }
}
