//! Regions and unpooling.
