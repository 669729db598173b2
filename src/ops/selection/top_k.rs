//! TopK's indices.

use std::cmp::Ordering;

use super::sort_keys;
use crate::ops::*;

impl Run for call::TopIndices {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::TopIndices { data: x, count } = inputs;
        let Self { axis, largest } = *self;
        let (axis, count) = (resolve_axis(axis, x.rank())?, count.int()?);
        let size = x.dims()[axis];
        ensure!(
            (0..=size as i64).contains(&count),
            InvalidValue,
            "there is no top {count} of {size} elements."
        );
        let (rows, count) = (swap_with_last(&x, axis), count as usize);
        byte_count(Dtype::I64, &with_size(x.dims(), axis, count))?;
        let mut top = Vec::new();
        for keys in sort_keys(&rows).chunks(size.max(1)) {
            let ahead = |a: &usize, b: &usize| -> Ordering {
                (if largest {
                    keys[*b].cmp(&keys[*a])
                } else {
                    keys[*a].cmp(&keys[*b])
                })
                .then(a.cmp(b))
            };
            let mut order: Vec<usize> = (0..size).collect();
            order.select_nth_unstable_by(count.max(1) - 1, ahead);
            order[..count].sort_unstable_by(ahead);
            top.extend(&order[..count]);
        }
        Ok(swap_with_last(
            &Value::from_indices(&with_size(rows.dims(), x.rank() - 1, count), &top)?,
            axis,
        ))
    }
}
