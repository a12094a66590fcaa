//! Turns the programs' records of reads and sends into events.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::Result;
use prof_core::source::{Needs, TaskKey};
use prof_core::traffic::{ConnectionId, Traffic};
use prof_core::{Cpu, Kind, Nanos};

use super::addresses::{inet_addresses, unix_path};
use super::rings::SLACK;
use super::shared::{self, Description};
use crate::bpf::{Ebpf, RingBuffer};
use crate::feed::{EventWriter, Sink, traced_buffer_of};

pub(super) const TCP_HOOKS: [&str; 5] = [
    "tcp_destroy_sock",
    "inet_sock_set_state",
    "tcp_probe",
    "net_dev_queue",
    "tcp_rcv_space_adjust",
];
pub(super) const UNIX_HOOKS: [&str; 2] = ["sock_recv_length", "sk_data_ready"];

pub(super) fn kind(needs: &Needs) -> Option<Kind> {
    let origin = Traffic::origin();
    needs.subscriptions.iter().find(|wanted| wanted.origin == origin).map(|wanted| wanted.kind)
}

pub(super) struct TrafficRing {
    ring: RingBuffer,
    kind: Kind,
}

impl TrafficRing {
    pub(super) fn open(ebpf: &Ebpf, needs: &Needs) -> Result<Option<Self>> {
        let Some(kind) = kind(needs) else { return Ok(None) };
        let ring = ebpf.ring("traffic", size_of::<Description>())?;
        Ok(Some(Self { ring, kind }))
    }

    pub(super) fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }

    pub(super) fn drain(&mut self, sink: &mut Sink) {
        let mut writer = EventWriter::default();
        while let Some(item) = self.ring.next() {
            let Some(head) = item.get(..size_of::<shared::Traffic>()) else { continue };
            let record: shared::Traffic = bytemuck::pod_read_unaligned(head);
            let stamp = (Nanos(record.time), Cpu(record.cpu));
            let thread = if record.key == 0 { TaskKey::TOTALS } else { TaskKey(record.key) };
            writer.push(stamp, self.kind, thread, |bytes| {
                let fields = fields(&record)?;
                match bytemuck::try_pod_read_unaligned::<Description>(item) {
                    Ok(description) => write_open(fields, &description, bytes),
                    Err(_) => bytes.extend_from_slice(bytemuck::bytes_of(&fields)),
                }
                Some(())
            });
            // They can come faster than they are read, and the other rings must have their turn.
            if stamp.0 > sink.started + SLACK {
                break;
            }
        }
        writer.flush(sink.round.buffer(traced_buffer_of(Cpu(1))));
    }
}

#[inline]
fn fields(record: &shared::Traffic) -> Option<Traffic> {
    let action = bytemuck::checked::try_cast(record.action).ok()?;
    Some(Traffic {
        first_at: Nanos(record.first_at),
        last_at: Nanos(record.last_at),
        connection: ConnectionId(record.connection),
        peer: ConnectionId(record.peer),
        bytes: record.bytes,
        first_bytes: record.first_bytes,
        action,
        was_queued: record.was_queued != 0,
        is_deferred: record.key == 0,
        ..Traffic::default()
    })
}

fn write_open(fields: Traffic, description: &Description, bytes: &mut Vec<u8>) {
    let is_accepted = description.is_accepted != 0;
    let [server, client] = match inet_addresses(&description.ends) {
        [_, peer] if peer.port() == 0 => [unix_path(&description.path), String::new()],
        [own, peer] if is_accepted => [own, peer].map(|end| end.to_string()),
        [own, peer] => [peer, own].map(|end| end.to_string()),
    };
    Traffic { is_accepted, ..fields }.write_open([&server, &client], bytes);
}
