//! Clients for HTTP, DNS, LDAP and OIDC that belong to no one area.

pub mod dns;
pub mod http;
pub mod ldap;
pub mod oidc;
pub mod proxy;
