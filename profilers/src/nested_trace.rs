//! `nested-trace`: the times of pairs of events that nest, as a tree.

use prof_core::select::{EventList, Scalar};
use prof_core::{
    Batch, Context, Cpu, Device, Error, Event, Filter, Gap, Outcome, Producers, Setup, ThreadId,
    Tid, Window, sched,
};
use rustc_hash::FxHashMap;

use crate::latency::{Form, Label, Latency, LatencyOptions, Pair, Path, Span, Start};

prof_core::register_profiler!("nested-trace", Options => NestedTrace, Pair::schema(EVENT));

const EVENT: &str = "nested-trace:pair";
const MAX_DEPTH: usize = 256;
const MAX_KEYS: usize = 65_536;

/// Time pairs of events that nest, such as functions' entries and returns, and show them as a tree
#[derive(Clone, Debug, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof nested-trace -e irq:softirq_entry,irq:softirq_exit \\
      -e timer:timer_expire_entry,timer:timer_expire_exit -d 5")]
struct Options {
    /// An entry and its exit, and then any events marked untraced. Give -e once for each pair
    #[arg(short, long = "event", value_name = "EVENTS", required = true)]
    events: Vec<EventList>,

    /// What they nest within, unless they have key=. By default it is the thread, or the CPU while that is idle
    #[arg(short, long, value_name = "EXPRESSION")]
    key: Option<String>,

    /// Accepted for compatibility with perf-prof. The tree always has its times
    #[arg(long = "impl", value_name = "NAME", value_parser = ["call", "call-delay"])]
    implementation: Option<String>,

    #[command(flatten)]
    latency: LatencyOptions,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Given(Scalar),
    Thread(ThreadId),
    Cpu(Cpu),
}

struct Entered {
    selector: usize,
    path: Path,
    start: Start,
}

struct NestedTrace {
    options: Options,
    latency: Latency,
    /// By selector: for an exit, its entry.
    entries: Vec<Option<usize>>,
    open: FxHashMap<Key, Vec<Entered>>,
}

impl From<Options> for NestedTrace {
    fn from(options: Options) -> Self {
        Self {
            options,
            latency: Latency::default(),
            entries: Vec::new(),
            open: FxHashMap::default(),
        }
    }
}

impl Device for NestedTrace {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.events, false))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        let Options { events, key, latency, .. } = &self.options;
        self.latency = Latency::new(
            Form::Nested,
            Pair::schema(EVENT),
            latency,
            events,
            key.as_deref(),
            setup,
        )?;
        let selectors = self.latency.selection.selectors();
        self.entries = vec![None; selectors.len()];
        for list in 0..events.len() {
            let traced = (0..selectors.len())
                .filter(|index| selectors[*index].list == list && !selectors[*index].untraced);
            match traced.collect::<Vec<_>>()[..] {
                [] => {}
                [entry, exit] if exit == entry + 1 && entry < Path::MAX_SELECTORS => {
                    self.entries[exit] = Some(entry)
                }
                _ => {
                    return Err(Error::new(
                        "each -e needs an entry and then its exit, and any other event must be marked untraced",
                    ));
                }
            }
        }
        Ok(())
    }

    fn filter(&self) -> Filter {
        Latency::filter()
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let mut matches = Vec::new();
        for event in batch.events() {
            self.latency.see(batch, event, context, &mut matches);
            matches.retain(|index| !self.latency.selection.selectors()[*index].untraced);
            for &index in &matches {
                let key = match (self.latency.has_key(index), context.thread(event.thread).tid) {
                    (true, _) => self.latency.key(index, batch, event, context).map(Key::Given),
                    (false, Tid(0)) => Some(Key::Cpu(event.cpu)),
                    (false, _) => Some(Key::Thread(event.thread)),
                };
                match (key, self.entries[index]) {
                    (Some(key), Some(entry)) => self.exit(entry, key, event, context)?,
                    (Some(key), None) => self.enter(index, key, event, context),
                    (None, _) => {}
                }
            }
            if event.kind == sched::LEAVE {
                self.latency.give_up(
                    self.open.remove(&Key::Thread(event.thread)).map_or(0, |stack| stack.len()),
                );
            }
            self.latency.after(event);
        }
        self.latency.catch_up(context)
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        // An entry whose exit was lost would stay above everything after it.
        if self.latency.lost(gap) {
            self.latency.give_up(self.open.drain().map(|(_, stack)| stack.len()).sum());
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        self.latency.interval(window, self.open.values().map(Vec::len).sum(), context)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        self.latency.deinit("no entry was followed by its exit in scope", context)
    }
}

impl NestedTrace {
    fn enter(&mut self, selector: usize, key: Key, event: &Event, context: &Context) {
        if self.open.len() >= MAX_KEYS && !self.open.contains_key(&key) {
            return self.latency.give_up(1);
        }
        let stack = self.open.entry(key).or_default();
        if stack.len() == MAX_DEPTH {
            stack.remove(0);
            self.latency.give_up(1);
        }
        let path = stack.last().map(|outer| outer.path).unwrap_or_default().then(selector);
        stack.push(Entered {
            selector,
            path,
            start: self.latency.start(event, event.time, context),
        });
    }

    fn exit(&mut self, entry: usize, key: Key, event: &Event, context: &mut Context) -> Outcome {
        let Some(stack) = self.open.get_mut(&key) else { return Ok(()) };
        let Some(depth) = stack.iter().rposition(|entered| entered.selector == entry) else {
            return Ok(());
        };
        self.latency.give_up(stack.drain(depth + 1..).count());
        let Entered { path, start, .. } = stack.remove(depth);
        if depth == 0 {
            self.open.remove(&key);
        }
        let key = if let Key::Given(key) = key { Some(key) } else { None };
        let pair =
            Pair::new(&start, event, key.as_ref(), self.latency.selection.selectors()[entry].list);
        self.latency.end(
            Span { start, label: Label::Nested(path), key, failed: false },
            || pair,
            event,
            context,
        )
    }
}
