//! The words, numbers, quoted text and type names of an expression.

use super::Parsed;
use super::tree::{CHAR, INT, LONG};
use crate::Integer;

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// What follows any spaces.
    pub(super) fn rest(&self) -> &'a str {
        self.text[self.at..].trim_start()
    }

    /// Where that starts.
    pub(super) fn place(&self) -> usize {
        self.text.len() - self.rest().len()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.rest()[..length];
        self.at = self.place() + length;
        taken
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        self.rest().starts_with(token) && self.take(token.len()) == token
    }

    pub(super) fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err((self.place(), format!("expected {token}"))) }
    }

    /// A name or a number. It is empty if neither comes next.
    pub(super) fn word(&mut self) -> &'a str {
        let ends_it = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '$';
        self.take(self.rest().find(ends_it).unwrap_or(self.rest().len()))
    }

    /// Text in either sort of quotes, if that comes next.
    pub(super) fn quoted(&mut self) -> Parsed<Option<String>> {
        let mut letters = self.rest().char_indices();
        let Some((_, quote @ ('"' | '\''))) = letters.next() else { return Ok(None) };
        let mut text = String::new();
        while let Some((at, letter)) = letters.next() {
            match letter {
                _ if letter == quote => {
                    self.take(at + 1);
                    return Ok(Some(text));
                }
                '\\' => match letters.next().map(|(_, next)| next) {
                    Some('n') => text.push('\n'),
                    Some('t') => text.push('\t'),
                    Some('0') => text.push('\0'),
                    Some(next @ ('\\' | '"' | '\'')) => text.push(next),
                    // A glob has escapes of its own.
                    next => text.extend([letter].into_iter().chain(next)),
                },
                _ => text.push(letter),
            }
        }
        Err((self.place(), "this quote is not closed".into()))
    }

    /// A type in brackets, and whether it is a pointer to that, if one comes next.
    pub(super) fn type_name(&mut self) -> Option<(Integer, bool)> {
        let (mut ahead, mut found) = (*self, None::<Integer>);
        let mut is_unsigned = false;
        ahead.eat("(").then_some(())?;
        loop {
            let sized = |size| Some(Integer { size, ..LONG });
            found = match ahead.word() {
                "" => break,
                "const" => found,
                word @ ("signed" | "unsigned" | "int") => {
                    is_unsigned |= word == "unsigned";
                    found.or(Some(INT))
                }
                "char" | "void" => Some(CHAR),
                "short" => sized(2),
                "long" => Some(LONG),
                word => {
                    let (sign, bits) = word.split_at_checked(1)?;
                    is_unsigned = sign == "u";
                    let size = ["8", "16", "32", "64"].iter().position(|known| *known == bits)?;
                    Some(sized(1 << size).filter(|_| is_unsigned || sign == "s")?)
                }
            };
        }
        let is_pointer = ahead.eat("*");
        let integer = Integer { signed: !is_unsigned, ..found.filter(|_| ahead.eat(")"))? };
        *self = ahead;
        Some((integer, is_pointer))
    }
}

/// A number as C writes it, and whether its suffix makes it unsigned.
pub(super) fn literal(word: &str) -> Option<(u64, bool)> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    let number = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    Some((number.ok()?, word.contains(['u', 'U'])))
}
