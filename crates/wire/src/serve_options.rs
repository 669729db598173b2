//! The flags that `onnx-kiln serve` and `onnx-kiln-host serve` share.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use crate::messages::Device;

pub const TOKEN_VARIABLE: &str = "ONNX_KILN_TOKEN";

#[derive(Clone, Debug, clap::Args)]
pub struct ServeOptions {
    /// 0 takes any free port
    #[arg(long, default_value_t = 8000)]
    pub port: u16,
    /// The address to listen on. Any but loopback needs a token
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// A file with the bearer token that clients must send [default: the value of ONNX_KILN_TOKEN]
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Where the `burn` provider runs
    #[arg(long, value_enum, default_value = "cpu")]
    pub device: Device,
    /// Threads for one run on the CPU [default: the cores, up to 8]
    #[arg(long)]
    pub threads: Option<NonZeroUsize>,
    /// An origin whose pages may call the server, such as https://app.example. Repeat it for more
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',', value_parser = origin)]
    pub cors_origin: Vec<String>,
    /// Run the .onnx files that clients send. Needs a token, and a host with the general engine
    #[arg(long)]
    pub allow_uploads: bool,
    /// The time limit for loading one upload
    #[arg(long, value_name = "SECONDS", default_value = "600")]
    pub upload_timeout: NonZeroU32,
    /// The time limit for one run, or for loading one served model
    #[arg(long, value_name = "SECONDS", default_value = "120")]
    pub run_timeout: NonZeroU32,
    /// How long a client may stall while it sends a request or reads a response
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    pub client_timeout: NonZeroU32,
    /// The size limit for a request's body, after decompression and without an upload
    #[arg(long, value_name = "MIB", default_value = "64")]
    pub max_body_mb: NonZeroU32,
    /// The size limit for an uploaded file
    #[arg(long, value_name = "MIB", default_value = "512")]
    pub max_upload_mb: NonZeroU32,
    /// The memory limit for loading and running one upload
    #[arg(long, value_name = "MIB", default_value = "4096")]
    pub upload_memory_mb: NonZeroU32,
    /// Requests that wait or run. One tenant gets at most half
    #[arg(long, value_name = "REQUESTS", default_value = "128")]
    pub max_queue: NonZeroU32,
    /// Memory for those requests and their responses. One tenant gets at most half
    #[arg(long, value_name = "MIB", default_value = "2048")]
    pub max_queue_mb: NonZeroU32,
    /// Uploads that stay loaded. One tenant gets at most a quarter
    #[arg(long, value_name = "MODELS", default_value = "32")]
    pub max_uploads: NonZeroU32,
}

impl ServeOptions {
    /// Refuses flags that cannot work together, so that the mistake costs no build.
    pub fn check(&self) -> Result<(), String> {
        self.access().map(drop)
    }

    /// The addresses to try, and the token. They come as a pair, so that no caller gets an open address without one.
    pub fn access(&self) -> Result<(Vec<SocketAddr>, Option<String>), String> {
        let host = self.host.trim_start_matches('[').trim_end_matches(']');
        let found = (host, self.port).to_socket_addrs();
        let mut addresses: Vec<_> = found
            .map_err(|error| format!("--host {host} is no address: {error}"))?
            .collect();
        // More clients reach `localhost` over IPv4.
        addresses.sort_by_key(SocketAddr::is_ipv6);

        let token = self.token()?;
        let needs_token = if addresses.iter().any(|address| !address.ip().is_loopback()) {
            Some(format!("--host {host} is not a loopback address, so it"))
        } else if self.allow_uploads {
            Some("An upload runs on this machine, so --allow-uploads".into())
        } else {
            let is_open = self.cors_origin.iter().any(|origin| origin == "*");
            is_open.then(|| "Any web page could call the server, so --cors-origin '*'".into())
        };
        match (needs_token, &token) {
            (Some(what), None) => Err(format!(
                "{what} needs a bearer token. Set {TOKEN_VARIABLE}, or use --token-file."
            )),
            _ => Ok((addresses, token)),
        }
    }

    fn token(&self) -> Result<Option<String>, String> {
        let text = match &self.token_file {
            Some(file) => std::fs::read(file)
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                .map_err(|error| {
                    format!("Cannot read the token from {}: {error}", file.display())
                })?,
            None => std::env::var_os(TOKEN_VARIABLE)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        };
        match (text.trim_start_matches('\u{feff}').trim(), &self.token_file) {
            ("", Some(file)) => Err(format!("The token file {} is empty.", file.display())),
            ("", None) => Ok(None),
            (token, _) if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(token.into())),
            _ => {
                Err("The token goes in a header, so it must be printable ASCII without spaces. Save its file as UTF-8."
                    .into())
            }
        }
    }
}

/// In the form in which browsers send it.
fn origin(given: &str) -> Result<String, String> {
    let origin = given
        .strip_suffix('/')
        .unwrap_or(given)
        .to_ascii_lowercase();
    let is_plain = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "+-._:[]".contains(c))
    };
    match origin.split_once("://") {
        Some(("http", host)) if is_plain(host) => Ok(origin.trim_end_matches(":80").into()),
        Some(("https", host)) if is_plain(host) => Ok(origin.trim_end_matches(":443").into()),
        Some((scheme, host)) if is_plain(scheme) && is_plain(host) => Ok(origin),
        None if origin == "*" => Ok(origin),
        _ => Err(
            "an origin is a scheme and a host with no path, such as https://app.example:8443"
                .into(),
        ),
    }
}
