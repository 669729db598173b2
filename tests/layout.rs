//! Views, held to what copying the elements would give.

#[path = "support/native_or_worker.rs"]
mod native_or_worker;

use fastrand::Rng;
use onnx_kiln::Layout;

fn positions(layout: &Layout) -> Vec<usize> {
    layout.positions().collect()
}

/// A transposed, sliced and at times broadcast view.
fn any_layout(rng: &mut Rng) -> Layout {
    let dims: Vec<usize> = (0..rng.usize(1..5)).map(|_| rng.usize(1..7)).collect();
    let mut order: Vec<usize> = (0..dims.len()).collect();
    let in_place = rng.usize(..dims.len());
    rng.shuffle(&mut order[in_place..]);
    let (layout, axis) = (Layout::in_order(&dims, &order), rng.usize(..dims.len()));
    match rng.u8(..4) {
        0 => layout.slice(axis, dims[axis] - 1, dims[axis].div_ceil(2), -2),
        1 => layout.slice(axis, 0, 1, 1).broadcast(&dims).unwrap(),
        _ => layout,
    }
}

#[native_or_worker::test]
fn positions_follow_the_strides() {
    let mut rng = Rng::with_seed(1);
    for layout in (0..500).map(|_| any_layout(&mut rng)) {
        let steps = Layout::contiguous(&layout.dims).strides;
        let along = |at: usize, axis: usize| {
            (at / steps[axis] as usize % layout.dims[axis]) as isize * layout.strides[axis]
        };
        let position = |at| {
            layout
                .offset
                .strict_add_signed((0..layout.rank()).map(|axis| along(at, axis)).sum())
        };
        let expected: Vec<usize> = (0..layout.len()).map(position).collect();
        assert_eq!(positions(&layout), expected, "{layout:?}");
        assert_eq!(
            layout.is_contiguous(),
            expected.iter().zip(layout.offset..).all(|(a, b)| *a == b),
            "{layout:?}"
        );
    }
}

#[native_or_worker::test]
fn a_reshape_without_a_copy_keeps_the_order_of_elements() {
    let (mut rng, mut views) = (Rng::with_seed(2), 0);
    for _ in 0..2000 {
        let (layout, mut dims) = (any_layout(&mut rng), Vec::new());
        let mut left = layout.len();
        while left > 1 {
            let size = rng
                .choice(
                    (1..=left)
                        .filter(|size| left % size == 0)
                        .collect::<Vec<_>>(),
                )
                .unwrap();
            dims.push(size);
            left /= size;
        }
        match layout.reshape(&dims) {
            Some(reshaped) => assert_eq!(
                positions(&reshaped),
                positions(&layout),
                "{layout:?} to {dims:?}"
            ),
            None => assert!(!layout.is_contiguous(), "{layout:?} to {dims:?}"),
        }
        views += usize::from(!layout.is_contiguous() && layout.reshape(&dims).is_some());
    }
    assert!(views > 100, "{views} strided views were reshaped");
}
