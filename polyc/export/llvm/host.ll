; What standalone code asks of its host: how many threads to use, and whether the CPU can run it.

@chosen_threads = internal global i32 0
@cpu_features = internal global i64 0    ; the top bit says that they have been read
@quota = internal global i64 0           ; 0 until it has been read
@threads_variable = private constant [18 x i8] c"POLYC_NUM_THREADS\00"
@groups_folder = private constant [15 x i8] c"/sys/fs/cgroup\00"
@membership_file = private constant [18 x i8] c"/proc/self/cgroup\00"
@failure_format = private constant [48 x i8] c"polyc: no memory for the region at %s; stopping\00"
@tracing = internal global i32 0         ; 0 until it is known, then 1 for no and 2 for yes
@trace_variable = private constant [12 x i8] c"POLYC_TRACE\00"
@trace_format = private constant [22 x i8] c"polyc: %s: ran the %s\00"
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @load, ptr null }]
@llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @unload, ptr null }]

declare void @polyc_shutdown()
declare ptr @getenv(ptr)
declare i32 @atoi(ptr)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare void @warnx(ptr, ...)
declare void @abort()
declare ptr @__errno_location()
declare i1024 @llvm.ctpop.i1024(i1024)

; The slow questions are asked when the code is loaded, so that a first call is as quick as the rest. A call from an
; earlier constructor asks them itself. C promises that errno is 0 when a program starts.
define internal void @load() nounwind {
  %errno.at = call ptr @__errno_location()
  %errno = load i32, ptr %errno.at
  call i32 @polyc_cpu_has(i64 0)
  ; THREADED call i64 @polyc_quota()
  store i32 %errno, ptr %errno.at
  ret void
}

define internal void @unload() nounwind {
  call void @polyc_shutdown()
  ret void
}

; 0 or less brings back the default.
define void @polyc_set_threads(i32 %threads) nounwind {
  store atomic i32 %threads, ptr @chosen_threads monotonic, align 4
  ret void
}

define i32 @polyc_threads() nounwind {
  %chosen = load atomic i32, ptr @chosen_threads monotonic, align 4
  %is_set = icmp sgt i32 %chosen, 0
  br i1 %is_set, label %known, label %ask
known:
  ret i32 %chosen
ask:
  %default = call i32 @default_threads()
  cmpxchg ptr @chosen_threads, i32 %chosen, i32 %default monotonic monotonic
  ret i32 %default
}

; POLYC_NUM_THREADS, or the CPUs that the process may run on, or its control group's quota if that is smaller.
define internal i32 @default_threads() cold nounwind {
entry:
  %mask = alloca i1024
  %text = call ptr @getenv(ptr @threads_variable)
  %unset = icmp eq ptr %text, null
  br i1 %unset, label %count, label %parse
parse:
  %asked = call i32 @atoi(ptr %text)
  %valid = icmp sgt i32 %asked, 0
  br i1 %valid, label %obey, label %count
obey:
  ret i32 %asked
count:
  store i1024 1, ptr %mask
  call i32 @sched_getaffinity(i32 0, i64 128, ptr %mask)
  %bits = load i1024, ptr %mask
  %population = call i1024 @llvm.ctpop.i1024(i1024 %bits)
  %allowed = trunc i1024 %population to i64
  %quota = call i64 @polyc_quota()
  %is_tighter = icmp ult i64 %quota, %allowed
  %usable = select i1 %is_tighter, i64 %quota, i64 %allowed
  %threads = trunc i64 %usable to i32
  ret i32 %threads
}

define i64 @polyc_quota() nounwind {
  %cached = load atomic i64, ptr @quota monotonic, align 8
  %is_read = icmp ne i64 %cached, 0
  br i1 %is_read, label %known, label %read
known:
  ret i64 %cached
read:
  %found = call i64 @cpu_quota(ptr @groups_folder, ptr @membership_file)
  store atomic i64 %found, ptr @quota monotonic, align 8
  ret i64 %found
}

define i32 @polyc_cpu_has(i64 %wanted) nounwind {
entry:
  %cached = load atomic i64, ptr @cpu_features monotonic, align 8
  %is_read = icmp slt i64 %cached, 0
  br i1 %is_read, label %compare, label %read
read:
  %found = call i64 @read_cpu_features()
  %marked = or i64 %found, u0x8000000000000000
  store atomic i64 %marked, ptr @cpu_features monotonic, align 8
  br label %compare
compare:
  %features = phi i64 [%cached, %entry], [%marked, %read]
  %present = and i64 %features, %wanted
  %all = icmp eq i64 %present, %wanted
  %result = zext i1 %all to i32
  ret i32 %result
}

; With POLYC_TRACE set, says which code a region of a C program has run.
define void @polyc_trace(ptr %place, ptr %code) nounwind {
entry:
  %state = load atomic i32, ptr @tracing monotonic, align 4
  switch i32 %state, label %ask [i32 1, label %done  i32 2, label %print]
ask:
  %text = call ptr @getenv(ptr @trace_variable)
  %wanted = icmp ne ptr %text, null
  %answer = select i1 %wanted, i32 2, i32 1
  store atomic i32 %answer, ptr @tracing monotonic, align 4
  br i1 %wanted, label %print, label %done
print:
  call void (ptr, ...) @warnx(ptr @trace_format, ptr %place, ptr %code)
  br label %done
done:
  ret void
}

; A region of a C program has no way to report a failure, and may have written half of its results.
define void @polyc_give_up(ptr %place) cold nounwind {
  call void (ptr, ...) @warnx(ptr @failure_format, ptr %place)
  call void @abort()
  unreachable
}
