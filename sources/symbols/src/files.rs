//! Gets hold of the very file that a process mapped, whatever its path means to us.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::Write;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use prof_core::Tid;
use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};

use super::file_identity::Identity;
use super::region::{Region, parse_maps_line};

pub(super) const VDSO: &str = "[vdso]";
/// No thread has this id, so nothing in /proc is taken for a recorded one's.
pub(super) const NO_THREAD: Tid = Tid(0);
const MAX_HELD: u64 = 1_024;
/// File systems whose mappings show another device than their files do: btrfs and overlayfs.
const LAYERED: [u64; 2] = [0x9123_683e, 0x794c_7630];

/// A file of code.
pub(super) struct MappedFile {
    /// Never the same for two files, or for two contents of one.
    pub(super) serial: u64,
    /// The thread in which it was first seen.
    pub(super) tid: Tid,
    region: Region,
    held: Option<Held>,
    /// For one that another tool recorded.
    identity: Option<Identity>,
}

struct Held {
    handle: File,
    version: Version,
    _counted: Arc<()>,
}

/// A file's length and time of change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Version(u64, i64, i64);

impl Version {
    pub(super) fn of(file: &File) -> Option<Self> {
        file.metadata()
            .ok()
            .map(|metadata| Self(metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
    }
}

/// One count serves all, since one cache of symbols meets the files of several [`Files`].
fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl MappedFile {
    pub(super) fn recorded(region: Region, identity: Identity) -> Self {
        Self { serial: next_serial(), tid: NO_THREAD, region, held: None, identity: Some(identity) }
    }

    /// The path by which the process knows it.
    pub(super) fn path(&self) -> &Path {
        let text = self.region.path.to_str();
        text.and_then(|text| text.strip_suffix(" (deleted)")).map_or(&self.region.path, Path::new)
    }

    /// The last part of its path.
    pub(super) fn name(&self) -> Cow<'_, str> {
        self.path().file_name().unwrap_or_default().to_string_lossy()
    }

    /// Opens it, unless it is out of reach or has been overwritten.
    pub(super) fn open(&self) -> Option<File> {
        match (&self.held, self.identity) {
            (_, Some(identity)) => identity.open(&self.region),
            (Some(held), _) => reopen(&held.handle).filter(|_| self.is_current()),
            (None, _) => reopen(&reach(self.tid, &self.region)?),
        }
    }

    fn is_current(&self) -> bool {
        self.held.as_ref().is_some_and(|held| Version::of(&held.handle) == Some(held.version))
    }
}

pub(super) struct Files {
    by_inode: FxHashMap<(u64, u64), Weak<MappedFile>>,
    vdso: Option<Arc<MappedFile>>,
    /// It has a reference for each file held open.
    counter: Arc<()>,
    most_held: usize,
}

impl Files {
    pub(super) fn new() -> Self {
        let most_held =
            MAX_HELD.min(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4) as usize;
        Self { by_inode: FxHashMap::default(), vdso: None, counter: Arc::new(()), most_held }
    }

    /// The file behind a region, if it has one.
    pub(super) fn find(&mut self, tid: Tid, region: &Region) -> Option<Arc<MappedFile>> {
        if region.path == Path::new(VDSO) {
            if self.vdso.is_none() {
                self.vdso = Some(self.add(tid, region, copy_own_vdso()));
            }
            return self.vdso.clone();
        }
        let key = (region.device, Some(region.inode).filter(|inode| *inode != 0)?);
        let has_room = Arc::strong_count(&self.counter) <= self.most_held;
        let known = self.by_inode.get(&key).and_then(Weak::upgrade);
        if let Some(known) =
            known.filter(|known| known.is_current() || known.held.is_none() && !has_room)
        {
            return Some(known);
        }
        let file = self.add(tid, region, has_room.then(|| reach(tid, region)).flatten());
        self.by_inode.insert(key, Arc::downgrade(&file));
        Some(file)
    }

    fn add(&self, tid: Tid, region: &Region, handle: Option<File>) -> Arc<MappedFile> {
        let hold = |handle| {
            Some(Held { version: Version::of(&handle)?, handle, _counted: self.counter.clone() })
        };
        Arc::new(MappedFile {
            serial: next_serial(),
            tid,
            region: region.clone(),
            held: handle.and_then(hold),
            identity: None,
        })
    }

    pub(super) fn sweep(&mut self) {
        self.by_inode.retain(|_, file| file.strong_count() > 0);
    }
}

/// A handle that has not opened the file, so that a path swapped for a device or a pipe is harmless.
fn handle_on(path: &Path) -> Option<(File, Metadata)> {
    let handle = File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()?;
    let metadata = handle.metadata().ok().filter(Metadata::is_file)?;
    Some((handle, metadata))
}

pub(super) fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub(super) fn reopen(handle: &File) -> Option<File> {
    File::open(descriptor_path(handle)).ok()
}

pub(super) fn open_regular(path: &Path) -> Option<File> {
    reopen(&handle_on(path)?.0)
}

/// What `path` means to a thread, for as long as that lives.
pub(super) fn as_seen_by(tid: Tid, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{tid}/root")).join(path.strip_prefix("/").unwrap_or(path))
}

pub(super) fn reach(tid: Tid, region: &Region) -> Option<File> {
    let Range { start, end } = region.addresses;
    let candidates = [
        format!("/proc/{tid}/map_files/{start:x}-{end:x}").into(),
        as_seen_by(tid, &region.path),
        region.path.clone(),
    ];
    candidates.iter().find_map(|path| {
        let (handle, metadata) = handle_on(path)?;
        let is_layered = || {
            rustix::fs::fstatfs(&handle)
                .is_ok_and(|system| LAYERED.contains(&(system.f_type as u64)))
        };
        (metadata.ino() == region.inode && (metadata.dev() == region.device || is_layered()))
            .then_some(handle)
    })
}

/// The kernel maps the same code into every 64-bit process, ours included.
pub(super) fn copy_own_vdso() -> Option<File> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let mut regions = maps.split(|byte| *byte == b'\n').filter_map(parse_maps_line);
    let Range { start, end } =
        regions.find(|(region, _)| region.path == Path::new(VDSO))?.0.addresses;
    let mut code = vec![0; (end - start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut code, start).ok()?;
    let mut copy =
        File::from(rustix::fs::memfd_create("vdso", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    copy.write_all(&code).ok().map(|()| copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_files_of_two_lists_are_told_apart() {
        let lines = ["1000-2000 r-xp 0 08:01 7 /one", "1000-2000 r-xp 0 08:01 8 /other"];
        let [one, other] = lines.map(|line| {
            let (region, _) = parse_maps_line(line.as_bytes()).unwrap();
            Files::new().find(NO_THREAD, &region).unwrap().serial
        });
        assert_ne!(one, other);
    }
}
