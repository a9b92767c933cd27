/* Records for a whole attention layer, which is no single operation of the library. */
#ifndef BENCH_SPARSE_LAYER_H
#define BENCH_SPARSE_LAYER_H

#include "tests/ops/record.h"

/* Runs sdd, softmax in place and dsd, on q, k, v, out and the scores. It takes softmax's options.
 */
extern const op_record sparse_layer_record;

/* What PyTorch runs in its place. It has only the tensors and the operation count. */
extern const op_record dense_layer_record;

#endif
