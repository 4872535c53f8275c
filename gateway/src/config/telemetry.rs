//! Checks the `telemetry` section.

use url::Url;

use super::reader::{Checked, Reader};
use super::values::{self, Parsed};
use super::{Secret, Telemetry, file, upstreams};

const TRACES_PATH: &str = "/v1/traces";

pub(super) fn telemetry(file: &file::Telemetry, read: Reader<'_>) -> Checked<Telemetry> {
    Ok(Telemetry {
        otlp: Secret::new(read.get(&file.otlp, traces_url)?),
        headers: upstreams::headers(file.headers.as_ref(), false, read)?,
        ca: read.roots(&file.ca)?,
        sample: read.or(&file.sample, fraction, 1.0)?,
        service: read.or(&file.service, values::word, "toolward".to_owned())?,
    })
}

/// Vendors give either the collector's base URL or the full URL for traces.
fn traces_url(text: &str) -> Parsed<Url> {
    let mut url = values::url(text)?;
    let base = url.path().trim_end_matches('/');
    let path = base.strip_suffix(TRACES_PATH).unwrap_or(base).to_owned() + TRACES_PATH;
    url.set_path(&path);
    Ok(url)
}

fn fraction(text: &str) -> Parsed<f64> {
    match text.parse() {
        Ok(fraction @ 0.0..=1.0) => Ok(fraction),
        _ => Err((
            "this is not a fraction",
            "write a number from 0 to 1, such as `0.1` for one trace in ten",
        )),
    }
}
