//! The `hostler` binary.

fn main() -> std::process::ExitCode {
    hostler::cli::main()
}
