; Runs the chunks of one loop nest on several threads.
;
; Helpers start on demand, wait briefly for more work, and exit. So an idle process has no threads
; of ours, and a fork has nothing to inherit but these counters. The caller works too, and takes
; every chunk that no helper has, so it never waits for a thread to start.

%Pool = type {
  i64, ; 0 whether a job is running
  i64, ; 1 chunks not yet claimed
  i64, ; 2 chunks finished
  i64, ; 3 helpers alive
  ptr, ; 4 the job's function
  ptr, ; 5 its frame
  i64, ; 6 the lowest chunk that a helper has
  i64  ; 7 how many more helpers may join it
}
@duals_pool = global %Pool zeroinitializer, align 64

declare i64 @PyThread_start_new_thread(ptr, ptr)

; Takes one from a counter unless it is zero. Returns what the counter was.
define internal i64 @take(ptr %counter) nounwind {
entry:
  br label %look
look:
  %left = load atomic i64, ptr %counter acquire, align 8
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %try, label %done
try:
  %fewer = sub i64 %left, 1
  %swap = cmpxchg ptr %counter, i64 %left, i64 %fewer acq_rel monotonic
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %done, label %look
done:
  ret i64 %left
}

; Runs chunks until none is left. A claimed chunk keeps the job's fields valid.
; The caller goes up from the first and helpers down from the last, so that from one nest to the
; next each part of an array tends to stay in one processor's cache.
define internal void @work(i1 %helps) nounwind {
entry:
  br label %claim
claim:
  %own = phi i64 [0, %entry], [%next, %run]
  %left = call i64 @take(ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 1))
  %got = icmp sgt i64 %left, 0
  br i1 %got, label %run, label %done
run:
  %function = load ptr, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 4)
  %frame = load ptr, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 5)
  %step = zext i1 %helps to i64
  %lowest = atomicrmw sub ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 6), i64 %step monotonic
  %lower = sub i64 %lowest, 1
  %chunk = select i1 %helps, i64 %lower, i64 %own
  %next = add i64 %own, 1
  call void %function(ptr %frame, i64 %chunk)
  %before = atomicrmw add ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 2), i64 1 release
  br label %claim
done:
  ret void
}

define internal void @helper(ptr %unused) nounwind {
entry:
  br label %look
look:
  %idle = phi i64 [0, %entry], [0, %join], [%longer, %wait]
  %seats = call i64 @take(ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 7))
  %seated = icmp sgt i64 %seats, 0
  br i1 %seated, label %join, label %wait
join:
  call void @work(i1 true)
  br label %look
wait:
  %longer = add i64 %idle, 1
  %patient = icmp slt i64 %longer, 60000 ; looks: about 50 microseconds, what a new thread would cost
  br i1 %patient, label %look, label %leave
leave:
  %before = atomicrmw sub ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 3), i64 1 acq_rel
  ret void
}

define void @duals_parallel(ptr %function, ptr %frame, i64 %chunks, i64 %threads) nounwind {
entry:
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %lock, label %alone
lock:
  %swap = cmpxchg ptr @duals_pool, i64 0, i64 1 acquire monotonic
  %free = extractvalue { i64, i1 } %swap, 1
  br i1 %free, label %post, label %alone
alone:
  %chunk = phi i64 [0, %entry], [0, %lock], [%next, %alone]
  call void %function(ptr %frame, i64 %chunk)
  %next = add i64 %chunk, 1
  %more = icmp slt i64 %next, %chunks
  br i1 %more, label %alone, label %done
post:
  %wanted = sub i64 %threads, 1
  store ptr %function, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 4)
  store ptr %frame, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 5)
  store i64 %chunks, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 6)
  store atomic i64 0, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 2) monotonic, align 8
  store atomic i64 %chunks, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 1) release, align 8
  store atomic i64 %wanted, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 7) release, align 8
  br label %count
count:
  %tries = phi i64 [0, %post], [%tried, %start], [%tried, %failed]
  %alive = load atomic i64, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 3) acquire, align 8
  %short = icmp slt i64 %alive, %wanted
  %early = icmp slt i64 %tries, %wanted
  %again = and i1 %short, %early
  br i1 %again, label %start, label %share
start:
  %tried = add i64 %tries, 1
  %had = atomicrmw add ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 3), i64 1 acq_rel
  %thread = call i64 @PyThread_start_new_thread(ptr @helper, ptr null)
  %low = trunc i64 %thread to i32
  %refused = icmp eq i32 %low, -1
  br i1 %refused, label %failed, label %count
failed:
  %has = atomicrmw sub ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 3), i64 1 acq_rel
  br label %count
share:
  call void @work(i1 false)
  store atomic i64 0, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 7) monotonic, align 8
  br label %finish
finish:
  %finished = load atomic i64, ptr getelementptr (%Pool, ptr @duals_pool, i32 0, i32 2) acquire, align 8
  %all = icmp eq i64 %finished, %chunks
  br i1 %all, label %unlock, label %finish
unlock:
  store atomic i64 0, ptr @duals_pool release, align 8
  br label %done
done:
  ret void
}
