//! The settings for signing in through an LDAP directory, and for checking groups again.

use std::path::PathBuf;

use serde::Deserialize;

use super::ConfigDuration;
use super::web::Group;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// The time between two checks of the groups of a user who may have a session.
    pub recheck: Option<ConfigDuration>,
    /// How long sessions go on after a check was due, while no check confirms the groups.
    pub grace: Option<ConfigDuration>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ldap {
    /// The servers of one directory.
    pub urls: Vec<String>,
    /// Whether an `ldap://` URL uses StartTLS. Only a server on this machine may do without.
    pub start_tls: Option<bool>,
    pub ca_file: Option<PathBuf>,
    /// The account that searches. Without one, searches are anonymous.
    pub bind_dn: Option<String>,
    pub bind_password: Option<String>,
    pub bind_password_file: Option<PathBuf>,
    /// Whether the defaults are Active Directory's, and its disabled and expired accounts are left out.
    #[serde(default)]
    pub active_directory: bool,
    pub user_base: String,
    /// The filter that an entry must match to be a user.
    pub user_filter: Option<String>,
    pub name_attribute: Option<String>,
    pub id_attribute: Option<String>,
    /// Where to find the groups that are not named by their DN.
    pub group_base: Option<String>,
    pub membership: Option<Membership>,
    /// How long one server has for one sign-in or check.
    pub timeout: Option<ConfigDuration>,
    /// A user gets the rights of the first of these groups that they are in.
    pub groups: Vec<Group>,
}

/// How to learn whether a user is in a group.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    /// The group's `member`, `uniqueMember` or `memberUid` names the user.
    Search,
    /// The user's `memberOf` names the group.
    MemberOf,
    /// Active Directory follows the user's `memberOf` through any groups between.
    Nested,
}
