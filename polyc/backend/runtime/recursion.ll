; Recursion: how deep calls may go, and the memory that belongs to one call.

@recursion_limit = internal global i64 1000
@floor_key = internal global i32 -1

declare i32 @Py_GetRecursionLimit()
declare i32 @pthread_key_create(ptr, ptr)
declare i64 @pthread_getspecific(i32)
declare i32 @pthread_setspecific(i32, i64)
declare i32 @pthread_getattr_np(i64, ptr)
declare i32 @pthread_attr_getstack(ptr, ptr, ptr)
declare i32 @pthread_attr_destroy(ptr)

; The child of a fork keeps its key.
define internal void @prepare_stacks() nounwind {
  %key = load i32, ptr @floor_key
  %is_new = icmp eq i32 %key, -1
  br i1 %is_new, label %create, label %done
create:
  call i32 @pthread_key_create(ptr @floor_key, ptr null)
  br label %done
done:
  ret void
}

; Python tells its limit only to a thread that holds the GIL.
define internal void @note_recursion_limit() nounwind {
  %limit = call i32 @Py_GetRecursionLimit()
  %wide = sext i32 %limit to i64
  store atomic i64 %wide, ptr @recursion_limit monotonic, align 8
  ret void
}

define i64 @polyc_recursion_limit() nounwind {
  %limit = load atomic i64, ptr @recursion_limit monotonic, align 8
  ret i64 %limit
}

; The lowest address at which a call may begin on this thread. It leaves 256 KB, or half of a small stack, to the
; routines that the call uses. If the system does not tell, the stack is taken to have 1 MB left.
define i64 @polyc_stack_floor() nounwind {
  %attributes = alloca [16 x i64]
  %low.at = alloca i64
  %size.at = alloca i64
  %key = load i32, ptr @floor_key
  %known = call i64 @pthread_getspecific(i32 %key)
  %is_known = icmp ne i64 %known, 0
  br i1 %is_known, label %remember, label %ask
remember:
  ret i64 %known
ask:
  %self = call i64 @pthread_self()
  %error = call i32 @pthread_getattr_np(i64 %self, ptr %attributes)
  %failed = icmp ne i32 %error, 0
  br i1 %failed, label %guess, label %measure
measure:
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %low.at, ptr %size.at)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %low = load i64, ptr %low.at
  %size = load i64, ptr %size.at
  %half = lshr i64 %size, 1
  %is_small = icmp ult i64 %half, 262144
  %margin = select i1 %is_small, i64 %half, i64 262144
  %floor = add i64 %low, %margin
  call i32 @pthread_setspecific(i32 %key, i64 %floor)
  ret i64 %floor
guess:
  %here = ptrtoint ptr %attributes to i64
  %guessed = sub i64 %here, 1048576
  ret i64 %guessed
}

; Puts a new block in the slot, in place of any that was there. It is aligned to 64, or null.
define ptr @polyc_renew_block(ptr %slot, i64 %bytes) noinline nounwind {
  %old = load ptr, ptr %slot
  call void @free(ptr %old)
  store ptr null, ptr %slot
  %some = or i64 %bytes, 1
  call i32 @posix_memalign(ptr %slot, i64 64, i64 %some)
  %new = load ptr, ptr %slot
  ret ptr %new
}

define void @polyc_free_blocks(ptr %slots, i64 %count) noinline nounwind {
entry:
  br label %next
next:
  %index = phi i64 [0, %entry], [%following, %next]
  %slot = getelementptr ptr, ptr %slots, i64 %index
  %block = load ptr, ptr %slot
  call void @free(ptr %block)
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %next, label %done
done:
  ret void
}
