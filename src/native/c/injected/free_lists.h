// Keeps Python's lists of dead tuples from looking like a leak.
//
// Python keeps up to 2,000 of each length for reuse, and a training framework adds to them for thousands of iterations,
// at over a kilobyte each. Only a full collection empties them, which is not ours to ask of a program. So they are kept
// full, with tuples that nobody is charged for.
//
// This is C because a callback in Python would run the signal handlers that came due in a collection, and their
// exceptions, such as KeyboardInterrupt, would be lost.

enum { MAX_TUPLE_LENGTH = 20, MAX_TUPLES_KEPT = 2000, OLDEST_GENERATION = 2 };

// `gc.isenabled`, `gc.disable` and `gc.enable`, which have no C functions before Python 3.10.
static PyObject *collector[3];

static int call_collector(int function) {
  PyObject *result = collector[function] ? PyObject_CallObject(collector[function], NULL) : &_Py_NoneStruct;
  if (!result) PyErr_Clear();
  if (result && collector[function]) Py_DecRef(result);
  return result == &_Py_TrueStruct;
}

static int is_collector_on(void) { return call_collector(0); }

// It answers -2 when it is off, and forgetting the null block changes nothing.
static int is_tracemalloc_on(void) { return PyTraceMalloc_Untrack(0, 0) != -2; }

static void fill_free_lists(void) {
  static PyObject *tuples[MAX_TUPLES_KEPT];
  // It would show our tuples to the program as its own.
  if (is_tracemalloc_on()) return;
  int was_on = is_collector_on(), was_paused = tl_pause(1), count;
  call_collector(1);
  for (int length = 1; length <= MAX_TUPLE_LENGTH; length++) {
    for (count = 0; count < MAX_TUPLES_KEPT && (tuples[count] = PyTuple_New(length));) count++;
    if (count < MAX_TUPLES_KEPT) PyErr_Clear();
    while (count > 0) Py_DecRef(tuples[--count]);
  }
  if (was_on) call_collector(2);
  tl_pause(was_paused);
}

// An import takes tuples for its constants.
static void top_up_free_lists(void) {
  static ssize_t modules_when_filled;
  ssize_t modules = PyDict_Size(PyImport_GetModuleDict());
  if (collector[0] && modules != modules_when_filled) modules_when_filled = modules, fill_free_lists();
}

static PyObject *after_collection(PyObject *self UNUSED, PyObject *arguments) {
  int overflows;
  if (PyUnicode_CompareWithASCIIString(PyTuple_GetItem(arguments, 0), "stop") == 0 &&
      PyLong_AsLongLongAndOverflow(value_named(PyTuple_GetItem(arguments, 1), "generation"), &overflows) ==
          OLDEST_GENERATION)
    fill_free_lists();
  return Py_BuildValue("");
}

// Returns the callback for `gc.callbacks`. The caller keeps the three functions alive.
PyObject *tl_keep_free_lists_full(PyObject *is_enabled, PyObject *disable, PyObject *enable) {
  static struct python_method method = {"torchleak_after_collection", after_collection, TAKES_ARGUMENTS, NULL};
  collector[0] = is_enabled, collector[1] = disable, collector[2] = enable;
  top_up_free_lists();
  return PyCFunction_NewEx(&method, NULL, NULL);
}
