; Memory for temporaries and results.
;
; No context is shared, so allocation takes no lock. A context keeps freed blocks on a list for each power of two,
; and hands them out again: a repeated call touches no new pages. It also links the blocks in use, so that a call
; that fails half-way can drop them all.
;
; The 64 bytes before a buffer are its header.

%Header = type { i64, ptr, ptr, ptr, i64 }  ; capacity in bytes, previous, next, what malloc gave, size class

@idle_contexts = internal global ptr null
@idle_lock = internal global i8 0

declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare void @wg_system_advise_large(ptr, i64)
declare void @wg_system_yield()
declare i64 @llvm.ctlz.i64(i64, i1)
declare i64 @llvm.umax.i64(i64, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare ptr @PyErr_NoMemory()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

define ptr @wg_new_context() {
  %context = call ptr @calloc(i64 1, i64 1024)
  ret ptr %context
}

; A buffer of at least %bytes, or null.
define ptr @wg_alloc(ptr %context, i64 %bytes) {
  %absurd = icmp ugt i64 %bytes, 1125899906842624
  br i1 %absurd, label %fail, label %classify
classify:
  %least = call i64 @llvm.umax.i64(i64 %bytes, i64 64)
  %below = sub i64 %least, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %below, i1 false)
  %class = sub i64 64, %zeros
  %list = getelementptr %Context, ptr %context, i64 0, i32 11, i64 %class
  %cached = load ptr, ptr %list
  %none = icmp eq ptr %cached, null
  br i1 %none, label %fresh, label %reuse
reuse:
  %cached.next = getelementptr %Header, ptr %cached, i64 0, i32 2
  %rest = load ptr, ptr %cached.next
  store ptr %rest, ptr %list
  %capacity = load i64, ptr %cached
  %held = getelementptr %Context, ptr %context, i64 0, i32 5
  %before = load i64, ptr %held
  %after = sub i64 %before, %capacity
  store i64 %after, ptr %held
  br label %link
fresh:
  %made = call ptr @new_block(i64 %least, i64 %class)
  %refused = icmp eq ptr %made, null
  br i1 %refused, label %retry, label %link
retry:  ; what is kept for reuse may be what is lacking
  call void @drop_cache(ptr %context)
  %remade = call ptr @new_block(i64 %least, i64 %class)
  %lacking = icmp eq ptr %remade, null
  br i1 %lacking, label %starve, label %link
starve:
  %starved = getelementptr %Context, ptr %context, i64 0, i32 12
  store i1 true, ptr %starved
  br label %fail
link:
  %header = phi ptr [%cached, %reuse], [%made, %fresh], [%remade, %retry]
  %used = getelementptr %Context, ptr %context, i64 0, i32 4
  %first = load ptr, ptr %used
  %previous = getelementptr %Header, ptr %header, i64 0, i32 1
  %next = getelementptr %Header, ptr %header, i64 0, i32 2
  store ptr %used, ptr %previous  ; "previous" is the slot that points at this block
  store ptr %first, ptr %next
  store ptr %header, ptr %used
  %alone = icmp eq ptr %first, null
  br i1 %alone, label %done, label %relink
relink:
  %first.previous = getelementptr %Header, ptr %first, i64 0, i32 1
  store ptr %next, ptr %first.previous
  br label %done
done:
  %data = getelementptr i8, ptr %header, i64 64
  ret ptr %data
fail:
  ret ptr null
}

; Blocks of up to 128 MiB fill their size class. Larger ones are exact, and are never kept.
define internal ptr @new_block(i64 %bytes, i64 %class) noinline {
  %rounded = shl i64 1, %class
  %large = icmp ugt i64 %class, 27
  %capacity = select i1 %large, i64 %bytes, i64 %rounded
  %padded = add i64 %capacity, 128
  %raw = call ptr @malloc(i64 %padded)
  %refused = icmp eq ptr %raw, null
  br i1 %refused, label %fail, label %align
align:
  %address = ptrtoint ptr %raw to i64
  %negated = sub i64 0, %address
  %gap = and i64 %negated, 63
  %header = getelementptr i8, ptr %raw, i64 %gap
  store i64 %capacity, ptr %header
  %origin = getelementptr %Header, ptr %header, i64 0, i32 3
  store ptr %raw, ptr %origin
  %kind = getelementptr %Header, ptr %header, i64 0, i32 4
  store i64 %class, ptr %kind
  %huge = icmp uge i64 %capacity, 4194304
  br i1 %huge, label %advise, label %done
advise:
  call void @wg_system_advise_large(ptr %raw, i64 %capacity)
  br label %done
done:
  ret ptr %header
fail:
  ret ptr null
}

; Take a buffer off the list of those in use. Its holder must see that it is recycled.
define void @wg_detach(ptr %data) {
  %header = getelementptr i8, ptr %data, i64 -64
  %previous.at = getelementptr %Header, ptr %header, i64 0, i32 1
  %next.at = getelementptr %Header, ptr %header, i64 0, i32 2
  %previous = load ptr, ptr %previous.at
  %next = load ptr, ptr %next.at
  store ptr %next, ptr %previous
  %last = icmp eq ptr %next, null
  br i1 %last, label %done, label %relink
relink:
  %next.previous = getelementptr %Header, ptr %next, i64 0, i32 1
  store ptr %previous, ptr %next.previous
  br label %done
done:
  ret void
}

; Keep a detached block for reuse, unless the context would then hold more than 256 MiB.
define internal void @recycle(ptr %context, ptr %data) {
  %header = getelementptr i8, ptr %data, i64 -64
  %capacity = load i64, ptr %header
  %kind = getelementptr %Header, ptr %header, i64 0, i32 4
  %class = load i64, ptr %kind
  %held = getelementptr %Context, ptr %context, i64 0, i32 5
  %before = load i64, ptr %held
  %after = add i64 %before, %capacity
  %full = icmp ugt i64 %after, 268435456
  br i1 %full, label %crowded, label %sized
crowded:  ; make room for what the program uses now, rather than keep what it used once
  call void @drop_cache(ptr %context)
  br label %sized
sized:
  %total = phi i64 [%capacity, %crowded], [%after, %0]
  %large = icmp ugt i64 %class, 27
  br i1 %large, label %drop, label %keep
keep:
  store i64 %total, ptr %held
  %list = getelementptr %Context, ptr %context, i64 0, i32 11, i64 %class
  %rest = load ptr, ptr %list
  %next = getelementptr %Header, ptr %header, i64 0, i32 2
  store ptr %rest, ptr %next
  store ptr %header, ptr %list
  ret void
drop:
  %origin = getelementptr %Header, ptr %header, i64 0, i32 3
  %raw = load ptr, ptr %origin
  call void @free(ptr %raw)
  ret void
}

define internal void @drop_cache(ptr %context) noinline {
start:
  %held = getelementptr %Context, ptr %context, i64 0, i32 5
  store i64 0, ptr %held
  br label %look
look:
  %class = phi i64 [0, %start], [%class, %drop], [%following, %advance]
  %list = getelementptr %Context, ptr %context, i64 0, i32 11, i64 %class
  %header = load ptr, ptr %list
  %none = icmp eq ptr %header, null
  br i1 %none, label %advance, label %drop
drop:
  %next = getelementptr %Header, ptr %header, i64 0, i32 2
  %rest = load ptr, ptr %next
  store ptr %rest, ptr %list
  %origin = getelementptr %Header, ptr %header, i64 0, i32 3
  %raw = load ptr, ptr %origin
  call void @free(ptr %raw)
  br label %look
advance:
  %following = add i64 %class, 1
  %more = icmp ult i64 %following, 64
  br i1 %more, label %look, label %done
done:
  ret void
}

define void @wg_free(ptr %context, ptr %data) {
  call void @wg_detach(ptr %data)
  call void @recycle(ptr %context, ptr %data)
  ret void
}

; A larger buffer that starts with the first %used bytes of %data, which it replaces. Null if there is no memory.
define ptr @wg_grow(ptr %context, ptr %data, i64 %used, i64 %bytes) {
  %doubled = shl i64 %used, 1
  %wanted = call i64 @llvm.umax.i64(i64 %bytes, i64 %doubled)
  %larger = call ptr @wg_alloc(ptr %context, i64 %wanted)
  %refused = icmp eq ptr %larger, null
  br i1 %refused, label %done, label %move
move:
  call void @llvm.memcpy.p0.p0.i64(ptr %larger, ptr %data, i64 %used, i1 false)
  call void @wg_free(ptr %context, ptr %data)
  br label %done
done:
  ret ptr %larger
}

; At the end of a call. If memory has run out, nothing is kept, since Python needs some to go on.
define void @wg_free_all(ptr %context) {
  %used = getelementptr %Context, ptr %context, i64 0, i32 4
  br label %look
look:
  %header = load ptr, ptr %used
  %none = icmp eq ptr %header, null
  br i1 %none, label %freed, label %drop
drop:
  %data = getelementptr i8, ptr %header, i64 64
  call void @wg_free(ptr %context, ptr %data)
  br label %look
freed:
  %starved.at = getelementptr %Context, ptr %context, i64 0, i32 12
  %starved = load i1, ptr %starved.at
  br i1 %starved, label %give.back, label %done
give.back:
  store i1 false, ptr %starved.at
  call void @drop_cache(ptr %context)
  br label %done
done:
  ret void
}

; The rest is called with the GIL held, or where there is none, by a thread that Python would wait for before a fork.

; The list of idle contexts needs a lock only if this build of Python can run without the GIL.
define internal void @lock_idle() {
  br i1 $is_free_threaded, label %try, label %done
try:
  %was = atomicrmw xchg ptr @idle_lock, i8 1 acquire
  %free = icmp eq i8 %was, 0
  br i1 %free, label %done, label %pause
pause:
  call void @wg_system_yield()
  br label %try
done:
  ret void
}

; An idle context, which is then the caller's alone, or null.
define internal ptr @take_idle() {
  call void @lock_idle()
  %context = load ptr, ptr @idle_contexts
  %none = icmp eq ptr %context, null
  br i1 %none, label %done, label %take
take:
  %next = getelementptr %Context, ptr %context, i64 0, i32 6
  %rest = load ptr, ptr %next
  store ptr %rest, ptr @idle_contexts
  br label %done
done:
  store atomic i8 0, ptr @idle_lock release, align 1
  ret ptr %context
}

define internal void @make_idle(ptr %context) {
  call void @lock_idle()
  %rest = load ptr, ptr @idle_contexts
  %next = getelementptr %Context, ptr %context, i64 0, i32 6
  store ptr %rest, ptr %next
  store ptr %context, ptr @idle_contexts
  store atomic i8 0, ptr @idle_lock release, align 1
  ret void
}

; A context for a call, or else null and a `MemoryError`.
define ptr @wg_begin(ptr %objects) {
start:
  %idle = call ptr @take_idle()
  %none = icmp eq ptr %idle, null
  br i1 %none, label %make, label %ready
make:
  %made = call ptr @wg_new_context()
  %refused = icmp eq ptr %made, null
  br i1 %refused, label %fail, label %ready
fail:
  call ptr @PyErr_NoMemory()
  ret ptr null
ready:
  %context = phi ptr [%idle, %start], [%made, %make]
  %objects.at = getelementptr %Context, ptr %context, i64 0, i32 3
  store ptr %objects, ptr %objects.at
  %effects.at = getelementptr %Context, ptr %context, i64 0, i32 13
  store i64 0, ptr %effects.at
  ret ptr %context
}

define void @wg_end(ptr %context) {
  call void @wg_free_all(ptr %context)
  call void @make_idle(ptr %context)
  ret void
}

; The destructor of the capsule that owns a large result's buffer.
define void @wg_return_buffer(ptr %capsule) {
  %data = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %context = call ptr @take_idle()
  %none = icmp eq ptr %context, null
  br i1 %none, label %drop, label %keep
keep:
  call void @recycle(ptr %context, ptr %data)
  call void @make_idle(ptr %context)
  ret void
drop:
  %header = getelementptr i8, ptr %data, i64 -64
  %origin = getelementptr %Header, ptr %header, i64 0, i32 3
  %raw = load ptr, ptr %origin
  call void @free(ptr %raw)
  ret void
}

; Releasing and retaking the GIL. Each does nothing if it has been done already.

define void @wg_release_gil(ptr %context) {
  %state.at = getelementptr %Context, ptr %context, i64 0, i32 2
  %state = load ptr, ptr %state.at
  %held = icmp eq ptr %state, null
  br i1 %held, label %release, label %done
release:
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %state.at
  br label %done
done:
  ret void
}

define void @wg_take_gil(ptr %context) {
  %state.at = getelementptr %Context, ptr %context, i64 0, i32 2
  %state = load ptr, ptr %state.at
  %held = icmp eq ptr %state, null
  br i1 %held, label %done, label %take
take:
  call void @PyEval_RestoreThread(ptr %state)
  store ptr null, ptr %state.at
  br label %done
done:
  ret void
}
