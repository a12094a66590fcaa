//! Talks to servers that tests start on loopback.

use std::io::{self, Read, Write};
use std::net::TcpStream;

/// The body of the answer.
pub fn get(address: &str, path: &str) -> io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    stream.read_to_string(&mut answer)?;
    Ok(answer.split_once("\r\n\r\n").unwrap_or_default().1.into())
}

/// The address in prof's note.
pub fn served_at(stderr: &str) -> String {
    let address = stderr.split("serving http://").nth(1).and_then(|rest| rest.split('/').next());
    address.unwrap_or_else(|| panic!("prof is not serving: {stderr}")).into()
}

/// The sum of the samples on a page whose names and labels have all of `parts`.
pub fn sample(page: &str, parts: &[&str]) -> f64 {
    let samples =
        page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
    let chosen = samples.filter(|(series, _)| parts.iter().all(|part| series.contains(part)));
    chosen.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
}
