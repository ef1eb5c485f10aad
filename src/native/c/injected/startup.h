// Starts the agent inside any Python 3.8 or later, and tells it what the program does.
//
// An audit hook does that. Unlike `sitecustomize` it needs no PYTHONPATH, leaves the program's own
// alone, and works under `python -I`.

// Python keeps up to 4,096 method names alive, and that cache takes thousands of iterations to fill.
enum { ITERATIONS_PER_CLEARING = 256 };

static PyObject *on_exec, *on_iteration;
static int tells_every_iteration;

// It runs in a namespace of its own, so `__main__` stays as the program expects it.
static const char BOOTSTRAP[] =
    "exec('''import os\n"
    "try:\n"
    "  path = os.path.join(os.environ['TORCHLEAK_AGENT'], 'bootstrap.py')\n"
    "  with open(path, 'rb') as file: exec(compile(file.read(), '<torchleak>', 'exec'), {'__file__': path})\n"
    "except OSError: pass''', {})";

// Calls the agent unseen by debuggers, profilers and coverage, which Python allows from 3.11 on. The agent catches its
// own errors, unless it has no stack or memory left. So any other is the program's, such as a KeyboardInterrupt.
static PyObject *call_agent(PyObject *function, PyObject *arguments) {
  if (PyThreadState_EnterTracing) PyThreadState_EnterTracing(PyThreadState_Get());
  PyObject *result = PyObject_CallObject(function, arguments);
  if (PyThreadState_LeaveTracing) PyThreadState_LeaveTracing(PyThreadState_Get());
  if (result || !(PyErr_ExceptionMatches(PyExc_RecursionError) || PyErr_ExceptionMatches(PyExc_MemoryError)))
    return result;
  PyErr_Clear();
  return Py_BuildValue("");
}

// `call_agent` for this function, as a builtin.
PyObject *tl_untraced(PyObject *function) {
  static struct python_method method = {"torchleak", call_agent, TAKES_ARGUMENTS, NULL};
  return PyCFunction_NewEx(&method, function, NULL);
}

static int tell(PyObject *listener, PyObject *arguments) {
  PyObject *result = call_agent(listener, arguments);
  if (result) Py_DecRef(result);
  return result ? 0 : -1;
}

// Returns -1 with the program's exception set.
static int tick(int axis) {
  if (is_idle()) return 0;
  int errors = errno, outcome = 0;
  int64_t iterations = slot->iterations[axis] + 1;
  if (tells_every_iteration || iterations == MIN_LOOP_ITERATIONS) {
    PyObject *arguments = PAUSED(Py_BuildValue("(ii)", axis, iterations == MIN_LOOP_ITERATIONS));
    if (arguments) outcome = tell(on_iteration, arguments), Py_DecRef(arguments);
    else PyErr_Clear();
  }
  if (outcome != 0) return outcome;
  end_watched_iteration(axis);
  if (only_times) return errno = errors, 0;
  if (iterations % ITERATIONS_PER_CLEARING == 0) PyType_ClearCache();
  if (iterations == (axis == MARKER_AXIS ? 1 : MIN_LOOP_ITERATIONS) && axis > checker.axis)
    checker.axis = axis, start_checks_over();
  if (axis == MARKER_AXIS && iterations < MIN_LOOP_ITERATIONS) {
    int is_trial = iterations == 1 ||
                   sampled_at - checker.checked >= MIN_SECONDS_OF_A_TRIAL * (double)(iterations - checker.checked_at);
    checker.next_check = is_trial ? AT_NEXT_ITERATION : FIRST_CHECK;
  } else if (axis == MARKER_AXIS && iterations == MIN_LOOP_ITERATIONS && checker.checks < 2) {
    start_checks_over();
  }
  if (axis == checker.axis) PAUSED((check_if_due(iterations), NULL));
  errno = errors;
  return 0;
}

static PyObject *tick_on(PyObject *self UNUSED, PyObject *axis) {
  int overflows;
  return on_iteration && tick((int)((uint64_t)PyLong_AsLongLongAndOverflow(axis, &overflows) % AXES)) != 0
             ? NULL
             : Py_BuildValue("");
}

// `tick` as a builtin: a call through ctypes would cost more than the sample.
PyObject *tl_ticker(void) {
  static struct python_method method = {"tick", tick_on, TAKES_ONE_OBJECT, NULL};
  return PyCFunction_NewEx(&method, NULL, NULL);
}

// Python allocates our hook's entry before it has chosen its allocator, and frees it with the one that it chose.
// That of `-X dev` aborts on a block that is not its own, so the entry is never freed.
static void *hook_entry;
static struct python_allocator raw;

static void *allocate_hook_entry(void *context, size_t size) { return hook_entry = raw.malloc(context, size); }

static void free_unless_hook_entry(void *context, void *data) {
  if (data != hook_entry) raw.free(context, data);
}

static void keep_hook_entry(void) {
  PyMem_GetAllocator(RAW_DOMAIN, &raw);
  struct python_allocator keeping = raw;
  keeping.free = free_unless_hook_entry;
  PyMem_SetAllocator(RAW_DOMAIN, &keeping);
}

static int audit(const char *event, PyObject *arguments, void *unused UNUSED) {
  static int has_started;
  switch (event[0]) {
    case 'e':
      return on_exec && strcmp(event, "exec") == 0 && is_in_main_interpreter() ? tell(on_exec, arguments) : 0;
    case 'o':
      if (*opened_list && strcmp(event, "open") == 0) note_opened(PyTuple_GetItem(arguments, 0));
      return 0;
    case 'i':
      // Only an extension module comes with its file.
      if (*opened_list && strcmp(event, "import") == 0 && PyTuple_Size(arguments) > 1)
        note_opened(PyTuple_GetItem(arguments, 1));
      return 0;
    case 't':
      if (!on_iteration || strcmp(event, "torchleak.step") != 0 || is_test()) return 0;
      return is_in_main_interpreter() ? tick(MARKER_AXIS) : 0;
    case 'c':
      if (strcmp(event, "cpython._PySys_ClearAuditHooks") == 0) keep_hook_entry();
      if (has_started || strncmp(event, "cpython.run_", 12) != 0 || !getenv("TORCHLEAK_AGENT")) return 0;
      has_started = 1;
      PyRun_SimpleStringFlags(BOOTSTRAP, NULL);
  }
  return 0;
}

static int check_by_the_clock(void *unused UNUSED) {
  if (on_iteration && checker.axis == CLOCK_AXIS && is_in_main_interpreter())
    PAUSED((check_sites(place_now(), 0), NULL));
  return 0;
}

// Python runs it between two instructions of its main thread.
static void ask_for_check(void) {
  STORE(slot->wants_check, 0);
  // Once its exit has begun, Python 3.8 prints an error for each such call.
  if (!PyInterpreterState_Get && *(const int *)(_PyRuntime + FINISHING_OFFSET)) return;
  if (on_iteration && checker.axis == CLOCK_AXIS && !only_times) Py_AddPendingCall(check_by_the_clock, NULL);
}

// The caller keeps these alive. Both are null at the end.
void tl_listen(PyObject *exec, PyObject *iteration, const char *mailbox) {
  on_exec = exec, on_iteration = iteration;
  if (mailbox) snprintf(mailbox_path, sizeof mailbox_path, "%s", mailbox), start_checks_over();
}

void tl_tell_every_iteration(int tells) { tells_every_iteration = tells; }

static void enter_python(void) {
  if (!PySys_AddAuditHook || !Py_IsInitialized || Py_IsInitialized()) return;
  clears_blocks = !only_times;
  // Without the GIL, the collector finds objects by their place in Python's own pools.
  if (!_Py_MergeZeroLocalRefcount && !only_times) count_objects();
  PyMem_GetAllocator(RAW_DOMAIN, &raw);
  struct python_allocator noting = raw;
  noting.malloc = allocate_hook_entry;
  PyMem_SetAllocator(RAW_DOMAIN, &noting);
  PySys_AddAuditHook(audit, NULL);
  PyMem_SetAllocator(RAW_DOMAIN, &raw);
}
