//! One test, tried in many cases.

use std::fmt::Debug;
use std::thread;

/// Runs the cases at once, each on a thread named after it, so that every failure names its case.
pub fn each<T: Debug + Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    thread::scope(|scope| {
        for case in cases {
            let name: String = format!("{case:?}").chars().take(120).collect();
            thread::Builder::new()
                .name(name)
                .spawn_scoped(scope, || test(case))
                .expect("the thread starts");
        }
    });
}

/// Each of `left` with each of `right`.
pub fn pairs<L: Copy, R: Copy>(left: &[L], right: &[R]) -> Vec<(L, R)> {
    let row = |&left| right.iter().map(move |&right| (left, right));
    left.iter().flat_map(row).collect()
}
