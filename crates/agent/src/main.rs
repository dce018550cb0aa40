fn main() -> std::process::ExitCode {
    thenward_agent::main()
}
