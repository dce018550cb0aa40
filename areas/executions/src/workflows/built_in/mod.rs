//! The workflows that can be started without being saved. A start narrows them to some nodes with `only`.

/// This workflow removes whatever it is pointed at, so a start must say how many nodes that is.
pub const DECOMMISSION: &str = "decommission";

/// The text of the built-in workflow of that name, if there is one.
pub fn source(name: &str) -> Option<&'static str> {
    Some(match name {
        "converge" => include_str!("converge.yaml"),
        "disable" => include_str!("disable.yaml"),
        "enable" => include_str!("enable.yaml"),
        "renew" => include_str!("renew.yaml"),
        "refresh-crl" => include_str!("refresh-crl.yaml"),
        DECOMMISSION => include_str!("decommission.yaml"),
        _ => return None,
    })
}
