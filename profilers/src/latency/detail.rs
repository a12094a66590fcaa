//! The words of `--detail`.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use prof_core::{Error, Nanos};

use crate::threshold;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Word {
    All,
    SameCpu,
    SamePid,
    SameTid,
    SameKey,
    /// Sameness is with the start.
    First,
    Second,
    Before(Nanos),
    After(Nanos),
    Hide(Nanos),
}

const NAMES: [(&str, Word); 7] = [
    ("all", Word::All),
    ("samecpu", Word::SameCpu),
    ("samepid", Word::SamePid),
    ("sametid", Word::SameTid),
    ("samekey", Word::SameKey),
    ("1", Word::First),
    ("2", Word::Second),
];

fn parse(text: &str) -> Result<Word, Error> {
    let timed = [("-", Word::Before as fn(_) -> _), ("+", Word::After), ("hide<", Word::Hide)];
    let with_time = timed.into_iter().find_map(|(prefix, word)| {
        Some(threshold::parse(text.strip_prefix(prefix)?).map(|time| word(time.span)))
    });
    let named = || NAMES.into_iter().find(|(name, _)| *name == text).map(|(_, word)| word);
    let refusal = || {
        Error::new(
            "expected all, samecpu, samepid, sametid, samekey, 1, 2, -TIME, +TIME or hide<TIME",
        )
    };
    with_time.unwrap_or_else(|| named().ok_or_else(refusal))
}

/// It offers the fixed words to help and completion.
#[derive(Clone)]
pub(super) struct WordParser;

impl TypedValueParser for WordParser {
    type Value = Word;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Word, clap::Error> {
        parse.parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(NAMES.into_iter().map(|(name, _)| name.into())))
    }
}

#[derive(Default)]
pub(super) struct Detail {
    /// An event that has any of these is listed. With none, all are.
    pub(super) sameness: Vec<Word>,
    /// Whether sameness with the start counts, and with the end.
    pub(super) ends: [bool; 2],
    pub(super) before: Nanos,
    pub(super) after: Nanos,
    /// An event that is nearer than this to both its neighbours is left out.
    pub(super) hidden_under: Nanos,
}

impl Detail {
    pub(super) fn of(words: &[Word]) -> Self {
        let [first, second] = [Word::First, Word::Second].map(|end| words.contains(&end));
        let mut detail = Self { ends: [first || !second, second || !first], ..Self::default() };
        for &word in words {
            match word {
                Word::All | Word::First | Word::Second => {}
                Word::Before(time) => detail.before = time,
                Word::After(time) => detail.after = time,
                Word::Hide(time) => detail.hidden_under = time,
                same => detail.sameness.push(same),
            }
        }
        detail
    }
}
