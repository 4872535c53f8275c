//! The vectors of one document, a byte for each dimension.
//!
//! Search compares the question with every vector. That is exact, needs no index to be kept in
//! step, and is limited by memory bandwidth, of which bytes take a quarter as much as floats.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use toolward_encoder::dot;

use super::chunks::{Cosines, Rows};
use crate::disk;

/// The format's name and version.
const MAGIC: &[u8] = b"twkb-vectors-1\n";
/// Before a row's values: its passage's number and its scale.
const ROW_HEAD: usize = 8;

pub(crate) struct Vectors {
    rows: Vec<u8>,
}

/// A question's vector, in the form that multiplies fastest with a row.
pub(crate) struct Probe {
    values: Vec<i16>,
    scale: f32,
}

impl Probe {
    pub(crate) fn new(question: &[f32]) -> Self {
        // Twelve-bit values leave room to sum thousands of products in 32 bits.
        let (values, scale) = quantize(question, 2047.0);
        Self { values, scale }
    }
}

impl Vectors {
    /// Keeps the rows at `path`.
    pub(crate) fn create(path: &Path, embedded: Rows) -> Result<Self> {
        let mut rows = Vec::new();
        for row in embedded {
            let row = row?;
            let (values, scale) = quantize(&row.vector, 127.0);
            rows.extend(row.passage.to_le_bytes());
            rows.extend(scale.to_le_bytes());
            rows.extend(values.into_iter().map(|value| value as u8));
        }
        disk::write(path, |file| file.write_all(&[MAGIC, &rows].concat()))?;
        Ok(Self { rows })
    }

    /// `None` if the file is missing or is not `chunks` vectors of this dimension.
    pub(crate) fn load(path: &Path, dimension: usize, chunks: usize) -> Result<Option<Self>> {
        let bytes = disk::read(path)?.unwrap_or_default();
        let rows = bytes
            .strip_prefix(MAGIC)
            .filter(|rows| rows.len() == chunks * (ROW_HEAD + dimension));
        Ok(rows.map(|rows| Self {
            rows: rows.to_vec(),
        }))
    }

    /// Each passage's number, with its cosine.
    pub(crate) fn cosines(&self, probe: &Probe) -> impl Iterator<Item = (u32, f32)> {
        let rows = self.rows.chunks_exact(ROW_HEAD + probe.values.len());
        let mut rows = rows.filter_map(|row| cosine(row, probe)).peekable();
        std::iter::from_fn(move || {
            let (passage, _) = *rows.peek()?;
            let own = std::iter::from_fn(|| rows.next_if(|(number, _)| *number == passage));
            let mut cosines = Cosines::default();
            own.enumerate()
                .for_each(|(chunk, (_, cosine))| cosines.add(chunk, cosine));
            Some((passage, cosines.mean()))
        })
    }
}

fn cosine(row: &[u8], probe: &Probe) -> Option<(u32, f32)> {
    let (passage, row) = row.split_first_chunk()?;
    let (scale, values) = row.split_first_chunk()?;
    let cosine = dot(values, &probe.values) as f32 * f32::from_le_bytes(*scale) * probe.scale;
    Some((u32::from_le_bytes(*passage), cosine))
}

/// Whole numbers within `±range`, and what to multiply them by.
fn quantize(vector: &[f32], range: f32) -> (Vec<i16>, f32) {
    let scale = vector
        .iter()
        .fold(f32::EPSILON, |largest, x| largest.max(x.abs()))
        / range;
    (
        vector.iter().map(|x| (x / scale).round() as i16).collect(),
        scale,
    )
}
