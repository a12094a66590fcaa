//! One kind of event as one item of `-e` chose it, with its filter and attributes compiled.

use std::sync::Arc;

use super::predicate::Predicate;
use super::syntax::{Item, Part};
use super::{Attribute, Operand, Scalar, kernel};
use crate::expression::{Expression, Parsed, Subject, Wanted, mistake};
use crate::report::EventType;
use crate::stack::{Frame, Frames, Stack};
use crate::{Batch, Context, CpuSet, Error, Event, Field, FieldType, FieldValue, Kind, Schema};

/// One kind of event as one item of a list chose it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Selector {
    /// The event's kind.
    pub kind: Kind,
    /// Its alias or name, and its fields.
    pub event_type: Arc<EventType>,
    /// Which `-e` it came from.
    pub list: usize,
    /// Which of the device's sources emits it, if not the kernel.
    pub source: Option<usize>,
    /// What `key=` or the default named.
    pub key: Option<Operand>,
    /// Whether it is only there to be shown.
    pub untraced: bool,
    /// Whether it has the events of threads in scope only.
    #[doc(hidden)]
    pub is_scoped: bool,
    pub(super) with_stack: bool,
    test: Option<(Test, String)>,
    cpus: Option<CpuSet>,
    expressions: Vec<(Attribute, Expression)>,
    max_stack: Option<usize>,
    /// Which of the selection's allowances it draws on.
    pub(super) item: usize,
}

#[derive(Clone, Debug)]
enum Test {
    /// The kernel may be able to apply this.
    Predicate(Predicate),
    Expression(Expression),
}

impl Test {
    /// What is in neither language is judged by the one that reads more of it.
    fn parse(text: &str, schema: &Schema) -> Parsed<Self> {
        Predicate::parse(text, schema).map(Self::Predicate).or_else(|first| {
            let expression = Expression::parse(text, schema, Wanted::Number);
            let is_clearer = |second: &(usize, String)| {
                second.0 > first.0
                    || second.0 == first.0 && first.1.starts_with("expected one of ==")
                    || first.1.contains("has no field") && !second.1.contains("has no field")
            };
            expression
                .map(Self::Expression)
                .map_err(|second| if is_clearer(&second) { second } else { first.clone() })
        })
    }
}

impl Selector {
    /// `usable` are the attributes that the device takes as expressions.
    pub(super) fn new(
        (item, text): (&Item, &str),
        (kind, schema): (Kind, Schema),
        default_key: Option<&str>,
        usable: &[Attribute],
    ) -> Result<Self, Error> {
        let attributes = &item.attributes;
        let within = |part: &Part, (at, why)| mistake(text, part.at + at, why);
        let parse = |filter: &Part| {
            let test = Test::parse(&filter.text, &schema).map_err(|error| within(filter, error))?;
            Ok::<_, Error>((test, filter.text.clone()))
        };
        let test = attributes.filter.as_ref().map(parse).transpose()?;

        let compile_key = |source: &str| {
            let plain = Operand::find(source.trim(), &schema);
            if !usable.contains(&Attribute::Key) {
                plain.clone().map_err(|why| (0, why))?;
            }
            Ok((plain.ok(), Expression::parse(source, &schema, Wanted::Scalar)?))
        };
        let own_key = attributes.expressions.iter().find(|(name, _)| *name == Attribute::Key);
        let key = match (own_key, default_key) {
            (Some((_, key)), _) => {
                Some(compile_key(&key.text).map_err(|error| within(key, error))?)
            }
            (None, Some(key)) if attributes.untraced => compile_key(key).ok(),
            (None, Some(key)) => {
                Some(compile_key(key).map_err(|(at, why)| mistake(key, at, format!("-k: {why}")))?)
            }
            (None, None) => None,
        };
        let (key, key_expression) = key.unzip();
        let key_schema = key_expression.as_ref().map(Expression::as_key);
        let key_schema =
            key_schema.unwrap_or_else(|| Schema::new("printkey", &[("key", 0, FieldType::I64)]));
        let mut expressions = Vec::from_iter(key_expression.map(|key| (Attribute::Key, key)));
        for (attribute, part) in
            attributes.expressions.iter().filter(|(name, _)| *name != Attribute::Key)
        {
            if !usable.contains(attribute) {
                let (name, users) = (attribute.name(), attribute.users());
                return Err(mistake(
                    text,
                    part.at,
                    format!("this profiler has no use for {name}=, which is for {users}"),
                ));
            }
            let schema = if *attribute == Attribute::PrintKey { &key_schema } else { &schema };
            let expression = Expression::parse(&part.text, schema, attribute.wanted());
            expressions.push((*attribute, expression.map_err(|error| within(part, error))?));
        }
        let label = attributes.alias.clone().unwrap_or_else(|| schema.name.clone());
        Ok(Self {
            kind,
            event_type: Arc::new(EventType { label, schema }),
            list: 0,
            source: None,
            key: key.flatten(),
            untraced: attributes.untraced,
            is_scoped: true,
            with_stack: attributes.stack,
            test,
            cpus: attributes.cpus.clone(),
            expressions,
            max_stack: attributes.max_stack,
            item: 0,
        })
    }

    pub(super) fn kernel_filter(&self) -> Option<String> {
        let (Test::Predicate(predicate), _) = self.test.as_ref()? else { return None };
        kernel::filter(predicate, &self.event_type.schema)
    }

    #[inline]
    pub(super) fn passes(&self, batch: Batch, event: &Event, context: &Context) -> bool {
        let holds = |(test, _): &(Test, String)| {
            let (bytes, thread, cpu) =
                (batch.bytes(event), &context.thread(event.thread), event.cpu);
            match test {
                Test::Predicate(predicate) => predicate.holds(bytes, thread, cpu),
                Test::Expression(expression) => expression
                    .number(&Subject { bytes, thread, cpu, context })
                    .is_some_and(|value| value != 0),
            }
        };
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(event.cpu))
            && self.test.as_ref().is_none_or(holds)
    }

    /// Whether it has a filter.
    pub fn is_filtered(&self) -> bool {
        self.test.is_some() || self.cpus.is_some()
    }

    /// That filter, as it was typed.
    #[doc(hidden)]
    pub fn filter_text(&self) -> Option<&str> {
        self.test.as_ref().map(|(_, text)| &**text)
    }

    /// Its alias, if it has one.
    #[doc(hidden)]
    pub fn alias(&self) -> Option<&str> {
        Some(&*self.event_type.label).filter(|label| *label != self.event_type.schema.name)
    }

    /// Whether its events have stacks.
    #[doc(hidden)]
    pub fn has_stack(&self) -> bool {
        let has_field =
            || self.event_type.schema.fields.iter().any(|field| field.ty == FieldType::Stack);
        self.with_stack && (self.source.is_none() || has_field())
    }

    /// What `max-stack=` gave.
    #[doc(hidden)]
    pub fn max_stack(&self) -> Option<usize> {
        self.max_stack
    }

    /// Its attributes that are expressions: the key, and then the others in the order typed.
    #[doc(hidden)]
    pub fn expressions(&self) -> &[(Attribute, Expression)] {
        &self.expressions
    }

    /// One of those.
    #[doc(hidden)]
    #[inline]
    pub fn expression(&self, attribute: Attribute) -> Option<&Expression> {
        self.expressions.iter().find(|(own, _)| *own == attribute).map(|(_, expression)| expression)
    }

    /// The value of its key for an event, or else the event's CPU.
    #[doc(hidden)]
    #[inline]
    pub fn key_of(&self, subject: &Subject) -> Option<Scalar> {
        match (&self.key, self.expression(Attribute::Key)) {
            (None, Some(expression)) => expression.scalar(subject),
            (key, _) => key.as_ref().unwrap_or(&Operand::Cpu).value(
                subject.bytes,
                subject.thread,
                subject.cpu,
            ),
        }
    }

    /// The stack to show with one of its events: the event's own, or else the first among its fields.
    pub fn stack(&self, batch: Batch, event: &Event, context: &Context) -> Option<Stack> {
        let in_field = |field: &Field| match field.read(batch.bytes(event))? {
            FieldValue::Stack(id) => Some(id),
            _ => None,
        };
        let fields = self.event_type.schema.fields.iter();
        let from_fields = || {
            context.stack(fields.filter(|field| field.ty == FieldType::Stack).find_map(in_field)?)
        };
        self.with_stack.then(|| context.stack(event.stack).or_else(from_fields)).flatten()
    }

    /// Names a stack of its event, cut to `max-stack=`.
    pub fn frames(&self, stack: &Stack, context: &mut Context) -> Frames {
        let frames = context.frames(stack);
        match self.max_stack.filter(|depth| *depth < frames.len()) {
            Some(depth) => {
                frames[..depth].iter().cloned().chain([Frame::marker(Frame::TRUNCATED)]).collect()
            }
            None => frames,
        }
    }
}
