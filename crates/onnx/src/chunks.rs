//! Feeds a file to a reader without holding it whole.

use std::io::{self, BufRead, BufReader, Read};

const CHUNK_BYTES: usize = 1 << 18;

/// Hands over all that `from` holds, piece by piece. `unreadable` words a failure to read.
pub fn read_chunks<E>(
    from: impl Read,
    unreadable: impl Fn(io::Error) -> E,
    mut take: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut from = BufReader::with_capacity(CHUNK_BYTES, from);
    while let chunk @ [_, ..] = from.fill_buf().map_err(&unreadable)? {
        take(chunk)?;
        let len = chunk.len();
        from.consume(len);
    }
    Ok(())
}
