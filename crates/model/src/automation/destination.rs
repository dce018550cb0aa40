//! Where webhooks and HTTP steps go, and what became of each request.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::executions::execution::ExecutionId;

words! {
    #[derive(Default)]
    pub enum Format {
        /// The event, as the API gives it.
        #[default]
        Json,
        /// `{"text": …}`, as Slack, Mattermost and Google Chat take it.
        Chat,
    }
}

/// Not `Debug`, since an address may be a secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct DestinationRequest {
    /// Only its host is ever shown. A change that leaves it out keeps it, and the authorization.
    pub url: Option<String>,
    /// The value of that header.
    pub authorization: Option<String>,
    /// Types or patterns. With none, it serves only HTTP steps.
    pub events: Vec<String>,
    /// A selector that an event's node must match.
    pub nodes: Option<String>,
    pub format: Format,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Destination {
    pub name: String,
    /// Its scheme, host and port.
    pub origin: String,
    pub events: Vec<String>,
    pub nodes: Option<String>,
    pub format: Format,
    /// Its requests are signed with this. It is only in the answer that set its address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

words! {
    pub enum DeliveryState { Pending, Delivered, Failed, Cancelled }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Delivery {
    pub id: i64,
    pub destination: String,
    pub state: DeliveryState,
    /// The event that it tells of, or the execution whose step it is.
    pub event: Option<i64>,
    pub execution: Option<ExecutionId>,
    pub attempts: u32,
    /// Of the last attempt.
    pub outcome: Option<String>,
    pub created_at: DateTime<Utc>,
    pub next_at: Option<DateTime<Utc>>,
}
