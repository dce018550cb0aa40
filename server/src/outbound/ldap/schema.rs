//! Where a directory keeps users and groups, and the filters that find them. Every value in a filter is escaped here.

use anyhow::ensure;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::Utc;
use ldap3::{ldap_escape, parse_filter};
use thenward_model::access::account::LDAP_SUBJECT_PREFIX;

use crate::config::sign_in::{Ldap, Membership};
use crate::config::web::Group;

const MAX_GROUPS: usize = 200;
/// Active Directory's matching rule that follows a link through any number of entries.
const IN_CHAIN: &str = "1.2.840.113556.1.4.1941";
/// This tests the bit of `userAccountControl` that marks a disabled account.
const IS_DISABLED: &str = "(userAccountControl:1.2.840.113556.1.4.803:=2)";
/// Active Directory counts time in units of 100 ns, from 1601.
const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;
const IS_GROUP: &str =
    "(|(objectClass=group)(objectClass=groupOfNames)(objectClass=groupOfUniqueNames)(objectClass=posixGroup))";

pub struct Schema {
    pub user_base: String,
    pub group_base: String,
    pub name_attribute: String,
    pub id_attribute: String,
    pub membership: Membership,
    pub groups: Vec<Group>,
    user_filter: String,
    is_active_directory: bool,
}

impl Schema {
    pub fn new(settings: &Ldap) -> anyhow::Result<Self> {
        let (user_filter, name_attribute, id_attribute, membership) = if settings.active_directory {
            ("(&(objectCategory=person)(objectClass=user))", "sAMAccountName", "objectGUID", Membership::Nested)
        } else {
            ("(objectClass=person)", "uid", "entryUUID", Membership::Search)
        };
        let schema = Self {
            user_base: settings.user_base.clone(),
            group_base: settings.group_base.clone().unwrap_or_default(),
            name_attribute: settings.name_attribute.as_deref().unwrap_or(name_attribute).to_owned(),
            id_attribute: settings.id_attribute.as_deref().unwrap_or(id_attribute).to_owned(),
            membership: settings.membership.unwrap_or(membership),
            groups: settings.groups.clone(),
            user_filter: settings.user_filter.as_deref().unwrap_or(user_filter).to_owned(),
            is_active_directory: settings.active_directory,
        };
        schema.check()?;
        Ok(schema)
    }

    /// The filter for everyone who may be a user.
    pub fn any_user(&self) -> String {
        self.user_matching(&format!("({}=*)({}=*)", self.name_attribute, self.id_attribute))
    }

    pub fn user_named(&self, name: &str) -> String {
        let by_name = format!("({}={})", self.name_attribute, ldap_escape(name));
        if self.is_active_directory && name.contains('@') {
            return self.user_matching(&format!("(|{by_name}(userPrincipalName={}))", ldap_escape(name)));
        }
        self.user_matching(&by_name)
    }

    pub fn user_with_id(&self, id: &[u8]) -> String {
        // Every byte is escaped, since an `objectGUID` is not text.
        let escaped: String = id.iter().map(|byte| format!("\\{byte:02x}")).collect();
        self.user_matching(&format!("({}={escaped})", self.id_attribute))
    }

    /// The subject under which a user with this id is stored.
    pub fn subject(&self, id: &[u8]) -> String {
        format!("{LDAP_SUBJECT_PREFIX}{} {}", self.id_attribute.to_lowercase(), BASE64_STANDARD.encode(id))
    }

    /// Reads the id from a subject, unless that was made from another attribute.
    pub fn id_in(&self, subject: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(subject.strip_prefix(&self.subject(&[]))?).ok()
    }

    /// The entry to read, and the filter that it matches if the user is in the group.
    pub fn membership_test<'a>(&self, user_dn: &'a str, user_name: &str, group_dn: &'a str) -> (&'a str, String) {
        let (user, name, group) = (ldap_escape(user_dn), ldap_escape(user_name), ldap_escape(group_dn));
        match self.membership {
            Membership::Search => (group_dn, format!("(|(member={user})(uniqueMember={user})(memberUid={name}))")),
            Membership::MemberOf => (user_dn, format!("(memberOf={group})")),
            Membership::Nested => (user_dn, format!("(memberOf:{IN_CHAIN}:={group})")),
        }
    }

    fn user_matching(&self, conditions: &str) -> String {
        if !self.is_active_directory {
            return format!("(&{}{conditions})", self.user_filter);
        }
        let now = (Utc::now().timestamp() + SECONDS_FROM_1601_TO_1970) * 10_000_000;
        // An account that never expires has 0, the largest number, or no value.
        let has_expired = format!("(&(accountExpires>=1)(accountExpires<={now}))");
        format!("(&{}{conditions}(!{IS_DISABLED})(!{has_expired}))", self.user_filter)
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(is_dn(&self.user_base), "Write “user_base” as a DN, such as ou=people,dc=example,dc=com");
        let is_filter = self.user_filter.starts_with('(') && parse_filter(&self.user_filter).is_ok();
        ensure!(is_filter, "Write “user_filter” as one filter in parentheses, such as (objectClass=person)");
        let has_placeholder = ["%s", "{"].iter().any(|mark| self.user_filter.contains(mark));
        ensure!(!has_placeholder, "“user_filter” takes no placeholder. The name is looked for in “name_attribute”");
        for attribute in [&self.name_attribute, &self.id_attribute] {
            let is_name = attribute.starts_with(|first: char| first.is_ascii_alphabetic())
                && attribute.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            ensure!(is_name, "“{attribute}” is not the name of an attribute");
        }
        ensure!((1..=MAX_GROUPS).contains(&self.groups.len()), "“groups” must have from 1 to {MAX_GROUPS} groups");
        for Group { name, .. } in &self.groups {
            ensure!(is_dn(name) || is_dn(&self.group_base), "Write the group “{name}” as a DN, or set “group_base”");
        }
        Ok(())
    }
}

pub fn is_dn(name: &str) -> bool {
    name.contains('=')
}

pub fn group_named(name: &str) -> String {
    format!("(&{IS_GROUP}(cn={}))", ldap_escape(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema(more: &str) -> anyhow::Result<Schema> {
        let common = "urls = []\nuser_base = 'dc=test'\ngroups = [{ name = 'cn=ops,dc=test', access = 'admin' }]";
        Schema::new(&toml::from_str(&format!("{common}\n{more}")).unwrap())
    }

    #[test]
    fn a_name_is_only_data_in_a_filter() {
        let filter = schema("").unwrap().user_named("*)(uid=\\\0");
        assert_eq!(filter, r"(&(objectClass=person)(uid=\2a\29\28uid=\5c\00))");
    }

    #[test]
    fn the_filters_for_active_directory_are_well_formed_and_leave_disabled_accounts_out() {
        let schema = schema("active_directory = true\nuser_filter = '(department=ops)'").unwrap();
        let guid = [0, 0xff, b'*', b')'];
        for filter in [schema.any_user(), schema.user_named("ann@example.test"), schema.user_with_id(&guid)] {
            assert!(parse_filter(&filter).is_ok() && filter.contains(&format!("(!{IS_DISABLED})")), "{filter}");
        }
        let (entry, filter) = schema.membership_test("cn=Ann,dc=test", "ann", "cn=Ops (EU),dc=test");
        assert_eq!(entry, "cn=Ann,dc=test");
        assert_eq!(filter, r"(memberOf:1.2.840.113556.1.4.1941:=cn=Ops \28EU\29,dc=test)");
        assert!(parse_filter(&filter).is_ok());
    }

    #[test]
    fn an_id_is_not_looked_for_in_another_attribute() {
        let subject = schema("").unwrap().subject(b"42");
        assert_eq!(schema("").unwrap().id_in(&subject), Some(b"42".to_vec()));
        assert_eq!(schema("id_attribute = 'uidNumber'").unwrap().id_in(&subject), None);
    }

    #[test]
    fn a_setting_that_would_break_a_filter_is_refused() {
        for setting in ["user_filter = 'a=b'", "user_filter = '(uid=%s)'", "name_attribute = 'uid)('"] {
            assert!(schema(setting).is_err(), "{setting}");
        }
    }
}
