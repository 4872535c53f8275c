//! The connections under ureq. Its own connector uses one proxy for both schemes, tunnels plain
//! HTTP, reads `NO_PROXY` by rules of its own, and tries a host's addresses one after another.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::{ClientConnection, StreamOwned};
use toolward_outbound::{Proxies, Proxy, Roots, explain_tls_io, race};
use ureq::Error;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

const AGENT: &str = concat!("toolward-kb/", env!("CARGO_PKG_VERSION"));
const BUFFER: usize = 128 << 10;

#[derive(Debug)]
pub(super) struct Outbound;

/// Carries one request: there are too few for a pool to pay.
pub(super) struct Connection {
    stream: Box<dyn Stream>,
    /// The socket under `stream`, for its timeouts.
    socket: TcpStream,
    buffers: LazyBuffers,
    is_https: bool,
    /// The proxy that is to forward the request, and the server's authority.
    forwarder: Option<(&'static Proxy, String)>,
}

trait Stream: Read + Write + Send + Sync {}
impl<T: Read + Write + Send + Sync> Stream for T {}

/// Resolves nothing, since behind a proxy the server's name may be known only to the proxy.
impl Resolver for Outbound {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

impl Connector for Outbound {
    type Out = Connection;

    fn connect(&self, to: &ConnectionDetails, _: Option<()>) -> Result<Option<Connection>, Error> {
        let proxies = Proxies::from_env().map_err(io::Error::other)?;
        let proxy = proxies.choose(to.needs_tls(), host(to.uri));
        let opened = Connection::open(to, proxy).map_err(|error| match proxy {
            Some(proxy) => io::Error::other(format!("cannot connect through {proxy}: {error}")),
            None => error,
        });
        Ok(Some(opened?))
    }
}

impl Connection {
    fn open(to: &ConnectionDetails, proxy: Option<&'static Proxy>) -> io::Result<Self> {
        let (host, is_https) = (host(to.uri), to.needs_tls());
        let port = to.uri.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        let first_hop = proxy.map_or((host, port), |proxy| (proxy.host(), proxy.port()));
        let socket = connect(first_hop, *to.timeout.after)?;
        limit(&socket, to.timeout)?;

        let mut stream: Box<dyn Stream> = Box::new(socket.try_clone()?);
        if let Some(proxy) = proxy.filter(|proxy| proxy.is_https()) {
            stream = secure(proxy.host(), stream)?;
        }
        if is_https {
            if let Some(proxy) = proxy {
                open_tunnel(proxy, host, port, &mut stream)?;
            }
            stream = secure(host, stream)?;
        }
        let authority = to.uri.authority().map_or("", |found| found.as_str());
        let without_user = authority.rsplit('@').next().unwrap_or(authority);
        Ok(Self {
            stream,
            socket,
            buffers: LazyBuffers::new(BUFFER, BUFFER),
            is_https,
            forwarder: (proxy.filter(|_| !is_https)).map(|proxy| (proxy, without_user.to_owned())),
        })
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        limit(&self.socket, timeout)?;
        let output = &self.buffers.output()[..amount];
        let written = match self.forwarder.take() {
            Some((proxy, server)) => (self.stream).write_all(&forwarded(output, proxy, &server)?),
            None => self.stream.write_all(output),
        };
        (written.and_then(|()| self.stream.flush())).map_err(|error| failure(error, timeout))
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        limit(&self.socket, timeout)?;
        let read = read(&mut self.stream, self.buffers.input_append_buf());
        let amount = read.map_err(|error| failure(error, timeout))?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        false
    }

    fn is_tls(&self) -> bool {
        self.is_https
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn connect(host_and_port: (&str, u16), timeout: Duration) -> io::Result<TcpStream> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build()?;
    let connected = runtime.block_on(async {
        let racing = async { race(tokio::net::lookup_host(host_and_port).await?).await };
        tokio::time::timeout(timeout, racing).await??.0.into_std()
    });
    // Dropping the runtime would wait for a look-up that has timed out.
    runtime.shutdown_background();
    let socket = connected?;
    socket.set_nonblocking(false)?;
    Ok(socket)
}

fn secure(host: &str, mut stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
    let roots = Roots::system().map_err(io::Error::other)?;
    let config = roots.client().map_err(io::Error::other)?;
    let name = host.to_owned().try_into().map_err(io::Error::other)?;
    let tls = ClientConnection::new(Arc::new(config.with_no_client_auth()), name);
    let mut tls = tls.map_err(io::Error::other)?;
    (tls.complete_io(&mut stream)).map_err(|error| explain_tls_io(error, false))?;
    Ok(Box::new(StreamOwned::new(tls, stream)))
}

fn open_tunnel(proxy: &Proxy, host: &str, port: u16, stream: &mut impl Stream) -> io::Result<()> {
    stream.write_all(proxy.tunnel_request(host, port, AGENT).as_bytes())?;
    stream.flush()?;
    let (mut reply, mut piece) = (Vec::new(), [0; 1024]);
    while !proxy.tunnel_is_open(&reply).map_err(io::Error::other)? {
        match read(stream, &mut piece)? {
            0 => return Err(io::Error::other("the proxy hung up")),
            amount => reply.extend(&piece[..amount]),
        }
    }
    Ok(())
}

/// The start of a request, put in absolute form (RFC 9112 §3.2.2) with the proxy's credentials.
fn forwarded(start: &[u8], proxy: &Proxy, server: &str) -> io::Result<Vec<u8>> {
    let after = |wanted| Some(start.iter().position(|&byte| byte == wanted)? + 1);
    let (path, headers) = (after(b' ').zip(after(b'\n')))
        .ok_or_else(|| io::Error::other("the request has no first line"))?;
    let credentials = proxy.authorization();
    let credentials = credentials.map(|value| format!("Proxy-Authorization: {value}\r\n"));
    Ok([
        &start[..path],
        format!("http://{server}").as_bytes(),
        &start[path..headers],
        credentials.unwrap_or_default().as_bytes(),
        &start[headers..],
    ]
    .concat())
}

/// A signal interrupts any read that has a timeout.
fn read(stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match stream.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => return read,
        }
    }
}

fn limit(socket: &TcpStream, timeout: NextTimeout) -> io::Result<()> {
    let limit = timeout.not_zero().map(|limit| *limit);
    socket.set_read_timeout(limit)?;
    socket.set_write_timeout(limit)
}

fn failure(error: io::Error, timeout: NextTimeout) -> Error {
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Error::Timeout(timeout.reason),
        _ => error.into(),
    }
}
