//! Handing the listening sockets to a new process, over a Unix socket in `state_dir`.
//!
//! The successor connects and gets the sockets, and accepts on them once it is ready. The old process
//! accepts until the successor says so. If the successor fails before that, the old process goes on
//! as if nothing had happened. pingora's own transfer needs a signal to the old process, opens its socket
//! to every user, and has no such reply.

use std::fs::{self, Permissions};
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;
use toolward_sandbox::is_peer_sandboxed;

const VERSION: u32 = 1;
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(10);
/// For the MCP listener and the admin listener.
const SPACE: usize = rustix::cmsg_space!(ScmRights(2));

/// Each socket with the address that the config gave it, whose port may be 0.
pub(crate) type Sockets = Vec<(SocketAddr, OwnedFd)>;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    addresses: Vec<SocketAddr>,
    /// The upstreams that have listed no tools to the old process.
    #[serde(default)]
    unlisted: Vec<String>,
}

/// The name has the port in it, since gateways on other ports may share the folder.
pub(crate) fn path(state_dir: &Path, listen: SocketAddr) -> PathBuf {
    state_dir.join(format!("upgrade-{}.sock", listen.port()))
}

/// The old process's side.
pub(crate) struct Offer {
    listener: UnixListener,
    user: u32,
    sockets: Sockets,
    lent: bool,
}

impl Offer {
    pub(crate) fn open(path: &Path, sockets: Sockets) -> io::Result<Self> {
        path.parent()
            .map(crate::store::create_private_dir)
            .transpose()?;
        // The process that made an existing socket file has gone or is going, since this process
        // has the port.
        let _there_was_none = fs::remove_file(path);
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(Self {
            listener,
            user: fs::metadata(path)?.uid(),
            sockets,
            lent: false,
        })
    }

    /// Resolves when a successor is serving. The successor takes the end of the stream that is
    /// returned for the end of this process. `on_request` gives [`Predecessor::unlisted`].
    pub(crate) async fn taken(&mut self, on_request: impl Fn() -> Vec<String>) -> UnixStream {
        loop {
            match self.lend(&on_request).await {
                Ok(successor) => return successor,
                Err(error) => {
                    tracing::warn!(%error, "an upgrade was given up, so this process goes on serving")
                }
            }
            self.lent = false;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Whether a successor has the sockets.
    pub(crate) fn is_lent(&self) -> bool {
        self.lent
    }

    async fn lend(&mut self, on_request: impl Fn() -> Vec<String>) -> io::Result<UnixStream> {
        let (mut successor, _) = self.listener.accept().await?;
        if ![0, self.user].contains(&successor.peer_cred()?.uid()) {
            return Err(io::Error::other("the new process is another user's"));
        }
        // Before ABI 9, Landlock lets a child connect to a socket in a folder that is hidden from it.
        if is_peer_sandboxed(successor.as_fd()) {
            return Err(io::Error::other("the new process is in a sandbox"));
        }
        self.send(&successor, on_request())?;
        self.lent = true;
        successor.read_u8().await.map(|_| successor)
    }

    /// The message is small and the socket is new, so this doesn't have to wait.
    fn send(&self, successor: &UnixStream, unlisted: Vec<String>) -> io::Result<()> {
        let (addresses, sockets): (_, Vec<_>) = (self
            .sockets
            .iter()
            .map(|(address, fd)| (*address, fd.as_fd())))
        .unzip();
        let manifest = serde_json::to_vec(&Manifest {
            version: VERSION,
            addresses,
            unlisted,
        })?;
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&sockets));
        sendmsg(
            successor,
            &[IoSlice::new(&manifest)],
            &mut control,
            SendFlags::empty(),
        )?;
        Ok(())
    }
}

/// The new process's side.
pub(crate) struct Predecessor {
    stream: std::os::unix::net::UnixStream,
    /// The upstreams whose tools it doesn't serve, so that none vanish if they are slow to start here.
    pub(crate) unlisted: Vec<String>,
}

impl Predecessor {
    pub(crate) fn ask(path: &Path) -> io::Result<(Self, Sockets)> {
        let stream = std::os::unix::net::UnixStream::connect(path)?;
        stream.set_read_timeout(Some(HANDOVER_TIMEOUT))?;
        let (mut text, mut space) = (vec![0; 64 << 10], [MaybeUninit::uninit(); SPACE]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let pieces = &mut [IoSliceMut::new(&mut text)];
        let length = recvmsg(&stream, pieces, &mut control, RecvFlags::empty())?.bytes;
        let manifest = serde_json::from_slice(&text[..length]).ok();
        let (
            Some(Manifest {
                version: VERSION,
                addresses,
                unlisted,
            }),
            Some(RecvAncillaryMessage::ScmRights(sockets)),
        ) = (manifest, control.drain().next())
        else {
            return Err(io::Error::other(
                "it gave no sockets in a form that this version reads",
            ));
        };
        let sockets = Vec::from_iter(addresses.into_iter().zip(sockets));
        for (_, socket) in &sockets {
            // Otherwise a child would keep the port open.
            fcntl_setfd(socket, FdFlags::CLOEXEC)?;
        }
        Ok((Self { stream, unlisted }, sockets))
    }

    /// A token that is cancelled when the old process has stopped serving, or has exited after
    /// [`Self::relieve`].
    pub(crate) fn gone(&self) -> io::Result<CancellationToken> {
        let (stream, gone) = (self.stream.try_clone()?, CancellationToken::new());
        stream.set_nonblocking(true)?;
        let (mut stream, guard) = (UnixStream::from_std(stream)?, gone.clone().drop_guard());
        tokio::spawn(async move {
            let _nothing_more_is_sent = stream.read_u8().await;
            drop(guard);
        });
        Ok(gone)
    }

    /// Tells the old process to stop.
    pub(crate) fn relieve(mut self) {
        let _gone_already = self.stream.write_all(&[1]);
    }
}
