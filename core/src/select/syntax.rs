//! The argument of `-e`: `what[/filter or options/attribute/…/]`, apart by commas.

use std::str::FromStr;

use super::attributes::Attributes;
use crate::expression::{Parsed, mistake};
use crate::registry::{SOURCE_CPUS, SOURCE_LIMIT};
use crate::source::Origin;
use crate::{Error, Producer, Producers};

const MAX_LENGTH: usize = 4_096;

/// The events of one `-e`.
#[derive(Clone, Debug)]
pub struct EventList {
    pub(super) text: String,
    pub(super) items: Vec<Item>,
}

/// Some of the text, and the byte at which that starts.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Part {
    pub(super) at: usize,
    pub(super) text: String,
}

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub(super) at: usize,
    pub(super) what: Named,
    pub(super) attributes: Attributes,
}

#[derive(Clone, Debug)]
pub(super) enum Named {
    Kernel(Origin),
    /// With `event`, just that one of its events. `has_stacks` says whether it takes `-g`.
    Profiler {
        source: Producer,
        has_stacks: bool,
        event: Option<String>,
    },
}

impl EventList {
    /// Each profiler that the lists name, for [`Device::producers`](crate::Device::producers).
    /// With `with_stacks`, those that can take stacks do.
    pub fn producers(lists: &[Self], with_stacks: bool) -> Producers {
        let source = |item: &Item| {
            let Named::Profiler { source, has_stacks, .. } = &item.what else { return None };
            let mut source = source.clone();
            let takes_stacks = *has_stacks && (with_stacks || item.attributes.stack);
            source.options.extend(takes_stacks.then(|| "-g".into()));
            Some(source)
        };
        lists.iter().flat_map(|list| &list.items).filter_map(source).collect()
    }

    /// The former name of [`producers`](Self::producers).
    #[deprecated = "use `producers`"]
    pub fn sources(lists: &[Self], with_stacks: bool) -> Producers {
        Self::producers(lists, with_stacks)
    }

    /// The names of its events and profilers, as they were typed.
    #[doc(hidden)]
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.items.iter().map(|item| match &item.what {
            Named::Kernel(origin) => origin.to_string(),
            Named::Profiler { source, event, .. } => {
                event.clone().unwrap_or(source.profiler.clone())
            }
        })
    }

    /// Those of its events that are no profiler's.
    #[doc(hidden)]
    pub fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.items.iter().filter_map(|item| {
            if let Named::Kernel(origin) = &item.what { Some(origin) } else { None }
        })
    }

    /// Whether one of its events has this alias.
    #[doc(hidden)]
    pub fn has_alias(&self, alias: &str) -> bool {
        self.items.iter().any(|item| item.attributes.alias.as_deref() == Some(alias))
    }

    /// Whether it names this profiler.
    pub fn names_profiler(&self, name: &str) -> bool {
        self.items.iter().any(
            |item| matches!(&item.what, Named::Profiler { source, .. } if source.profiler == name),
        )
    }

    /// Drops the kernel's event of this name.
    #[doc(hidden)]
    pub fn remove(&mut self, origin: &Origin) {
        self.items.retain(|item| !matches!(&item.what, Named::Kernel(own) if own == origin));
    }

    /// Keeps the items marked `untraced`. Fails if one of the others has a filter, which would be lost.
    pub fn only_untraced(mut self) -> Result<Self, Error> {
        let mut dropped = self.items.extract_if(.., |item| !item.attributes.untraced);
        if let Some(filter) = dropped.find_map(|item| item.attributes.filter) {
            return Err(mistake(
                &self.text,
                filter.at,
                "this profiler takes no filter here; use -p, -t or --filter",
            ));
        }
        drop(dropped);
        Ok(self)
    }
}

impl FromStr for EventList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_LENGTH {
            return Err(Error::new(format!(
                "a list of events can be at most {MAX_LENGTH} bytes long"
            )));
        }
        let parse = |parts: Vec<Part>| Item::parse(&parts);
        let items = split(text).and_then(|items| items.into_iter().map(parse).collect());
        Ok(Self { text: text.into(), items: items.map_err(|(at, why)| mistake(text, at, why))? })
    }
}

/// Cuts the text into items, and each at its slashes. Quotes and brackets protect both slashes and
/// commas, and a comma is also part of a filter or of options that it does not start.
fn split(text: &str) -> Parsed<Vec<Vec<Part>>> {
    let (mut items, mut parts, mut start) = (Vec::new(), Vec::new(), 0);
    let (mut quote, mut depth): (Option<(usize, char)>, _) = (None, 0usize);
    for (at, c) in text.char_indices() {
        match (quote, c) {
            (Some((_, open)), _) if c == open => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => quote = Some((at, c)),
            // A name may have a bracket that is never closed.
            (None, '(') if text[at..].matches(')').count() > depth => depth += 1,
            (None, ')') => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            (None, ',') if parts.len() == 1 && at > start => {}
            (None, '/' | ',') => {
                parts.push(Part { at: start, text: text[start..at].into() });
                items.extend((c == ',').then(|| std::mem::take(&mut parts)));
                start = at + 1;
            }
            _ => {}
        }
    }
    if let Some((at, _)) = quote {
        return Err((at, "this quote is not closed".into()));
    }
    parts.push(Part { at: start, text: text[start..].into() });
    items.push(parts);
    Ok(items)
}

impl Part {
    /// Without the quotes that are around all of it, if there are such.
    pub(super) fn unquoted(self) -> Self {
        let inside = |quote| {
            let inner = self.text.strip_prefix(quote)?.strip_suffix(quote)?;
            (!inner.contains(quote)).then(|| Self { at: self.at + 1, text: inner.into() })
        };
        inside('"').or_else(|| inside('\'')).unwrap_or(self)
    }
}

impl Item {
    fn parse(parts: &[Part]) -> Parsed<Self> {
        let (name, at) = (parts[0].text.trim(), parts[0].at);
        let first = parts.get(1).filter(|part| !part.text.trim().is_empty());
        let file =
            name.split_once('@').filter(|(probe, _)| probe.starts_with('u')).map(|(_, file)| file);
        if parts.len() > 1 && file.is_some_and(|file| ["", ".", ".."].contains(&file)) {
            return Err((at, "expected function@\"file\", with the file in quotes".into()));
        }
        let mut attributes = Attributes::default();
        parts.iter().skip(2).try_for_each(|part| attributes.add(part))?;

        let (system, event) =
            name.split_once(':').map_or((name, None), |(system, event)| (system, Some(event)));
        // `syscalls` is both a profiler and the kernel's events `syscalls:sys_*`.
        let is_kernels = system == "syscalls"
            && event
                .is_some_and(|event| event.starts_with("sys_") || event.contains(['*', '?', '[']));
        let profiler = crate::profiler(system).filter(|_| !is_kernels);
        let options =
            first.filter(|part| profiler.is_some() && part.text.trim_start().starts_with('-'));
        if let Some(filter) = first.filter(|_| options.is_none()) {
            if Attributes::default().add(filter).is_ok() && !filter.text.contains("==") {
                return Err((
                    filter.at,
                    format!(
                        "the first place is for a filter or options; write {name}//{}/",
                        filter.text
                    ),
                ));
            }
            attributes.set_filter(filter.clone())?;
        }
        let what = match (profiler, event) {
            (Some(profiler), _) => {
                let text = options.cloned().unwrap_or(Part { at, ..Part::default() });
                let has_stacks = profiler
                    .command()
                    .get_arguments()
                    .any(|option| option.get_short() == Some('g'));
                if attributes.stack && !has_stacks {
                    return Err((at, format!("the events of {system} have no stacks")));
                }
                let options = shlex::split(&text.text);
                let options = options.ok_or((text.at, "the quotes do not match".into()))?;
                let matches = profiler.parse_as_source(&options);
                let matches = matches.map_err(|error| (text.at, error.to_string()))?;
                attributes.limit = matches.get_one(SOURCE_LIMIT).copied();
                attributes.cpus = attributes.cpus.or(matches.get_one(SOURCE_CPUS).cloned());
                let source = Producer::new(system, options.iter().map(String::as_str));
                Named::Profiler { source, has_stacks, event: event.map(|_| name.into()) }
            }
            (None, Some(event)) => {
                Named::Kernel(origin(system, event).map_err(|why| (at, why.into()))?)
            }
            (None, None) => {
                let names: Vec<_> =
                    crate::profilers().iter().map(|profiler| profiler.name()).collect();
                return Err((
                    at,
                    format!("expected system:event or a profiler: {}", names.join(", ")),
                ));
            }
        };
        Ok(Self { at, what, attributes })
    }
}

fn origin(system: &str, event: &str) -> Result<Origin, &'static str> {
    let on_return = system.contains("ret");
    Ok(match system {
        _ if system.is_empty() || event.is_empty() => return Err("expected system:event"),
        "kprobe" | "kretprobe" => Origin::Kprobe { function: event.into(), on_return },
        "uprobe" | "uretprobe" => {
            if event.ends_with('@') {
                return Err("expected function@\"file\", with the file in quotes");
            }
            let (function, file) = event.split_once('@').unwrap_or((event, ""));
            Origin::Uprobe {
                function: function.into(),
                file: file.trim_matches(['"', '\'']).into(),
                on_return,
            }
        }
        _ => Origin::Tracepoint { system: system.into(), event: event.into() },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_protect_slashes_and_commas() {
        let items = split(
            r#"a:b,c:d/x=="/,"/stack/,u:f@"/bin/sh",p/--filter a,b/,e:f//key=f(k/2,1),g:h/x~(/"#,
        )
        .unwrap();
        let items: Vec<_> = items
            .iter()
            .map(|parts| parts.iter().map(|part| &*part.text).collect::<Vec<_>>().join("|"))
            .collect();
        assert_eq!(
            items,
            [
                "a:b",
                r#"c:d|x=="/,"|stack|"#,
                r#"u:f@"/bin/sh""#,
                "p|--filter a,b|",
                "e:f||key=f(k/2,1)",
                "g:h|x~(|"
            ]
        );
    }

    #[test]
    fn a_mistake_gets_a_caret() {
        let error = |text: &str| text.parse::<EventList>().unwrap_err().to_string();
        assert!(error("a:b//top-at=x/").ends_with("untraced\n  a:b//top-at=x/\n       ^"));
        assert!(
            error("a:b//top-at=x/").contains("no attribute \"top-at=x\"")
                && error("a:b//push=80/").contains("on purpose")
        );
        assert!(
            error("a:b/stack/").contains("write a:b//stack/")
                && "a:b/key==1/".parse::<EventList>().is_ok()
        );
        assert!(error("a:b,,c:d").ends_with("\n  a:b,,c:d\n      ^"));
        assert!(
            error("a:b/x=='y/").contains("not closed") && error("uprobe:f@").contains("function@")
        );
        assert!(
            error("a:b//max-stack=0/").contains("number of frames")
                && error(&"a:b,".repeat(2_000)).contains("4096")
        );
    }
}
