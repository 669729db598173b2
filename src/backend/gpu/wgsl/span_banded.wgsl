fn span_of(batch: i32, query: i32) -> vec2i { return clamp(p.band + query, vec2i(0), vec2i(p.keys)); }
