//! The largest or smallest elements of each row.

use super::Wide;
use super::order::{Ranked, bring_forward, sort, sort_by_keys, total_key};
use super::scan::next_outside;
use crate::buffer::reserved;
use crate::parallel::{self, TOUCH};
use crate::{Bytes, Result};

/// Up to this many leaders are kept in order all along.
const FEW: usize = 16;

#[derive(Clone, Copy)]
struct Search {
    count: usize,
    largest: bool,
}

impl Search {
    /// The best float has the lowest key. Both zeros are equal, and so is every NaN, which is the largest.
    #[inline(always)]
    fn key(self, x: f32) -> u32 {
        let ascending = if x.is_nan() {
            u32::MAX
        } else {
            total_key(x + 0.0)
        };
        if self.largest { !ascending } else { ascending }
    }

    /// The numbers that are no better than `x`.
    fn behind(self, x: f32) -> [f32; 2] {
        if self.largest {
            [f32::NEG_INFINITY, x]
        } else {
            [x, f32::INFINITY]
        }
    }

    #[inline(always)]
    fn entry(self, row: &[f32], position: usize) -> Ranked {
        Ranked::new(self.key(row[position]), position)
    }

    /// Leaves the best of the row in `leaders`, in order. Once there are enough, few elements beat the last of them.
    #[inline(never)]
    fn find_few(self, row: &[f32], leaders: &mut Vec<Ranked>) {
        leaders.clear();
        leaders.resize(self.count, Ranked::LAST);
        let (mut ignored, mut start) = ([f32::NAN; 2], 0);
        while let Some(marks) = next_outside(row, start, ignored) {
            start = marks.end();
            for position in marks {
                // It passes all the leaders, which takes less time than a mispredicted branch.
                let mut entry = self.entry(row, position);
                for leader in leaders.iter_mut() {
                    (*leader, entry) = entry.in_order_with(*leader);
                }
            }
            // A block has more elements than there are leaders, or else it is the whole row.
            ignored = self.behind(row[leaders[self.count - 1].position()]);
        }
    }

    /// Like `find_few`. Candidates pile up, and are thinned out from time to time.
    #[inline(never)]
    fn find_many(self, row: &[f32], leaders: &mut Vec<Ranked>) {
        let count = self.count;
        let (mut ignored, mut start) = ([f32::NAN; 2], 0);
        leaders.clear();
        while let Some(marks) = next_outside(row, start, ignored) {
            start = marks.end();
            for position in marks {
                leaders.push(self.entry(row, position));
                if leaders.len() == 2 * count {
                    bring_forward(leaders, count);
                    leaders.truncate(count);
                    ignored = self.behind(row[leaders[count - 1].position()]);
                }
            }
        }
        bring_forward(leaders, count);
        leaders.truncate(count);
        sort(leaders);
    }

    /// Orders the leaders by exact keys. Any element that is rounded to the last leader's float may take its place.
    fn settle(
        self,
        row: &[f32],
        exact: Wide,
        first: usize,
        leaders: &mut Vec<Ranked>,
    ) -> Result<()> {
        let last = leaders[self.count - 1];
        let rounded = row[last.position()];
        // An infinity has no next float, so NaN lets everything through.
        let worse = match rounded {
            _ if rounded.is_infinite() => f32::NAN,
            _ if self.largest => rounded.next_down(),
            _ => rounded.next_up(),
        };
        let mut start = last.position() + 1;
        while let Some(marks) = next_outside(row, start, self.behind(worse)) {
            start = marks.end();
            let tied = marks.filter(|&position| self.key(row[position]) == last.key());
            leaders.extend(tied.map(|position| Ranked::new(0, position)));
        }
        let flip = if self.largest { u64::MAX } else { 0 };
        sort_by_keys(leaders, 1, &|position, _| {
            exact.key(first + position) ^ flip
        })
    }
}

/// The positions of the `count` best elements in each row of `len`, as int64, best first. Of equal ones the first comes
/// first, and NaN is the largest. With `exact`, those are the elements, and `x` has them rounded.
pub fn top_k(
    x: &[f32],
    exact: Option<Wide>,
    len: usize,
    count: usize,
    largest: bool,
) -> Result<Bytes> {
    assert!(
        (1..=len).contains(&count) && x.len().is_multiple_of(len),
        "the count does not fit the rows"
    );
    let (search, rows) = (Search { count, largest }, x.len() / len);
    let most_leaders = exact.map_or(len.min(2 * count), |_| len);
    // SAFETY: each row writes its own `count` positions.
    unsafe {
        let (result, out) = Bytes::uninit(rows * count, size_of::<i64>())?;
        let cost = len.saturating_add(count.saturating_mul(16));
        parallel::for_ranges(rows, cost.saturating_mul(TOUCH / 2), &|range| {
            let mut leaders = reserved(most_leaders)?;
            for number in range {
                let row = &x[number * len..][..len];
                if count <= FEW {
                    search.find_few(row, &mut leaders);
                } else {
                    search.find_many(row, &mut leaders);
                }
                if let Some(exact) = exact {
                    search.settle(row, exact, number * len, &mut leaders)?;
                }
                let to = out.byte(0).cast::<i64>().add(number * count);
                for (place, leader) in leaders[..count].iter().enumerate() {
                    to.add(place).write(leader.position() as i64);
                }
            }
            Ok(())
        })?;
        Ok(result)
    }
}
