//! The `gradlift` command. It uses only the library's public interface.

mod cli;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::main()
}
