//! `kmemleak`: the allocations that have not been freed, by where they were made.

use std::cmp::Reverse;

use prof_core::report::{
    Column, ColumnType, Format, Measure, Metric, Report, Row, RowType, StackFields,
};
use prof_core::select::EventList;
use prof_core::{
    Batch, Comm, Context, Device, Error, Filter, Gap, Nanos, Outcome, Producers, Setup, TypedTime,
    Window,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::sites::{SiteId, asker};
use super::{Amount, Heap, lifetime_schema};
use crate::columns::WINDOW;
use crate::stacks::{Flame, StackOptions};
use crate::threshold;

prof_core::register_profiler!("kmemleak", Options => KmemLeak, lifetime_schema("kmemleak"));

/// Without `--comm`, this many names are shown for a stack.
const NAMES: usize = 3;

/// Find allocations that were never freed, in a program or in the kernel
///
/// With no events given, it follows malloc and its kin in the program that -p or the command names.
/// Each report covers the run so far.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof kmemleak -p 1234 --than 5s -d 30                             what a program keeps for 5 s
  prof kmemleak --alloc kmem:kmalloc --free kmem:kfree -g -- make   what the kernel keeps")]
struct Options {
    /// The events that allocate, with ptr= and size= unless their fields have those names
    #[arg(long, value_name = "EVENTS", requires = "free")]
    alloc: Vec<EventList>,

    /// The events that free, with ptr=
    #[arg(long, value_name = "EVENTS", requires = "alloc")]
    free: Option<EventList>,

    /// Count only allocations that are older than this (a bare number is nanoseconds)
    #[arg(long, value_name = "TIME", value_parser = threshold::parse)]
    than: Option<TypedTime>,

    /// Name every thread that allocated from a stack, and not only the first three
    #[arg(long)]
    comm: bool,

    /// List this many stacks in text
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    stacks: StackOptions,
}

impl Options {
    fn lists(&self) -> Vec<EventList> {
        self.alloc.iter().chain(&self.free).cloned().collect()
    }
}

const BYTES: Column = Column::size("bytes").optional();
static TOTALS: RowType = RowType::sentence(
    "leaks",
    &[
        Column::count("allocations").titled("not freed: "),
        Column::id("all_allocations").titled(" of "),
        Column::literal(" allocations"),
        BYTES.titled("; bytes: "),
        Column::count("unknown_allocations")
            .titled("; not known, since prof could not follow them: ")
            .optional(),
        Column::size("unknown_bytes"),
        WINDOW,
    ],
)
.primary()
.with_metrics(Metric::Gauge);
static LEAK: RowType = RowType::sentence(
    "leak",
    &[
        Column::label("function").shown(),
        BYTES.titled(" kept ").formatted(Format::Rounded),
        Column::count("allocations").titled("; allocations: "),
        Column::duration("oldest_ns").titled(", the oldest for ").formatted(Format::Rounded),
        Column::new("threads", ColumnType::Record).titled(", by "),
        Column::record(
            "comms",
            &[Column::label("comm"), Column::size("bytes"), Column::count("allocations")],
        ),
        Column::stack("").titled("allocated in"),
        WINDOW,
    ],
)
.with_metrics(Metric::Gauge);

#[derive(Serialize)]
struct TotalsRow {
    allocations: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    all_allocations: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown_allocations: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown_bytes: Option<u64>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct OfComm {
    comm: Comm,
    #[serde(flatten)]
    amount: Amount,
}

#[derive(Serialize)]
struct LeakRow<'a> {
    function: String,
    allocations: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    oldest_ns: Nanos,
    threads: String,
    comms: Vec<OfComm>,
    #[serde(flatten)]
    stack: StackFields<'a>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Default)]
struct Leak {
    amount: Amount,
    oldest: Nanos,
    by_comm: FxHashMap<Comm, Amount>,
}

#[derive(Default)]
struct KmemLeak {
    options: Options,
    heap: Heap,
    flame: Option<Flame>,
}

impl From<Options> for KmemLeak {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

impl KmemLeak {
    /// Their sum, and each site's, the largest first.
    fn leaks(&mut self, now: Nanos, context: &mut Context) -> (Amount, Vec<(SiteId, Leak)>) {
        let (mut all, mut by_site) = (Amount::default(), FxHashMap::<_, Leak>::default());
        self.heap.visit_live(context, |allocation, site| {
            let age = now - allocation.time;
            if self.options.than.is_none_or(|than| age > than.span) {
                let leak = by_site.entry(site).or_default();
                leak.oldest = leak.oldest.max(age);
                for sum in
                    [&mut all, &mut leak.amount, leak.by_comm.entry(allocation.comm).or_default()]
                {
                    sum.add(allocation.size);
                }
            }
        });
        let mut leaks: Vec<_> = by_site.into_iter().collect();
        leaks.sort_by_key(|(_, leak)| Reverse((leak.amount, leak.oldest)));
        (all, leaks)
    }
}

impl Device for KmemLeak {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.lists(), false))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        threshold::note_if_bare(self.options.than, setup);
        self.heap = Heap::new(
            "kmemleak",
            &self.options.lists(),
            None,
            self.options.stacks.wanted(),
            setup,
        )?;
        let measure = if self.heap.has_sizes() { Measure::Bytes } else { Measure::Events };
        self.flame = Flame::plan(&self.options.stacks, measure, setup);
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = self.options.stacks.filter();
        filter.every_cpu = true;
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        self.heap.sample(batch, context, None);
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
        let (all, leaks) = self.leaks(window.end, context);
        let (Heap { allocated, unknown, sites, .. }, has_sizes) =
            (&self.heap, self.heap.has_sizes());
        let unknown = Some(*unknown).filter(|unknown| unknown.allocations > 0);
        let totals = TotalsRow {
            allocations: all.allocations,
            bytes: has_sizes.then_some(all.bytes),
            all_allocations: allocated.allocations,
            unknown_allocations: unknown.map(|unknown| unknown.allocations),
            unknown_bytes: unknown.map(|unknown| unknown.bytes).filter(|_| has_sizes),
            window,
        };
        context.report(Report::Heading(window, None));
        context.report(Report::Row(Row::of(&TOTALS, &totals)?));
        let unlisted = leaks.len().saturating_sub(self.options.top);
        for (index, (site, Leak { amount, oldest, by_comm })) in leaks.into_iter().enumerate() {
            let mut comms: Vec<_> =
                by_comm.into_iter().map(|(comm, amount)| OfComm { comm, amount }).collect();
            comms.sort_by_key(|one| (Reverse(one.amount), one.comm));
            let shown = if self.options.comm { usize::MAX } else { NAMES };
            let name = |one: &OfComm| {
                if comms.len() > 1 {
                    format!("{} ({})", one.comm, one.amount.allocations)
                } else {
                    one.comm.to_string()
                }
            };
            let threads: Vec<_> = comms
                .iter()
                .take(shown)
                .map(name)
                .chain((comms.len() > shown).then(|| "…".into()))
                .collect();
            let frames = sites.frames(site);
            let row = LeakRow {
                function: asker(frames),
                allocations: amount.allocations,
                bytes: has_sizes.then_some(amount.bytes),
                oldest_ns: oldest,
                threads: threads.join(", "),
                comms,
                stack: StackFields(frames),
                window,
            };
            context
                .report(Report::Row(Row::of(&LEAK, &row)?.shown_in_text(index < self.options.top)));
        }
        if unlisted > 0 {
            context.report(Report::Remark(format!("and {unlisted} more; --top lists more")));
        }
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        self.heap.finish(context);
        if let Some(mut flame) = self.flame.take() {
            for (site, leak) in self.leaks(context.now(), context).1 {
                for (comm, amount) in leak.by_comm {
                    let weight =
                        if self.heap.has_sizes() { amount.bytes } else { amount.allocations };
                    flame.add(comm, self.heap.sites.frames(site), None, weight);
                }
            }
            Flame::finish(Some(flame), context);
        }
        Ok(())
    }
}
