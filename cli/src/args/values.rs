//! Parsers of options' values.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use globset::{Glob, GlobMatcher};
use prof_core::{Nanos, TypedTime};
use prof_session::show::TraceTime;

const MIN_SIZE: ByteSize = ByteSize::kb(50);
const MIN_INTERVAL: Nanos = Nanos::millis(1);

pub(super) fn interval(text: &str) -> Result<Nanos> {
    let interval = TypedTime::parse(text, Nanos::millis(1))?.span;
    ensure!(interval >= MIN_INTERVAL, "the shortest interval is 1ms");
    Ok(interval)
}

pub(super) fn duration(text: &str) -> Result<Nanos> {
    let duration = TypedTime::parse(text, Nanos::seconds(1))?.span;
    ensure!(duration > Nanos(0), "the duration must be longer than zero");
    Ok(duration)
}

pub(super) fn time_with_unit(text: &str) -> Result<Nanos> {
    let time = TypedTime::parse(text, Nanos(1))?;
    ensure!(!time.bare || time.span == Nanos(0), "add a unit, as in {text}ms");
    Ok(time.span)
}

pub(super) fn offset(text: &str) -> Result<Nanos> {
    Ok(TypedTime::parse(text.trim_start_matches('+'), Nanos::seconds(1))?.span)
}

pub(super) fn trace_time(text: &str) -> Result<TraceTime> {
    let time = offset(text)?;
    Ok(if text.starts_with('+') { TraceTime::FromStart(time) } else { TraceTime::Absolute(time) })
}

pub(super) fn hertz(text: &str) -> Result<u64> {
    let lower = text.trim().to_lowercase();
    let number = lower.trim_end_matches("hz");
    let units = [("g", 1e9), ("m", 1e6), ("k", 1e3), ("", 1.0)];
    let hertz = units.iter().find_map(|(unit, size)| {
        Some(number.strip_suffix(unit)?.trim().parse::<f64>().ok()? * size)
    });
    let hertz = hertz.filter(|hertz| (1e3..1e12).contains(hertz));
    Ok(hertz.context("expected a frequency such as 2400000000 or 2.4GHz")?.round() as u64)
}

pub(super) fn size(text: &str) -> Result<ByteSize> {
    let size: ByteSize =
        text.trim().parse().ok().context("expected a size such as 500MB or 2GiB")?;
    ensure!(size >= MIN_SIZE, "no incident is that small; the least is 50kB");
    Ok(size)
}

pub(super) fn percent(text: &str) -> Result<f64> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .context("expected a percentage such as 5%")
}

pub(super) fn glob(text: &str) -> Result<GlobMatcher> {
    Ok(Glob::new(text)?.compile_matcher())
}

pub(super) fn address(text: &str) -> Result<SocketAddr> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    found.context("expected a port, or an address and a port such as 0.0.0.0:9464")
}

/// A negative number comes as the one that wraps around to the same sum.
pub(super) fn wrapping_number(text: &str) -> Result<u64, std::num::ParseIntError> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let number = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16))?;
    Ok(if text.starts_with('-') { number.wrapping_neg() } else { number })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_is_on_loopback() {
        let parsed = ["9464", ":9464", "0.0.0.0:1", "[::1]:2"]
            .map(|text| address(text).unwrap().to_string());
        assert_eq!(parsed, ["127.0.0.1:9464", "127.0.0.1:9464", "0.0.0.0:1", "[::1]:2"]);
        assert!(["", "65536", "127.0.0.1"].iter().all(|text| address(text).is_err()));
    }
}
