//! One SQS queue, through SQS's JSON protocol.

use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use thenward_model::core::text::shorten;

use crate::aws::{Client, Keys};
use crate::{Error, Result};

pub struct Queue {
    aws: Client,
    url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Message {
    pub body: String,
    receipt_handle: String,
}

impl Queue {
    /// Without a `region`, the URL must name one.
    pub fn new(url: &str, region: Option<String>, keys: Keys) -> Result<Self> {
        let mut endpoint =
            Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.path() != "/");
        let endpoint = endpoint
            .as_mut()
            .ok_or_else(|| Error("Write url as https://sqs.REGION.amazonaws.com/ACCOUNT/QUEUE".into()))?;
        endpoint.set_path("/");
        let named = || Some(endpoint.host_str()?.strip_prefix("sqs.")?.split_once('.')?.0.to_owned());
        let region = region.or_else(named).ok_or_else(|| Error("Its url names no region, so give one".into()))?;
        Ok(Self { aws: Client::new(keys, "sqs", region, endpoint.clone())?, url: url.to_owned() })
    }

    /// Waits up to 20 s for some. One that is not deleted comes again.
    pub async fn receive(&self) -> Result<Vec<Message>> {
        let mut answer =
            self.call("ReceiveMessage", json!({ "MaxNumberOfMessages": 10, "WaitTimeSeconds": 20 })).await?;
        let messages = answer.get_mut("Messages").map(Value::take).unwrap_or_default();
        let messages: Option<_> =
            serde_json::from_value(messages).map_err(|_| Error("That is not how SQS answers".into()))?;
        Ok(messages.unwrap_or_default())
    }

    pub async fn delete(&self, message: &Message) -> Result<()> {
        self.call("DeleteMessage", json!({ "ReceiptHandle": message.receipt_handle })).await.map(drop)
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
    // The message of a bad signature goes on to quote the request, session token and all.
    let said = [&answer["__type"], answer.get("message").unwrap_or(&answer["Message"])]
        .map(|text| text.as_str().and_then(|text| text.lines().next()).unwrap_or_default());
    Error(shorten(format!("SQS answered {status}. {} {}", said[0], said[1]).trim(), 300))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_s_first_line_is_kept_under_either_spelling() {
        for key in ["message", "Message"] {
            let answer = json!({ "__type": "Denied", key: "Not yours\nx-amz-security-token:hunter2" });
            assert_eq!(failure(StatusCode::FORBIDDEN, &answer).0, "SQS answered 403 Forbidden. Denied Not yours");
        }
    }
}
