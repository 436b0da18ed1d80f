; Contexts: the state of one call on one thread.
;
; A call from outside has a root context, and each worker that helps it has a helper context under that root.
; Roots wait between calls in a small lock-free cache, with their scratch memory.

%Block = type { ptr, i64, ptr, i64 }    ; data, usable bytes, what to free (null in the host's memory), its bytes
%Context = type {
  ptr,                                  ; 0: the root's flag. Kernels poll it, so this field comes first
  ptr,                                  ; 1: the root
  i32,                                  ; 2: the flag: 0, or 1 if the host wants a word, or 2 to stop
  i32,                                  ; 3: threads; 0 in a helper
  ptr,                                  ; 4: i32 (), the host's word: not 0 to stop. Null in a helper
  i64, i64,                             ; 5, 6: the unused part of the host's scratch memory
  i64,                                  ; 7: how many blocks have been used
  [$MAX_THREADS x ptr],                 ; 8: helpers, by the number of the worker
  [$SCRATCH_DEPTH x %Block],            ; 9: scratch memory, by depth
  [4 x ptr]                             ; 10: in a root, what Python routines have left: see python.ll
}

@idle_roots = internal global [64 x ptr] zeroinitializer, align 64

declare ptr @calloc(i64, i64)
declare void @free(ptr)

; Runs an entry. Any number of threads may do so at once.
define i32 @polyc_run(ptr %entry, ptr %slots, i32 %threads, ptr %scratch, i64 %scratch_bytes) nounwind {
  %root = call ptr @open_root(i32 %threads)
  %failed = icmp eq ptr %root, null
  br i1 %failed, label %no_memory, label %opened
opened:
  %lent = icmp ne ptr %scratch, null
  br i1 %lent, label %borrow, label %plain
plain:
  %result = call i32 %entry(ptr %slots, ptr %root)
  call void @close_root(ptr %root)
  ret i32 %result
borrow:
  call void @lend_scratch(ptr %root, ptr %scratch, i64 %scratch_bytes)
  %borrower_result = call i32 %entry(ptr %slots, ptr %root)
  call void @lend_scratch(ptr %root, ptr null, i64 0)
  call void @close_root(ptr %root)
  ret i32 %borrower_result
no_memory:
  ret i32 $MEMORY
}

; A kernel calls this on finding the flag raised, and stops unless the result is 0.
define i32 @polyc_attend(ptr %context) cold noinline nounwind {
  %flag = load ptr, ptr %context
  %word.at = getelementptr %Context, ptr %context, i32 0, i32 4
  %word = load ptr, ptr %word.at
  %mute = icmp eq ptr %word, null
  br i1 %mute, label %report, label %lower
lower:
  %exchange = cmpxchg ptr %flag, i32 1, i32 0 monotonic monotonic
  %wanted = extractvalue { i32, i1 } %exchange, 1
  br i1 %wanted, label %ask, label %report
ask:
  %answer = call i32 %word()
  %go_on = icmp eq i32 %answer, 0
  br i1 %go_on, label %report, label %stop
stop:
  store atomic i32 2, ptr %flag monotonic, align 4
  br label %report
report:
  %state = load atomic i32, ptr %flag monotonic, align 4
  %stopped = icmp eq i32 %state, 2
  %result = select i1 %stopped, i32 $CANCELLED, i32 0
  ret i32 %result
}

; Gives back the scratch memory of the contexts that are not in use.
define void @polyc_trim() nounwind {
entry:
  br label %next
next:
  %index = phi i64 [0, %entry], [%following, %passed]
  %cell = getelementptr ptr, ptr @idle_roots, i64 %index
  %root = atomicrmw xchg ptr %cell, ptr null acquire
  %empty = icmp eq ptr %root, null
  br i1 %empty, label %passed, label %destroy
destroy:
  call void @destroy_root(ptr %root)
  br label %passed
passed:
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, 64
  br i1 %more, label %next, label %done
done:
  ret void
}

; A root for one call, or null.
define internal ptr @open_root(i32 %threads) nounwind {
entry:
  br label %next
next:
  %index = phi i64 [0, %entry], [%following, %passed]
  %cell = getelementptr ptr, ptr @idle_roots, i64 %index
  %idle = atomicrmw xchg ptr %cell, ptr null acquire
  %empty = icmp eq ptr %idle, null
  br i1 %empty, label %passed, label %prepare
passed:
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, 64
  br i1 %more, label %next, label %create
create:
  %new = call ptr @new_context(ptr null)
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %none, label %prepare
prepare:
  %root = phi ptr [%idle, %next], [%new, %create]
  %flag = load ptr, ptr %root
  store atomic i32 0, ptr %flag monotonic, align 4
  %threads.at = getelementptr %Context, ptr %root, i32 0, i32 3
  store i32 %threads, ptr %threads.at
  ret ptr %root
none:
  ret ptr null
}

define internal void @close_root(ptr %root) nounwind {
entry:
  %held = load atomic i64, ptr @held_bytes monotonic, align 8
  %too_much = icmp ugt i64 %held, $RETAINED_BYTES
  br i1 %too_much, label %destroy, label %next
next:
  %index = phi i64 [0, %entry], [%following, %passed]
  %cell = getelementptr ptr, ptr @idle_roots, i64 %index
  %exchange = cmpxchg ptr %cell, ptr null, ptr %root release monotonic
  %kept = extractvalue { ptr, i1 } %exchange, 1
  br i1 %kept, label %done, label %passed
passed:
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, 64
  br i1 %more, label %next, label %destroy
destroy:
  call void @destroy_root(ptr %root)
  br label %done
done:
  ret void
}

; A helper under the given root, or a root if that is null. Null if there is no memory.
define internal ptr @new_context(ptr %parent) nounwind {
  %end = getelementptr %Context, ptr null, i32 1
  %bytes = ptrtoint ptr %end to i64
  %context = call ptr @calloc(i64 1, i64 %bytes)
  %failed = icmp eq ptr %context, null
  br i1 %failed, label %done, label %fill
fill:
  %is_root = icmp eq ptr %parent, null
  %root = select i1 %is_root, ptr %context, ptr %parent
  %flag = getelementptr %Context, ptr %root, i32 0, i32 2
  store ptr %flag, ptr %context
  %root.at = getelementptr %Context, ptr %context, i32 0, i32 1
  store ptr %root, ptr %root.at
  br label %done
done:
  ret ptr %context
}

define internal void @destroy_root(ptr %root) nounwind {
  call void @each_context(ptr %root, ptr @release_scratch)
  call void @each_context(ptr %root, ptr @free)
  ret void
}

; Applies a function to each helper, and last to the root.
define internal void @each_context(ptr %root, ptr %function) nounwind {
entry:
  br label %next
next:
  %index = phi i64 [1, %entry], [%following, %passed]
  %helper.at = getelementptr %Context, ptr %root, i32 0, i32 8, i64 %index
  %helper = load ptr, ptr %helper.at
  %absent = icmp eq ptr %helper, null
  br i1 %absent, label %passed, label %apply
apply:
  call void %function(ptr %helper)
  br label %passed
passed:
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, $MAX_THREADS
  br i1 %more, label %next, label %done
done:
  call void %function(ptr %root)
  ret void
}
