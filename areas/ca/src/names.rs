//! Which names a certificate may have, and which are reserved for servers.

use std::net::IpAddr;

use thenward_core::{Core, Error, Result};
use thenward_model::ca::certificate::{Certificate, CertificateState};
use thenward_model::core::name::NameKind;
use thenward_store::Db;

/// The name for a serial that appears only in a CRL.
pub(crate) const UNKNOWN_NAME: &str = "(unknown)";

/// Refuses a name that no certificate may have.
pub(crate) fn check_certificate_name(name: &str) -> Result<()> {
    if name == "ca" {
        return Err(Error::Invalid("The name “ca” is reserved for the CA".into()));
    }
    Ok(NameKind::Node.check(name)?)
}

/// Finds the first of a certificate's names with which its holder could pass for a server.
///
/// Such a name is a wildcard, a server's name, or an alternative name of a compiler. An IP address counts too, if it is
/// the main name.
pub(crate) async fn find_reserved_name(
    core: &Core,
    db: &mut Db,
    name: &str,
    alt_names: &[String],
) -> Result<Option<String>> {
    let mut compiler_aliases = Vec::new();
    for compiler in &core.names().compilers {
        for certificate in db.certificates_live(compiler).await? {
            if certificate.state == CertificateState::Signed {
                compiler_aliases.extend(certificate.claims.alt_names);
            }
        }
    }
    let is_reserved = |candidate: &str| {
        candidate.contains('*')
            || core.is_server_name(candidate)
            || compiler_aliases.iter().any(|alias| alias == candidate)
    };
    let mut all_names = std::iter::once(name).chain(alt_names.iter().map(String::as_str));
    let reserved = all_names.find(|candidate| is_reserved(candidate));
    let address = name.parse::<IpAddr>().is_ok().then_some(name);
    Ok(reserved.or(address).map(str::to_owned))
}

/// Refuses a request with a reserved name, which a person must approve by itself: not in bulk, nor by Puppet's API.
pub(crate) async fn refuse_reserved_name(core: &Core, db: &mut Db, request: &Certificate) -> Result<()> {
    match find_reserved_name(core, db, &request.name, &request.claims.alt_names).await? {
        Some(name) => {
            Err(Error::Conflict(format!("{name} is a server's name. Approve that request by itself, in Thenward")))
        }
        None => Ok(()),
    }
}
