; What the thread pool needs of x86-64.

declare void @llvm.x86.sse2.pause()
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)

define internal void @relax() nounwind {
  call void @llvm.x86.sse2.pause()
  ret void
}

; The rounding mode and the treatment of subnormals: MXCSR without its six sticky flags.
define internal i64 @get_float_mode() nounwind {
  %register.at = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %register.at)
  %register = load i32, ptr %register.at
  %control = and i32 %register, -64
  %mode = zext i32 %control to i64
  ret i64 %mode
}

define internal void @set_float_mode(i64 %mode) nounwind {
  %register.at = alloca i32
  %present = call i64 @get_float_mode()
  %same = icmp eq i64 %present, %mode
  br i1 %same, label %done, label %change
change:
  %register = trunc i64 %mode to i32
  store i32 %register, ptr %register.at
  call void @llvm.x86.sse.ldmxcsr(ptr %register.at)
  br label %done
done:
  ret void
}
