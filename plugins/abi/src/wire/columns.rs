//! Rows that declare their columns.

use std::collections::HashSet;
use std::ffi::c_char;
use std::ptr::null;
use std::sync::{LazyLock, Mutex, PoisonError};

use prof_core::report::{Column, ColumnType, Form, Format, Row, RowType};
use prof_core::{Error, Nanos};

use super::reports::{lend_value, read_value};
use super::{Lender, Wire, bytes, plain, read_optional, slice, unknown};
use crate::raw::*;

/// Declarations are kept until prof ends, so their number is limited.
const MAX_KEPT: usize = 16_384;
/// These two also stop a record that has itself as a member.
const MAX_NESTING: usize = 8;
const MAX_COLUMNS: usize = 1_024;

const TYPES: [(u32, ColumnType); 18] = [
    (PROF_COLUMN_LABEL, ColumnType::Label),
    (PROF_COLUMN_ID, ColumnType::Id),
    (PROF_COLUMN_PID, ColumnType::Pid),
    (PROF_COLUMN_COMM, ColumnType::Comm),
    (PROF_COLUMN_STATE, ColumnType::State),
    (PROF_COLUMN_COUNT, ColumnType::Count),
    (PROF_COLUMN_SIZE, ColumnType::Size),
    (PROF_COLUMN_PERCENT, ColumnType::Percent),
    (PROF_COLUMN_FLAG, ColumnType::Flag),
    (PROF_COLUMN_DURATION, ColumnType::Duration),
    (PROF_COLUMN_AGE, ColumnType::Age),
    (PROF_COLUMN_TIME, ColumnType::Time),
    (PROF_COLUMN_BREAKDOWN, ColumnType::Breakdown),
    (PROF_COLUMN_DISTRIBUTION, ColumnType::Distribution),
    (PROF_COLUMN_STACK, ColumnType::Stack),
    (PROF_COLUMN_WAKER, ColumnType::Waker),
    (PROF_COLUMN_RECORD, ColumnType::Record),
    (PROF_COLUMN_LITERAL, ColumnType::Literal),
];

const FORMS: [(u32, Form); 3] = [
    (PROF_FORM_TABLE, Form::Table),
    (PROF_FORM_SENTENCE, Form::Sentence),
    (PROF_FORM_DATA, Form::Data),
];

fn formats(words: &str) -> [(u32, Format<'_>); 8] {
    [
        (PROF_FORMAT_DEFAULT, Format::Default),
        (PROF_FORMAT_NUMBER, Format::Number),
        (PROF_FORMAT_ROUNDED, Format::Rounded),
        (PROF_FORMAT_ALIGNED, Format::Aligned),
        (PROF_FORMAT_ASIDE, Format::Aside),
        (PROF_FORMAT_PATH, Format::Path),
        (PROF_FORMAT_SHARE, Format::Share(words)),
        (PROF_FORMAT_WORDS, Format::Words(words)),
    ]
}

/// A value that the table lacks gets a number that the other side refuses.
fn number_of<T: PartialEq>(table: &[(u32, T)], value: T) -> u32 {
    table.iter().find(|(_, known)| *known == value).map_or(u32::MAX, |(number, _)| *number)
}

fn value_of<T: Copy>(table: &[(u32, T)], number: u32, what: &str) -> Result<T, Error> {
    let found = table.iter().find(|(known, _)| *known == number);
    found.map(|(_, value)| *value).ok_or_else(|| unknown(what, number))
}

fn lend_columns(columns: &[Column], lender: &mut Lender) -> (*const prof_column, u64) {
    let lend = |column: &Column| {
        let words = match column.format {
            Format::Share(words) | Format::Words(words) => Some(words),
            _ => None,
        };
        let (members, member_count) = match column.ty {
            ColumnType::Record => lend_columns(column.members, lender),
            // Only this sort of distribution has members on the wire.
            _ if column.members == Column::numbers().members => {
                lend_columns(column.members, lender)
            }
            _ => (null(), 0),
        };
        prof_column {
            field: lender.text(column.field),
            column_type: number_of(&TYPES, column.ty),
            title: lender.optional_text(column.title),
            format: number_of(&formats(words.unwrap_or_default()), column.format),
            words: lender.optional_text(words),
            members,
            member_count,
            is_optional: column.is_optional.into(),
            width: column.width,
        }
    };
    let columns = columns.iter().map(lend).collect();
    lender.array(columns)
}

/// One copy of each part of the declarations that plugins have made.
#[derive(Default)]
struct Kept {
    texts: HashSet<&'static str>,
    lists: HashSet<&'static [Column<'static>]>,
    /// The addresses of the row types.
    row_types: HashSet<usize>,
}

impl Kept {
    fn check_room(&self) -> Result<(), Error> {
        if self.texts.len() + self.lists.len() + self.row_types.len() >= MAX_KEPT {
            return Err(Error::new("plugins have declared too many different columns"));
        }
        Ok(())
    }

    /// # Safety
    /// As for [`bytes`].
    unsafe fn text(&mut self, raw: *const c_char) -> Result<Option<&'static str>, Error> {
        // SAFETY: the caller's promise.
        let Some(text) = (unsafe { bytes(raw) }) else { return Ok(None) };
        let text = text.to_string_lossy();
        if let Some(known) = self.texts.get(&*text) {
            return Ok(Some(known));
        }
        self.check_room()?;
        let text = &*plain(text.into())?.leak();
        self.texts.insert(text);
        Ok(Some(text))
    }

    /// `room` is how many more columns the row may have.
    ///
    /// # Safety
    /// As for [`Wire::read`].
    unsafe fn columns(
        &mut self,
        raw: &[prof_column],
        nesting: usize,
        room: &mut usize,
    ) -> Result<&'static [Column<'static>], Error> {
        *room = room.checked_sub(raw.len()).filter(|_| nesting <= MAX_NESTING).ok_or_else(|| {
            Error::new(format!(
                "a row can have at most {MAX_COLUMNS} columns, nested at most {MAX_NESTING} deep"
            ))
        })?;
        let mut columns = Vec::with_capacity(raw.len());
        for raw in raw {
            // SAFETY: the caller's promise covers every pointer in a column.
            let mut column = unsafe {
                let field = self.text(raw.field)?.unwrap_or_default();
                let mut column = match value_of(&TYPES, raw.column_type, "type of column")? {
                    ColumnType::Distribution
                        if raw.member_count == Column::numbers().members.len() as u64 =>
                    {
                        Column::numbers()
                    }
                    ColumnType::Distribution => Column::distribution(),
                    ColumnType::Stack => Column::stack(field),
                    ColumnType::Waker => Column::waker(field),
                    ColumnType::Record => {
                        let members = slice(raw.members, raw.member_count)?;
                        Column::record(field, self.columns(members, nesting + 1, room)?)
                    }
                    simple => Column::new(field, simple),
                };
                let words = self.text(raw.words)?.unwrap_or_default();
                column.format = value_of(&formats(words), raw.format, "format")?;
                column.title = self.text(raw.title)?;
                column
            };
            (column.is_optional, column.width) = (raw.is_optional != 0, raw.width);
            columns.push(column);
        }
        if let Some(known) = self.lists.get(&*columns) {
            return Ok(known);
        }
        self.check_room()?;
        let columns = &*columns.leak();
        self.lists.insert(columns);
        Ok(columns)
    }
}

impl Wire for &'static RowType {
    type Raw = prof_row_type;

    fn lend(&self, lender: &mut Lender) -> prof_row_type {
        let (columns, column_count) = lend_columns(self.columns(), lender);
        prof_row_type {
            name: lender.text(self.name()),
            columns,
            column_count,
            form: number_of(&FORMS, self.form()),
            is_primary: self.is_primary().into(),
            indent: self.indent(),
        }
    }

    unsafe fn read(raw: &prof_row_type) -> Result<Self, Error> {
        static KEPT: LazyLock<Mutex<Kept>> = LazyLock::new(Mutex::default);
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the caller's promise.
        let (name, columns) = unsafe {
            let columns = slice(raw.columns, raw.column_count)?;
            (
                kept.text(raw.name)?.unwrap_or_default(),
                kept.columns(columns, 0, &mut { MAX_COLUMNS })?,
            )
        };
        if matches!(name, "" | "summary" | "lost") {
            return Err(Error::new(format!("a row's type cannot be {name:?}")));
        }
        let form = value_of(&FORMS, raw.form, "form of row")?;
        let model = RowType::new(name, form, &[]).indented_by(raw.indent);
        let model = if raw.is_primary != 0 { model.primary() } else { model };
        let row_type = model.with_columns(columns);
        let address = std::ptr::from_ref(row_type).addr();
        if !kept.row_types.contains(&address) {
            kept.check_room()?;
            kept.row_types.insert(address);
        }
        Ok(row_type)
    }
}

/// A row that has a [`RowType`].
pub struct TypedRow(pub Row);

impl TypedRow {
    /// Like [`Wire::lend`], for a borrowed row.
    pub fn lend_row(row: &Row, lender: &mut Lender) -> prof_typed_row {
        let values = row.fields().iter().map(|(name, value)| lend_value(name, value, lender));
        let values = values.collect();
        let (values, value_count) = lender.array(values);
        prof_typed_row {
            row_type: lender.optional(row.row_type().as_ref()),
            values,
            value_count,
            time: row.time().unwrap_or_default().0,
            has_time: row.time().is_some().into(),
            depth: row.depth() as u8,
            json_only: (!row.in_text()).into(),
            text_only: (!row.in_json()).into(),
        }
    }
}

impl Wire for TypedRow {
    type Raw = prof_typed_row;

    fn lend(&self, lender: &mut Lender) -> prof_typed_row {
        Self::lend_row(&self.0, lender)
    }

    unsafe fn read(raw: &prof_typed_row) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        let (row_type, fields) = unsafe {
            let values = slice(raw.values, raw.value_count)?.iter().map(|raw| read_value(raw));
            (read_optional(raw.row_type)?, values.collect::<Result<_, _>>()?)
        };
        let row_type = row_type.ok_or_else(|| Error::new("a row's type is NULL"))?;
        let row = Row::from_typed_fields(row_type, fields)?
            .at_depth(raw.depth.into())
            .shown_in_text(raw.json_only == 0)
            .shown_in_json(raw.text_only == 0);
        Ok(Self(if raw.has_time != 0 { row.at(Nanos(raw.time)) } else { row }))
    }
}
