//! prof itself. Cargo builds only a package's own programs for its tests.

use prof_profilers as _;

fn main() -> std::process::ExitCode {
    prof::main()
}
