//! Whom a request counts against.

/// The value of `X-Tenant-Id`. All clients that send none are one tenant.
pub type Tenant = Option<u64>;
