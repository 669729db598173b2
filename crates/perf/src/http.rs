//! The HTTP client for history stores and model downloads.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ureq::http::{Response, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

/// How long a host may neither send nor take a byte.
const SILENCE: Duration = Duration::from_secs(60);
/// Ahead of each further try, where the host asks for no other.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(300),
    Duration::from_secs(1),
    Duration::from_secs(3),
];
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A client that trusts the system's certificates, honours proxy variables and leaves status codes to its caller.
pub fn agent() -> Agent {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but aws-lc is a large C build for every user"
    )]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crypto);
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("onnx-kiln/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .timeout_connect(Some(Duration::from_secs(15)))
        .timeout_per_read(Some(SILENCE))
        .timeout_per_write(Some(SILENCE))
        .build()
        .into()
}

/// Sends a request, and again while the host says that it is busy, unless it asks for too long a pause.
pub fn retrying<E>(send: impl Fn() -> Result<Response<Body>, E>) -> Result<Response<Body>, E> {
    for usual_pause in PAUSES {
        let response = send()?;
        let asked = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| asked_pause(value.to_str().ok()?));
        if !matches!(response.status().as_u16(), 429 | 503) || asked > Some(LONGEST_PAUSE) {
            return Ok(response);
        }
        if let Some(pause) = asked {
            eprintln!(
                "The host answered {}, and asks for a pause of {} s.",
                response.status(),
                pause.as_secs()
            );
        }
        thread::sleep(asked.unwrap_or(usual_pause));
    }
    send()
}

/// `Retry-After` is a number of seconds, or a date.
fn asked_pause(value: &str) -> Option<Duration> {
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(
            Timestamp::now()
                .duration_until(date)
                .try_into()
                .unwrap_or_default(),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_asked_for_in_seconds_or_by_a_date() {
        assert_eq!(asked_pause("7"), Some(Duration::from_secs(7)));
        assert_eq!(
            asked_pause("Sun, 06 Nov 1994 08:49:37 GMT"),
            Some(Duration::ZERO)
        );
        assert!(asked_pause("Fri, 01 Jan 2100 00:00:00 GMT") > Some(LONGEST_PAUSE));
        assert_eq!(asked_pause("soon"), None);
    }
}
