; Stands in for the thread pool in a library that is built for one thread.

define i32 @polyc_parallel(ptr %body, ptr %closure, ptr %context, i64 %trips) nounwind {
  %result = call i32 %body(ptr %closure, ptr %context, i64 0, i64 %trips)
  ret i32 %result
}

define void @polyc_shutdown() nounwind {
  call void @polyc_trim()
  ret void
}
