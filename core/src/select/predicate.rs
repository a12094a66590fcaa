//! The kernel's language of trace filters, for any event that has a schema.

use globset::{Candidate, GlobBuilder, GlobMatcher};

use crate::expression::Parsed;
use crate::operand::Operand;
use crate::{Cpu, Field, FieldType, FieldValue, Schema, Thread};

const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub(super) enum Predicate {
    Any(Vec<Self>),
    All(Vec<Self>),
    Not(Box<Self>),
    Number(Operand, &'static str, i128),
    Text(Operand, String, Option<GlobMatcher>),
}

impl Predicate {
    pub(super) fn parse(text: &str, schema: &Schema) -> Parsed<Self> {
        let mut parser = Parser { text, at: 0, schema };
        let predicate = parser.any(0)?;
        if parser.rest().is_empty() { Ok(predicate) } else { parser.expected("&& or ||") }
    }

    pub(super) fn holds(&self, bytes: &[u8], thread: &Thread, cpu: Cpu) -> bool {
        match self {
            Self::Any(parts) => parts.iter().any(|part| part.holds(bytes, thread, cpu)),
            Self::All(parts) => parts.iter().all(|part| part.holds(bytes, thread, cpu)),
            Self::Not(part) => !part.holds(bytes, thread, cpu),
            Self::Number(operand, operator, right) => {
                match (operand.read(bytes, thread, cpu), *operator) {
                    (Some(FieldValue::Number(left)), "&") => left & right != 0,
                    (Some(FieldValue::Number(left)), _) => match left.cmp(right) {
                        std::cmp::Ordering::Less => matches!(*operator, "<" | "<=" | "!="),
                        std::cmp::Ordering::Equal => matches!(*operator, "<=" | "==" | ">="),
                        std::cmp::Ordering::Greater => matches!(*operator, ">" | ">=" | "!="),
                    },
                    _ => false,
                }
            }
            Self::Text(operand, right, glob) => match (operand.read(bytes, thread, cpu), glob) {
                (Some(FieldValue::Text(left)), Some(glob)) => {
                    glob.is_match_candidate(&Candidate::from_bytes(left))
                }
                (Some(FieldValue::Text(left)), None) => left == right.as_bytes(),
                _ => false,
            },
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    schema: &'a Schema,
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn word(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let word = self.rest().split(|c| !belongs(c)).next().unwrap_or_default();
        self.at += word.len();
        word
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        Err((self.at, format!("expected {what}")))
    }

    fn any(&mut self, depth: usize) -> Parsed<Predicate> {
        let all =
            |parser: &mut Self| parser.list("&&", |parser| parser.term(depth), Predicate::All);
        self.list("||", all, Predicate::Any)
    }

    fn list(
        &mut self,
        separator: &str,
        part: impl Fn(&mut Self) -> Parsed<Predicate>,
        join: fn(Vec<Predicate>) -> Predicate,
    ) -> Parsed<Predicate> {
        let mut parts = vec![part(self)?];
        while self.eat(separator) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.swap_remove(0) } else { join(parts) })
    }

    fn term(&mut self, depth: usize) -> Parsed<Predicate> {
        if depth > MAX_DEPTH {
            return Err((self.at, format!("a filter can nest at most {MAX_DEPTH} deep")));
        }
        if self.eat("!") {
            return Ok(Predicate::Not(Box::new(self.term(depth + 1)?)));
        }
        if !self.eat("(") {
            return self.comparison();
        }
        let inner = self.any(depth + 1)?;
        if self.eat(")") { Ok(inner) } else { self.expected(")") }
    }

    fn comparison(&mut self) -> Parsed<Predicate> {
        let name = self.word(|c| c.is_ascii_alphanumeric() || c == '_');
        let operand =
            Operand::find(name, self.schema).map_err(|why| (self.at - name.len(), why))?;
        let operators: &[&str] = if operand.is_text() {
            &["==", "!=", "~"]
        } else {
            &["==", "!=", "<=", ">=", "<", ">", "&"]
        };
        let is_missing = self.rest().starts_with("&&");
        let Some(operator) = operators.iter().find(|operator| !is_missing && self.eat(operator))
        else {
            return self.expected(&format!("one of {}", operators.join(" ")));
        };
        let (rest, start) = (self.rest(), self.at);
        let value = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let Some((value, _)) = rest[1..].split_once(quote) else {
                    return self.expected("this quote to be closed");
                };
                self.at += value.len() + 2;
                value
            }
            _ => Some(self.word(|c| !c.is_whitespace() && !"()&|".contains(c)))
                .filter(|word| !word.is_empty())
                .map_or_else(|| self.expected("a value"), Ok)?,
        };
        if !operand.is_text() {
            let number = number_for(&operand, value).map_err(|why| (start, why))?;
            return Ok(Predicate::Number(operand, operator, number));
        }
        let is_named_text =
            |field: &Field| field.name == value && matches!(field.ty, FieldType::Text(_));
        if !rest.starts_with(['"', '\'']) && self.schema.fields.iter().any(is_named_text) {
            return Err((start, "only an expression compares two fields".into()));
        }
        let glob = (*operator == "~")
            .then(|| GlobBuilder::new(value).backslash_escape(true).build())
            .transpose();
        let glob =
            glob.map_err(|error| (start, error.to_string()))?.map(|glob| glob.compile_matcher());
        let test = Predicate::Text(operand, value.into(), glob);
        Ok(if *operator == "!=" { Predicate::Not(Box::new(test)) } else { test })
    }
}

/// Reads a number as C writes it, or the name of one of the operand's values.
fn number_for(operand: &Operand, text: &str) -> Result<i128, String> {
    let field = if let Operand::Field(field) = operand { Some(field) } else { None };
    let digits = text.trim_start_matches('-');
    let size = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let number =
        size.ok().map(|size| i128::from(size) * if text.starts_with('-') { -1 } else { 1 });
    let number = number.or_else(|| field?.value_named(text)).ok_or_else(|| {
        match field.map(|field| field.ty) {
            Some(ty @ FieldType::Symbol(_)) => format!("expected one of {ty}"),
            _ => "expected a number".into(),
        }
    })?;
    match field.map(|field| field.ty) {
        Some(ty @ FieldType::Integer(integer)) => {
            let bits = 8 * u32::from(integer.size);
            let fits = (-(1 << (bits - 1))..1 << bits).contains(&number);
            fits.then(|| integer.fit(number))
                .ok_or_else(|| format!("{text} does not fit in a field of type {ty}"))
        }
        _ => Ok(number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Comm, Extent, Pid, Tid};

    fn parse(text: &str) -> Parsed<Predicate> {
        let fields = [
            ("ret", 0, FieldType::I64),
            ("state", 8, FieldType::Symbol(&["R", "S"])),
            ("tiny", 9, FieldType::U8),
            ("path", 10, FieldType::Text(Extent::Rest)),
        ];
        Predicate::parse(text, &Schema::new("a:b", &fields))
    }

    #[test]
    fn holds_as_in_the_kernel() {
        let event = [&(-2i64).to_ne_bytes()[..], &[1, 255], b"/etc/passwd\0junk"].concat();
        let thread = Thread { tid: Tid(7), pid: Pid(7), comm: Comm::new(b"cat") };
        for (text, expected) in [
            ("ret<0", true),
            ("ret >= -2 && ret <= -2 && ret != 0", true),
            ("ret>0 || tiny & 0x80 && cpu==3", true),
            ("(ret>0 || tiny & 0x80) && cpu==010", false),
            ("!(state==S) || state == 'R'", false),
            ("tiny == -1 && common_pid==7 && comm==cat", true),
            ("path ~ \"/etc/*d\" && path != '/etc'", true),
            ("path == \"/etc/*\"", false),
        ] {
            assert_eq!(parse(text).unwrap().holds(&event, &thread, Cpu(3)), expected, "{text}");
        }
    }

    #[test]
    fn a_mistake_has_a_place_and_a_reason() {
        let deep = "(".repeat(100_000);
        for (text, at, words) in [
            ("ret==1 && nope==2", 10, "it has ret, state, tiny, path, common_pid, cpu, comm, _pid"),
            ("ret=1", 3, "one of == !="),
            ("ret && tiny==1", 4, "one of == !="),
            ("path<3", 4, "one of == != ~"),
            ("tiny<300", 5, "does not fit"),
            ("state==Q", 7, "one of R|S"),
            ("(ret==1", 7, "expected )"),
            ("ret==1 tiny==2", 7, "&& or ||"),
            ("path=='é", 6, "quote"),
            ("ret==", 5, "a value"),
            (&deep, 33, "at most 32"),
        ] {
            let (place, why) = parse(text).unwrap_err();
            assert!(place == at && why.contains(words), "{place}: {why}");
        }
    }
}
