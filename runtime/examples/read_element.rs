//! `read_element LENGTH INDEX` makes an array as generated code does, and reads an element with no check.
//!
//! It shows that a memory checker sees an index that is out of bounds, given `GRADLIFT_TRANSPARENT_POOL`.

use gradlift_runtime::layout::{Array, Kind};
use gradlift_runtime::{Budget, Context, Entry, Routine, Status, offsets};
use std::ffi::c_void;

/// # Safety
/// As for a [`Native`](gradlift_runtime::Native). An index out of bounds is for a memory checker to catch.
unsafe extern "C" fn read(context: *mut c_void, args: *const u64, results: *mut u64) -> Status {
    type NewArray = unsafe extern "C" fn(*mut c_void, u64, Kind);
    // SAFETY: the routine has this signature, and leaves an array of that length at `MADE`.
    unsafe {
        let [length, index] = args.cast::<[u64; 2]>().read();
        std::mem::transmute::<*const u8, NewArray>(Routine::NewArray.address())(context, length, Kind::Scalars);
        let elements = context.byte_add(offsets::MADE).cast::<Array>().read().data.cast::<u64>();
        elements.write_bytes(0, length as usize);
        results.write(elements.wrapping_add(index as usize).read());
    }
    Status::OK
}

fn main() {
    let args: Vec<u64> = std::env::args().skip(1).map(|word| word.parse().expect("a number")).collect();
    assert_eq!(args.len(), 2, "usage: read_element LENGTH INDEX");
    let mut context = Context::new(Budget { stack_bytes: 0, memory_bytes: usize::MAX, timeout: None, threads: 1 });
    let entry = Entry { native: read, uses_context: true, big_stack: None };
    let mut element = 0;
    // SAFETY: the function takes two words and gives one.
    unsafe { context.call(&entry, args.as_ptr(), &mut element) }.expect("the function never fails");
    println!("{element}");
}
