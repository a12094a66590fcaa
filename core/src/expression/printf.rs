//! `printf`, whose format is checked against its arguments when it is compiled.

use super::tree::{Bytes, Fault, Number, Typed};
use super::{Parsed, Subject};
use crate::Integer;

const MAX_WIDTH: usize = 256;

#[derive(Debug)]
pub(super) enum Piece {
    Words(String),
    Value(Padding, Value),
}

#[derive(Debug)]
pub(super) enum Value {
    /// With the most bytes to show.
    Text(Bytes, usize),
    /// With the conversion's letter, and the type that it reads.
    Number(Number, char, Integer),
}

#[derive(Debug)]
pub(super) struct Padding {
    flags: String,
    width: usize,
}

pub(super) fn compile(arguments: Vec<(usize, Typed)>, at: usize) -> Parsed<Vec<Piece>> {
    let mut arguments = arguments.into_iter();
    let Some((at, Typed::Text(Bytes::Constant(format)))) = arguments.next() else {
        return Err((at, "printf takes a format in quotes first".into()));
    };
    let format = String::from_utf8_lossy(&format);
    let (mut rest, mut pieces) = (format.trim_end_matches('\0'), Vec::new());
    while let Some((words, after)) = rest.split_once('%') {
        pieces.push(Piece::Words(words.into()));
        rest = after;
        let mut take = |letters: &str| {
            let length = rest.find(|c| !letters.contains(c)).unwrap_or(rest.len());
            let taken;
            (taken, rest) = rest.split_at(length);
            taken
        };
        let (flags, width, precision) = (take("-+ #0"), take("0123456789"), take(".0123456789"));
        let size = match take("hlLzj") {
            "" => 4,
            "h" => 2,
            "hh" => 1,
            _ => 8,
        };
        let width = if width.is_empty() { Some(0) } else { width.parse().ok() };
        let width = width.filter(|width| *width <= MAX_WIDTH);
        let width = width.ok_or((at, format!("a width can be at most {MAX_WIDTH}")))?;
        let mut letters = rest.chars();
        let letter = letters.next().unwrap_or_default();
        rest = letters.as_str();
        if letter == '%' {
            pieces.push(Piece::Words("%".into()));
            continue;
        }
        if !"diuxXocps".contains(letter) || !precision.is_empty() && letter != 's' {
            return Err((
                at,
                "printf has %d, %i, %u, %x, %X, %o, %c, %p and %s, and only %s takes a precision"
                    .into(),
            ));
        }
        let value = match arguments.next().ok_or((at, "this format needs more arguments".into()))? {
            (_, Typed::Text(bytes)) if letter == 's' => {
                Value::Text(bytes, precision.trim_start_matches('.').parse().unwrap_or(usize::MAX))
            }
            (_, Typed::Number(number, _)) if letter != 's' => {
                let (size, signed) = (if letter == 'p' { 8 } else { size }, "di".contains(letter));
                Value::Number(number, letter, Integer { size, signed, hex: false })
            }
            (at, _) => return Err((at, format!("this is of the wrong type for %{letter}"))),
        };
        pieces.push(Piece::Value(Padding { flags: flags.into(), width }, value));
    }
    pieces.push(Piece::Words(rest.into()));
    arguments
        .next()
        .map_or(Ok(pieces), |(at, _)| Err((at, "the format has no place for this".into())))
}

impl Piece {
    pub(super) fn write(&self, subject: &Subject, out: &mut Vec<u8>) -> Result<(), Fault> {
        match self {
            Self::Words(words) => out.extend(words.bytes()),
            Self::Value(padding, Value::Text(bytes, most)) => {
                let text = bytes.text(subject)?;
                padding.write("", &text[..text.len().min(*most)], out);
            }
            Self::Value(padding, Value::Number(number, letter, integer)) => {
                let number = integer.fit(number.evaluate(subject)?.into());
                let has = |flag| padding.flags.contains(flag);
                let marked = |mark| if has('#') && number != 0 { mark } else { "" };
                let (prefix, digits) = match letter {
                    'x' => (marked("0x"), format!("{number:x}")),
                    'X' => (marked("0X"), format!("{number:X}")),
                    'o' => (marked("0"), format!("{number:o}")),
                    'p' => ("0x", format!("{number:x}")),
                    'c' => ("", char::from(number as u8).into()),
                    _ if number < 0 => ("-", (-number).to_string()),
                    _ => {
                        let sign = ["+", " "].into_iter().find(|sign| padding.flags.contains(sign));
                        (sign.filter(|_| integer.signed).unwrap_or_default(), number.to_string())
                    }
                };
                padding.write(prefix, digits.as_bytes(), out);
            }
        }
        Ok(())
    }
}

impl Padding {
    fn write(&self, prefix: &str, body: &[u8], out: &mut Vec<u8>) {
        let fill = |byte| vec![byte; self.width.saturating_sub(prefix.len() + body.len())];
        let prefix = prefix.as_bytes();
        out.extend(match (self.flags.contains('-'), self.flags.contains('0')) {
            (true, _) => [prefix, body, &fill(b' ')].concat(),
            (_, true) => [prefix, &fill(b'0'), body].concat(),
            _ => [&fill(b' '), prefix, body].concat(),
        });
    }
}
