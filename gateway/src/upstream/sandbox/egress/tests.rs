//! The proxy and the forwarded ports, between sockets that each test opens on loopback.

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;

use tokio::io::AsyncReadExt;
use tokio::task::JoinHandle;

use super::*;

/// `user:secret`.
const CREDENTIALS: &str = "dXNlcjpzZWNyZXQ=";
const RERUN: &str = "TOOLWARD_EGRESS_TEST";

/// The proxy variables are read once in a process, so a test runs again in a process of its own.
/// That run gets the listener which stands for the server, or for the company's proxy if `user` is
/// the start of a proxy's URL. The first run gets `None`.
fn next_hop(user: Option<&str>) -> Option<(TcpListener, SocketAddr)> {
    if std::env::var_os(RERUN).is_some() {
        let inherited = std::io::stdin().as_fd().try_clone_to_owned().unwrap();
        let listener = std::net::TcpListener::from(inherited);
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async {
            sleep(Duration::from_secs(60)).await;
            std::process::exit(1);
        });
        return Some((TcpListener::from_std(listener).unwrap(), address));
    }
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let run = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env_clear()
        .env(RERUN, "1")
        .envs(user.map(|user| ("all_proxy", format!("{user}{address}"))))
        .stdin(OwnedFd::from(listener))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&run.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    None
}

struct Served {
    address: SocketAddr,
    refusals: Arc<RefusalLog>,
    task: JoinHandle<()>,
}

impl Served {
    async fn start<F>(entries: &str, serve: impl FnOnce(Arc<Egress>, TcpListener) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let refusals = RefusalLog::new("up".into(), Arc::default());
        let rules = HostRule::list(entries);
        let egress = Egress::new(
            rules,
            "network",
            Account::named("up"),
            refusals.clone(),
            Lookups::default(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self {
            address: listener.local_addr().unwrap(),
            refusals,
            task: tokio::spawn(serve(egress, listener)),
        }
    }

    async fn proxy(entries: &str) -> Self {
        Self::start(entries, Egress::serve_proxy).await
    }

    async fn ask(&self, request: &str) -> TcpStream {
        let mut child = TcpStream::connect(self.address).await.unwrap();
        say(&mut child, request).await;
        child
    }
}

async fn say(socket: &mut TcpStream, text: &str) {
    socket.write_all(text.as_bytes()).await.unwrap();
}

async fn hear(socket: &mut TcpStream, expected: &str) {
    let mut heard = vec![0; expected.len()];
    socket.read_exact(&mut heard).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&heard), expected);
}

async fn rest(socket: &mut TcpStream) -> String {
    let mut heard = String::new();
    socket.read_to_string(&mut heard).await.unwrap();
    heard
}

async fn accept(listener: &TcpListener) -> TcpStream {
    listener.accept().await.unwrap().0
}

const OPEN: &str = "HTTP/1.1 200 Connection established\r\n\r\n";

#[tokio::test]
async fn a_tunnel_carries_early_bytes_and_a_half_close() {
    let Some((listener, at)) = next_hop(None) else {
        return;
    };
    let proxy = Served::proxy(&at.to_string()).await;
    let mut child = proxy
        .ask(&format!("CONNECT {at} HTTP/1.1\r\n\r\nearly"))
        .await;
    child.shutdown().await.unwrap();
    let mut server = accept(&listener).await;
    assert_eq!(rest(&mut server).await, "early");
    say(&mut server, "late").await;
    drop(server);
    assert_eq!(rest(&mut child).await, format!("{OPEN}late"));
}

#[tokio::test]
async fn a_forwarded_port_lets_the_server_speak_first_and_ends_when_dropped() {
    let Some((listener, at)) = next_hop(None) else {
        return;
    };
    let forward =
        |egress: Arc<Egress>, port| egress.serve_forward(port, "localhost".into(), at.port());
    let served = Served::start(&format!("localhost:{} {at}", at.port()), forward).await;
    let mut child = served.ask("").await;
    let mut server = accept(&listener).await;
    say(&mut server, "hello").await;
    hear(&mut child, "hello").await;
    assert!(Account::named("up").bytes() > 2 * BUFFER);
    served.task.abort();
    assert_eq!(rest(&mut child).await + &rest(&mut server).await, "");
    assert_eq!(Account::named("up").bytes(), 0);
}

#[tokio::test]
async fn a_refusal_names_the_destination_and_is_recorded_with_the_line_that_allows_it() {
    let Some((_listener, at)) = next_hop(None) else {
        return;
    };
    let name = format!("localhost:{}", at.port());
    let proxy = Served::proxy(&name).await;
    for destination in [at.to_string(), name.clone()] {
        let request = format!("CONNECT {destination} HTTP/1.1\r\n\r\n");
        let answer = rest(&mut proxy.ask(&request).await).await;
        assert!(answer.starts_with("HTTP/1.1 403 ") && answer.contains(&destination));
        let latest = &proxy.refusals.latest()[0];
        assert_eq!(latest.destination, destination);
        assert!(
            latest
                .allow
                .starts_with(&format!("network: [\"{name}\", \"{at}\""))
        );
    }
}

#[tokio::test]
async fn a_server_that_hangs_up_is_a_bad_gateway_and_no_refusal() {
    let Some((listener, at)) = next_hop(None) else {
        return;
    };
    let proxy = Served::proxy(&at.to_string()).await;
    let mut child = proxy
        .ask(&format!("GET http://{at} HTTP/1.1\r\n\r\n"))
        .await;
    drop(accept(&listener).await);
    assert!(rest(&mut child).await.starts_with("HTTP/1.1 502 "));
    assert!(proxy.refusals.latest().is_empty());
}

#[tokio::test]
async fn a_plain_request_is_rewritten_and_nothing_after_its_body_is_passed_on() {
    let Some((listener, at)) = next_hop(None) else {
        return;
    };
    let proxy = Served::proxy(&at.to_string()).await;
    for (framing, body, passed) in [
        ("Content-Length: 2", "hi", "hi"),
        (
            "Transfer-Encoding: chunked",
            "02;x=y\r\nhi\r\n0\r\nA: b\r\n\r\n",
            "2\r\nhi\r\n0\r\n\r\n",
        ),
    ] {
        let request = format!(
            "POST http://{at}/a/../b?c HTTP/1.1\r\nHost: other\r\nConnection: x-hop\r\nX-Hop: 1\r\n\
             Proxy-Authorization: own\r\nX-Kept: 1\r\n{framing}\r\n\r\n{body}GET / HTTP/1.1\r\n\r\n"
        );
        let mut child = proxy.ask(&request).await;
        child.shutdown().await.unwrap();
        let mut server = accept(&listener).await;
        let expected = format!(
            "POST /a/../b?c HTTP/1.1\r\nHost: {at}\r\n{framing}\r\nX-Kept: 1\r\n\
             Connection: close\r\n\r\n{passed}"
        );
        assert_eq!(rest(&mut server).await, expected);
        say(
            &mut server,
            "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\nok",
        )
        .await;
        drop(server);
        assert_eq!(
            rest(&mut child).await,
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok"
        );
    }
}

#[tokio::test]
async fn a_server_may_answer_before_it_has_the_body() {
    let Some((listener, at)) = next_hop(None) else {
        return;
    };
    let proxy = Served::proxy(&at.to_string()).await;
    let headers = "Content-Length: 9\r\nExpect: 100-continue\r\n";
    let mut child = proxy
        .ask(&format!("PUT http://{at} HTTP/1.1\r\n{headers}\r\n"))
        .await;
    let mut server = accept(&listener).await;
    let head = format!("PUT / HTTP/1.1\r\nHost: {at}\r\n{headers}Connection: close\r\n\r\n");
    hear(&mut server, &head).await;
    say(&mut server, "HTTP/1.1 100 Continue\r\n\r\n").await;
    hear(&mut child, "HTTP/1.1 100 Continue\r\n\r\n").await;
    say(&mut child, "part").await;
    hear(&mut server, "part").await;
    say(&mut server, "HTTP/1.1 413 No\r\n\r\n").await;
    drop(server);
    assert_eq!(
        rest(&mut child).await,
        "HTTP/1.1 413 No\r\nConnection: close\r\n\r\n"
    );
}

#[tokio::test]
async fn a_malformed_request_is_answered_with_an_error() {
    let Some((_listener, at)) = next_hop(None) else {
        return;
    };
    let proxy = Served::proxy(&at.to_string()).await;
    let post = |rest: &str| format!("POST http://{at}/ HTTP/1.1\r\n{rest}\r\n\r\n");
    for (request, status) in [
        ("\u{16}\u{3}\r\n\r\n".to_owned(), 400),
        ("GET / HTTP/1.1\r\n\r\n".to_owned(), 400),
        ("CONNECT localhost HTTP/1.1\r\n\r\n".to_owned(), 400),
        (format!("GET https://{at}/ HTTP/1.1\r\n\r\n"), 400),
        (format!("TRACE http://{at}/ HTTP/1.1\r\n\r\n"), 501),
        (post("Content-Length: +1"), 400),
        (post("Content-Length: 1\r\nContent-Length: 2"), 400),
        (post("Content-Length: 1\r\nTransfer-Encoding: chunked"), 400),
        (post("Transfer-Encoding: gzip, chunked"), 400),
        (post("Transfer-Encoding: chunked\r\n\r\n1\r\nlonger"), 400),
        (
            post("Transfer-Encoding: chunked\r\n\r\nfffffffffffffffff"),
            400,
        ),
        (post(&format!("A: {}", "a".repeat(head::LONGEST_HEAD))), 431),
    ] {
        let answer = rest(&mut proxy.ask(&request).await).await;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status} ")),
            "{request:.99}: {answer}"
        );
    }
}

#[tokio::test]
async fn the_companys_proxy_is_given_the_name_and_a_server_behind_it_may_speak_first() {
    let Some((listener, at)) = next_hop(Some("http://user:secret@")) else {
        return;
    };
    let name = format!("localhost:{}", at.port());
    let request = format!("CONNECT {name} HTTP/1.1\r\n\r\n");
    let unvouched = Served::proxy(&name).await;
    assert!(
        rest(&mut unvouched.ask(&request).await)
            .await
            .starts_with("HTTP/1.1 403 ")
    );

    let proxy = Served::proxy(&format!("{name} 127.0.0.0/8 ::1")).await;
    let mut child = proxy.ask(&request).await;
    let mut company = accept(&listener).await;
    hear(&mut company, &format!("CONNECT {name} HTTP/1.1\r\n")).await;
    say(
        &mut company,
        "HTTP/1.1 200 OK\r\nVia: company\r\n\r\nhello\r\n\r\n",
    )
    .await;
    hear(&mut child, &format!("{OPEN}hello\r\n\r\n")).await;
    child.shutdown().await.unwrap();
    assert!(rest(&mut company).await.contains(CREDENTIALS));
}

#[tokio::test]
async fn a_page_of_the_companys_proxy_never_shows_the_child_its_credentials() {
    let Some((listener, at)) = next_hop(Some("http://user:secret@")) else {
        return;
    };
    let proxy = Served::proxy(&at.to_string()).await;
    let head = format!(
        "GET http://{at}/ HTTP/1.1\r\nHost: {at}\r\nProxy-Authorization: Basic {CREDENTIALS}\r\n\
         Connection: close\r\n\r\n"
    );
    for (status, shown) in [(407, 502), (400, 400), (503, 503)] {
        let mut child = proxy
            .ask(&format!("GET http://{at} HTTP/1.1\r\n\r\n"))
            .await;
        let mut company = accept(&listener).await;
        hear(&mut company, &head).await;
        say(
            &mut company,
            &format!("HTTP/1.1 {status} No\r\nX-Got: {CREDENTIALS}\r\n\r\n{head}"),
        )
        .await;
        let answer = rest(&mut child).await;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {shown} ")),
            "{answer}"
        );
        assert!(!answer.contains(CREDENTIALS), "{answer}");
    }
}
