; The CPU quota of the process's control groups, of either version. `polyc.driver.topology` finds the same in Python.
; A quota is in whole CPUs, rounded up, and -1 stands for none, so the tightest is the unsigned minimum.

@read_mode = private constant [3 x i8] c"re\00"
@member_format = private constant [16 x i8] c" %*d:%4095[^\0A] \00"
@list_format = private constant [5 x i8] c",%s,\00"
@cpu_in_list = private constant [6 x i8] c",cpu,\00"
@cpu_alone = private constant [4 x i8] c"cpu\00"
@path_format = private constant [6 x i8] c"%s/%s\00"
@group_format = private constant [8 x i8] c"%s/%s%s\00"
@pair_format = private constant [8 x i8] c"%ld %ld\00"
@max_file = private constant [8 x i8] c"cpu.max\00"
@quota_file = private constant [17 x i8] c"cpu.cfs_quota_us\00"
@period_file = private constant [18 x i8] c"cpu.cfs_period_us\00"

declare ptr @fopen(ptr, ptr)
declare i32 @fscanf(ptr, ptr, ...)
declare i32 @fclose(ptr)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare ptr @strchr(ptr, i32)
declare ptr @strrchr(ptr, i32)
declare ptr @strstr(ptr, ptr)
declare i64 @llvm.umin.i64(i64, i64)

; Each line of the file `membership` is "number:controllers:path". Version 2 lists no controllers.
define internal i64 @cpu_quota(ptr %groups, ptr %membership) cold nounwind {
entry:
  %line = alloca [4096 x i8]
  %list = alloca [4098 x i8]
  %file = call ptr @fopen(ptr %membership, ptr @read_mode)
  %missing = icmp eq ptr %file, null
  br i1 %missing, label %none, label %read
read:
  %tightest = phi i64 [-1, %entry], [%tightest, %split], [%tightest, %named], [%with.own, %own], [%with.both, %alias]
  %fields = call i32 (ptr, ptr, ...) @fscanf(ptr %file, ptr @member_format, ptr %line)
  %is_line = icmp eq i32 %fields, 1
  br i1 %is_line, label %split, label %done
split:
  %colon = call ptr @strchr(ptr %line, i32 58)
  %is_malformed = icmp eq ptr %colon, null
  br i1 %is_malformed, label %read, label %named
named:
  store i8 0, ptr %colon
  %path = getelementptr i8, ptr %colon, i64 1
  %is_unified = icmp eq ptr %colon, %line
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %list, i64 4098, ptr @list_format, ptr %line)
  %cpu = call ptr @strstr(ptr %list, ptr @cpu_in_list)
  %has_cpu = icmp ne ptr %cpu, null
  %matters = or i1 %is_unified, %has_cpu
  br i1 %matters, label %own, label %read
own:
  %of.own = call i64 @hierarchy_quota(ptr %groups, ptr %line, ptr %path)
  %with.own = call i64 @llvm.umin.i64(i64 %tightest, i64 %of.own)
  br i1 %has_cpu, label %alias, label %read
alias:
  %of.alias = call i64 @hierarchy_quota(ptr %groups, ptr @cpu_alone, ptr %path)
  %with.both = call i64 @llvm.umin.i64(i64 %with.own, i64 %of.alias)
  br label %read
done:
  call i32 @fclose(ptr %file)
  ret i64 %tightest
none:
  ret i64 -1
}

; Of the group at `path` and those above it. A container may mount only a subtree, so the longest end of the path that
; exists is the group.
define internal i64 @hierarchy_quota(ptr %groups, ptr %name, ptr %path) cold noinline nounwind {
entry:
  %folder = alloca [8192 x i8]
  %length = call i32 (ptr, i64, ptr, ...) @snprintf(ptr %folder, i64 8192, ptr @path_format, ptr %groups, ptr %name)
  %below = getelementptr i8, ptr %folder, i32 %length
  br label %try
try:
  %rest = phi ptr [%path, %entry], [%shorter, %shorten]
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %folder, i64 8192, ptr @group_format, ptr %groups, ptr %name, ptr %rest)
  %handle = call ptr @fopen(ptr %folder, ptr @read_mode)
  %missing = icmp eq ptr %handle, null
  br i1 %missing, label %shorten, label %found
shorten:
  %after = getelementptr i8, ptr %rest, i64 1
  %shorter = call ptr @strchr(ptr %after, i32 47)
  %is_last = icmp eq ptr %shorter, null
  br i1 %is_last, label %at_top, label %try
at_top:
  store i8 0, ptr %below
  br label %read
found:
  call i32 @fclose(ptr %handle)
  br label %read
read:
  %before = phi i64 [-1, %at_top], [-1, %found], [%tightest, %ascend]
  %quota = call i64 @group_quota(ptr %folder)
  %tightest = call i64 @llvm.umin.i64(i64 %before, i64 %quota)
  %slash = call ptr @strrchr(ptr %below, i32 47)
  %is_top = icmp eq ptr %slash, null
  br i1 %is_top, label %done, label %ascend
ascend:
  store i8 0, ptr %slash
  br label %read
done:
  ret i64 %tightest
}

; Version 2 has one file, with "max" for no limit. Version 1 has two, with -1.
define internal i64 @group_quota(ptr %folder) cold nounwind {
entry:
  %quota.at = alloca i64
  %period.at = alloca i64
  %spare = alloca i64
  store i64 0, ptr %quota.at
  store i64 0, ptr %period.at
  call void @read_numbers(ptr %folder, ptr @max_file, ptr %quota.at, ptr %period.at)
  call void @read_numbers(ptr %folder, ptr @quota_file, ptr %quota.at, ptr %spare)
  call void @read_numbers(ptr %folder, ptr @period_file, ptr %period.at, ptr %spare)
  %quota = load i64, ptr %quota.at
  %period = load i64, ptr %period.at
  %has_quota = icmp sgt i64 %quota, 0
  %has_period = icmp sgt i64 %period, 0
  %limited = and i1 %has_quota, %has_period
  br i1 %limited, label %divide, label %none
divide:
  %less = sub i64 %quota, 1
  %whole = udiv i64 %less, %period
  %cpus = add i64 %whole, 1
  ret i64 %cpus
none:
  ret i64 -1
}

; Up to two numbers from a file. What it does not give stays as it was.
define internal void @read_numbers(ptr %folder, ptr %name, ptr %first, ptr %second) cold noinline nounwind {
entry:
  %path = alloca [4096 x i8]
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %path, i64 4096, ptr @path_format, ptr %folder, ptr %name)
  %file = call ptr @fopen(ptr %path, ptr @read_mode)
  %missing = icmp eq ptr %file, null
  br i1 %missing, label %done, label %read
read:
  call i32 (ptr, ptr, ...) @fscanf(ptr %file, ptr @pair_format, ptr %first, ptr %second)
  call i32 @fclose(ptr %file)
  br label %done
done:
  ret void
}
