//! The options of `prof usdt`.

use anyhow::Result;
use clap::Args;
use prof_core::Pid;
use prof_core::report::Report;
use prof_output::Format;
use prof_session::inspect;

/// List the static probes of a program or a library
#[derive(Debug, Args)]
#[command(after_long_help = "\
Each is listed as -e takes it. Its arguments are the fields arg1, arg2 and so on, unless you name
them, as in -e 'usdt:query__start(query:string)'.

Examples:
  prof usdt -p 1234                        those of a process and its libraries
  prof usdt 'function*@/usr/bin/python3'   some of one file's")]
pub(crate) struct UsdtArgs {
    /// A file, NAME@FILE, or with -p a name alone. A name may be a glob. perf-prof's list, add or del may come first
    probes: Vec<String>,

    /// Look in these processes and their libraries
    #[arg(short, long, value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..), required_unless_present = "probes")]
    pids: Vec<u32>,

    /// The format of the list
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,

    /// Accepted for compatibility with perf-prof. The list is always in full
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

impl UsdtArgs {
    pub(crate) fn reports(&self) -> Result<Vec<Report>> {
        let verb = self
            .probes
            .first()
            .map(String::as_str)
            .filter(|word| ["list", "add", "del"].contains(word));
        let pids: Vec<_> = self.pids.iter().copied().map(Pid).collect();
        let mut reports =
            inspect::static_probes(&self.probes[usize::from(verb.is_some())..], &pids)?;
        let note = "prof has no need to add or delete a probe: give it to -e as it is listed, and it lasts for that run";
        reports.extend(verb.filter(|verb| *verb != "list").map(|_| Report::Note(note.into())));
        Ok(reports)
    }
}
