//! Reads and writes the files that the commands share.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use blstrs::Scalar as Fr;
use flate2::{read::GzDecoder, write::GzEncoder, Compression};
use serde::{de::DeserializeOwned, Serialize};

/// Spells a field element as a number: 64 hexadecimal digits, the most significant first.
pub fn field_hex(value: &Fr) -> String {
    hex::encode(value.to_bytes_be())
}

/// Returns a file's bytes, decompressed if its name ends in ".gz".
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    if path.extension().is_none_or(|extension| extension != "gz") {
        return Ok(bytes);
    }
    let mut plain = Vec::new();
    GzDecoder::new(&bytes[..]).read_to_end(&mut plain)?;
    Ok(plain)
}

pub fn read_json<Value: DeserializeOwned>(path: &Path) -> Result<Value> {
    serde_json::from_slice(&read(path)?).with_context(|| format!("cannot parse {}", path.display()))
}

/// Writes a gzip file. Its header has no date, so equal bytes give equal files.
pub fn write_gzip(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes)?;
    Ok(fs::write(path, encoder.finish()?)?)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    fs::write(path, serde_json::to_string_pretty(value)? + "\n")
        .with_context(|| format!("cannot write {}", path.display()))
}
