//! Large values, which are stored as JSON compressed with zstd.

use std::cell::RefCell;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};

use crate::database::value::{Bind, Column, Param, to_json};
use crate::{Error, Result};

thread_local! {
    // The contexts are reused, because creating one costs more than compressing a small value.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).expect("1 is a level"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A `T` as compressed JSON. Compressing is slow, so do it before taking the writer lock.
#[derive(Debug, Clone)]
pub struct Packed<T>(Vec<u8>, PhantomData<T>);

impl<T> Packed<T> {
    /// Compresses text that is already the JSON of a `T`.
    pub fn from_json(json: &str) -> Self {
        let packed = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(json.as_bytes()));
        Self(packed.expect("compressing into memory does not fail"), PhantomData)
    }

    /// The size when compressed.
    pub fn packed_bytes(&self) -> usize {
        self.0.len()
    }

    /// The size of the JSON, which is known without decompressing it.
    pub fn json_bytes(&self) -> usize {
        zstd::zstd_safe::get_frame_content_size(&self.0).ok().flatten().unwrap_or_default() as usize
    }

    /// Decompresses the JSON without parsing it.
    pub fn json(&self) -> Result<String> {
        let size = self.json_bytes();
        let json = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(&self.0, size));
        String::from_utf8(json.map_err(unreadable)?).map_err(unreadable)
    }
}

impl<T: Serialize> Packed<T> {
    pub fn new(value: &T) -> Self {
        Self::from_json(&to_json(value))
    }
}

impl<T: DeserializeOwned> Packed<T> {
    pub fn unpack(&self) -> Result<T> {
        serde_json::from_str(&self.json()?).map_err(unreadable)
    }
}

/// The error for a compressed value that cannot be decompressed or parsed.
pub(crate) fn unreadable(cause: impl ToString) -> Error {
    Error::Unreadable { column: "compressed value".into(), cause: cause.to_string() }
}

impl<T> Bind for Packed<T> {
    const NULL: Param = Param::Bytes(None);

    fn param(&self) -> Param {
        self.0.param()
    }
}

impl<T> Column for Packed<T> {
    type Stored = Vec<u8>;

    fn read(stored: Vec<u8>) -> Result<Self, String> {
        Ok(Self(stored, PhantomData))
    }
}
