; What the other libraries need of the system, on Linux and macOS.
;
; A monitor is a lock and a condition, in 256 bytes. Each pthread object gets 128, and none needs more than 64.

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(i64)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @madvise(ptr, i64, i32)

; Whether a thread now runs %function(%argument). Nothing waits for its end.
define i1 @wg_system_start_thread(ptr %function, ptr %argument, i64 %stack) {
  %thread.at = alloca i64
  %attributes = alloca [16 x i64]
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 %stack)
  %error = call i32 @pthread_create(ptr %thread.at, ptr %attributes, ptr %function, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %made = icmp eq i32 %error, 0
  br i1 %made, label %detach, label %done
detach:
  %thread = load i64, ptr %thread.at
  call i32 @pthread_detach(i64 %thread)
  br label %done
done:
  ret i1 %made
}

define void @wg_system_yield() {
  call i32 @sched_yield()
  ret void
}

define void @wg_system_sleep(i32 %milliseconds) {
  %microseconds = mul i32 %milliseconds, 1000
  call i32 @usleep(i32 %microseconds)
  ret void
}

define void @wg_system_reset(ptr %monitor) {
  %condition = getelementptr i8, ptr %monitor, i64 128
  call i32 @pthread_mutex_init(ptr %monitor, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}

define void @wg_system_lock(ptr %monitor) {
  call i32 @pthread_mutex_lock(ptr %monitor)
  ret void
}

define void @wg_system_unlock(ptr %monitor) {
  call i32 @pthread_mutex_unlock(ptr %monitor)
  ret void
}

; With the lock held. It may return for no reason.
define void @wg_system_wait(ptr %monitor) {
  %condition = getelementptr i8, ptr %monitor, i64 128
  call i32 @pthread_cond_wait(ptr %condition, ptr %monitor)
  ret void
}

define void @wg_system_wake_all(ptr %monitor) {
  %condition = getelementptr i8, ptr %monitor, i64 128
  call i32 @pthread_cond_broadcast(ptr %condition)
  ret void
}

; Ask for huge pages, as NumPy does. Only Linux has such advice, and elsewhere this asks for the default.
define void @wg_system_advise_large(ptr %block, i64 %bytes) {
  %address = ptrtoint ptr %block to i64
  %negated = sub i64 0, %address
  %gap = urem i64 %negated, $page
  %start = getelementptr i8, ptr %block, i64 %gap
  %span = sub i64 %bytes, $page
  call i32 @madvise(ptr %start, i64 %span, i32 $huge_pages)
  ret void
}
