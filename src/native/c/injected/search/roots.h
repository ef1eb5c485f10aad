// Where the search starts: the user's variables, then the libraries', and last the objects that no name leads to.

struct root {
  PyObject *object;
  // Either may be null. `module` is for a global variable outside `__main__`.
  PyObject *module, *name;
};
static struct table root_table, users_modules;
#define roots ITEMS(root_table, struct root)
#define root_count ((uint32_t)COUNT(root_table, struct root))

// The agent's dict whose keys are the paths of the user's files.
static PyObject *users_files;
// A dict of variables that lie in no frame, such as a test's fixtures. It may be null.
static PyObject *given_variables;
// Modules and their dicts; and the classes and functions of libraries.
static struct address_set namespaces, foreign;

static void add_root(PyObject *object, PyObject *module, PyObject *name) {
  *APPEND(root_table, struct root) = (struct root){object, module, name};
}

static int starts_with(PyObject *text, const char *start) {
  for (ssize_t at = 0; start[at]; at++)
    if (at >= PyUnicode_GetLength(text) || PyUnicode_ReadChar(text, at) != (uint32_t)start[at]) return 0;
  return 1;
}

static int is_users_module(PyObject *name) {
  for (size_t at = 0; name && has_flag(name, IS_UNICODE) && at < COUNT(users_modules, PyObject *); at++)
    if (PyUnicode_Compare(ITEMS(users_modules, PyObject *)[at], name) == 0) return 1;
  return 0;
}

// Through a module, or a library's class or function, any variable would lead to all of that library.
static int is_near(PyObject *object) {
  if (contains(&namespaces, (uintptr_t)object) || contains(&foreign, (uintptr_t)object)) return 0;
  int is_function = type_of(object) == &PyFunction_Type;
  if (!is_function && !has_flag(object, IS_TYPE)) return 1;
  if (is_users_module(is_function ? PyFunction_GetModule(object) : value_named(fields_of(object)->dict, "__module__")))
    return 1;
  // Unless a growing line had it made, as each mock has its own class and each decorated function its wrapper.
  if (grown[TL_HEAP] && place_of[block_of_object(object).site % TL_SITES][TL_HEAP]) return 1;
  return !insert(&foreign, (uintptr_t)object);
}

static int is_users_file(PyObject *path) {
  PyObject *known, *unused;
  for (ssize_t at = 0; path && has_flag(path, IS_UNICODE) && PyDict_Next(users_files, &at, &known, &unused);)
    if (PyUnicode_Compare(known, path) == 0) return 1;
  return 0;
}

static int next_module(ssize_t *at, PyObject **name, PyObject **module) {
  while (PyDict_Next(PyImport_GetModuleDict(), at, name, module))
    if (has_flag(*name, IS_UNICODE) && PyType_IsSubtype(type_of(*module), &PyModule_Type)) return 1;
  return 0;
}

// IPython also names each item of `Out` by itself, as in `_7`. No one such name would hold enough to be blamed.
static int is_alias_of_output(PyObject *name) {
  ssize_t length = PyUnicode_GetLength(name), end = 1;
  while (end < length && PyUnicode_ReadChar(name, end) - '0' < 10) end++;
  return (length > 1 && end == length && starts_with(name, "_")) || (length == 3 && starts_with(name, "_oh"));
}

static void add_globals(uintptr_t unused UNUSED) {
  PyObject *name, *module, *key, *value, *main = value_named(PyImport_GetModuleDict(), "__main__");
  for (ssize_t at = 0; given_variables && PyDict_Next(given_variables, &at, &key, &value);) add_root(value, NULL, key);
  for (ssize_t at = 0; next_module(&at, &name, &module);) {
    PyObject *globals = PyModule_GetDict(module);
    insert(&namespaces, (uintptr_t)module), insert(&namespaces, (uintptr_t)globals);
    if (starts_with(name, "_torchleak")) insert(&seen, (uintptr_t)module), insert(&seen, (uintptr_t)globals);
    if (module != main && !is_users_file(value_named(globals, "__file__"))) continue;
    *APPEND(users_modules, PyObject *) = name;
    for (ssize_t item = 0; PyDict_Next(globals, &item, &key, &value);)
      if (has_flag(key, IS_UNICODE) && !starts_with(key, "__") && !is_alias_of_output(key))
        add_root(value, module == main ? NULL : name, key);
  }
}

// A frame's variable at this place, and its name. The name is null past the last, and the value if it is not set.
static PyObject *local_at(uintptr_t frame, ssize_t place, PyObject **name) {
  uintptr_t code = code_of(frame);
  *name = NULL;
  // The interpreter's own entry frames have no code.
  if (!code || type_of((PyObject *)code) != &PyCode_Type) return NULL;
  for (ssize_t part = 0, at = place; part < 3 && layout.names[part] && !*name; part++) {
    PyObject *names = (PyObject *)word_at(code, layout.names[part]);
    if (at < PyTuple_Size(names)) *name = PyTuple_GetItem(names, at);
    at -= PyTuple_Size(names);
  }
  PyObject *value = *name ? (PyObject *)(word_at(frame, layout.locals + 8 * place) & ~(uintptr_t)TAG_BITS) : NULL;
  return value && type_of(value) == &PyCell_Type ? (PyObject *)word_at((uintptr_t)value, OBJECT_HEAD_BYTES) : value;
}

static int wants_users_frames;

static int is_opaque(PyObject *object) {
  return strncmp(fields_of(type_of(object))->name, "torch._C.", 9) == 0 ||
         strncmp(fields_of(type_of(object))->name, "torch.jit.", 10) == 0;
}

// Outermost first. A thread that does not hold the GIL has stopped in a call, so its frames are whole.
static void add_locals(uintptr_t thread) {
  static uintptr_t frames[1 << 12];
  size_t depth = 0;
  for (uintptr_t frame = innermost_frame(thread); frame && depth < 1 << 20; frame = word_at(frame, layout.previous))
    frames[depth++ % (1 << 12)] = frame;
  for (size_t left = depth < 1 << 12 ? depth : 1 << 12; left > 0; left--) {
    uintptr_t frame = frames[--depth % (1 << 12)];
    const struct code *code = *bucket_of(code_of(frame));
    if (wants_users_frames ? !code || !code->instructions : code != NULL) continue;
    PyObject *name, *value;
    for (ssize_t place = 0; value = local_at(frame, place, &name), name; place++)
      // A library's own name for an object of its extension says less than that object's class.
      if (value) add_root(value, NULL, wants_users_frames || !is_opaque(value) ? name : NULL);
  }
}

static void add_locals_of_threads(int are_users) {
  wants_users_frames = are_users;
  if (!thread_state) return;
  void *own_thread = PyThreadState_Get();
  guarded(add_locals, (uintptr_t)own_thread);
  for (void *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main()); thread;
       thread = PyThreadState_Next(thread))
    if (thread != own_thread) guarded(add_locals, (uintptr_t)thread);
}

static void add_modules(void) {
  PyObject *name, *module;
  for (ssize_t at = 0; next_module(&at, &name, &module);) add_root(module, NULL, name);
}

static void add_root_object(uintptr_t root) { add_object(roots[root].object, (uint32_t)root | ROOT_BIT, 0); }

static void walk_roots(uint32_t from, uint32_t to, int is_reversed) {
  uint32_t first = node_count;
  for (uint32_t at = from; at < to; at++) guarded(add_root_object, is_reversed ? from + to - 1 - at : at);
  walk_from(first);
}

// ---- The objects that no name leads to ----

// The collector keeps each generation in a ring, whose links lie just before the objects. The rings' heads lie side by
// side.
enum { LINK_BYTES = 16, LINK_FLAGS = 3, BYTES_OF_HEADS = 128 };
// The link after that of the newest object.
static uintptr_t youngest_head;

static uintptr_t link_at(uintptr_t link, ssize_t offset) { return word_at(link, offset) & ~(uintptr_t)LINK_FLAGS; }

struct unnamed {
  PyObject *object;
  // From other such objects.
  int64_t references;
};
static struct table unnamed_table, unnamed_index;

static void add_generation(uintptr_t ring) {
  uintptr_t link = link_at(ring, 0);
  if (!region_at(link) || link_at(link, 8) != ring) return;
  for (; link != ring; link = link_at(link, 0))
    if (!contains(&seen, link + LINK_BYTES))
      APPEND(unnamed_table, struct unnamed)->object = (PyObject *)(link + LINK_BYTES);
}

// A hash table of places in `unnamed_table`, from 1.
static uint32_t *unnamed_bucket(PyObject *object) {
  uint32_t *buckets = ITEMS(unnamed_index, uint32_t);
  size_t count = COUNT(unnamed_index, uint32_t), at = mix((uintptr_t)object) % count;
  while (buckets[at] && ITEMS(unnamed_table, struct unnamed)[buckets[at] - 1].object != object) at = (at + 1) % count;
  return &buckets[at];
}

static int count_reference(PyObject *part, void *unused UNUSED) {
  uint32_t place = *unnamed_bucket(part);
  if (place) ITEMS(unnamed_table, struct unnamed)[place - 1].references++;
  return 0;
}

static void count_references(uintptr_t object) { for_each_part((PyObject *)object, count_reference, NULL); }

static void find_unnamed(void) {
  for (uintptr_t ring = youngest_head; ring < youngest_head + BYTES_OF_HEADS; ring += 8) guarded(add_generation, ring);
  uint32_t count = (uint32_t)COUNT(unnamed_table, struct unnamed);
  const struct unnamed *all = ITEMS(unnamed_table, struct unnamed);
  extend(&unnamed_index, (2 * (size_t)count + 1) * sizeof(uint32_t));
  for (uint32_t at = 0; at < count; at++) *unnamed_bucket(all[at].object) = at + 1;
  for (uint32_t at = 0; at < count; at++) guarded(count_references, (uintptr_t)all[at].object);
  empty(&unnamed_index);
}

// C code or a running expression holds an object that has more references than the other such objects explain.
enum keeper { C_CODE, AUTOGRAD, REGISTRY, NOBODY };

// A class lists its subclasses in a dict of weak references. That keeps nothing alive, and shrinks when they go.
static int is_registry(PyObject *object) {
  PyObject *key, *value;
  ssize_t at = 0;
  return type_of(object) == &PyDict_Type && PyDict_Next(object, &at, &key, &value) && has_flag(key, IS_LONG) &&
         object_type(value).is_weak;
}

static void walk_unnamed(enum keeper wanted) {
  uint32_t first = root_count;
  for (size_t at = 0; at < COUNT(unnamed_table, struct unnamed); at++) {
    struct unnamed found = ITEMS(unnamed_table, struct unnamed)[at];
    if (contains(&seen, (uintptr_t)found.object)) continue;
    enum keeper keeper = *(const uint32_t *)found.object > found.references ? C_CODE : NOBODY;
    if (keeper == C_CODE &&
        (object_type(found.object).is_tensor || derives_from(type_of(found.object), "torch._C._FunctionBase")))
      keeper = AUTOGRAD;
    if (keeper == C_CODE && is_registry(found.object)) keeper = REGISTRY;
    if (keeper == wanted) add_root(found.object, NULL, NULL);
  }
  walk_roots(first, root_count, 0);
}
