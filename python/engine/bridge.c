//go:build cgo

#include "bridge.h"

#include <pthread.h>
#include <unistd.h>

// Arrays are released through a queue, and never by calling Go. Such a call would wait for a busy scheduler while it
// holds the GIL, and in a forked child, which has none of Go's threads, it could wait for ever.
struct lease {
  struct lease *next;
  uintptr_t owner;
  int64_t process;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct lease *released;

// millrace_release releases those of the arrays that have not been moved.
void millrace_release(struct ArrowArray *arrays, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (arrays[i].release) arrays[i].release(&arrays[i]);
  }
}

static void release(struct ArrowArray *array) {
  struct lease *lease = array->private_data;
  if (array->n_children) millrace_release(array->children[0], array->n_children);
  if (array->dictionary) millrace_release(array->dictionary, 1);
  array->release = NULL;
  if (lease->process != getpid()) return;

  pthread_mutex_lock(&lock);
  lease->next = released;
  released = lease;
  pthread_mutex_unlock(&lock);
}

uintptr_t next_release(void) {
  pthread_mutex_lock(&lock);
  struct lease *lease = released;
  if (lease) released = lease->next;
  pthread_mutex_unlock(&lock);

  uintptr_t owner = lease ? lease->owner : 0;
  free(lease);
  return owner;
}

int64_t *array_init(struct ArrowArray *array, int64_t buffers, int64_t children, int dictionary, uintptr_t owner) {
  struct lease *lease = calloc(1, sizeof *lease + (children + dictionary) * sizeof *array +
                                      buffers * sizeof(int64_t) + (buffers + children) * sizeof(void *));
  if (!lease) abort();
  *lease = (struct lease){.owner = owner, .process = getpid()};
  struct ArrowArray *nested = (struct ArrowArray *)(lease + 1);
  int64_t *sizes = (int64_t *)(nested + children + dictionary);
  const void **pointers = (const void **)(sizes + buffers);

  *array = (struct ArrowArray){
      .n_buffers = buffers,
      .n_children = children,
      .buffers = pointers,
      .children = (struct ArrowArray **)(pointers + buffers),
      .dictionary = dictionary ? nested + children : NULL,
      .release = release,
      .private_data = lease,
  };
  for (int64_t i = 0; i < children; i++) array->children[i] = nested + i;
  return sizes;
}

int64_t ask(answerer answer, struct request *request) { return answer(request); }
