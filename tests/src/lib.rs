//! What prof's tests and benchmark share: a way to run the engine on made-up records, a scheduler
//! simulator, and a way to run the real program on workloads with known answers.

pub mod command;
pub mod http;
pub mod plugins;
pub mod program;
pub mod replay;
pub mod simulator;
pub mod summer;
pub mod system;

use serde_json::Value;

/// JSON rows, from the engine or from the program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows(pub Vec<Value>);

impl Rows {
    /// Reads one object a line. Anything else is a failure.
    pub fn parse(text: &str) -> Self {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line:?}"));
        Self(text.lines().map(parse).collect())
    }

    /// The rows of one type.
    pub fn of(&self, json_type: &str) -> Self {
        self.with("type", json_type)
    }

    /// The rows in which `field` has this value.
    pub fn with(&self, field: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        Self(self.0.iter().filter(|row| row[field] == value).cloned().collect())
    }

    /// The `state` rows of one state.
    pub fn stays(&self, state: &str) -> Self {
        self.of("state").with("state", state)
    }

    /// A field of each row.
    pub fn column(&self, field: &str) -> Vec<Value> {
        self.0.iter().map(|row| row[field].clone()).collect()
    }

    /// The sum of a field over the rows.
    pub fn sum(&self, field: &str) -> u64 {
        self.0.iter().map(|row| number(&row[field])).sum()
    }

    /// The one row.
    #[track_caller]
    pub fn only(&self) -> &Value {
        assert_eq!(self.0.len(), 1, "expected one row: {:#?}", self.0);
        &self.0[0]
    }
}

/// A JSON value that must be a whole number.
#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("not a whole number: {value}"))
}
