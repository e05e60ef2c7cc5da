; The functions of `posix.ll`, on Windows. A monitor is a slim lock and then a condition variable, of one word each.

declare ptr @_beginthreadex(ptr, i32, ptr, ptr, i32, ptr)
declare i32 @CloseHandle(ptr)
declare i32 @SwitchToThread()
declare void @Sleep(i32)
declare void @InitializeSRWLock(ptr)
declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare void @InitializeConditionVariable(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeAllConditionVariable(ptr)

define i1 @wg_system_start_thread(ptr %function, ptr %argument, i64 %stack) {
  %reserved = trunc i64 %stack to i32
  ; 65536 is STACK_SIZE_PARAM_IS_A_RESERVATION
  %thread = call ptr @_beginthreadex(ptr null, i32 %reserved, ptr %function, ptr %argument, i32 65536, ptr null)
  %made = icmp ne ptr %thread, null
  br i1 %made, label %detach, label %done
detach:
  call i32 @CloseHandle(ptr %thread)
  br label %done
done:
  ret i1 %made
}

define void @wg_system_yield() {
  call i32 @SwitchToThread()
  ret void
}

define void @wg_system_sleep(i32 %milliseconds) {
  call void @Sleep(i32 %milliseconds)
  ret void
}

define void @wg_system_reset(ptr %monitor) {
  %condition = getelementptr i8, ptr %monitor, i64 8
  call void @InitializeSRWLock(ptr %monitor)
  call void @InitializeConditionVariable(ptr %condition)
  ret void
}

define void @wg_system_lock(ptr %monitor) {
  call void @AcquireSRWLockExclusive(ptr %monitor)
  ret void
}

define void @wg_system_unlock(ptr %monitor) {
  call void @ReleaseSRWLockExclusive(ptr %monitor)
  ret void
}

define void @wg_system_wait(ptr %monitor) {
  %condition = getelementptr i8, ptr %monitor, i64 8
  call i32 @SleepConditionVariableSRW(ptr %condition, ptr %monitor, i32 -1, i32 0)  ; with no time limit
  ret void
}

define void @wg_system_wake_all(ptr %monitor) {
  %condition = getelementptr i8, ptr %monitor, i64 8
  call void @WakeAllConditionVariable(ptr %condition)
  ret void
}

; Large pages take a privilege here, and must be asked for when the memory is allocated.
define void @wg_system_advise_large(ptr %block, i64 %bytes) {
  ret void
}
