//! The fields of pprof's `profile.proto` that a flame graph needs.

use std::collections::HashMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prof_core::report::{FlameGraph, Measure};
use prof_core::stack::Frame;
use prost::Message;

use crate::harmless;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    /// The first is empty. Every other message names a string by its index here.
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

pub(super) fn encode(graph: &FlameGraph) -> io::Result<Vec<u8>> {
    let name = graph.measure.name();
    let unit = match graph.measure {
        Measure::Bytes => "bytes",
        measure if measure.is_duration() => "microseconds",
        _ => "count",
    };
    let strings = ["", name, unit].map(String::from).to_vec();
    let mut profile = Profile {
        sample_types: vec![ValueType { name: 1, unit: 2 }],
        strings,
        ..Profile::default()
    };
    let mut ids = HashMap::new();
    for (frames, weight) in &graph.stacks {
        let locations = frames
            .iter()
            .rev()
            .map(|frame| *ids.entry(frame).or_insert_with(|| profile.add_function(frame)));
        let sample = Sample { locations: locations.collect(), values: vec![*weight] };
        profile.samples.push(sample);
    }
    let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
    compressed.write_all(&profile.encode_to_vec())?;
    compressed.finish()
}

impl Profile {
    /// Returns the number of its name, which is also its own and its location's.
    fn add_function(&mut self, frame: &Frame) -> u64 {
        let id = self.strings.len() as u64;
        self.strings.push(harmless(&frame.name).into());
        self.strings.extend(frame.file().map(|file| harmless(file).into()));
        self.functions.push(Function { id, name: id, file: frame.file().map_or(0, |_| id + 1) });
        let line = Line { function: id, line: frame.line().unwrap_or(0).into() };
        self.locations.push(Location { id, lines: vec![line] });
        id
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn samples_name_their_frames_innermost_first() {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(&*encode(&super::super::tests::graph()).unwrap())
            .read_to_end(&mut bytes)
            .unwrap();
        let profile = Profile::decode(&*bytes).unwrap();
        let Sample { locations, values } = &profile.samples[1];
        let names: Vec<_> = locations.iter().map(|id| &profile.strings[*id as usize]).collect();
        assert_eq!(names, ["schedule", "main", "app"]);
        assert_eq!((&values[..], &*profile.strings[2]), (&[750][..], "microseconds"));
    }
}
