//! Sends requests over pooled connections. It never retries, and follows no redirect.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use pingora_core::BError;
use pingora_core::protocols::http::client::HttpSession;
use pingora_core::protocols::http::v1::client as http1;
use pingora_core::protocols::{ALPN, Stream};
use pingora_core::upstreams::peer::HttpPeer;
use pingora_http::RequestHeader;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use url::{Host, Position, Url};

use super::dns::Names;
use super::pool::{Line, Pool};
use super::response::{Connection, describe};
use super::tls::{ClientTls, TlsError, Trust};
use super::{Response, http2};
use crate::cohort;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long to look for the refusal of a server that hung up on a request's body.
const EARLY_REPLY: Duration = Duration::from_secs(1);
/// A body up to this size leaves in the same system call as its head.
const WITH_HEAD: usize = 16 << 10;
const AGENT: &str = concat!("toolward/", env!("CARGO_PKG_VERSION"));

/// A pool of connections under one [`Trust`]. Clones share the pool.
#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

struct Shared {
    tls: ClientTls,
    names: Names,
    /// For plain HTTP, and for peers that bring their own roots.
    without_roots: Arc<Pool>,
    /// This pool is made when first needed: the system's roots are slow to load, and large.
    with_system_roots: OnceLock<Result<Arc<Pool>, String>>,
}

/// The texts are for the operator: they may name an address.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    /// The server can't have acted on the request, so it is safe to send again.
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted on the request.
    #[error("no reply: {0}")]
    Unknown(String),
}

/// Trusts the system's roots, and has no certificate of its own.
impl Default for Client {
    fn default() -> Self {
        Self::with(ClientTls::default())
    }
}

impl Client {
    pub(crate) fn new(trust: Trust) -> Result<Self, TlsError> {
        ClientTls::load(trust).map(Self::with)
    }

    fn with(tls: ClientTls) -> Self {
        Self(Arc::new(Shared {
            tls,
            names: Names::default(),
            without_roots: Pool::new(false),
            with_system_roots: OnceLock::new(),
        }))
    }

    /// Returns once the reply's head is in. The wait has no timeout, so the caller must set one.
    pub(crate) async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, SendError> {
        let (line, peer, pool) = self.connect(url).await.map_err(SendError::NotSent)?;
        let is_http2 = matches!(line, Line::Http2(_));
        let head = request_head(is_http2, method, url, headers, body.len())
            .map_err(|error| SendError::NotSent(format!("the URL can't be sent: {error}")))?;
        let (mut session, unwritten) = match line {
            Line::Http1(stream) => write_http1(stream, head, body).await?,
            Line::Http2(session) => Box::pin(write_http2(session, head, body)).await?,
        };
        match unwritten {
            None => read_head(&mut session).await,
            Some(cause) => {
                (timeout(EARLY_REPLY, read_head(&mut session)).await).unwrap_or(Err(cause))
            }
        }
        .map_err(SendError::Unknown)?;
        cohort::next_stage().await;
        Response::new(Connection {
            session,
            peer,
            pool,
        })
        .await
    }

    async fn connect(&self, url: &Url) -> Result<(Line, Box<HttpPeer>, Arc<Pool>), String> {
        let (tls, port) = match url.scheme() {
            "http" => (false, url.port().unwrap_or(80)),
            "https" => (true, url.port().unwrap_or(443)),
            other => return Err(format!("{other} is not http or https")),
        };
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let addresses = match url.host().ok_or("the URL has no host")? {
            Host::Ipv4(address) => vec![IpAddr::from(address)],
            Host::Ipv6(address) => vec![IpAddr::from(address)],
            Host::Domain(name) => (self.0.names.resolve(name).await)
                .map_err(|error| format!("cannot resolve {name}: {error}"))?,
        };
        let pool = self.pool(tls)?;

        let mut failure = None;
        for address in addresses {
            let mut peer = Box::new(HttpPeer::new((address, port), tls, name.to_owned()));
            peer.options.total_connection_timeout = Some(CONNECT_TIMEOUT);
            if tls {
                peer.options.alpn = ALPN::H2H1;
                peer.options.max_h2_streams = http2::STREAMS as usize;
                peer.options.h2_stream_window_size = Some(http2::STREAM_WINDOW);
                peer.options.h2_connection_window_size = Some(http2::CONNECTION_WINDOW);
                self.0.tls.apply(&mut peer);
            }
            match pool.take(&peer).await {
                Ok(line) => {
                    if failure.is_some() {
                        self.0.names.prefer(name, address);
                    }
                    return Ok((line, peer, pool));
                }
                Err(error) => failure = Some(why_unconnected(&error)),
            }
        }
        let reason = failure.as_deref().map_or("it has no address", str::trim);
        Err(format!("cannot connect to {name}:{port}: {reason}"))
    }

    fn pool(&self, tls: bool) -> Result<Arc<Pool>, String> {
        if !tls || !self.0.tls.needs_system_roots() {
            return Ok(Arc::clone(&self.0.without_roots));
        }
        let load = || {
            // A trial first, because the connector panics where this returns an error.
            let mut trial = rustls::RootCertStore::empty();
            pingora_core::tls::load_platform_certs_incl_env_into_store(&mut trial).map_err(
                |error| {
                    format!(
                        "cannot load the system's certificates: {}",
                        error.root_cause()
                    )
                },
            )?;
            Ok(Pool::new(true))
        };
        self.0.with_system_roots.get_or_init(load).clone()
    }
}

/// pingora wraps the cause in a note of the local address. Of a failed handshake, that note is all
/// that is left at the root, and the reason is in the context above it.
fn why_unconnected(mut error: &pingora_core::Error) -> String {
    while let Some(inner) = error
        .cause
        .as_ref()
        .and_then(|cause| cause.downcast_ref::<BError>())
    {
        error = inner;
    }
    let root = error.root_cause();
    match (root.source(), &error.context) {
        (None, Some(context)) if !root.is::<std::io::Error>() => context.to_string(),
        _ => root.to_string(),
    }
}

fn request_head(
    is_http2: bool,
    method: Method,
    url: &Url,
    mut headers: HeaderMap,
    length: usize,
) -> Result<RequestHeader, http::Error> {
    let authority = &url[Position::BeforeHost..Position::AfterPort];
    let target = &url[Position::BeforePath..Position::AfterQuery];
    let (mut head, ()) = http::Request::new(()).into_parts();
    if is_http2 && !headers.contains_key(HOST) {
        head.uri = format!("https://{authority}{target}").parse()?;
    } else {
        head.uri = target.parse()?;
        headers.entry(HOST).or_insert(authority.parse()?);
    }
    if length > 0 || method == Method::POST {
        headers.insert(CONTENT_LENGTH, length.into());
    }
    // Every reply is read in full to be filtered, so compression would only cost time.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers
        .entry(USER_AGENT)
        .or_insert(HeaderValue::from_static(AGENT));
    head.method = method;
    head.headers = headers;
    Ok(head.into())
}

/// The session, and why the body was cut short if it was. pingora would send the head by itself.
async fn write_http1(
    mut stream: Stream,
    head: RequestHeader,
    mut body: Bytes,
) -> Result<(Box<HttpSession>, Option<String>), SendError> {
    let mut first = http1::http_req_header_to_wire(&head)
        .ok_or_else(|| SendError::NotSent("the URL can't be sent".to_owned()))?;
    drop(head);
    if body.len() <= WITH_HEAD {
        first.extend_from_slice(&std::mem::take(&mut body));
    }
    cohort::next_stage().await;
    write(&mut stream, &first)
        .await
        .map_err(SendError::NotSent)?;
    let unwritten = match body.is_empty() {
        true => None,
        false => write(&mut stream, &body).await.err(),
    };
    let session = HttpSession::H1(http1::HttpSession::new(stream));
    Ok((Box::new(session), unwritten))
}

async fn write(stream: &mut Stream, bytes: &[u8]) -> Result<(), String> {
    let written = pin!(async {
        stream.write_all(bytes).await?;
        stream.flush().await
    });
    let written = timeout(WRITE_TIMEOUT, written)
        .await
        .map_err(|_| "it stopped reading the request")?;
    written.map_err(|error| error.to_string())
}

async fn write_http2(
    mut session: Box<HttpSession>,
    head: RequestHeader,
    body: Bytes,
) -> Result<(Box<HttpSession>, Option<String>), SendError> {
    session.set_write_timeout(Some(WRITE_TIMEOUT));
    let written = session.write_request_header(Box::new(head)).await;
    written.map_err(|error| SendError::NotSent(describe(&error)))?;
    let written = async {
        if !body.is_empty() {
            session.write_request_body(body, true).await?;
        }
        session.finish_request_body().await
    };
    let unwritten = written.await.err().map(|error| describe(&error));
    Ok((session, unwritten))
}

/// Reads past interim replies, such as `103 Early Hints`.
async fn read_head(session: &mut HttpSession) -> Result<(), String> {
    loop {
        let head = session.read_response_header().await;
        head.map_err(|error| describe(&error))?;
        let status = session.as_http1().and_then(|session| session.get_status());
        if !status.is_some_and(|status| status.is_informational()) {
            return Ok(());
        }
    }
}
