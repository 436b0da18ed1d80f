; The words in which Linux reports instruction sets: AT_HWCAP and AT_HWCAP2.

declare i64 @getauxval(i64)

define internal i64 @read_cpu_features() cold nounwind {
  %hwcap = call i64 @getauxval(i64 16)
  %hwcap2 = call i64 @getauxval(i64 26)
  %entry16 = trunc i64 %hwcap to i32
  %entry26 = trunc i64 %hwcap2 to i32
  ; FEATURES
}
