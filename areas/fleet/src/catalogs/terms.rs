//! Short hashes of tags and parameters. A block that lacks a term has no resource with that tag or parameter.
//!
//! Terms are stored, so these functions must never change their results.

use std::hash::Hasher;

use serde_json::Value;
use siphasher::sip::SipHasher13;

pub(super) fn of_tag(tag: &str) -> u16 {
    term(&[b"tag", tag.as_bytes()])
}

pub(super) fn of_parameter(name: &str) -> u16 {
    term(&[b"parameter", name.as_bytes()])
}

/// The term for a parameter with a value. Only a string, a number or a boolean has one.
pub(super) fn of_value(name: &str, value: &Value) -> Option<u16> {
    let with = |bytes: &[u8]| term(&[b"value", name.as_bytes(), bytes]);
    match value {
        Value::String(text) => Some(with(text.as_bytes())),
        // A query takes 1 and 1.0 to be equal. Adding zero makes -0.0 equal to 0.0 too.
        Value::Number(number) => Some(with(&(number.as_f64()? + 0.0).to_le_bytes())),
        Value::Bool(flag) => Some(with(&[u8::from(*flag)])),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

fn term(parts: &[&[u8]]) -> u16 {
    let mut hasher = SipHasher13::new();
    for part in parts {
        hasher.write(part);
    }
    hasher.finish() as u16
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn terms_are_as_they_were_stored() {
        let values = [json!("root"), json!(80), json!(true)].map(|value| of_value("owner", &value).unwrap());
        assert_eq!((of_tag("web"), of_parameter("owner"), values), (2896, 52705, [58066, 34465, 24775]));
    }
}
