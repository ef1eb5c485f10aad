// Lists the files that Python opens or imports, for the manifest. `workload/inputs.rs` reads the list.

// A dataset may have millions, and the first ones say enough.
enum { MAX_OPENINGS = 50000 };

// Kept, since a program may clear its environment. Empty where no list is wanted.
static char opened_list[64];

static void want_opened_files(void) {
  const char *path = getenv("TORCHLEAK_OPENED");
  if (path && strlen(path) < sizeof opened_list) strcpy(opened_list, path);
}

// An entry is the current folder and the path, each ended by a NUL. One write keeps it whole among several processes.
static void note_opened(PyObject *name) {
  static int openings;
  static char entry[2 * PATH_MAX];
  // A descriptor's file was noted when it was opened. `io.open` turns a `Path` into text before it tells us.
  if (!name || !has_flag(name, IS_UNICODE) || openings == MAX_OPENINGS) return;
  int errors = errno;
  PyObject *encoded = PAUSED(PyUnicode_EncodeFSDefault(name));
  if (!encoded) PyErr_Clear();
  const char *path = encoded ? PyBytes_AsString(encoded) : "";
  if (*path && strlen(path) < PATH_MAX && getcwd(entry, PATH_MAX)) {
    char *end = stpcpy(entry + strlen(entry) + 1, path) + 1;
    int list = open(opened_list, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (list >= 0) openings += write(list, entry, (size_t)(end - entry)) > 0, close(list);
  }
  if (encoded) Py_DecRef(encoded);
  errno = errors;
}
