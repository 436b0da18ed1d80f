; The heap of one call: blocks from malloc, and a mark-and-sweep collector. One thread uses it at a time.
;
; The blocks are listed in a hash table by handle, so any integer may be marked: one that is no handle is passed over.
; A freed block keeps its entry, with a size of 0, until the table is rebuilt.

%Entry = type { i64, i64 }    ; the handle; the bytes, a multiple of 16, plus 1 if it holds handles and 2 if it is marked
%Heap = type {
  i64,                        ; 0: the bytes that may yet be taken before a collection is due. Kernels read it
  ptr,                        ; 1: the table
  i64,                        ; 2: its capacity, 0 or a power of two
  i64,                        ; 3: its entries in use
  i64                         ; 4: a handle that is always marked
}

declare ptr @realloc(ptr, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

; A block for `count` items of `size` bytes, which takes the place and the contents of the block `old` unless that is 0.
; Returns its handle, or 0 if there is no memory. If it holds handles, its new bytes are 0.
define i64 @polyc_heap_resize(ptr %heap, i64 %old, i64 %count, i64 %size, i64 %holds_handles) nounwind {
  %most = udiv i64 u0x100000000000000, %size
  %absurd = icmp ugt i64 %count, %most
  br i1 %absurd, label %none, label %reserve
reserve:
  %has_room = call i1 @reserve_entry(ptr %heap)
  br i1 %has_room, label %allocate, label %none
allocate:
  %needed = mul i64 %count, %size
  %padded = add i64 %needed, 16
  %bytes = and i64 %padded, -16
  %old_data = call ptr @block_data(i64 %old)
  %data = call ptr @realloc(ptr %old_data, i64 %bytes)
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %none, label %record
record:
  %old_bytes = call i64 @polyc_heap_forget(ptr %heap, i64 %old, ptr null)
  %address = ptrtoint ptr %data to i64
  %handle = lshr i64 %address, 4
  %state = or i64 %bytes, %holds_handles
  call void @put_entry(ptr %heap, i64 %handle, i64 %state)
  %credit = load i64, ptr %heap
  %refunded = add i64 %credit, %old_bytes
  %left = sub i64 %refunded, %bytes
  store i64 %left, ptr %heap
  %is_plain = icmp eq i64 %holds_handles, 0
  %is_smaller = icmp ule i64 %bytes, %old_bytes
  %is_ready = or i1 %is_plain, %is_smaller
  br i1 %is_ready, label %done, label %clear
clear:
  %fresh = getelementptr i8, ptr %data, i64 %old_bytes
  %fresh_bytes = sub i64 %bytes, %old_bytes
  call void @llvm.memset.p0.i64(ptr %fresh, i8 0, i64 %fresh_bytes, i1 false)
  br label %done
done:
  ret i64 %handle
none:
  ret i64 0
}

; The bytes of a block, or 0 if there is none with this handle.
define i64 @polyc_heap_bytes(ptr %heap, i64 %handle) nounwind {
  %state.at = call ptr @block_state(ptr %heap, i64 %handle)
  %absent = icmp eq ptr %state.at, null
  br i1 %absent, label %none, label %found
found:
  %state = load i64, ptr %state.at
  %bytes = and i64 %state, -16
  ret i64 %bytes
none:
  ret i64 0
}

; Takes a block off the heap without freeing it, and returns its bytes. Its address goes to `owner`, unless that is null.
define i64 @polyc_heap_forget(ptr %heap, i64 %handle, ptr %owner) nounwind {
  %state.at = call ptr @block_state(ptr %heap, i64 %handle)
  %absent = icmp eq ptr %state.at, null
  br i1 %absent, label %none, label %found
found:
  %state = load i64, ptr %state.at
  store i64 0, ptr %state.at
  %unowned = icmp eq ptr %owner, null
  br i1 %unowned, label %done, label %give
give:
  %data = call ptr @block_data(i64 %handle)
  store ptr %data, ptr %owner
  br label %done
done:
  %bytes = and i64 %state, -16
  ret i64 %bytes
none:
  ret i64 0
}

; Spares a block from the next sweep, with all that can be reached from it.
define void @polyc_heap_mark(ptr %heap, i64 %handle) nounwind {
entry:
  %state.at = call ptr @block_state(ptr %heap, i64 %handle)
  %absent = icmp eq ptr %state.at, null
  br i1 %absent, label %done, label %mark
mark:
  %state = load i64, ptr %state.at
  %marked = or i64 %state, 2
  store i64 %marked, ptr %state.at
  %flags = and i64 %state, 3
  %unscanned = icmp eq i64 %flags, 1
  %words = lshr i64 %state, 3
  %data = call ptr @block_data(i64 %handle)
  br i1 %unscanned, label %scan, label %done
scan:
  %index = phi i64 [0, %mark], [%following, %scan]
  %word.at = getelementptr i64, ptr %data, i64 %index
  %word = load i64, ptr %word.at
  call void @polyc_heap_mark(ptr %heap, i64 %word)
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, %words
  br i1 %more, label %scan, label %done
done:
  ret void
}

; Frees the blocks that are not marked. The next collection is due when the work of this one has been paid for.
define void @polyc_heap_sweep(ptr %heap) nounwind {
entry:
  %fields = load %Heap, ptr %heap
  %pinned = extractvalue %Heap %fields, 4
  call void @polyc_heap_mark(ptr %heap, i64 %pinned)
  %table = extractvalue %Heap %fields, 1
  %capacity = extractvalue %Heap %fields, 2
  %table_bytes = shl i64 %capacity, 2
  %least = add i64 %table_bytes, $HEAP_SLACK
  store i64 %least, ptr %heap
  br label %next
next:
  %index = phi i64 [0, %entry], [%following, %passed]
  %more = icmp ult i64 %index, %capacity
  br i1 %more, label %inspect, label %done
inspect:
  %entry.at = getelementptr %Entry, ptr %table, i64 %index
  %state.at = getelementptr %Entry, ptr %entry.at, i32 0, i32 1
  %state = load i64, ptr %state.at
  %vacant = icmp eq i64 %state, 0
  br i1 %vacant, label %passed, label %judge
judge:
  %mark = and i64 %state, 2
  %dead = icmp eq i64 %mark, 0
  br i1 %dead, label %release, label %keep
release:
  %handle = load i64, ptr %entry.at
  %data = call ptr @block_data(i64 %handle)
  call void @free(ptr %data)
  store i64 0, ptr %state.at
  br label %passed
keep:
  %unmarked = xor i64 %state, 2
  store i64 %unmarked, ptr %state.at
  %credit = load i64, ptr %heap
  %raised = add i64 %credit, %unmarked
  store i64 %raised, ptr %heap
  br label %passed
passed:
  %following = add i64 %index, 1
  br label %next
done:
  ret void
}

; Frees every block, and leaves the heap as new.
define void @polyc_heap_release(ptr %heap) nounwind {
  %pinned.at = getelementptr %Heap, ptr %heap, i32 0, i32 4
  store i64 0, ptr %pinned.at
  call void @polyc_heap_sweep(ptr %heap)
  %table.at = getelementptr %Heap, ptr %heap, i32 0, i32 1
  %table = load ptr, ptr %table.at
  call void @free(ptr %table)
  store %Heap zeroinitializer, ptr %heap
  ret void
}

define internal ptr @block_data(i64 %handle) nounwind {
  %address = shl i64 %handle, 4
  %data = inttoptr i64 %address to ptr
  ret ptr %data
}

; The entry with this handle, or else the empty one where it belongs. The table must exist.
define internal ptr @find_entry(ptr %heap, i64 %handle) nounwind {
entry:
  %table.at = getelementptr %Heap, ptr %heap, i32 0, i32 1
  %table = load ptr, ptr %table.at
  %capacity.at = getelementptr %Heap, ptr %heap, i32 0, i32 2
  %capacity = load i64, ptr %capacity.at
  %mask = sub i64 %capacity, 1
  %product = mul i64 %handle, u0x9E3779B97F4A7C15
  %hash = lshr i64 %product, 28
  br label %probe
probe:
  %position = phi i64 [%hash, %entry], [%following, %probe]
  %index = and i64 %position, %mask
  %entry.at = getelementptr %Entry, ptr %table, i64 %index
  %found = load i64, ptr %entry.at
  %same = icmp eq i64 %found, %handle
  %empty = icmp eq i64 %found, 0
  %stop = or i1 %same, %empty
  %following = add i64 %position, 1
  br i1 %stop, label %done, label %probe
done:
  ret ptr %entry.at
}

; Where the size and the flags of a block lie, or null if there is none with this handle.
define internal ptr @block_state(ptr %heap, i64 %handle) nounwind {
  %table.at = getelementptr %Heap, ptr %heap, i32 0, i32 1
  %table = load ptr, ptr %table.at
  %no_table = icmp eq ptr %table, null
  %is_small = icmp slt i64 %handle, 256    ; no block lies in the first page
  %hopeless = or i1 %no_table, %is_small
  br i1 %hopeless, label %none, label %search
search:
  %entry.at = call ptr @find_entry(ptr %heap, i64 %handle)
  %state.at = getelementptr %Entry, ptr %entry.at, i32 0, i32 1
  %state = load i64, ptr %state.at
  %vacant = icmp eq i64 %state, 0
  br i1 %vacant, label %none, label %found
found:
  ret ptr %state.at
none:
  ret ptr null
}

define internal void @put_entry(ptr %heap, i64 %handle, i64 %state) nounwind {
  %entry.at = call ptr @find_entry(ptr %heap, i64 %handle)
  %before = load i64, ptr %entry.at
  store i64 %handle, ptr %entry.at
  %state.at = getelementptr %Entry, ptr %entry.at, i32 0, i32 1
  store i64 %state, ptr %state.at
  %is_new = icmp eq i64 %before, 0
  %added = zext i1 %is_new to i64
  %used.at = getelementptr %Heap, ptr %heap, i32 0, i32 3
  %used = load i64, ptr %used.at
  %now_used = add i64 %used, %added
  store i64 %now_used, ptr %used.at
  ret void
}

; Makes room for one more entry, if there is memory. A table that is half full is rebuilt at most a quarter full.
define internal i1 @reserve_entry(ptr %heap) nounwind {
entry:
  %table.at = getelementptr %Heap, ptr %heap, i32 0, i32 1
  %capacity.at = getelementptr %Heap, ptr %heap, i32 0, i32 2
  %used.at = getelementptr %Heap, ptr %heap, i32 0, i32 3
  %table = load ptr, ptr %table.at
  %capacity = load i64, ptr %capacity.at
  %used = load i64, ptr %used.at
  %half = lshr i64 %capacity, 1
  %fits = icmp ult i64 %used, %half
  br i1 %fits, label %done, label %count
count:
  %index = phi i64 [0, %entry], [%following, %tally]
  %live = phi i64 [0, %entry], [%more_live, %tally]
  %more = icmp ult i64 %index, %capacity
  br i1 %more, label %tally, label %size
tally:
  %counted.at = getelementptr %Entry, ptr %table, i64 %index, i32 1
  %counted = load i64, ptr %counted.at
  %is_live = icmp ne i64 %counted, 0
  %one = zext i1 %is_live to i64
  %more_live = add i64 %live, %one
  %following = add i64 %index, 1
  br label %count
size:
  %new_capacity = phi i64 [16, %count], [%doubled, %size]
  %doubled = shl i64 %new_capacity, 1
  %quarter = lshr i64 %new_capacity, 2
  %small = icmp ult i64 %quarter, %live
  br i1 %small, label %size, label %allocate
allocate:
  %new_table = call ptr @calloc(i64 %new_capacity, i64 16)
  %failed = icmp eq ptr %new_table, null
  br i1 %failed, label %none, label %install
install:
  store ptr %new_table, ptr %table.at
  store i64 %new_capacity, ptr %capacity.at
  store i64 0, ptr %used.at
  br label %next
next:
  %position = phi i64 [0, %install], [%after, %inspect], [%after, %move]
  %remains = icmp ult i64 %position, %capacity
  br i1 %remains, label %inspect, label %discard
inspect:
  %old.at = getelementptr %Entry, ptr %table, i64 %position
  %old = load %Entry, ptr %old.at
  %handle = extractvalue %Entry %old, 0
  %state = extractvalue %Entry %old, 1
  %after = add i64 %position, 1
  %vacant = icmp eq i64 %state, 0
  br i1 %vacant, label %next, label %move
move:
  call void @put_entry(ptr %heap, i64 %handle, i64 %state)
  br label %next
discard:
  call void @free(ptr %table)
  br label %done
done:
  ret i1 true
none:
  ret i1 false
}
