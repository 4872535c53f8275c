//! The asking side: requests, and responses read whole or event by event.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Framing, Headers, read_head};
use crate::WAIT_TIMEOUT;

/// A request that is sent as written, on a connection of its own.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub address: SocketAddr,
    pub method: String,
    pub path: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, address: SocketAddr, path: &str) -> Self {
        Self {
            address,
            method: method.to_owned(),
            path: path.to_owned(),
            headers: Headers(vec![("Host".to_owned(), address.to_string())]),
            body: Vec::new(),
        }
    }

    /// Sets a header, in place of any of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.set(name, value);
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub fn bearer(self, credential: &str) -> Self {
        self.header("Authorization", &format!("Bearer {credential}"))
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        let length = self.body.len().to_string();
        self.header("Content-Length", &length)
    }

    pub fn json(self, body: &Value) -> Self {
        self.header("Content-Type", "application/json")
            .body(body.to_string())
    }

    /// The request line and headers, as they go on the wire.
    pub fn head(&self) -> Vec<u8> {
        self.headers
            .head(&format!("{} {} HTTP/1.1", self.method, self.path))
    }

    #[track_caller]
    pub fn send(&self) -> Response {
        self.try_send().expect("the server answers")
    }

    /// For tests in which the server may be gone.
    pub fn try_send(&self) -> io::Result<Response> {
        self.start()?.response()
    }

    /// Sends the request without waiting for its response.
    pub fn start(&self) -> io::Result<Connection> {
        let mut connection = Connection::open(self.address)?;
        connection.write(&[self.head().as_slice(), &self.body].concat());
        Ok(connection)
    }
}

/// A connection for bytes that no well-behaved client would send. Dropping it hangs up.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(WAIT_TIMEOUT))?;
        socket.set_write_timeout(Some(WAIT_TIMEOUT))?;
        Ok(Self(BufReader::new(socket)))
    }

    /// False if the server has hung up, which it may do once it has refused: its answer can still be read.
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        self.0.get_mut().write_all(bytes).is_ok()
    }

    /// Sets how long a read may wait, in place of [`WAIT_TIMEOUT`].
    #[must_use]
    pub fn read_timeout(self, timeout: Duration) -> Self {
        self.0
            .get_ref()
            .set_read_timeout(Some(timeout))
            .expect("the timeout is set");
        self
    }

    pub fn response(mut self) -> io::Result<Response> {
        let head = read_head(&mut self.0)?;
        let mut fields = [httparse::EMPTY_HEADER; 100];
        let mut parsed = httparse::Response::new(&mut fields);
        parsed.parse(&head).map_err(io::Error::other)?;
        let status = parsed.code.unwrap_or_default();
        let headers = Headers::parsed(parsed.headers);
        let framing = match status {
            100..200 | 204 | 304 => Framing::Length(0),
            _ => Framing::of(&headers).unwrap_or(Framing::UntilClose),
        };
        Ok(Response {
            status,
            headers,
            connection: self,
            framing,
            unread: Vec::new(),
        })
    }

    /// Reads until the server hangs up; false if it never does.
    pub fn is_closed_by_server(mut self) -> bool {
        match self.0.read_to_end(&mut Vec::new()) {
            Ok(_) => true,
            Err(error) => error.kind() == io::ErrorKind::ConnectionReset,
        }
    }
}

/// A response whose head has arrived. Dropping it hangs up.
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    connection: Connection,
    framing: Framing,
    unread: Vec<u8>,
}

/// One event of an event stream. A comment line comes as an event of its own, with no data.
#[derive(Debug, Default)]
pub struct Event {
    pub name: Option<String>,
    pub id: Option<String>,
    pub data: String,
    pub is_comment: bool,
}

impl Response {
    pub fn is_event_stream(&self) -> bool {
        self.headers
            .get("content-type")
            .is_some_and(|kind| kind.starts_with("text/event-stream"))
    }

    #[track_caller]
    pub fn json(&mut self) -> Value {
        let text = self.text();
        let Ok(value) = serde_json::from_str(&text) else {
            panic!("status {}, and the body is not JSON: {text}", self.status)
        };
        value
    }

    #[track_caller]
    pub fn text(&mut self) -> String {
        self.try_text().expect("the body arrives whole, in UTF-8")
    }

    pub fn try_text(&mut self) -> io::Result<String> {
        while self.read_piece()? {}
        String::from_utf8(std::mem::take(&mut self.unread)).map_err(io::Error::other)
    }

    /// The next event; `None` at the stream's end.
    pub fn event(&mut self) -> io::Result<Option<Event>> {
        let mut event = Event::default();
        let mut data = Vec::new();
        while let Some(line) = self.line()? {
            let (field, value) = line.split_once(':').unwrap_or((&line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value).to_owned();
            match field {
                "event" => event.name = Some(value),
                "id" => event.id = Some(value),
                "data" => data.push(value),
                "" if !line.is_empty() => event.is_comment = true,
                "" => {
                    return Ok(Some(Event {
                        data: data.join("\n"),
                        ..event
                    }));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Skips to the next event that has data. Comments don't extend the wait.
    pub fn data_event(&mut self) -> io::Result<Option<Event>> {
        let timeout = self
            .connection
            .0
            .get_ref()
            .read_timeout()?
            .unwrap_or(WAIT_TIMEOUT);
        let start = Instant::now();
        while start.elapsed() < timeout {
            match self.event()? {
                Some(event) if event.data.is_empty() => {}
                other => return Ok(other),
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// The connection, for another request or for the response that follows a 100.
    pub fn into_connection(mut self) -> Connection {
        self.text();
        self.connection
    }

    fn line(&mut self) -> io::Result<Option<String>> {
        let mut searched = 0;
        loop {
            if let Some(at) = self.unread[searched..]
                .iter()
                .position(|&byte| byte == b'\n')
            {
                let rest = self.unread.split_off(searched + at + 1);
                let line = String::from_utf8(std::mem::replace(&mut self.unread, rest))
                    .map_err(io::Error::other)?;
                return Ok(Some(line.trim_end_matches(['\r', '\n']).to_owned()));
            }
            searched = self.unread.len();
            if !self.read_piece()? {
                return Ok(None);
            }
        }
    }

    fn read_piece(&mut self) -> io::Result<bool> {
        self.framing
            .read_piece(&mut self.connection.0, &mut self.unread)
    }
}
