fn element(index: i32) { out[index] = x[address(index)]; }
