//! What the user has chosen to see, and what each key does.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use prof_core::identity::Serial;
use prof_core::{Comm, Nanos};

use super::snapshot::{Figures, Snapshot, ThreadRow};

const MAX_FILTER_LENGTH: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Sort {
    #[default]
    Running,
    Runqueue,
    Disk,
    Delay,
    Name,
    Id,
}

impl Sort {
    const ALL: [Self; 6] =
        [Self::Running, Self::Runqueue, Self::Disk, Self::Delay, Self::Name, Self::Id];

    pub(super) fn name(self) -> &'static str {
        ["run", "queue", "disk", "p99 delay", "name", "id"][self as usize]
    }

    fn key(self, figures: &Figures, name: Comm, id: u32) -> impl Ord + use<> {
        let time = match self {
            Self::Running | Self::Runqueue | Self::Disk => figures.parts[self as usize],
            Self::Delay => figures.p99_delay.unwrap_or_default(),
            Self::Name | Self::Id => Nanos(0),
        };
        (Reverse(time), (self == Self::Name).then_some(name), id)
    }
}

/// A process, or one of its threads.
pub(super) type RowId = (Serial, Option<Serial>);

/// A line of the table, and its places in the snapshot.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub(super) id: RowId,
    pub(super) process: usize,
    pub(super) thread: Option<usize>,
}

/// The latest snapshot, as the user has sorted, filtered and opened it.
#[derive(Default)]
pub struct View {
    /// Absent until the first window ends.
    pub(super) snapshot: Option<Snapshot>,
    pub(super) lines: Vec<Line>,
    pub(super) cursor: usize,
    /// The row that the cursor follows, once the user has moved it.
    chosen: Option<RowId>,
    pub(super) opened: BTreeSet<Serial>,
    /// The thread whose waits fill the screen.
    pub(super) detail: Option<RowId>,
    pub(super) sort: Sort,
    pub(super) filter: String,
    pub(super) is_typing: bool,
    pub(super) is_paused: bool,
    pub(super) has_quit: bool,
    /// The first line on the screen, and how many fit.
    pub(super) page: (usize, usize),
}

impl View {
    /// The cursor's line, and the number of lines in the table.
    pub fn position(&self) -> (usize, usize) {
        (self.cursor, self.lines.len())
    }

    /// Whether one thread's waits fill the screen.
    pub fn shows_detail(&self) -> bool {
        self.detail.is_some()
    }

    /// Replaces the snapshot, and keeps the user's choices.
    pub fn show(&mut self, snapshot: Snapshot) {
        self.opened.retain(|serial| {
            let is_there =
                snapshot.processes.binary_search_by_key(serial, |process| process.serial);
            is_there.is_ok() || snapshot.stopped > Nanos(0)
        });
        self.snapshot = Some(snapshot);
        self.arrange();
    }

    pub(super) fn thread(&self, (serial, thread): RowId) -> Option<&ThreadRow> {
        let process =
            self.snapshot.as_ref()?.processes.iter().find(|process| process.serial == serial)?;
        process.threads.iter().find(|row| Some(row.thread.serial) == thread)
    }

    fn arrange(&mut self) {
        let processes = self.snapshot.as_ref().map_or(&[][..], |snapshot| &snapshot.processes);
        let wanted = self.filter.to_lowercase();
        let matches =
            |name: &Comm| wanted.is_empty() || name.text().to_lowercase().contains(&wanted);
        let mut order: Vec<_> = processes.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, process)| {
            self.sort.key(&process.figures, process.name, process.pid.0)
        });
        self.lines.clear();
        for (index, process) in order {
            let takes_all = matches(&process.name);
            let mut threads: Vec<_> = process
                .threads
                .iter()
                .enumerate()
                .filter(|(_, row)| takes_all || matches(&row.thread.comm))
                .collect();
            if threads.is_empty() {
                continue;
            }
            self.lines.push(Line { id: (process.serial, None), process: index, thread: None });
            if self.opened.contains(&process.serial) {
                threads.sort_by_cached_key(|(_, row)| {
                    self.sort.key(&row.figures, row.thread.comm, row.thread.tid.0)
                });
                let line = |(place, row): (usize, &ThreadRow)| Line {
                    id: (process.serial, Some(row.thread.serial)),
                    process: index,
                    thread: Some(place),
                };
                self.lines.extend(threads.into_iter().map(line));
            }
        }
        let followed = self.lines.iter().position(|line| Some(line.id) == self.chosen);
        self.cursor = followed.unwrap_or(self.cursor).min(self.lines.len().saturating_sub(1));
    }

    fn move_by(&mut self, lines: isize) {
        self.cursor =
            self.cursor.saturating_add_signed(lines).min(self.lines.len().saturating_sub(1));
        self.chosen = self.lines.get(self.cursor).map(|line| line.id);
    }

    /// Applies a key.
    pub fn press(&mut self, key: KeyEvent) {
        let (page, current) =
            (self.page.1.max(1) as isize, self.lines.get(self.cursor).map(|line| line.id));
        match key.code {
            KeyCode::Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => {
                self.has_quit = matches!(letter, 'c' | 'd' | '\\' | '4')
            }
            code if self.is_typing => self.type_in(code),
            KeyCode::Char('q') => self.has_quit = true,
            KeyCode::Char(' ' | 'p') => self.is_paused ^= true,
            KeyCode::Esc | KeyCode::Left | KeyCode::Enter | KeyCode::Backspace
                if self.detail.is_some() =>
            {
                self.detail = None
            }
            _ if self.detail.is_some() => {}
            KeyCode::Up | KeyCode::Char('k') => return self.move_by(-1),
            KeyCode::Down | KeyCode::Char('j') => return self.move_by(1),
            KeyCode::PageUp => return self.move_by(-page),
            KeyCode::PageDown => return self.move_by(page),
            KeyCode::Home => return self.move_by(isize::MIN),
            KeyCode::End => return self.move_by(isize::MAX),
            KeyCode::Char('s') => {
                self.sort = Sort::ALL[(self.sort as usize + 1) % Sort::ALL.len()];
                (self.cursor, self.chosen) = (0, None);
            }
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Enter | KeyCode::Right => self.open(current, key.code == KeyCode::Enter),
            KeyCode::Esc if !self.filter.is_empty() => self.filter.clear(),
            KeyCode::Esc | KeyCode::Left => {
                self.chosen = current.map(|(serial, _)| (serial, None));
                current.inspect(|(serial, _)| _ = self.opened.remove(serial));
            }
            _ => {}
        }
        self.arrange();
    }

    fn open(&mut self, row: Option<RowId>, toggles: bool) {
        self.chosen = row;
        match row {
            Some((_, Some(_))) => self.detail = row,
            Some((serial, None)) if !self.opened.insert(serial) && toggles => {
                _ = self.opened.remove(&serial)
            }
            _ => {}
        }
    }

    fn type_in(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(letter) if self.filter.len() < MAX_FILTER_LENGTH => {
                self.filter.push(letter)
            }
            KeyCode::Backspace => _ = self.filter.pop(),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => (self.filter, self.is_typing) = Default::default(),
            _ => {}
        }
        (self.cursor, self.chosen) = (0, None);
    }
}
