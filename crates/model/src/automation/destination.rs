//! Destinations, which receive webhooks and the requests of HTTP steps, and the deliveries that are made to them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::executions::execution::ExecutionId;

words! {
    /// What a destination is sent: each event as `json`, a `chat` message for Slack, Mattermost or Google Chat, a card
    /// for Microsoft `teams`, or `mail`.
    #[derive(Default)]
    pub enum Format {
        /// The body is the event, as the API returns it.
        #[default]
        Json,
        /// The body is `{"text": …}`.
        #[serde(alias = "slack")]
        Chat,
        /// The body has an Adaptive Card.
        Teams,
        /// The destination's URL is `mailto:` and some addresses.
        Mail,
    }
}

/// The settings with which a destination is created or changed.
// This type is not `Debug`, because the URL may be a secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct DestinationRequest {
    /// The URL to send to. Only its origin is ever shown. A change that leaves this out keeps the current URL and
    /// `authorization`.
    pub url: Option<String>,
    /// The value of the `Authorization` header to send.
    pub authorization: Option<String>,
    /// Whether a change of the URL keeps the stored `authorization`. That is refused if the host changes too.
    pub keep_authorization: bool,
    /// The event types, or patterns such as `run.*`, to send. With none, the destination serves only HTTP steps.
    pub events: Vec<String>,
    /// A selector for the event's node, or else for any node of its execution. An event with neither is sent anyway.
    pub nodes: Option<String>,
    /// Like `nodes`, for the nodes that have one of these roles.
    pub roles: Vec<String>,
    /// The workflows whose executions' events are sent. An event outside any execution is sent anyway.
    pub workflows: Vec<String>,
    pub format: Format,
}

/// An HTTP endpoint that receives webhooks, or the requests of workflows' HTTP steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Destination {
    pub name: String,
    /// The scheme, host and port of the destination's URL. The rest of the URL may be a secret, and is never shown.
    pub origin: String,
    /// The event types, or patterns such as `run.*`, that are sent to the destination.
    pub events: Vec<String>,
    /// A selector for the event's node, or else for any node of its execution.
    pub nodes: Option<String>,
    #[serde(default)]
    pub roles: Vec<String>,
    #[serde(default)]
    pub workflows: Vec<String>,
    pub format: Format,
    /// The key with which requests to the destination are signed. Only the response that set the URL includes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// The value for `If-Match`. It changes with every save, and reveals nothing of the URL or the header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

words! {
    /// The progress of a request to a destination.
    pub enum DeliveryState { Pending, Delivered, Failed, Cancelled }
}

/// One request to a destination, with the result of the attempts to send it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Delivery {
    pub id: i64,
    pub destination: String,
    pub state: DeliveryState,
    /// The id of the event that is sent, or of the first of a burst, if the request is a webhook.
    pub event: Option<i64>,
    /// The number of further events in the same message.
    #[serde(default)]
    pub more_events: u32,
    /// The execution that made the request, if the request is an HTTP step.
    pub execution: Option<ExecutionId>,
    pub attempts: u32,
    /// The result of the last attempt, in words.
    pub outcome: Option<String>,
    pub created_at: DateTime<Utc>,
    /// When the next attempt is due.
    pub next_at: Option<DateTime<Utc>>,
}
