//! Reads an Amazon SQS queue, through SQS's JSON protocol.

use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use thenward_model::core::text::shorten;

use crate::aws::{Client, Keys};
use crate::{Error, Result};

/// A client of one queue.
pub struct Queue {
    aws: Client,
    url: String,
}

/// A message that has been received and not yet deleted.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Message {
    pub body: String,
    /// The handle that SQS needs to delete the message.
    receipt_handle: String,
}

impl Queue {
    /// Makes a client for the queue at `url`. Without a `region`, the URL's host must name one.
    pub fn new(url: &str, region: Option<String>, keys: Keys) -> Result<Self> {
        let is_queue_url = |url: &Url| matches!(url.scheme(), "http" | "https") && url.path() != "/";
        let Some(mut endpoint) = Url::parse(url).ok().filter(is_queue_url) else {
            return Err(Error("Write url as https://sqs.REGION.amazonaws.com/ACCOUNT/QUEUE".into()));
        };
        endpoint.set_path("/");
        let region_in_host = || {
            let (region, _) = endpoint.host_str()?.strip_prefix("sqs.")?.split_once('.')?;
            Some(region.to_owned())
        };
        let region = region
            .or_else(region_in_host)
            .ok_or_else(|| Error("The queue's url has no region, so set “region”".into()))?;
        Ok(Self { aws: Client::new(keys, "sqs", region, endpoint)?, url: url.to_owned() })
    }

    /// Waits up to 20 seconds for messages. SQS delivers a message again if it is not deleted.
    pub async fn receive(&self) -> Result<Vec<Message>> {
        let mut answer =
            self.call("ReceiveMessage", json!({ "MaxNumberOfMessages": 10, "WaitTimeSeconds": 20 })).await?;
        let messages = answer.get_mut("Messages").map(Value::take).unwrap_or_default();
        let messages: Option<_> =
            serde_json::from_value(messages).map_err(|_| Error("The response is not a valid SQS response".into()))?;
        Ok(messages.unwrap_or_default())
    }

    pub async fn delete(&self, message: &Message) -> Result<()> {
        self.call("DeleteMessage", json!({ "ReceiptHandle": message.receipt_handle })).await?;
        Ok(())
    }

    async fn call(&self, action: &str, mut fields: Value) -> Result<Value> {
        fields["QueueUrl"] = self.url.as_str().into();
        let headers =
            [("content-type", "application/x-amz-json-1.0"), ("x-amz-target", &format!("AmazonSQS.{action}"))];
        let (status, body) = self.aws.post(&headers, fields.to_string()).await?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if status.is_success() {
            return Ok(answer);
        }
        Err(failure(status, &answer))
    }
}

fn failure(status: StatusCode, answer: &Value) -> Error {
    let kind = first_line(&answer["__type"]);
    // The message about a bad signature goes on to quote the request, including its session token.
    let message = first_line(answer.get("message").unwrap_or(&answer["Message"]));
    Error(shorten(format!("SQS answered {status}. {kind} {message}").trim(), 300))
}

/// Returns the first line of a JSON string, or empty text for any other value.
fn first_line(text: &Value) -> &str {
    text.as_str().and_then(|text| text.lines().next()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_line_of_an_error_is_kept_under_either_spelling_of_its_key() {
        for key in ["message", "Message"] {
            let answer = json!({ "__type": "Denied", key: "Not yours\nx-amz-security-token:hunter2" });
            assert_eq!(failure(StatusCode::FORBIDDEN, &answer).0, "SQS answered 403 Forbidden. Denied Not yours");
        }
    }
}
