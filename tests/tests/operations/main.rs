//! What a platform team runs beside the gateway: traces, the dashboard, alerts and packaging.

#![cfg(test)]

mod alerts;
mod cardinality;
mod collector;
mod compose;
mod dashboard;
mod layout;
mod packaging;
mod prometheus;
mod trace_export;
mod traces;

use std::path::{Path, PathBuf};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

fn repository_text(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}
