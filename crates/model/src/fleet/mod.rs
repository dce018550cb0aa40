//! Nodes, what they report, their roles, and the selectors that choose them.

pub mod catalog;
pub mod comparison;
#[cfg(feature = "check")]
pub mod fact_blocklist;
pub mod facts;
pub mod inventory;
pub mod node;
pub mod package;
pub mod package_version;
pub mod query;
pub mod report;
pub mod role;
#[cfg(feature = "check")]
pub mod role_rules;
pub mod run;
#[cfg(feature = "check")]
pub mod secret_names;
#[cfg(feature = "check")]
pub mod selector;
pub mod selector_text;
pub mod silence;
pub mod source;
pub mod subscription;
pub mod timeline;
pub mod traits;
pub mod value;
