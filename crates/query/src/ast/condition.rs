//! Reads the conditions of a query in its JSON form, such as `["=", "certname", "web1"]`, into a [`Filter`].

use std::cmp::Ordering;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use regex::{Regex, RegexBuilder};
use serde_json::{Value, json};
use thenward_model::fleet::selector::{MAX_COMPILED_PATTERN_BYTES, describe_regex_error};

use super::{check_field_count, field, field_or_pattern, malformed, one_or_many, split_clause};
use crate::comparison::Key;
use crate::entity::Kind;
use crate::field::Segment;
use crate::filter::Members;
use crate::row::time_text;
use crate::{Entity, Field, Filter, MAX_DEPTH, Output, Query, Refused, Result, Test, excerpt, refuse};

/// Reads one condition on `entity`. `depth` is how deeply the clause is nested in the whole query.
pub fn condition(entity: Entity, clause: &Value, depth: usize) -> Result<Filter> {
    if depth > MAX_DEPTH {
        return refuse(format!("A query may nest at most {MAX_DEPTH} levels deep"));
    }
    let inner = |clause: &Value| condition(entity, clause, depth + 1);
    let (operator, operands) = split_clause(clause)?;
    Ok(match (operator, operands) {
        ("and", [_, ..]) => Filter::All(operands.iter().map(inner).collect::<Result<_>>()?),
        ("or", [_, ..]) => disjunction(operands.iter().map(inner).collect::<Result<_>>()?),
        ("not", [clause]) => Filter::Not(Box::new(inner(clause)?)),
        ("null?", [name, Value::Bool(wanted)]) => Filter::Test(searchable_field(entity, name)?, Test::IsNull(*wanted)),
        ("subquery", [Value::String(other), rest @ ..]) => {
            // An implicit subquery is short for an `in` on the fields that relate the two entities.
            let other = Entity::named(other)?;
            let [ours, theirs] =
                entity.relation(other).ok_or_else(|| Refused(format!("{entity} and {other} are not related")))?;
            let extract = [&[json!("extract"), json!(theirs)], rest].concat();
            inner(&json!(["in", ours, ["from", other.to_string(), extract]]))?
        }
        ("=" | "~" | "<" | "<=" | ">" | ">=" | "in", [Value::Array(place), operand]) if is_shorthand(place) => {
            shorthand(entity, operator, (&place[0], &place[1]), operand, depth)?
        }
        ("=" | "~" | "<" | "<=" | ">" | ">=", [name, operand])
            if let Ok(field) = field_or_pattern(entity, name)
                && entity == Entity::Inventory
                && field.has_pattern() =>
        {
            let passes = inner(&has_matching_fact(&field, Some(json!([operator, "value", operand]))))?;
            let lacks_fact = Filter::Not(Box::new(inner(&has_matching_fact(&field, None))?));
            // A field with a pattern has no value, so a node that lacks the fact gives NULL, as it does in PuppetDB.
            let null = Filter::equals(field, true);
            Filter::Any(vec![passes, Filter::All(vec![lacks_fact, null])])
        }
        ("in", [names, source]) => membership(entity, names, source, depth)?,
        ("=" | "~" | "~>" | "<" | "<=" | ">" | ">=", [name, operand]) => comparison(entity, operator, name, operand)?,
        ("and" | "or" | "not" | "null?" | "subquery" | "in" | "=" | "~" | "~>" | "<" | "<=" | ">" | ">=", _) => {
            return malformed(clause);
        }
        _ => return refuse(format!("The operator {} is not supported here", excerpt(&clause[0]))),
    })
}

/// Builds the filter for an `or` of one or more parts.
///
/// Equality tests on a single text field become one lookup in a set, which is quicker. Bolt names its nodes in a long
/// `or` of that kind.
fn disjunction(parts: Vec<Filter>) -> Filter {
    let Filter::Test(first_field, _) = &parts[0] else { return Filter::Any(parts) };
    let equal_value = |part: &Filter| match part {
        Filter::Test(field, Test::Equals(value)) if field == first_field && field.kind == Kind::Text => {
            Some(vec![Key(Some(value.clone()))])
        }
        _ => None,
    };
    match parts.iter().map(equal_value).collect::<Option<Vec<_>>>() {
        Some(values) => Filter::Among(vec![first_field.clone()], Members::new(values.into_iter())),
        None => Filter::Any(parts),
    }
}

/// Whether a list in the place of a field's name is `["fact", NAME]`, `["parameter", NAME]` or `["node", NAME]`.
fn is_shorthand(place: &[Value]) -> bool {
    matches!(place, [Value::String(kind), Value::String(_)] if ["fact", "parameter", "node"].contains(&kind.as_str()))
}

/// Reads a condition on `["fact", NAME]`, `["parameter", NAME]` or `["node", "active"]`.
fn shorthand(
    entity: Entity,
    operator: &str,
    (kind, name): (&Value, &Value),
    operand: &Value,
    depth: usize,
) -> Result<Filter> {
    let rewritten = match (kind.as_str(), operator, operand) {
        (Some("fact"), ..) => {
            let facts = json!(["and", ["=", "name", name], [operator, "value", operand]]);
            json!(["in", "certname", ["from", "facts", ["extract", "certname", facts]]])
        }
        (Some("node"), "=", Value::Bool(is_active)) if name == "active" => {
            json!(["=", "node_state", if *is_active { "active" } else { "inactive" }])
        }
        (Some("parameter"), "=", _) => {
            let path = vec![Segment::Key(name.as_str().unwrap_or_default().to_owned())];
            let field = Field { path, ..Field::read(entity, "parameters")? };
            return Ok(Filter::Test(field, Test::HasExactly(operand.clone())));
        }
        _ => return refuse(format!("“{operator}” is not supported on {}", excerpt(&json!([kind, name])))),
    };
    condition(entity, &rewritten, depth + 1)
}

/// Builds a subquery that holds for a node if a fact at the field's path, which has `match()`, passes `value_test`.
fn has_matching_fact(field: &Field, value_test: Option<Value>) -> Value {
    let top = (field.name == "trusted").then(|| Segment::Key("trusted".into()));
    let segments: Vec<_> = top.into_iter().chain(field.path.iter().cloned()).collect();
    let part = |segment: &Segment| match segment {
        Segment::Key(key) => json!(format!("^{}$", regex::escape(key))),
        Segment::Index(position) => json!(position),
        Segment::Pattern(source) => json!(format!("^(?:{source})$")),
    };
    let mut tests = vec![json!("and"), json!(["~>", "path", Vec::from_iter(segments.iter().map(part))])];
    tests.extend(value_test);
    if let Some(Segment::Key(fact)) = segments.first() {
        tests.push(json!(["=", "name", fact]));
    }
    json!(["in", "certname", ["from", "fact_contents", ["extract", "certname", tests]]])
}

/// Reads `["in", names, source]`, where the source is an array of values or a subquery.
fn membership(entity: Entity, names: &Value, source: &Value, depth: usize) -> Result<Filter> {
    let fields: Vec<_> = check_field_count(one_or_many(names))?
        .iter()
        .map(|name| searchable_field(entity, name))
        .collect::<Result<_>>()?;
    let subquery = match (split_clause(source)?, &fields[..]) {
        (("array", [Value::Array(values)]), [field]) if field.kind != Kind::Tags => {
            let keys =
                values.iter().map(|value| Ok(vec![Key(Some(literal(field, value)?))])).collect::<Result<Vec<_>>>()?;
            return Ok(Filter::Among(fields, Members::new(keys.into_iter())));
        }
        (("from", _), _) => Query::from_clause(source, depth + 1)?,
        (("extract", [outputs, select, rest @ ..]), _) => {
            // This form names its entity as in `["select_facts", CONDITION]`.
            let (name, conditions) = split_clause(select)?;
            let other = match name.replace('-', "_").strip_prefix("select_") {
                Some(entity_name) => Entity::named(entity_name)?,
                None => return malformed(source),
            };
            let clauses = [&[json!(["extract", outputs])], conditions, rest].concat();
            Query::with_clauses(other, &clauses, depth + 1)?
        }
        _ => return malformed(&json!(["in", names, source])),
    };
    let is_comparable =
        |(ours, theirs): (&Field, &Output)| theirs.field().is_none_or(|theirs| theirs.kind == ours.kind);
    if subquery.outputs.len() != fields.len() || !fields.iter().zip(&subquery.outputs).all(is_comparable) {
        return refuse(format!("The subquery for {} must extract as many fields, of the same types", excerpt(names)));
    }
    Ok(Filter::Subquery(fields, Box::new(subquery)))
}

/// Reads `[operator, name, operand]`, which compares a field with a value or a pattern.
fn comparison(entity: Entity, operator: &str, name: &Value, operand: &Value) -> Result<Filter> {
    // PuppetDB gives these three fields a meaning of their own.
    match (operator, name.as_str(), operand) {
        (_, Some("tag"), Value::String(tag)) if entity == Entity::Resources => {
            return comparison(entity, operator, &"tags".into(), &tag.to_lowercase().into());
        }
        ("=", Some("node_state"), Value::String(state)) => {
            let field = searchable_field(entity, name)?;
            return match state.to_lowercase().as_str() {
                "any" => Ok(Filter::Test(field, Test::IsNull(false))),
                state @ ("active" | "inactive") => Ok(Filter::equals(field, state)),
                _ => refuse("“node_state” must be active, inactive or any"),
            };
        }
        ("=", Some("type"), _) if entity == Entity::Reports && operand == "any" => return Ok(Filter::All(Vec::new())),
        _ => {}
    }
    let field = searchable_field(entity, name)?;
    let is_ordered = matches!(field.kind, Kind::Number | Kind::Time | Kind::Document)
        || (field.kind == Kind::Value && operand.is_number());
    let test = match (operator, operand) {
        ("=", Value::Null) => Test::IsNull(true),
        ("=", _) => Test::Equals(literal(&field, operand)?),
        ("~", Value::String(source))
            if matches!(field.kind, Kind::Text | Kind::Tags | Kind::Value | Kind::Document) =>
        {
            Test::Matches(compile_pattern(source)?)
        }
        ("~>", Value::Array(parts)) if field.kind == Kind::Path => {
            let part = |part: &Value| match (part.as_str(), part.as_u64()) {
                // PuppetDB matches a whole key in `fact_paths`, and any part of a key in `fact_contents`.
                (Some(source), _) if entity == Entity::FactPaths => compile_pattern(&format!("^(?:{source})$")).map(Ok),
                (Some(source), _) => compile_pattern(source).map(Ok),
                (_, Some(position)) => Ok(Err(position)),
                _ => malformed(operand),
            };
            Test::PathMatches(parts.iter().map(part).collect::<Result<_>>()?)
        }
        ("<" | "<=" | ">" | ">=", _) if is_ordered => {
            let side = if operator.starts_with('<') { Ordering::Less } else { Ordering::Greater };
            Test::Compares { bound: literal(&field, operand)?, side, or_equal: operator.ends_with('=') }
        }
        _ => return refuse(format!("“{operator}” with {} is not supported on “{}”", excerpt(operand), field.label)),
    };
    Ok(Filter::Test(field, test))
}

/// Reads the name of a field, and refuses a field that cannot be used in a condition.
fn searchable_field(entity: Entity, name: &Value) -> Result<Field> {
    match field(entity, name)? {
        field if field.kind == Kind::Opaque => refuse(format!("“{}” of {entity} cannot be searched", field.label)),
        field => Ok(field),
    }
}

/// Checks that a value suits the field's type, and returns it in the form that rows use.
fn literal(field: &Field, value: &Value) -> Result<Value> {
    let (checked, wanted) = match field.kind {
        Kind::Text | Kind::Tags => (value.is_string().then(|| value.clone()), "text"),
        Kind::Number => (value.is_number().then(|| value.clone()), "a number"),
        Kind::Flag => (value.is_boolean().then(|| value.clone()), "true or false"),
        Kind::Path => (value.is_array().then(|| value.clone()), "a list"),
        Kind::Time => (value.as_str().and_then(normalize_time).map(Value::from), "a time such as 2026-01-31T12:00:00Z"),
        Kind::Value | Kind::Document | Kind::Opaque => return Ok(value.clone()),
    };
    checked.ok_or_else(|| Refused(format!("“{}” takes {wanted}, not {}", field.label, excerpt(value))))
}

/// Converts a time or a date to the form that rows use. One without a zone is in UTC.
fn normalize_time(text: &str) -> Option<String> {
    if let Ok(at) = text.parse::<DateTime<chrono::Utc>>() {
        return Some(time_text(at));
    }
    let without_zone = match text.parse::<NaiveDateTime>() {
        Ok(at) => at,
        Err(_) => text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN),
    };
    Some(time_text(without_zone.and_utc()))
}

/// Compiles a regular expression. It refuses the escapes that mean something else to PuppetDB.
fn compile_pattern(source: &str) -> Result<Regex> {
    let unusable =
        |why: &str| Refused(format!("The regular expression {} is not supported: {why}", excerpt(&source.into())));
    // Splitting at each escaped backslash first leaves only the backslashes that start another escape.
    let mut escapes = source.split("\\\\").flat_map(|part| part.split('\\').skip(1));
    if escapes.any(|escaped| escaped.starts_with(['b', 'B', '<', '>'])) {
        return Err(unusable("\\b, \\B, \\< and \\> have different meanings in PuppetDB"));
    }
    let built = RegexBuilder::new(source).dot_matches_new_line(true).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
    built.map_err(|error| unusable(&describe_regex_error(source, &error)))
}
