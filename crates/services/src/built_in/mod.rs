//! The workflows that can be started without being saved. They are meant for `only`.

/// It removes whatever it is pointed at, so a start must say how many nodes that is.
pub const DECOMMISSION: &str = "decommission";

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
