// Of the updates for one element, the last wins. Zero stands for none.
fn element(index: i32) { atomicMax(&out[address(index)], u32(index + 1)); }
