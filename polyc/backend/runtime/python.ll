; Calling kernels from Python: the GIL, Ctrl-C, and routines that are written in Python.
;
; While the main thread is in a kernel, a handler stands in front of Python's for SIGINT and raises the flag. At the
; kernel's next poll Python's own handlers run, and the kernel stops only if one of them raises an exception.

%Action = type { ptr, [31 x i64] }    ; struct sigaction: the handler, and ample room for the rest

@main_thread = internal global i64 0
@watched_flag = internal global ptr null
@python_action = internal global %Action zeroinitializer

declare i64 @pthread_self()
declare i32 @sigaction(i32, ptr, ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Clear()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare i32 @PyList_Append(ptr, ptr)
declare ptr @PyList_New(i64)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)
@_Py_NoneStruct = external global i8
@one_address = internal constant [2 x i8] c"K\00"

; Called on loading, and in the child of each fork.
define void @polyc_start(i64 %main_thread) nounwind {
  store i64 %main_thread, ptr @main_thread
  call void @forget_workers()
  call void @prepare_stacks()
  ret void
}

; Python reports forks through polyc_start, so there is nothing to register.
define internal void @watch_forks() nounwind {
  ret void
}

; Runs an entry for a thread that holds the GIL, and releases that unless the call is brief.
; If the result is CANCELLED, a Python exception has been set.
define i32 @polyc_call(ptr %entry, ptr %slots, i32 %threads, i32 %brief) nounwind {
  %root = call ptr @open_root(i32 %threads)
  %failed = icmp eq ptr %root, null
  br i1 %failed, label %no_memory, label %opened
opened:
  call void @note_recursion_limit()
  %is_brief = icmp ne i32 %brief, 0
  br i1 %is_brief, label %quick, label %long
quick:
  %quick_result = call i32 %entry(ptr %slots, ptr %root)
  %quick_status = call i32 @finish_call(ptr %root, i32 %quick_result)
  ret i32 %quick_status
long:
  %watching = call i1 @watch_interrupts(ptr %root)
  %state = call ptr @PyEval_SaveThread()
  %result = call i32 %entry(ptr %slots, ptr %root)
  br i1 %watching, label %unwatch, label %finish
unwatch:
  call void @unwatch_interrupts(ptr %root)
  br label %finish
finish:
  call void @PyEval_RestoreThread(ptr %state)
  %status = call i32 @finish_call(ptr %root, i32 %result)
  ret i32 %status
no_memory:
  ret i32 $MEMORY
}

; Calls a Python routine, on any thread. The root keeps the first exception as its type, value and traceback, and after
; those a list of the generators that are to be closed. The GIL guards all four.
define i32 @polyc_python(ptr %context, ptr %callable, ptr %slots) noinline nounwind {
  %root.at = getelementptr %Context, ptr %context, i32 0, i32 1
  %root = load ptr, ptr %root.at
  %type.at = getelementptr %Context, ptr %root, i32 0, i32 10, i32 0
  %value.at = getelementptr ptr, ptr %type.at, i32 1
  %traceback.at = getelementptr ptr, ptr %type.at, i32 2
  %list.at = getelementptr ptr, ptr %type.at, i32 3
  %state = call i32 @PyGILState_Ensure()
  %outcome = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %callable, ptr @one_address, ptr %slots)
  %failed = icmp eq ptr %outcome, null
  br i1 %failed, label %raised, label %returned
returned:
  %is_none = icmp eq ptr %outcome, @_Py_NoneStruct
  br i1 %is_none, label %done, label %open
open:
  %old = load ptr, ptr %list.at
  %is_first = icmp eq ptr %old, null
  br i1 %is_first, label %create, label %keep
create:
  %new = call ptr @PyList_New(i64 0)
  store ptr %new, ptr %list.at
  %no_list = icmp eq ptr %new, null
  br i1 %no_list, label %raised, label %keep
keep:
  %list = load ptr, ptr %list.at
  %error = call i32 @PyList_Append(ptr %list, ptr %outcome)
  %kept = icmp eq i32 %error, 0
  br i1 %kept, label %done, label %raised
raised:
  %earlier = load ptr, ptr %type.at
  %is_late = icmp ne ptr %earlier, null
  br i1 %is_late, label %drop, label %fetch
drop:
  call void @PyErr_Clear()
  br label %done
fetch:
  call void @PyErr_Fetch(ptr %type.at, ptr %value.at, ptr %traceback.at)
  br label %done
done:
  %status = phi i32 [0, %returned], [0, %keep], [$CANCELLED, %drop], [$CANCELLED, %fetch]
  call void @Py_DecRef(ptr %outcome)
  call void @PyGILState_Release(i32 %state)
  ret i32 %status
}

; With the GIL held: gives back the root, closes the routines that are open, and sets the exception that one raised.
define internal i32 @finish_call(ptr %root, i32 %result) nounwind {
  %left.at = getelementptr %Context, ptr %root, i32 0, i32 10
  %left = load [4 x ptr], ptr %left.at
  store [4 x ptr] zeroinitializer, ptr %left.at
  call void @close_root(ptr %root)
  %list = extractvalue [4 x ptr] %left, 3
  call void @Py_DecRef(ptr %list)
  %type = extractvalue [4 x ptr] %left, 0
  %raised = icmp ne ptr %type, null
  br i1 %raised, label %restore, label %done
restore:
  %value = extractvalue [4 x ptr] %left, 1
  %traceback = extractvalue [4 x ptr] %left, 2
  call void @PyErr_Restore(ptr %type, ptr %value, ptr %traceback)
  ret i32 $CANCELLED
done:
  ret i32 %result
}

; Returns whether the handler was installed: on the main thread, in front of a real one, and not twice.
define internal i1 @watch_interrupts(ptr %root) nounwind {
  %action = alloca %Action
  %self = call i64 @pthread_self()
  %main_thread = load i64, ptr @main_thread
  %is_main = icmp eq i64 %self, %main_thread
  br i1 %is_main, label %on_main, label %decline
on_main:
  %watched = load ptr, ptr @watched_flag
  %nested = icmp ne ptr %watched, null
  br i1 %nested, label %decline, label %inspect
inspect:
  call i32 @sigaction(i32 2, ptr null, ptr @python_action)    ; SIGINT
  %handler = load i64, ptr @python_action
  %is_function = icmp ugt i64 %handler, 1                      ; neither SIG_DFL nor SIG_IGN
  br i1 %is_function, label %install, label %decline
install:
  %word.at = getelementptr %Context, ptr %root, i32 0, i32 4
  store ptr @run_python_handlers, ptr %word.at
  %flag = load ptr, ptr %root
  store atomic ptr %flag, ptr @watched_flag release, align 8
  call void @llvm.memcpy.p0.p0.i64(ptr %action, ptr @python_action, i64 256, i1 false)
  store ptr @on_interrupt, ptr %action
  call i32 @sigaction(i32 2, ptr %action, ptr null)
  ret i1 true
decline:
  ret i1 false
}

define internal void @unwatch_interrupts(ptr %root) nounwind {
  %replaced = alloca %Action
  call i32 @sigaction(i32 2, ptr @python_action, ptr %replaced)
  store atomic ptr null, ptr @watched_flag release, align 8
  %word.at = getelementptr %Context, ptr %root, i32 0, i32 4
  store ptr null, ptr %word.at
  %handler = load ptr, ptr %replaced
  %was_ours = icmp eq ptr %handler, @on_interrupt
  br i1 %was_ours, label %done, label %put_back
put_back:    ; a Python handler installed another in the meantime
  call i32 @sigaction(i32 2, ptr %replaced, ptr null)
  br label %done
done:
  ret void
}

define internal void @on_interrupt(i32 %signal, ptr %info, ptr %frame) nounwind {
  %handler = load ptr, ptr @python_action
  call void %handler(i32 %signal, ptr %info, ptr %frame)
  %flag = load atomic ptr, ptr @watched_flag acquire, align 8
  %over = icmp eq ptr %flag, null
  br i1 %over, label %done, label %raise
raise:
  cmpxchg ptr %flag, i32 0, i32 1 monotonic monotonic
  br label %done
done:
  ret void
}

define internal i32 @run_python_handlers() nounwind {
  %state = call i32 @PyGILState_Ensure()
  %raised = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %state)
  ret i32 %raised
}
