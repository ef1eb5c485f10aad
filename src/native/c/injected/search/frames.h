// Spells the stack of a growing site, in the fork.

enum { MAX_FILE_LENGTH = 300 };

// Null if a code object has no such member in this Python.
static PyObject *member_of_code(uintptr_t code, const char *name) {
  for (const struct python_member *member = fields_of(&PyCode_Type)->members; member && member->name; member++)
    if (strcmp(member->name, name) == 0) return (PyObject *)word_at(code, member->offset);
  return NULL;
}

static void describe_frame(uintptr_t address) {
  const struct stack_frame *frame = (const struct stack_frame *)address;
  // The interpreter's own entry frames have no code, or no line. A code object that was freed has no references.
  if (!frame->code || type_of((PyObject *)frame->code) != &PyCode_Type || !word_at(frame->code, 0)) return;
  PyObject *qualified = member_of_code(frame->code, "co_qualname");
  struct text file = {0}, function = {0};
  append_string(&file, member_of_code(frame->code, "co_filename"), MAX_FILE_LENGTH);
  append_string(&function, qualified ? qualified : member_of_code(frame->code, "co_name"), MAX_NAME_LENGTH);
  int line = frame->offset < INT32_MAX ? PyCode_Addr2Line((PyObject *)frame->code, (int)frame->offset) : 0;
  if (line > 0 && strcmp(file.letters, "<shim>") != 0)
    emit("{\"file\":\"%s\",\"line\":%d,\"function\":\"%s\"},", file.letters, line, function.letters);
}

static void emit_frames(const struct stack *stack) {
  emit("[");
  for (int depth = 0; depth < stack->depth; depth++) guarded(describe_frame, (uintptr_t)&stack->frames[depth]);
  emit_end("]");
}
