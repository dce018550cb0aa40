//! Gives a Chef node the `os` fact in Facter's form, so that one selector finds both Puppet's nodes and Chef's.

use serde_json::{Value, json};
use thenward_model::JsonObject;

/// Ohai's platforms and families, with Facter's word for each. Any other only gets a capital letter.
const FACTER_NAMES: [(&str, &str); 13] = [
    ("aix", "AIX"),
    ("almalinux", "AlmaLinux"),
    ("arch", "Archlinux"),
    ("centos", "CentOS"),
    ("freebsd", "FreeBSD"),
    ("mac_os_x", "Darwin"),
    ("openbsd", "OpenBSD"),
    ("opensuseleap", "openSUSE"),
    ("oracle", "OracleLinux"),
    ("redhat", "RedHat"),
    ("solaris2", "Solaris"),
    ("suse", "SLES"),
    ("windows", "windows"),
];

/// Replaces Ohai's `os`, which is a word such as `linux`, with a map. The word is kept as `os.type`.
pub(crate) fn restructure(facts: &mut JsonObject) {
    let text = |name: &str| facts.get(name).and_then(Value::as_str);
    let Some(family) = text("platform_family").or(text("platform")) else { return };
    let mut os = json!({ "family": facter_family(family) });
    if let Some(platform) = text("platform") {
        os["name"] = facter_name(platform).into();
    }
    if let Some(version) = text("platform_version") {
        os["release"] = release(text("platform"), version);
    }
    if let Some(hardware) = facts.get("kernel").and_then(|kernel| kernel.get("machine")) {
        os["hardware"] = hardware.clone();
    }
    if let Some(word) = facts.get("os") {
        os["type"] = word.clone();
    }
    facts.insert("os".into(), os);
}

fn facter_family(family: &str) -> String {
    match family {
        "rhel" | "fedora" | "amazon" => "RedHat".into(),
        "suse" => "Suse".into(),
        other => facter_name(other),
    }
}

fn facter_name(platform: &str) -> String {
    if let Some((_, name)) = FACTER_NAMES.iter().find(|(ohai_name, _)| *ohai_name == platform) {
        return (*name).to_owned();
    }
    let mut letters = platform.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

fn release(platform: Option<&str>, version: &str) -> Value {
    // Facter counts both numbers of an Ubuntu release, such as 24.04, as its major version.
    if platform == Some("ubuntu") {
        return json!({ "full": version, "major": version });
    }
    let mut numbers = version.split('.');
    let major = numbers.next();
    let mut release = json!({ "full": version, "major": major });
    if let Some(minor) = numbers.next() {
        release["minor"] = minor.into();
    }
    release
}

#[cfg(test)]
mod tests {
    use super::*;

    fn os_of(ohai: Value) -> Value {
        let mut facts = ohai.as_object().cloned().unwrap();
        restructure(&mut facts);
        facts["os"].clone()
    }

    #[test]
    fn a_platform_gets_facter_s_family_name_and_major_release() {
        for (platform, family, version, expected) in [
            ("debian", "debian", "12.9", ["Debian", "Debian", "12"]),
            ("ubuntu", "debian", "24.04", ["Debian", "Ubuntu", "24.04"]),
            ("almalinux", "rhel", "9.4", ["RedHat", "AlmaLinux", "9"]),
            ("amazon", "amazon", "2023", ["RedHat", "Amazon", "2023"]),
            ("suse", "suse", "15.6", ["Suse", "SLES", "15"]),
        ] {
            let os = os_of(json!({ "platform": platform, "platform_family": family, "platform_version": version }));
            assert_eq!([&os["family"], &os["name"], &os["release"]["major"]], expected);
        }
    }

    #[test]
    fn a_node_with_no_platform_keeps_ohai_s_word() {
        assert_eq!(os_of(json!({ "os": "linux" })), "linux");
    }
}
