//! Sound and spectra.
