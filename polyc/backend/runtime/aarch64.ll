; What the thread pool needs of AArch64.

declare void @llvm.aarch64.isb(i32)
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)

; YIELD does nothing on most cores. An instruction barrier pauses for about as long as x86's PAUSE.
define internal void @relax() nounwind {
  call void @llvm.aarch64.isb(i32 15)
  ret void
}

; The rounding mode and the treatment of subnormals.
define internal i64 @get_float_mode() nounwind {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  ret i64 %mode
}

define internal void @set_float_mode(i64 %mode) nounwind {
  %present = call i64 @get_float_mode()
  %same = icmp eq i64 %present, %mode
  br i1 %same, label %done, label %change
change:
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  br label %done
done:
  ret void
}
