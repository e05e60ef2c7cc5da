; How a long call answers Ctrl-C.
;
; A loop that may be long looks now and then at a byte of its context. Ten times a second a thread, the ticker, clears
; that byte, and the loop then calls `wg_poll`. On the main thread that lets Python run the handlers of any signals that
; have come. No handler of ours is installed, so Python's keep their meaning. The ticker ends when nothing has polled.

@main_thread = internal global $long 0
@ticks_left = internal global i64 0      ; 0 if there is no ticker
@known = internal global ptr @known      ; every context that has polled; the list ends in its own address

declare i1 @wg_system_start_thread(ptr, ptr, i64)
declare void @wg_system_sleep(i32)
declare $long @PyThread_get_thread_ident()
declare i32 @PyErr_CheckSignals()
declare void @wg_take_gil(ptr)
declare void @wg_release_gil(ptr)

; At start-up, and in the child of a fork, where the ticker is gone.
define void @wg_poll_reset($long %main) {
  store $long %main, ptr @main_thread
  store i64 0, ptr @ticks_left
  call void @tick()
  ret void
}

define internal void @tick() {
start:
  %first = load atomic ptr, ptr @known seq_cst, align 8
  br label %look
look:
  %context = phi ptr [%first, %start], [%next, %clear]
  %ended = icmp eq ptr %context, @known
  br i1 %ended, label %done, label %clear
clear:
  %quiet = getelementptr %Context, ptr %context, i64 0, i32 7
  store atomic i8 0, ptr %quiet seq_cst, align 1
  %next.at = getelementptr %Context, ptr %context, i64 0, i32 8
  %next = load ptr, ptr %next.at
  br label %look
done:
  ret void
}

define internal ptr @ticker(ptr %nothing) {
  br label %wait
wait:
  call void @wg_system_sleep(i32 100)
  %left = atomicrmw sub ptr @ticks_left, i64 1 seq_cst
  call void @tick()
  %last = icmp eq i64 %left, 1
  br i1 %last, label %done, label %wait
done:
  ret ptr null
}

; Be quiet until the next tick, and see that there is one. If the system refuses a thread, the call goes on unpolled.
define internal void @await_tick(ptr %context) {
  %next = getelementptr %Context, ptr %context, i64 0, i32 8
  %link = load ptr, ptr %next
  %new = icmp eq ptr %link, null
  br i1 %new, label %enlist, label %ask
enlist:
  %first = load atomic ptr, ptr @known monotonic, align 8
  store ptr %first, ptr %next
  %outcome = cmpxchg ptr @known, ptr %first, ptr %context seq_cst monotonic
  %listed = extractvalue { ptr, i1 } %outcome, 1
  br i1 %listed, label %ask, label %enlist
ask:
  %quiet = getelementptr %Context, ptr %context, i64 0, i32 7
  store atomic i8 1, ptr %quiet seq_cst, align 1
  %left = atomicrmw xchg ptr @ticks_left, i64 2 seq_cst
  %absent = icmp eq i64 %left, 0
  br i1 %absent, label %create, label %done
create:
  %made = call i1 @wg_system_start_thread(ptr @ticker, ptr null, i64 1048576)
  br i1 %made, label %done, label %refused
refused:
  store atomic i64 0, ptr @ticks_left seq_cst, align 8
  br label %done
done:
  ret void
}

; Whether to go on: not if a handler raises, nor in a task that comes after one that has failed.
; It saves the integer registers itself, so that loops need not. With `preserve_allcc`, a `vzeroupper` would spoil vectors.
define preserve_mostcc i1 @wg_poll(ptr %context) {
  call void @await_tick(ptr %context)
  %end.place = getelementptr %Context, ptr %context, i64 0, i32 9
  %end.at = load ptr, ptr %end.place
  %shares = icmp ne ptr %end.at, null
  br i1 %shares, label %task, label %thread
task:
  %end = load atomic i64, ptr %end.at monotonic, align 8
  %number.at = getelementptr %Context, ptr %context, i64 0, i32 10
  %number = load i64, ptr %number.at
  %needed = icmp slt i64 %number, %end
  br i1 %needed, label %thread, label %stop
thread:
  %self = call $long @PyThread_get_thread_ident()
  %main = load $long, ptr @main_thread
  %handles = icmp eq $long %self, %main
  br i1 %handles, label %signals, label %continue
signals:
  call void @wg_take_gil(ptr %context)
  %status = call i32 @PyErr_CheckSignals()
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %continue, label %raised
continue:  ; a call that was taken for a short one still has the GIL, which the main thread may be waiting for
  call void @wg_release_gil(ptr %context)
  ret i1 true
raised:
  br i1 %shares, label %cancel, label %stop
cancel:
  store atomic i64 -1, ptr %end.at monotonic, align 8
  br label %stop
stop:
  ret i1 false
}
