; The rare steps of lists, dicts and sets, which are the same for all items and would bloat each kernel.
;
; Each changes words of a header (see Header in frontend/forms.py), and returns 0 if there is no memory.

%Header = type { i64, i64, i64, i64, i64, i64 }    ; length, capacity, rows, slots, mask, size

declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)

; Makes room for `count` rows of `size` bytes. The capacity at least doubles, so appending takes linear time.
define i64 @polyc_heap_grow(ptr %heap, ptr %capacity.at, i64 %count, i64 %size, i64 %holds_handles) nounwind {
  %rows.at = getelementptr i64, ptr %capacity.at, i32 1
  %capacity = load i64, ptr %capacity.at
  %old = load i64, ptr %rows.at
  %doubled = shl i64 %capacity, 1
  %ample = add i64 %doubled, 4
  %wanted = call i64 @llvm.umax.i64(i64 %count, i64 %ample)
  %rows = call i64 @polyc_heap_resize(ptr %heap, i64 %old, i64 %wanted, i64 %size, i64 %holds_handles)
  %failed = icmp eq i64 %rows, 0
  br i1 %failed, label %done, label %install
install:
  store i64 %wanted, ptr %capacity.at
  store i64 %rows, ptr %rows.at
  br label %done
done:
  ret i64 %rows
}

; Drops the rows whose first word, their hash, is negative, and makes a hash table of the rest, at most a third full.
define i64 @polyc_heap_index(ptr %heap, ptr %header, i64 %row_bytes) nounwind {
entry:
  %fields = load %Header, ptr %header
  %length = extractvalue %Header %fields, 0
  %rows = extractvalue %Header %fields, 2
  %old = extractvalue %Header %fields, 3
  %size = extractvalue %Header %fields, 5
  %needed = mul i64 %size, 3
  br label %measure
measure:
  %count = phi i64 [8, %entry], [%doubled, %measure]
  %doubled = shl i64 %count, 1
  %small = icmp ult i64 %count, %needed
  br i1 %small, label %measure, label %allocate
allocate:
  %slots = call i64 @polyc_heap_resize(ptr %heap, i64 %old, i64 %count, i64 8, i64 0)
  %failed = icmp eq i64 %slots, 0
  br i1 %failed, label %done, label %install
install:
  %mask = sub i64 %count, 1
  %with_length = insertvalue %Header %fields, i64 %size, 0
  %with_slots = insertvalue %Header %with_length, i64 %slots, 3
  %with_mask = insertvalue %Header %with_slots, i64 %mask, 4
  store %Header %with_mask, ptr %header
  %table = call ptr @block_data(i64 %slots)
  %table_bytes = shl i64 %count, 3
  call void @llvm.memset.p0.i64(ptr %table, i8 -1, i64 %table_bytes, i1 false)
  %data = call ptr @block_data(i64 %rows)
  br label %next
next:
  %row = phi i64 [0, %install], [%following, %inspect], [%following, %place]
  %kept = phi i64 [0, %install], [%kept, %inspect], [%one_more, %place]
  %more = icmp ult i64 %row, %length
  br i1 %more, label %inspect, label %done
inspect:
  %following = add i64 %row, 1
  %from_offset = mul i64 %row, %row_bytes
  %from = getelementptr i8, ptr %data, i64 %from_offset
  %hash = load i64, ptr %from
  %removed = icmp slt i64 %hash, 0
  br i1 %removed, label %next, label %keep
keep:
  %in_place = icmp eq i64 %kept, %row
  br i1 %in_place, label %probe, label %move
move:
  %to_offset = mul i64 %kept, %row_bytes
  %to = getelementptr i8, ptr %data, i64 %to_offset
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %row_bytes, i1 false)
  br label %probe
probe:
  %position = phi i64 [%hash, %keep], [%hash, %move], [%after, %probe]
  %slot = and i64 %position, %mask
  %slot.at = getelementptr i64, ptr %table, i64 %slot
  %occupant = load i64, ptr %slot.at
  %after = add i64 %slot, 1
  %vacant = icmp slt i64 %occupant, 0
  br i1 %vacant, label %place, label %probe
place:
  store i64 %kept, ptr %slot.at
  %one_more = add i64 %kept, 1
  br label %next
done:
  ret i64 %slots
}
