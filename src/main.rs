//! The `metaharness` command.

fn main() -> std::process::ExitCode {
    metaharness::main()
}
