//! History in an OpenSearch index, one document for each record.

use std::collections::BTreeSet;
use std::env;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{Request, Uri};

use super::Entries;
use crate::record::{Record, digest};

const PAGE: usize = 5000;
/// OpenSearch takes at most 65,536 terms in one query.
const MOST_TERMS: usize = 60_000;
const REQUEST_TIME: Duration = Duration::from_secs(60);

pub struct Index {
    agent: Agent,
    server: String,
    name: String,
    authorization: Option<String>,
}

impl Index {
    pub fn new(url: &str) -> Result<Self> {
        let uri: Uri = url.parse().context("--history is not a valid URL")?;
        ensure!(
            uri.authority()
                .is_none_or(|authority| !authority.as_str().contains('@')),
            "Keep credentials out of --history, where logs would show them. Set OPENSEARCH_USERNAME and OPENSEARCH_PASSWORD."
        );
        let parts = url
            .trim_end_matches('/')
            .rsplit_once('/')
            .filter(|_| uri.path() != "/" && uri.query().is_none());
        let Some((server, name)) = parts else {
            bail!("{url} must end in an index, as in https://host:9200/benchmarks.")
        };
        let basic = env::var("OPENSEARCH_USERNAME")
            .ok()
            .filter(|user| !user.is_empty())
            .map(|user| {
                let password = env::var("OPENSEARCH_PASSWORD").unwrap_or_default();
                format!(
                    "Basic {}",
                    BASE64_STANDARD.encode(format!("{user}:{password}"))
                )
            });
        let bearer = || {
            env::var("OPENSEARCH_TOKEN")
                .ok()
                .filter(|t| !t.is_empty())
                .map(|token| format!("Bearer {token}"))
        };
        let authorization = basic.or_else(bearer);
        Ok(Self {
            agent: crate::http::agent(),
            server: server.into(),
            name: name.into(),
            authorization,
        })
    }

    /// The reply, or `None` if it is the error `tolerated`.
    fn call(
        &self,
        method: &str,
        path: &str,
        body: String,
        tolerated: Option<&str>,
    ) -> Result<Option<Value>> {
        let kind = if path.contains("/_bulk") {
            "application/x-ndjson"
        } else {
            "application/json"
        };
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}/{path}", self.server))
            .header("Content-Type", kind);
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let request = request.body(body)?;
        let send = || {
            let request = self
                .agent
                .configure_request(request.clone())
                .timeout_global(Some(REQUEST_TIME))
                .build();
            self.agent
                .run(request)
                .with_context(|| format!("{} does not answer", self.server))
        };
        // An index that a concurrent run is creating answers 503 for a moment.
        let mut response = crate::http::retrying(send)?;
        let status = response.status();
        let bytes = response
            .body_mut()
            .with_config()
            .read_to_vec()
            .with_context(|| format!("{} hung up", self.server))?;
        let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match status.as_u16() {
            200..300 if reply.is_object() => Ok(Some(reply)),
            200..300 => bail!("{} is not an OpenSearch server.", self.server),
            _ if tolerated.is_some_and(|kind| reply["error"]["type"] == kind) => Ok(None),
            401 | 403 => bail!(
                "{} answered {status}. Check OPENSEARCH_USERNAME and OPENSEARCH_PASSWORD.",
                self.server
            ),
            _ => bail!(
                "{} answered {status}. {}",
                self.server,
                reply["error"]["reason"].as_str().unwrap_or_default()
            ),
        }
    }

    /// A plain search stops at 10,000 hits, so this scrolls.
    pub fn read(&self, wanted: Option<&[Record]>) -> Result<Entries> {
        let hashes = wanted.map(|records| {
            records
                .iter()
                .map(|r| digest(&r.case_key))
                .collect::<BTreeSet<_>>()
        });
        let query = match hashes.filter(|hashes| hashes.len() <= MOST_TERMS) {
            // Documents that other tools wrote have no hash.
            Some(hashes) => json!({ "bool": { "should": [
                { "terms": { "case_hash": hashes } },
                { "bool": { "must_not": { "exists": { "field": "case_hash" } } } },
            ] } }),
            None => json!({ "match_all": {} }),
        };
        let search = json!({ "size": PAGE, "sort": ["_doc"], "query": query }).to_string();
        let path = format!("{}/_search?scroll=2m", self.name);
        let (mut entries, mut page) = (
            Vec::new(),
            self.call("POST", &path, search, Some("index_not_found_exception"))?,
        );
        while let Some(mut reply) = page {
            let partial = reply["timed_out"] == true
                || reply["_shards"]["failed"]
                    .as_u64()
                    .is_some_and(|count| count > 0);
            ensure!(
                !partial,
                "{} returned only a part of {}.",
                self.server,
                self.name
            );
            let scroll = reply["_scroll_id"].take();
            let hits = reply
                .pointer_mut("/hits/hits")
                .and_then(Value::as_array_mut);
            let hits =
                hits.with_context(|| format!("{} is not an OpenSearch server", self.server))?;
            if hits.is_empty() {
                // The server frees the scroll by itself in time, so a failure costs nothing.
                let _ = self.call(
                    "DELETE",
                    &format!("_search/scroll/{}", scroll.as_str().unwrap_or("-")),
                    "".into(),
                    None,
                );
                break;
            }
            for hit in hits {
                let source = hit.get_mut("_source").map(Value::take).unwrap_or_default();
                entries.push(
                    Record::new(source)
                        .map_err(|error| (format!("document {}", hit["_id"]), error)),
                );
            }
            page = self.call(
                "POST",
                "_search/scroll",
                json!({ "scroll": "2m", "scroll_id": scroll }).to_string(),
                None,
            )?;
        }
        Ok(entries)
    }

    pub fn append(&self, records: &[Record]) -> Result<()> {
        // Other fields are stored but not indexed, since one tool's `case.batch` may be a number and another's a word.
        let keyword = json!({ "type": "keyword" });
        let properties = json!({ "case_hash": keyword, "branch": keyword, "stage": keyword });
        let mappings =
            json!({ "mappings": { "dynamic": false, "properties": properties } }).to_string();
        // An account that may write to an index often may not create one.
        let created = self.call(
            "PUT",
            &self.name,
            mappings,
            Some("resource_already_exists_exception"),
        );

        for batch in records.chunks(PAGE) {
            let mut lines = String::new();
            for record in batch {
                let mut document = record.fields.clone();
                document.insert("case_hash".into(), digest(&record.case_key).into());
                let action = if record.is_accepted() {
                    "index"
                } else {
                    "create"
                };
                lines += &format!(
                    "{}\n{}\n",
                    json!({ action: { "_id": record.id() } }),
                    Value::from(document)
                );
            }
            let reply = match self.call(
                "POST",
                &format!("{}/_bulk?refresh=true", self.name),
                lines,
                None,
            ) {
                Ok(reply) => reply.unwrap_or_default(),
                Err(error) => return Err(created.err().unwrap_or(error)),
            };
            let items = reply["items"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|item| item.as_object()?.values().next());
            // 409 means that an earlier run stored the record.
            let mut failures =
                items.filter(|item| !item["error"].is_null() && item["status"] != 409);
            if let Some(failure) = failures.next() {
                bail!(
                    "{} refused a record: {}",
                    self.server,
                    failure["error"]["reason"]
                );
            }
        }
        Ok(())
    }
}
