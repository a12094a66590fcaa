//! The thread that owns the terminal, and every way of restoring it.

use std::io::stdout;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use crossterm::event::{self, Event};
use crossterm::{cursor, execute, terminal};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::draw::Painter;
use super::snapshot::Mailbox;
use super::view::View;
use crate::{held_notes, note};

/// How long a new snapshot, or the run's end, may wait to be noticed.
const POLL_PERIOD: Duration = Duration::from_millis(50);

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Restores the terminal if a screen has it, then prints the notes that were held back.
pub fn restore_terminal() {
    if IS_TAKEN.swap(false, SeqCst) {
        // The terminal may have gone.
        let _ = terminal::disable_raw_mode();
        let _ = execute!(stdout(), terminal::LeaveAlternateScreen, cursor::Show);
        let held = held_notes().take();
        held.iter().flatten().for_each(|text| note(text));
    }
}

fn has_hung_up() -> bool {
    let mut terminal = [PollFd::from_borrowed_fd(rustix::stdio::stdout(), PollFlags::empty())];
    poll(&mut terminal, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// The terminal, while the live view has it. Dropping it restores the terminal.
#[derive(Default)]
pub struct Screen {
    thread: Option<JoinHandle<Result<()>>>,
    /// Either side sets it.
    is_over: Arc<AtomicBool>,
}

impl Screen {
    /// Takes over the terminal and starts drawing. The screen's thread calls `on_quit` as it ends.
    pub fn open(
        &mut self,
        mailbox: Mailbox,
        backend: String,
        on_quit: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore_terminal();
            usual(panic);
        }));
        terminal::enable_raw_mode().context("cannot take over the terminal")?;
        IS_TAKEN.store(true, SeqCst);
        *held_notes() = Some(Vec::new());
        execute!(stdout(), terminal::EnterAlternateScreen)?;
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let is_over = self.is_over.clone();
        let run = move || {
            let outcome = event_loop(&Painter { backend, has_colour }, &mailbox, &is_over);
            is_over.store(true, SeqCst);
            on_quit();
            outcome
        };
        self.thread = Some(std::thread::Builder::new().name("prof-screen".into()).spawn(run)?);
        Ok(())
    }

    /// Whether the user has quit or the terminal has gone.
    pub fn has_quit(&self) -> bool {
        self.is_over.load(SeqCst) || !IS_TAKEN.load(SeqCst) || has_hung_up()
    }

    /// Stops drawing and restores the terminal.
    pub fn close(&mut self) -> Result<()> {
        self.is_over.store(true, SeqCst);
        // The crate that reads keys never returns once the terminal has gone.
        while self.thread.as_ref().is_some_and(|thread| !thread.is_finished()) && !has_hung_up() {
            std::thread::sleep(POLL_PERIOD / 10);
        }
        let outcome =
            self.thread.take().filter(|_| !has_hung_up()).map_or(Ok(Ok(())), JoinHandle::join);
        restore_terminal();
        outcome.map_err(|_| anyhow!("the screen failed"))?.context("cannot use the terminal")
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

fn event_loop(painter: &Painter, mailbox: &Mailbox, is_over: &AtomicBool) -> Result<()> {
    // Its drop would panic if the terminal has gone.
    let mut terminal = std::mem::ManuallyDrop::new(Terminal::new(CrosstermBackend::new(stdout()))?);
    let (mut view, mut is_stale) = (View::default(), true);
    while !view.has_quit && !is_over.load(SeqCst) && IS_TAKEN.load(SeqCst) {
        if let Some(snapshot) = (!view.is_paused).then(|| mailbox.swap(None)).flatten() {
            view.show(snapshot);
            is_stale = true;
        }
        if std::mem::take(&mut is_stale) {
            terminal.draw(|frame| painter.draw(frame, &mut view))?;
        }
        if event::poll(POLL_PERIOD)? {
            if let Event::Key(key) = event::read()? {
                view.press(key);
            }
            is_stale = true;
        }
    }
    Ok(())
}
