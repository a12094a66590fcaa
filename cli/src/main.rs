//! The `prof` program.

fn main() -> std::process::ExitCode {
    prof::main()
}
