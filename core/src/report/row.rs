//! One row of a report.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};

use super::adapter;
use super::column::{Column, ColumnType};
use super::layout::Layout;
use super::row_type::{Form, RowType};
use crate::{Buckets, Error, Nanos};

/// Named values, and their declaration.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    declaration: Declaration,
    fields: Map<String, Value>,
    time: Option<Nanos>,
    depth: u8,
    in_text: bool,
    in_json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Declaration {
    Type(&'static RowType),
    Layout(&'static Layout),
}

/// What a row says of its distribution, beyond the figures that text and JSON show.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RowDistribution {
    /// The sum of the durations, in nanoseconds.
    pub total: f64,
    /// The count for each of [`Buckets::BOUNDS`], and then of the rest. Zeros at the end may be
    /// left out. A plugin need not give any.
    pub buckets: Option<Vec<u64>>,
    /// The counts [by power of two](Buckets::LOG2_FIELD). A plugin need not give these either.
    pub log2_buckets: Option<Vec<u64>>,
    /// Whether it is of [numbers](Column::numbers) that are not durations.
    #[doc(hidden)]
    pub is_of_numbers: bool,
}

impl Row {
    /// The fields of a struct, as a row of this type.
    pub fn of(row_type: &'static RowType, fields: &impl Serialize) -> Result<Self, Error> {
        Self::from_typed_fields(row_type, named_fields(row_type.name(), fields)?)
    }

    /// The fields of a struct, to be shown as `layout` says.
    pub fn new(layout: &'static Layout, fields: &impl Serialize) -> Result<Self, Error> {
        Self::from_fields(layout, named_fields(layout.json_type, fields)?)
    }

    /// Like [`of`](Self::of), from fields that are JSON already.
    #[doc(hidden)]
    pub fn from_typed_fields(
        row_type: &'static RowType,
        fields: Map<String, Value>,
    ) -> Result<Self, Error> {
        Self::declared_by(Declaration::Type(row_type), fields)
    }

    /// Like [`new`](Self::new), from fields that are JSON already.
    #[doc(hidden)]
    pub fn from_fields(
        layout: &'static Layout,
        mut fields: Map<String, Value>,
    ) -> Result<Self, Error> {
        fields.values_mut().for_each(adapter::remove_log2_buckets);
        Self::declared_by(Declaration::Layout(layout), fields)
    }

    fn declared_by(declaration: Declaration, fields: Map<String, Value>) -> Result<Self, Error> {
        if fields.contains_key("type") {
            return Err(Error::new("a row cannot have a field called `type`"));
        }
        let in_text = !matches!(declaration, Declaration::Type(own) if own.form() == Form::Data);
        Ok(Self { declaration, fields, time: None, depth: 0, in_text, in_json: true })
    }

    /// Makes it a row about one instant. Its line of text starts with that time.
    #[must_use]
    pub fn at(self, time: Nanos) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Makes it a node of a tree. Its parent is the nearest earlier row of a smaller depth, and a
    /// root has depth 0. Text indents it. Depths above 255 count as 255.
    #[must_use]
    pub fn at_depth(self, depth: usize) -> Self {
        Self { depth: depth.try_into().unwrap_or(u8::MAX), ..self }
    }

    /// Says whether the text has it.
    #[must_use]
    pub fn shown_in_text(self, in_text: bool) -> Self {
        Self { in_text: in_text && self.form() != Form::Data, ..self }
    }

    /// Says whether JSON has it.
    #[must_use]
    pub fn shown_in_json(self, in_json: bool) -> Self {
        Self { in_json, ..self }
    }

    /// Its type, unless it was made from a layout.
    pub fn row_type(&self) -> Option<&'static RowType> {
        match self.declaration {
            Declaration::Type(row_type) => Some(row_type),
            Declaration::Layout(_) => None,
        }
    }

    /// How to show it. For a row that has a type, this is the nearest that a layout can say.
    pub fn layout(&self) -> &'static Layout {
        match self.declaration {
            Declaration::Type(row_type) => {
                row_type.layout.get_or_init(|| adapter::layout(row_type))
            }
            Declaration::Layout(layout) => layout,
        }
    }

    /// Its `type` in JSON.
    pub fn name(&self) -> &'static str {
        match self.declaration {
            Declaration::Type(row_type) => row_type.name(),
            Declaration::Layout(layout) => layout.json_type,
        }
    }

    /// How text shows it.
    pub fn form(&self) -> Form {
        match self.declaration {
            Declaration::Type(row_type) => row_type.form(),
            Declaration::Layout(layout) => adapter::form(layout),
        }
    }

    /// Whether it is part of the profiler's [main result](RowType::primary).
    pub fn is_primary(&self) -> bool {
        match self.declaration {
            Declaration::Type(row_type) => row_type.is_primary(),
            Declaration::Layout(layout) => adapter::is_primary(layout),
        }
    }

    /// The columns of its fields. A column with no field of its own is followed by its members.
    pub fn columns(&self) -> Vec<Column<'_>> {
        match self.declaration {
            Declaration::Type(row_type) => {
                let mut all = Vec::new();
                Column::flatten(row_type.columns(), &mut all);
                all
            }
            Declaration::Layout(layout) => adapter::columns(layout, &self.fields),
        }
    }

    /// The columns that text shows, in order.
    pub fn text_columns(&self) -> Cow<'static, [Column<'static>]> {
        match self.declaration {
            Declaration::Type(row_type) => row_type.text_columns().into(),
            Declaration::Layout(layout) => adapter::text_columns(layout).into(),
        }
    }

    /// Its values.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.fields
    }

    /// Those that JSON has: all but the buckets of its distribution.
    pub fn json_fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        let has_buckets = self.row_type().is_none() || self.has_distribution();
        self.fields.iter().filter(move |(name, _)| {
            !(has_buckets && *name == Buckets::FIELD || *name == Buckets::LOG2_FIELD)
        })
    }

    fn has_distribution(&self) -> bool {
        match self.declaration {
            Declaration::Type(row_type) => {
                row_type.columns().iter().any(|column| column.ty == ColumnType::Distribution)
            }
            Declaration::Layout(layout) => adapter::has_distribution(layout, &self.fields),
        }
    }

    /// Its distribution, if it declares one.
    pub fn distribution(&self) -> Option<RowDistribution> {
        let counts = |field| {
            let counts = self.fields.get(field)?.as_array()?.iter();
            Some(counts.map(|count| count.as_u64().unwrap_or(0)).collect())
        };
        let has_numbers = |own: &RowType| {
            own.columns().iter().any(|one| one.members == Column::numbers().members)
        };
        let is_of_numbers = self.row_type().is_some_and(has_numbers);
        self.has_distribution().then(|| RowDistribution {
            is_of_numbers,
            total: self
                .fields
                .get(if is_of_numbers { "total" } else { "total_ns" })
                .and_then(Value::as_f64)
                .unwrap_or(0.0),
            buckets: counts(Buckets::FIELD),
            log2_buckets: counts(Buckets::LOG2_FIELD),
        })
    }

    /// The fields, at any depth, that no column declares. JSON has them as they are, and the other
    /// outputs ignore them. A profiler's tests can check that there are none.
    pub fn undeclared_fields(&self) -> Vec<&str> {
        let mut found = Vec::new();
        find_undeclared(&self.columns(), self.json_fields(), &mut found);
        found
    }

    /// The instant that it is about.
    pub fn time(&self) -> Option<Nanos> {
        self.time
    }

    /// Its depth in a tree.
    pub fn depth(&self) -> usize {
        self.depth.into()
    }

    /// By how many columns text indents it.
    pub fn indent(&self) -> usize {
        self.depth() * self.row_type().map_or(2, |row_type| row_type.indent().into())
    }

    /// Whether the text has it.
    pub fn in_text(&self) -> bool {
        self.in_text
    }

    /// Whether JSON has it.
    pub fn in_json(&self) -> bool {
        self.in_json
    }
}

fn named_fields(name: &str, fields: &impl Serialize) -> Result<Map<String, Value>, Error> {
    match serde_json::to_value(fields) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(Error::new(format!("a `{name}` row has no named fields"))),
        Err(error) => Err(Error::new(error.to_string())),
    }
}

fn find_undeclared<'a>(
    columns: &[Column<'a>],
    fields: impl Iterator<Item = (&'a String, &'a Value)>,
    found: &mut Vec<&'a str>,
) {
    for (name, value) in fields {
        let Some(column) = columns.iter().find(|column| column.field == name) else {
            found.push(name);
            continue;
        };
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for object in values.iter().filter_map(Value::as_object) {
            if column.ty != ColumnType::Breakdown {
                find_undeclared(&column.members_of(object), object.iter(), found);
            }
        }
    }
}
