//! One column of a report: what its values are, and how text shows them.

/// What a column's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ColumnType {
    /// A name, or a list of names, that tells rows apart. Metrics have it as a label.
    Label,
    /// An identifier with too many values for a metric's label, such as a tid.
    Id,
    /// The id of the process that the row is about.
    Pid,
    /// The name of the thread or process that the row is about.
    Comm,
    /// The letters of a [`State`](crate::State).
    State,
    /// A number of things.
    Count,
    /// A number of bytes.
    Size,
    /// A share of a hundred.
    Percent,
    /// True or false.
    Flag,
    /// A length of time in nanoseconds, or in cycles if the trace's clock counts those.
    Duration,
    /// For how long a stay that is still open has lasted. With a state, it feeds the metrics of
    /// stuck threads.
    Age,
    /// A reading of the clock.
    Time,
    /// An object of durations by name, such as by state.
    Breakdown,
    /// The fields of [`Quantiles`](crate::Quantiles), among the row's own.
    Distribution,
    /// An object with `stack`, a list of names with the innermost first, and `kernel_frames`.
    Stack,
    /// A [`Waker`](crate::sched::Waker), perhaps with a stack.
    Waker,
    /// An object, or a list of objects, whose fields are the column's members.
    Record,
    /// No value. Text shows fixed words.
    Literal,
}

impl ColumnType {
    /// Whether the value is one number in the unit of the trace's clock.
    pub fn is_time(self) -> bool {
        matches!(self, Self::Duration | Self::Age | Self::Time)
    }
}

/// How text writes a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format<'a> {
    /// As is usual for its type. A duration is in microseconds.
    Default,
    /// A label that is a number, and is aligned right.
    Number,
    /// A duration or a size to three figures, with its unit.
    Rounded,
    /// The same, aligned right in seven columns.
    Aligned,
    /// In brackets after a space, or nothing if the row lacks the value.
    Aside,
    /// The last of a list of labels, indented by the others.
    Path,
    /// This part's share of a breakdown, in percent. A row's shares add up to a hundred.
    Share(&'a str),
    /// These words: for a flag if it is true, and for a literal always.
    Words(&'a str),
}

/// One column of a [`RowType`](super::RowType). Text shows it only if it has a title.
///
/// A row may lack a column's value. Several columns may show one field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Column<'a> {
    /// The field that holds its value. If this is empty, its members are among the row's own fields.
    pub field: &'a str,
    /// What its values are.
    pub ty: ColumnType,
    /// Its heading in a table, without a unit. In a sentence, the words before its value.
    pub title: Option<&'a str>,
    /// How text writes its value.
    pub format: Format<'a>,
    /// Whether text leaves it out when the row lacks its value, rather than show a dash.
    pub is_optional: bool,
    /// Text pads its value to at least this many columns.
    pub width: u8,
    /// The columns within a record, a distribution, a stack or a waker.
    pub members: &'a [Column<'a>],
    /// Whether it comes from a layout, whose titles spell out their units.
    pub(super) is_derived: bool,
}

const DISTRIBUTION: &[Column] = &[
    Column::count("calls").titled("calls"),
    Column::duration("total_ns").titled("total"),
    Column::duration("min_ns").titled("min"),
    Column::duration("p50_ns").titled("p50"),
    Column::duration("p95_ns").titled("p95"),
    Column::duration("p99_ns").titled("p99"),
    Column::duration("max_ns").titled("max"),
];
const NUMBERS: &[Column] = &[
    Column::count("count").titled("count"),
    Column::count("total").titled("total"),
    Column::count("min").titled("min"),
    Column::count("p50").titled("p50"),
    Column::count("p95").titled("p95"),
    Column::count("p99").titled("p99"),
    Column::count("max").titled("max"),
];
const STACK: &[Column] =
    &[Column::label("stack"), Column::count("kernel_frames"), Column::label("frames")];
const WAKER: &[Column] = &[Column::label("kind"), Column::THREAD, Column::stack("")];

impl<'a> Column<'a> {
    /// The fields of a flattened [`Thread`](crate::Thread).
    pub const THREAD: Column<'static> =
        Column::record("", &[Column::id("tid"), Column::pid("pid"), Column::comm("comm")]);
    /// The fields of a flattened [`Window`](crate::Window).
    pub const WINDOW: Column<'static> =
        Column::record("", &[Column::time("start_ns"), Column::time("end_ns")]);

    /// A column of any type. It has no title.
    pub const fn new(field: &'a str, ty: ColumnType) -> Self {
        let (title, format, members) = (None, Format::Default, &[]);
        Self { field, ty, title, format, is_optional: false, width: 0, members, is_derived: false }
    }

    /// A [label](ColumnType::Label).
    pub const fn label(field: &'a str) -> Self {
        Self::new(field, ColumnType::Label)
    }

    /// An [identifier](ColumnType::Id).
    pub const fn id(field: &'a str) -> Self {
        Self::new(field, ColumnType::Id)
    }

    /// The row's [process](ColumnType::Pid).
    pub const fn pid(field: &'a str) -> Self {
        Self::new(field, ColumnType::Pid)
    }

    /// The [name](ColumnType::Comm) of the row's thread.
    pub const fn comm(field: &'a str) -> Self {
        Self::new(field, ColumnType::Comm)
    }

    /// A [state](ColumnType::State).
    pub const fn state(field: &'a str) -> Self {
        Self::new(field, ColumnType::State)
    }

    /// A [count](ColumnType::Count).
    pub const fn count(field: &'a str) -> Self {
        Self::new(field, ColumnType::Count)
    }

    /// A [size](ColumnType::Size).
    pub const fn size(field: &'a str) -> Self {
        Self::new(field, ColumnType::Size)
    }

    /// A [percentage](ColumnType::Percent).
    pub const fn percent(field: &'a str) -> Self {
        Self::new(field, ColumnType::Percent)
    }

    /// A [flag](ColumnType::Flag), and the words that text shows if it is true.
    pub const fn flag(field: &'a str, words: &'a str) -> Self {
        Self::new(field, ColumnType::Flag).formatted(Format::Words(words))
    }

    /// A [duration](ColumnType::Duration). End its field's name in `_ns`: JSON writes `_cycles`
    /// in its place if the clock counts cycles.
    pub const fn duration(field: &'a str) -> Self {
        Self::new(field, ColumnType::Duration)
    }

    /// The [age](ColumnType::Age) of an open stay. It is named like a duration.
    pub const fn age(field: &'a str) -> Self {
        Self::new(field, ColumnType::Age)
    }

    /// A [time](ColumnType::Time). It is named like a duration.
    pub const fn time(field: &'a str) -> Self {
        Self::new(field, ColumnType::Time)
    }

    /// A [breakdown](ColumnType::Breakdown).
    pub const fn breakdown(field: &'a str) -> Self {
        Self::new(field, ColumnType::Breakdown)
    }

    /// The row's [distribution](ColumnType::Distribution). A row has at most one.
    pub const fn distribution() -> Self {
        Self { members: DISTRIBUTION, ..Self::new("", ColumnType::Distribution) }
    }

    /// The same for numbers that are not durations. Its fields are `count`, `total`, `min` and so on.
    #[doc(hidden)]
    pub const fn numbers() -> Self {
        Self { members: NUMBERS, ..Self::distribution() }
    }

    /// The [stack](ColumnType::Stack) of the object in this field, or of the row if it is empty.
    pub const fn stack(field: &'a str) -> Self {
        Self { members: STACK, ..Self::new(field, ColumnType::Stack) }
    }

    /// A [waker](ColumnType::Waker).
    pub const fn waker(field: &'a str) -> Self {
        Self { members: WAKER, ..Self::new(field, ColumnType::Waker) }
    }

    /// A [record](ColumnType::Record), or a list of them.
    pub const fn record(field: &'a str, members: &'a [Column<'a>]) -> Self {
        Self { members, ..Self::new(field, ColumnType::Record) }
    }

    /// Words that text shows in every row.
    pub const fn literal(words: &'a str) -> Self {
        Self::new("", ColumnType::Literal).formatted(Format::Words(words)).shown()
    }

    /// Shows it in text, with this title.
    #[must_use]
    pub const fn titled(self, title: &'a str) -> Self {
        Self { title: Some(title), ..self }
    }

    /// Shows it in text, with an empty title.
    #[must_use]
    pub const fn shown(self) -> Self {
        self.titled("")
    }

    /// Chooses how text writes its value.
    #[must_use]
    pub const fn formatted(self, format: Format<'a>) -> Self {
        Self { format, ..self }
    }

    /// Leaves it out of the text of a row that lacks its value.
    #[must_use]
    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Pads its value in text to at least this many columns.
    #[must_use]
    pub const fn padded_to(self, width: u8) -> Self {
        Self { width, ..self }
    }

    /// Whether text writes its value in microseconds or cycles, and must add that unit.
    pub fn needs_unit(&self) -> bool {
        let has_durations =
            matches!(self.ty, ColumnType::Duration | ColumnType::Age | ColumnType::Breakdown);
        has_durations && self.format == Format::Default && !self.is_derived
    }

    /// The columns, and the members of those that lie among their neighbours' fields.
    pub(super) fn flatten(columns: &[Self], all: &mut Vec<Self>) {
        for column in columns {
            all.push(*column);
            if column.field.is_empty() {
                Self::flatten(column.members, all);
            }
        }
    }
}
