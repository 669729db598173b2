//! An inference, from its request to its response.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use onnx_kiln_wire::{Measure, Run};
use tokio::sync::oneshot;

use super::{body, headers};
use crate::error::{Error, Result};
use crate::hosts::Model;
use crate::protocol::request::{self, Inference};
use crate::protocol::response::{self, Encoded, Mode};
use crate::quota::{Account, Place};
use crate::scheduler::Work;
use crate::server::Server;

/// Others wait meanwhile, so it is short.
const MEASURE: Measure = Measure {
    runs: 50,
    ms: 500.0,
};

pub struct Call {
    mode: Mode,
    inference: Inference,
    pub place: Arc<Place>,
}

impl Call {
    /// Also returns the last `upload_bytes` of the body.
    pub async fn receive(
        server: &Server,
        headers: &HeaderMap,
        body: Body,
        upload_bytes: u64,
    ) -> Result<(Self, Bytes)> {
        let (mode, account) = (
            headers::mode(headers)?,
            server.quota.account(headers::tenant(headers)?),
        );
        let json_bytes = headers::length(headers, "Inference-Header-Content-Length")?;
        let limit = body::Limit::request(&server.options, upload_bytes);
        let mut body = body::receive(body, limit, &server.options, &account).await?;
        let Some(request_bytes) = body.len().checked_sub(upload_bytes as usize) else {
            return Err(Error::invalid(format!(
                "X-Spec-Length is {upload_bytes}, but the body has {} bytes.",
                body.len()
            )));
        };
        let upload = body.split_off(request_bytes);
        let place = account.enter()?;
        let held = place.clone();
        let inference = server
            .scheduler
            .chore(move || request::read(&body, json_bytes, &held.account))
            .await?;
        Ok((
            Self {
                mode,
                inference,
                place,
            },
            upload,
        ))
    }

    pub async fn answer(
        self,
        server: &Server,
        name: String,
        model: Arc<Model>,
    ) -> Result<Response> {
        let Self {
            mode,
            inference:
                Inference {
                    inputs,
                    elements,
                    wanted,
                },
            place,
        } = self;
        let outputs = (!wanted.outputs.is_empty()).then(|| {
            wanted
                .outputs
                .iter()
                .map(|(name, _)| name.clone())
                .collect()
        });
        let run = Run {
            key: String::new(),
            inputs,
            outputs,
            measure: mode.perf.then_some(MEASURE),
        };

        let turn = server
            .scheduler
            .turn(
                place.account.tenant,
                if mode.perf { Work::Measure } else { Work::Run },
            )
            .await;
        // A client that leaves cancels this function. To drop the run with it would cost the host and its models, so
        // the run hears of that instead, when `_present` is dropped.
        let (_present, gone) = oneshot::channel::<()>();
        let running = tokio::spawn(async move {
            let _turn = turn;
            let abandoned = async { drop(gone.await) };
            (
                model.run(run, &elements, &place.account, abandoned).await,
                place,
            )
        });
        let (outcome, place) = running.await.map_err(Error::internal)?;
        let (outcome, account) = (outcome?, place.account.clone());
        let encoded = server
            .scheduler
            .chore(move || response::write(&name, &wanted, mode, outcome, &place.account));
        let Encoded { body, json_bytes } = encoded.await?;

        let media_type = if json_bytes.is_some() {
            "application/octet-stream"
        } else {
            "application/json"
        };
        let json_length = json_bytes.map(|length| [(headers::JSON_LENGTH, length)]);
        let body = Bytes::from_owner(Unsent {
            body,
            _account: account,
        });
        Ok(([(header::CONTENT_TYPE, media_type)], json_length, body).into_response())
    }
}

/// A response counts against its tenant until the socket has taken all of it.
struct Unsent {
    body: Vec<u8>,
    _account: Arc<Account>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}
