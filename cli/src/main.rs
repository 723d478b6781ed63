//! The `pelton` command.

fn main() {
    pelton_cli::main(std::env::current_exe().ok(), std::env::args_os().collect())
}
