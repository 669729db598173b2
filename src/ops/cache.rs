//! Appends to a decoder's cache, in place where it can.

use std::cell::Cell;
use std::rc::Rc;

use super::*;
use crate::Layout;
use crate::backend::{Buffer, Remap};
use crate::value::Room;

/// A new buffer holds half as many rows again as it must, and these.
const SPARE_ROWS: usize = 16;

const LENGTH: usize = call::WriteCache::AXIS;

impl Run for call::Append {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        append(cx, inputs.past, inputs.new, self.axis)
    }
}

fn append(cx: &Context<'_>, past: Value, new: Value, axis: usize) -> Result<Value> {
    let joins = past.rank() == new.rank()
        && axis < new.rank()
        && with_size(past.dims(), axis, new.dims()[axis]) == new.dims();
    // Room pays only for a caller who keeps caches in the engine. Such a caller traces the inputs.
    if !past.is_traced() || !joins || new.is_empty() || new.dtype() != Dtype::F32 {
        return concat(cx, vec![past, new], axis as i64);
    }
    let kept = past.dims()[axis];
    let rows = kept.saturating_add(new.dims()[axis]);
    let dims = with_size(new.dims(), axis, rows);
    let row_len = byte_count(Dtype::F32, &dims)? / size_of::<f32>() / rows;
    let mut order: Vec<usize> = (0..dims.len()).collect();
    order[..=axis].rotate_right(1);
    let write = |buffer: &Buffer, row: usize, part: &Value| {
        let part = cx.view(&permuted(part, &order))?;
        call!(cx.engine, append(buffer, row * row_len, &part))
    };

    let can_grow =
        |room: &&Rc<Room>| room.axis == axis && room.filled.get() == kept && rows <= room.capacity;
    let (room, buffer) = match past.room().filter(can_grow) {
        Some(room) => (room.clone(), cx.view(&past)?.buffer),
        None => {
            let (room, empty) = reserve(cx, axis, rows, row_len)?;
            let buffer = if kept > 0 {
                write(&empty, 0, &past)?
            } else {
                empty
            };
            (room, buffer)
        }
    };
    room.filled.set(rows);
    let view = View {
        buffer: write(&buffer, kept, &new)?,
        layout: Layout::in_order(&dims, &order),
    };
    Ok(Value::grown(view, room, &past))
}

fn reserve(
    cx: &Context<'_>,
    axis: usize,
    rows: usize,
    row_len: usize,
) -> Result<(Rc<Room>, Buffer)> {
    let with_capacity = |capacity: usize| -> Result<_> {
        let len = byte_count(Dtype::F32, &[capacity, row_len])? / size_of::<f32>();
        let room = Room {
            axis,
            capacity,
            filled: Cell::new(0),
        };
        Ok((Rc::new(room), call!(cx.engine, reserve(len))?))
    };
    // A cache that only just fits is copied at each step, rather than refused.
    with_capacity(rows + rows / 2 + SPARE_ROWS).or_else(|_| with_capacity(rows))
}

impl Run for call::WriteCache {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::WriteCache {
            past,
            new,
            starts,
            total_length,
        } = inputs;
        let starts = starts.sizes("list of starts")?;
        let (&[batch, _, past_length, _], &[_, _, new_length, _]) = (past.dims(), new.dims())
        else {
            bail!(ShapeMismatch, "{:?} is not a cache's shape.", past.dims())
        };
        ensure!(
            starts.len() == batch,
            ShapeMismatch,
            "seqlens_k has {} lengths for a batch of {batch}.",
            starts.len()
        );
        if let Some(start) = starts.iter().find(|&&start| start > past_length) {
            bail!(
                InvalidValue,
                "seqlens_k counts {start} earlier tokens, but the cache holds {past_length}."
            );
        }
        let stated_length = usize::try_from(total_length.int()?.max(0)).unwrap_or(usize::MAX);
        let length = past_length.max(stated_length);
        let all_tokens = past_length.saturating_add(new_length);
        if length == all_tokens && starts.iter().all(|&start| start == past_length) {
            return append(cx, past, new, LENGTH);
        }

        let tokens = concat(cx, vec![past, new], LENGTH as i64)?;
        let dims = with_size(tokens.dims(), LENGTH, length);
        if byte_count(tokens.dtype(), &dims)? == 0 || tokens.is_empty() {
            return filled(tokens.dtype(), &dims, 0.0);
        }
        let mut sequences = Vec::new();
        for (sequence, &start) in starts.iter().enumerate() {
            let source = |place: usize| match place.checked_sub(start) {
                None if place < all_tokens => place as u32,
                Some(token) if token < new_length => (past_length + token) as u32,
                _ => Remap::FILL,
            };
            let own = tokens.with_layout(tokens.layout().slice(0, sequence, 1, 1));
            sequences.push(select(cx, &own, LENGTH, (0..length).map(source).collect())?);
        }
        concat(cx, sequences, 0)
    }
}
