//! An event's `format` file: where each field is. Kernels move them.

use anyhow::{Context, Result};

#[derive(Clone, Debug)]
pub(crate) struct Format {
    pub(crate) name: String,
    pub(crate) id: u16,
    pub(crate) print_format: String,
    fields: Vec<(String, Place)>,
}

/// Where a field is in a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    offset: usize,
    size: usize,
    /// The field only points at its data, which is at the record's end.
    is_indirect: bool,
}

impl Format {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let declarations = text.lines().filter_map(|line| line.trim_start().strip_prefix("field:"));
        let fields = declarations
            .map(|line| parse_field(line).with_context(|| format!("bad field {line:?}")));
        Ok(Self {
            name: value("name:").context("no name")?.into(),
            id: value("ID:").and_then(|id| id.parse().ok()).context("no ID")?,
            print_format: value("print fmt:").unwrap_or_default().into(),
            fields: fields.collect::<Result<_>>()?,
        })
    }

    pub(crate) fn field(&self, name: &str) -> Result<Place> {
        let found = self.fields.iter().find(|(field, _)| field == name);
        found.map(|(_, place)| *place).with_context(|| format!("{} has no field {name}", self.name))
    }
}

/// Reads `char comm[16]; offset:8; size:16; signed:0;`.
fn parse_field(line: &str) -> Option<(String, Place)> {
    let (declaration, properties) = line.split_once(';')?;
    let number = |key: &str| {
        properties.split(';').find_map(|part| part.trim().strip_prefix(key))?.parse().ok()
    };
    let without_length =
        if declaration.ends_with(']') { declaration.rsplit_once('[')?.0 } else { declaration };
    let name = without_length.rsplit([' ', '*']).next()?;
    let is_indirect = declaration.starts_with("__data_loc");
    Some((name.into(), Place { offset: number("offset:")?, size: number("size:")?, is_indirect }))
}

impl Place {
    /// The field as an unsigned number, or `None` if the record does not hold one there.
    #[inline]
    pub(crate) fn number(self, record: &[u8]) -> Option<u64> {
        let bytes = record.get(self.offset..)?;
        Some(match self.size {
            1 => (*bytes.first()?).into(),
            2 => u16::from_ne_bytes(*bytes.first_chunk()?).into(),
            4 => u32::from_ne_bytes(*bytes.first_chunk()?).into(),
            8 => u64::from_ne_bytes(*bytes.first_chunk()?),
            _ => return None,
        })
    }

    /// The field as a string, without its NUL.
    pub(crate) fn text(self, record: &[u8]) -> Option<&[u8]> {
        let (offset, size) = if self.is_indirect {
            let location = self.number(record)? as usize;
            (location & 0xffff, location >> 16)
        } else {
            (self.offset, self.size)
        };
        record.get(offset..)?.get(..size)?.split(|byte| *byte == 0).next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(fields: &str, record: &[u8]) -> (Option<u64>, Option<Vec<u8>>) {
        let format =
            Format::parse(&format!("name: e\nID: 7\nformat:\n{fields}\nprint fmt: \"\"")).unwrap();
        let comm = format.field("comm").unwrap().text(record);
        (format.field("pid").unwrap().number(record), comm.map(Vec::from))
    }

    #[test]
    fn the_same_fields_come_out_of_every_layout() {
        let expected = (Some(42), Some(b"make".to_vec()));
        let pid = 42u32.to_ne_bytes();
        let plain = "\tfield:char comm[TASK_COMM_LEN];\toffset:8;\tsize:16;\tsigned:0;\n\
                     \tfield:pid_t pid;\toffset:24;\tsize:4;\tsigned:1;";
        assert_eq!(
            read(plain, &[&[0; 8][..], b"make\0junk\0\0\0\0\0\0\0", &pid].concat()),
            expected
        );

        let real_time_and_indirect = "\tfield:unsigned char common_preempt_lazy_count;\toffset:8;\tsize:1;\tsigned:0;\n\
             \tfield:__data_loc char[] comm;\toffset:12;\tsize:4;\tsigned:0;\n\
             \tfield:pid_t pid;\toffset:16;\tsize:4;\tsigned:1;";
        let record = [&[0; 12][..], &(5u32 << 16 | 20).to_ne_bytes(), &pid, b"make\0"].concat();
        assert_eq!(read(real_time_and_indirect, &record), expected);
        assert_eq!(read(real_time_and_indirect, &record[..18]), (None, None));
    }

    #[test]
    fn says_what_is_missing() {
        assert_eq!(Format::parse("name: e").unwrap_err().to_string(), "no ID");
        let format = Format::parse("name: e\nID: 1").unwrap();
        assert_eq!(format.field("pid").unwrap_err().to_string(), "e has no field pid");
    }
}
