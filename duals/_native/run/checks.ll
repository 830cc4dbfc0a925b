; Checks that Python objects are as they were when a function was traced, at a few nanoseconds each.
; state/facts.py writes the rows, and keeps alive whatever they point to.

%Row = type {
  i64, ; 0 kind: 0 the function lends its result, 1 it gives a new reference, 2 memory, 3 keys, 4 context,
       ;   5 strided words
  ptr, ; 1 the function; a stride
  ptr, ; 2 its first argument; some memory; a dict; a context variable
  ptr, ; 3 its second argument; a copy of that memory; the keys; what to ask about another value
  i64  ; 4 its result; the count of bytes, keys or words; where the last harmless value is
}

declare i32 @memcmp(ptr, ptr, i64)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyBool_FromLong(i64)
declare i32 @PyDict_Next(ptr, ptr, ptr, ptr)
declare i64 @PyDict_Size(ptr)
declare i32 @PyContextVar_Get(ptr, ptr, ptr)
declare ptr @PyObject_CallNoArgs(ptr)
declare i32 @PyObject_IsTrue(ptr)
declare void @Py_DecRef(ptr)
declare void @PyErr_Clear()

; What a row's function gives, without a reference of our own, or null.
define ptr @duals_fetch(ptr %row) nounwind {
entry:
  %fields = load %Row, ptr %row
  %kind = extractvalue %Row %fields, 0
  %function = extractvalue %Row %fields, 1
  %first = extractvalue %Row %fields, 2
  %second = extractvalue %Row %fields, 3
  %got = call ptr %function(ptr %first, ptr %second)
  %none = icmp eq ptr %got, null
  br i1 %none, label %clear, label %found
clear:
  call void @PyErr_Clear()
  ret ptr null
found:
  %given = icmp eq i64 %kind, 1
  br i1 %given, label %drop, label %done
drop:
  call void @Py_DecRef(ptr %got) ; its holder still has one
  br label %done
done:
  ret ptr %got
}

define internal i1 @same_keys(ptr %dict, ptr %keys, i64 %count) nounwind {
entry:
  %position = alloca i64
  %key = alloca ptr
  store i64 0, ptr %position
  %size = call i64 @PyDict_Size(ptr %dict)
  %alike = icmp eq i64 %size, %count
  br i1 %alike, label %step, label %no
step:
  %at = phi i64 [0, %entry], [%next, %compare]
  %status = call i32 @PyDict_Next(ptr %dict, ptr %position, ptr %key, ptr null)
  %ended = icmp eq i32 %status, 0
  br i1 %ended, label %yes, label %compare
compare:
  %wanted.at = getelementptr ptr, ptr %keys, i64 %at
  %wanted = load ptr, ptr %wanted.at
  %found = load ptr, ptr %key
  %next = add i64 %at, 1
  %same = icmp eq ptr %found, %wanted
  br i1 %same, label %step, label %no
no:
  ret i1 false
yes:
  ret i1 true
}

define internal i1 @same_words(ptr %words, i64 %stride, ptr %copy, i64 %count) nounwind {
entry:
  br label %step
step:
  %at = phi i64 [0, %entry], [%next, %step]
  %before = phi i64 [0, %entry], [%differences, %step]
  %offset = mul i64 %at, %stride
  %found.at = getelementptr i8, ptr %words, i64 %offset
  %found = load i64, ptr %found.at, align 1
  %wanted.at = getelementptr i64, ptr %copy, i64 %at
  %wanted = load i64, ptr %wanted.at, align 1
  %difference = xor i64 %found, %wanted
  %differences = or i64 %before, %difference
  %next = add i64 %at, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %step, label %done
done:
  %same = icmp eq i64 %differences, 0
  ret i1 %same
}

; Whether `variable` has the value at `last`, or else whether `judge` calls it harmless.
define internal i1 @harmless(ptr %variable, ptr %judge, ptr %last) nounwind {
entry:
  %cell = alloca ptr
  %status = call i32 @PyContextVar_Get(ptr %variable, ptr null, ptr %cell)
  %value = load ptr, ptr %cell
  call void @Py_DecRef(ptr %value)
  %known = load ptr, ptr %last
  %same = icmp eq ptr %value, %known
  br i1 %same, label %yes, label %ask
ask:
  %answer = call ptr @PyObject_CallNoArgs(ptr %judge)
  %failed = icmp eq ptr %answer, null
  br i1 %failed, label %no, label %read
read:
  %truth = call i32 @PyObject_IsTrue(ptr %answer)
  call void @Py_DecRef(ptr %answer)
  %true = icmp eq i32 %truth, 1
  ret i1 %true
no:
  call void @PyErr_Clear()
  ret i1 false
yes:
  ret i1 true
}

; The rows are checked in order, so one may vouch for the memory that the next reads.
define i1 @duals_holds(ptr %rows, i64 %count) nounwind {
entry:
  br label %step
step:
  %at = phi i64 [0, %entry], [%next, %judge]
  %more = icmp slt i64 %at, %count
  br i1 %more, label %choose, label %yes
choose:
  %next = add i64 %at, 1
  %row = getelementptr %Row, ptr %rows, i64 %at
  %fields = load %Row, ptr %row
  %kind = extractvalue %Row %fields, 0
  %first = extractvalue %Row %fields, 2
  %second = extractvalue %Row %fields, 3
  %expected = extractvalue %Row %fields, 4
  %pointer = inttoptr i64 %expected to ptr
  %is.call = icmp ult i64 %kind, 2
  br i1 %is.call, label %call, label %other
call:
  %got = call ptr @duals_fetch(ptr %row)
  %same = icmp eq ptr %got, %pointer
  br label %judge
other:
  switch i64 %kind, label %memory [ i64 3, label %keys
                                    i64 4, label %context
                                    i64 5, label %strided ]
strided:
  %word = extractvalue %Row %fields, 1
  %stride = ptrtoint ptr %word to i64
  %unchanged = call i1 @same_words(ptr %first, i64 %stride, ptr %second, i64 %expected)
  br label %judge
memory:
  %order = call i32 @memcmp(ptr %first, ptr %second, i64 %expected)
  %equal = icmp eq i32 %order, 0
  br label %judge
keys:
  %alike = call i1 @same_keys(ptr %first, ptr %second, i64 %expected)
  br label %judge
context:
  %harmless = call i1 @harmless(ptr %first, ptr %second, ptr %pointer)
  br label %judge
judge:
  %holds = phi i1 [%same, %call], [%equal, %memory], [%alike, %keys], [%harmless, %context], [%unchanged, %strided]
  br i1 %holds, label %step, label %no
no:
  ret i1 false
yes:
  ret i1 true
}

; METH_NOARGS. `self` is a tuple that starts with the address of the rows, and their number.
define ptr @duals_checker(ptr %self, ptr %unused) nounwind {
entry:
  %address = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %rows = call ptr @PyLong_AsVoidPtr(ptr %address)
  %number = call ptr @PyTuple_GetItem(ptr %self, i64 1)
  %word = call ptr @PyLong_AsVoidPtr(ptr %number)
  %count = ptrtoint ptr %word to i64
  %holds = call i1 @duals_holds(ptr %rows, i64 %count)
  %wide = zext i1 %holds to i64
  %answer = call ptr @PyBool_FromLong(i64 %wide)
  ret ptr %answer
}
