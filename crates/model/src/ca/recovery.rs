//! Recovering the revocations that a restore has lost, from a CRL that was signed before it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::text::{count, some_of};

/// The path to which an agent posts a CRL that lists more than the server's does.
pub const OFFER_PATH: &str = "/revocations/v1";
/// The header by which a restored server asks a connecting agent for any CRL with revocations since its backup.
///
/// Its value is the time of the backup, in seconds since 1970.
pub const BACKUP_TIME_HEADER: &str = "thenward-restored-from";

words! {
    /// When a CRL was signed, as its number shows. Only `after_backup` can list what a restore has lost.
    pub enum CrlAge { BeforeBackup, AfterBackup, AfterRestore }
}

/// What a CRL has added to the revocations on record.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Recovered {
    /// The names whose certificates were valid here, and are now revoked.
    pub names: Vec<String>,
    /// The serials that were not on record, because they were signed after the backup. They are now revoked too.
    pub serials: Vec<String>,
    /// When the CRL was signed. It is null if no backup has been restored.
    pub signed: Option<CrlAge>,
}

impl fmt::Display for Recovered {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let later = format!("{} signed after the backup", count(self.serials.len(), "certificate"));
        match (self.names.is_empty(), self.serials.is_empty()) {
            (true, true) => formatter.write_str(match self.signed {
                Some(CrlAge::BeforeBackup) => "The CRL predates the backup, so it lists nothing that was revoked since",
                Some(CrlAge::AfterRestore) => "The CRL was signed after the restore, so it lists nothing that was lost",
                Some(CrlAge::AfterBackup) | None => "Every revocation in the CRL was already on record",
            }),
            (true, false) => write!(formatter, "Revoked again: {later}"),
            (false, true) => write!(formatter, "Revoked again: {}", some_of(&self.names)),
            (false, false) => write!(formatter, "Revoked again: {}, and {later}", some_of(&self.names)),
        }
    }
}
