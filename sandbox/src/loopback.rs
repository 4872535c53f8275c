//! The network inside a network namespace: a loopback device, and listeners for the caller.

use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::{Context, Outcome};

/// Where the process finds its proxy.
pub const PROXY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 13128);
pub const MOST_FORWARDED_HOSTS: usize = 254;
/// Each forwarded name gets an address in this /24. It is public, since some servers refuse to call a
/// private address, and nobody misses it, since it is a sink for stray DNS queries (RFC 7534).
const FORWARDED: [u8; 3] = [192, 175, 48];
const LOOPBACK_INDEX: u32 = 1;

pub(crate) struct Loopback {
    /// At [`PROXY`], and then for each forwarded name and port.
    pub(crate) listeners: Vec<TcpListener>,
    /// The text of `/etc/hosts`.
    pub(crate) hosts: String,
}

impl Loopback {
    pub(crate) fn open(forwards: &[(String, u16)]) -> Outcome<Self> {
        bring_up().cannot("set up a network namespace")?;
        let listen = |at: SocketAddrV4| TcpListener::bind(at).cannot(format!("listen at {at}"));
        let (mut listeners, mut hosts, mut names) = (vec![listen(PROXY)?], String::new(), vec![]);
        for (name, port) in forwards {
            let known = names.iter().position(|known| *known == name);
            let index = known.unwrap_or(names.len());
            let address = forwarded(u8::try_from(index + 1).cannot("forward so many names")?);
            if known.is_none() {
                names.push(name);
                hosts += &format!("{address} {name}\n");
            }
            listeners.push(listen(SocketAddrV4::new(address, *port))?);
        }
        if !names.iter().any(|name| *name == "localhost") {
            hosts += "127.0.0.1 localhost\n";
        }
        let own_name = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        hosts += &format!("127.0.1.1 {own_name}\n");
        Ok(Self { listeners, hosts })
    }
}

fn forwarded(number: u8) -> Ipv4Addr {
    let [a, b, c] = FORWARDED;
    Ipv4Addr::new(a, b, c, number)
}

/// `ip link set lo up` and `ip address add … dev lo`, in the layouts of rtnetlink(7). On the loopback
/// device, one address makes its whole network local.
fn bring_up() -> std::io::Result<()> {
    let (index, up) = (LOOPBACK_INDEX.to_ne_bytes(), libc::IFF_UP.to_ne_bytes());
    ask_kernel(libc::RTM_NEWLINK, &[[0; 4], index, up, up].concat())?;
    let family_and_prefix = [libc::AF_INET as u8, 24, 0, 0];
    let attribute = [8_u16.to_ne_bytes(), libc::IFA_LOCAL.to_ne_bytes()].concat();
    let address = forwarded(1).octets();
    let parts: [&[u8]; 4] = [&family_and_prefix, &index, &attribute, &address];
    ask_kernel(libc::RTM_NEWADDR, &parts.concat())
}

fn ask_kernel(kind: u16, body: &[u8]) -> std::io::Result<()> {
    const HEADER: usize = 16;
    let (family, close) = (AddressFamily::NETLINK, SocketFlags::CLOEXEC);
    let socket = rustix::net::socket_with(family, SocketType::RAW, close, None)?;
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let flags = ((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16).to_ne_bytes();
    let request = [&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], body].concat();
    rustix::net::send(&socket, &request, SendFlags::empty())?;
    // The header of the reply is followed by an error's number, negated, or by 0.
    let mut reply = [0; HEADER + 4];
    rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(std::io::Error::from_raw_os_error(-error)),
    }
}
