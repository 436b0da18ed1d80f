; The words of CPUID that report instruction sets. A vector set counts only if the system also saves its registers.

define internal i64 @read_cpu_features() cold nounwind {
entry:
  %highest = call i32 @cpuid(i32 0, i32 0, i32 0)
  %has_seven = icmp uge i32 %highest, 7
  %seven.valid = sext i1 %has_seven to i32
  %basic = call i32 @cpuid(i32 1, i32 0, i32 2)
  %extended = call i32 @cpuid(i32 u0x80000001, i32 0, i32 2)
  %b = call i32 @cpuid(i32 7, i32 0, i32 1)
  %c = call i32 @cpuid(i32 7, i32 0, i32 2)
  %one = call i32 @cpuid(i32 7, i32 1, i32 0)
  %seven.b = and i32 %b, %seven.valid
  %seven.c = and i32 %c, %seven.valid
  %seven.one = and i32 %one, %seven.valid
  %osxsave = and i32 %basic, u0x8000000
  %can_ask = icmp ne i32 %osxsave, 0
  br i1 %can_ask, label %ask, label %gather
ask:
  %answer = call { i32, i32 } asm sideeffect "xgetbv", "={ax},={dx},{cx}"(i32 0)
  %enabled = extractvalue { i32, i32 } %answer, 0
  br label %gather
gather:
  %saved = phi i32 [0, %entry], [%enabled, %ask]
  %saved.avx = and i32 %saved, u0x6
  %saved.512 = and i32 %saved, u0xE6
  %has.avx = icmp eq i32 %saved.avx, u0x6
  %has.512 = icmp eq i32 %saved.512, u0xE6
  %basic.avx = select i1 %has.avx, i32 %basic, i32 0
  %seven.b.avx = select i1 %has.avx, i32 %seven.b, i32 0
  %seven.one.avx = select i1 %has.avx, i32 %seven.one, i32 0
  %seven.b.512 = select i1 %has.512, i32 %seven.b, i32 0
  %seven.c.512 = select i1 %has.512, i32 %seven.c, i32 0
  ; FEATURES
}

; EAX, EBX or ECX, for 0, 1 or 2.
define internal i32 @cpuid(i32 %leaf, i32 %subleaf, i32 %register) nounwind {
  %words = call { i32, i32, i32, i32 } asm sideeffect "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 %subleaf)
  %a = extractvalue { i32, i32, i32, i32 } %words, 0
  %b = extractvalue { i32, i32, i32, i32 } %words, 1
  %c = extractvalue { i32, i32, i32, i32 } %words, 2
  %is_a = icmp eq i32 %register, 0
  %is_b = icmp eq i32 %register, 1
  %other = select i1 %is_b, i32 %b, i32 %c
  %word = select i1 %is_a, i32 %a, i32 %other
  ret i32 %word
}
