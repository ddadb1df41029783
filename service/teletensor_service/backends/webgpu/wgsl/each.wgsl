// A thread for each element of the walk. The kernel defines `fn each(at: Offsets)`.

const THREADS = $threads;

fn run(group: i32, thread: i32) {
  let number = group * THREADS + thread;
  if number < p.count {
    each(locate(number));
  }
}
