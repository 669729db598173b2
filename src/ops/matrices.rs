//! Determinants and inverses.
