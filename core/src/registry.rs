//! The list of profilers: those gathered at link time, and those that plugins add.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, value_parser};

use crate::bridge::Maker;
use crate::{CpuSet, Device, Error, Nanos, Producer, Schema, TypedTime};

/// The id of `-N` among a source's options.
pub(crate) const SOURCE_LIMIT: &str = "source-limit";
/// The same for `-C`.
pub(crate) const SOURCE_CPUS: &str = "source-cpus";

/// A kind of device, with a name and options. See [`register_profiler!`](crate::register_profiler).
pub struct Profiler {
    name: &'static str,
    version: &'static str,
    maker: &'static dyn Maker,
}

inventory::collect!(Profiler);

static ADDED: Mutex<Vec<&'static Profiler>> = Mutex::new(Vec::new());

impl Profiler {
    #[doc(hidden)]
    pub const fn new(name: &'static str, version: &'static str, maker: &'static dyn Maker) -> Self {
        Self { name, version, maker }
    }

    /// Its name on the command line.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The version of the package that it came in.
    pub fn version(&self) -> &'static str {
        self.version
    }

    /// The events that it can emit as a source.
    pub fn events(&self) -> Vec<Schema> {
        self.maker.events()
    }

    /// Its subcommand, with its own options and help.
    pub fn command(&self) -> Command {
        self.maker.describe(Command::new(self.name))
    }

    /// A device with the options that [`command`](Self::command) parsed.
    pub fn create(&self, matches: &ArgMatches) -> Result<Box<dyn Device>, clap::Error> {
        self.maker.create(matches)
    }

    /// Reads its own options, and those of the common ones that perf-prof's users give to a source.
    pub(crate) fn parse_as_source(&self, options: &[String]) -> Result<ArgMatches, Error> {
        let limit = value_parser!(u64).range(1..);
        let command = self.command().no_binary_name(true).disable_help_flag(true);
        let command = command.args_override_self(true).args([
            Arg::new(SOURCE_LIMIT).short('N').long("exit-N").value_parser(limit),
            Arg::new("mmap-pages").short('m').long("mmap-pages").value_parser(value_parser!(u32)),
            Arg::new(SOURCE_CPUS).short('C').long("cpus").value_parser(value_parser!(CpuSet)),
            Arg::new("watermark").long("watermark").value_parser(value_parser!(u8).range(0..=100)),
            Arg::new("interval")
                .short('i')
                .long("interval")
                .value_parser(|text: &str| TypedTime::parse(text, Nanos(1))),
        ]);
        let flag = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
        let command = command.args(["order", "ptrace", "inherit"].map(flag));
        command.try_get_matches_from(options).map_err(|error| self.refusal_as_source(&error))
    }

    fn refusal_as_source(&self, error: &clap::Error) -> Error {
        Error::new(format!("{} as a source: {}", self.name, Error::from(error)))
    }
}

/// The reason alone, without the usage that follows it.
impl From<&clap::Error> for Error {
    fn from(error: &clap::Error) -> Self {
        let text = error.to_string();
        Self::new(
            text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim(),
        )
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Producer {
    /// Its device, which can also serve as a root.
    #[doc(hidden)]
    pub fn create(&self) -> Result<Box<dyn Device>, Error> {
        let name = &self.profiler;
        let unknown = || Error::new(format!("it needs the profiler {name}, which is not loaded"));
        let profiler = profiler(name).ok_or_else(unknown)?;
        let matches = profiler.parse_as_source(&self.options)?;
        profiler.create(&matches).map_err(|error| profiler.refusal_as_source(&error))
    }
}

/// Every profiler in the program, by name. One that was added hides a linked one of its name.
pub fn profilers() -> Vec<&'static Profiler> {
    let mut all = ADDED.lock().unwrap_or_else(PoisonError::into_inner).clone();
    all.extend(linked_profilers());
    all.sort_by_key(|profiler| profiler.name);
    all.dedup_by_key(|profiler| profiler.name);
    all
}

/// Those that were compiled in.
pub fn linked_profilers() -> impl Iterator<Item = &'static Profiler> {
    inventory::iter::<Profiler>.into_iter()
}

/// The profiler of this name.
pub fn profiler(name: &str) -> Option<&'static Profiler> {
    profilers().into_iter().find(|profiler| profiler.name == name)
}

/// Adds a profiler for good. No other that was added may have its name.
pub fn add_profiler(profiler: &'static Profiler) {
    ADDED.lock().unwrap_or_else(PoisonError::into_inner).push(profiler);
}

/// The maker of a profiler that is compiled in.
pub struct Linked {
    events: fn() -> Vec<Schema>,
    describe: fn(Command) -> Command,
    create: fn(&ArgMatches) -> Result<Box<dyn Device>, clap::Error>,
}

impl Linked {
    /// Makes a `D` from the options `O`.
    pub const fn new<O: Args, D: Device + From<O> + 'static>(events: fn() -> Vec<Schema>) -> Self {
        Self {
            events,
            describe: O::augment_args,
            create: |matches| Ok(Box::new(D::from(O::from_arg_matches(matches)?))),
        }
    }
}

impl Maker for Linked {
    fn describe(&self, command: Command) -> Command {
        (self.describe)(command)
    }

    fn events(&self) -> Vec<Schema> {
        (self.events)()
    }

    fn create(&self, matches: &ArgMatches) -> Result<Box<dyn Device>, clap::Error> {
        (self.create)(matches)
    }
}

/// Registers a profiler, built in or in a plugin: its name, its `clap::Args` options, the
/// [`Device`] that is made `From` them, and the [`Schema`]s of its events. The options' doc
/// comment becomes its help.
#[macro_export]
macro_rules! register_profiler {
    ($name:literal, $options:ty => $device:ty $(, $event:expr)* $(,)?) => {
        $crate::inventory::submit!($crate::Profiler::new(
            $name,
            env!("CARGO_PKG_VERSION"),
            &const { $crate::bridge::Linked::new::<$options, $device>(|| vec![$($event),*]) },
        ));
    };
}
