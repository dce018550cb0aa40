//! What the fleet asks of higher areas, as traits that they implement.

use std::sync::Arc;

use thenward_core::Result;
use thenward_model::fleet::selector::FactPath;
use thenward_pki::Peer;
use thenward_store::Db;

/// Says which optional events some trigger or destination is waiting for.
#[async_trait::async_trait]
pub trait Watchers: Send + Sync {
    /// The list for one revision of the definitions. `db` may be a transaction, so all reads must go through it.
    async fn watch_list(&self, db: &mut Db, revision: i64) -> Result<Arc<WatchList>>;
}

/// The events that are recorded only on request, because there would be too many to record for nobody.
#[derive(Debug, Clone, Default)]
pub struct WatchList {
    /// A change to one of these facts makes a `fact.changed` event.
    pub facts: Vec<FactPath>,
    /// A change to a resource that fits one of these patterns makes a `resource.changed` event.
    pub resources: Vec<String>,
    /// Whether each good run makes a `run.succeeded` event.
    pub wants_good_runs: bool,
}

/// What the CA knows of the certificates behind the data that the fleet receives.
#[async_trait::async_trait]
pub trait CertificateChecks: Send + Sync {
    /// Fails unless the client's certificate is still valid.
    async fn check_certificate(&self, db: &mut Db, peer: &Peer) -> Result<()>;

    /// Fails unless the certificate named `holder` may ask a compiler for the catalog of `node`.
    async fn check_compile(&self, db: &mut Db, holder: &str, node: &str) -> Result<()>;

    /// Fails if the name's last certificate is revoked, and the name has no other.
    async fn check_not_revoked(&self, db: &mut Db, name: &str) -> Result<()>;

    /// Whether a node of this name could be using an image's shared certificate.
    async fn may_be_shared(&self, db: &mut Db, name: &str) -> Result<bool>;
}

/// The Puppet Server that `[puppet_server]` names. An error is a sentence that says what to do.
#[async_trait::async_trait]
pub trait PuppetServer: Send + Sync {
    /// Lists the classes that an environment defines, or gives `None` if there is no such environment.
    async fn classes(&self, environment: &str) -> Result<Option<Vec<String>>, String>;
}
