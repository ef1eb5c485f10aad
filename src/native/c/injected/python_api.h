// What we use of CPython, without its headers. The symbols are weak, so they are null in any other program, and in a
// Python that is older than they are. `tests/layouts.py` compares the structures with Python's own.

typedef struct PyObject PyObject;
typedef int (*visitor)(PyObject *, void *);

// `PyMemAllocatorEx`.
struct python_allocator {
  void *context;
  void *(*malloc)(void *, size_t);
  void *(*calloc)(void *, size_t, size_t);
  void *(*realloc)(void *, void *, size_t);
  void (*free)(void *, void *);
};

// `PyMethodDef`.
struct python_method {
  const char *name;
  PyObject *(*function)(PyObject *, PyObject *);
  int flags;
  const char *doc;
};
enum { TAKES_ARGUMENTS = 1, TAKES_ONE_OBJECT = 8 };

// `PyMemberDef`.
struct python_member {
  const char *name;
  int type;
  ssize_t offset;
  int flags;
  const char *doc;
};
enum { OBJECT_MEMBER = 6, OBJECT_OR_ERROR_MEMBER = 16 };

// `PyTypeObject`, from its name on.
struct python_type {
  const char *name;
  ssize_t basic_size, item_size;
  void *dealloc, *unused[14];
  unsigned long flags;
  const char *doc;
  int (*traverse)(PyObject *, visitor, void *);
  void *clear, *compare;
  ssize_t weak_list_offset;
  void *iter, *next, *methods;
  const struct python_member *members;
  void *properties;
  PyObject *base, *dict;
  void *get, *set;
  ssize_t dict_offset;
  void *init, *alloc, *new, *free;
  int (*is_gc)(PyObject *);
};
enum { HAS_MANAGED_DICT = 1 << 4, IS_HEAP_TYPE = 1 << 9, HAS_GC = 1 << 14, IS_LONG = 1 << 24, IS_BYTES = 1 << 27 };
enum { IS_UNICODE = 1 << 28, IS_DICT = 1 << 29 };
#define IS_TYPE (1ul << 31)

#define WEAK extern __attribute__((weak))
WEAK PyObject PyCell_Type, PyCode_Type, PyDict_Type, PyFrame_Type, PyFunction_Type, PyList_Type, PyModule_Type,
    PyTraceBack_Type, PyTuple_Type, PyType_Type;
WEAK PyObject _PyWeakref_RefType, _PyWeakref_ProxyType, _PyWeakref_CallableProxyType, _Py_NoneStruct, _Py_TrueStruct,
    _Py_FalseStruct;
WEAK PyObject *PyExc_MemoryError, *PyExc_RecursionError;

// To start the agent, and to count.
WEAK int Py_IsInitialized(void), PyRun_SimpleStringFlags(const char *, void *),
    Py_AddPendingCall(int (*)(void *), void *);
WEAK int PySys_AddAuditHook(int (*)(const char *, PyObject *, void *), void *);
WEAK void PyMem_GetAllocator(int, struct python_allocator *), PyMem_SetAllocator(int, struct python_allocator *);
WEAK int PyRefTracer_SetTracer(int (*)(void *, int, void *), void *);
WEAK void *PyRefTracer_GetTracer(void **);
WEAK char _PyRuntime[];
// In Python 3.8's, the flag that refuses pending calls.
enum { FINISHING_OFFSET = 600 };
// Only a build without the GIL has it.
WEAK void _Py_MergeZeroLocalRefcount(PyObject *);

// To call the agent.
WEAK PyObject *PyObject_CallObject(PyObject *, PyObject *),
    *PyCFunction_NewEx(struct python_method *, PyObject *, PyObject *);
WEAK PyObject *Py_BuildValue(const char *, ...), *PyTuple_New(ssize_t), *PyList_New(ssize_t);
WEAK void Py_IncRef(PyObject *), Py_DecRef(PyObject *), PyErr_Clear(void);
WEAK int PyErr_ExceptionMatches(PyObject *);
WEAK unsigned PyType_ClearCache(void);
WEAK int PyTraceMalloc_Untrack(unsigned, uintptr_t);
WEAK void *PyThreadState_Get(void), *PyGILState_GetThisThreadState(void), *PyThreadState_Next(void *);
WEAK void PyThreadState_EnterTracing(void *), PyThreadState_LeaveTracing(void *);
WEAK void *PyInterpreterState_Main(void), *PyInterpreterState_ThreadHead(void *);
WEAK void *PyInterpreterState_Get(void), *_PyInterpreterState_Get(void);

// To list opened files.
WEAK PyObject *PyUnicode_EncodeFSDefault(PyObject *);
WEAK char *PyBytes_AsString(PyObject *);

// To read objects. None of these changes a reference count or calls a method.
WEAK PyObject *PyImport_GetModuleDict(void), *PyModule_GetDict(PyObject *), *PyFunction_GetModule(PyObject *);
WEAK PyObject *PyTuple_GetItem(PyObject *, ssize_t), *PyList_GetItem(PyObject *, ssize_t);
WEAK ssize_t PyTuple_Size(PyObject *), PyList_Size(PyObject *), PyDict_Size(PyObject *),
    PyUnicode_GetLength(PyObject *);
WEAK int PyDict_Next(PyObject *, ssize_t *, PyObject **, PyObject **), PyType_IsSubtype(PyObject *, PyObject *);
WEAK int PyUnicode_Compare(PyObject *, PyObject *), PyUnicode_CompareWithASCIIString(PyObject *, const char *);
WEAK int PyCode_Addr2Line(PyObject *, int);
WEAK int PyMapping_Check(PyObject *), PySequence_Check(PyObject *);
WEAK uint32_t PyUnicode_ReadChar(PyObject *, ssize_t);
WEAK long long PyLong_AsLongLongAndOverflow(PyObject *, int *);
// These two give an instance's attributes a dict, which from 3.11 on they may not have, without a collection.
WEAK PyObject *PyObject_GenericGetDict(PyObject *, void *);
WEAK int PyGC_Disable(void);

// The head of every object ends in its type. Without the GIL it is twice as long.
#define OBJECT_HEAD_BYTES (_Py_MergeZeroLocalRefcount ? 32 : 16)

static inline uintptr_t word_at(uintptr_t place, ssize_t offset) {
  return *(const uintptr_t *)(place + (uintptr_t)offset);
}
static inline PyObject *type_of(const PyObject *object) {
  return (PyObject *)word_at((uintptr_t)object, OBJECT_HEAD_BYTES - 8);
}
static inline const struct python_type *fields_of(const PyObject *type) {
  return (const void *)((const char *)type + OBJECT_HEAD_BYTES + 8);
}
static inline int has_flag(const PyObject *object, unsigned long flags) {
  return (fields_of(type_of(object))->flags & flags) != 0;
}

// The agent lives in the main interpreter, and another must not touch its objects.
static int is_in_main_interpreter(void) {
  return (PyInterpreterState_Get ? PyInterpreterState_Get : _PyInterpreterState_Get)() == PyInterpreterState_Main();
}

// The value of a key that is a string, or null. A look-up by hash might compare with a key of the program's own class.
static PyObject *value_named(PyObject *dict, const char *name) {
  PyObject *key, *value;
  for (ssize_t at = 0; dict && PyDict_Next(dict, &at, &key, &value);)
    if (has_flag(key, IS_UNICODE) && PyUnicode_CompareWithASCIIString(key, name) == 0) return value;
  return NULL;
}
