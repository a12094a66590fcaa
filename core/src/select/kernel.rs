//! Writes a filter for the kernel, where the kernel means the same by it.
//!
//! What the kernel drops is gone for good, so any doubt leaves the filter to the engine.

use super::Operand;
use super::predicate::Predicate;
use crate::{Extent, Field, FieldType, Schema};

pub(super) fn filter(predicate: &Predicate, schema: &Schema) -> Option<String> {
    let mut writer = Writer { schema, has_comm: false };
    let text = writer.write(predicate, false)?;
    // The kernel names the idle task after its CPU, and we do not.
    Some(if writer.has_comm { format!("({text}||common_pid==0)") } else { text })
}

/// The operator and value that match `text`, which may end in `*` if it is a glob.
pub fn text_test(text: &str, is_glob: bool) -> Option<String> {
    let prefix = text.strip_suffix('*').filter(|_| is_glob);
    let literal = prefix.unwrap_or(text);
    // The kernel has no escapes, and its globs are not ours.
    if literal.is_empty() || literal.contains(['"', '*', '?', '[', '{', '}', '\\', '!']) {
        return None;
    }
    match prefix {
        None => Some(format!("==\"{text}\"")),
        // It takes a pattern that starts with a digit for an index, which matches no text.
        Some(prefix) if prefix.starts_with(|first: char| first.is_ascii_digit()) => None,
        Some(_) => Some(format!("~\"{text}\"")),
    }
}

struct Writer<'a> {
    schema: &'a Schema,
    has_comm: bool,
}

impl Writer<'_> {
    fn write(&mut self, predicate: &Predicate, is_negated: bool) -> Option<String> {
        let mut join = |parts: &[Predicate], operator| {
            let parts = parts.iter().map(|part| self.write(part, is_negated));
            Some(format!("({})", parts.collect::<Option<Vec<_>>>()?.join(operator)))
        };
        match predicate {
            Predicate::Any(parts) => join(parts, "||"),
            Predicate::All(parts) => join(parts, "&&"),
            Predicate::Not(part) => Some(format!("!({})", self.write(part, !is_negated)?)),
            Predicate::Number(operand, operator, number) => {
                let is_same = match operand {
                    Operand::Field(_) => true,
                    // The kernel cuts these two down to an `int`, and has no `&` for the CPU.
                    Operand::Tid => i32::try_from(*number).is_ok(),
                    Operand::Cpu => i32::try_from(*number).is_ok() && *operator != "&",
                    Operand::Comm => false,
                };
                is_same.then_some(format!("{}{operator}{number}", self.name(operand)?))
            }
            Predicate::Text(operand, text, glob) => {
                // It compares only as many bytes as the field has, so one with no NUL equals any
                // longer text that starts with it.
                let is_same = match operand {
                    Operand::Field(Field { ty: FieldType::Text(Extent::Fixed(size)), .. }) => {
                        text.len() <= *size
                    }
                    Operand::Field(_) => !is_negated,
                    _ => true,
                };
                let test = text_test(text, glob.is_some()).filter(|_| is_same)?;
                Some(format!("{}{test}", self.name(operand)?))
            }
        }
    }

    fn name<'a>(&mut self, operand: &'a Operand) -> Option<&'a str> {
        let common = match operand {
            Operand::Field(field) => return Some(&field.name),
            Operand::Tid => "common_pid",
            Operand::Cpu => "CPU",
            // During a rename, the two may not agree on which name the thread has.
            Operand::Comm if self.schema.name == "task:task_rename" => return None,
            Operand::Comm => "COMM",
        };
        self.has_comm |= *operand == Operand::Comm;
        // The kernel would take the event's own field of that name.
        self.schema.fields.iter().all(|field| field.name != common).then_some(common)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn for_kernel(text: &str) -> Option<String> {
        let fields = [
            ("ret", 0, FieldType::I64),
            ("state", 8, FieldType::Symbol(&["R", "S"])),
            ("name", 9, FieldType::Text(Extent::Fixed(4))),
            ("path", 13, FieldType::Text(Extent::Located)),
        ];
        let schema = Schema::new("a:b", &fields);
        filter(&Predicate::parse(text, &schema).unwrap(), &schema)
    }

    #[test]
    fn what_it_reads_the_same_way_is_written() {
        for (text, expected) in [
            ("state==S && (name~py* || name!=x)", r#"(state==1&&(name~"py*"||!(name=="x")))"#),
            ("path~7z && ret&-2 && cpu>=1", r#"(path=="7z"&&ret&-2&&CPU>=1)"#),
            ("comm!=swapper/0", r#"(!(COMM=="swapper/0")||common_pid==0)"#),
        ] {
            assert_eq!(for_kernel(text).as_deref(), Some(expected));
        }
    }

    #[test]
    fn the_rest_is_left_to_the_engine() {
        for text in [
            "ret<0 && path~'*.so'",
            "comm~7z*",
            "path~'!x'",
            "cpu&1",
            "cpu<4294967296",
            "common_pid<4294967295",
            "name!=longer",
            "!(ret<0 || path==x)",
        ] {
            assert_eq!(for_kernel(text), None, "{text}");
        }
    }
}
