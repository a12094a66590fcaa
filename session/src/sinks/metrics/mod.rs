//! Sums the distributions in a run's reports, and serves them to Prometheus.
//!
//! A scrape ends the window, so that its answer is fresh and an idle prof has nothing to do.

mod cgroups;
mod http;

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result};
use prof_core::Nanos;
use prof_core::report::Report;
use prof_output::prometheus::{Gatherer, GroupBy, Series};
use tokio::sync::watch;

use crate::{Handle, Run, Session, Sink, Start};
use cgroups::Cgroups;
use http::Server;

/// A good [period](prof_sources::Settings::period) for a live source that only feeds metrics.
/// Scrapes and full buffers cause rounds of their own.
pub const ROUND_PERIOD: Nanos = Nanos::seconds(1);
/// However often it is scraped, a window is no shorter than this.
const MIN_WINDOW: Nanos = Nanos::millis(250);
/// Rows for each thread are kept until their window ends, scraped or not.
const MAX_WINDOW: Nanos = Nanos::seconds(30);
/// After this, a scrape is answered with the latest figures that there are.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(500);

/// Where to serve metrics, and how to name them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MetricsOptions {
    /// The address to listen on. Port 0 takes any free port.
    pub address: SocketAddr,
    /// Histograms are called `prof_NAME_…`. This is usually the profiler's name.
    pub name: String,
    /// One more label. The roots must then report a row for each thread.
    pub by: Option<OwnerLabel>,
}

/// A label that says whose time it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OwnerLabel {
    /// The thread's name.
    Comm,
    /// Its process's cgroup.
    Cgroup,
}

impl MetricsOptions {
    /// Metrics with no label for threads or cgroups.
    pub fn new(address: SocketAddr, name: &str) -> Self {
        Self { address, name: name.into(), by: None }
    }
}

/// Serves `/metrics` until the session ends. Returns the address, with its real port.
pub fn attach(session: &mut Session, options: &MetricsOptions) -> Result<SocketAddr> {
    Ok(serve(session, options)?.borrow().server.address)
}

/// The same, for a caller that has counters of its own to add.
pub(crate) fn serve(
    session: &mut Session,
    options: &MetricsOptions,
) -> Result<Rc<RefCell<Metrics>>> {
    let scrapes = Arc::new(Scrapes {
        series: watch::Sender::default(),
        is_waiting: AtomicBool::new(false),
        session: session.handle(),
    });
    let served = scrapes.clone();
    let server = Server::start(options.address, move || served.clone().page())
        .with_context(|| format!("cannot listen on {}", options.address))?;
    let cgroups = (options.by == Some(OwnerLabel::Cgroup)).then(Cgroups::default);
    let by = options
        .by
        .map(|_| cgroups.clone().map_or(GroupBy::Comm, |all| GroupBy::Cgroup(Box::new(all))));
    let gatherer = Gatherer::new(&options.name, by);
    let metrics = Rc::new(RefCell::new(Metrics {
        gatherer,
        cgroups,
        server,
        window_start: None,
        awaits_window: false,
    }));
    session.add_sink(metrics.clone());

    // Two controllers, because the window ends, and its reports come, between their calls.
    let is_due = Rc::new(Cell::new(false));
    session.add_controller({
        let (metrics, scrapes, is_due) = (metrics.clone(), scrapes.clone(), is_due.clone());
        move |run: &mut Run| {
            is_due.set(is_due.get() | scrapes.is_waiting.swap(false, SeqCst));
            metrics
                .borrow_mut()
                .end_window_after(if is_due.get() { MIN_WINDOW } else { MAX_WINDOW }, run);
            Ok(())
        }
    });
    let result = metrics.clone();
    session.add_controller(move |run: &mut Run| {
        if !metrics.borrow().awaits_window && is_due.take() {
            scrapes.series.send_replace(metrics.borrow().gatherer.series(run.counters).into());
        }
        Ok(())
    });
    Ok(result)
}

/// What the session's thread and the server's share.
struct Scrapes {
    series: watch::Sender<Arc<Series>>,
    /// Whether a scrape waits for fresh series.
    is_waiting: AtomicBool,
    session: Handle,
}

impl Scrapes {
    async fn page(self: Arc<Self>) -> String {
        let mut series = self.series.subscribe();
        self.is_waiting.store(true, SeqCst);
        self.session.request_round();
        if tokio::time::timeout(REFRESH_TIMEOUT, series.changed()).await.is_err() {
            log::debug!("no round came in time, so a scrape gets older figures");
        }
        let latest = series.borrow().clone();
        latest.page()
    }
}

pub(crate) struct Metrics {
    pub(crate) gatherer: Gatherer,
    cgroups: Option<Cgroups>,
    server: Server,
    /// Absent if the run has an interval, whose windows are left alone.
    window_start: Option<Nanos>,
    /// Whether it has asked for a window's end that is yet to come.
    awaits_window: bool,
}

impl Metrics {
    fn end_window_after(&mut self, length: Nanos, run: &mut Run) {
        if self.window_start.is_some_and(|start| run.now - start >= length) {
            (self.window_start, self.awaits_window) = (Some(run.now), !run.is_finished);
            run.end_window();
        }
    }
}

impl Sink for Metrics {
    fn start(&mut self, start: &mut Start) -> Result<()> {
        if let Some(cgroups) = &self.cgroups {
            start.observe_records(Box::new(cgroups.clone()));
        }
        self.window_start = start.plan.interval.is_none().then_some(start.time);
        start.note(format!("serving http://{}/metrics", self.server.address));
        Ok(())
    }

    fn report(&mut self, report: &Report) {
        self.awaits_window &= !matches!(report, Report::WindowEnd(_));
        self.gatherer.take(report);
    }
}
