//! Unique's indices and counts.

use onnx_kiln_kernels as kernels;

use super::Widened;
use crate::memory::zeroed;
use crate::ops::*;

impl Run<[Value; 3]> for call::Unique {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<[Value; 3]> {
        let inputs::Unique { data: x } = inputs;
        let count = x.dims()[resolve_axis(0, x.rank())?];
        let mut groups = kernels::group_slices(Widened::new(&x)?.numbers(), count)?;
        let distinct = groups.iter().max().map_or(0, |&last| last as usize + 1);
        if !self.sorted {
            number_by_appearance(&mut groups, distinct)?;
        }
        byte_count(Dtype::I64, &[count])?;
        let mut inverse_indices: Vec<i64> = zeroed(count)?;
        let mut indices: Vec<i64> = zeroed(distinct)?;
        let mut counts: Vec<i64> = zeroed(distinct)?;
        for (slice, &group) in groups.iter().enumerate().rev() {
            inverse_indices[slice] = group.into();
            indices[group as usize] = slice as i64;
            counts[group as usize] += 1;
        }
        let vector = |list: Vec<i64>| Value::from_vec(Dtype::I64, &[list.len()], list);
        Ok([indices, inverse_indices, counts].map(vector))
    }
}

/// Renumbers the groups in the order in which they first occur.
fn number_by_appearance(groups: &mut [u32], distinct: usize) -> Result<()> {
    // They count from one here, so that zero stands for a group that has not occurred.
    let mut numbers: Vec<u32> = zeroed(distinct)?;
    let mut seen = 0;
    for group in groups {
        let number = &mut numbers[*group as usize];
        if *number == 0 {
            seen += 1;
            *number = seen;
        }
        *group = *number - 1;
    }
    Ok(())
}
