fn element(index: i32) { out[index] = program(index, 0.0); }
