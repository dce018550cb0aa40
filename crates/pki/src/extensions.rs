//! What a certificate says beyond its name: alternative names, and Puppet's extensions.

use std::net::IpAddr;

use thenward_model::ca::certificate::Claims;
use thenward_model::fleet::role::Choice;
use x509_cert::der::asn1::{Ia5String, OctetString, Utf8StringRef};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{self, Any, Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};

const REGISTERED: &str = "1.3.6.1.4.1.34380.1.1.";
const PRIVATE: &str = "1.3.6.1.4.1.34380.1.2.";
const AUTHORIZATION: &str = "1.3.6.1.4.1.34380.1.3.";
const ENVIRONMENT: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.34380.1.1.12");
const ROLE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.34380.1.1.13");

/// In the order of their numbers, from 1.
const REGISTERED_NAMES: &str = "uuid instance_id image_name preshared_key cost_center product project application \
    service employee created_by environment role software_version department cluster provisioner region datacenter \
    zone network securitypolicy cloudplatform apptier hostname owner";
const AUTHORIZATION_NAMES: [(usize, &str); 4] =
    [(1, "authorization"), (2, "auth_auto_renew"), (13, "auth_role"), (39, "cli_auth")];

/// What is shown in place of a `pp_preshared_key`.
const HIDDEN: &str = "(hidden)";

/// Notes what some extensions ask for. Whatever is not noted here never reaches a certificate.
pub fn claims(name: &str, extensions: &[Extension]) -> der::Result<Claims> {
    let mut claims = Claims::default();
    for extension in extensions {
        let content = extension.extn_value.as_bytes();
        let mut objection = None;
        if extension.extn_id == SubjectAltName::OID {
            for alt_name in SubjectAltName::from_der(content)?.0.into_iter().map(alt_name_text) {
                match alt_name {
                    Some(alt_name) if alt_name == name || claims.alt_names.contains(&alt_name) => {}
                    Some(alt_name) => claims.alt_names.push(alt_name),
                    None => objection = Some("It asks for an alternative name that is neither a host nor an address"),
                }
            }
        } else if extension.extn_id == BasicConstraints::OID && BasicConstraints::from_der(content)?.ca {
            objection = Some("It asks to be a certificate authority");
        } else if is_puppet_s(extension) {
            let is_power = extension.extn_id.to_string().starts_with(AUTHORIZATION);
            let (key, value) = describe(extension);
            // The operator would see one value, and Puppet might read the other.
            let earlier = if is_power { &mut claims.authorization } else { &mut claims.extensions }.insert(key, value);
            objection = earlier.map(|_| "It gives one extension twice");
        }
        claims.objection = claims.objection.or(objection.map(str::to_owned));
    }
    Ok(claims)
}

pub fn is_puppet_s(extension: &Extension) -> bool {
    let oid = extension.extn_id.to_string();
    [REGISTERED, PRIVATE, AUTHORIZATION].iter().any(|arc| oid.starts_with(arc))
}

/// Whether a policy may name it: `pp_role`, or the number of a private extension.
pub fn is_trusted_fact_name(name: &str) -> bool {
    let is_registered = |short| REGISTERED_NAMES.split_whitespace().any(|known| known == short);
    name.strip_prefix("pp_").is_some_and(is_registered) || name.starts_with(PRIVATE)
}

/// Puppet's extensions among those `asked` for, with a granted role and environment in place of any of its own.
pub fn granted(asked: &[Extension], grant: &Choice) -> der::Result<Vec<Extension>> {
    // Written anew, since Puppet reads encodings that we do not, and must find the value that was judged.
    let as_judged = |asked: &Extension| match describe(asked) {
        (name, _) if name == "pp_preshared_key" => Ok(Extension { critical: false, ..asked.clone() }),
        (_, value) => with_text(asked.extn_id, &value),
    };
    let mut extensions = asked.iter().map(as_judged).collect::<der::Result<Vec<_>>>()?;
    for (extn_id, word) in [(ROLE, &grant.role), (ENVIRONMENT, &grant.environment)] {
        let Some(word) = word else { continue };
        extensions.retain(|extension| extension.extn_id != extn_id);
        extensions.push(with_text(extn_id, word)?);
    }
    Ok(extensions)
}

fn with_text(extn_id: ObjectIdentifier, text: &str) -> der::Result<Extension> {
    Ok(Extension { extn_id, critical: false, extn_value: OctetString::new(Utf8StringRef::new(text)?.to_der()?)? })
}

/// The name itself counts as an address only where it is among `others` too.
pub fn alt_names(name: &str, others: &[String]) -> der::Result<SubjectAltName> {
    let host = |name: &str| Ia5String::new(name).map(GeneralName::DnsName);
    let general = |name: &String| name.parse::<IpAddr>().map_or_else(|_| host(name), |address| Ok(address.into()));
    let own = (!others.iter().any(|other| other == name)).then(|| host(name));
    own.into_iter().chain(others.iter().map(general)).collect::<Result<_, _>>().map(SubjectAltName)
}

pub fn standard<T: AssociatedOid + Encode>(value: T, critical: bool) -> der::Result<Extension> {
    Ok(Extension { extn_id: T::OID, critical, extn_value: OctetString::new(value.to_der()?)? })
}

/// The extension's name and value, fit to be shown.
fn describe(extension: &Extension) -> (String, String) {
    let oid = extension.extn_id.to_string();
    let number = |arc| oid.strip_prefix(arc)?.parse::<usize>().ok();
    let registered =
        number(REGISTERED).and_then(|number| REGISTERED_NAMES.split_whitespace().nth(number.checked_sub(1)?));
    let power = AUTHORIZATION_NAMES.into_iter().find(|(known, _)| Some(*known) == number(AUTHORIZATION));
    let name = registered.or(power.map(|(_, name)| name));
    let content = extension.extn_value.as_bytes();
    let value = match (name, Any::from_der(content)) {
        (Some("preshared_key"), _) => HIDDEN.into(),
        (_, Ok(wrapped)) => String::from_utf8_lossy(wrapped.value()).into_owned(),
        // Old agents write the text bare.
        (_, Err(_)) => String::from_utf8_lossy(content).into_owned(),
    };
    (name.map_or(oid, |name| format!("pp_{name}")), value)
}

fn alt_name_text(name: GeneralName) -> Option<String> {
    match name {
        GeneralName::DnsName(name) => Some(name.to_string().to_ascii_lowercase()),
        GeneralName::IpAddress(bytes) => {
            let bytes = bytes.as_bytes();
            let address =
                <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loosely_encoded_value_is_signed_as_it_was_shown() {
        let loose =
            Extension { extn_id: ROLE, critical: false, extn_value: OctetString::new(*b"\x0c\x81\x02db").unwrap() };
        let signed = granted(std::slice::from_ref(&loose), &Choice::default()).unwrap().remove(0);
        assert_eq!(Utf8StringRef::from_der(signed.extn_value.as_bytes()).unwrap().as_str(), describe(&loose).1);
    }
}
