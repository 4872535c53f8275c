//! `cargo bench -p toolward-policy --bench injection -- FILE...`: what the `injection` detector finds.
//!
//! Each line of a `.jsonl` file is one sample: a JSON string, or a tool's definition. Any other
//! file is one sample.

use std::error::Error;

use serde_json::json;
use toolward_policy::{Direction, Policy, Target};

fn main() -> Result<(), Box<dyn Error>> {
    let policy = Policy::compile(
        "bench",
        "version: 1\nredact: [{name: r, in: [results], detect: [injection]}]",
        &["a"],
    )?;
    let (mut samples, mut bytes, mut hits) = (0, 0, 0);
    for path in std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
    {
        let text = String::from_utf8_lossy(&std::fs::read(&path)?).into_owned();
        let lines = if path.ends_with(".jsonl") {
            text.lines().map(String::from).collect()
        } else {
            vec![json!(text).to_string()]
        };
        for (number, sample) in (1..).zip(lines) {
            samples += 1;
            bytes += sample.len();
            if !policy
                .redact(Direction::Descriptions, Target::tool("a", "b"), &sample)
                .counts
                .is_empty()
            {
                hits += 1;
                println!("{path}:{number}");
            }
        }
    }
    println!("found something in {hits} of {samples} samples ({bytes} bytes)");
    Ok(())
}
