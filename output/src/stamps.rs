//! How text shows times.

use clap::ValueEnum;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use prof_core::Nanos;

/// The forms that `--timestamp` can name.
#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum Timestamps {
    /// Local date and time
    #[default]
    Wall,
    /// Seconds on the monotonic clock
    Monotonic,
    /// The same with a sequence number, so that no two are equal
    Strict,
    /// Microseconds since the line before
    Relative,
}

/// Another clock to show times by.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShownClock {
    /// For a counter of cycles: two moments, and its reading at each.
    pub cycles: Option<[(Nanos, u64); 2]>,
    /// What to add to its readings. The sum wraps around, so it can subtract too.
    pub offset: u64,
}

impl ShownClock {
    fn reading(&self, time: Nanos) -> u64 {
        let scaled = |[first, last]: [(Nanos, u64); 2]| {
            let (cycles, nanos) =
                (i128::from(last.1.wrapping_sub(first.1)), i128::from((last.0 - first.0).0.max(1)));
            (i128::from(last.1) + (i128::from(time.0) - i128::from(last.0.0)) * cycles / nanos)
                as u64
        };
        self.cycles.map_or(time.0, scaled).wrapping_add(self.offset)
    }
}

/// Writes a run's times and durations as text.
#[derive(Clone)]
pub struct Stamps {
    form: Timestamps,
    clock: ShownClock,
    /// Whether times are counts of cycles, of no known frequency.
    pub(crate) in_cycles: bool,
    pub(crate) is_of_file: bool,
    /// Whether a line's time is followed by the time since the line before.
    with_steps: bool,
    /// Taken once, so that a step of the wall clock disturbs neither order nor durations.
    wall_at_zero: i128,
    zone: TimeZone,
    latest: Option<Nanos>,
    lines: u64,
    /// The latest second that a line was in, and its date and time.
    second: (i128, String),
}

impl Stamps {
    /// `offset` is what to add to a time for nanoseconds since 1970, if that is known.
    pub fn of(form: Timestamps, offset: Option<i64>, in_cycles: bool, is_of_file: bool) -> Self {
        let has_no_wall = matches!(form, Timestamps::Wall) && (offset.is_none() || in_cycles);
        let form = if has_no_wall { Timestamps::Monotonic } else { form };
        Self {
            in_cycles,
            is_of_file,
            ..Self::new(form, offset.unwrap_or(0).into(), TimeZone::system())
        }
    }

    /// Follows each line's time with the time since the line before.
    pub fn with_steps(self, wanted: bool) -> Self {
        Self { with_steps: wanted && !matches!(self.form, Timestamps::Relative), ..self }
    }

    /// Shows times as this clock's readings, in place of the monotonic clock's.
    pub fn by_clock(self, clock: ShownClock) -> Self {
        Self { clock, ..self }
    }

    /// A span of time, in microseconds or cycles.
    pub(crate) fn span(&self, Nanos(span): Nanos) -> String {
        if self.in_cycles {
            span.to_string()
        } else {
            format!("{}.{:03}", span / 1_000, span % 1_000)
        }
    }

    /// A span of time to three figures, with its unit.
    pub(crate) fn rounded(&self, span: Nanos) -> String {
        if self.in_cycles { format!("{} cycles", span.0) } else { rounded(span) }
    }

    /// The unit that `span` writes in.
    pub(crate) fn unit(&self) -> &'static str {
        if self.in_cycles { "cycles" } else { "us" }
    }

    pub(crate) fn new(form: Timestamps, wall_at_zero: i128, zone: TimeZone) -> Self {
        Self {
            form,
            clock: ShownClock::default(),
            in_cycles: false,
            is_of_file: false,
            with_steps: false,
            wall_at_zero,
            zone,
            latest: None,
            lines: 0,
            second: (i128::MIN, String::new()),
        }
    }

    /// The time at the start of a line.
    pub(crate) fn line(&mut self, time: Nanos) -> String {
        self.lines += 1;
        let stamp = match self.form {
            Timestamps::Wall => {
                let micros = (self.wall_at_zero + i128::from(time.0)) / 1_000;
                if self.second.0 != micros / 1_000_000 {
                    self.second = (micros / 1_000_000, self.wall(time, "%F %T"));
                }
                format!("{}.{:06}", self.second.1, (micros % 1_000_000) as u32)
            }
            Timestamps::Strict => format!("{}#{}", self.within_line(time), self.lines),
            Timestamps::Monotonic | Timestamps::Relative => self.within_line(time),
        };
        let before = self.latest.replace(time).unwrap_or(time);
        if self.with_steps {
            format!("{stamp} {:>12}", format!("+{}", self.span(time - before)))
        } else {
            stamp
        }
    }

    /// Any other time. A relative one is measured from its line's.
    pub(crate) fn within_line(&self, time: Nanos) -> String {
        match self.form {
            Timestamps::Wall => self.wall(time, "%T%.6f"),
            Timestamps::Monotonic | Timestamps::Strict
                if self.in_cycles || self.clock.cycles.is_some() =>
            {
                self.clock.reading(time).to_string()
            }
            Timestamps::Monotonic | Timestamps::Strict => seconds(Nanos(self.clock.reading(time))),
            Timestamps::Relative => match self.latest.unwrap_or(time) {
                latest if time < latest => format!("-{}", self.span(latest - time)),
                latest => format!("+{}", self.span(time - latest)),
            },
        }
    }

    fn wall(&self, time: Nanos, format: &str) -> String {
        match Timestamp::from_nanosecond(self.wall_at_zero + i128::from(time.0)) {
            Ok(wall) => self.zone.to_datetime(wall).strftime(format).to_string(),
            Err(_) => seconds(time),
        }
    }
}

/// To three figures, with its unit.
pub fn rounded(span: Nanos) -> String {
    let (number, unit) = match span.0 as f64 {
        nanos @ 999.5e6.. => (nanos / 1e9, "s"),
        nanos @ 999.5e3.. => (nanos / 1e6, "ms"),
        nanos => (nanos / 1e3, "us"),
    };
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    format!("{number:.decimals$} {unit}")
}

fn seconds(time: Nanos) -> String {
    format!("{}.{:06}", time.0 / 1_000_000_000, time.0 / 1_000 % 1_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamped(form: Timestamps) -> [String; 4] {
        let mut stamps = Stamps::new(form, 86_400_000_000_000, TimeZone::UTC);
        let [first, later] = [Nanos(5_000_001_000), Nanos(5_000_003_500)];
        [stamps.line(first), stamps.line(first), stamps.line(later), stamps.within_line(first)]
    }

    #[test]
    fn another_clock_is_scaled_and_shifted() {
        let shown = |cycles, offset| {
            let stamps = Stamps::new(Timestamps::Monotonic, 0, TimeZone::UTC);
            stamps.by_clock(ShownClock { cycles, offset }).line(Nanos(9_000))
        };
        assert_eq!(shown(None, 2_000u64.wrapping_neg()), "0.000007");
        assert_eq!(shown(Some([(Nanos(1_000), 50), (Nanos(2_000), 2_550)]), 1), "20051");
    }

    #[test]
    fn each_form() {
        let [wall, _, _, wall_within] = stamped(Timestamps::Wall);
        assert_eq!([wall, wall_within], ["1970-01-02 00:00:05.000001", "00:00:05.000001"]);
        assert_eq!(
            stamped(Timestamps::Monotonic),
            ["5.000001", "5.000001", "5.000003", "5.000001"]
        );
        assert_eq!(
            stamped(Timestamps::Strict),
            ["5.000001#1", "5.000001#2", "5.000003#3", "5.000001"]
        );
        assert_eq!(stamped(Timestamps::Relative), ["+0.000", "+0.000", "+2.500", "-2.500"]);
    }
}
