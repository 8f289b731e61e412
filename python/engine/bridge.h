#include <stdint.h>
#include <stdlib.h>

// The Arrow C data interface's array.
struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void **buffers;
  struct ArrowArray **children;
  struct ArrowArray *dictionary;
  void (*release)(struct ArrowArray *);
  void *private_data;
};

// array_init makes room for an array's buffers, their sizes, its children and its dictionary, and returns the sizes.
// Releasing the array queues owner for next_release, which returns 0 if there is none.
int64_t *array_init(struct ArrowArray *array, int64_t buffers, int64_t children, int dictionary, uintptr_t owner);
uintptr_t next_release(void);

// A request asks Python to run one of the user's functions.
struct request {
  int64_t function;
  int64_t sample; // 1: the rows are only a sample, and the answer is the schema of the output
  uint64_t seed;
  uint64_t *row_seeds; // NULL, or one for each row and one to spare
  void *in_schema;
  struct ArrowArray *in_columns;
  void *out_schema, *out_batch;
};

// An answerer returns 1 if the function returned, or else the number under which Python keeps its exception.
typedef int64_t (*answerer)(struct request *);
int64_t ask(answerer answer, struct request *request);
