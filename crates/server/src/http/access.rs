//! Who may call the server.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use onnx_kiln_wire::Code;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::headers::JSON_LENGTH;
use crate::error::{Error, Result};

pub struct Access {
    origins: Vec<String>,
    /// Hashes have one length, so comparing them does not give away the token's.
    token_hash: Option<[u8; 32]>,
}

impl Access {
    pub fn new(origins: Vec<String>, token: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            origins,
            token_hash: token.map(|token| Sha256::digest(token).into()),
        })
    }

    fn lists(&self, origin: &HeaderValue) -> bool {
        self.origins
            .iter()
            .any(|listed| listed == "*" || listed == origin)
    }

    pub fn cors(self: Arc<Self>) -> CorsLayer {
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| self.lists(origin)))
            .allow_methods([Method::GET, Method::POST])
            .allow_headers(AllowHeaders::mirror_request())
            .allow_private_network(true)
            .expose_headers([JSON_LENGTH, header::RETRY_AFTER])
            .max_age(Duration::from_secs(600))
    }
}

/// CORS alone only hides the response: a page's plain POST would still run.
pub async fn origin(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    if let Some(origin) = request
        .headers()
        .get(header::ORIGIN)
        .filter(|origin| !access.lists(origin))
    {
        let message =
            format!("The origin {origin:?} may not call this server. List it with --cors-origin.");
        return Err(Error::new(
            StatusCode::FORBIDDEN,
            Code::OriginForbidden,
            message,
        ));
    }
    Ok(next.run(request).await)
}

pub async fn caller(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let headers = request.headers();
    let text = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    match (&access.token_hash, text(header::HOST)) {
        (Some(expected), _) => {
            let credentials = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
            let token = credentials
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                .map(|(_, token)| token);
            if !token.is_some_and(|token| Sha256::digest(token.trim()).ct_eq(expected).into()) {
                let cause = if token.is_some() {
                    "The bearer token is wrong"
                } else {
                    "This server needs a token"
                };
                let message =
                    format!("{cause}. Send the server's as `Authorization: Bearer TOKEN`.");
                return Err(Error::new(
                    StatusCode::UNAUTHORIZED,
                    Code::Unauthorized,
                    message,
                ));
            }
        }
        (None, Some(host)) if !is_private_name(host) => {
            let message = format!(
                "Without a token, this server does not answer to the host name {host:?}. Give it one."
            );
            return Err(Error::new(
                StatusCode::FORBIDDEN,
                Code::HostForbidden,
                message,
            ));
        }
        (None, _) => {}
    }
    Ok(next.run(request).await)
}

/// A site can point its own name at loopback, and its pages then send no `Origin` with a GET. Such a name has a dot,
/// unlike that of an nginx upstream.
fn is_private_name(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority
            .host()
            .trim_matches(['[', ']'])
            .to_ascii_lowercase();
        !name.contains('.') || name.ends_with(".localhost") || name.parse::<IpAddr>().is_ok()
    })
}
