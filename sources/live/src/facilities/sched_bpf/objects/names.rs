//! What to call an object, and the place that it leads to: a socket's peer, or a file's disk.

use std::cell::RefCell;

use prof_core::source::Record;
use prof_core::{Nanos, Pid, Tid};
use prof_kernel::host;
use prof_symbols::Variables;
use rustc_hash::FxHashMap;

use super::super::addresses::{inet_addresses, unix_path};
use super::super::shared::{Object, object_kind};

thread_local! {
    /// It cannot move between threads, as the rest of a feed does before its first drain.
    static VARIABLES: RefCell<Variables> = RefCell::default();
}

#[derive(Default)]
pub(super) struct Names {
    disks: FxHashMap<u32, String>,
}

impl Names {
    pub(super) fn of(&mut self, object: &Object, now: Nanos) -> [String; 2] {
        let address = || format!("{:#x}", object.id);
        let name = match u32::from(object.kind) {
            object_kind::FUTEX_WORD => {
                let (pid, tid) = (Pid(object.pid), Tid(object.tid));
                VARIABLES
                    .with_borrow_mut(|all| all.lock_in(pid, tid, object.id, now))
                    .unwrap_or_else(address)
            }
            object_kind::KERNEL_LOCK => {
                VARIABLES.with_borrow(|all| all.lock_in_kernel(object.id)).unwrap_or_else(address)
            }
            object_kind::MEMORY_MAP_LOCK => "mmap_lock".into(),
            object_kind::INODE_LOCK => format!("i_rwsem of {}", path(object)),
            object_kind::FILE_LOCK => path(object),
            object_kind::PIPE_END => {
                let named =
                    Some(path(object)).filter(|path| path.len() > 1 && path.starts_with('/'));
                named.unwrap_or_else(|| format!("pipe:[{}]", object.id))
            }
            object_kind::INET_SOCKET => return inet_ends(object),
            object_kind::UNIX_SOCKET => return unix_ends(object),
            object_kind::DISK_FILE => {
                let disk = self
                    .disks
                    .entry(object.value)
                    .or_insert_with_key(|number| host::disk_name(*number))
                    .clone();
                return [if object.name_bytes > 0 { path(object) } else { disk.clone() }, disk];
            }
            _ => String::new(),
        };
        [name, String::new()]
    }

    pub(super) fn take_notes(&mut self, now: Nanos) -> Vec<Record> {
        VARIABLES.with_borrow_mut(|all| all.take_notes(now))
    }
}

fn name_bytes(object: &Object) -> &[u8] {
    object.name.get(..object.name_bytes as usize).unwrap_or_default()
}

fn path(object: &Object) -> String {
    let names = name_bytes(object).strip_suffix(b"\0").unwrap_or_default();
    let mut parts: Vec<_> = names.rsplit(|byte| *byte == 0).map(String::from_utf8_lossy).collect();
    if !parts[0].is_empty() {
        parts.insert(0, "…".into());
    }
    parts.join("/")
}

fn inet_ends(object: &Object) -> [String; 2] {
    let [own, peer] = inet_addresses(&object.ends);
    // The arrow points from the client to the server.
    match (peer.port(), object.is_accepted) {
        (0, _) => [own.to_string(), String::new()],
        (_, 0) => [format!("{own} → {peer}"), peer.to_string()],
        _ => [format!("{peer} → {own}"), peer.ip().to_string()],
    }
}

fn unix_ends(object: &Object) -> [String; 2] {
    let path = unix_path(name_bytes(object));
    let [own, peer] = object.inodes.map(|inode| format!("socket:[{inode}]"));
    let name = match (path.is_empty(), object.inodes[1], object.is_accepted) {
        (true, ..) => format!("{own} → {peer}"),
        (_, 0, _) => path,
        (.., 0) => format!("{own} → {path}"),
        _ => format!("{peer} → {path}"),
    };
    [name, String::new()]
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    fn named(bytes: &[u8]) -> Object {
        let mut object = Object { name_bytes: bytes.len() as u32, ..Object::zeroed() };
        object.name[..bytes.len()].copy_from_slice(bytes);
        object
    }

    #[test]
    fn a_path_that_did_not_fit_says_so() {
        assert_eq!(path(&named(b"wal\0db\0\0")), "/db/wal");
        assert_eq!(path(&named(b"wal\0db\0")), "…/db/wal");
    }

    #[test]
    fn a_connection_has_one_name_at_both_ends() {
        let mut client = Object::zeroed();
        (client.ends.ports, client.ends.is_ipv6) = ([40_000, 80], 1);
        client.ends.addresses = ["::ffff:10.0.0.1", "::ffff:10.0.0.2"]
            .map(|text| text.parse::<std::net::Ipv6Addr>().unwrap().octets());
        let mut server = Object { is_accepted: 1, ..client };
        server.ends.ports.reverse();
        server.ends.addresses.reverse();
        assert_eq!(inet_ends(&client), ["10.0.0.1:40000 → 10.0.0.2:80", "10.0.0.2:80"]);
        assert_eq!(inet_ends(&server)[0], inet_ends(&client)[0]);
    }
}
