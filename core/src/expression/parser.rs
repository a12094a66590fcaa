//! Reads an expression by precedence climbing, and types it on the way.

use super::Parsed;
use super::functions::{self, Namer};
use super::operators::{Binary, OPERATORS, widened};
use super::scanner::{Scanner, literal};
use super::tree::{Bytes, CHAR, Cause, INT, LONG, Number, Place, Typed, UNSIGNED_LONG};
use crate::operand::Operand;
use crate::{Extent, Field, FieldType, Integer, Schema};

const MAX_DEPTH: usize = 32;
const BYTE: Integer = Integer { signed: false, ..CHAR };

pub(super) fn parse(text: &str, schema: &Schema) -> Parsed<Typed> {
    let mut parser = Parser { scanner: Scanner::new(text), schema, depth: 0 };
    let value = parser.choice()?;
    let (at, rest) = (parser.scanner.place(), parser.scanner.rest());
    match rest.chars().next() {
        None => Ok(value),
        Some('=') => Err((at, "an expression cannot assign; write == to compare".into())),
        Some(_) => Err((at, "expected an operator".into())),
    }
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    schema: &'a Schema,
    depth: usize,
}

fn constant(bits: u64) -> Typed {
    let integer = if i64::try_from(bits).is_ok() { LONG } else { UNSIGNED_LONG };
    Typed::Number(Number::Constant(bits), integer)
}

fn text(text: &str) -> Typed {
    Typed::Text(Bytes::Constant([text.as_bytes(), &[0]].concat()))
}

pub(super) fn number(value: Typed, at: usize) -> Parsed<Number> {
    if let Typed::Number(number, _) = value {
        Ok(number)
    } else {
        Err((at, "expected a number".into()))
    }
}

/// The bytes that a field's text, array or number is made of.
fn raw(field: &Field, extent: Extent, at: usize) -> Bytes {
    Bytes::Field(Field { ty: FieldType::Array(BYTE, extent), ..field.clone() }, at as Place)
}

fn first(pointer: Typed, at: usize) -> Parsed<Typed> {
    let (bytes, element) = match pointer {
        Typed::Text(bytes) => (bytes, CHAR),
        Typed::Array(bytes, element) => (bytes, element),
        Typed::Number(..) => return Err((at, NO_MEMORY.into())),
    };
    Ok(Typed::Number(Number::First(bytes.into(), element, at as Place), element))
}

const NO_MEMORY: &str = "this is a number, and an expression can read only the event's own bytes";

impl<'a> Parser<'a> {
    fn nested(&mut self, parse: fn(&mut Self) -> Parsed<Typed>) -> Parsed<Typed> {
        if self.depth == MAX_DEPTH {
            return Err((
                self.scanner.place(),
                format!("an expression can nest at most {MAX_DEPTH} deep"),
            ));
        }
        self.depth += 1;
        parse(self).inspect(|_| self.depth -= 1)
    }

    fn choice(&mut self) -> Parsed<Typed> {
        let (start, condition) = (self.scanner.place(), self.binary(0)?);
        if !self.scanner.eat("?") {
            return Ok(condition);
        }
        let (condition, yes) = (number(condition, start)?, self.nested(Self::choice)?);
        let at = self.scanner.place();
        self.scanner.expect(":")?;
        match (yes, self.nested(Self::choice)?) {
            (Typed::Number(yes, one), Typed::Number(no, other)) => Ok(Typed::Number(
                Number::Choice(Box::new([condition, yes, no])),
                widened(&[one, other]),
            )),
            (Typed::Text(yes), Typed::Text(no)) => {
                Ok(Typed::Text(Bytes::Choice(Box::new((condition, [yes, no])))))
            }
            _ => Err((at, "both sides must be numbers, or both text".into())),
        }
    }

    /// Takes the operators that bind more tightly than `weakest`.
    fn binary(&mut self, weakest: u8) -> Parsed<Typed> {
        let mut left = self.unary()?;
        loop {
            let (at, rest) = (self.scanner.place(), self.scanner.rest());
            let next = OPERATORS.into_iter().find(|(token, ..)| rest.starts_with(token));
            let Some((token, operator, strength)) = next.filter(|next| next.2 > weakest) else {
                return Ok(left);
            };
            self.refuse_counting()?;
            self.scanner.eat(token);
            let right = match self.plain_word(&left, operator)? {
                Some(word) => word,
                None => self.binary(strength)?,
            };
            left = operator.join(left, right, at)?;
        }
    }

    fn refuse_counting(&self) -> Parsed<()> {
        match ["++", "--"].iter().any(|token| self.scanner.rest().starts_with(token)) {
            true => Err((self.scanner.place(), "an expression cannot change a field".into())),
            false => Ok(()),
        }
    }

    /// As in the kernel's filters, a word that is no field can stand for text or for a named value.
    fn plain_word(&mut self, left: &Typed, operator: Binary) -> Parsed<Option<Typed>> {
        let mut ahead = self.scanner;
        let quoted = ahead.quoted()?;
        let word = quoted.as_deref().unwrap_or_else(|| ahead.word());
        let is_taken =
            word.is_empty() || self.variable(word, 0).is_ok() || ahead.rest().starts_with('(');
        let value = match left {
            _ if quoted.is_none() && is_taken => None,
            Typed::Text(_) if operator != Binary::Add => Some(text(word)),
            Typed::Number(Number::Field(offset, ..), _) => {
                let mut fields = self.schema.fields.iter().filter(|field| field.offset == *offset);
                let named = fields.find_map(|field| match (field.value_named(word)?, field.ty) {
                    (value, FieldType::Integer(integer)) => Some(integer.fit(value)),
                    (value, _) => Some(value),
                });
                named.map(|value| constant(value as u64))
            }
            _ => None,
        };
        Ok(value.inspect(|_| self.scanner = ahead))
    }

    fn unary(&mut self) -> Parsed<Typed> {
        self.refuse_counting()?;
        let at = self.scanner.place();
        if let Some((integer, is_pointer)) = self.scanner.type_name() {
            return match (self.nested(Self::unary)?, is_pointer) {
                (Typed::Number(inner, _), false) => {
                    Ok(Typed::Number(Number::Cast(integer, inner.into()), integer))
                }
                (Typed::Number(..), true) => Err((at, NO_MEMORY.into())),
                (_, false) => Err((at, "only a number can be cast to a number".into())),
                (Typed::Text(bytes) | Typed::Array(bytes, _), true) => Ok(if integer == CHAR {
                    Typed::Text(bytes)
                } else {
                    Typed::Array(bytes, integer)
                }),
            };
        }
        let all_ones = || Typed::Number(Number::Constant(u64::MAX), LONG);
        let signs = ["-", "+", "!", "~", "*", "&"];
        match signs.into_iter().find(|sign| self.scanner.eat(sign)) {
            Some("-") => Binary::Subtract.join(constant(0), self.nested(Self::unary)?, at),
            Some("+") => Binary::Add.join(constant(0), self.nested(Self::unary)?, at),
            Some("!") => Binary::Equal.join(constant(0), self.nested(Self::unary)?, at),
            Some("~") => Binary::BitXor.join(all_ones(), self.nested(Self::unary)?, at),
            Some("*") => first(self.nested(Self::unary)?, at),
            Some(_) => self.address(at),
            None => self.postfix(),
        }
    }

    fn address(&mut self, at: usize) -> Parsed<Typed> {
        let name = self.scanner.word();
        match self.schema.fields.iter().find(|field| field.name == name) {
            Some(field @ Field { ty: FieldType::Integer(integer), .. }) => {
                Ok(Typed::Array(raw(field, Extent::Fixed(integer.size.into()), at), *integer))
            }
            Some(_) => self.variable(name, at),
            None => Err((at, "only a field has an address".into())),
        }
    }

    fn postfix(&mut self) -> Parsed<Typed> {
        let (start, mut value) = (self.scanner.place(), self.primary()?);
        loop {
            let at = self.scanner.place();
            if self.scanner.eat(".function") {
                value = Typed::Text(Bytes::Name(Namer::Kernel, number(value, start)?.into()));
            } else if self.scanner.eat("[") {
                let index = self.nested(Self::choice)?;
                self.scanner.expect("]")?;
                check_index(&value, &index).map_err(|cause| (at, cause.words().into()))?;
                value = first(Binary::Add.join(value, index, at)?, at)?;
            } else {
                return Ok(value);
            }
        }
    }

    fn primary(&mut self) -> Parsed<Typed> {
        let (at, is_letter) = (self.scanner.place(), self.scanner.rest().starts_with('\''));
        if let Some(quoted) = self.scanner.quoted()? {
            return Ok(match quoted.as_bytes() {
                [letter] if is_letter => constant((*letter).into()),
                _ => text(&quoted),
            });
        }
        if self.scanner.eat("(") {
            let inner = self.nested(Self::choice)?;
            return self.scanner.expect(")").map(|()| inner);
        }
        match self.scanner.word() {
            "" => Err((at, "expected a value".into())),
            word if word.starts_with(|first: char| first.is_ascii_digit()) => match literal(word) {
                Some((bits, true)) => Ok(Typed::Number(Number::Constant(bits), UNSIGNED_LONG)),
                Some((bits, false)) => Ok(constant(bits)),
                None => Err((at, "expected a whole number of at most 64 bits".into())),
            },
            "sizeof" => self.size(),
            name if self.scanner.eat("(") => functions::call(name, self.arguments()?, at),
            name => self.variable(name, at),
        }
    }

    fn size(&mut self) -> Parsed<Typed> {
        if let Some((integer, is_pointer)) = self.scanner.type_name() {
            return Ok(constant(if is_pointer { 8 } else { integer.size.into() }));
        }
        Ok(match self.nested(Self::unary)? {
            Typed::Number(_, integer) => constant(integer.size.into()),
            Typed::Text(bytes) | Typed::Array(bytes, _) => {
                Typed::Number(Number::Length(bytes.into()), LONG)
            }
        })
    }

    fn arguments(&mut self) -> Parsed<Vec<(usize, Typed)>> {
        let mut all = Vec::new();
        while !self.scanner.eat(")") {
            if !all.is_empty() && !self.scanner.eat(",") {
                return Err((self.scanner.place(), "expected , or )".into()));
            }
            all.push((self.scanner.place(), self.nested(Self::choice)?));
        }
        Ok(all)
    }

    fn variable(&self, name: &str, at: usize) -> Parsed<Typed> {
        let name = name.trim_start_matches('$');
        let own = self.schema.fields.iter().find(|field| field.name == name);
        let read = |field: &Field, integer| {
            Typed::Number(Number::Field(field.offset, integer, at as Place), integer)
        };
        Ok(match (own.map(|field| (field, field.ty)), name) {
            (Some((field, FieldType::Integer(integer))), _) => read(field, integer),
            (Some((field, FieldType::Symbol(_))), _) => read(field, BYTE),
            (Some((field, FieldType::Text(extent))), _) => Typed::Text(raw(field, extent, at)),
            (Some((field, FieldType::Array(element, extent))), _) => {
                Typed::Array(raw(field, extent, at), element)
            }
            (None, "_pid") => Typed::Number(Number::Pid, INT),
            _ => match Operand::find(name, self.schema).map_err(|why| (at, why))? {
                Operand::Tid => Typed::Number(Number::Tid, INT),
                Operand::Cpu => Typed::Number(Number::Cpu, INT),
                _ => Typed::Text(Bytes::Comm),
            },
        })
    }
}

/// Finds now what would fail for every event.
fn check_index(array: &Typed, index: &Typed) -> Result<(), Cause> {
    let (field, element) = match array {
        Typed::Text(Bytes::Field(field, _)) => (field, CHAR),
        Typed::Array(Bytes::Field(field, _), element) => (field, *element),
        _ => return Ok(()),
    };
    match (field.ty, index) {
        (FieldType::Array(_, Extent::Fixed(size)), Typed::Number(Number::Constant(index), _))
            if *index >= (size / usize::from(element.size.max(1))) as u64 =>
        {
            Err(Cause::Index)
        }
        _ => Ok(()),
    }
}
