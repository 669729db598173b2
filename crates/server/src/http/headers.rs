//! The headers of a request.

use axum::http::{HeaderMap, HeaderName};
use onnx_kiln_wire::{Code, Provider};

use crate::error::{Error, Result};
use crate::protocol::response::Mode;
use crate::tenant::Tenant;

pub const JSON_LENGTH: HeaderName = HeaderName::from_static("inference-header-content-length");

fn read<T>(
    headers: &HeaderMap,
    name: &str,
    rule: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    match headers.get_all(name).iter().collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [value] => match value.to_str().ok().and_then(parse) {
            None => Err(Error::invalid(format!(
                "The header {name} must be {rule}, not {value:?}."
            ))),
            parsed => Ok(parsed),
        },
        _ => Err(Error::invalid(format!(
            "The header {name} must come only once."
        ))),
    }
}

pub fn mode(headers: &HeaderMap) -> Result<Mode> {
    let bits = |text: &str| (1..=3).find(|bits: &u8| bits.to_string() == text);
    let bits = read(headers, "X-Mode", "1 (DATA), 2 (PERF) or 3 (both)", bits)?.unwrap_or(1);
    Ok(Mode {
        data: bits & 1 != 0,
        perf: bits & 2 != 0,
    })
}

pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn tenant(headers: &HeaderMap) -> Result<Tenant> {
    read(headers, "X-Tenant-Id", "12 hex digits", |text| {
        u64::from_str_radix(text, 16)
            .ok()
            .filter(|_| is_hex(text, 12))
    })
}

pub fn provider(headers: &HeaderMap, available: &[Provider]) -> Result<Provider> {
    let Some(name) = read(headers, "X-Provider", "text", |text| Some(text.to_owned()))? else {
        return Ok(Provider::Burn);
    };
    available
        .iter()
        .copied()
        .find(|provider| provider.name() == name)
        .ok_or_else(|| {
            let names = available
                .iter()
                .copied()
                .map(Provider::name)
                .collect::<Vec<_>>()
                .join(", ");
            Error::bad(
                Code::ProviderUnavailable,
                format!("This server lacks the provider '{name}'. It has: {names}."),
            )
        })
}

pub fn length(headers: &HeaderMap, name: &str) -> Result<Option<u64>> {
    read(headers, name, "a number of bytes", |text| text.parse().ok())
}
