//! Signing in through the LDAP directory or the OIDC provider, whose groups give the user's rights.

use std::net::IpAddr;

use thenward_core::{Error, Result};
use thenward_model::access::account::SignIn;
use thenward_model::core::audit::ActorKind;
use thenward_store::{GroupCheckRow, UserRow, Write};

use super::names::user_name_for;
use super::passwords::MISMATCH;
use super::sources::{Directory, DirectoryRefusal, ExternalIdentity, Standing};
use super::{Sessions, Ticket, commit_sign_in};
use crate::user_changes::{change_rights, create_user, delete_user};

const MAX_DIRECTORY_PASSWORD_BYTES: usize = 1024;
const PASSWORD_EXPIRED: &str = "Your password has expired. Change it in the directory, and sign in again";
const DIRECTORY_UNAVAILABLE: &str = "The directory cannot be used at the moment, so only local users can sign in. \
                                     Try again later. The server's log has the cause";
const NO_REFRESH_TOKEN: &str = "The OIDC provider gave no refresh token";

impl Sessions {
    /// Counts the start of an OIDC sign-in against the address's limit on attempts to sign in.
    pub fn throttle_oidc(&self, address: IpAddr) -> Result<()> {
        self.throttle.count_attempt(address)
    }

    /// Whether the form also takes the directory's names and passwords. The sign-in page tells this to anyone.
    pub fn has_directory(&self) -> bool {
        self.settings.directory.is_some()
    }

    /// Signs in someone whom the provider has authenticated.
    pub async fn sign_in_by_oidc(&self, address: IpAddr, identity: ExternalIdentity) -> Result<Ticket> {
        self.sign_in_external(address, identity, "through OIDC").await
    }

    /// Records a sign-in that the provider refused, or whose answer did not say who it was.
    pub async fn note_oidc_refusal(&self, address: IpAddr, why: &str) -> Result<()> {
        self.audit_refusal("(unknown)", address, why).await
    }

    /// Has the directory check a name and a password that were typed in the form, and signs that person in.
    pub(super) async fn sign_in_by_directory(
        &self,
        directory: &dyn Directory,
        address: IpAddr,
        name: &str,
        password: &str,
    ) -> Result<Ticket> {
        let answer = if may_bind_with(password) && !name.is_empty() {
            directory.authenticate(name, password).await
        } else {
            Err(DirectoryRefusal::Mismatch)
        };
        let refusal = match answer {
            Ok(identity) => return self.sign_in_external(address, identity, "through LDAP").await,
            Err(DirectoryRefusal::Mismatch) => Error::Unauthenticated(MISMATCH),
            Err(DirectoryRefusal::PasswordExpired) => Error::Unauthenticated(PASSWORD_EXPIRED),
            Err(DirectoryRefusal::Unavailable(cause)) => {
                tracing::warn!("A sign-in was refused. {cause}");
                Error::Upstream(DIRECTORY_UNAVAILABLE.into())
            }
        };
        self.audit_typed_refusal(name, address, &refusal.to_string()).await?;
        Err(refusal)
    }

    /// Creates the user on the first sign-in, and sets their rights on each. A user who has lost them all is removed.
    ///
    /// `how` ends the audit entry's sentence.
    async fn sign_in_external(&self, address: IpAddr, identity: ExternalIdentity, how: &str) -> Result<Ticket> {
        let ExternalIdentity { subject, name, standing, refresh_token } = identity;
        let known = self.core.read().user_of_subject(&subject).await?;
        let name = known.map_or_else(|| user_name_for(&name), |known| known.name);

        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        let existing = write.user_named(&name).await?;
        // Anyone may be able to choose their name at the provider, so a matching name proves nothing.
        if existing.as_ref().is_some_and(|user| user.subject.as_ref() != Some(&subject)) {
            return self
                .commit_and_refuse(write, &name, address, format!("The name {name} belongs to another user"))
                .await;
        }
        let rights = match standing {
            Standing::Member(rights) => rights,
            Standing::Doubtful(why) | Standing::Unknown(why) => {
                return self.commit_and_refuse(write, &name, address, why).await;
            }
            Standing::NoAccess | Standing::SignedOut => {
                if let Some(user) = existing.filter(|_| standing == Standing::NoAccess) {
                    delete_user(&self.ownership, &mut write, &name, &user).await?;
                }
                let why = format!("No group of {name} has any access to Thenward");
                return self.commit_and_refuse(write, &name, address, why).await;
            }
        };
        let mut user = match existing {
            Some(user) => user,
            None => create_user(&mut write, &name, &name, &rights).await?,
        };
        if let Some(why) = super::why_suspended(&user) {
            return self.commit_and_refuse(write, &name, address, why).await;
        }
        user.subject = Some(subject.clone());
        change_rights(&self.ownership, &mut write, &name, &mut user, rights).await?;
        let check = self.confirmed_check(&write, &user, subject, refresh_token)?;
        write.group_check_save(&check).await?;
        commit_sign_in(write, user, how).await
    }

    /// Makes the state from which the later checks of the user's groups start.
    fn confirmed_check(
        &self,
        write: &Write,
        user: &UserRow,
        subject: String,
        refresh_token: Option<String>,
    ) -> Result<GroupCheckRow> {
        let lacks_token = SignIn::of_subject(&subject) == SignIn::Oidc && refresh_token.is_none();
        Ok(GroupCheckRow {
            user: user.id,
            name: user.name.clone(),
            subject,
            signed_in_at: user.signed_in_at,
            refresh_token: refresh_token.map(|token| self.core.seal_json(&token)).transpose()?,
            confirmed_at: Some(write.now()),
            problem: lacks_token.then(|| NO_REFRESH_TOKEN.to_owned()),
        })
    }

    /// Commits what was changed in the user's name, audits the refusal, and fails with `why`.
    async fn commit_and_refuse(&self, write: Write, name: &str, address: IpAddr, why: String) -> Result<Ticket> {
        write.commit().await?;
        self.audit_refusal(name, address, &why).await?;
        Err(Error::Forbidden(why))
    }
}

/// A directory takes a bind with an empty password for an anonymous one, and reports success. Some read a password
/// only as far as its first NUL.
fn may_bind_with(password: &str) -> bool {
    (1..=MAX_DIRECTORY_PASSWORD_BYTES).contains(&password.len()) && !password.contains('\0')
}
