; Scratch memory: a stack of blocks in each context.
;
; The compiler knows how many scratch buffers are alive around each one, and that depth names its block. So nothing
; has to be popped when a scope ends or a kernel fails, and a block is reused for as long as it is large enough.

@held_bytes = internal global i64 0

declare i32 @posix_memalign(ptr, i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare i64 @llvm.umax.i64(i64, i64)

; At least this many bytes, aligned to 64, or null.
define ptr @polyc_scratch(ptr %context, i64 %depth, i64 %bytes) noinline nounwind {
  %block = getelementptr %Context, ptr %context, i32 0, i32 9, i64 %depth
  %size.at = getelementptr %Block, ptr %block, i32 0, i32 1
  %size = load i64, ptr %size.at
  %fits = icmp ult i64 %bytes, %size
  br i1 %fits, label %done, label %check
check:
  %absurd = icmp ugt i64 %bytes, u0x1000000000000000
  br i1 %absurd, label %none, label %grow
grow:
  %used.at = getelementptr %Context, ptr %context, i32 0, i32 7
  %used = load i64, ptr %used.at
  %reach = add i64 %depth, 1
  %now_used = call i64 @llvm.umax.i64(i64 %used, i64 %reach)
  store i64 %now_used, ptr %used.at
  call void @release_block(ptr %block)
  ; Growing by at least a quarter keeps a buffer that creeps up from being moved every time.
  %quarter = lshr i64 %size, 2
  %grown = add i64 %size, %quarter
  %wanted = call i64 @llvm.umax.i64(i64 %bytes, i64 %grown)
  %last = or i64 %wanted, 63
  %rounded = add i64 %last, 1
  %borrowed = call i1 @borrow_block(ptr %context, ptr %block, i64 %rounded)
  br i1 %borrowed, label %done, label %allocate
allocate:
  call void @allocate_block(ptr %block, i64 %depth, i64 %rounded)
  br label %done
done:
  %data = load ptr, ptr %block
  ret ptr %data
none:
  ret ptr null
}

; Takes the block from the host's memory, if enough of that is left.
define internal i1 @borrow_block(ptr %context, ptr %block, i64 %bytes) nounwind {
entry:
  %root.at = getelementptr %Context, ptr %context, i32 0, i32 1
  %root = load ptr, ptr %root.at
  %next.at = getelementptr %Context, ptr %root, i32 0, i32 5
  %end.at = getelementptr %Context, ptr %root, i32 0, i32 6
  %end = load i64, ptr %end.at
  br label %try
try:
  %start = load atomic i64, ptr %next.at monotonic, align 8
  %stop = add i64 %start, %bytes
  %fits = icmp ule i64 %stop, %end
  br i1 %fits, label %claim, label %refuse
claim:
  %exchange = cmpxchg ptr %next.at, i64 %start, i64 %stop monotonic monotonic
  %claimed = extractvalue { i64, i1 } %exchange, 1
  br i1 %claimed, label %fill, label %try
fill:
  %data = inttoptr i64 %start to ptr
  store ptr %data, ptr %block
  %size.at = getelementptr %Block, ptr %block, i32 0, i32 1
  store i64 %bytes, ptr %size.at
  ret i1 true
refuse:
  ret i1 false
}

; Takes the block from the heap, or leaves it empty. From 1 MB on it asks for huge pages.
define internal void @allocate_block(ptr %block, i64 %depth, i64 %bytes) nounwind {
  %base.at = alloca ptr
  ; Each depth starts at a cache line of its own within a page, so that buffers do not fight for the same sets.
  %spread = mul i64 %depth, 832
  %colour = and i64 %spread, 4032
  %needed = add i64 %bytes, %colour
  %huge = icmp uge i64 %bytes, 1048576
  %alignment = select i1 %huge, i64 2097152, i64 64
  %low_bits = sub i64 %alignment, 1
  %last = or i64 %needed, %low_bits
  %total = add i64 %last, 1
  %error = call i32 @posix_memalign(ptr %base.at, i64 %alignment, i64 %total)
  %failed = icmp ne i32 %error, 0
  br i1 %failed, label %done, label %fill
fill:
  %base = load ptr, ptr %base.at
  %data = getelementptr i8, ptr %base, i64 %colour
  %usable = sub i64 %total, %colour
  %with_data = insertvalue %Block poison, ptr %data, 0
  %with_size = insertvalue %Block %with_data, i64 %usable, 1
  %with_base = insertvalue %Block %with_size, ptr %base, 2
  %filled = insertvalue %Block %with_base, i64 %total, 3
  store %Block %filled, ptr %block
  atomicrmw add ptr @held_bytes, i64 %total monotonic
  br i1 %huge, label %advise, label %done
advise:
  call i32 @madvise(ptr %base, i64 %total, i32 14)    ; MADV_HUGEPAGE
  br label %done
done:
  ret void
}

define internal void @release_block(ptr %block) nounwind {
  %old = load %Block, ptr %block
  %base = extractvalue %Block %old, 2
  %total = extractvalue %Block %old, 3
  call void @free(ptr %base)
  atomicrmw sub ptr @held_bytes, i64 %total monotonic
  store %Block zeroinitializer, ptr %block
  ret void
}

define internal void @release_scratch(ptr %context) nounwind {
entry:
  %used.at = getelementptr %Context, ptr %context, i32 0, i32 7
  br label %next
next:
  %used = load i64, ptr %used.at
  %empty = icmp eq i64 %used, 0
  br i1 %empty, label %done, label %release
release:
  %depth = sub i64 %used, 1
  store i64 %depth, ptr %used.at
  %block = getelementptr %Context, ptr %context, i32 0, i32 9, i64 %depth
  call void @release_block(ptr %block)
  br label %next
done:
  ret void
}

; Drops every block under the root. New ones come from this memory of the host's, while it lasts.
define internal void @lend_scratch(ptr %root, ptr %memory, i64 %bytes) nounwind {
  call void @each_context(ptr %root, ptr @release_scratch)
  %start = ptrtoint ptr %memory to i64
  %end = add i64 %start, %bytes
  %past = add i64 %start, 63
  %aligned = and i64 %past, -64
  %next.at = getelementptr %Context, ptr %root, i32 0, i32 5
  store i64 %aligned, ptr %next.at
  %end.at = getelementptr %Context, ptr %root, i32 0, i32 6
  store i64 %end, ptr %end.at
  ret void
}
