//! Allocations and frees from events that the user chose.

use prof_core::expression::{Expression, Wanted};
use prof_core::report::Report;
use prof_core::select::{Attribute, EventList, Manner, Selection, Selector};
use prof_core::source::Origin;
use prof_core::{Batch, Context, Error, Event, Field, Setup};

use super::Step;
use super::sites::Site;
use crate::chosen;

/// How one selector's events are read.
struct Reading {
    address: Expression,
    size: Option<Expression>,
    caller: Option<Field>,
    frees: bool,
}

pub(super) struct Pairs {
    selection: Selection,
    readings: Vec<Reading>,
    matches: Vec<usize>,
    /// Whether the addresses are the kernel's, and so the same in every process.
    pub(super) are_kernels: bool,
}

impl Reading {
    fn new(selector: &Selector, frees: bool) -> Result<Self, Error> {
        let schema = &selector.event_type.schema;
        let given = |attribute| selector.expression(attribute).cloned();
        let usual = |names: &[&str]| {
            names.iter().find_map(|name| Expression::new(name, schema, Wanted::Number).ok())
        };
        let address =
            given(Attribute::Ptr).or(given(Attribute::Key)).or_else(|| usual(&["ptr", "retval"]));
        let lack = || {
            Error::new(format!(
                "say which field has the address, as in {}//ptr=FIELD/",
                schema.name
            ))
        };
        Ok(Self {
            address: address.filter(|address| !address.is_text()).ok_or_else(lack)?,
            size: given(Attribute::Size).or_else(|| usual(&["bytes_alloc", "size"])),
            caller: schema.fields.iter().find(|field| field.name == "call_site").cloned(),
            frees,
        })
    }
}

/// Since Linux 6.1, `kmem:kmalloc` also has the allocations that `kmem:kmalloc_node` had.
fn without_merged(mut list: EventList, setup: &mut Setup) -> EventList {
    let origin = |event: &str| Origin::Tracepoint { system: "kmem".into(), event: event.into() };
    for name in ["kmalloc", "kmem_cache_alloc"] {
        let (whole, part) = (origin(name), origin(&format!("{name}_node")));
        if [&whole, &part].iter().all(|one| list.origins().any(|own| own == *one))
            && setup.find(&part).is_err()
        {
            list.remove(&part);
            setup.report(Report::Note(format!(
                "there is no {part} here, and {whole} has those allocations too"
            )));
        }
    }
    list
}

impl Pairs {
    /// The last list frees.
    pub(super) fn want(
        lists: &[EventList],
        key: Option<&str>,
        with_stacks: bool,
        setup: &mut Setup,
    ) -> Result<Self, Error> {
        let (attributes, frees) =
            (&[Attribute::Key, Attribute::Ptr, Attribute::Size], lists.len() - 1);
        let lists =
            &lists.iter().map(|list| without_merged(list.clone(), setup)).collect::<Vec<_>>();
        let selection = Selection::in_manner(
            lists,
            Manner { key, with_stacks, attributes, unscoped: Some(frees) },
            setup,
        )?;
        let selectors = selection.selectors();
        let readings = selectors
            .iter()
            .map(|selector| Reading::new(selector, selector.list == frees))
            .collect::<Result<_, _>>()?;
        let is_of_program = |selector: &Selector| {
            ["uprobe", "uretprobe", "usdt", "sdt_"]
                .iter()
                .any(|start| selector.event_type.schema.name.starts_with(start))
        };
        let are_kernels = !selectors.iter().any(is_of_program);
        if are_kernels
            && !setup.whole_system()
            && selectors.iter().any(|one| one.list == frees && one.is_scoped)
        {
            let note = "only the frees of threads in scope are seen here, so memory that another thread or an interrupt freed counts as not freed";
            setup.report(Report::Note(note.into()));
        }
        let selection = match are_kernels {
            true => selection,
            // A free must say which process it is in.
            false if selectors.iter().all(|one| one.is_scoped) => selection,
            false => Selection::in_manner(
                lists,
                Manner { key, with_stacks, attributes, unscoped: None },
                setup,
            )?,
        };
        Ok(Self { selection, readings, matches: Vec::new(), are_kernels })
    }

    pub(super) fn has_sizes(&self) -> bool {
        self.readings.iter().any(|reading| !reading.frees && reading.size.is_some())
    }

    pub(super) fn see(
        &mut self,
        batch: Batch,
        event: &Event,
        context: &Context,
        steps: &mut Vec<Step>,
    ) {
        self.selection.choose(batch, event, context, &mut self.matches);
        // One event may free an address and allocate it again.
        for &index in self.matches.iter().rev() {
            let (selector, reading, thread) = (
                &self.selection.selectors()[index],
                &self.readings[index],
                context.thread(event.thread),
            );
            let subject = chosen::subject(batch, event, &thread, context);
            // A failure gives NULL or -1, and the kernel gives 16 for no bytes at all.
            let is_real = |address: &u64| {
                ![0, u64::MAX].contains(address) && (*address != 16 || reading.caller.is_none())
            };
            let Some(address) =
                reading.address.number(&subject).map(|address| address as u64).filter(is_real)
            else {
                continue;
            };
            let stack = selector.stack(batch, event, context);
            if reading.frees {
                steps.push(Step::Free { address, stack });
                continue;
            }
            let caller = reading.caller.as_ref().and_then(|field| field.number(subject.bytes));
            let caller = caller.map_or(Site::Unknown, |address| Site::Caller(address as u64));
            let site = stack.map_or(caller, |stack| {
                Site::Captured(stack, selector.max_stack().and_then(|depth| depth.try_into().ok()))
            });
            let size = reading.size.as_ref().map_or(Some(0), |size| size.number(&subject));
            steps.extend(size.map(|size| Step::Allocate {
                address,
                size: size.try_into().unwrap_or(0),
                site,
            }));
        }
    }
}
