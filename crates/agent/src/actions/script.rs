//! Chooses the interpreter for a task or a script, which need not be executable.

use std::ffi::OsString;
use std::path::Path;

use super::Program;

const PUPPETS_RUBY: &str = "/opt/puppetlabs/puppet/bin/ruby";
/// Interpreters that scripts name, each with the program to use where it is missing. A distribution's Puppet uses the
/// system's Ruby, and few systems still have a `python`.
const SUBSTITUTES: [(&str, &str); 5] = [
    (PUPPETS_RUBY, "ruby"),
    ("ruby", PUPPETS_RUBY),
    ("/usr/bin/ruby", PUPPETS_RUBY),
    ("python", "python3"),
    ("/usr/bin/python", "python3"),
];
/// Runs `$1` if the host has it, and otherwise `$2`. The remaining arguments go to that program.
const RUN_EITHER: &str = r#"program=$1
if ! command -v "$1" >/dev/null && command -v "$2" >/dev/null; then program=$2; fi
shift 2
exec "$program" "$@""#;
/// The kernel reads no more than this of a `#!` line.
pub const HEAD_BYTES: u64 = 256;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const ELF_MAGIC: &[u8] = b"\x7fELF";

/// Whether a file that starts with `head` is a program that needs no interpreter.
pub fn is_binary(head: &[u8]) -> bool {
    head.starts_with(ELF_MAGIC)
}

/// Whether a file that starts with `head` is a script with a byte order mark or CRLF, which a shell cannot run.
pub fn needs_cleaning(head: &[u8]) -> bool {
    let first_line = head.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    !is_binary(head) && (head.starts_with(BYTE_ORDER_MARK) || first_line.ends_with(b"\r\n"))
}

/// Returns a script without its byte order mark and with plain line breaks, if it has either.
pub fn cleaned(content: Vec<u8>) -> Vec<u8> {
    match str::from_utf8(&content) {
        Ok(text) if needs_cleaning(&content) => thenward_files::without_bom(text).replace("\r\n", "\n").into(),
        _ => content,
    }
}

/// Returns the program that runs the file at `path`, which starts with `head`.
pub fn program_for(path: &Path, head: &[u8]) -> Result<Program, String> {
    if is_binary(head) {
        return Ok(Program::new(path));
    }
    let head = String::from_utf8_lossy(head);
    let line =
        thenward_files::without_bom(&head).lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
    let mut words: Vec<_> = line.split_whitespace().collect();
    if let ["/usr/bin/env" | "/bin/env", next, ..] = words[..]
        && !next.starts_with('-')
        && !next.contains('=')
    {
        words.remove(0);
    }
    if words.is_empty() {
        words.push(interpreter_by_extension(path)?);
    }
    if words[0].ends_with(".exe") {
        let name = path.file_name().unwrap_or_default().display();
        return Err(format!("{name} is for {}, which only Windows nodes run", words[0]));
    }
    let mut arguments: Vec<OsString> = words.iter().map(Into::into).collect();
    if let Some((_, substitute)) = SUBSTITUTES.iter().find(|(named, _)| *named == words[0]) {
        arguments.splice(..1, ["sh", "-c", RUN_EITHER, "sh", words[0], substitute].map(Into::into));
    }
    Ok(Program::default().with(arguments).with([path]))
}

fn interpreter_by_extension(path: &Path) -> Result<&'static str, String> {
    let name = path.file_name().unwrap_or_default().display();
    match path.extension().unwrap_or_default().to_str() {
        Some("" | "sh") => Ok("sh"),
        Some("rb") => Ok(PUPPETS_RUBY),
        Some("py") => Ok("python3"),
        Some("ps1") => Err(format!("{name} is for PowerShell, which only Windows nodes run")),
        _ => Err(format!("{name} has no #! line to say what runs it")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(file: &str, head: &str) -> Vec<String> {
        let arguments = program_for(Path::new(file), &cleaned(head.into())).unwrap().arguments;
        arguments.into_iter().map(|word| word.into_string().unwrap()).filter(|word| word != RUN_EITHER).collect()
    }

    #[test]
    fn the_interpreter_comes_from_the_first_line_or_the_extension() {
        assert_eq!(words("a", "\u{feff}#! /bin/bash -eu\r\ntrue\r\n"), ["/bin/bash", "-eu", "a"]);
        assert_eq!(words("a", "#!/usr/bin/env bash\n"), ["bash", "a"]);
        assert_eq!(words("a", "#!/usr/bin/env -S bash -e\n"), ["/usr/bin/env", "-S", "bash", "-e", "a"]);
        assert_eq!(words("a.sh", "true\n"), ["sh", "a.sh"]);
        assert_eq!(words("a.rb", "puts 1\n"), ["sh", "-c", "sh", PUPPETS_RUBY, "ruby", "a.rb"]);
        assert_eq!(
            program_for(Path::new("a.txt"), b"hello").err().unwrap(),
            "a.txt has no #! line to say what runs it"
        );
        assert_eq!(
            program_for(Path::new("a.ps1"), b"#!powershell.exe\n").err().unwrap(),
            "a.ps1 is for powershell.exe, which only Windows nodes run"
        );
    }
}
