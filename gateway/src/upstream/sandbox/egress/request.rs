//! What a child asks of the proxy. A plain request's head is written anew from what was checked.

use std::io::ErrorKind;

use http::StatusCode;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use tokio::io::AsyncBufRead;
use toolward_outbound::Proxy;

use super::answer::Answer;
use super::body::Framing;
use super::head::{FRAMING, MOST_HEADERS, end_to_end, is_among, read_head};
use crate::config::Endpoint;

pub(super) enum Request {
    Tunnel(Endpoint),
    Plain(PlainRequest),
}

/// A request for an `http://` URL, whose body is still to be read.
pub(super) struct PlainRequest {
    pub(super) endpoint: Endpoint,
    pub(super) framing: Framing,
    method: String,
    /// Starts with `/`, and has the query.
    path: String,
    minor_version: u8,
    headers: Vec<u8>,
}

impl Request {
    pub(super) async fn read(child: &mut (impl AsyncBufRead + Unpin)) -> Result<Self, Answer> {
        let head = read_head(child).await.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => Answer::new(
                StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
                "the request's head is too long",
            ),
            _ => Answer::bad_request("the request ended within its head"),
        })?;
        Self::parse(&head)
    }

    fn parse(head: &[u8]) -> Result<Self, Answer> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let is_complete = request.parse(head).is_ok_and(|status| status.is_complete());
        let (true, Some(method), Some(target), Some(minor_version)) =
            (is_complete, request.method, request.path, request.version)
        else {
            return Err(Answer::bad_request("this is not an HTTP/1 request"));
        };
        if method.eq_ignore_ascii_case("CONNECT") {
            let tunnel = Endpoint::parse(target, None).map(Self::Tunnel);
            return tunnel.ok_or_else(|| Answer::bad_request("CONNECT takes a host and a port"));
        }
        // The reply to these quotes the request, with any credentials that the gateway has added.
        if ["TRACE", "TRACK"].contains(&method.to_ascii_uppercase().as_str()) {
            let text = "this proxy doesn't pass TRACE on";
            return Err(Answer::new(StatusCode::NOT_IMPLEMENTED, text));
        }
        let (endpoint, path) = split_url(target).ok_or_else(|| {
            Answer::bad_request("this proxy takes an http:// URL, or CONNECT for anything else")
        })?;
        let framing = Framing::of(request.headers, minor_version)
            .ok_or_else(|| Answer::bad_request("the length of the request's body is unclear"))?;
        Ok(Self::Plain(PlainRequest {
            endpoint,
            framing,
            method: method.to_owned(),
            path,
            minor_version,
            headers: end_to_end(request.headers, |header| {
                !is_among(header, &["host"]) && !is_among(header, &FRAMING)
            }),
        }))
    }
}

/// The path stays as the child wrote it, where `Url` would normalise it and so break a signature.
fn split_url(url: &str) -> Option<(Endpoint, String)> {
    let (scheme, rest) = url.split_once("://")?;
    if !scheme.eq_ignore_ascii_case("http") {
        return None;
    }
    let rest = rest.split('#').next()?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let endpoint = Endpoint::parse(authority.rsplit('@').next()?, Some(80))?;
    let path = utf8_percent_encode(path.strip_prefix('/').unwrap_or(path), CONTROLS);
    Some((endpoint, format!("/{path}")))
}

impl PlainRequest {
    /// The head for the server, or for the company's proxy if there is one.
    pub(super) fn head(&self, proxy: Option<&Proxy>) -> Vec<u8> {
        let authority = self.endpoint.to_string();
        let host = authority.strip_suffix(":80").unwrap_or(&authority);
        let origin = proxy.map_or_else(String::new, |_| format!("http://{host}"));
        let (method, path, minor) = (&self.method, &self.path, self.minor_version);
        let mut own = format!("{method} {origin}{path} HTTP/1.{minor}\r\nHost: {host}\r\n");
        if let Some(credentials) = proxy.and_then(Proxy::authorization) {
            own += &format!("Proxy-Authorization: {credentials}\r\n");
        }
        own += &self.framing.header();
        [own.as_bytes(), &self.headers, b"Connection: close\r\n\r\n"].concat()
    }
}
