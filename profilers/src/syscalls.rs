//! `syscalls`: each system call's count, errors and length, split by state.

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};
use prof_core::select::EventList;
use prof_core::{
    Architecture, Batch, Context, CpuSet, Device, Error, Event, Extent, Field, FieldType, Filter,
    Gap, Nanos, Outcome, PerThread, Producers, Schema, Setup, Window, sched,
};

use crate::latency::{Form, Label, Latency, LatencyOptions, Span, Start, Syscall};

prof_core::register_profiler!("syscalls", Options => Syscalls, Call::schema());

const ENTER: &str = "raw_syscalls:sys_enter";
const EXIT: &str = "raw_syscalls:sys_exit";
const MAX_ERRNO: i128 = 4095;

/// Show each system call's count, errors and time, split by what the thread was doing
#[derive(Clone, Debug, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof syscalls -- ls -l                              every call of a command
  prof syscalls --than 10ms --detail=sametid -- sync  slow calls, and the stays within them")]
struct Options {
    /// Optional, for compatibility with perf-prof. It takes raw_syscalls:sys_enter and sys_exit with filters, and other events marked untraced
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<EventList>,

    /// Accepted for compatibility with perf-prof. Calls are always paired by thread
    #[arg(short, long, value_name = "FIELD", value_parser = ["common_pid"])]
    key: Option<String>,

    #[command(flatten)]
    latency: LatencyOptions,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Call {
    name: [u8; 32],
    ret: i64,
    start: Nanos,
    duration: Nanos,
}

impl Call {
    fn schema() -> Schema {
        let fields = [
            ("name", offset_of!(Self, name), FieldType::Text(Extent::Fixed(32))),
            ("ret", offset_of!(Self, ret), FieldType::I64),
            ("start", offset_of!(Self, start), FieldType::U64),
            ("duration", offset_of!(Self, duration), FieldType::U64),
        ];
        Schema::new("syscalls:call", &fields)
    }
}

/// What a selector's events are to us.
enum Role {
    Enter { id: Field, compat: Option<Field> },
    Exit { ret: Field },
    Other,
}

struct Syscalls {
    options: Options,
    latency: Latency,
    cpus: Option<CpuSet>,
    architecture: Architecture,
    roles: Vec<Role>,
    /// By thread, never by number: `rt_sigreturn` exits under another.
    open: PerThread<(Syscall, Start)>,
}

impl From<Options> for Syscalls {
    fn from(options: Options) -> Self {
        Self {
            options,
            latency: Latency::default(),
            cpus: None,
            architecture: Architecture::default(),
            roles: Vec::new(),
            open: PerThread::default(),
        }
    }
}

impl Options {
    fn lists(&self) -> Result<Vec<EventList>, Error> {
        let mut lists = self.events.clone();
        if lists.is_empty() {
            lists = vec![ENTER.parse()?, EXIT.parse()?];
        }
        if !lists.iter().any(|list| list.names_profiler("task-state")) {
            lists.push("task-state/--no-reasons/untraced/".parse()?);
        }
        Ok(lists)
    }
}

impl Device for Syscalls {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.lists()?, false))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.latency = Latency::new(
            Form::Syscalls,
            Call::schema(),
            &self.options.latency,
            &self.options.lists()?,
            None,
            setup,
        )?;
        (self.cpus, self.architecture) = (setup.cpus().cloned(), setup.architecture());
        let misuse = || {
            Error::new(format!(
                "-e needs both {ENTER} and {EXIT}, and any other event must be marked untraced"
            ))
        };
        for selector in self.latency.selection.selectors() {
            let schema = &selector.event_type.schema;
            let field = |name| schema.fields.iter().find(|field| field.name == name).cloned();
            self.roles.push(match &*schema.name {
                _ if selector.untraced => Role::Other,
                ENTER => {
                    Role::Enter { id: field("id").ok_or_else(misuse)?, compat: field("compat") }
                }
                EXIT => Role::Exit { ret: field("ret").ok_or_else(misuse)? },
                _ => return Err(misuse()),
            });
        }
        let has = |test: fn(&Role) -> bool| self.roles.iter().any(test);
        if !has(|role| matches!(role, Role::Enter { .. }))
            || !has(|role| matches!(role, Role::Exit { .. }))
        {
            return Err(misuse());
        }
        Ok(())
    }

    fn filter(&self) -> Filter {
        // A call counts on the CPU where it starts, and may end on any.
        let mut filter = Latency::filter();
        filter.every_cpu = true;
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let mut matches = Vec::new();
        for event in batch.events() {
            self.latency.see(batch, event, context, &mut matches);
            let number = |field: &Field| field.number(batch.bytes(event));
            match matches
                .iter()
                .map(|index| &self.roles[*index])
                .find(|role| !matches!(role, Role::Other))
            {
                Some(Role::Enter { .. })
                    if self.cpus.as_ref().is_some_and(|cpus| !cpus.contains(event.cpu)) =>
                {
                    self.latency.give_up(self.open.take(event.thread).iter().count());
                }
                Some(Role::Enter { id, compat }) => {
                    let call = Syscall {
                        architecture: self.architecture,
                        is_32_bit: compat.as_ref().and_then(number) == Some(1),
                        number: number(id).unwrap_or(-1) as i32,
                    };
                    let start = self.latency.start(event, event.time, context);
                    let replaced = self.open.slot(event.thread).replace((call, start));
                    self.latency.give_up(replaced.iter().count());
                }
                Some(Role::Exit { ret }) => self.end(number(ret), event, context)?,
                _ if event.kind == sched::LEAVE => self.end(None, event, context)?,
                _ => {}
            }
            self.latency.after(event);
        }
        self.latency.catch_up(context)
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        self.latency.lost(gap);
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        self.latency.interval(window, self.open.iter_mut().count(), context)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        self.latency.deinit("no system call began and ended in scope during the run", context)
    }
}

impl Syscalls {
    /// With no `ret`, the thread has gone: the end of `exit`, and of no other call.
    fn end(&mut self, ret: Option<i128>, event: &Event, context: &mut Context) -> Outcome {
        let Some((syscall, start)) = self.open.take(event.thread) else { return Ok(()) };
        let name = syscall.known_name().unwrap_or_default();
        let mut roles = self.roles.iter().zip(self.latency.selection.selectors());
        let mut any_exit_passes = || {
            roles.any(|(role, selector)| {
                matches!(role, Role::Exit { .. }) && !selector.is_filtered()
            })
        };
        if ret.is_none() && !(matches!(name, "exit" | "exit_group") && any_exit_passes()) {
            self.latency.give_up(1);
            return Ok(());
        }
        let ret = ret.unwrap_or(0);
        // What `sigreturn` returns is whatever the interrupted code had in that register.
        let failed = (-MAX_ERRNO..0).contains(&ret) && !name.ends_with("sigreturn");
        let mut call = Call {
            name: [0; 32],
            ret: ret as i64,
            start: start.time,
            duration: event.time - start.time,
        };
        let span = Span { start, label: Label::Syscall(syscall), key: None, failed };
        let named = || {
            call.name.iter_mut().zip(syscall.name().bytes()).for_each(|(slot, byte)| *slot = byte);
            call
        };
        self.latency.end(span, named, event, context)
    }
}
