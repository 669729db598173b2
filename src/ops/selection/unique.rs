//! Unique's indices and counts.

use super::sort_keys;
use crate::ops::*;

impl Run<[Value; 3]> for call::Unique {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<[Value; 3]> {
        let inputs::Unique { data: x } = inputs;
        let Self { sorted } = *self;
        let count = x.dims()[resolve_axis(0, x.rank())?];
        let (keys, width) = (sort_keys(&x), x.len() / count.max(1));
        let slice = |at: &usize| &keys[at * width..][..width];
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by_key(slice);
        let mut groups: Vec<&[usize]> = order.chunk_by(|a, b| slice(a) == slice(b)).collect();
        if !sorted {
            groups.sort_by_key(|group| group[0]);
        }
        let mut inverse = vec![0; count];
        groups
            .iter()
            .enumerate()
            .for_each(|(number, group)| group.iter().for_each(|&at| inverse[at] = number));
        let each = |fact: fn(&[usize]) -> usize| {
            Value::from_indices(
                &[groups.len()],
                &groups.iter().map(|group| fact(group)).collect::<Vec<_>>(),
            )
        };
        Ok([
            each(|group| group[0])?,
            Value::from_indices(&[count], &inverse)?,
            each(<[usize]>::len)?,
        ])
    }
}
