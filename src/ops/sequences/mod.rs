//! Sequences and optionals.
