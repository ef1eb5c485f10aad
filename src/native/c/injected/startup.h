// Starts the agent inside any Python 3.8 or later, and tells it what the program does.
//
// An audit hook does that. Unlike `sitecustomize` it needs no PYTHONPATH, leaves the program's own
// alone, and works under `python -I`.

typedef struct PyObject PyObject;

static PyObject *(*call_object)(PyObject *, PyObject *);
static void (*retain)(PyObject *), (*release)(PyObject *);
static long (*long_of)(PyObject *);
static int (*add_pending_call)(int (*)(void *), void *);
static PyObject *on_exec, *on_marker, *on_check;

// It runs in a namespace of its own, so `__main__` stays as the program expects it.
static const char BOOTSTRAP[] =
    "exec('''import os\n"
    "path = os.path.join(os.environ['TORCHLEAK_AGENT'], 'bootstrap.py')\n"
    "with open(path, 'rb') as file: exec(compile(file.read(), path, 'exec'), {'__file__': path})''', {})";

// The agent catches its own errors, so what comes out is the program's, such as a KeyboardInterrupt.
static int tell(PyObject *listener, PyObject *arguments) {
  if (!listener) return 0;
  PyObject *result = call_object(listener, arguments);
  if (result) release(result);
  return result ? 0 : -1;
}

static int audit(const char *event, PyObject *arguments, void *unused) {
  (void)unused;
  static int has_started;
  switch (event[0]) {
    case 'e':
      return strcmp(event, "exec") == 0 ? tell(on_exec, arguments) : 0;
    case 't':
      return strcmp(event, "torchleak.step") == 0 ? tell(on_marker, NULL) : 0;
    case 'c':
      if (has_started || strncmp(event, "cpython.run_", 12) != 0 || !getenv("TORCHLEAK_AGENT")) return 0;
      has_started = 1;
      int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
      run(BOOTSTRAP, NULL);
  }
  return 0;
}

static int run_check(void *unused) {
  (void)unused;
  return tell(on_check, NULL);
}

// Python runs it between two instructions of its main thread.
static void ask_for_check(void) {
  STORE(slot->wants_check, 0);
  if (on_check) add_pending_call(run_check, NULL);
}

// The caller keeps these alive. Each may be null.
void tl_listen(PyObject *exec, PyObject *marker, PyObject *check_sites) {
  on_exec = exec;
  on_marker = marker;
  on_check = check_sites;
}

static PyObject *tick(PyObject *unused, PyObject *axis) {
  (void)unused;
  end_watched_iteration((int)((uint64_t)long_of(axis) % AXES));
  retain(axis);
  return axis;
}

// `end_watched_iteration` as a builtin: a call through ctypes would cost more than the sample.
PyObject *tl_ticker(void) {
  enum { TAKES_ONE_OBJECT = 8 };
  static struct {
    const char *name;
    PyObject *(*function)(PyObject *, PyObject *);
    int flags;
    const char *doc;
  } method = {"tick", tick, TAKES_ONE_OBJECT, NULL};
  long_of = dlsym(RTLD_DEFAULT, "PyLong_AsLong");
  retain = dlsym(RTLD_DEFAULT, "Py_IncRef");
  PyObject *(*new_function)(void *, PyObject *, PyObject *) = dlsym(RTLD_DEFAULT, "PyCFunction_NewEx");
  return new_function(&method, NULL, NULL);
}

static void enter_python(void) {
  int (*add_hook)(int (*)(const char *, PyObject *, void *), void *) = dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
  int (*is_initialised)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
  if (!add_hook || is_initialised()) return;
  call_object = dlsym(RTLD_DEFAULT, "PyObject_CallObject");
  release = dlsym(RTLD_DEFAULT, "Py_DecRef");
  add_pending_call = dlsym(RTLD_DEFAULT, "Py_AddPendingCall");
  // Without the GIL, the collector finds objects by their place in Python's own pools.
  if (!dlsym(RTLD_DEFAULT, "_Py_MergeZeroLocalRefcount")) count_objects();
  add_hook(audit, NULL);
}
