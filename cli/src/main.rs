//! The `prof` program.

use prof_profilers as _;

fn main() -> std::process::ExitCode {
    prof::main()
}
