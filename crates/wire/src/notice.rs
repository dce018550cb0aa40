//! Reads notices that a machine was launched, parked or terminated.
//!
//! A notice is in Thenward's own form, or comes from AWS Auto Scaling: directly, through SNS or through EventBridge.

use serde_json::Value;
use thenward_model::departure::{MachineNotice, MachineState};

use crate::{Malformed, json};

pub const MAX_BYTES: usize = 1 << 20;

/// Reads one notice. Returns `None` if it reports no change of a machine's state, as with a test or a failed launch.
pub fn read(body: &[u8]) -> Result<Option<MachineNotice>, Malformed> {
    if body.len() > MAX_BYTES {
        return Err(Malformed(format!("A notice may be at most {} MiB", MAX_BYTES >> 20)));
    }
    let mut notice: Value = json::read(&json::repair_and_mask(body), "")?;
    // SNS wraps the notice as JSON text.
    if let Some(inner) = notice["Message"].as_str().filter(|_| notice["Type"] == "Notification") {
        notice = json::read(inner, "Message")?;
    }
    // Only Thenward's own form has `instance`.
    if notice.get("instance").is_some() {
        return json::convert(notice, "").map(Some);
    }
    // EventBridge puts the notice's fields under `detail`.
    let fields = notice.get("detail").unwrap_or(&notice);
    let names = [&fields["Event"], &fields["LifecycleTransition"], &notice["detail-type"]];
    let Some(name) = names.into_iter().find_map(Value::as_str) else {
        return Err(Malformed("This is not an Auto Scaling notice, and has no “instance” and “state”".into()));
    };
    let state = match name.trim_start_matches("autoscaling:EC2_INSTANCE_") {
        "LAUNCH" | "LAUNCHING" | "EC2 Instance Launch Successful" => MachineState::Launched,
        "TERMINATING" => MachineState::Terminating,
        "TERMINATE" | "EC2 Instance Terminate Successful" => MachineState::Terminated,
        _ => return Ok(None),
    };
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let instance =
        text(&fields["EC2InstanceId"]).ok_or_else(|| Malformed("The notice has no “EC2InstanceId”".into()))?;
    let is_parked = fields["Destination"] == "WarmPool" || fields["Details"]["Destination"] == "WarmPool";
    Ok(Some(MachineNotice {
        instance,
        state: if is_parked { MachineState::Parked } else { state },
        at: [&fields["Time"], &notice["time"]].into_iter().find_map(|time| time.as_str()?.parse().ok()),
        group: text(&fields["AutoScalingGroupName"]),
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_form_is_read_and_a_move_to_a_warm_pool_parks_the_machine() {
        let event_bridge =
            |kind: &str, detail: Value| json!({ "source": "aws.autoscaling", "detail-type": kind, "detail": detail });
        let lifecycle_hook = |destination| {
            json!({
                "EC2InstanceId": "i-1",
                "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING",
                "Destination": destination,
            })
        };
        let launch = json!({ "EC2InstanceId": "i-1", "Event": "autoscaling:EC2_INSTANCE_LAUNCH" });
        for (body, state) in [
            (json!({ "Type": "Notification", "Message": launch.to_string() }), Some(MachineState::Launched)),
            (lifecycle_hook("EC2"), Some(MachineState::Terminating)),
            (
                event_bridge("EC2 Instance-terminate Lifecycle Action", lifecycle_hook("WarmPool")),
                Some(MachineState::Parked),
            ),
            (
                event_bridge("EC2 Instance Terminate Successful", json!({ "EC2InstanceId": "i-1" })),
                Some(MachineState::Terminated),
            ),
            (event_bridge("EC2 Instance Terminate Unsuccessful", json!({ "EC2InstanceId": "i-1" })), None),
            (json!({ "Event": "autoscaling:EC2_INSTANCE_TERMINATE_ERROR", "EC2InstanceId": "i-1" }), None),
            (json!({ "instance": "vm-7", "state": "parked" }), Some(MachineState::Parked)),
        ] {
            assert_eq!(
                read(format!("\u{feff}{body}\r\n").as_bytes()).unwrap().map(|notice| notice.state),
                state,
                "{body}"
            );
        }
        for garbage in ["", "hello", "[]", "{}", r#"{"Type": "Notification", "Message": "hi"}"#, r#"{"instance": "a"}"#]
        {
            assert!(read(garbage.as_bytes()).is_err(), "{garbage}");
        }
    }
}
