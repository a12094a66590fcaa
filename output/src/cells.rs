//! One value of a row as text, as its column declares.

use std::cmp::Reverse;

use prof_core::Nanos;
use std::borrow::Cow;

use prof_core::report::{Column, ColumnType, Format, Row};
use prof_core::stack::Frame;
use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

use crate::escape::harmless;
use crate::stamps::Stamps;

/// For a column that a table aligns right: a width that most values fit, so that one interval's
/// table lines up with the next one's.
pub(crate) fn right_aligned_width(column: &Column) -> Option<usize> {
    use ColumnType::*;
    match (column.format, column.ty) {
        (Format::Default, Duration | Age) => Some(12),
        (Format::Number, _) | (Format::Default, Id | Pid | Count | Size | Percent) => Some(7),
        (Format::Rounded, Size) => Some(8),
        (Format::Share(_), _) => Some(5),
        _ => None,
    }
}

/// The column's value in this row, or `None` if text leaves it out.
pub(crate) fn render(stamps: &Stamps, row: &Row, column: &Column) -> Option<String> {
    let mut text = match (row.fields().get(column.field), column.format, column.ty) {
        (_, Format::Words(words), ColumnType::Literal) => words.into(),
        (value, Format::Share(part), _) => share(value.and_then(Value::as_object), part),
        (_, _, ColumnType::Stack) => match stack(row, column) {
            Some((names, _)) => {
                names.map(|name| harmless(&name).into_owned()).collect::<Vec<_>>().join(" ← ")
            }
            None => absent(column)?,
        },
        (Some(value), ..) => present(stamps, column, value),
        (None, ..) => absent(column)?,
    };
    if column.width > 0 {
        text += &" ".repeat(usize::from(column.width).saturating_sub(text.width()));
    }
    Some(text)
}

/// A stack column's names, innermost first, and how many of them are the kernel's.
pub(crate) fn stack<'a>(
    row: &'a Row,
    column: &Column,
) -> Option<(impl Iterator<Item = Cow<'a, str>> + use<'a>, usize)> {
    let holder = row.fields().get(column.field).and_then(Value::as_object).unwrap_or(row.fields());
    let names = holder.get("stack")?.as_array()?.iter().filter_map(Value::as_str);
    let names = names.enumerate().map(|(index, name)| {
        let frame = holder.get("frames").map_or(&Value::Null, |frames| &frames[index]);
        Frame::label(name, frame["file"].as_str(), frame["line"].as_u64().map(|line| line as u32))
    });
    Some((names, holder.get("kernel_frames").and_then(Value::as_u64).unwrap_or(0) as usize))
}

fn absent(column: &Column) -> Option<String> {
    let text = if column.format == Format::Aside { "" } else { "-" };
    (!column.is_optional).then(|| text.into())
}

fn present(stamps: &Stamps, column: &Column, value: &Value) -> String {
    use ColumnType::*;
    match (column.format, column.ty, value.as_u64()) {
        (Format::Words(words), ..) => if *value == true { words } else { "" }.into(),
        (Format::Aside, ..) => format!(" ({})", plain(value)),
        (Format::Path, ..) => {
            let (last, outer) =
                value.as_array().and_then(|names| names.split_last()).unwrap_or((value, &[]));
            "  ".repeat(outer.len()) + &plain(last)
        }
        (Format::Rounded, Duration | Age, Some(span)) => stamps.rounded(Nanos(span)),
        (Format::Aligned, Duration | Age, Some(span)) => {
            format!("{:>7}", stamps.rounded(Nanos(span)))
        }
        (Format::Rounded, Size, Some(bytes)) => rounded_size(bytes),
        (Format::Aligned, Size, Some(bytes)) => format!("{:>8}", rounded_size(bytes)),
        (_, Duration | Age, Some(span)) => stamps.span(Nanos(span)),
        (_, Time, Some(time)) => stamps.within_line(Nanos(time)),
        (_, Percent, _) => format!("{:.2}", value.as_f64().unwrap_or_default()),
        (_, Breakdown, _) => breakdown(stamps, value),
        (_, Waker, _) => waker(value),
        _ => plain(value),
    }
}

fn rounded_size(bytes: u64) -> String {
    let (mut number, mut unit) = (bytes as f64, "B");
    for larger in ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"] {
        if number >= 999.5 {
            (number, unit) = (number / 1024.0, larger);
        }
    }
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    format!("{number:.*} {unit}", if bytes < 1_000 { 0 } else { decimals })
}

/// One part's percentage, to a tenth. The tenths left over go to the largest remainders, so that
/// all of them add up to a hundred.
fn share(parts: Option<&Map<String, Value>>, wanted: &str) -> String {
    let times = parts
        .into_iter()
        .flatten()
        .map(|(name, time)| (name, u128::from(time.as_u64().unwrap_or(0))));
    let total = times.clone().map(|(_, time)| time).sum::<u128>().max(1);
    let mut parts: Vec<_> =
        times.map(|(name, time)| (1_000 * time % total, 1_000 * time / total, name)).collect();
    parts.sort_by_key(|(remainder, ..)| Reverse(*remainder));
    let spare = 1_000 - parts.iter().map(|(_, tenths, _)| tenths).sum::<u128>();
    let found = parts.iter().zip(0..).find(|((.., name), _)| *name == wanted);
    found.map_or("-".into(), |((_, tenths, _), rank)| {
        format!("{:.1}", (tenths + u128::from(rank < spare)) as f64 / 10.0)
    })
}

/// Any value, made safe for a terminal.
pub(crate) fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => harmless(text).into(),
        Value::Array(values) => {
            let parts: Vec<_> = values.iter().map(plain).collect();
            parts.join(if parts.iter().any(|part| part.contains(", ")) { "; " } else { ", " })
        }
        _ => harmless(&value.to_string()).into(),
    }
}

/// As in "40120.000 S, 30.000 RD, 10.000 R".
fn breakdown(stamps: &Stamps, parts: &Value) -> String {
    let mut parts: Vec<_> = parts
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, time)| Some((time.as_u64()?, name)))
        .collect();
    parts.sort_by_key(|(time, _)| Reverse(*time));
    parts
        .iter()
        .map(|(time, name)| format!("{} {}", stamps.span(Nanos(*time)), harmless(name)))
        .collect::<Vec<_>>()
        .join(", ")
}

fn waker(waker: &Value) -> String {
    match waker["kind"].as_str() {
        Some("task") if waker["tid"] == 0 => "a task that prof cannot see".into(),
        Some("task") => format!("{}[{}]", plain(&waker["comm"]), waker["tid"]),
        _ => plain(&waker["kind"]),
    }
}
