//! The provider for Amazon EC2, which uses EC2's query protocol.
//!
//! A machine's [mark](Order::mark) is stored in a tag. It is also the client token of the call that creates the
//! machine, which makes that call safe to repeat.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use reqwest::StatusCode;
use roxmltree::{Document, Node};
use serde::Deserialize;

use crate::aws::{self, Client, Keys};
use crate::provider::{Failure, Instance, Order, Provider, Templates};
use crate::{Result, http};

/// The key of the tag that holds a machine's mark.
const MARK_TAG: &str = "thenward-mark";

/// The parameters of a request.
type Fields = Vec<(String, String)>;

/// The settings of a new instance.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    image: String,
    instance_type: String,
    subnet: Option<String>,
    #[serde(default)]
    security_groups: Vec<String>,
    key_name: Option<String>,
    instance_profile: Option<String>,
    #[serde(default)]
    tags: std::collections::BTreeMap<String, String>,
}

/// One page of an answer that lists instances.
struct Page {
    instances: Vec<Instance>,
    /// The token that asks for the next page, if there is one.
    next_token: Option<String>,
}

/// A client of EC2 in one region.
pub struct Ec2 {
    aws: Client,
    templates: Templates<Template>,
}

impl Ec2 {
    /// Makes a client. Without an `endpoint`, it uses the region's public one.
    pub fn new(region: String, endpoint: Option<&str>, keys: Keys, templates: Templates<Template>) -> Result<Self> {
        let endpoint = http::url(endpoint.unwrap_or(&aws::endpoint("ec2", &region)))?;
        Ok(Self { aws: Client::new(keys, "ec2", region, endpoint)?, templates })
    }

    /// Sends an action, retrying while it is throttled, and returns the answer's XML.
    async fn call(&self, action: &str, fields: Fields) -> Result<String, Failure> {
        let common = [("Action", action), ("Version", "2016-11-15")];
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(common).extend_pairs(fields).finish();
        http::retry_while_throttled(|| async {
            let (status, answer) =
                self.aws.post(&[("content-type", "application/x-www-form-urlencoded")], body.clone()).await?;
            let answer = String::from_utf8_lossy(&answer).into_owned();
            if status.is_success() {
                return Ok(answer);
            }
            let document = Document::parse(&answer).ok();
            let text_of = |name: &str| {
                let element = document.as_ref()?.descendants().find(|node| node.has_tag_name(name))?;
                element.text()
            };
            Err(failure(status, text_of("Code").unwrap_or_default(), text_of("Message").unwrap_or_default()))
        })
        .await
    }
}

#[async_trait::async_trait]
impl Provider for Ec2 {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let template = self.templates.of(&order.role);
        let user_data = BASE64.encode(&order.user_data);
        let mut fields = present_fields([
            ("ImageId", Some(&template.image)),
            ("InstanceType", Some(&template.instance_type)),
            ("SubnetId", template.subnet.as_ref()),
            ("KeyName", template.key_name.as_ref()),
            ("IamInstanceProfile.Name", template.instance_profile.as_ref()),
            ("ClientToken", Some(&order.mark)),
            ("UserData", Some(&user_data)),
        ]);
        fields.extend(
            [("MinCount", "1"), ("MaxCount", "1"), ("TagSpecification.1.ResourceType", "instance")].map(owned_pair),
        );
        for (number, id) in (1..).zip(&template.security_groups) {
            fields.push((format!("SecurityGroupId.{number}"), id.clone()));
        }
        let mut tags = template.tags.clone();
        tags.extend([("Name", &*order.name), (MARK_TAG, &order.mark)].map(owned_pair));
        for (number, (key, value)) in (1..).zip(tags) {
            fields.push((format!("TagSpecification.1.Tag.{number}.Key"), key));
            fields.push((format!("TagSpecification.1.Tag.{number}.Value"), value));
        }
        let mut page = read_page(&self.call("RunInstances", fields).await?)?;
        let created = page.instances.pop().ok_or(Failure::Unknown("EC2's response has no instance id".into()))?;
        Ok(Instance { mark: order.mark.clone(), ..created })
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        let mut all = Vec::new();
        let mut token = None;
        for _ in 0..http::MAX_PAGES {
            let mut fields = present_fields([("NextToken", token.as_ref())]);
            fields.extend(
                [("Filter.1.Name", "tag-key"), ("Filter.1.Value.1", MARK_TAG), ("MaxResults", "1000")].map(owned_pair),
            );
            let page = read_page(&self.call("DescribeInstances", fields).await?)?;
            all.extend(page.instances);
            token = page.next_token;
            if token.is_none() {
                return Ok(all);
            }
        }
        Err(Failure::Unknown("EC2's list of instances has too many pages".into()))
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        self.call("TerminateInstances", present_fields([("InstanceId.1", Some(&instance.id))])).await?;
        Ok(())
    }
}

/// Classifies an error answer by EC2's error code, or else by its HTTP status.
fn failure(status: StatusCode, code: &str, message: &str) -> Failure {
    let description = format!("EC2 answered {}. {code}: {message}", status.as_u16());
    match code {
        "RequestLimitExceeded" | "Throttling" => Failure::Throttled(description),
        // EC2 reports a lack of capacity as a fault of the server, but no instance was created.
        _ if code.starts_with("Insufficient") && code.ends_with("Capacity") => Failure::Refused(description),
        // A new instance's id takes time to be known throughout EC2. A client token that was already used means that an
        // instance was created.
        "InvalidInstanceID.NotFound" | "IdempotentParameterMismatch" => Failure::Unknown(description),
        _ => http::failure(status, description),
    }
}

fn owned_pair((name, value): (&str, &str)) -> (String, String) {
    (name.to_owned(), value.to_owned())
}

/// Returns the parameters that have a value.
fn present_fields<const N: usize>(given: [(&str, Option<&String>); N]) -> Fields {
    given.into_iter().filter_map(|(name, value)| Some(owned_pair((name, value?)))).collect()
}

/// Reads an answer to `RunInstances` or `DescribeInstances`.
fn read_page(xml: &str) -> Result<Page, Failure> {
    let is_expected =
        |document: &Document<'_>| document.root_element().tag_name().name().ends_with("InstancesResponse");
    let document = Document::parse(xml).ok().filter(is_expected);
    let document = document.ok_or(Failure::Unknown("The response is not a valid EC2 response".into()))?;
    let sets = document.descendants().filter(|node| node.tag_name().name() == "instancesSet");
    let instances = sets.flat_map(|set| set.children()).filter_map(read_instance).collect();
    Ok(Page { instances, next_token: child_text(document.root_element(), "nextToken") })
}

/// Converts an item of an `instancesSet`. Returns `None` for an instance that has ended, unless a fault ended it.
fn read_instance(item: Node<'_, '_>) -> Option<Instance> {
    let state = child_text(child(item, "instanceState")?, "name")?;
    let has_ended = matches!(state.as_str(), "shutting-down" | "terminated");
    // An instance that EC2 could not start is terminated at once, and only `stateReason` says why.
    let reason = child(item, "stateReason").and_then(|reason| child_text(reason, "message"));
    let fault = reason.filter(|reason| {
        has_ended && !reason.starts_with("Client.UserInitiated") && !reason.starts_with("Client.InstanceInitiated")
    });
    if has_ended && fault.is_none() {
        return None;
    }
    let id = child_text(item, "instanceId")?;
    let is_mark = |tag: &Node<'_, '_>| child_text(*tag, "key").as_deref() == Some(MARK_TAG);
    let mark_tag = child(item, "tagSet").and_then(|tags| tags.children().find(is_mark));
    let mark = mark_tag.and_then(|tag| child_text(tag, "value")).unwrap_or_default();
    Some(Instance { id, mark, address: child_text(item, "privateIpAddress"), fault })
}

fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    node.children().find(|child| child.tag_name().name() == name)
}

/// Returns the trimmed text of the named child element, unless it is missing or empty.
fn child_text(node: Node<'_, '_>, name: &str) -> Option<String> {
    let text = child(node, name)?.text()?.trim();
    (!text.is_empty()).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_lack_of_capacity_is_a_refusal() {
        let failure_of = |code: &str| failure(StatusCode::INTERNAL_SERVER_ERROR, code, "");
        for kind in ["", "Instance", "Host", "ReservedInstance"] {
            assert!(matches!(failure_of(&format!("Insufficient{kind}Capacity")), Failure::Refused(_)), "{kind}");
        }
        assert!(matches!(failure_of("InternalError"), Failure::Unknown(_)));
    }
}
