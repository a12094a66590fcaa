//! The functions that queries have beside SQLite's own. They give names to numbers and addresses.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};

use prof_core::Architecture;
use prof_core::select::Selector;
use prof_core::{Context, Extent, Field, FieldType, Integer};
use rusqlite::functions::{Context as Call, FunctionFlags};
use rusqlite::{Connection, Error, Result};
use rustc_hash::FxHashMap;

use super::tables::Table;

const UNKNOWN: &str = "??";
const MAX_SYMBOLS: usize = 500_000;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

type OfBytes = fn(&[u8]) -> Option<String>;

/// Those that end in `hstr` take an IPv4 address in the machine's own order.
const OF_BYTES: [(&str, OfBytes); 8] = [
    ("ipv4_str", |bytes| Some(ipv4(bytes, u32::from_be_bytes)?.to_string())),
    ("ipv4_hstr", |bytes| Some(ipv4(bytes, u32::from_ne_bytes)?.to_string())),
    ("ipv6_str", |bytes| Some(Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).to_string())),
    ("ipsa_str", |bytes| socket_address(bytes, u32::from_be_bytes)),
    ("ipsa_hstr", |bytes| socket_address(bytes, u32::from_ne_bytes)),
    ("uuid_str", |bytes| uuid(bytes, 0)),
    ("guid_str", |bytes| uuid(bytes, 3)),
    ("mac_str", |bytes| {
        (bytes.len() == 6).then(|| bytes.chunks(1).map(hex).collect::<Vec<_>>().join(":"))
    }),
];

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn ipv4(bytes: &[u8], read: fn([u8; 4]) -> u32) -> Option<Ipv4Addr> {
    Some(read(bytes.try_into().ok()?).into())
}

fn socket_address(bytes: &[u8], read: fn([u8; 4]) -> u32) -> Option<String> {
    let (&[family, port], rest) = bytes
        .split_first_chunk::<4>()
        .map(|(head, rest)| (bytemuck::cast_ref::<_, [[u8; 2]; 2]>(head), rest))?;
    let address = match u16::from_ne_bytes(family) {
        AF_INET => ipv4(rest.get(..4)?, read)?.into(),
        AF_INET6 => (*rest.get(4..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(port)).to_string())
}

/// The first few groups have their lowest byte first.
fn uuid(bytes: &[u8], reversed: usize) -> Option<String> {
    let bytes: &[u8; 16] = bytes.try_into().ok()?;
    let mut groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| bytes[range].to_vec());
    groups[..reversed].iter_mut().for_each(|group| group.reverse());
    Some(groups.map(|group| hex(&group)).join("-"))
}

fn is_address(field: &Field) -> bool {
    matches!(field.ty, FieldType::Integer(Integer { size: 8, signed: false, .. }))
}

/// A query cannot ask the engine, so addresses are named as their events are loaded.
#[derive(Clone, Default)]
pub(super) struct KernelSymbols(Arc<Mutex<FxHashMap<i64, String>>>);

impl KernelSymbols {
    pub(super) fn learn(&self, selector: &Selector, bytes: &[u8], context: &Context) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fields = selector.event_type.schema.fields.iter().filter(|field| is_address(field));
        for address in fields.filter_map(|field| field.number(bytes)).map(|address| address as i64)
        {
            if address < 0 && known.len() < MAX_SYMBOLS && !known.contains_key(&address) {
                known.extend(
                    context.kernel_symbol(address.cast_unsigned()).map(|name| (address, name)),
                );
            }
        }
    }
}

/// The calls that suit a table's fields, for `event_metadata`.
pub(super) fn useful_for(table: &str, selector: &Selector) -> Option<String> {
    let call = |field @ Field { name, .. }: &Field| match (field.ty, &**name) {
        _ if field.names.is_some() => Some(format!("symbolic('{table}.{name}', {name})")),
        (_, "function" | "func" | "call_site" | "location") if is_address(field) => {
            Some(format!("ksymbol({name})"))
        }
        (FieldType::Array(_, Extent::Fixed(size)), _) if name.contains("addr") => {
            let function = [(4, "ipv4_str"), (6, "mac_str"), (16, "ipv6_str"), (28, "ipsa_str")]
                .into_iter()
                .find(|one| one.0 == size)?;
            Some(format!("{}({name})", function.1))
        }
        _ => None,
    };
    let calls: Vec<_> = selector.event_type.schema.fields.iter().filter_map(call).collect();
    (!calls.is_empty()).then(|| calls.join(", "))
}

/// Returns the symbols to keep up, if the query may need them.
pub(super) fn add(
    database: &Connection,
    tables: &[Table],
    selectors: &[Selector],
    query: &str,
    architecture: Architecture,
) -> Result<Option<KernelSymbols>> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, describe) in OF_BYTES {
        let call = move |call: &mut Call| {
            Ok(call.get_raw(0).as_blob().ok().and_then(describe).unwrap_or(UNKNOWN.into()))
        };
        database.create_scalar_function(name, 1, flags, call)?;
    }
    let number = |call: &Call| call.get_raw(call.len() - 1).as_i64().ok();
    database.create_scalar_function("syscall", 1, flags, move |call| {
        Ok(number(call)
            .and_then(|number| architecture.syscall_name(number.cast_unsigned(), false))
            .unwrap_or(UNKNOWN))
    })?;
    let symbols = KernelSymbols::default();
    let known = symbols.0.clone();
    database.create_scalar_function("ksymbol", 1, flags, move |call| {
        let known = known.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(number(call).map_or(UNKNOWN.into(), |address| {
            known.get(&address).cloned().unwrap_or_else(|| format!("{address:#x}"))
        }))
    })?;

    let query = query.to_lowercase();
    let of_table = |(table, selector): (&Table, &Selector)| {
        let named = selector.event_type.schema.fields.iter().filter(|field| field.names.is_some());
        named
            .map(|field| (format!("{}.{}", table.name, field.name), field.clone()))
            .collect::<Vec<_>>()
    };
    let mut named: Vec<_> = tables.iter().zip(selectors).flat_map(of_table).collect();
    named.retain(|(_, field)| query.contains(&field.name.to_lowercase()));
    for arguments in [1, 2] {
        let named = named.clone();
        database.create_scalar_function("symbolic", arguments, flags, move |call| {
            let asked = (arguments == 2).then(|| call.get::<String>(0)).transpose()?;
            let mut fields = named.iter().filter(|(full, field)| asked.as_ref().is_none_or(|asked| [full, &field.name].contains(&asked)));
            let first = fields.next().map(|(_, field)| field).filter(|first| fields.all(|(_, other)| other.names == first.names));
            let complaint = "symbolic() needs the one field that has the names, as in symbolic('table.field', field)";
            let field = first.ok_or_else(|| Error::UserFunctionError(complaint.into()))?;
            Ok(number(call).and_then(|number| field.name_of(number.into())).map_or("UNKNOWN".into(), String::from))
        })?;
    }
    Ok(query.contains("ksymbol").then_some(symbols))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_written_as_people_know_them() {
        let database = Connection::open_in_memory().unwrap();
        add(&database, &[], &[], "", Architecture::default()).unwrap();
        let sixteen = "x'00112233445566778899aabbccddeeff'";
        for (call, expected) in [
            ("ipv4_str(x'7f000001')".into(), "127.0.0.1"),
            ("ipv4_hstr(x'0100007f')".into(), "127.0.0.1"),
            ("ipv4_str(x'7f')".into(), "??"),
            ("ipsa_str(x'02001f900a000001')".into(), "10.0.0.1:8080"),
            ("ipsa_str(x'0a0000500000000000000000000000000000000000000001')".into(), "[::1]:80"),
            (format!("uuid_str({sixteen})"), "00112233-4455-6677-8899-aabbccddeeff"),
            (format!("guid_str({sixteen})"), "33221100-5544-7766-8899-aabbccddeeff"),
            ("mac_str(x'0a0b0c0d0e0f')".into(), "0a:0b:0c:0d:0e:0f"),
            ("syscall(-1)".into(), "??"),
        ] {
            let text: String =
                database.query_row(&format!("SELECT {call}"), [], |row| row.get(0)).unwrap();
            assert_eq!(text, expected);
        }
    }
}
