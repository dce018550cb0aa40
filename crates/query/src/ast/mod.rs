//! Reads and checks a query in its JSON form.

mod condition;
mod cost;

use serde_json::Value;

pub(crate) use self::condition::condition;
use self::cost::few;
use crate::entity::Kind;
use crate::{Entity, Field, Filter, Function, Order, Output, Query, Refused, Result, excerpt, refuse};

/// A list's first item as a word, and the rest.
fn split(clause: &Value) -> Result<(&str, &[Value])> {
    match clause.as_array().and_then(|items| items.split_first()) {
        Some((Value::String(operator), rest)) => Ok((operator, rest)),
        _ => refuse(format!("{} is not a clause: expected a list that starts with an operator", excerpt(clause))),
    }
}

fn malformed<T>(clause: &Value) -> Result<T> {
    refuse(format!("{} does not have the form that its operator takes", excerpt(clause)))
}

fn field(entity: Entity, name: &Value) -> Result<Field> {
    Field::read(entity, name.as_str().ok_or_else(|| Refused(format!("{} is not the name of a field", excerpt(name))))?)
}

/// One item stands for a list of one.
fn one_or_many(value: &Value) -> &[Value] {
    match value.as_array() {
        Some(items) if items.first().is_none_or(|first| first != "function") => items,
        _ => std::slice::from_ref(value),
    }
}

impl Query {
    /// `entity` is that of the route, and none for the root, where the query must start with `from`.
    pub fn read(entity: Option<Entity>, ast: Option<&Value>) -> Result<Self> {
        ast.map(cost::check).transpose()?;
        let query = match (entity, ast.filter(|ast| !ast.is_null())) {
            (Some(entity), None) => Self::of(entity),
            (_, Some(ast)) if split(ast)?.0 == "from" => Self::from_clause(ast, 0)?,
            (Some(entity), Some(ast)) => Self::with_clauses(entity, std::slice::from_ref(ast), 0)?,
            (None, _) => return refuse("A query here must be PQL, or start with [\"from\", ENTITY]"),
        };
        match entity {
            Some(entity) if entity != query.entity => {
                refuse(format!("This route answers for {entity}, not {}", query.entity))
            }
            _ => Ok(query),
        }
    }

    /// Takes `[{"field": …, "order": …}]`, as the parameter `order_by` has it.
    pub fn order_as(&mut self, orders: &Value) -> Result<()> {
        let pair = |order: &Value| match (order.get("field"), order.get("order")) {
            (Some(field), direction) => {
                Ok(Value::from(vec![field.clone(), direction.cloned().unwrap_or("asc".into())]))
            }
            _ => refuse(format!("In “order_by”: {} has no “field”", excerpt(order))),
        };
        let orders = orders.as_array().ok_or_else(|| Refused("“order_by” must be a list".into()))?;
        self.order_by = few(orders)?.iter().map(|order| self.order(&pair(order)?)).collect::<Result<_>>()?;
        Ok(())
    }

    fn of(entity: Entity) -> Self {
        let outputs = entity.shown_fields().map(Output::Field).collect();
        Self {
            entity,
            filter: Filter::All(Vec::new()),
            outputs,
            group_by: Vec::new(),
            order_by: Vec::new(),
            limit: None,
            offset: 0,
        }
    }

    fn from_clause(clause: &Value, depth: usize) -> Result<Self> {
        match split(clause)?.1 {
            [Value::String(entity), clauses @ ..] => Self::with_clauses(Entity::named(entity)?, clauses, depth),
            _ => malformed(clause),
        }
    }

    fn with_clauses(entity: Entity, clauses: &[Value], depth: usize) -> Result<Self> {
        let mut query = Self::of(entity);
        clauses.iter().try_for_each(|clause| query.apply(clause, depth))?;
        let is_loose = |output: &&Output| matches!(output, Output::Field(field) if !query.group_by.contains(field));
        match query.outputs.iter().find(is_loose).filter(|_| query.summarizes()) {
            Some(loose) => {
                refuse(format!("“{}” is extracted beside a function or a grouping, so group by it too", loose.label()))
            }
            None => Ok(query),
        }
    }

    fn apply(&mut self, clause: &Value, depth: usize) -> Result<()> {
        if clause.is_null() || clause.as_array().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        let count =
            |number: &Value| number.as_u64().map(|number| number as usize).map_or_else(|| malformed(clause), Ok);
        match split(clause)? {
            ("extract", [outputs, rest @ ..]) if !rest.iter().any(|inner| inner[0] == "extract") => {
                let outputs: Vec<_> =
                    few(one_or_many(outputs))?.iter().map(|output| self.output(output)).collect::<Result<_>>()?;
                if !outputs.is_empty() {
                    self.outputs = outputs;
                }
                rest.iter().try_for_each(|clause| self.apply(clause, depth))?;
            }
            ("group_by", fields) => {
                let plain = |name| match self.output(name)? {
                    Output::Field(field) => Ok(field),
                    Output::Function(..) => refuse("Grouping by a function is not supported"),
                };
                self.group_by = few(fields)?.iter().map(plain).collect::<Result<_>>()?;
            }
            ("order_by", [Value::Array(orders)]) => {
                self.order_by = few(orders)?.iter().map(|order| self.order(order)).collect::<Result<_>>()?
            }
            ("limit", [number]) => self.limit = Some(count(number)?),
            ("offset", [number]) => self.offset = count(number)?,
            ("extract" | "order_by" | "limit" | "offset", _) => return malformed(clause),
            _ => self.filter.narrow(condition(self.entity, clause, depth)?),
        }
        Ok(())
    }

    fn output(&self, output: &Value) -> Result<Output> {
        let Some([_, Value::String(name), arguments @ ..]) =
            output.as_array().map(Vec::as_slice).filter(|_| output[0] == "function")
        else {
            return Ok(Output::Field(field(self.entity, output)?));
        };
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

    fn order(&self, order: &Value) -> Result<Order> {
        let (name, direction) = match one_or_many(order) {
            [name] => (name, "asc".to_owned()),
            [name, Value::String(direction)] => (name, direction.to_lowercase()),
            _ => return malformed(order),
        };
        let function =
            self.outputs.iter().find(|output| matches!(output, Output::Function(..)) && name == output.label());
        let field = match function {
            Some(function) => Field { label: function.label().to_owned(), ..Field::plain("", Kind::Number) },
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
