; The thread pool, which runs one parallel loop at a time. The caller is thread 0.
;
; A loop is cut into at most 64 units for each thread, and each thread is dealt a contiguous range of them: the same
; range whenever the loop is repeated, so its data stay in that thread's cache. A thread takes a quarter of what is
; left of its range at a time, from the front. When that is empty it takes from the back of the others'.
;
; A range is one word, changed only by compare-and-swap, and a worker wakes when its own is not empty. Nobody reads the
; job without holding units of it, and the job ends when all units are done. So a worker that comes late, or never,
; delays nobody and can do no harm.

%Seat = type {
  i64,          ; 0: the range: the first unit in the low half, and the number of units in the high half
  i32,          ; 1: whether the worker is asleep
  i64,          ; 2: its pthread_t
  [13 x i64]    ; 3: the sem_t that it sleeps on, and padding to two cache lines
}
%Job = type {
  ptr, ptr,     ; 0, 1: the body, i32 (closure, context, first, count), and its closure
  ptr,          ; 2: the caller's context
  i64, i64,     ; 3, 4: the quotient and remainder of the iterations by the units
  i64,          ; 5: threads
  i64,          ; 6: the caller's floating-point mode
  i32           ; 7: the first result that was not 0
}

@seats = internal global [$MAX_THREADS x %Seat] zeroinitializer, align 128
@job = internal global %Job zeroinitializer, align 128
@units_left = internal global i64 0, align 128
@pool_taken = internal global i32 0, align 128
@pool_threads = internal global i64 1
@caller_cpu = internal global i32 -1, align 128
@pool_closing = internal global i32 0, align 128

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @sigfillset(ptr)
declare i32 @sem_init(ptr, i32, i32)
declare i32 @sem_post(ptr)
declare i32 @sem_wait(ptr)
declare i32 @sched_yield()
declare i32 @sched_getcpu()
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @sched_setaffinity(i32, i64, ptr)
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)
declare i64 @llvm.umin.i64(i64, i64)

; Runs the iterations [0, trips) of a body. If the pool is taken, by an outer loop or another call, it runs them itself.
define i32 @polyc_parallel(ptr %body, ptr %closure, ptr %context, i64 %trips) noinline nounwind {
  %threads.at = getelementptr %Context, ptr %context, i32 0, i32 3
  %allowed = load i32, ptr %threads.at
  %threaded = icmp sgt i32 %allowed, 1
  %divisible = icmp ugt i64 %trips, 1
  %worthwhile = and i1 %threaded, %divisible
  br i1 %worthwhile, label %take, label %alone
take:
  %taken = atomicrmw xchg ptr @pool_taken, i32 1 acquire
  %free = icmp eq i32 %taken, 0
  br i1 %free, label %together, label %alone
alone:
  %own_result = call i32 %body(ptr %closure, ptr %context, i64 0, i64 %trips)
  ret i32 %own_result
together:
  %asked = zext i32 %allowed to i64
  %useful = call i64 @llvm.umin.i64(i64 %asked, i64 %trips)
  %threads = call i64 @hire(i64 %useful)
  %most_units = shl i64 %threads, 6
  %units = call i64 @llvm.umin.i64(i64 %most_units, i64 %trips)
  %quotient = udiv i64 %trips, %units
  %remainder = urem i64 %trips, %units
  %mode = call i64 @get_float_mode()
  store ptr %body, ptr @job
  store ptr %closure, ptr getelementptr (%Job, ptr @job, i32 0, i32 1)
  store ptr %context, ptr getelementptr (%Job, ptr @job, i32 0, i32 2)
  store i64 %quotient, ptr getelementptr (%Job, ptr @job, i32 0, i32 3)
  store i64 %remainder, ptr getelementptr (%Job, ptr @job, i32 0, i32 4)
  store atomic i64 %threads, ptr getelementptr (%Job, ptr @job, i32 0, i32 5) monotonic, align 8
  store i64 %mode, ptr getelementptr (%Job, ptr @job, i32 0, i32 6)
  store i32 0, ptr getelementptr (%Job, ptr @job, i32 0, i32 7)
  store atomic i64 %units, ptr @units_left monotonic, align 8
  %cpu = call i32 @sched_getcpu()
  store atomic i32 %cpu, ptr @caller_cpu monotonic, align 4
  call void @deal(i64 %units, i64 %threads)
  call void @take_part(i64 0)
  call void @await_units(ptr %context)
  %result = load i32, ptr getelementptr (%Job, ptr @job, i32 0, i32 7)
  store atomic i32 0, ptr @pool_taken release, align 4
  ; A request to stop that came while this thread waited must not be lost.
  %flag = load ptr, ptr %context
  %state = load atomic i32, ptr %flag monotonic, align 4
  %stopped = icmp eq i32 %state, 2
  %status = select i1 %stopped, i32 $CANCELLED, i32 %result
  ret i32 %status
}

; Starts workers until there are this many threads, if it can. Returns the number to use.
define internal i64 @hire(i64 %asked) nounwind {
entry:
  %all_signals = alloca [16 x i64]
  %old_signals = alloca [16 x i64]
  %wanted = call i64 @llvm.umin.i64(i64 %asked, i64 $MAX_THREADS)
  br label %next
next:
  %number = load i64, ptr @pool_threads
  %enough = icmp uge i64 %number, %wanted
  br i1 %enough, label %done, label %start
start:
  call void @watch_forks()
  %seat = getelementptr %Seat, ptr @seats, i64 %number
  %thread = getelementptr %Seat, ptr %seat, i32 0, i32 2
  %semaphore = getelementptr %Seat, ptr %seat, i32 0, i32 3
  call i32 @sem_init(ptr %semaphore, i32 0, i32 0)
  ; Signals are the host's business, so workers start with all of them blocked. 2 is SIG_SETMASK.
  call i32 @sigfillset(ptr %all_signals)
  call i32 @pthread_sigmask(i32 2, ptr %all_signals, ptr %old_signals)
  %argument = inttoptr i64 %number to ptr
  %error = call i32 @pthread_create(ptr %thread, ptr null, ptr @worker, ptr %argument)
  call i32 @pthread_sigmask(i32 2, ptr %old_signals, ptr null)
  %failed = icmp ne i32 %error, 0
  br i1 %failed, label %done, label %started
started:
  %following = add i64 %number, 1
  store i64 %following, ptr @pool_threads
  br label %next
done:
  %threads = call i64 @llvm.umin.i64(i64 %number, i64 %wanted)
  ret i64 %threads
}

; Gives each thread its range, and wakes those that sleep.
define internal void @deal(i64 %units, i64 %threads) nounwind {
entry:
  br label %next
next:
  %number = phi i64 [0, %entry], [%following, %next]
  %first = phi i64 [0, %entry], [%stop, %next]
  %following = add i64 %number, 1
  %scaled = mul i64 %units, %following
  %stop = udiv i64 %scaled, %threads
  %count = sub i64 %stop, %first
  %high = shl i64 %count, 32
  %range = or i64 %high, %first
  %seat = getelementptr %Seat, ptr @seats, i64 %number
  store atomic i64 %range, ptr %seat release, align 8
  %more = icmp ult i64 %following, %threads
  br i1 %more, label %next, label %dealt
dealt:
  fence seq_cst
  br label %look
look:
  %sleeper = phi i64 [0, %dealt], [%next_sleeper, %passed]
  %asleep.at = getelementptr %Seat, ptr @seats, i64 %sleeper, i32 1
  %asleep = load atomic i32, ptr %asleep.at monotonic, align 4
  %awake = icmp eq i32 %asleep, 0
  br i1 %awake, label %passed, label %wake
wake:
  store atomic i32 0, ptr %asleep.at monotonic, align 4
  %semaphore = getelementptr %Seat, ptr @seats, i64 %sleeper, i32 3
  call i32 @sem_post(ptr %semaphore)
  br label %passed
passed:
  %next_sleeper = add i64 %sleeper, 1
  %more_sleepers = icmp ult i64 %next_sleeper, %threads
  br i1 %more_sleepers, label %look, label %done
done:
  ret void
}

; Runs units from this thread's own range, then from each other's in turn, and reports how many.
define internal void @take_part(i64 %self) nounwind {
entry:
  br label %look
look:
  %victim = phi i64 [%self, %entry], [%victim, %claim], [%victim, %run], [%next_victim, %move_on]
  %finished = phi i64 [0, %entry], [%finished, %claim], [%now_finished, %run], [%finished, %move_on]
  %seat = getelementptr %Seat, ptr @seats, i64 %victim
  %range = load atomic i64, ptr %seat monotonic, align 8
  %left = lshr i64 %range, 32
  %empty = icmp eq i64 %left, 0
  br i1 %empty, label %exhausted, label %claim
claim:
  %padded = add i64 %left, 3
  %count = lshr i64 %padded, 2
  %own = icmp eq i64 %victim, %self
  %front = and i64 %range, u0xFFFFFFFF
  %end = add i64 %front, %left
  %back = sub i64 %end, %count
  %first = select i1 %own, i64 %front, i64 %back
  %advance = select i1 %own, i64 %count, i64 0
  %high = shl i64 %count, 32
  %shorter = sub i64 %range, %high
  %rest = add i64 %shorter, %advance
  %exchange = cmpxchg ptr %seat, i64 %range, i64 %rest acquire monotonic
  %claimed = extractvalue { i64, i1 } %exchange, 1
  br i1 %claimed, label %run, label %look
run:
  call void @run_units(i64 %self, i64 %first, i64 %count)
  %now_finished = add i64 %finished, %count
  br label %look
exhausted:
  ; A worker that holds no units cannot tell which job is on, so it does not steal.
  %idle = icmp eq i64 %finished, 0
  %is_worker = icmp ne i64 %self, 0
  %late = and i1 %idle, %is_worker
  br i1 %late, label %done, label %move_on
move_on:
  %threads = load atomic i64, ptr getelementptr (%Job, ptr @job, i32 0, i32 5) monotonic, align 8
  %following = add i64 %victim, 1
  %wraps = icmp eq i64 %following, %threads
  %next_victim = select i1 %wraps, i64 0, i64 %following
  %more = icmp ne i64 %next_victim, %self
  br i1 %more, label %look, label %report
report:
  atomicrmw sub ptr @units_left, i64 %finished release
  br label %done
done:
  ret void
}

; Unit u starts at iteration u * quotient + min(u, remainder). After a failure, units are only counted off.
define internal void @run_units(i64 %self, i64 %first, i64 %count) nounwind {
entry:
  %earlier = load atomic i32, ptr getelementptr (%Job, ptr @job, i32 0, i32 7) monotonic, align 4
  %failed = icmp ne i32 %earlier, 0
  br i1 %failed, label %done, label %identify
identify:
  %root = load ptr, ptr getelementptr (%Job, ptr @job, i32 0, i32 2)
  %is_caller = icmp eq i64 %self, 0
  br i1 %is_caller, label %run, label %help
help:
  %mode = load i64, ptr getelementptr (%Job, ptr @job, i32 0, i32 6)
  call void @set_float_mode(i64 %mode)
  %helper.at = getelementptr %Context, ptr %root, i32 0, i32 8, i64 %self
  %helper = load ptr, ptr %helper.at
  %absent = icmp eq ptr %helper, null
  br i1 %absent, label %create, label %run
create:
  %new = call ptr @new_context(ptr %root)
  store ptr %new, ptr %helper.at
  %no_memory = icmp eq ptr %new, null
  br i1 %no_memory, label %fail, label %run
run:
  %context = phi ptr [%root, %identify], [%helper, %help], [%new, %create]
  %quotient = load i64, ptr getelementptr (%Job, ptr @job, i32 0, i32 3)
  %remainder = load i64, ptr getelementptr (%Job, ptr @job, i32 0, i32 4)
  %stop = add i64 %first, %count
  %extra_before = call i64 @llvm.umin.i64(i64 %first, i64 %remainder)
  %extra_after = call i64 @llvm.umin.i64(i64 %stop, i64 %remainder)
  %even_start = mul i64 %first, %quotient
  %start = add i64 %even_start, %extra_before
  %even_trips = mul i64 %count, %quotient
  %extra = sub i64 %extra_after, %extra_before
  %trips = add i64 %even_trips, %extra
  %body = load ptr, ptr @job
  %closure = load ptr, ptr getelementptr (%Job, ptr @job, i32 0, i32 1)
  %result = call i32 %body(ptr %closure, ptr %context, i64 %start, i64 %trips)
  %fine = icmp eq i32 %result, 0
  br i1 %fine, label %done, label %fail
fail:
  %failure = phi i32 [$MEMORY, %create], [%result, %run]
  cmpxchg ptr getelementptr (%Job, ptr @job, i32 0, i32 7), i32 0, i32 %failure monotonic monotonic
  br label %done
done:
  ret void
}

; The caller waits for the units that workers hold. Only it can have the host's word, so it watches the flag too.
define internal void @await_units(ptr %context) nounwind {
entry:
  %since = alloca i64
  %flag = load ptr, ptr %context
  br label %look
look:
  %round = phi i64 [0, %entry], [%following, %wait], [%following, %nap]
  %left = load atomic i64, ptr @units_left acquire, align 8
  %finished = icmp eq i64 %left, 0
  br i1 %finished, label %done, label %wait
wait:
  %following = add i64 %round, 1
  %tired = call i1 @back_off(i64 %round, ptr %since, i64 5000000)
  br i1 %tired, label %nap, label %look
nap:
  call i32 @polyc_attend(ptr %context)
  call i32 @usleep(i32 50)
  br label %look
done:
  ret void
}

define internal ptr @worker(ptr %argument) nounwind {
entry:
  %since = alloca i64
  %self = ptrtoint ptr %argument to i64
  %seat = getelementptr %Seat, ptr @seats, i64 %self
  %asleep.at = getelementptr %Seat, ptr %seat, i32 0, i32 1
  %semaphore = getelementptr %Seat, ptr %seat, i32 0, i32 3
  br label %look
look:
  %round = phi i64 [0, %entry], [0, %work], [%following, %wait], [0, %woken]
  %range = load atomic i64, ptr %seat monotonic, align 8
  %dealt = icmp ugt i64 %range, u0xFFFFFFFF
  br i1 %dealt, label %work, label %wait
work:
  call void @step_aside()
  call void @take_part(i64 %self)
  br label %look
wait:
  %following = add i64 %round, 1
  %tired = call i1 @back_off(i64 %round, ptr %since, i64 1000000)
  br i1 %tired, label %doze, label %look
doze:
  ; Either this thread sees the new range, or `deal` sees that it is asleep.
  store atomic i32 1, ptr %asleep.at seq_cst, align 4
  %last_look = load atomic i64, ptr %seat seq_cst, align 8
  %just_dealt = icmp ugt i64 %last_look, u0xFFFFFFFF
  br i1 %just_dealt, label %woken, label %sleep
sleep:
  call i32 @sem_wait(ptr %semaphore)
  br label %woken
woken:
  store atomic i32 0, ptr %asleep.at monotonic, align 4
  call void @step_aside()
  %closing = load atomic i32, ptr @pool_closing acquire, align 4
  %stays = icmp eq i32 %closing, 0
  br i1 %stays, label %look, label %done
done:
  ret ptr null
}

; Linux may wake a worker on the caller's CPU and leave it there for seconds while another CPU idles, above all in a
; virtual machine. Giving up that CPU for a moment moves the worker; it is pinned nowhere afterwards.
define internal void @step_aside() nounwind {
  %allowed = alloca [16 x i64]
  %cpu = call i32 @sched_getcpu()
  %callers = load atomic i32, ptr @caller_cpu monotonic, align 4
  %same = icmp eq i32 %cpu, %callers
  %in_mask = icmp ult i32 %cpu, 1024
  %crowded = and i1 %same, %in_mask
  br i1 %crowded, label %ask, label %done
ask:
  %error = call i32 @sched_getaffinity(i32 0, i64 128, ptr %allowed)
  %known = icmp eq i32 %error, 0
  br i1 %known, label %move, label %done
move:
  %number = zext i32 %cpu to i64
  %word.index = lshr i64 %number, 6
  %word.at = getelementptr i64, ptr %allowed, i64 %word.index
  %word = load i64, ptr %word.at
  %place = and i64 %number, 63
  %bit = shl i64 1, %place
  %without = xor i64 %word, %bit
  store i64 %without, ptr %word.at
  call i32 @sched_setaffinity(i32 0, i64 128, ptr %allowed)
  store i64 %word, ptr %word.at
  call i32 @sched_setaffinity(i32 0, i64 128, ptr %allowed)
  br label %done
done:
  ret void
}

; One round of waiting: a spin at first, then a yield. Returns whether it has been yielding for so many nanoseconds.
define internal i1 @back_off(i64 %round, ptr %since, i64 %patience) nounwind {
  %time = alloca { i64, i64 }
  %early = icmp ult i64 %round, 512
  br i1 %early, label %spin, label %yield
spin:
  call void @relax()
  ret i1 false
yield:
  call i32 @sched_yield()
  call i32 @clock_gettime(i32 1, ptr %time)    ; CLOCK_MONOTONIC
  %seconds = load i64, ptr %time
  %nanoseconds.at = getelementptr i64, ptr %time, i64 1
  %nanoseconds = load i64, ptr %nanoseconds.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %nanoseconds
  %is_first = icmp eq i64 %round, 512
  br i1 %is_first, label %note, label %compare
note:
  store i64 %now, ptr %since
  ret i1 false
compare:
  %start = load i64, ptr %since
  %waited = sub i64 %now, %start
  %tired = icmp ugt i64 %waited, %patience
  ret i1 %tired
}

; The child of a fork has no workers, and perhaps a job that was cut short.
define internal void @forget_workers() nounwind {
entry:
  br label %next
next:
  %number = phi i64 [0, %entry], [%following, %next]
  %seat = getelementptr %Seat, ptr @seats, i64 %number
  store { i64, i32 } zeroinitializer, ptr %seat
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, $MAX_THREADS
  br i1 %more, label %next, label %done
done:
  store i64 1, ptr @pool_threads
  store i32 0, ptr @pool_taken
  store i32 0, ptr @pool_closing
  ret void
}
