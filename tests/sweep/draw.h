/* The random parts that cases are made of. */
#ifndef SWEEP_DRAW_H
#define SWEEP_DRAW_H

#include "matrix.h"

typedef struct drawer {
    sweep_random random;
    int64_t room; /* what the lengths that are still to come may multiply to */
} drawer;

int64_t draw_below(drawer *d, int64_t limit);
bool draw_chance(drawer *d, int one_in);

#define DRAW_FROM(d, array) ((array)[draw_below(d, SWEEP_COUNT(array))])

/* From 0 to `most`, and often next to a power of two or a tile's size. It takes from the room. */
int64_t draw_length(drawer *d, int64_t most);

/* Sets several lengths in a random order, so that any of them can be the long one. */
void draw_lengths(drawer *d, int64_t *const *lengths, const int64_t *most, int count);

sweep_shape draw_batch(drawer *d, int most_axes);

/* An input's shape that broadcasts to `whole`; often not given. */
sweep_shape draw_broadcast(drawer *d, const sweep_shape *whole);

/* The (Z, H) of an input under a layout. Only a dense one may have fewer heads. */
sweep_shape draw_shared_heads(drawer *d, const sweep_shape *whole, bool is_dense);

sweep_form draw_form(drawer *d, sweep_role role);

#endif
