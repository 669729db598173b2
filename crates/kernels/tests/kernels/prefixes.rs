use onnx_kiln_kernels::{Prefix, Strided};

use crate::support::*;

#[case]
fn each_prefix_keeps_its_floats_while_longer_ones_are_made() {
    for_seeds(50, |draw| {
        let parts = [(); 4].map(|()| {
            let dims = [3, 4, 20].map(|most| draw.size(most));
            draw.strided(dims)
        });
        let expected: Vec<f32> = parts.iter().flat_map(Tensor::elements).collect();
        let mut prefixes = vec![Prefix::with_capacity(expected.len()).unwrap()];
        for part in &parts {
            prefixes.push(prefixes.last().unwrap().append(&part.view()));
        }
        assert_eq!(prefixes[parts.len()].len(), expected.len());
        let check = |prefix: &Prefix| close(prefix, &expected[..prefix.len()], 0.0);
        prefixes[1..].iter().try_for_each(check)
    });
}

#[case]
#[should_panic(expected = "only the longest prefix can grow")]
fn a_prefix_grows_only_once() {
    let (empty, part) = (
        Prefix::with_capacity(4).unwrap(),
        Strided::dense(&[1.0], &[1]),
    );
    empty.append(&part);
    empty.append(&part);
}
