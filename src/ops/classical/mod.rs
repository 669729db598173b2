//! Classical models, and strings.
