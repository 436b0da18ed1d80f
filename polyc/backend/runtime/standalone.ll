; The thread pool's life in a standalone library.

@watching_forks = internal global i1 false

declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)

define internal void @watch_forks() nounwind {
  %watching = load i1, ptr @watching_forks
  br i1 %watching, label %done, label %register
register:
  store i1 true, ptr @watching_forks
  call i32 @pthread_atfork(ptr null, ptr null, ptr @forget_workers)
  br label %done
done:
  ret void
}

; Ends the workers, unless a loop is running, and frees the scratch memory. A later call starts afresh.
define void @polyc_shutdown() nounwind {
entry:
  %taken = atomicrmw xchg ptr @pool_taken, i32 1 acquire
  %free = icmp eq i32 %taken, 0
  br i1 %free, label %close, label %done
close:
  store atomic i32 1, ptr @pool_closing seq_cst, align 4
  %threads = load i64, ptr @pool_threads
  br label %next
next:
  %number = phi i64 [1, %close], [%following, %join]
  %more = icmp ult i64 %number, %threads
  br i1 %more, label %join, label %closed
join:
  %semaphore = getelementptr %Seat, ptr @seats, i64 %number, i32 3
  call i32 @sem_post(ptr %semaphore)
  %thread.at = getelementptr %Seat, ptr @seats, i64 %number, i32 2
  %thread = load i64, ptr %thread.at
  call i32 @pthread_join(i64 %thread, ptr null)
  %following = add i64 %number, 1
  br label %next
closed:
  call void @forget_workers()
  br label %done
done:
  call void @polyc_trim()
  ret void
}
