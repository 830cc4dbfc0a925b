; The CPython builtin through which every compiled region is called. It is driven by a table, so it
; is compiled once. It uses only the stable ABI, and checks each argument before any memory is read.
; runtime.py builds the tables.

%Table = type {
  ptr, ; 0 the region
  i64, ; 1 number of arguments
  i64, ; 2 number of results
  i64, ; 3 pointers in the frame
  i64, ; 4 bytes of arena to put on the stack
  i64, ; 5 whether to release the GIL
  ptr, ; 6 what to call if anything is amiss; null to return the flags
  i64, ; 7 whether the results are a tuple
  ptr, ; 8 the rows that must hold
  i64, ; 9 number of rows
  i64  ; 10 number of arguments that the caller passes; the rest are fetched
}
; After the table comes an item for each argument, then for each result.
%Item = type {
  i64, ; 0 kind: 0 an array, 1 a float, 2 an equal value, 3 an array of which only the length is checked,
       ;   4 the same object, 5 an int
  i64, ; 1 its place in the frame
  ptr, ; 2 an argument's exact type; what makes a result, or null for a Python float
  ptr, ; 3 the fixed value; or the arguments that make an array result
  i64, ; 4 bytes
  i64, ; 5 the first two bytes of the buffer format
  i64, ; 6 number of axes
  ptr, ; 7 shape
  ptr  ; 8 the row that fetches an argument which the caller does not pass
}
%Py_buffer = type { ptr, ptr, i64, i64, i32, i32, ptr, ptr, ptr, ptr, ptr }

declare i1 @duals_holds(ptr, i64)
declare ptr @duals_fetch(ptr)
declare i64 @PyLong_AsLongLong(ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyTuple_New(i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyLong_FromLongLong(i64)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyFloat_FromDouble(double)
declare ptr @PyObject_Type(ptr)
declare i32 @PyObject_RichCompareBool(ptr, ptr, i32)
declare i32 @PyObject_GetBuffer(ptr, ptr, i32)
declare void @PyBuffer_Release(ptr)
declare ptr @PyObject_Call(ptr, ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyErr_Occurred()
declare void @PyErr_Clear()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

; Whether `object` fits `item`. If so, `place` points to its data. `view` is left to be released.
define internal i1 @accept(ptr %item, ptr %object, ptr %view, ptr %place) nounwind {
entry:
  %fields = load %Item, ptr %item
  %kind = extractvalue %Item %fields, 0
  %wanted = extractvalue %Item %fields, 2
  %type = call ptr @PyObject_Type(ptr %object)
  call void @Py_DecRef(ptr %type)
  %typed = icmp eq ptr %type, %wanted
  br i1 %typed, label %choose, label %no
choose:
  switch i64 %kind, label %array [ i64 1, label %float
                                   i64 2, label %fixed
                                   i64 4, label %identical
                                   i64 5, label %int ]
int:
  %whole = call i64 @PyLong_AsLongLong(ptr %object)
  store i64 %whole, ptr %view
  store ptr %view, ptr %place
  %raised = call ptr @PyErr_Occurred()
  %converted = icmp eq ptr %raised, null
  %shifted = add i64 %whole, 9007199254740991 ; within 2**53 of zero
  %near = icmp ult i64 %shifted, 18014398509481983
  %usable = and i1 %converted, %near
  br i1 %usable, label %yes, label %clear
identical:
  %original = extractvalue %Item %fields, 3
  %is = icmp eq ptr %object, %original
  ret i1 %is
float:
  %number = call double @PyFloat_AsDouble(ptr %object)
  store double %number, ptr %view
  store ptr %view, ptr %place
  ret i1 true
fixed:
  %value = extractvalue %Item %fields, 3
  %equal = call i32 @PyObject_RichCompareBool(ptr %object, ptr %value, i32 2) ; Py_EQ
  %same = icmp eq i32 %equal, 1
  br i1 %same, label %yes, label %clear
array:
  %full = icmp eq i64 %kind, 0
  %request = select i1 %full, i32 60, i32 0 ; PyBUF_C_CONTIGUOUS | PyBUF_FORMAT, or PyBUF_SIMPLE
  %status = call i32 @PyObject_GetBuffer(ptr %object, ptr %view, i32 %request)
  %given = icmp eq i32 %status, 0
  br i1 %given, label %length, label %clear
length:
  %buffer = load %Py_buffer, ptr %view
  %data = extractvalue %Py_buffer %buffer, 0
  store ptr %data, ptr %place
  %bytes = extractvalue %Py_buffer %buffer, 2
  %wanted.bytes = extractvalue %Item %fields, 4
  %long = icmp eq i64 %bytes, %wanted.bytes
  %further = and i1 %long, %full
  br i1 %further, label %format, label %enough
enough:
  ret i1 %long
format:
  %text = extractvalue %Py_buffer %buffer, 6
  %code = load i16, ptr %text, align 1
  %wanted.word = extractvalue %Item %fields, 5
  %wanted.code = trunc i64 %wanted.word to i16
  %formatted = icmp eq i16 %code, %wanted.code
  %ndim.short = extractvalue %Py_buffer %buffer, 5
  %ndim = sext i32 %ndim.short to i64
  %wanted.ndim = extractvalue %Item %fields, 6
  %ranked = icmp eq i64 %ndim, %wanted.ndim
  %both = and i1 %formatted, %ranked
  %shape = extractvalue %Py_buffer %buffer, 7
  %wanted.shape = extractvalue %Item %fields, 7
  br i1 %both, label %axes, label %no
axes:
  %axis = phi i64 [0, %format], [%next, %compare]
  %more = icmp slt i64 %axis, %ndim
  br i1 %more, label %compare, label %yes
compare:
  %at = getelementptr i64, ptr %shape, i64 %axis
  %wanted.at = getelementptr i64, ptr %wanted.shape, i64 %axis
  %size = load i64, ptr %at
  %wanted.size = load i64, ptr %wanted.at
  %next = add i64 %axis, 1
  %fits = icmp eq i64 %size, %wanted.size
  br i1 %fits, label %axes, label %no
clear:
  call void @PyErr_Clear()
  br label %no
no:
  ret i1 false
yes:
  ret i1 true
}

; Makes room for a result. False, with an exception set, if there is none.
define internal i1 @allocate(ptr %item, ptr %view, ptr %place) nounwind {
entry:
  %fields = load %Item, ptr %item
  %kind = extractvalue %Item %fields, 0
  %scalar = icmp eq i64 %kind, 1
  store ptr %view, ptr %place
  br i1 %scalar, label %yes, label %array
array:
  %maker = extractvalue %Item %fields, 2
  %arguments = extractvalue %Item %fields, 3
  %object = call ptr @PyObject_Call(ptr %maker, ptr %arguments, ptr null)
  %made = icmp ne ptr %object, null
  br i1 %made, label %expose, label %no
expose:
  %status = call i32 @PyObject_GetBuffer(ptr %object, ptr %view, i32 1) ; PyBUF_WRITABLE
  call void @Py_DecRef(ptr %object) ; the view now owns it
  %data = load ptr, ptr %view
  store ptr %data, ptr %place
  %given = icmp eq i32 %status, 0
  ret i1 %given
no:
  ret i1 false
yes:
  ret i1 true
}

; A new reference to a finished result, or null.
define internal ptr @result(ptr %item, ptr %view) nounwind {
entry:
  %cell = alloca ptr
  %kind = load i64, ptr %item
  %scalar = icmp eq i64 %kind, 1
  br i1 %scalar, label %float, label %array
array:
  %owner = getelementptr %Py_buffer, ptr %view, i32 0, i32 1
  %object = load ptr, ptr %owner
  call void @Py_IncRef(ptr %object)
  ret ptr %object
float:
  %number = load double, ptr %view
  %plain = call ptr @PyFloat_FromDouble(double %number)
  %maker.at = getelementptr %Item, ptr %item, i32 0, i32 2
  %maker = load ptr, ptr %maker.at
  %bare = icmp eq ptr %maker, null
  %failed = icmp eq ptr %plain, null
  %as.is = or i1 %bare, %failed
  br i1 %as.is, label %python, label %numpy
python:
  ret ptr %plain
numpy:
  store ptr %plain, ptr %cell
  %boxed = call ptr @PyObject_Vectorcall(ptr %maker, ptr %cell, i64 1, ptr null)
  call void @Py_DecRef(ptr %plain)
  ret ptr %boxed
}

define internal ptr @results(ptr %items, ptr %views, i64 %count) nounwind {
entry:
  %tuple = call ptr @PyTuple_New(i64 %count)
  %made = icmp ne ptr %tuple, null
  br i1 %made, label %fill, label %failed
fill:
  %at = phi i64 [0, %entry], [%next, %keep]
  %item = getelementptr %Item, ptr %items, i64 %at
  %view = getelementptr %Py_buffer, ptr %views, i64 %at
  %object = call ptr @result(ptr %item, ptr %view)
  %got = icmp ne ptr %object, null
  br i1 %got, label %keep, label %failed
keep:
  %status = call i32 @PyTuple_SetItem(ptr %tuple, i64 %at, ptr %object)
  %next = add i64 %at, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %fill, label %done
done:
  ret ptr %tuple
failed:
  call void @Py_DecRef(ptr %tuple)
  ret ptr null
}

; METH_FASTCALL | METH_KEYWORDS. `self` is a tuple that starts with the table's address.
define ptr @duals_entry(ptr %self, ptr %args, i64 %nargs, ptr %keywords) nounwind {
entry:
  %address = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %table = call ptr @PyLong_AsVoidPtr(ptr %address)
  %fields = load %Table, ptr %table
  %region = extractvalue %Table %fields, 0
  %inputs = extractvalue %Table %fields, 1
  %outputs = extractvalue %Table %fields, 2
  %places = extractvalue %Table %fields, 3
  %room = extractvalue %Table %fields, 4
  %long = extractvalue %Table %fields, 5
  %otherwise = extractvalue %Table %fields, 6
  %tupled = extractvalue %Table %fields, 7
  %items = getelementptr %Table, ptr %table, i32 1
  %total = add i64 %inputs, %outputs
  %views = alloca %Py_buffer, i64 %total
  %frame = alloca ptr, i64 %places
  %arena = alloca i8, i64 %room, align 64
  store ptr %arena, ptr %frame
  %direct = icmp ne ptr %otherwise, null
  %passed = extractvalue %Table %fields, 10
  %named = icmp ne ptr %keywords, null
  %miscounted = icmp ne i64 %nargs, %passed
  %odd = or i1 %named, %miscounted
  br i1 %odd, label %release, label %verify
verify:
  %rows = extractvalue %Table %fields, 8
  %count = extractvalue %Table %fields, 9
  %holds = call i1 @duals_holds(ptr %rows, i64 %count)
  br i1 %holds, label %gather, label %release
gather:
  %at = phi i64 [0, %verify], [%next, %input], [%next, %output]
  %more = icmp slt i64 %at, %total
  br i1 %more, label %prepare, label %ready
prepare:
  %next = add i64 %at, 1
  %item = getelementptr %Item, ptr %items, i64 %at
  %view = getelementptr %Py_buffer, ptr %views, i64 %at
  %owner = getelementptr %Py_buffer, ptr %view, i32 0, i32 1
  store ptr null, ptr %owner
  %slot.at = getelementptr %Item, ptr %item, i32 0, i32 1
  %slot = load i64, ptr %slot.at
  %place = getelementptr ptr, ptr %frame, i64 %slot
  %given = icmp slt i64 %at, %inputs
  br i1 %given, label %locate, label %output
locate:
  %is.passed = icmp slt i64 %at, %passed
  br i1 %is.passed, label %take, label %fetch
take:
  %arg.at = getelementptr ptr, ptr %args, i64 %at
  %taken = load ptr, ptr %arg.at
  br label %input
fetch:
  %row.at = getelementptr %Item, ptr %item, i32 0, i32 8
  %row = load ptr, ptr %row.at
  %fetched = call ptr @duals_fetch(ptr %row)
  %missing = icmp eq ptr %fetched, null
  br i1 %missing, label %release, label %input
input:
  %arg = phi ptr [%taken, %take], [%fetched, %fetch]
  %accepted = call i1 @accept(ptr %item, ptr %arg, ptr %view, ptr %place)
  br i1 %accepted, label %gather, label %release
output:
  %allocated = call i1 @allocate(ptr %item, ptr %view, ptr %place)
  br i1 %allocated, label %gather, label %release
ready:
  %unlocked = icmp ne i64 %long, 0
  br i1 %unlocked, label %without.gil, label %with.gil
without.gil:
  %state = call ptr @PyEval_SaveThread()
  %flags.long = call i16 %region(ptr %frame)
  call void @PyEval_RestoreThread(ptr %state)
  br label %ran
with.gil:
  %flags.short = call i16 %region(ptr %frame)
  br label %ran
ran:
  %flags.raw = phi i16 [%flags.long, %without.gil], [%flags.short, %with.gil]
  %flags = zext i16 %flags.raw to i64
  %bit = and i64 %flags, 8 ; a signal handler has raised
  %interrupted = icmp ne i64 %bit, 0
  %outcome = select i1 %interrupted, i64 -1, i64 %flags
  %clean = icmp eq i64 %flags, 0
  %deliver = and i1 %clean, %direct
  br i1 %deliver, label %package, label %release
package:
  %result.items = getelementptr %Item, ptr %items, i64 %inputs
  %result.views = getelementptr %Py_buffer, ptr %views, i64 %inputs
  %several = icmp ne i64 %tupled, 0
  br i1 %several, label %many, label %one
many:
  %tuple = call ptr @results(ptr %result.items, ptr %result.views, i64 %outputs)
  br label %release
one:
  %single = call ptr @result(ptr %result.items, ptr %result.views)
  br label %release
release:
  ; %problem is -1 if %answer is to be returned, 1 for unfit arguments, and otherwise the flags.
  %held = phi i64 [0, %entry], [0, %verify], [%next, %fetch], [%next, %input], [%next, %output], [%total, %ran], [%total, %many], [%total, %one]
  %problem = phi i64 [1, %entry], [1, %verify], [1, %fetch], [1, %input], [-1, %output], [%outcome, %ran], [-1, %many], [-1, %one]
  %answer = phi ptr [null, %entry], [null, %verify], [null, %fetch], [null, %input], [null, %output], [null, %ran], [%tuple, %many], [%single, %one]
  br label %releasing
releasing:
  %left = phi i64 [%held, %release], [%fewer, %drop]
  %some = icmp sgt i64 %left, 0
  br i1 %some, label %drop, label %released
drop:
  %fewer = sub i64 %left, 1
  %dropped = getelementptr %Py_buffer, ptr %views, i64 %fewer
  call void @PyBuffer_Release(ptr %dropped)
  br label %releasing
released:
  %answered = icmp eq i64 %problem, -1
  br i1 %answered, label %return, label %report
return:
  ret ptr %answer
report:
  br i1 %direct, label %defer, label %status
defer:
  %deferred = call ptr @PyObject_Vectorcall(ptr %otherwise, ptr %args, i64 %nargs, ptr %keywords)
  ret ptr %deferred
status:
  %number = call ptr @PyLong_FromLongLong(i64 %problem)
  ret ptr %number
}
