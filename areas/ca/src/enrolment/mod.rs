//! The credentials with which a new machine gets a certificate unattended: [`tokens`] and [`images`].

mod images;
pub(crate) mod ownership;
mod tokens;

use std::sync::Arc;

use thenward_core::{Core, Error, Result};
use thenward_fleet::NodeIndex;
use thenward_model::fleet::role::Choice;
use thenward_pki::policy;

use crate::grants::GrantAdvisor;
use crate::{Bootstrap, RevocationListener};

/// The use cases for enrolment tokens and image certificates.
pub struct Enrolment {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    advisor: Arc<GrantAdvisor>,
    bootstrap: Arc<Bootstrap>,
    listener: Arc<dyn RevocationListener>,
}

impl Enrolment {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        advisor: Arc<GrantAdvisor>,
        bootstrap: Arc<Bootstrap>,
        listener: Arc<dyn RevocationListener>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, advisor, bootstrap, listener })
    }
}

/// Checks what a token or an image grants, and the pattern of names that it is limited to.
fn check_scope(grant: &Choice, names: Option<&str>) -> Result<()> {
    policy::check_grant(grant).map_err(Error::Invalid)?;
    if let Some(pattern) = names {
        policy::check_pattern(pattern).map_err(Error::Invalid)?;
    }
    Ok(())
}
