; Entries that run other entries, so that a whole model takes one call.
;
; Their slots are: the number of steps; room for the index of a step that fails; then each step's entry and slots.

; Runs the steps in order.
define i32 @polyc_sequence(ptr %slots, ptr %context) nounwind {
  %count = load i64, ptr %slots
  %result = call i32 @run_steps(ptr %slots, ptr %context, i64 0, i64 %count)
  %status = call i32 @blame_step(ptr %slots, i32 %result)
  ret i32 %status
}

; Runs the steps side by side, each on one thread.
define i32 @polyc_concurrently(ptr %slots, ptr %context) nounwind {
  %count = load i64, ptr %slots
  %result = call i32 @polyc_parallel(ptr @run_steps, ptr %slots, ptr %context, i64 %count)
  %status = call i32 @blame_step(ptr %slots, i32 %result)
  ret i32 %status
}

; The body of a loop over the steps. If one fails, it records that in the second slot, and returns -1.
define internal i32 @run_steps(ptr %slots, ptr %context, i64 %first, i64 %count) nounwind {
entry:
  %stop = add i64 %first, %count
  br label %next
next:
  %index = phi i64 [%first, %entry], [%following, %run]
  %more = icmp ult i64 %index, %stop
  br i1 %more, label %poll, label %done
poll:
  %flag = load ptr, ptr %context
  %raised = load atomic i32, ptr %flag monotonic, align 4
  %calm = icmp eq i32 %raised, 0
  br i1 %calm, label %run, label %attend
attend:
  %verdict = call i32 @polyc_attend(ptr %context)
  %go_on = icmp eq i32 %verdict, 0
  br i1 %go_on, label %run, label %failed
run:
  %following = add i64 %index, 1
  %function.at = getelementptr { ptr, ptr }, ptr %slots, i64 %following, i32 0
  %arguments.at = getelementptr { ptr, ptr }, ptr %slots, i64 %following, i32 1
  %function = load ptr, ptr %function.at
  %arguments = load ptr, ptr %arguments.at
  %result = call i32 %function(ptr %arguments, ptr %context)
  %fine = icmp eq i32 %result, 0
  br i1 %fine, label %next, label %failed
failed:
  %failure = phi i32 [%verdict, %attend], [%result, %run]
  ; Several threads may fail at once. Storing the index and the result as one word keeps the two together.
  %wide = zext i32 %failure to i64
  %high = shl i64 %wide, 32
  %record = or i64 %high, %index
  %record.at = getelementptr i64, ptr %slots, i64 1
  store atomic i64 %record, ptr %record.at monotonic, align 8
  ret i32 -1
done:
  ret i32 0
}

; Unpacks what run_steps recorded: the index stays in its slot, and the step's result is returned.
define internal i32 @blame_step(ptr %slots, i32 %result) nounwind {
  %recorded = icmp eq i32 %result, -1
  br i1 %recorded, label %unpack, label %plain
unpack:
  %record.at = getelementptr i64, ptr %slots, i64 1
  %record = load i64, ptr %record.at
  %index = and i64 %record, u0xFFFFFFFF
  store i64 %index, ptr %record.at
  %high = lshr i64 %record, 32
  %failure = trunc i64 %high to i32
  ret i32 %failure
plain:
  ret i32 %result
}
