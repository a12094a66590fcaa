//! The kernel's events that a file has, by name.

use globset::Glob;
use prof_core::source::{Catalog, Origin, Role, Subscription};
use prof_core::{Error, Kind, Schema};

const NAMES_LISTED: usize = 12;

/// An event that a file has.
#[derive(Clone, Debug)]
pub struct Available {
    /// A tracepoint's system is empty if the file does not give it.
    pub origin: Origin,
    pub(crate) schema: Schema,
    /// If not all were recorded, the filter that they passed.
    pub filter: Option<String>,
    /// Whether each has its stack.
    pub with_stack: bool,
}

impl Available {
    pub(crate) fn tracepoint(system: &str, event: &str, schema: Schema) -> Self {
        let origin = Origin::Tracepoint { system: system.into(), event: event.into() };
        Self { origin, schema, filter: None, with_stack: false }
    }

    /// Its kind, if it is wanted. Where it has less than is, that goes to `notes`.
    pub(crate) fn kind_among(
        &self,
        wanted: &[Subscription],
        notes: &mut Vec<String>,
    ) -> Option<Kind> {
        let wanted = wanted.iter().find(|wanted| wanted.origin == self.origin);
        if let (Origin::Events { facility, name }, None) = (&self.origin, wanted) {
            notes.extend(
                (facility == "sampling").then(|| format!("its samples were taken with {name}")),
            );
        }
        let wanted = wanted?;
        let name = &self.schema.name;
        notes.extend(
            self.filter
                .as_ref()
                .map(|filter| format!("it has only those {name} events that passed {filter}")),
        );
        notes.extend(
            (wanted.with_stack && !self.with_stack)
                .then(|| format!("it has no stacks for {name} that prof can use")),
        );
        Some(wanted.kind)
    }

    fn is_named_by(&self, origin: &Origin) -> bool {
        let matches = |pattern: &str, name: &str| {
            pattern == name
                || Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(name))
        };
        match (origin, &self.origin) {
            (Origin::Events { facility, name }, Origin::Events { facility: own, .. }) => {
                facility == own && ["*", "recorded"].contains(&name.as_str())
            }
            (
                Origin::Tracepoint { system, event },
                Origin::Tracepoint { system: own_system, event: own },
            ) => {
                // Where text leaves the system out, `sched:*` can only go by the event's prefix.
                let may_be_in_system = own_system.is_empty()
                    && (event == own || system == "*" || own.starts_with(system));
                matches(event, own) && (matches(system, own_system) || may_be_in_system)
            }
            (Origin::Calls { pattern }, Origin::Site { function, role, .. }) => {
                *role == Role::Leap
                    || matches(pattern.split('@').next().unwrap_or(pattern), function)
            }
            // A probe can be named without its file and its signature, and a static one without its provider.
            (
                Origin::Kprobe { .. } | Origin::Uprobe { .. },
                Origin::Kprobe { .. } | Origin::Uprobe { .. },
            ) => [self.origin.to_string(), self.schema.name.clone()].contains(&origin.to_string()),
            (Origin::Tracepoint { system, event }, Origin::Events { facility, .. })
                if facility == "usdt" =>
            {
                let probe = event.split(['(', '@']).next().unwrap_or_default();
                [
                    format!("{system}:{probe}"),
                    format!("{system}:*:{probe}"),
                    format!("usdt:{system}:{probe}"),
                ]
                .iter()
                .any(|pattern| matches(pattern, &self.schema.name))
            }
            // `-e facility:name` has the syntax of a tracepoint.
            (
                Origin::Tracepoint { system: facility, event: name }
                | Origin::Events { facility, name }
                | Origin::Totals { facility, name },
                Origin::Events { facility: own_facility, name: own }
                | Origin::Totals { facility: own_facility, name: own },
            ) => facility == own_facility && matches(name, own),
            _ => *origin == self.origin,
        }
    }
}

pub(crate) struct FileCatalog {
    pub(crate) events: Vec<Available>,
}

impl Catalog for FileCatalog {
    fn find(&mut self, origin: &Origin) -> Result<Vec<(Origin, Schema)>, Error> {
        let exact = self.events.iter().filter(|event| event.origin == *origin);
        let mut found: Vec<_> = exact.collect();
        if found.is_empty() {
            found.extend(self.events.iter().filter(|event| event.is_named_by(origin)));
        }
        // Any pattern of calls brings the leaps along, so they alone do not make a match.
        let only_came_along = |event: &&Available| {
            matches!(
                (origin, &event.origin),
                (Origin::Calls { .. }, Origin::Site { role: Role::Leap, .. })
            )
        };
        if found.iter().all(only_came_along) {
            let has_totals =
                self.events.iter().any(|it| matches!(it.origin, Origin::Totals { .. }));
            if matches!(origin, Origin::Totals { .. }) && !has_totals {
                return Err(Error::new(
                    "the trace has no counters, and its events are not counted; record some with \
                     `prof record -e stat`",
                ));
            }
            let mut names: Vec<_> = self.events.iter().map(|event| &*event.schema.name).collect();
            if names.len() > NAMES_LISTED {
                names.splice(NAMES_LISTED.., ["and more"]);
            }
            let has = if names.is_empty() {
                "no tracepoints; `prof show` and task-state/--raw/ give its switches and wakeups"
                    .into()
            } else {
                names.join(", ")
            };
            return Err(Error::new(format!("the trace has no event {origin}; it has {has}")));
        }
        Ok(found.iter().map(|event| (event.origin.clone(), event.schema.clone())).collect())
    }
}
