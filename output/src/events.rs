//! Lists of events, written straight from their bytes: they can come by the million.

use std::io::{self, Write};

use prof_core::report::{Events, Listed, StackFields};
use prof_core::stack::Frame;
use prof_core::{Field, FieldType, FieldValue, Integer, Nanos};

use crate::harmless;
use crate::stack_text::StackTexts;
use crate::stamps::Stamps;

/// The fields that have a value, but for stacks, which are shown apart.
fn values<'a>(
    events: &'a Events,
    event: &'a Listed,
) -> impl Iterator<Item = (&'a Field, FieldValue<'a>)> {
    let bytes = events.bytes.get(event.fields.clone()).unwrap_or_default();
    let fields = event.event_type.schema.fields.iter().filter(|field| field.ty != FieldType::Stack);
    fields.filter_map(|field| Some((field, field.read(bytes)?)))
}

fn write_number(out: &mut impl Write, number: i128, in_hex: Option<Integer>) -> io::Result<()> {
    match (in_hex.filter(|integer| integer.hex), i64::try_from(number)) {
        (Some(integer), _) => write!(out, "{:#x}", integer.bits(number)),
        (None, Ok(small)) => out.write_all(itoa::Buffer::new().format(small).as_bytes()),
        (None, Err(_)) => write!(out, "{number}"),
    }
}

fn write_array(
    out: &mut impl Write,
    integer: Integer,
    bytes: &[u8],
    may_be_hex: bool,
) -> io::Result<()> {
    out.write_all(b"[")?;
    for (index, number) in bytes
        .chunks_exact(integer.size.max(1).into())
        .filter_map(|element| integer.read(element))
        .enumerate()
    {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        write_number(out, number, may_be_hex.then_some(integer))?;
    }
    out.write_all(b"]")
}

fn write_words(out: &mut impl Write, words: &[&str]) -> io::Result<()> {
    words.iter().try_for_each(|word| out.write_all(word.as_bytes()))
}

pub(crate) fn write_text(
    out: &mut impl Write,
    events: &Events,
    stamps: &mut Stamps,
    stacks: &mut StackTexts,
) -> io::Result<()> {
    for event in &events.listed {
        match events.within {
            Some(window) => {
                let sign = if event.time < window.start { '-' } else { '+' };
                let offset = stamps.span(Nanos(event.time.0.abs_diff(window.start.0)));
                write!(out, "  {:>14}", format!("{sign}{offset}"))?
            }
            None => out.write_all(stamps.line(event.time).as_bytes())?,
        }
        let (mut tid, mut cpu) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (comm, label) = (event.thread.comm.text(), harmless(&event.event_type.label));
        write_words(
            out,
            &[
                " ",
                &harmless(&comm),
                "[",
                tid.format(event.thread.tid.0),
                "] cpu",
                cpu.format(event.cpu.0),
                " ",
                &label,
            ],
        )?;
        for (field, value) in values(events, event) {
            write_words(out, &[" ", &harmless(&field.name), "="])?;
            match value {
                FieldValue::Number(number) => match (field.name_of(number), field.ty) {
                    (Some(name), _) => write_words(out, &[&harmless(&name)])?,
                    (None, FieldType::Integer(integer)) => {
                        write_number(out, number, Some(integer))?
                    }
                    (None, _) => write_number(out, number, None)?,
                },
                FieldValue::Text(text) => {
                    write_words(out, &[&harmless(&String::from_utf8_lossy(text))])?
                }
                FieldValue::Array(integer, bytes) => write_array(out, integer, bytes, true)?,
                _ => {}
            }
        }
        match event.frames.as_deref() {
            None | Some([]) => {}
            Some([only]) => write_words(out, &[" in ", &harmless(&only.name)])?,
            Some(frames) => {
                let in_kernel = Frame::count_kernel(frames);
                write_words(
                    out,
                    &[&stacks.render(
                        "stack",
                        frames
                            .iter()
                            .map(|frame| Frame::label(&frame.name, frame.file(), frame.line())),
                        in_kernel,
                    )],
                )?;
            }
        }
        out.write_all(b"\n")?;
    }
    Ok(())
}

/// `sequence` counts the events written so far.
pub(crate) fn write_json(
    out: &mut impl Write,
    events: &Events,
    sequence: &mut u64,
    time_key: &str,
) -> io::Result<()> {
    for event in &events.listed {
        *sequence += 1;
        out.write_all(br#"{"type":"event","name":"#)?;
        serde_json::to_writer(&mut *out, &event.event_type.label)?;
        let Listed { time, cpu, thread, .. } = *event;
        for (name, number) in [
            (time_key, time.0),
            ("seq", *sequence),
            ("cpu", cpu.0.into()),
            ("tid", thread.tid.0.into()),
            ("pid", thread.pid.0.into()),
        ] {
            write_words(out, &[",\"", name, "\":", itoa::Buffer::new().format(number)])?;
        }
        out.write_all(br#","comm":"#)?;
        serde_json::to_writer(&mut *out, &thread.comm)?;
        out.write_all(br#","fields":{"#)?;
        for (index, (field, value)) in values(events, event).enumerate() {
            out.write_all(if index == 0 { b"" } else { b"," })?;
            serde_json::to_writer(&mut *out, &field.name)?;
            out.write_all(b":")?;
            match value {
                FieldValue::Number(number) => match field.name_of(number) {
                    Some(name) => serde_json::to_writer(&mut *out, &name)?,
                    None => write_number(out, number, None)?,
                },
                FieldValue::Text(text) => {
                    serde_json::to_writer(&mut *out, &String::from_utf8_lossy(text))?
                }
                FieldValue::Array(integer, bytes) => write_array(out, integer, bytes, false)?,
                _ => out.write_all(b"null")?,
            }
        }
        out.write_all(b"}")?;
        if let Some(frames) = &event.frames {
            let object = serde_json::to_vec(&StackFields(frames))?;
            out.write_all(b",")?;
            out.write_all(&object[1..object.len() - 1])?;
        }
        out.write_all(if events.within.is_some() { b",\"detail\":true}\n" } else { b"}\n" })?;
    }
    Ok(())
}
