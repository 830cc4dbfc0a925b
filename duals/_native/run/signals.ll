; Lets Python run its signal handlers in the midst of a long loop, with or without the GIL.

declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()

; Whether one has raised, as that of Ctrl-C does. The exception stays set, for entry.ll to pass on.
define i1 @duals_is_interrupted() nounwind {
entry:
  %state = call i32 @PyGILState_Ensure()
  %status = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %state)
  %raised = icmp ne i32 %status, 0
  ret i1 %raised
}
