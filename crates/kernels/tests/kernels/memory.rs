use onnx_kiln_kernels::{PerAxis, Recycling};

use crate::support::*;

/// So every other test here tries it too.
#[global_allocator]
static HEAP: Recycling = Recycling;

#[case]
fn recycled_blocks_keep_their_contents_and_their_alignment() {
    for_seeds(20, |draw| {
        let mut lists: Vec<(Vec<u8>, Vec<u128>)> = vec![Default::default(); 100];
        for _ in 0..1000 {
            let (number, len) = (draw.0.usize(..lists.len()), draw.0.usize(..1200));
            let (bytes, vectors) = &mut lists[number];
            let is_intact = bytes.iter().all(|&byte| byte == number as u8)
                && vectors.iter().all(|&vector| vector == number as u128);
            let zeros = vec![0_u8; len];
            if !is_intact || !vectors.as_ptr().is_aligned() || zeros.iter().any(|&byte| byte != 0) {
                return Err(format!("list {number} is damaged"));
            }
            bytes.resize(len, number as u8);
            bytes.shrink_to_fit();
            vectors.resize(len / 16, number as u128);
            vectors.shrink_to_fit();
        }
        Ok(())
    });
}

#[case]
fn a_list_of_axes_acts_as_a_vec_at_any_length() {
    for_seeds(200, |draw| {
        let mut expected: Vec<usize> = (0..draw.0.usize(..8)).collect();
        let mut actual = PerAxis::from(&expected[..]);
        for item in 10..30 {
            let axis = draw.0.usize(..=expected.len());
            let removed = match draw.0.u8(..4) {
                0 => [actual.pop(), expected.pop()],
                1 if axis < expected.len() => {
                    [actual.remove(axis), expected.remove(axis)].map(Some)
                }
                _ => {
                    actual.insert(axis, item);
                    expected.insert(axis, item);
                    [None; 2]
                }
            };
            if removed[0] != removed[1] || actual[..] != expected[..] {
                return Err(format!("{actual:?}, not {expected:?}"));
            }
        }
        Ok(())
    });
}
