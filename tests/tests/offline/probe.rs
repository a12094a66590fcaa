//! A profiler for tests, which writes down every call that it gets.

use std::cell::RefCell;
use std::rc::Rc;

use prof_core::*;

#[derive(Clone, Default)]
pub(crate) struct Log(Rc<RefCell<Vec<String>>>);

impl Log {
    pub(crate) fn lines(&self) -> Vec<String> {
        self.0.borrow().clone()
    }

    /// The calls of one device, without its name.
    pub(crate) fn of(&self, name: &str) -> Vec<String> {
        self.lines()
            .iter()
            .filter_map(|line| Some(line.strip_prefix(&format!("{name} "))?.to_string()))
            .collect()
    }

    pub(crate) fn probe(&self, name: &str) -> Probe {
        Probe {
            name: name.into(),
            log: self.clone(),
            wants: vec![sched::WAKEUP],
            ..Probe::default()
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Probe {
    pub(crate) name: String,
    pub(crate) log: Log,
    /// Besides these, it wants whatever its sources offer.
    pub(crate) wants: Vec<Kind>,
    pub(crate) filter: Filter,
    pub(crate) clones: bool,
    /// It emits `NAME:echo` for each event, with the number of events that it has seen.
    pub(crate) echoes: bool,
    /// It fails in the first call whose log line starts with this.
    pub(crate) fails_at: Option<&'static str>,
    pub(crate) closes_at: Option<&'static str>,
    pub(crate) echo: Option<Kind>,
    pub(crate) seen: u64,
}

impl Probe {
    pub(crate) fn add_to(self, graph: &mut Graph, sources: &[NodeId]) -> NodeId {
        graph.add(&self.name.clone(), Box::new(self), sources)
    }

    pub(crate) fn alone(self) -> Graph {
        let mut graph = Graph::default();
        self.add_to(&mut graph, &[]);
        graph
    }

    fn note(&self, call: &str, context: Option<&mut Context>) -> Outcome {
        self.log.0.borrow_mut().push(format!("{} {call}", self.name));
        if let Some(context) =
            context.filter(|_| self.closes_at.is_some_and(|start| call.starts_with(start)))
        {
            context.close();
        }
        match self.fails_at {
            Some(start) if call.starts_with(start) => Err(Error::new("planted")),
            _ => Ok(()),
        }
    }
}

impl Device for Probe {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        let offered: Vec<_> =
            setup.offered().filter(|offer| offer.is_default).map(|offer| offer.kind).collect();
        self.wants.iter().chain(&offered).for_each(|kind| setup.want(*kind));
        if self.echoes {
            let schema =
                Schema::new(&format!("{}:echo", self.name), &[("seen", 0, FieldType::U64)]);
            self.echo = Some(setup.emits(schema)?);
        }
        self.note("init", None)
    }

    fn filter(&self) -> Filter {
        let _ = self.note("filter", None);
        self.filter.clone()
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        self.note(&format!("enabled {}", context.now().0), Some(context))
    }

    /// Writes a batch as `sample [5 thread:wakeup 7] [6 …]`, knowing no event but by its schema.
    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let mut line = String::from("sample");
        for event in batch.events() {
            let schema = context.schema(event.kind).unwrap();
            line +=
                &format!(" [{} {} {}", event.time.0, schema.name, context.thread(event.thread).tid);
            for field in schema.fields.iter().filter(|field| !field.name.starts_with("waker")) {
                let Some(number) = field.number(batch.bytes(event)) else { continue };
                line += &format!(
                    " {}={}",
                    field.name,
                    field.name_of(number).unwrap_or(number.to_string().into())
                );
            }
            line += "]";
            self.seen += 1;
            if let Some(echo) = self.echo {
                context.emit(echo, event.time, event.thread, event.cpu, &self.seen);
            }
        }
        self.note(&line, Some(context))
    }

    fn lost(&mut self, gap: &Gap, context: &mut Context) -> Outcome {
        self.note(
            &format!("lost {:?} {} from {}", gap.cause, gap.events, gap.start.0),
            Some(context),
        )
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        self.note(&format!("interval {}..{}", window.start.0, window.end.0), Some(context))
    }

    fn fork(&mut self, child: &Thread) -> Option<Box<dyn Device>> {
        let name = format!("{}/{}", self.name, child.pid);
        self.clones.then(|| Box::new(Self { name, seen: 0, ..self.clone() }) as Box<dyn Device>)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        self.note("deinit", Some(context))
    }
}
