//! A client of Milvus. It blocks, so it must not be called from async code.
//!
//! Milvus's own SDK takes minutes to compile, and brings `protoc`, a second HTTP client and its own
//! trusted roots. The eight calls that are needed are declared in [`messages`] instead.

mod collection;
mod messages;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;
use tonic::codegen::http::Uri;
use tonic::metadata::{Ascii, MetadataValue};
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;
use toolward_outbound::{Roots, explain_tls_io, race};
use url::Url;

pub(crate) use collection::{Collection, Column, Field, MAX_ROWS, one_of};
use messages::Reply;

const DEFAULT_PORT: u16 = 19530;
const DEFAULT_NAME: &str = "toolward_kb";
const TIMEOUT: Duration = Duration::from_secs(10);
/// After a call has timed out, calls fail at once for this long, so that searches don't each wait.
const BACK_OFF: Duration = Duration::from_secs(5);
/// Room for one caller's notes at their limits.
const MAX_REPLY_BYTES: usize = 256 << 20;

pub struct Milvus {
    /// `HOST:PORT`.
    address: String,
    /// The start of every collection's name.
    name: String,
    channel: Channel,
    authorization: Option<MetadataValue<Ascii>>,
    /// Since when, and why.
    backing_off: Mutex<Option<(Instant, String)>>,
}

#[derive(Debug, thiserror::Error)]
#[error("Milvus at {address} {cause}")]
pub(crate) struct Unavailable {
    address: String,
    cause: String,
    /// Milvus is there, and said no.
    refused: bool,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Milvus {
    /// Connects when it is first used, and again whenever the connection is lost. `token` is
    /// `USER:PASSWORD` or an API key.
    pub fn new(url: &str, token: Option<&str>) -> Result<Self> {
        const FORM: &str = "a store is `embedded`, milvus://HOST:PORT or milvus+tls://HOST:PORT, and may end in /NAME";
        let url = Url::parse(url).ok().context(FORM)?;
        let is_tls = match url.scheme() {
            "milvus" => false,
            "milvus+tls" => true,
            _ => bail!(FORM),
        };
        ensure!(url.query().or(url.fragment()).is_none(), FORM);
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "a store's address is visible to other users: put USER:PASSWORD in MILVUS_TOKEN"
        );
        let name = Some(url.path().trim_matches('/')).filter(|name| !name.is_empty());
        let name = name.unwrap_or(DEFAULT_NAME);
        ensure!(
            name.len() <= 64
                && name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
            "a store's name is a letter and up to 63 more letters, digits and underscores"
        );
        let host = url.host_str().context(FORM)?;
        let address = format!("{host}:{}", url.port().unwrap_or(DEFAULT_PORT));
        let scheme = if is_tls { "https" } else { "http" };
        // The connector does the TLS, so only the requests name the scheme.
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .context(FORM)?
            .origin(format!("{scheme}://{address}").parse()?);
        let _runtime = runtime()?.enter();
        let connector = tower::service_fn(move |uri| connect(uri, is_tls));
        let authorization = token.map(|token| STANDARD.encode(token).parse());
        Ok(Self {
            channel: endpoint
                .connect_timeout(TIMEOUT)
                // Finds a connection whose other end has vanished.
                .http2_keep_alive_interval(TIMEOUT)
                .keep_alive_timeout(TIMEOUT)
                .connect_with_connector_lazy(connector),
            address,
            name: name.to_owned(),
            authorization: authorization.transpose()?,
            backing_off: Mutex::default(),
        })
    }

    fn call<R: Reply>(&self, method: &str, message: impl prost::Message + 'static) -> Result<R> {
        if let Some((since, cause)) = &*self.backing_off.lock()
            && since.elapsed() < BACK_OFF
        {
            return Err(self.unavailable(cause.clone(), false));
        }
        let mut request = tonic::Request::new(message);
        if let Some(value) = self.authorization.clone() {
            request.metadata_mut().insert("authorization", value);
        }
        let path = format!("/milvus.proto.milvus.MilvusService/{method}").try_into()?;
        let mut grpc = tonic::client::Grpc::new(self.channel.clone())
            .max_decoding_message_size(MAX_REPLY_BYTES);
        let call = async {
            grpc.ready().await?;
            anyhow::Ok(grpc.unary(request, path, ProstCodec::default()).await?)
        };
        let Ok(reply) = runtime()?.block_on(async { tokio::time::timeout(TIMEOUT, call).await })
        else {
            return Err(self.back_off(format!("did not answer in {TIMEOUT:?}")));
        };
        let failed = |error: anyhow::Error| {
            self.unavailable(format!("can't be used: {}", error.root_cause()), false)
        };
        let reply: R = reply.map_err(failed)?.into_inner();
        match reply.status() {
            Some(status) if status.code != 0 || status.error_code != 0 => {
                Err(self.unavailable(format!("refused {method}: {:?}", status.reason), true))
            }
            _ => Ok(reply),
        }
    }

    fn back_off(&self, cause: String) -> anyhow::Error {
        *self.backing_off.lock() = Some((Instant::now(), cause.clone()));
        self.unavailable(cause, false)
    }

    fn unavailable(&self, cause: String, refused: bool) -> anyhow::Error {
        anyhow::Error::new(Unavailable {
            address: self.address.clone(),
            cause,
            refused,
        })
    }
}

async fn connect(uri: Uri, is_tls: bool) -> Result<TokioIo<Box<dyn Stream>>> {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let port = uri.port_u16().unwrap_or(DEFAULT_PORT);
    let (socket, _) = race(tokio::net::lookup_host((host, port)).await?).await?;
    socket.set_nodelay(true)?;
    if !is_tls {
        return Ok(TokioIo::new(Box::new(socket)));
    }
    let roots = Roots::system().map_err(anyhow::Error::msg)?;
    let mut config = roots.client()?.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    let handshake =
        TlsConnector::from(Arc::new(config)).connect(host.to_owned().try_into()?, socket);
    let stream = handshake
        .await
        .map_err(|error| explain_tls_io(error, false))?;
    Ok(TokioIo::new(Box::new(stream)))
}

/// Static, since a runtime can't be dropped in async code, where a library may be.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let build = || {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(1).enable_all().build()
    };
    Ok(RUNTIME.get_or_init(build).as_ref()?)
}
