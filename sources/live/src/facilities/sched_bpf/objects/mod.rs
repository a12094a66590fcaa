//! Turns the programs' records of what threads wait on into events.

mod futex;
mod names;
mod owners;
mod survey;

use std::hash::{BuildHasher, RandomState};
use std::mem::offset_of;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::Result;
use bytemuck::Zeroable;
use prof_core::object::{FACILITY, ObjectKind, Role, Sent, WaitObject};
use prof_core::source::{Needs, Origin, TaskKey};
use prof_core::{Cpu, Kind, Nanos};

use super::rings::SLACK;
use super::shared::{Object, object_kind, role};
use crate::bpf::{Ebpf, RingBuffer};
use crate::feed::{EventWriter, SHARED_BUFFER, Sink, traced_buffer_of};
use names::Names;
use survey::Survey;

const _: () = assert!(object_kind::COUNT == 11);

/// The program that lists blocked threads.
pub(super) const SURVEY: &str = "survey";

pub(super) fn are_wanted(needs: &Needs) -> bool {
    needs.subscriptions.iter().any(|wanted| wanted.origin.facility() == FACILITY)
}

pub(super) struct Objects {
    ring: RingBuffer,
    sent: Option<Kind>,
    waits: Option<(Describer, Survey)>,
}

/// Writes the events `objects:wait`.
struct Describer {
    kind: Kind,
    names: Names,
    /// Keeps the kernel's addresses out of recordings.
    ids: RandomState,
}

impl Objects {
    pub(super) fn open(ebpf: &Ebpf, needs: &Needs) -> Result<Option<Self>> {
        if !are_wanted(needs) {
            return Ok(None);
        }
        let find = |origin: Origin| needs.subscriptions.iter().find(|one| one.origin == origin);
        let waits = find(WaitObject::origin()).map(|wanted| {
            let (names, ids) = Default::default();
            let stacks = Some(needs.stacks).filter(|_| wanted.with_stack);
            (Describer { kind: wanted.kind, names, ids }, Survey::new(stacks))
        });
        let ring = ebpf.ring("objects", size_of::<Object>())?;
        Ok(Some(Self { ring, sent: find(Sent::origin()).map(|wanted| wanted.kind), waits }))
    }

    pub(super) fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }

    pub(super) fn drain(&mut self, ebpf: &Ebpf, sink: &mut Sink) -> Result<()> {
        let mut writer = EventWriter::default();
        while let Some(item) = self.ring.next() {
            // Only as much is sent as has a meaning.
            let mut object = Object::zeroed();
            let length = item.len().min(size_of::<Object>());
            bytemuck::bytes_of_mut(&mut object)[..length].copy_from_slice(&item[..length]);
            let stamp = (Nanos(object.time), Cpu(object.cpu));
            match (length <= offset_of!(Object, id), self.sent, &mut self.waits) {
                (true, Some(kind), _) => {
                    let is_answer = u32::from(object.role) == role::REPLY;
                    writer.push(stamp, kind, TaskKey(object.key), |bytes| {
                        bytes.extend_from_slice(bytemuck::bytes_of(&Sent { is_answer }));
                        Some(())
                    });
                }
                (false, _, Some((describer, _))) => {
                    describer.write(&object, describer.fields(&object), stamp, &mut writer)
                }
                _ => {}
            }
            // They can come faster than they are read, and the rings must have their turn.
            if stamp.0 > sink.started + SLACK {
                break;
            }
        }
        if let Some((describer, survey)) = &mut self.waits {
            survey.run_if_due(ebpf, describer, &mut writer, sink)?;
            sink.round.buffer(SHARED_BUFFER).extend(describer.names.take_notes(sink.started));
        }
        writer.flush(sink.round.buffer(traced_buffer_of(Cpu(0))));
        Ok(())
    }
}

impl Describer {
    fn fields(&self, object: &Object) -> WaitObject {
        let mut role = bytemuck::checked::try_cast(object.role).unwrap_or(Role::None);
        let mut process = 0;
        let kind = match u32::from(object.kind) {
            object_kind::FUTEX_WORD => {
                role = futex::role(object);
                process = if futex::is_private(object) { object.pid } else { 0 };
                ObjectKind::Futex
            }
            object_kind::KERNEL_LOCK | object_kind::MEMORY_MAP_LOCK | object_kind::INODE_LOCK => {
                ObjectKind::KernelLock
            }
            object_kind::FILE_LOCK => ObjectKind::FileLock,
            object_kind::INET_SOCKET | object_kind::UNIX_SOCKET => ObjectKind::Socket,
            object_kind::PIPE_END => ObjectKind::Pipe,
            object_kind::DISK_FILE if object.name_bytes > 0 => ObjectKind::File,
            object_kind::DISK_FILE if object.value > 0 => ObjectKind::Disk,
            _ => ObjectKind::None,
        };
        let id =
            |address: u64| if address == 0 { 0 } else { self.ids.hash_one((process, address)) };
        WaitObject {
            id: id(object.id),
            poller: id(object.poller),
            asked_at: Nanos(object.asked_at),
            value: object.value,
            kind,
            role,
            in_request: object.in_request != 0,
            can_give_up: object.is_timed != 0,
            is_broadcast: object.is_broadcast != 0,
            is_killed: object.is_killed != 0,
            outranks_waker: object.outranks_waker != 0 && !futex::lends_priority(object),
            ..WaitObject::default()
        }
    }

    fn write(
        &mut self,
        object: &Object,
        fields: WaitObject,
        stamp: (Nanos, Cpu),
        writer: &mut EventWriter,
    ) {
        let [name, place] = self.names.of(object, stamp.0);
        writer.push(stamp, self.kind, TaskKey(object.key), |bytes| {
            fields.write(&name, &place, bytes);
            Some(())
        });
    }
}
