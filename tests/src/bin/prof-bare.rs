//! prof with no profiler linked in, for running the built-in ones as a plugin.

fn main() -> std::process::ExitCode {
    prof::main()
}
