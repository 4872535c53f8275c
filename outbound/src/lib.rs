//! What an outgoing connection needs on a company's network, whichever HTTP client makes it: which
//! proxy to use, which of a host's addresses answers, and whether a certificate is trusted.

mod environment;
mod no_proxy;
mod pem;
mod proxy;
mod race;
mod roots;
mod system_roots;
mod tls_failure;

pub use environment::{Proxies, ProxyError};
pub use pem::{parse_certificates, parse_certified_key};
pub use proxy::Proxy;
pub use race::race;
pub use roots::Roots;
pub use tls_failure::{explain_tls, explain_tls_io};
