; The thread pool.
;
; A job is a function and a number of tasks. The caller claims tasks like any worker, so a job finishes even if no
; worker ever wakes, and a caller that finds the pool taken simply does all its own. Workers spin for a while after
; a job, and then sleep.
;
; The tasks are in shares of equal length. Each thread starts with the same share of every job, so it finds its part of
; an array in its own cache, and then helps with the others. The caller takes them in order.
;
; A task gives 0, or the number of a failed check with its details in the context. The lowest failing task wins,
; and later ones stop when they next poll. An exception from a signal's handler wins over all.

@wg_thread_count = global i64 1
@started = internal global i64 0       ; workers that exist
@numbered = internal global i64 0      ; those that have taken a number
@taken = internal global i64 0         ; whether a caller has the pool
@generation = internal global i64 0    ; odd while a job is open
@inside = internal global i64 0        ; workers that may be looking at the job
@sleepers = internal global i64 0
@job = internal global ptr null
@monitor = internal global [32 x i64] zeroinitializer

%Job = type {
  ptr,        ; 0: i64 task(ptr context, ptr environment, i64 number)
  ptr,        ; 1: the environment
  i64,        ; 2: the number of tasks at first
  i64,        ; 3: the number of tasks, lowered to that of the first failure, or to -1 by a handler's exception
  [9 x i64],  ; 4: that failure, and its details
  [32 x i64]  ; 5: how many tasks of each share have been claimed
}

declare ptr @wg_new_context()
declare void @wg_free_all(ptr)
declare preserve_mostcc i1 @wg_poll(ptr)
declare i1 @wg_system_start_thread(ptr, ptr, i64)
declare void @wg_system_yield()
declare void @wg_system_reset(ptr)
declare void @wg_system_lock(ptr)
declare void @wg_system_unlock(ptr)
declare void @wg_system_wait(ptr)
declare void @wg_system_wake_all(ptr)
declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

; At start-up, and in the child of a fork, where the workers are gone.
define void @wg_reset_pool(i64 %threads) {
  store i64 %threads, ptr @wg_thread_count
  store i64 0, ptr @started
  store i64 0, ptr @numbered
  store i64 0, ptr @taken
  store i64 0, ptr @generation
  store i64 0, ptr @inside
  store i64 0, ptr @sleepers
  call void @wg_system_reset(ptr @monitor)
  ret void
}

; Run tasks while there are any. The number of each is noted at %running.
define internal void @work(ptr %job, ptr %context, ptr %running, i64 %thread) {
start:
  %task = load ptr, ptr %job
  %environment.at = getelementptr %Job, ptr %job, i64 0, i32 1
  %environment = load ptr, ptr %environment.at
  %count.at = getelementptr %Job, ptr %job, i64 0, i32 2
  %count = load i64, ptr %count.at
  %end.at = getelementptr %Job, ptr %job, i64 0, i32 3
  %threads = load i64, ptr @wg_thread_count
  %shares = call i64 @llvm.umin.i64(i64 %threads, i64 32)
  br label %visit
visit:
  %visited = phi i64 [0, %start], [%following, %advance]
  %turn = add i64 %thread, %visited
  %share = urem i64 %turn, %shares
  %claimed = getelementptr %Job, ptr %job, i64 0, i32 5, i64 %share
  %low = mul i64 %share, %count
  %high = add i64 %low, %count
  %from = udiv i64 %low, %shares
  %until = udiv i64 %high, %shares
  br label %claim
claim:
  %offset = atomicrmw add ptr %claimed, i64 1 monotonic
  %number = add i64 %from, %offset
  %end = load atomic i64, ptr %end.at monotonic, align 8
  %own = icmp slt i64 %number, %until
  %needed = icmp slt i64 %number, %end
  %some = and i1 %own, %needed
  br i1 %some, label %run, label %advance
advance:
  %following = add i64 %visited, 1
  %more = icmp ult i64 %following, %shares
  br i1 %more, label %visit, label %done
run:
  store i64 %number, ptr %running
  %status = call i64 %task(ptr %context, ptr %environment, i64 %number)
  %fine = icmp eq i64 %status, 0
  br i1 %fine, label %claim, label %failed
failed:
  store i64 %status, ptr %context
  call void @wg_system_lock(ptr @monitor)
  %lowest = atomicrmw min ptr %end.at, i64 %number monotonic
  %first = icmp slt i64 %number, %lowest
  br i1 %first, label %record, label %unlock
record:
  %failure = getelementptr %Job, ptr %job, i64 0, i32 4
  call void @llvm.memcpy.p0.p0.i64(ptr %failure, ptr %context, i64 72, i1 false)
  br label %unlock
unlock:
  call void @wg_system_unlock(ptr @monitor)
  br label %done
done:
  ret void
}

; Work on the pool's job, and let polls see whether each task is still needed.
define internal void @take_part(ptr %job, ptr %context, i64 %thread) {
  %end.at = getelementptr %Job, ptr %job, i64 0, i32 3
  %end.place = getelementptr %Context, ptr %context, i64 0, i32 9
  store ptr %end.at, ptr %end.place
  %running = getelementptr %Context, ptr %context, i64 0, i32 10
  call void @work(ptr %job, ptr %context, ptr %running, i64 %thread)
  store i64 -1, ptr %running  ; what is left is to wait, which only a handler's exception makes needless
  ret void
}

define internal ptr @worker(ptr %context) {
start:
  %earlier = atomicrmw add ptr @numbered, i64 1 monotonic
  %thread = add i64 %earlier, 1
  br label %wait
wait:
  %seen = phi i64 [0, %start], [%now, %leave], [%now, %look], [%seen, %pause], [%seen, %woken]
  %spins = phi i64 [0, %start], [0, %leave], [0, %look], [%spun, %pause], [0, %woken]
  %now = load atomic i64, ptr @generation seq_cst, align 8
  %news = icmp ne i64 %now, %seen
  br i1 %news, label %look, label %idle
idle:
  %tired = icmp uge i64 %spins, 400
  br i1 %tired, label %sleep, label %pause
pause:
  call void @wg_system_yield()
  %spun = add i64 %spins, 1
  br label %wait
sleep:
  call void @wg_system_lock(ptr @monitor)
  atomicrmw add ptr @sleepers, i64 1 seq_cst
  %latest = load atomic i64, ptr @generation seq_cst, align 8
  %quiet = icmp eq i64 %latest, %seen
  br i1 %quiet, label %block, label %woken
block:
  call void @wg_system_wait(ptr @monitor)
  br label %woken
woken:
  atomicrmw sub ptr @sleepers, i64 1 seq_cst
  call void @wg_system_unlock(ptr @monitor)
  br label %wait
look:
  %open = trunc i64 %now to i1
  br i1 %open, label %enter, label %wait
enter:  ; announce first and look again, since the job lives on its caller's stack
  atomicrmw add ptr @inside, i64 1 seq_cst
  %still = load atomic i64, ptr @generation seq_cst, align 8
  %same = icmp eq i64 %still, %now
  br i1 %same, label %help, label %leave
help:
  %job = load ptr, ptr @job
  call void @take_part(ptr %job, ptr %context, i64 %thread)
  call void @wg_free_all(ptr %context)
  br label %leave
leave:
  atomicrmw sub ptr @inside, i64 1 seq_cst
  br label %wait
}

define internal void @start_workers() {
start:
  %wanted = load i64, ptr @wg_thread_count
  br label %look
look:
  %count = load i64, ptr @started
  %following = add i64 %count, 1
  %more = icmp slt i64 %following, %wanted
  br i1 %more, label %create, label %done
create:  ; if the system refuses a thread, the others do its share
  store i64 %following, ptr @started
  %context = call ptr @wg_new_context()
  %refused = icmp eq ptr %context, null
  br i1 %refused, label %look, label %launch
launch:
  %state = getelementptr %Context, ptr %context, i64 0, i32 2
  store ptr %context, ptr %state
  call i1 @wg_system_start_thread(ptr @worker, ptr %context, i64 8388608)
  br label %look
done:
  ret void
}

define i64 @wg_run_tasks(ptr %context, ptr %task, ptr %environment, i64 %count) {
  %job = alloca %Job, align 64
  %unread = alloca i64
  store ptr %task, ptr %job
  %environment.at = getelementptr %Job, ptr %job, i64 0, i32 1
  store ptr %environment, ptr %environment.at
  %count.at = getelementptr %Job, ptr %job, i64 0, i32 2
  store i64 %count, ptr %count.at
  %claimed = getelementptr %Job, ptr %job, i64 0, i32 5
  call void @llvm.memset.p0.i64(ptr %claimed, i8 0, i64 256, i1 false)
  %end = getelementptr %Job, ptr %job, i64 0, i32 3
  store i64 %count, ptr %end
  %failure = getelementptr %Job, ptr %job, i64 0, i32 4
  store i64 0, ptr %failure
  %several = icmp sgt i64 %count, 1
  br i1 %several, label %ask, label %alone
ask:
  %was = atomicrmw xchg ptr @taken, i64 1 acquire
  %free = icmp eq i64 %was, 0
  br i1 %free, label %open, label %alone
alone:
  call void @work(ptr %job, ptr %context, ptr %unread, i64 0)
  br label %report
open:
  call void @start_workers()
  store ptr %job, ptr @job
  atomicrmw add ptr @generation, i64 1 seq_cst
  %asleep = load atomic i64, ptr @sleepers seq_cst, align 8
  %awake = icmp eq i64 %asleep, 0
  br i1 %awake, label %share, label %wake
wake:
  call void @wg_system_lock(ptr @monitor)
  call void @wg_system_wake_all(ptr @monitor)
  call void @wg_system_unlock(ptr @monitor)
  br label %share
share:
  call void @take_part(ptr %job, ptr %context, i64 0)
  atomicrmw add ptr @generation, i64 1 seq_cst
  br label %drain
drain:
  %busy = load atomic i64, ptr @inside seq_cst, align 8
  %empty = icmp eq i64 %busy, 0
  br i1 %empty, label %close, label %pause
pause:
  call void @wg_system_yield()
  %quiet.at = getelementptr %Context, ptr %context, i64 0, i32 7
  %quiet = load atomic i8, ptr %quiet.at monotonic, align 1
  %due = icmp eq i8 %quiet, 0
  br i1 %due, label %poll, label %drain
poll:
  call preserve_mostcc i1 @wg_poll(ptr %context)
  br label %drain
close:
  store atomic i64 0, ptr @taken release, align 8
  %end.place = getelementptr %Context, ptr %context, i64 0, i32 9
  store ptr null, ptr %end.place
  %reached = load i64, ptr %end
  %raised = icmp slt i64 %reached, 0
  br i1 %raised, label %interrupted, label %report
interrupted:
  ret i64 -1  ; Python has the exception
report:
  %status = load i64, ptr %failure
  %fine = icmp eq i64 %status, 0
  br i1 %fine, label %done, label %failed
failed:
  call void @llvm.memcpy.p0.p0.i64(ptr %context, ptr %failure, i64 72, i1 false)
  br label %done
done:
  ret i64 %status
}
