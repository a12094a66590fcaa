//! The list of profilers, gathered at link time.

use clap::{ArgMatches, Args, Command};

use crate::{Device, Schema};

/// A kind of device, with a name and options. See [`register_profiler!`](crate::register_profiler).
#[derive(Debug)]
pub struct Profiler {
    name: &'static str,
    events: fn() -> Vec<Schema>,
    add_options: fn(Command) -> Command,
    create: fn(&ArgMatches) -> Result<Box<dyn Device>, clap::Error>,
}

inventory::collect!(Profiler);

impl Profiler {
    #[doc(hidden)]
    pub const fn new<O: Args, D: Device + From<O> + 'static>(
        name: &'static str,
        events: fn() -> Vec<Schema>,
    ) -> Self {
        Self {
            name,
            events,
            add_options: O::augment_args,
            create: |matches| Ok(Box::new(D::from(O::from_arg_matches(matches)?))),
        }
    }

    /// Its name on the command line.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The events that it can emit as a source.
    pub fn events(&self) -> Vec<Schema> {
        (self.events)()
    }

    /// Its subcommand, with its own options and help.
    pub fn command(&self) -> Command {
        (self.add_options)(Command::new(self.name))
    }

    /// A device with the options that [`command`](Self::command) parsed.
    pub fn create(&self, matches: &ArgMatches) -> Result<Box<dyn Device>, clap::Error> {
        (self.create)(matches)
    }
}

/// Every profiler linked into the program, by name.
pub fn profilers() -> Vec<&'static Profiler> {
    let mut all: Vec<_> = inventory::iter::<Profiler>.into_iter().collect();
    all.sort_by_key(|profiler| profiler.name);
    all
}

/// Registers a profiler: its name, its `clap::Args` options, and the [`Device`] that is made
/// `From` them, and the [`Schema`]s of its events. The options' doc comment becomes its help.
#[macro_export]
macro_rules! register_profiler {
    ($name:literal, $options:ty => $device:ty $(, $event:expr)* $(,)?) => {
        $crate::inventory::submit!($crate::Profiler::new::<$options, $device>($name, || vec![$($event),*]));
    };
}
