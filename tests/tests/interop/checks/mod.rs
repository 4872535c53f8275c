//! The two services of `examples/checks`, behind the checks that their README gives.

mod opa;
mod presidio;

use toolward_tests::{ALLOW_ALL, Setup, Upstream, json};

const README: &str = include_str!("../../../../examples/checks/README.md");

/// The first line of the README that has `text`.
fn line_with(text: &str) -> &'static str {
    README.lines().find(|line| line.contains(text)).unwrap()
}

/// Everything is allowed, subject to the README's check that uses `service`.
fn setup(tickets: &Upstream, service: &str, url: &str) -> Setup {
    let check = line_with(&format!("service: {service},"));
    // A loaded machine must not make the service late.
    let settings = json!({ "url": url, "timeout": "25s" });
    Setup::new()
        .upstream("tickets", tickets)
        .set(&format!("services.{service}"), settings)
        .policy(&format!("{ALLOW_ALL}checks:\n{check}\n"))
}
