//! A JWK as issuers write it, put in the strict form of RFC 7518.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::jwk::Jwk;
use serde_json::{Map, Value};

/// Other members are dropped, so that an odd one, such as an `x5c` that is no list, spoils nothing.
const WORDS: [&str; 5] = ["kty", "crv", "use", "alg", "kid"];
const NUMBERS: [&str; 4] = ["n", "e", "x", "y"];

pub(super) fn read(written: &Value) -> Option<Jwk> {
    let mut strict = Map::new();
    for name in WORDS {
        if let Some(word) = written.get(name).filter(|word| *word != "") {
            strict.insert(name.to_owned(), word.clone());
        }
    }
    let curve = written.get("crv").and_then(Value::as_str);
    for name in NUMBERS {
        if let Some(text) = written.get(name).and_then(Value::as_str) {
            let bytes = sized(decode(text)?, curve);
            strict.insert(name.to_owned(), BASE64_URL_SAFE_NO_PAD.encode(bytes).into());
        }
    }
    serde_json::from_value(strict.into()).ok()
}

/// Reads either alphabet of base64, with or without padding and line breaks.
fn decode(text: &str) -> Option<Vec<u8>> {
    let text = text.replace(['=', '\r', '\n'], "");
    BASE64_URL_SAFE_NO_PAD
        .decode(text.replace('+', "-").replace('/', "_"))
        .ok()
}

/// Big-number libraries add a zero byte for the sign, and drop the zeros that a coordinate starts with.
fn sized(bytes: Vec<u8>, curve: Option<&str>) -> Vec<u8> {
    let width: usize = match curve {
        None => 0,
        Some("P-256") => 32,
        Some("P-384") => 48,
        Some(_) => return bytes,
    };
    let digits = Vec::from_iter(bytes.into_iter().skip_while(|byte| *byte == 0));
    [vec![0; width.saturating_sub(digits.len())], digits].concat()
}
