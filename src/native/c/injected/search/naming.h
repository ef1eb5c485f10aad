// Spells the way from a root to an object as a program would, in the form of a JSON string.

enum { MAX_KEY_LENGTH = 38, MAX_NAME_LENGTH = 100 };

struct text {
  size_t length;
  char letters[1024];
};

// What does not fit is left out whole.
__attribute__((format(printf, 2, 3))) static void append(struct text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t room = sizeof text->letters - text->length,
         length = (size_t)vsnprintf(text->letters + text->length, room, format, arguments);
  va_end(arguments);
  text->letters[text->length += length < room ? length : 0] = 0;
}

static void append_letter(struct text *text, uint32_t letter) {
  if (letter > 0xFFFF)
    append(text, "\\u%04x\\u%04x", 0xD7C0 + (letter >> 10), 0xDC00 + (letter & 0x3FF));
  else if (letter < ' ' || letter - 0xD800 < 0x800)
    append(text, "\\\\u%04x", letter);
  else
    append(text, letter > '~' || letter == '"' || letter == '\\' ? "\\u%04x" : "%c", letter);
}

static void append_string(struct text *text, PyObject *string, ssize_t max_length) {
  for (ssize_t at = 0; at < PyUnicode_GetLength(string) && at < max_length; at++)
    append_letter(text, PyUnicode_ReadChar(string, at));
}

// Without its module. The name is UTF-8.
static void append_class(struct text *text, const PyObject *type) {
  const char *name = fields_of(type)->name, *dot = strrchr(name, '.');
  struct text whole = {0};
  for (name = dot ? dot + 1 : name; *name; name++)
    (uint8_t) * name > '~' ? append(&whole, "%c", *name) : append_letter(&whole, (uint8_t)*name);
  if (whole.length < sizeof whole.letters - 8) append(text, "%s", whole.letters);
}

static void append_attribute(struct text *step, PyObject *name) {
  // The layers of a `Sequential` are attributes with numbers for names.
  int is_index = PyUnicode_GetLength(name) && PyUnicode_ReadChar(name, 0) - '0' < 10;
  append(step, is_index ? "[" : ".");
  append_string(step, name, MAX_NAME_LENGTH);
  if (is_index) append(step, "]");
}

static void append_key(struct text *step, PyObject *key) {
  int overflows = !has_flag(key, IS_LONG);
  long long number = overflows ? 0 : PyLong_AsLongLongAndOverflow(key, &overflows);
  if (has_flag(key, IS_UNICODE))
    append(step, "['"), append_string(step, key, MAX_KEY_LENGTH), append(step, "']");
  else if (key == &_Py_TrueStruct || key == &_Py_FalseStruct)
    append(step, number ? "[True]" : "[False]");
  else
    overflows ? append(step, "[*]") : append(step, "[%lld]", number);
}

static PyObject *key_of(PyObject *dict, const PyObject *part) {
  PyObject *key, *value;
  for (ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);)
    if (value == part) return key;
  return NULL;
}

// An `nn.Module` shows the entries of these as attributes.
static int is_module_table(const struct text *step) {
  return !strcmp(step->letters, "._modules") || !strcmp(step->letters, "._parameters") ||
         !strcmp(step->letters, "._buffers");
}

// In a tensor's object, the dicts of its hooks follow the pointer to the tensor itself.
static const char *hooks_name(PyObject *tensor, const PyObject *part) {
  for (ssize_t offset = OBJECT_HEAD_BYTES; offset + 16 <= fields_of(type_of(tensor))->basic_size; offset += 8) {
    uintptr_t word = word_at((uintptr_t)tensor, offset);
    if (!region_at(word) || cpp_type_at(word).class != TENSOR_CLASS || type_of(part) == &PyDict_Type) continue;
    if (word_at((uintptr_t)tensor, offset + 8) == (uintptr_t)part) return "._backward_hooks";
    if (word_at((uintptr_t)tensor, offset + 16) == (uintptr_t)part) return "._post_accumulate_grad_hooks";
  }
  return NULL;
}

// It stays empty for a step that code does not spell, such as the one to an object's `__dict__`.
static void spell_step(struct text *step, PyObject *owner, PyObject *part, const struct text *step_to_owner) {
  PyObject *type = type_of(owner), *name = has_flag(owner, IS_DICT) ? key_of(owner, part) : NULL;
  if (name) {
    int is_attribute = (!step_to_owner->length || is_module_table(step_to_owner)) && has_flag(name, IS_UNICODE);
    return is_attribute ? append_attribute(step, name) : append_key(step, name);
  }
  for (ssize_t at = 0;
       type == &PyList_Type ? at < PyList_Size(owner) : type == &PyTuple_Type && at < PyTuple_Size(owner); at++)
    if ((type == &PyList_Type ? PyList_GetItem : PyTuple_GetItem)(owner, at) == part) return append(step, "[%zd]", at);
  if (type == &PyFrame_Type && thread_state) {
    uintptr_t frame = layout.frame_data ? word_at((uintptr_t)owner, layout.frame_data) : (uintptr_t)owner;
    for (ssize_t place = 0; place == 0 || name; place++)
      if (local_at(frame, place, &name) == part) return append_attribute(step, name);
  }
  for (const PyObject *base = type; base; base = fields_of(base)->base)
    for (const struct python_member *member = fields_of(base)->members; member && member->name; member++)
      if ((member->type == OBJECT_MEMBER || member->type == OBJECT_OR_ERROR_MEMBER) &&
          word_at((uintptr_t)owner, member->offset) == (uintptr_t)part)
        return strcmp(member->name, "__dict__") ? append(step, ".%s", member->name) : (void)0;
  if (object_type(owner).is_tensor && hooks_name(owner, part)) return append(step, "%s", hooks_name(owner, part));
  PyObject *attributes =
      has_flag(owner, HAS_MANAGED_DICT) && PyGC_Disable ? PyObject_GenericGetDict(owner, NULL) : NULL;
  if (attributes && (name = key_of(attributes, part)) && has_flag(name, IS_UNICODE))
    return append_attribute(step, name);
  int is_own_dict = type_of(part) == &PyDict_Type && (attributes || fields_of(type)->dict_offset);
  // The buffer of a file or an array is no item of it.
  int is_buffer = object_type(part).is_leaf && !PySequence_Check(owner) && !PyMapping_Check(owner);
  if (!is_own_dict && !is_buffer && type != &PyCell_Type) append(step, "[*]");
}

// Empty for Python's own classes and for tensors, which say nothing of whose attribute it is.
static void spell_owner(struct text *name, PyObject *owner) {
  const struct python_type *type = fields_of(type_of(owner));
  int is_builtin =
      (!(type->flags & IS_HEAP_TYPE) && !strchr(type->name, '.')) || strncmp(type->name, "functools.", 10) == 0;
  if (has_flag(owner, IS_TYPE))
    append_class(name, owner);
  else if (!is_builtin && !object_type(owner).is_tensor)
    append_class(name, type_of(owner));
}

struct names {
  // `by_class` is the last attribute on the path, as in `Trainer.history`.
  struct text variable, path, by_class;
};

// `chain` has the nodes from the root down.
static void spell_path(struct names *names, const uint32_t *chain, int length) {
  const struct root *root = &roots[nodes[chain[0]].parent & ~ROOT_BIT];
  if (root->module) append_string(&names->variable, root->module, MAX_NAME_LENGTH), append(&names->variable, ".");
  if (root->name) append_string(&names->variable, root->name, MAX_NAME_LENGTH);
  else
    append(&names->variable, "<"), append_class(&names->variable, type_of(root->object)), append(&names->variable, ">");
  names->path = names->by_class = names->variable;
  struct text last = names->variable, owner_name = {0};
  for (int at = 1; at < length; at++) {
    struct node owner = nodes[chain[at - 1]], part = nodes[chain[at]];
    struct text step = {0};
    if (last.length && !is_module_table(&last)) owner_name = (struct text){0};
    if (last.length && !is_module_table(&last) && owner.kind == OBJECT)
      spell_owner(&owner_name, (PyObject *)owner.address);
    if (part.kind == GRADIENT) append(&step, ".grad");
    else if (part.is_history > owner.is_history &&
             (owner.kind != OBJECT || object_type((PyObject *)owner.address).is_tensor))
      append(&step, ".grad_fn");
    else if (owner.kind == OBJECT) spell_step(&step, (PyObject *)owner.address, (PyObject *)part.address, &last);
    last = step;
    if (is_module_table(&step) && at + 1 < length) continue;
    append(&names->path, "%s", step.letters);
    int is_hooks = owner.kind == OBJECT && part.kind == OBJECT && object_type((PyObject *)owner.address).is_tensor &&
                   strstr(step.letters, "_hooks");
    if (step.letters[0] != '.' || !(owner_name.length || is_hooks)) continue;
    names->by_class = owner_name;
    if (is_hooks) append_class(&names->by_class, type_of((PyObject *)owner.address));
    append(&names->by_class, "%s", step.letters);
  }
}
