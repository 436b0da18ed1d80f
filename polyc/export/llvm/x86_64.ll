; The words of CPUID that report instruction sets. A vector set counts only if the system also saves its registers.
; A virtual machine traps each CPUID, which takes tens of microseconds, so no leaf is read twice or in vain.

define internal i64 @read_cpu_features() cold nounwind {
entry:
  %vendor = call { i32, i32, i32, i32 } @cpuid(i32 0, i32 0)
  %highest = extractvalue { i32, i32, i32, i32 } %vendor, 0
  %has_seven = icmp uge i32 %highest, 7
  %seven.valid = sext i1 %has_seven to i32
  %basic.words = call { i32, i32, i32, i32 } @cpuid(i32 1, i32 0)
  %basic = extractvalue { i32, i32, i32, i32 } %basic.words, 2
  %extended.words = call { i32, i32, i32, i32 } @cpuid(i32 u0x80000001, i32 0)
  %extended = extractvalue { i32, i32, i32, i32 } %extended.words, 2
  %seven = call { i32, i32, i32, i32 } @cpuid(i32 7, i32 0)
  %a = extractvalue { i32, i32, i32, i32 } %seven, 0
  %b = extractvalue { i32, i32, i32, i32 } %seven, 1
  %c = extractvalue { i32, i32, i32, i32 } %seven, 2
  %last.subleaf = and i32 %a, %seven.valid
  %seven.b = and i32 %b, %seven.valid
  %seven.c = and i32 %c, %seven.valid
  %has_subleaf = icmp ne i32 %last.subleaf, 0
  br i1 %has_subleaf, label %subleaf, label %system
subleaf:
  %one.words = call { i32, i32, i32, i32 } @cpuid(i32 7, i32 1)
  %one = extractvalue { i32, i32, i32, i32 } %one.words, 0
  br label %system
system:
  %seven.one = phi i32 [0, %entry], [%one, %subleaf]
  %osxsave = and i32 %basic, u0x8000000
  %can_ask = icmp ne i32 %osxsave, 0
  br i1 %can_ask, label %ask, label %gather
ask:
  %answer = call { i32, i32 } asm sideeffect "xgetbv", "={ax},={dx},{cx}"(i32 0)
  %enabled = extractvalue { i32, i32 } %answer, 0
  br label %gather
gather:
  %saved = phi i32 [0, %system], [%enabled, %ask]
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

; EAX, EBX, ECX and EDX.
define internal { i32, i32, i32, i32 } @cpuid(i32 %leaf, i32 %subleaf) nounwind {
  %words = call { i32, i32, i32, i32 } asm sideeffect "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 %subleaf)
  ret { i32, i32, i32, i32 } %words
}
