//! The attributes of an event in `-e`, as they were typed.

use super::syntax::Part;
use crate::CpuSet;
use crate::expression::{Parsed, Wanted};

/// An attribute whose value is an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// What to pair or sum by.
    Key,
    /// How to show the key.
    PrintKey,
    /// A name for the key.
    Comm,
    /// A number for a distribution.
    Num,
    /// An allocation's address.
    Ptr,
    /// Its size.
    Size,
    /// A number to sum and sort by.
    TopBy,
    /// A number to sum.
    TopAdd,
    /// Whether the event may start a pair, in bit 0, and end one, in bit 1.
    Role,
    /// The column of its table that gets an index.
    Index,
}

/// Each one's name, and who has a use for it.
const NAMES: [(Attribute, &str, &str); 10] = [
    (Attribute::Key, "key", "top, multi-trace and nested-trace"),
    (Attribute::PrintKey, "printkey", "top and multi-trace"),
    (Attribute::Comm, "comm", "top"),
    (Attribute::Num, "num", "num-dist"),
    (Attribute::Ptr, "ptr", "kmemleak and kmemprof"),
    (Attribute::Size, "size", "kmemleak and kmemprof"),
    (Attribute::TopBy, "top-by", "top"),
    (Attribute::TopAdd, "top-add", "top"),
    (Attribute::Role, "role", "multi-trace"),
    (Attribute::Index, "index", "sql"),
];

/// perf-prof's attributes that prof lacks, and the nearest thing to each.
const LEFT_OUT: [(&[&str], &str); 4] = [
    (&["push", "pull"], "To move events to another machine, pipe `prof record -o -` to it"),
    (&["vm"], "Run prof inside the guest"),
    (&["exec"], "`prof sql` prints any expression, and `prof guard --exec` runs a command"),
    (&["trigger"], "Use -i, or write `report` to the pipe of --control"),
];

impl Attribute {
    pub(super) const ALL: [Self; 10] = {
        use Attribute::*;
        [Key, PrintKey, Comm, Num, Ptr, Size, TopBy, TopAdd, Role, Index]
    };

    /// As it is typed.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    pub(super) fn users(self) -> &'static str {
        NAMES[self as usize].2
    }

    pub(super) fn wanted(self) -> Wanted {
        match self {
            Self::Key | Self::PrintKey | Self::Comm | Self::Index => Wanted::Scalar,
            _ => Wanted::Number,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Attributes {
    pub(super) filter: Option<Part>,
    pub(super) expressions: Vec<(Attribute, Part)>,
    pub(super) alias: Option<String>,
    pub(super) cpus: Option<CpuSet>,
    pub(super) stack: bool,
    pub(super) max_stack: Option<usize>,
    pub(super) untraced: bool,
    pub(super) limit: Option<u64>,
}

impl Attributes {
    pub(super) fn set_filter(&mut self, filter: Part) -> Parsed<()> {
        let at = filter.at;
        self.filter
            .replace(filter)
            .map_or(Ok(()), |_| Err((at, "an event has one filter; join them with &&".into())))
    }

    pub(super) fn add(&mut self, part: &Part) -> Parsed<()> {
        let (name, value) = part.text.split_once('=').unwrap_or((&part.text, ""));
        let value = Part { at: part.at + name.len() + 1, text: value.into() };
        let name = name.trim();
        let expression = NAMES.iter().find(|known| known.1 == name).map(|known| known.0);
        match (name, Some(value).filter(|value| !value.text.is_empty()), expression) {
            ("", None, _) => {}
            ("stack", None, _) => self.stack = true,
            ("untraced", None, _) => self.untraced = true,
            ("alias", Some(value), _) => {
                self.alias = Some(value.text.trim_matches(['"', '\'']).into())
            }
            ("filter", Some(value), _) => self.set_filter(value)?,
            ("cpus", Some(value), _) => {
                let Part { at, text } = value.unquoted();
                self.cpus = Some(text.parse().map_err(|error| (at, format!("{error}")))?);
            }
            ("max-stack", Some(value), _) => {
                let depth = value.text.parse().ok().filter(|depth| *depth > 0);
                (self.stack, self.max_stack) =
                    (true, Some(depth.ok_or((value.at, "expected a number of frames".into()))?));
            }
            (_, Some(value), Some(attribute)) => {
                let may_repeat = matches!(attribute, Attribute::TopBy | Attribute::TopAdd);
                self.expressions.retain(|(earlier, _)| may_repeat || *earlier != attribute);
                self.expressions.push((attribute, value.unquoted()));
            }
            _ => return Err((part.at, refusal(name, &part.text))),
        }
        Ok(())
    }
}

fn refusal(name: &str, typed: &str) -> String {
    if let Some((_, instead)) = LEFT_OUT.iter().find(|(names, _)| names.contains(&name)) {
        return format!("prof leaves out the attribute {name} on purpose. {instead}");
    }
    let hint = if name.starts_with(|first: char| first.is_ascii_digit()) {
        ". To divide, use brackets, as in num=(size/2)"
    } else {
        ""
    };
    let expressions: String = NAMES.iter().map(|(_, name, _)| format!("{name}=, ")).collect();
    format!(
        "prof has no attribute {typed:?}; it has stack, max-stack=, alias=, cpus=, {expressions}filter=, untraced{hint}"
    )
}
