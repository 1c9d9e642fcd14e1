//! Reads the body and the headers of an HTTP request or response.

use std::io;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{AsHeaderName, CONTENT_TYPE, HeaderMap};

/// Reads a whole body. An error of the kind `FileTooLarge` means that it has more than `limit` bytes.
pub async fn read_body(mut body: Incoming, limit: usize) -> io::Result<Vec<u8>> {
    let announced = hyper::body::Body::size_hint(&body).lower();
    if announced > limit as u64 {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::with_capacity(announced as usize);
    while let Some(frame) = body.frame().await {
        bytes.extend_from_slice(&frame.map_err(io::Error::other)?.into_data().unwrap_or_default());
        if bytes.len() > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
    }
    Ok(bytes)
}

/// The first header of this name, if its value is text.
pub fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Whether `Content-Type` is `media_type`, with or without parameters such as a charset.
pub fn is_of_type(headers: &HeaderMap, media_type: &str) -> bool {
    let sent = header(headers, CONTENT_TYPE).and_then(|value| value.split(';').next());
    sent.is_some_and(|sent| sent.trim().eq_ignore_ascii_case(media_type))
}
