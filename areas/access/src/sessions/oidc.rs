//! Signing in someone whom the OIDC provider has authenticated. The protocol itself is the server's job.

use std::net::IpAddr;

use thenward_core::{Error, Result};
use thenward_model::core::audit::ActorKind;
use thenward_model::core::rights::Rights;
use thenward_model::core::text::shorten;
use thenward_store::Write;

use super::{Sessions, Ticket, commit_sign_in};
use crate::user_changes::{change_rights, create_user, delete_user, parse_user_name};

/// Someone whom the OIDC provider has authenticated.
pub struct OidcIdentity {
    /// The provider's id for the person. It includes the provider's own name, since a subject means nothing without it.
    pub subject: String,
    pub name: String,
    /// The rights that the person's groups give, or `None` if no group of theirs has any.
    pub rights: Option<Rights>,
}

impl Sessions {
    /// Counts the start of an OIDC sign-in against the address's limit on attempts to sign in.
    pub fn throttle_oidc(&self, address: IpAddr) -> Result<()> {
        self.throttle.count_attempt(address)
    }

    /// Signs in someone whom the provider has authenticated.
    ///
    /// The user is created on the first sign-in, and gets new rights on each. A user who has lost them all is removed.
    pub async fn sign_in_by_oidc(&self, address: IpAddr, identity: OidcIdentity) -> Result<Ticket> {
        let OidcIdentity { subject, name, rights } = identity;
        let known = self.core.read().user_of_subject(&subject).await?;
        let Some(name) = known.map(|known| known.name).or_else(|| user_name_for(&name)) else {
            let name = shorten(&name, 100);
            let why = format!("The provider calls you “{name}”, which cannot be made into a user name here");
            self.audit_refusal(&name, address, &why).await?;
            return Err(Error::Forbidden(why));
        };

        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        let existing = write.user_named(&name).await?;
        // Anyone may be able to choose their name at the provider, so a matching name proves nothing.
        if existing.as_ref().is_some_and(|user| user.subject.as_ref() != Some(&subject)) {
            return self.commit_and_refuse(write, &name, address, format!("The name {name} is another user's")).await;
        }
        let Some(rights) = rights else {
            if let Some(user) = &existing {
                delete_user(&mut write, &name, user).await?;
            }
            let why = format!("No group of {name} has any access here");
            return self.commit_and_refuse(write, &name, address, why).await;
        };
        let mut user = match existing {
            Some(user) => user,
            None => create_user(&mut write, &name, &name, &rights).await?,
        };
        user.subject = Some(subject);
        change_rights(&mut write, &name, &mut user, rights).await?;
        commit_sign_in(write, user, "through OIDC").await
    }

    /// Commits what was changed in the user's name, audits the refusal as a stranger's, and fails with `why`.
    async fn commit_and_refuse(&self, write: Write, name: &str, address: IpAddr, why: String) -> Result<Ticket> {
        write.commit().await?;
        self.audit_refusal(name, address, &why).await?;
        Err(Error::Forbidden(why))
    }
}

/// Makes a user name from the provider's name for someone. Each character that a user name cannot have becomes `_`.
fn user_name_for(provided: &str) -> Option<String> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "._-@".contains(character);
    parse_user_name(&provided.trim().replace(|character| !is_allowed(character), "_")).ok()
}

#[cfg(test)]
mod tests {
    use super::user_name_for;

    #[test]
    fn a_provider_s_name_is_made_into_a_user_name() {
        assert_eq!(user_name_for("Ann+ops@example.com").as_deref(), Some("ann_ops@example.com"));
        assert_eq!(user_name_for(" Ann Lee ").as_deref(), Some("ann_lee"));
        assert_eq!(user_name_for("東京"), None);
    }
}
