//! Bounds the requests that the server holds, and their memory.
//!
//! A tenant may hold no more than it leaves free. So one gets half, two get a third each, and a flood leaves room for
//! a newcomer, while the total holds however many tenant ids a client makes up.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use onnx_kiln_wire::Code;

use crate::error::{Error, Result};
use crate::tenant::Tenant;

struct Pool {
    free: u64,
    held: HashMap<Tenant, u64>,
}

impl Pool {
    fn take(&mut self, tenant: Tenant, amount: u64) -> bool {
        let after = self.held.get(&tenant).unwrap_or(&0).saturating_add(amount);
        // Rounding in the tenant's favour lets the last free place be taken.
        let fits = amount <= self.free && after <= self.free - amount + 1;
        if fits && amount > 0 {
            self.free -= amount;
            self.held.insert(tenant, after);
        }
        fits || amount == 0
    }

    fn give(&mut self, tenant: Tenant, amount: u64) {
        self.free += amount;
        if let Some(left) = self
            .held
            .remove(&tenant)
            .map(|held| held - amount)
            .filter(|left| *left > 0)
        {
            self.held.insert(tenant, left);
        }
    }
}

pub struct Quota {
    places: Mutex<Pool>,
    memory: Mutex<Pool>,
    most_for_one: u64,
}

impl Quota {
    pub fn new(places: u64, bytes: u64) -> Arc<Self> {
        let pool = |free| {
            Mutex::new(Pool {
                free,
                held: HashMap::new(),
            })
        };
        Arc::new(Self {
            places: pool(places),
            memory: pool(bytes),
            most_for_one: bytes / 2,
        })
    }

    pub fn account(self: &Arc<Self>, tenant: Tenant) -> Arc<Account> {
        Arc::new(Account {
            quota: self.clone(),
            tenant,
            bytes: AtomicU64::new(0),
        })
    }
}

fn full(what: &str) -> Error {
    Error::new(
        StatusCode::TOO_MANY_REQUESTS,
        Code::QueueFull,
        format!("The server's queue has no {what}. Retry shortly."),
    )
}

/// The memory of one request, from its first byte until its response has been sent.
pub struct Account {
    quota: Arc<Quota>,
    pub tenant: Tenant,
    bytes: AtomicU64,
}

impl Account {
    /// Refuses what an idle server would refuse too.
    pub fn could_hold(&self, bytes: u64) -> Result<()> {
        let total = self.bytes.load(Ordering::Relaxed).saturating_add(bytes);
        if total > self.quota.most_for_one {
            return Err(Error::too_large(format!(
                "This request and its response need {} MiB, but the limit is {} MiB (half of --max-queue-mb). \
                 Send less at once, or use binary tensors.",
                total.div_ceil(1 << 20),
                self.quota.most_for_one >> 20
            )));
        }
        Ok(())
    }

    /// Call this before allocating.
    pub fn charge(&self, bytes: u64) -> Result<()> {
        self.could_hold(bytes)?;
        if !self.quota.memory.lock().unwrap().take(self.tenant, bytes) {
            return Err(full("more memory for this tenant (--max-queue-mb)"));
        }
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Call this once the request has arrived whole, so that slow senders hold no places.
    pub fn enter(self: &Arc<Self>) -> Result<Arc<Place>> {
        let has_room = self.quota.places.lock().unwrap().take(self.tenant, 1);
        has_room
            .then(|| {
                Arc::new(Place {
                    account: self.clone(),
                })
            })
            .ok_or_else(|| full("more room for this tenant (--max-queue)"))
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.quota
            .memory
            .lock()
            .unwrap()
            .give(self.tenant, *self.bytes.get_mut());
    }
}

/// A request's place in the queue. Work that outlives its client keeps it.
pub struct Place {
    pub account: Arc<Account>,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.account
            .quota
            .places
            .lock()
            .unwrap()
            .give(self.account.tenant, 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flood(quota: &Arc<Quota>, tenant: u64) -> Vec<Arc<Place>> {
        std::iter::from_fn(|| quota.account(Some(tenant)).enter().ok()).collect()
    }

    #[test]
    fn a_flood_leaves_room_but_made_up_tenants_do_not_pass_the_total() {
        let quota = Quota::new(16, 0);
        let floods: Vec<_> = (0..7).map(|tenant| flood(&quota, tenant)).collect();
        assert_eq!(
            floods.iter().map(Vec::len).collect::<Vec<_>>(),
            [8, 4, 2, 1, 1, 0, 0]
        );
        drop(floods);
        assert!(quota.places.lock().unwrap().held.is_empty());
        assert_eq!(flood(&quota, 6).len(), 8);
        assert_eq!(flood(&Quota::new(1, 0), 0).len(), 1);
    }

    #[test]
    fn memory_that_may_come_free_is_a_429_and_more_than_can_is_a_413() {
        let quota = Quota::new(1, 1000);
        let status = |tenant, bytes| {
            quota
                .account(tenant)
                .charge(bytes)
                .map_err(|error| error.status.as_u16())
        };
        let first = quota.account(None);
        first.charge(400).unwrap();
        assert_eq!([status(None, 100), status(None, 101)], [Ok(()), Err(429)]);
        assert_eq!(
            [
                status(Some(1), 300),
                status(Some(1), 301),
                status(Some(1), u64::MAX)
            ],
            [Ok(()), Err(429), Err(413)]
        );
        assert_eq!(first.charge(101).unwrap_err().status, 413);
        drop(first);
        assert_eq!(status(None, 500), Ok(()));
        assert_eq!(quota.memory.lock().unwrap().free, 1000);
    }
}
