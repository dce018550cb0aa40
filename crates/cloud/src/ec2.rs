//! Amazon EC2, through its query protocol. A mark is a tag, and the call's client token.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use reqwest::StatusCode;
use roxmltree::{Document, Node};
use serde::Deserialize;

use crate::aws::{Client, Keys};
use crate::provider::{Failure, Instance, Order, Provider, Templates};
use crate::{Result, http};

const TAG: &str = "thenward-mark";

type Fields = Vec<(String, String)>;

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

pub struct Ec2 {
    aws: Client,
    templates: Templates<Template>,
}

impl Ec2 {
    pub fn new(region: String, endpoint: Option<&str>, keys: Keys, templates: Templates<Template>) -> Result<Self> {
        let endpoint = http::url(endpoint.unwrap_or(&endpoint_in(&region)))?;
        Ok(Self { aws: Client::new(keys, "ec2", region, endpoint)?, templates })
    }

    async fn call(&self, action: &str, fields: Fields) -> Result<String, Failure> {
        let common = [("Action", action), ("Version", "2016-11-15")];
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(common).extend_pairs(fields).finish();
        http::patiently(|| async {
            let (status, answer) =
                self.aws.post(&[("content-type", "application/x-www-form-urlencoded")], body.clone()).await?;
            let answer = String::from_utf8_lossy(&answer).into_owned();
            if status.is_success() {
                return Ok(answer);
            }
            let document = Document::parse(&answer).ok();
            let [code, message] = ["Code", "Message"].map(|name| {
                document
                    .as_ref()
                    .and_then(|it| it.descendants().find(|node| node.has_tag_name(name))?.text())
                    .unwrap_or_default()
            });
            Err(failure(status, code, message))
        })
        .await
    }
}

#[async_trait::async_trait]
impl Provider for Ec2 {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let template = self.templates.of(&order.role);
        let user_data = BASE64.encode(&order.user_data);
        let mut fields = fields([
            ("ImageId", Some(&template.image)),
            ("InstanceType", Some(&template.instance_type)),
            ("SubnetId", template.subnet.as_ref()),
            ("KeyName", template.key_name.as_ref()),
            ("IamInstanceProfile.Name", template.instance_profile.as_ref()),
            ("ClientToken", Some(&order.mark)),
            ("UserData", Some(&user_data)),
        ]);
        fields
            .extend([("MinCount", "1"), ("MaxCount", "1"), ("TagSpecification.1.ResourceType", "instance")].map(pair));
        fields.extend(
            (1..).zip(&template.security_groups).map(|(number, id)| (format!("SecurityGroupId.{number}"), id.clone())),
        );
        let mut tags = template.tags.clone();
        tags.extend([("Name", &*order.name), (TAG, &order.mark)].map(pair));
        for (number, (key, value)) in (1..).zip(tags) {
            fields.extend(
                [("Key", key), ("Value", value)]
                    .map(|(part, text)| (format!("TagSpecification.1.Tag.{number}.{part}"), text)),
            );
        }
        let made = read(&self.call("RunInstances", fields).await?)?.0.pop();
        Ok(Instance { mark: order.mark.clone(), ..made.ok_or(Failure::Unknown("EC2 named no instance".into()))? })
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        let mut all = Vec::new();
        let mut token = None;
        for _ in 0..http::MAX_PAGES {
            let mut fields = fields([("NextToken", token.as_ref())]);
            fields.extend([("Filter.1.Name", "tag-key"), ("Filter.1.Value.1", TAG), ("MaxResults", "1000")].map(pair));
            let (page, next) = read(&self.call("DescribeInstances", fields).await?)?;
            all.extend(page);
            token = next;
            if token.is_none() {
                return Ok(all);
            }
        }
        Err(Failure::Unknown("EC2's list has no end".into()))
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        self.call("TerminateInstances", fields([("InstanceId.1", Some(&instance.id))])).await.map(drop)
    }
}

fn endpoint_in(region: &str) -> String {
    format!("https://ec2.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" })
}

fn failure(status: StatusCode, code: &str, message: &str) -> Failure {
    let words = format!("EC2 answered {}. {code}: {message}", status.as_u16());
    match code {
        "RequestLimitExceeded" | "Throttling" => Failure::Throttled(words),
        // These come as the server's own faults, but nothing was made.
        _ if code.starts_with("Insufficient") && code.ends_with("Capacity") => Failure::Refused(words),
        // A new id is not known everywhere at once, and a token that was used means that a machine was made.
        "InvalidInstanceID.NotFound" | "IdempotentParameterMismatch" => Failure::Unknown(words),
        _ => http::failure(status, words),
    }
}

fn pair((name, value): (&str, &str)) -> (String, String) {
    (name.to_owned(), value.to_owned())
}

fn fields<const N: usize>(given: [(&str, Option<&String>); N]) -> Fields {
    given.into_iter().filter_map(|(name, value)| Some(pair((name, value?)))).collect()
}

/// The instances that have not ended, and the token of the next page.
fn read(xml: &str) -> Result<(Vec<Instance>, Option<String>), Failure> {
    fn child<'a, 'b>(node: Node<'a, 'b>, name: &str) -> Option<Node<'a, 'b>> {
        node.children().find(|child| child.tag_name().name() == name)
    }
    let text = |node, name| Some(child(node, name)?.text()?.trim().to_owned()).filter(|text| !text.is_empty());
    let document =
        Document::parse(xml).ok().filter(|it| it.root_element().tag_name().name().ends_with("InstancesResponse"));
    let document = document.ok_or(Failure::Unknown("That is not how EC2 answers".into()))?;
    let instance = |item| {
        let state = text(child(item, "instanceState")?, "name")?;
        let tag = child(item, "tagSet")
            .and_then(|tags| tags.children().find(|tag| text(*tag, "key").as_deref() == Some(TAG)));
        let reason = child(item, "stateReason").and_then(|reason| text(reason, "message"));
        let has_ended = matches!(state.as_str(), "shutting-down" | "terminated");
        // One that EC2 could not start is terminated at once, and only this says why.
        let fault = reason.filter(|reason| {
            has_ended && !reason.starts_with("Client.UserInitiated") && !reason.starts_with("Client.InstanceInitiated")
        });
        let id = text(item, "instanceId")?;
        let mark = tag.and_then(|tag| text(tag, "value")).unwrap_or_default();
        (!has_ended || fault.is_some()).then(|| Instance { id, mark, address: text(item, "privateIpAddress"), fault })
    };
    let sets = document.descendants().filter(|node| node.tag_name().name() == "instancesSet");
    Ok((sets.flat_map(|set| set.children()).filter_map(instance).collect(), text(document.root_element(), "nextToken")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_lack_of_capacity_is_a_refusal() {
        let of = |code: &str| failure(StatusCode::INTERNAL_SERVER_ERROR, code, "");
        for kind in ["", "Instance", "Host", "ReservedInstance"] {
            assert!(matches!(of(&format!("Insufficient{kind}Capacity")), Failure::Refused(_)), "{kind}");
        }
        assert!(matches!(of("InternalError"), Failure::Unknown(_)));
    }

    #[test]
    fn china_has_its_own_domain() {
        assert_eq!(endpoint_in("eu-west-1"), "https://ec2.eu-west-1.amazonaws.com");
        assert_eq!(endpoint_in("cn-north-1"), "https://ec2.cn-north-1.amazonaws.com.cn");
    }
}
