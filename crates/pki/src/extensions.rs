//! Reads and writes the X.509 extensions that Thenward knows: alternative names, and Puppet's own extensions.

use std::net::IpAddr;

use thenward_model::ca::certificate::Claims;
use thenward_model::core::own_secret;
use thenward_model::fleet::role::Choice;
use x509_cert::der::asn1::{Ia5String, OctetString, Utf8StringRef};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{self, Any, Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};

/// The OID prefix of the extensions that Puppet has named, such as `pp_role`.
const REGISTERED_PREFIX: &str = "1.3.6.1.4.1.34380.1.1.";
/// The OID prefix of the extensions that a site defines for itself.
const PRIVATE_PREFIX: &str = "1.3.6.1.4.1.34380.1.2.";
/// The OID prefix of the extensions that grant privileges on Puppet Server, such as `pp_cli_auth`.
const AUTHORIZATION_PREFIX: &str = "1.3.6.1.4.1.34380.1.3.";
const ENVIRONMENT_OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.34380.1.1.12");
const ROLE_OID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.34380.1.1.13");

/// The names of Puppet's registered extensions without `pp_`, in the order of their last OID number, from 1.
const REGISTERED_NAMES: &str = "uuid instance_id image_name preshared_key cost_center product project application \
    service employee created_by environment role software_version department cluster provisioner region datacenter \
    zone network securitypolicy cloudplatform apptier hostname owner";
/// The last OID number of each authorization extension, and its name without `pp_`.
const AUTHORIZATION_NAMES: [(usize, &str); 4] =
    [(1, "authorization"), (2, "auth_auto_renew"), (13, "auth_role"), (39, "cli_auth")];

/// What is shown in place of a `pp_preshared_key`.
const HIDDEN: &str = "(hidden)";

/// Collects what the extensions of the request or certificate for `name` claim, and any reason never to sign it.
///
/// An extension that is not collected here never reaches a certificate.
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
                    None => {
                        objection = Some(
                            "The request asks for an alternative name that is neither a host name nor an IP address",
                        )
                    }
                }
            }
        } else if extension.extn_id == BasicConstraints::OID && BasicConstraints::from_der(content)?.ca {
            objection = Some("The request asks to be a certificate authority");
        } else if is_puppet_extension(extension) {
            let is_authorization = extension.extn_id.to_string().starts_with(AUTHORIZATION_PREFIX);
            let values = if is_authorization { &mut claims.authorization } else { &mut claims.extensions };
            let (key, value) = name_and_value(extension);
            if values.insert(key, value).is_some() {
                // The operator would see one of the two values, and Puppet might read the other.
                objection = Some("The request has the same extension twice");
            }
        }
        claims.objection = claims.objection.or(objection.map(str::to_owned));
    }
    Ok(claims)
}

pub fn is_puppet_extension(extension: &Extension) -> bool {
    let oid = extension.extn_id.to_string();
    [REGISTERED_PREFIX, PRIVATE_PREFIX, AUTHORIZATION_PREFIX].iter().any(|prefix| oid.starts_with(prefix))
}

/// Whether a policy may test the extension with this name: a registered one such as `pp_role`, or the OID of a private
/// one.
pub fn is_trusted_fact_name(name: &str) -> bool {
    let is_registered = |short| REGISTERED_NAMES.split_whitespace().any(|known| known == short);
    name.strip_prefix("pp_").is_some_and(is_registered) || name.starts_with(PRIVATE_PREFIX)
}

/// Returns the Puppet extensions for a certificate: those that were `requested`, with any granted role and environment
/// in place of the requested ones.
pub fn granted(requested: &[Extension], grant: &Choice) -> der::Result<Vec<Extension>> {
    // Each value is encoded again, because Puppet reads encodings that we do not, and it must find the value that the
    // policy judged. The preshared key is copied, because `name_and_value` hides its value. Anyone may fetch a
    // certificate, so a key that is one of our own secrets stays hidden.
    let encode_again = |extension: &Extension| match name_and_value(extension) {
        (name, _) if name == "pp_preshared_key" && !own_secret::is_in(extension.extn_value.as_bytes()) => {
            Ok(Extension { critical: false, ..extension.clone() })
        }
        (_, value) => text_extension(extension.extn_id, &value),
    };
    let mut extensions = requested.iter().map(encode_again).collect::<der::Result<Vec<_>>>()?;
    for (extn_id, value) in [(ROLE_OID, &grant.role), (ENVIRONMENT_OID, &grant.environment)] {
        let Some(value) = value else { continue };
        extensions.retain(|extension| extension.extn_id != extn_id);
        extensions.push(text_extension(extn_id, value)?);
    }
    Ok(extensions)
}

fn text_extension(extn_id: ObjectIdentifier, text: &str) -> der::Result<Extension> {
    Ok(Extension { extn_id, critical: false, extn_value: OctetString::new(Utf8StringRef::new(text)?.to_der()?)? })
}

/// Builds the alternative names of a certificate: `name` and `others`.
///
/// Each of `others` is an IP address if it parses as one. `name` is a DNS name, unless it is among `others` too.
pub fn alt_names(name: &str, others: &[String]) -> der::Result<SubjectAltName> {
    let dns_name = |name: &str| Ia5String::new(name).map(GeneralName::DnsName);
    let mut names = Vec::new();
    if !others.iter().any(|other| other == name) {
        names.push(dns_name(name)?);
    }
    for other in others {
        match other.parse::<IpAddr>() {
            Ok(address) => names.push(address.into()),
            Err(_) => names.push(dns_name(other)?),
        }
    }
    Ok(SubjectAltName(names))
}

/// Encodes the value of a standard X.509 extension under its own OID.
pub fn to_extension<T: AssociatedOid + Encode>(value: T, critical: bool) -> der::Result<Extension> {
    Ok(Extension { extn_id: T::OID, critical, extn_value: OctetString::new(value.to_der()?)? })
}

/// Returns a Puppet extension's name, or its OID if it has none, and its value.
///
/// A preshared key's value is hidden, and our own secrets are masked.
fn name_and_value(extension: &Extension) -> (String, String) {
    let oid = extension.extn_id.to_string();
    let number = |prefix| oid.strip_prefix(prefix)?.parse::<usize>().ok();
    let registered =
        number(REGISTERED_PREFIX).and_then(|number| REGISTERED_NAMES.split_whitespace().nth(number.checked_sub(1)?));
    let authorization = AUTHORIZATION_NAMES.into_iter().find(|(known, _)| Some(*known) == number(AUTHORIZATION_PREFIX));
    let name = registered.or(authorization.map(|(_, name)| name));
    let content = extension.extn_value.as_bytes();
    let value = match (name, Any::from_der(content)) {
        (Some("preshared_key"), _) => HIDDEN.into(),
        (_, Ok(wrapped)) => String::from_utf8_lossy(wrapped.value()).into_owned(),
        // Old Puppet agents write the text itself, without wrapping it in a DER string.
        (_, Err(_)) => String::from_utf8_lossy(content).into_owned(),
    };
    (name.map_or(oid, |name| format!("pp_{name}")), own_secret::mask(&value).into_owned())
}

/// Returns an alternative name as text, or `None` if it is neither a DNS name nor an IP address.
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
            Extension { extn_id: ROLE_OID, critical: false, extn_value: OctetString::new(*b"\x0c\x81\x02db").unwrap() };
        let signed = granted(std::slice::from_ref(&loose), &Choice::default()).unwrap().remove(0);
        assert_eq!(Utf8StringRef::from_der(signed.extn_value.as_bytes()).unwrap().as_str(), name_and_value(&loose).1);
    }
}
