//! One plain HTTP request and its response. Both travel at once, so that a server may answer
//! `Expect: 100-continue`, or refuse a body before it has all of it.

use std::future::pending;
use std::pin::pin;

use http::StatusCode;
use toolward_outbound::Proxy;

use super::answer::Answer;
use super::body::BodyError;
use super::head::{MOST_HEADERS, end_to_end, is_among, read_head};
use super::relay::{HalfClosed, Peer, Reader, Writer, copy, discard, send};
use super::request::PlainRequest;

/// What a client needs in order to act on an error whose page is withheld.
const KEPT_WITHOUT_PAGE: [&str; 2] = ["retry-after", "www-authenticate"];

/// A response's head, as the child gets it.
enum Response {
    Interim(Vec<u8>),
    Final(Vec<u8>),
    /// A whole response, in place of the one that came.
    Replaced(Vec<u8>),
}

/// `server` is the company's proxy if there is one. An error means that no response has begun.
pub(super) async fn exchange(
    request: PlainRequest,
    child: &mut Peer,
    server: &mut Peer,
    proxy: Option<&Proxy>,
) -> Result<(), Answer> {
    let unreachable = |cause: &str| Answer::unreachable(&request.endpoint, cause);
    let sent = send(&mut server.writer, &request.head(proxy)).await;
    sent.map_err(|error| unreachable(&error.to_string()))?;

    let half_closed = HalfClosed::default();
    let mut upload = pin!(upload(
        &request,
        &mut child.reader,
        &mut server.writer,
        &half_closed
    ));
    let head = loop {
        let head = tokio::select! {
            head = half_closed.bound(read_head(&mut server.reader)) => head,
            answer = &mut upload => return Err(answer),
        };
        let head = head.map_err(|error| unreachable(&format!("no response: {error}")))?;
        match rewrite(&head, proxy).map_err(|cause| unreachable(&cause))? {
            Response::Final(head) => break head,
            Response::Interim(head) if send(&mut child.writer, &head).await.is_ok() => {}
            Response::Interim(_) => return Ok(()),
            Response::Replaced(whole) => {
                let _ = send(&mut child.writer, &whole).await;
                return Ok(());
            }
        }
    };
    let download = async {
        send(&mut child.writer, &head).await?;
        copy(&mut server.reader, &mut child.writer, &half_closed).await
    };
    tokio::select! {
        _ = download => Ok(()),
        _ = upload => Ok(()),
    }
}

/// Passes the body on, and drops whatever the child sends after it. Ends only if the body is bad.
async fn upload(
    request: &PlainRequest,
    child: &mut Reader,
    server: &mut Writer,
    half_closed: &HalfClosed,
) -> Answer {
    if let Err(BodyError::Child) = request.framing.pass_on(child, server).await {
        return Answer::bad_request("the request's body is malformed or cut short");
    }
    let _ = discard(child).await;
    half_closed.shut_down(server).await;
    pending().await
}

fn rewrite(head: &[u8], proxy: Option<&Proxy>) -> Result<Response, String> {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let is_complete = (httparse::ParserConfig::default())
        .allow_spaces_after_header_name_in_responses(true)
        .parse_response(&mut response, head)
        .is_ok_and(|status| status.is_complete());
    let status = response
        .code
        .and_then(|code| StatusCode::from_u16(code).ok());
    let (true, Some(status), Some(minor)) = (is_complete, status, response.version) else {
        return Err("the response is not HTTP/1".to_owned());
    };
    let rewritten = |end: &[u8]| {
        let (code, reason) = (status.as_u16(), response.reason.unwrap_or_default());
        let line = format!("HTTP/1.{minor} {code} {reason}\r\n");
        [
            line.as_bytes(),
            &end_to_end(response.headers, |_| true),
            end,
        ]
        .concat()
    };
    match (status.as_u16(), proxy) {
        (101, _) => Err("the server switched protocols unasked".to_owned()),
        (100..200, _) => Ok(Response::Interim(rewritten(b"\r\n"))),
        (407, Some(proxy)) => Err(proxy.refusal(407)),
        // A proxy's error page may quote the request, with the gateway's credentials in any
        // encoding, and nothing reliably tells such a page from the server's own.
        (400.., Some(proxy)) if proxy.authorization().is_some() => {
            let text = "the server or the company's proxy answered with this status";
            let kept = end_to_end(response.headers, |header| {
                is_among(header, &KEPT_WITHOUT_PAGE)
            });
            Ok(Response::Replaced(
                Answer::new(status, text).with_headers(&kept),
            ))
        }
        _ => Ok(Response::Final(rewritten(b"Connection: close\r\n\r\n"))),
    }
}
