/* The random parts that generated cases are made of. No expression may draw twice, as C leaves the
 * order open and a seed must mean one case. */
#ifndef SWEEP_DRAW_H
#define SWEEP_DRAW_H

#include "trial.h"

/* Where kernels compile slowly, this many neighbouring seeds share a few of them. */
enum { FAMILY_SEEDS = 1000 };

typedef struct generator {
    sweep_context *context;
    uint64_t seed;
    sweep_random random;
    int64_t room;     /* what the lengths that are still to come may multiply to */
    const char *name; /* for the case, as the sweep draws its values from its description */
    bool spares_kernels;
    bool repeat;
} generator;

int64_t draw_below(generator *g, int64_t limit);
bool draw_chance(generator *g, int one_in);

#define DRAW_FROM(g, array) ((array)[draw_below(g, SWEEP_COUNT(array))])

/* From 0 to `most`, and often next to a power of two or a tile's size. It takes from the room. */
int64_t draw_length(generator *g, int64_t most);

/* Sets several lengths in a random order, so that any of them can be the long one. */
void draw_lengths(generator *g, int64_t *const *lengths, const int64_t *most, int count);

op_shape draw_batch(generator *g, int most_axes);

/* An input's shape that broadcasts to `whole`; often not given. */
op_shape draw_broadcast(generator *g, const op_shape *whole);

/* The (Z, H) of an input under a layout. Only a dense one may have fewer heads. */
op_shape draw_shared_heads(generator *g, const op_shape *whole, bool is_dense);

sweep_form draw_form(generator *g, op_role role);

portile_dtype draw_dtype(generator *g);
/* A type that the kernel is compiled for. */
portile_dtype draw_kernel_dtype(generator *g);

/* Most cases get the usual room, and a few enough for several threads, tiles and steps. */
void draw_room(generator *g, int64_t usual);

/* The (Z, H) of a call with a layout, its block, and a length rounded up to whole blocks. */
op_shape draw_heads(generator *g);
int draw_block(generator *g);
int64_t whole_blocks(int64_t length, int block);

#endif
