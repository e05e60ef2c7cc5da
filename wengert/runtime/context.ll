; What each of the other files starts with. Every call, and every worker thread, has a context to itself.

%Context = type {
  i64,         ; 0: the failed check, or 0
  [8 x i64],   ; 1: that check's details
  ptr,         ; 2: the Python thread state while the GIL is released, and in a worker, anything but null
  ptr,         ; 3: the entry's tuple of Python objects
  ptr,         ; 4: the blocks in use
  i64,         ; 5: the bytes on the free lists
  ptr,         ; 6: the next idle context
  i8,          ; 7: 1 until the next poll is due
  ptr,         ; 8: the next context that the ticker knows of, or null before the first poll
  ptr,         ; 9: in the pool's job, where its number of tasks is kept, and otherwise null
  i64,         ; 10: which of those tasks is running here
  [64 x ptr],  ; 11: the free lists
  i1,          ; 12: whether memory has run out in this call
  i64          ; 13: how many host calls with effects this call has reached
}
