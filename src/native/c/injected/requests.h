// For a Python that asks for a part of it to be recorded. `agent/on_request.py` calls these.

int tl_serves_requests(void) { return slot != &private_slot && LOAD(head->requests) && !only_times; }
int tl_is_idle(void) { return is_idle(); }

// The counts stay, since their blocks do. `variables` is a dict, or null. The caller keeps it alive.
void tl_start_over(PyObject *variables) {
  given_variables = variables;
  lock(&sampling_lock);
  for (int axis = 0; axis < AXES; axis++) STORE(slot->iterations[axis], 0), forget_stream(axis);
  unlock(&sampling_lock);
  for (struct peak *peak = slot->ring.peaks; peak < slot->ring.peaks + 2; peak++)
    STORE(peak->next_copy, 0), STORE(peak->bytes, 0);
  tl_take_peak();
  checker.axis = CLOCK_AXIS;
  start_checks_over();
}

void tl_end_request(void) { given_variables = NULL, when_to_send = SEND_IF_DUE; }
void tl_send_samples(int when) { when_to_send = when; }

// 0 while the driver judges those so far, and negative once it has enough.
int64_t tl_repeats_left(void) {
  int64_t wanted = LOAD(head->iterations_wanted), left = wanted - LOAD(slot->iterations[MARKER_AXIS]);
  return wanted <= 0 ? -1 : left > 0 ? left : 0;
}

int tl_can_count_test(void) { return LOAD(slot->capabilities) & TL_COUNTS_HEAP && !(LOAD(slot->capabilities) & TL_MISSES_OBJECTS); }
