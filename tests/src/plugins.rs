//! The plugins that tests load.

use std::path::{Path, PathBuf};
use std::process::Command;

/// The checkout.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A library that cargo built as a dependency of this program.
pub fn built(name: &str) -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let folder = program.parent().unwrap();
    let places = [folder.join(name), folder.join("deps").join(name)];
    places.into_iter().find(|path| path.exists()).unwrap_or_else(|| panic!("{name} is not built"))
}

/// Every built-in profiler, and those of `tests/dylib`, as one plugin.
pub fn built_ins_as_plugin() -> PathBuf {
    built("libprof_test_dylib.so")
}

/// Compiles a C plugin, given by its path in the checkout, as strict C99. A `prof.h` beside it
/// comes before today's.
pub fn compile(source: &str, flags: &str, output: &Path) {
    let status = Command::new("cc")
        .args("-std=c99 -pedantic -Wall -Wextra -Werror -O1 -shared -fPIC".split(' '))
        .args(["-I", "plugins/include", source])
        .args(flags.split_whitespace())
        .arg("-o")
        .arg(output)
        .current_dir(ROOT)
        .status();
    assert!(status.unwrap().success(), "cannot compile {source} {flags}");
}
