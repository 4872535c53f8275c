//! Plain HTTP through a proxy. The proxy reads each request, and may answer in the server's place.

use http::header::{
    CONNECTION, CONTENT_TYPE, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, RETRY_AFTER, SERVER, VIA,
};
use http::{HeaderMap, HeaderValue};
use pingora_http::{RequestHeader, ResponseHeader};
use toolward_outbound::Proxy;
use url::{Position, Url};

use super::SendError;
use super::dial::Route;

/// Puts the request in absolute form (RFC 9112 §3.2.2), with the proxy's credentials.
pub(super) fn address(
    head: &mut RequestHeader,
    url: &Url,
    proxy: &Proxy,
) -> pingora_core::Result<()> {
    let target = format!(
        "http://{}",
        &url[Position::BeforeHost..Position::AfterQuery]
    );
    head.set_raw_path(target.as_bytes())?;
    head.insert_header("proxy-connection", "keep-alive")?;
    if let Some(Ok(mut credentials)) = proxy.authorization().map(HeaderValue::from_str) {
        credentials.set_sensitive(true);
        head.insert_header(PROXY_AUTHORIZATION, credentials)?;
    }
    Ok(())
}

/// Fails if the reply is the proxy's own. A status alone doesn't tell, and a server may send or pass
/// on any proxy's page.
pub(super) fn check(
    reply: &ResponseHeader,
    route: &Route<'_>,
    proxy: &Proxy,
) -> Result<(), SendError> {
    let (status, headers) = (reply.status.as_u16(), &reply.headers);
    let by_tinyproxy = says(headers, SERVER.as_str(), "tinyproxy") && !headers.contains_key(VIA);
    let by_squid = headers.contains_key("x-squid-error") && !is_relayed(headers);
    // squid never sends a body twice, so no earlier try of its own can have reached the server.
    let squid_says = |error| says(headers, "x-squid-error", error);
    let never_connected = squid_says("err_connect_fail") || squid_says("err_dns_fail");
    let says_more =
        headers.contains_key(RETRY_AFTER) || says(headers, CONTENT_TYPE.as_str(), "json");
    let refusal = || format!("cannot reach {route}: {}", proxy.refusal(status));
    Err(match status {
        // A proxy doesn't pass a server's challenge on.
        407 if headers.contains_key(PROXY_AUTHENTICATE) || !is_relayed(headers) => {
            SendError::NotSent(refusal())
        }
        // tinyproxy gives these only before it has connected to the server.
        401 | 403 | 500 | 502 if by_tinyproxy => SendError::NotSent(refusal()),
        500.. if by_squid && never_connected => SendError::NotSent(refusal()),
        400.. if by_tinyproxy || by_squid => SendError::Unknown(refusal()),
        502 | 504 if !says_more => SendError::Unknown(format!(
            "{proxy}, or a server behind it, answered HTTP {status}"
        )),
        _ => return Ok(()),
    })
}

/// A proxy adds itself to the `Via` of what it passes on. squid does so on its own pages too.
fn is_relayed(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(VIA).iter();
    match lines
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b','))
        .count()
    {
        0 => false,
        1 => !says(headers, VIA.as_str(), "squid"),
        _ => true,
    }
}

/// Whether the proxy promises to keep the connection. tinyproxy closes it after each reply without
/// saying so, and a call that crossed the close would be lost with its outcome unknown.
pub(super) fn stays_open(reply: &ResponseHeader) -> bool {
    [CONNECTION.as_str(), "proxy-connection"]
        .iter()
        .any(|name| says(&reply.headers, name, "keep-alive"))
}

fn says(headers: &HeaderMap, name: &str, word: &str) -> bool {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.is_some_and(|value| value.to_ascii_lowercase().contains(word))
}
