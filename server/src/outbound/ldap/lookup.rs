//! Finds a person and their groups.
//!
//! A search that finds nothing looks the same whether someone has left or the search account has lost its rights. So
//! before it says that someone has no access, a lookup confirms that it can see the others.

use ldap3::{Scope, SearchEntry};
use thenward_model::core::text::some_of;
use thenward_services::Standing;

use super::connection::Connection;
use super::schema::{Schema, group_named, is_dn};
use crate::config::sign_in::Membership;

/// This asks for no attribute, as RFC 4511 has it.
const NO_ATTRIBUTES: [&str; 1] = ["1.1"];
const MAX_ID_BYTES: usize = 256;

pub struct Person {
    pub dn: String,
    pub name: String,
    pub id: Vec<u8>,
}

/// Searches through a connection that is bound as the search account.
pub struct Lookup<'a> {
    connection: &'a mut Connection,
    schema: &'a Schema,
}

impl<'a> Lookup<'a> {
    pub fn new(connection: &'a mut Connection, schema: &'a Schema) -> Self {
        Self { connection, schema }
    }

    /// Finds the one person who matches `filter`. It gives `None` only if there really is none.
    pub async fn person(&mut self, filter: &str) -> Result<Option<Person>, String> {
        let found = self.users(filter).await?;
        match found.as_slice() {
            [] => self.require_visible_users().await.map(|()| None),
            [entry] => self.read_person(entry).map(Some),
            [first, second, ..] => Err(format!("{} and {} have the same name or id", first.dn, second.dn)),
        }
    }

    /// Fails unless the search account sees some user, with a name and an id.
    pub async fn require_visible_users(&mut self) -> Result<(), String> {
        let Schema { user_base, name_attribute, id_attribute, .. } = self.schema;
        match self.users(&self.schema.any_user()).await?.first() {
            Some(entry) => self.read_person(entry).map(drop),
            None => Err(format!("it shows no user under {user_base} who has {name_attribute} and {id_attribute}")),
        }
    }

    /// Gives the rights of the first group of the config file that the person is in.
    pub async fn standing(&mut self, person: &Person) -> Result<Standing, String> {
        let mut group_dns = Vec::new();
        let mut missing = Vec::new();
        for group in &self.schema.groups {
            let Some(group_dn) = self.group_dn(&group.name).await? else {
                missing.push(&group.name);
                continue;
            };
            let (entry, filter) = self.schema.membership_test(&person.dn, &person.name, &group_dn);
            if self.matches(entry, Scope::Base, &filter).await? {
                if missing.is_empty() {
                    return Ok(Standing::Member(group.rights.clone()));
                }
                // The person may be in a missing group too, and a demotion would end what they own.
                break;
            }
            group_dns.push(group_dn);
        }
        if !missing.is_empty() {
            let missing = some_of(&missing);
            return Ok(Standing::Doubtful(format!("Access is unknown, since the directory does not show {missing}")));
        }
        if !self.shows_members(&group_dns).await? {
            return Ok(Standing::Doubtful("The directory shows no member of any group that has access".into()));
        }
        Ok(Standing::NoAccess)
    }

    /// Lists the groups of the config file that cannot be found. It fails if the others show no member.
    pub async fn missing_groups(&mut self) -> Result<Vec<String>, String> {
        let mut group_dns = Vec::new();
        let mut missing = Vec::new();
        for group in &self.schema.groups {
            match self.group_dn(&group.name).await? {
                Some(dn) => group_dns.push(dn),
                None => missing.push(group.name.clone()),
            }
        }
        if !group_dns.is_empty() && !self.shows_members(&group_dns).await? {
            return Err("it shows no member of any group that has access, so check “membership”".into());
        }
        Ok(missing)
    }

    /// Whether the attributes that say who is in a group can be read at all.
    async fn shows_members(&mut self, group_dns: &[String]) -> Result<bool, String> {
        if self.schema.membership != Membership::Search {
            return self.matches(&self.schema.user_base, Scope::Subtree, "(memberOf=*)").await;
        }
        for dn in group_dns {
            if self.matches(dn, Scope::Base, "(|(member=*)(uniqueMember=*)(memberUid=*))").await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Finds a group by its DN or its `cn`. A `cn` that two groups have finds neither, since anyone who may add a group
    /// could otherwise gain the other's rights.
    async fn group_dn(&mut self, name: &str) -> Result<Option<String>, String> {
        let found = if is_dn(name) {
            self.connection.search(name, Scope::Base, "(objectClass=*)", &NO_ATTRIBUTES).await?
        } else {
            self.connection.search(&self.schema.group_base, Scope::Subtree, &group_named(name), &NO_ATTRIBUTES).await?
        };
        Ok(<[_; 1]>::try_from(found).ok().map(|[group]| group.dn))
    }

    async fn matches(&mut self, base: &str, scope: Scope, filter: &str) -> Result<bool, String> {
        Ok(!self.connection.search(base, scope, filter, &NO_ATTRIBUTES).await?.is_empty())
    }

    async fn users(&mut self, filter: &str) -> Result<Vec<SearchEntry>, String> {
        let Schema { user_base, name_attribute, id_attribute, .. } = self.schema;
        self.connection.search(user_base, Scope::Subtree, filter, &[name_attribute, id_attribute]).await
    }

    fn read_person(&self, entry: &SearchEntry) -> Result<Person, String> {
        let Schema { name_attribute, id_attribute, .. } = self.schema;
        let lacks = |attribute| format!("it shows no usable {attribute} of {}", entry.dn);
        let name = first_value(entry, name_attribute).and_then(|name| String::from_utf8(name).ok());
        let id = first_value(entry, id_attribute).filter(|id| (1..=MAX_ID_BYTES).contains(&id.len()));
        Ok(Person {
            dn: entry.dn.clone(),
            name: name.ok_or_else(|| lacks(name_attribute))?,
            id: id.ok_or_else(|| lacks(id_attribute))?,
        })
    }
}

/// Gives an attribute's first value. The library files a binary value under text if it happens to be valid UTF-8.
fn first_value(entry: &SearchEntry, attribute: &str) -> Option<Vec<u8>> {
    let texts = entry.attrs.iter().map(|(name, values)| (name, values.first().map(String::as_bytes)));
    let binaries = entry.bin_attrs.iter().map(|(name, values)| (name, values.first().map(Vec::as_slice)));
    let mut named = texts.chain(binaries).filter(|(name, _)| name.eq_ignore_ascii_case(attribute));
    named.find_map(|(_, value)| value).map(<[u8]>::to_vec)
}
