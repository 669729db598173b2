fn element(index: i32) { out[to_at(index)] = x[x_at(index)]; }
