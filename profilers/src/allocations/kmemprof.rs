//! `kmemprof`: where memory is allocated, and where it is freed.

use std::cmp::Reverse;

use prof_core::report::{Column, Measure, Metric, Report, Row, RowType, StackFields};
use prof_core::select::EventList;
use prof_core::{
    Batch, Comm, Context, Device, Error, Filter, Gap, Outcome, Producers, Setup, Window,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::sites::{SiteId, asker};
use super::{Amount, Change, Heap, lifetime_schema};
use crate::columns::WINDOW;
use crate::stacks::{Flame, StackOptions};

prof_core::register_profiler!("kmemprof", Options => KmemProf, lifetime_schema("kmemprof"));

/// Show which stacks allocate the most memory, in a program or in the kernel
///
/// With no -e, it follows malloc and its kin in the program that -p or the command names.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof kmemprof -p 1234 --flame-graph bytes.svg -d 10             a program's allocations
  prof kmemprof -e kmem:kmalloc//stack/ -e kmem:kfree -- make     the kernel's, for a build")]
struct Options {
    /// The events that allocate, with size=. Give -e again for those that free
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<EventList>,

    /// The address, for each event that has no ptr= or key=. By default it is the field ptr
    #[arg(short, long, value_name = "EXPRESSION")]
    key: Option<String>,

    /// List this many stacks in text
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    stacks: StackOptions,
}

static TOTALS: RowType = RowType::sentence(
    "allocations",
    &[
        Column::size("bytes").titled("allocated "),
        Column::count("allocations").titled(" bytes in "),
        Column::size("freed_bytes").titled(" allocations, and freed "),
        Column::count("frees").titled(" bytes in "),
        WINDOW,
    ],
)
.primary()
.with_metrics(Metric::Counter);
static SITE: RowType = RowType::sentence(
    "site",
    &[
        Column::label("function").shown(),
        Column::label("action").titled(" "),
        Column::size("bytes").titled(" "),
        Column::percent("percent").titled(" bytes ("),
        Column::count("allocations").titled("%) in "),
        Column::stack("").titled("stack"),
        WINDOW,
    ],
)
.with_metrics(Metric::Counter);

#[derive(Serialize)]
struct TotalsRow {
    #[serde(flatten)]
    allocated: Amount,
    freed_bytes: u64,
    frees: u64,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct SiteRow<'a> {
    function: String,
    action: &'static str,
    #[serde(flatten)]
    amount: Amount,
    percent: f64,
    #[serde(flatten)]
    stack: StackFields<'a>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Default)]
struct KmemProf {
    options: Options,
    heap: Heap,
    sums: FxHashMap<(Change, SiteId), Amount>,
    /// What had been allocated and freed when the window began.
    before: [Amount; 2],
    flame: Option<Flame>,
}

impl From<Options> for KmemProf {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

impl Device for KmemProf {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.events, false))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        let Options { events, key, stacks, .. } = &self.options;
        if ![0, 2].contains(&events.len()) {
            return Err(Error::new(
                "give -e twice: first the events that allocate, and then those that free",
            ));
        }
        self.heap = Heap::new("kmemprof", events, key.as_deref(), stacks.wanted(), setup)?;
        if !self.heap.has_sizes() {
            return Err(Error::new(
                "say how much the first events allocate, as in EVENT//size=FIELD/",
            ));
        }
        self.flame = Flame::plan(stacks, Measure::Bytes, setup);
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = self.options.stacks.filter();
        filter.every_cpu = true;
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let mut add = |change, size, site| self.sums.entry((change, site)).or_default().add(size);
        let is_producer = self.heap.emits.is_some();
        self.heap.sample(batch, context, if is_producer { None } else { Some(&mut add) });
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        self.heap.lost(gap);
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.heap.emits.is_some() {
            return Ok(());
        }
        let now = [self.heap.allocated, self.heap.freed];
        let before = std::mem::replace(&mut self.before, now);
        let [allocated, freed] = [0, 1].map(|side| Amount {
            bytes: now[side].bytes - before[side].bytes,
            allocations: now[side].allocations - before[side].allocations,
        });
        context.report(Report::Heading(window, None));
        let totals =
            TotalsRow { allocated, freed_bytes: freed.bytes, frees: freed.allocations, window };
        context.report(Report::Row(Row::of(&TOTALS, &totals)?));
        for (change, action, all) in
            [(Change::Allocated, "allocated", allocated), (Change::Freed, "freed", freed)]
        {
            let mut sums: Vec<_> = self.sums.extract_if(|(own, _), _| *own == change).collect();
            sums.sort_by_key(|((_, site), amount)| (Reverse(*amount), *site));
            for (index, &((_, site), amount)) in sums.iter().enumerate() {
                let (frames, percent) = (
                    self.heap.sites.frames(site),
                    100.0 * amount.bytes as f64 / all.bytes.max(1) as f64,
                );
                if let Some(flame) = self.flame.as_mut().filter(|_| change == Change::Allocated) {
                    flame.add(Comm::new(b"allocated"), frames, None, amount.bytes);
                }
                let row = SiteRow {
                    function: asker(frames),
                    action,
                    amount,
                    percent,
                    stack: StackFields(frames),
                    window,
                };
                context.report(Report::Row(
                    Row::of(&SITE, &row)?.shown_in_text(index < self.options.top),
                ));
            }
            if let unlisted @ 1.. = sums.len().saturating_sub(self.options.top) {
                context.report(Report::Remark(format!(
                    "and {unlisted} more stacks that {action}; --top lists more"
                )));
            }
        }
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        self.heap.finish(context);
        Flame::finish(self.flame.take(), context);
        Ok(())
    }
}
