//! Converts between Rust values and columns. Both databases store only integers, text and bytes.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Postgres;
use sqlx::postgres::PgRow;
use thenward_model::access::account::AccountId;
use thenward_model::ca::certificate::{Ca, CertificateState};
use thenward_model::core::audit::ActorKind;
use thenward_model::core::server::{ServerId, ServerState};
use thenward_model::executions::execution::{ExecutionId, ExecutionState, JobId, JobState, StepState, TurnState};
use thenward_model::fleet::node::{NodeId, Presence};
use thenward_model::fleet::run::RunState;

use crate::Initiator;
use crate::{Detail, Error, Packed, Result};

/// Builds the list of a query's parameters from values that implement [`Bind`].
macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::database::value::Bind::param(&$value)),*] };
}

/// A value for a query's parameter. Even a NULL has a type, because PostgreSQL does not infer one.
#[derive(Debug, Clone, Hash)]
pub enum Param {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

/// A type that can be a query's parameter.
pub trait Bind {
    /// The NULL of this type's column.
    const NULL: Param;
    fn param(&self) -> Param;
}

/// A type that can be read from a column.
pub trait Column: Sized {
    /// The type that the database's driver returns for the column.
    type Stored: rusqlite::types::FromSql + for<'r> sqlx::Decode<'r, Postgres> + sqlx::Type<Postgres>;
    /// Converts the stored value, or says why it is not valid.
    fn read(stored: Self::Stored) -> Result<Self, String>;
}

/// One row of a query's result.
pub struct Row {
    pub cells: Cells,
    /// The time of the query, for states that depend on it, such as whether a token has expired.
    pub read_at: DateTime<Utc>,
}

/// A row as its database's driver returned it.
pub enum Cells {
    Sqlite(crate::database::sqlite::Row),
    Postgres(PgRow),
}

/// Wraps a value that is stored as JSON text.
pub struct Json<T>(pub T);

/// Wraps a text, or a [`Json`], that is stored with our own secrets masked.
pub struct Masked<T>(pub T);

impl Row {
    pub fn get<T: Column>(&self, column: &str) -> Result<T> {
        use sqlx::Row as _;
        let stored = match &self.cells {
            Cells::Sqlite(row) => row.get(column),
            Cells::Postgres(row) => Ok(row.try_get(column)?),
        };
        stored.and_then(T::read).map_err(|cause| Error::Unreadable { column: column.to_owned(), cause })
    }

    /// Reads a column that holds JSON text.
    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        self.get(column).map(|Json(value)| value)
    }

    /// Reads a column that holds JSON text or NULL.
    pub fn optional_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        Ok(self.get::<Option<_>>(column)?.map(|Json(value)| value))
    }

    /// Reads a column that holds compressed JSON.
    pub fn unpack<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        self.get::<Packed<T>>(column)?.unpack()
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only text for keys")
}

/// Implements [`Bind`] and [`Column`] for types, given how they are stored, how to write one and how to read one.
macro_rules! column {
    ($($type:ty),+ as $kind:ident($stored:ty), |$value:ident| $write:expr, |$raw:ident| $read:expr) => {$(
        impl Bind for $type {
            const NULL: Param = Param::$kind(None);

            fn param(&self) -> Param {
                let $value = self;
                Param::$kind(Some($write))
            }
        }

        impl Column for $type {
            type Stored = $stored;

            fn read($raw: $stored) -> Result<Self, String> {
                $read
            }
        }
    )+};
}

column!(i64 as Integer(i64), |value| *value, |raw| Ok(raw));
column!(u32, u64, usize as Integer(i64), |value| saturate(*value), |raw| read_unsigned(raw));
column!(bool as Integer(i64), |value| (*value).into(), |raw| Ok(raw != 0));
column!(NodeId, ExecutionId, ServerId as Integer(i64), |value| value.0, |raw| Ok(Self(raw)));
column!(DateTime<Utc> as Integer(i64), |value| value.timestamp_millis(), |raw| read_time(raw));
column!(Vec<u8> as Bytes(Vec<u8>), |value| value.clone(), |raw| Ok(raw));
column!(AccountId as Text(String), |value| to_json(value), |raw| Json::read(raw).map(|Json(account)| account));
column!(String as Text(String), |value| without_nul(value), |raw| Ok(raw));
column!(
    uuid::Uuid,
    JobId,
    Initiator,
    thenward_model::core::event::EventKind,
    ActorKind,
    Detail,
    Ca,
    CertificateState,
    Presence,
    ServerState,
    RunState,
    ExecutionState,
    StepState,
    TurnState,
    JobState,
    thenward_model::departure::MachineState,
    thenward_model::machines::health::Health,
    thenward_model::machines::machine::Phase,
    thenward_model::automation::destination::DeliveryState as Text(String),
    |value| value.to_string(),
    |raw| raw.parse().map_err(|_| format!("“{raw}” is not known"))
);

fn read_unsigned<T: TryFrom<i64>>(raw: i64) -> Result<T, String> {
    raw.try_into().map_err(|_| format!("{raw} is out of range"))
}

/// Times are stored as milliseconds since 1970.
fn read_time(raw: i64) -> Result<DateTime<Utc>, String> {
    DateTime::from_timestamp_millis(raw).ok_or_else(|| format!("{raw} is not a valid time"))
}

fn saturate(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Replaces each NUL character. PostgreSQL's text cannot hold one, and both databases must behave alike.
fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

impl Bind for str {
    const NULL: Param = Param::Text(None);

    fn param(&self) -> Param {
        Param::Text(Some(without_nul(self)))
    }
}

impl<T: Bind + ?Sized> Bind for &T {
    const NULL: Param = T::NULL;

    fn param(&self) -> Param {
        T::param(self)
    }
}

impl<T: Bind> Bind for Option<T> {
    const NULL: Param = T::NULL;

    fn param(&self) -> Param {
        self.as_ref().map_or(T::NULL, T::param)
    }
}

impl<T: Column> Column for Option<T> {
    type Stored = Option<T::Stored>;

    fn read(stored: Self::Stored) -> Result<Self, String> {
        stored.map(T::read).transpose()
    }
}

impl<T: Bind> Bind for Masked<T> {
    const NULL: Param = T::NULL;

    fn param(&self) -> Param {
        match self.0.param() {
            Param::Text(Some(text)) => Param::Text(Some(thenward_model::core::own_secret::mask(&text).into_owned())),
            other => other,
        }
    }
}

impl<T: Serialize> Bind for Json<T> {
    const NULL: Param = Param::Text(None);

    fn param(&self) -> Param {
        Param::Text(Some(to_json(&self.0)))
    }
}

impl<T: DeserializeOwned> Column for Json<T> {
    type Stored = String;

    fn read(stored: String) -> Result<Self, String> {
        serde_json::from_str(&stored).map(Json).map_err(|error| error.to_string())
    }
}
