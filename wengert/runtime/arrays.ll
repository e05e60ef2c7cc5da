; NumPy arrays in and out. Called with the GIL held. Each `$$name` is an offset that `cpython.layout` has found.

declare ptr @PyArray_FromAny(ptr, ptr, i32, i32, i32, ptr)
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare i32 @PyArray_SetBaseObject(ptr, ptr)
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare void @wg_detach(ptr)
declare void @wg_return_buffer(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

; Whether an array has the kind and size of %dtype, and this shape. A length of -1 matches any.
define i1 @wg_array_matches(ptr %array, ptr %dtype, i32 %rank, ptr %shape) {
start:
  %own.at = getelementptr i8, ptr %array, i64 $array_dtype
  %own = load ptr, ptr %own.at
  %kind.at = getelementptr i8, ptr %own, i64 $dtype_kind
  %kind = load i8, ptr %kind.at
  %wanted.kind.at = getelementptr i8, ptr %dtype, i64 $dtype_kind
  %wanted.kind = load i8, ptr %wanted.kind.at
  %size.at = getelementptr i8, ptr %own, i64 $dtype_size
  %size = load i64, ptr %size.at
  %wanted.size.at = getelementptr i8, ptr %dtype, i64 $dtype_size
  %wanted.size = load i64, ptr %wanted.size.at
  %ndim.at = getelementptr i8, ptr %array, i64 $array_rank
  %ndim = load i32, ptr %ndim.at
  %lengths.at = getelementptr i8, ptr %array, i64 $array_shape
  %lengths = load ptr, ptr %lengths.at
  %same.kind = icmp eq i8 %kind, %wanted.kind
  %same.size = icmp eq i64 %size, %wanted.size
  %same.rank = icmp eq i32 %ndim, %rank
  %same.dtype = and i1 %same.kind, %same.size
  %same = and i1 %same.dtype, %same.rank
  br i1 %same, label %look, label %no
look:
  %axis = phi i32 [0, %start], [%following, %compare]
  %more = icmp slt i32 %axis, %rank
  br i1 %more, label %compare, label %yes
compare:
  %length.at = getelementptr i64, ptr %lengths, i32 %axis
  %length = load i64, ptr %length.at
  %wanted.at = getelementptr i64, ptr %shape, i32 %axis
  %wanted = load i64, ptr %wanted.at
  %equal = icmp eq i64 %length, %wanted
  %any = icmp slt i64 %wanted, 0
  %fits = or i1 %equal, %any
  %following = add i32 %axis, 1
  br i1 %fits, label %look, label %no
yes:
  ret i1 true
no:
  ret i1 false
}

; The array whose reference %held keeps, if it is row-major, aligned and in our byte order. Otherwise a copy that is,
; which takes its place there.
define ptr @wg_array_normalized(ptr %held, ptr %dtype) {
  %array = load ptr, ptr %held
  %flags.at = getelementptr i8, ptr %array, i64 $array_flags
  %flags = load i32, ptr %flags.at
  %relevant = and i32 %flags, 257  ; C_CONTIGUOUS | ALIGNED
  %tidy = icmp eq i32 %relevant, 257
  %own.at = getelementptr i8, ptr %array, i64 $array_dtype
  %own = load ptr, ptr %own.at
  %kind.at = getelementptr i8, ptr %own, i64 $dtype_kind
  %order.at = getelementptr i8, ptr %kind.at, i64 2
  %order = load i8, ptr %order.at
  %native = icmp ne i8 %order, 62  ; '>'
  %usable = and i1 %tidy, %native
  br i1 %usable, label %share, label %copy
share:
  ret ptr %array
copy:
  call void @Py_IncRef(ptr %dtype)
  %copied = call ptr @PyArray_FromAny(ptr %array, ptr %dtype, i32 0, i32 0, i32 257, ptr null)
  store ptr %copied, ptr %held
  call void @Py_DecRef(ptr %array)
  ret ptr %copied
}

; The array for a result. A small one is copied. A large one keeps its buffer, and returns it when it is dropped.
define ptr @wg_array_result(ptr %type, ptr %dtype, i32 %rank, ptr %shape, ptr %buffer, i64 %bytes) {
  %large = icmp ugt i64 %bytes, 32768
  %data = select i1 %large, ptr %buffer, ptr null
  %flags = select i1 %large, i32 1281, i32 0  ; C_CONTIGUOUS | ALIGNED | WRITEABLE
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(ptr %type, ptr %dtype, i32 %rank, ptr %shape, ptr null, ptr %data, i32 %flags, ptr null)
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %done, label %made
made:
  br i1 %large, label %adopt, label %copy
copy:
  %own.at = getelementptr i8, ptr %array, i64 $array_data
  %own = load ptr, ptr %own.at
  call void @llvm.memcpy.p0.p0.i64(ptr %own, ptr %buffer, i64 %bytes, i1 false)
  br label %done
adopt:
  %capsule = call ptr @PyCapsule_New(ptr %buffer, ptr null, ptr @wg_return_buffer)
  %refused = icmp eq ptr %capsule, null
  br i1 %refused, label %drop, label %attach
attach:
  call void @wg_detach(ptr %buffer)
  call i32 @PyArray_SetBaseObject(ptr %array, ptr %capsule)
  br label %done
drop:
  call void @Py_DecRef(ptr %array)
  ret ptr null
done:
  ret ptr %array
}
