//! `sql`: loads events into SQLite, and runs the user's queries on each window.

mod functions;
mod queries;
mod tables;

use std::path::PathBuf;

use bytesize::ByteSize;
use prof_core::report::Report;
use prof_core::select::{Attribute, EventList, Manner, Selection};
use prof_core::{Batch, Context, Device, Error, Filter, Nanos, Outcome, Producers, Setup, Window};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::chosen::{self, EVENTS_HELP, Forwarder};
use crate::stacks::StackOptions;
use functions::KernelSymbols;
use queries::Query;
use tables::Table;

prof_core::register_profiler!("sql", Options => Sql);

/// The tables that a query gets by naming them.
const BUILT_IN: [(&str, &str); 3] =
    [("stays", "task-state/--wakers/"), ("causes", "why//"), ("requests", "requests//")];
const MIN_MEMORY: ByteSize = ByteSize::mib(4);
/// The size of the tables is checked after this many rows, and a file is committed this often.
const CHECK_PERIOD: u64 = 2_048;
const COMMIT_PERIOD: Nanos = Nanos::seconds(1);

/// Query any events with SQL
///
/// Each event is a table, which has its fields and _time, _cpu, _pid, _tid and _comm. The tables
/// stays, causes and requests need no -e. A query sees the events of one window.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof sql -e sched:sched_wakeup -d 2 \\
      --query 'SELECT comm, count(*) n FROM sched_wakeup GROUP BY 1 ORDER BY n DESC LIMIT 5'
  prof sql --query 'SELECT _comm, reason, sum(duration) FROM stays GROUP BY 1, 2' \\
      --input docs/server.prof
  prof sql -e 'sched:sched_process_*' --output2 build.db -- make")]
struct Options {
    #[arg(short, long = "event", value_name = "EVENTS", required_unless_present = "query", help = EVENTS_HELP)]
    events: Vec<EventList>,

    /// Queries for SQLite, separated by semicolons
    #[arg(long, value_name = "SQL", required_unless_present = "output2")]
    query: Option<String>,

    /// Keep every event in this database. Its tables of the same names are replaced
    #[arg(long, value_name = "FILE")]
    output2: Option<PathBuf>,

    /// Without --output2, load no more in a window once the tables are this large. Queries may use as much again
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = memory)]
    max_memory: ByteSize,

    /// Accepted for compatibility with perf-prof. It does nothing, because the tables are always SQLite's own
    #[arg(long, help_heading = "Compatibility")]
    verify: bool,
}

fn memory(text: &str) -> Result<ByteSize, String> {
    let size =
        text.trim().parse().ok().filter(|size| (MIN_MEMORY..ByteSize::pib(1)).contains(size));
    size.ok_or_else(|| format!("expected a size such as 2GiB, and at least {MIN_MEMORY}"))
}

impl Options {
    fn lists(&self) -> Result<Vec<EventList>, Error> {
        let query = self.query.as_deref().unwrap_or_default().to_lowercase();
        let words: Vec<_> = query
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let is_read = |table: &str| {
            words.windows(2).any(|pair| ["from", "join"].contains(&pair[0]) && pair[1] == table)
        };
        let is_given = |table: &str| self.events.iter().any(|list| list.has_alias(table));
        let built_in = BUILT_IN.iter().filter(|(table, _)| is_read(table) && !is_given(table));
        let built_in =
            built_in.map(|(table, producer)| format!("{producer}alias={table}/").parse());
        self.events.iter().cloned().map(Ok).chain(built_in).collect()
    }
}

fn failure(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::OutOfMemory) => {
            Error::new("the query needs more memory than --max-memory allows")
        }
        _ => Error::new(error.to_string()),
    }
}

#[derive(Default)]
struct Sql {
    options: Options,
    selection: Selection,
    forwards: Option<Forwarder>,
    database: Option<Connection>,
    /// By selector.
    tables: Vec<Table>,
    queries: Vec<Query>,
    symbols: Option<KernelSymbols>,
    loaded: u64,
    /// Once the tables are full, how many events of this window were left out.
    left_out: Option<u64>,
    committed_at: Nanos,
}

impl From<Options> for Sql {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

impl Sql {
    fn open(&mut self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_CREATE
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        // With no folder, SQLite would take `:memory:` and `file:` for its own words.
        let path = self
            .options
            .output2
            .as_ref()
            .map_or(":memory:".into(), |path| PathBuf::from(".").join(path));
        let database = Connection::open_with_flags(path, flags)?;
        // perf-prof's users write text in double quotes.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, true)?;
        database.set_prepared_statement_cache_capacity(2 * self.tables.len() + 8);
        let journal = if self.options.output2.is_some() { "DELETE" } else { "OFF" };
        let heap = 2 * self.options.max_memory.0;
        // Nothing is committed until the run has started, so one that fails leaves the file as it was.
        database.execute_batch(&format!("PRAGMA hard_heap_limit = {heap}; PRAGMA journal_mode = {journal}; PRAGMA synchronous = OFF; BEGIN"))?;
        tables::create(&self.tables, self.selection.selectors(), &database)?;
        Ok(database)
    }

    fn load(&mut self, batch: Batch, context: &mut Context) -> rusqlite::Result<()> {
        let Some(database) = &self.database else { return Ok(()) };
        let (mut matches, mut inserters) =
            (Vec::new(), Vec::from_iter(self.tables.iter().map(|_| None)));
        for event in batch.events() {
            self.selection.choose(batch, event, context, &mut matches);
            for &index in &matches {
                if let Some(left_out) = &mut self.left_out {
                    *left_out += 1;
                    continue;
                }
                let (table, selector) =
                    (&mut self.tables[index], &self.selection.selectors()[index]);
                let inserter = match &mut inserters[index] {
                    Some(known) => known,
                    unprepared => unprepared.insert(table.inserter(database)?),
                };
                table.insert(inserter, selector, (batch, event), context)?;
                self.symbols
                    .iter()
                    .for_each(|symbols| symbols.learn(selector, batch.bytes(event), context));
                self.loaded += 1;
                if self.loaded.is_multiple_of(CHECK_PERIOD) && self.options.output2.is_none() {
                    self.left_out =
                        (tables::size(database)? >= self.options.max_memory.0).then_some(0);
                }
            }
        }
        if self.options.output2.is_some() && context.now() - self.committed_at >= COMMIT_PERIOD {
            self.committed_at = context.now();
            database.execute_batch("COMMIT; BEGIN")?;
        }
        Ok(())
    }
}

impl Device for Sql {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.lists()?, false))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        let manner = Manner { attributes: &[Attribute::Index], ..Manner::default() };
        self.selection = Selection::in_manner(&self.options.lists()?, manner, setup)?;
        self.forwards = Forwarder::plan(&self.selection, setup)?;
        if self.forwards.is_some() {
            return Ok(());
        }
        self.tables = tables::plan(self.selection.selectors())?;
        let place =
            self.options.output2.as_ref().map_or("cannot make the tables".into(), |path| {
                format!("cannot write to {path:?}")
            });
        let database = self.open().map_err(|error| Error::new(format!("{place}: {error}")))?;
        let query = self.options.query.as_deref().unwrap_or_default();
        self.symbols = functions::add(
            &database,
            &self.tables,
            self.selection.selectors(),
            query,
            setup.architecture(),
        )
        .map_err(failure)?;
        if self.options.query.is_some() {
            self.queries = queries::check(query, &database, &self.tables)?;
        }
        self.database = Some(database);
        Ok(())
    }

    fn filter(&self) -> Filter {
        StackOptions::default().filter()
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        if let Some(forwarder) = &self.forwards {
            forwarder.pass_all(&mut self.selection, batch, context);
        }
        self.load(batch, context).map_err(failure)
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        let Some(database) = &self.database else { return Ok(()) };
        tables::commit(&self.tables, database).map_err(failure)?;
        context.report(Report::Heading(window, None));
        if let Some(left_out @ 1..) = self.left_out.take() {
            context.report(Report::Note(format!(
                "the tables reached --max-memory, so the last {left_out} events of this window are left out; -i or --output2 avoids that"
            )));
        }
        if let Some(path) = self.options.output2.as_ref().filter(|_| self.queries.is_empty()) {
            context.report(Report::Remark(format!("{path:?} has {} events", self.loaded)));
        }
        for query in &self.queries {
            query.report(database, self.queries.len() > 1, window, context)?;
        }
        let keeps_rows = self.options.output2.is_some();
        self.tables
            .iter_mut()
            .try_for_each(|table| table.start_window(database, keeps_rows))
            .map_err(failure)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        let Some(database) = self.database.take().filter(|_| context.has_run()) else {
            return Ok(());
        };
        if self.loaded == 0 {
            chosen::say_none_happened(context);
        }
        tables::commit(&self.tables, &database).map_err(failure)
    }
}
