fn run(group: i32, thread: i32) {
  let index = group * THREADS + thread;
  if index < p.count { element(index); }
}
