//! Puppet's certificate extensions, which become a node's trusted facts.

use x509_cert::der::{Any, Decode};
use x509_cert::ext::Extension;

const REGISTERED: &str = "1.3.6.1.4.1.34380.1.1.";
const PRIVATE: &str = "1.3.6.1.4.1.34380.1.2.";
const AUTHORIZATION: &str = "1.3.6.1.4.1.34380.1.3.";

/// In the order of their numbers, from 1.
const REGISTERED_NAMES: &str = "uuid instance_id image_name preshared_key cost_center product project application \
    service employee created_by environment role software_version department cluster provisioner region datacenter \
    zone network securitypolicy cloudplatform apptier hostname owner";

pub fn is_trusted_fact(oid: &str) -> bool {
    oid.starts_with(REGISTERED) || oid.starts_with(PRIVATE)
}

pub fn grants_authority(oid: &str) -> bool {
    oid.starts_with(AUTHORIZATION)
}

/// The extension's name and value, fit to be shown.
pub fn describe(extension: &Extension) -> (String, String) {
    let oid = extension.extn_id.to_string();
    let number = oid.strip_prefix(REGISTERED).and_then(|number| number.parse::<usize>().ok());
    let name = number.and_then(|number| REGISTERED_NAMES.split_whitespace().nth(number.checked_sub(1)?));
    let content = extension.extn_value.as_bytes();
    let value = match (name, Any::from_der(content)) {
        (Some("preshared_key"), _) => "(hidden)".into(),
        (_, Ok(wrapped)) => String::from_utf8_lossy(wrapped.value()).into_owned(),
        // Old agents write the text bare.
        (_, Err(_)) => String::from_utf8_lossy(content).into_owned(),
    };
    (name.map_or(oid, |name| format!("pp_{name}")), value)
}
