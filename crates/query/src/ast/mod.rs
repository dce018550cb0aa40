//! Reads and checks a query in its JSON form, which PuppetDB calls the AST.
//!
//! A clause is a list that starts with an operator. This file reads the clauses that shape the answer, such as
//! `extract` and `order_by`, and `condition.rs` reads those that filter rows.

mod condition;
mod cost;

use serde_json::Value;

pub(crate) use self::condition::condition;
use self::cost::check_field_count;
use crate::entity::Kind;
use crate::formatting::{self, Formatting};
use crate::{Entity, Field, Filter, Function, Order, Output, Query, Refused, Result, excerpt, refuse};

/// Splits a clause into its operator and its operands.
fn split_clause(clause: &Value) -> Result<(&str, &[Value])> {
    match clause.as_array().and_then(|items| items.split_first()) {
        Some((Value::String(operator), rest)) => Ok((operator, rest)),
        _ => refuse(format!("{} is not a clause: expected a list that starts with an operator", excerpt(clause))),
    }
}

/// Refuses a clause whose operands do not suit its operator.
fn malformed<T>(clause: &Value) -> Result<T> {
    refuse(format!("{} has the wrong arguments for its operator", excerpt(clause)))
}

fn field(entity: Entity, name: &Value) -> Result<Field> {
    match field_or_pattern(entity, name)? {
        field if field.has_pattern() => refuse("match() is supported only in comparisons of “facts” and “trusted”"),
        field => Ok(field),
    }
}

fn field_or_pattern(entity: Entity, name: &Value) -> Result<Field> {
    let name = name.as_str().ok_or_else(|| Refused(format!("{} is not the name of a field", excerpt(name))))?;
    Field::read(entity, name)
}

/// Returns the items of a list. Any other value, and a `["function", …]` clause, is taken as a list of one.
fn one_or_many(value: &Value) -> &[Value] {
    match value.as_array() {
        Some(items) if items.first().is_none_or(|first| first != "function") => items,
        _ => std::slice::from_ref(value),
    }
}

impl Query {
    /// Reads and checks a query. With no `ast`, the query asks for every row.
    ///
    /// `entity` is the entity that the URL names. It is `None` for the root URL, where the query must start with
    /// `from`.
    pub fn read(entity: Option<Entity>, ast: Option<&Value>) -> Result<Self> {
        if let Some(ast) = ast {
            cost::check(ast)?;
        }
        let query = match (entity, ast.filter(|ast| !ast.is_null())) {
            (Some(entity), None) => Self::all_rows(entity),
            (_, Some(ast)) if split_clause(ast)?.0 == "from" => Self::from_clause(ast, 0)?,
            (Some(entity), Some(ast)) => Self::with_clauses(entity, std::slice::from_ref(ast), 0)?,
            (None, _) => return refuse("A query here must be PQL, or start with [\"from\", ENTITY]"),
        };
        match entity {
            Some(entity) if entity != query.entity => {
                refuse(format!("This route queries {entity}, not {}", query.entity))
            }
            _ => Ok(query),
        }
    }

    /// Replaces the query's order with that of the URL parameter `order_by`, which is `[{"field": …, "order": …}]`.
    pub fn order_as(&mut self, orders: &Value) -> Result<()> {
        let to_clause = |order: &Value| match (order.get("field"), order.get("order")) {
            (Some(field), direction) => {
                Ok(Value::from(vec![field.clone(), direction.cloned().unwrap_or("asc".into())]))
            }
            _ => refuse(format!("In “order_by”: {} has no “field”", excerpt(order))),
        };
        let orders = orders.as_array().ok_or_else(|| Refused("“order_by” must be a list".into()))?;
        self.order_by =
            check_field_count(orders)?.iter().map(|order| self.order(&to_clause(order)?)).collect::<Result<_>>()?;
        Ok(())
    }

    /// Returns the query for every row of an entity, with the entity's default fields.
    fn all_rows(entity: Entity) -> Self {
        let outputs = entity.default_fields().map(Output::Field).collect();
        Self {
            entity,
            filter: Filter::All(Vec::new()),
            outputs,
            is_extract: false,
            group_by: Vec::new(),
            formatting: None,
            nulls_are_equal: false,
            order_by: Vec::new(),
            limit: None,
            offset: 0,
        }
    }

    /// Reads `["from", ENTITY, CLAUSE…]`.
    fn from_clause(clause: &Value, depth: usize) -> Result<Self> {
        match split_clause(clause)?.1 {
            [Value::String(entity), clauses @ ..] => Self::with_clauses(Entity::named(entity)?, clauses, depth),
            _ => malformed(clause),
        }
    }

    fn with_clauses(entity: Entity, clauses: &[Value], depth: usize) -> Result<Self> {
        let mut query = Self::all_rows(entity);
        for clause in clauses {
            query.apply(clause, depth)?;
        }
        let is_ungrouped = |output: &&Output| matches!(output, Output::Field(field) if !query.group_by.contains(field));
        match query.outputs.iter().find(is_ungrouped) {
            Some(ungrouped) if query.summarizes() => {
                let label = ungrouped.label();
                refuse(format!("“{label}” is extracted together with a function or a grouping, so group by it too"))
            }
            _ => Ok(query),
        }
    }

    /// Adds one clause to the query. A null or empty clause changes nothing.
    fn apply(&mut self, clause: &Value, depth: usize) -> Result<()> {
        if clause.is_null() || clause.as_array().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        let count = |number: &Value| match number.as_u64() {
            Some(number) => Ok(number as usize),
            None => malformed(clause),
        };
        match split_clause(clause)? {
            ("extract", [outputs, rest @ ..]) if !rest.iter().any(|inner| inner[0] == "extract") => {
                let outputs: Vec<_> = check_field_count(one_or_many(outputs))?
                    .iter()
                    .map(|output| self.output(output))
                    .collect::<Result<_>>()?;
                if !outputs.is_empty() {
                    self.outputs = outputs;
                    self.is_extract = true;
                }
                for clause in rest {
                    self.apply(clause, depth)?;
                }
            }
            ("group_by", fields) => {
                let plain = |name: &Value| match self.output(name)? {
                    Output::Field(field) => Ok(field),
                    Output::Function(..) => refuse("Grouping by an aggregate function is not supported"),
                };
                self.group_by = check_field_count(fields)?.iter().map(plain).collect::<Result<_>>()?;
            }
            ("order_by", [Value::Array(orders)]) => {
                self.order_by =
                    check_field_count(orders)?.iter().map(|order| self.order(order)).collect::<Result<_>>()?
            }
            ("limit", [number]) => self.limit = Some(count(number)?),
            ("offset", [number]) => self.offset = count(number)?,
            ("extract" | "order_by" | "limit" | "offset", _) => return malformed(clause),
            _ => self.filter.add_condition(condition(self.entity, clause, depth)?),
        }
        Ok(())
    }

    /// Reads one item of `extract`: the name of a field, or `["function", NAME, FIELD]`.
    fn output(&mut self, output: &Value) -> Result<Output> {
        let (name, arguments) = match output.as_array().map(Vec::as_slice) {
            Some([operator, Value::String(name), arguments @ ..]) if operator == "function" => (name, arguments),
            _ => return Ok(Output::Field(field(self.entity, output)?)),
        };
        if let (formatting::LABEL, [source, Value::String(pattern)]) = (name.as_str(), arguments) {
            let call = Formatting::new(field(self.entity, source)?, pattern)?;
            if *self.formatting.get_or_insert_with(|| call.clone()) != call {
                return refuse("A query may call to_string() with only one field and one pattern");
            }
            return Ok(Output::Field(Formatting::result_field()));
        }
        let function =
            name.parse().map_err(|_| Refused(format!("The function {} is not supported", excerpt(&output[1]))))?;
        let argument = match (function, arguments) {
            (Function::Count, []) => None,
            (_, [name]) => Some(field(self.entity, name)?),
            _ => return malformed(output),
        };
        match (function, argument.as_ref().map(|field| field.kind)) {
            (Function::Count, _)
            | (_, Some(Kind::Number | Kind::Value))
            | (Function::Min | Function::Max, Some(Kind::Text | Kind::Time)) => {
                Ok(Output::Function(function, argument))
            }
            _ => refuse(format!("{name}() is not supported on {}", excerpt(&arguments[0]))),
        }
    }

    /// Reads one item of `order_by`: a name, or `[NAME, DIRECTION]`. The name is a field's, or an extracted function's.
    fn order(&self, order: &Value) -> Result<Order> {
        let (name, direction) = match one_or_many(order) {
            [name] => (name, "asc".to_owned()),
            [name, Value::String(direction)] => (name, direction.to_lowercase()),
            _ => return malformed(order),
        };
        let function =
            self.outputs.iter().find(|output| matches!(output, Output::Function(..)) && name == output.label());
        let field = match function {
            // A function's result is not a field of any row, so it is found by its label alone.
            Some(function) => Field { label: function.label().to_owned(), ..Field::plain("", Kind::Number) },
            None if self.formatting.is_some() && name == formatting::LABEL => Formatting::result_field(),
            None => field(self.entity, name)?,
        };
        match direction.as_str() {
            _ if field.kind == Kind::Opaque => refuse(format!("Ordering by “{}” is not supported", field.label)),
            _ if function.is_none() && self.summarizes() && !self.group_by.contains(&field) => {
                refuse(format!("To order by “{}” here, group by it too", field.label))
            }
            "asc" | "desc" => Ok(Order { field, descending: direction == "desc" }),
            _ => refuse(format!("In “order_by”: the order of {} must be asc or desc", excerpt(name))),
        }
    }
}
