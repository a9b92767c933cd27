/* The block and the lanes meet through a state. Features are made just before they are used:
 *
 *   adding           state (features x cols)      +=  features' (strips)  x  values (panels)
 *   answering        sums (cols+1 x lanes)         =  state' (strips)     x  features' (panels)
 *   differentiating  d_features (features x lanes) =  state (strips)      x  values' (panels)
 *
 * The last two need the lanes' factors. They halve the rows of the squares as they read them. */
#ifndef PTL_CPU_TAYLOR_STATE_H
#define PTL_CPU_TAYLOR_STATE_H

#include "cpu/taylor/work.h"

/* A tile of any state, the caller's included. `lasts` is its last column; k_cross_mm has none. */
typedef struct ptl_cpu_taylor_state {
    ptl_cpu_view values, lasts;
    bool is_empty;  /* no token was added, and the views may be unset */
    int marks;      /* see taylor_marks.h */
    bool has_given; /* some keys came in the caller's state */
    int64_t name;   /* 0, or a number that a work meets only with these very sums */
} ptl_cpu_taylor_state;

static inline float ptl_cpu_taylor_last(const ptl_cpu_taylor_state *state, int feature)
{
    return ((const float *)state->lasts.data)[feature * state->lasts.row_stride];
}

/* A state in the work space is `state_floats` long, so that two can be added like vectors. It has a
 * row of tile_cols for each feature, then the last column, its count of tokens, and that of each
 * mark. */
ptl_cpu_taylor_state ptl_cpu_taylor_state_in(const ptl_cpu_taylor_shape *shape, float *floats);

void ptl_cpu_taylor_load_state(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *from,
                               float *floats);

void ptl_cpu_taylor_store_state(const ptl_cpu_taylor_work *work, float *floats,
                                const ptl_cpu_taylor_state *to, bool with_lasts);

/* Adds the block, with its x multiplied by `scale`. */
void ptl_cpu_taylor_add_block(const ptl_cpu_taylor_work *work, float scale, float *floats);

void ptl_cpu_taylor_add_marks(const ptl_cpu_taylor_shape *shape, int marks, float *floats);

/* Sets `sums`. */
void ptl_cpu_taylor_answer(ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state);

/* Adds to d_by_values the gradient, by the lane's factors, of its answer dotted with its values.
 * `first_products`, unless NULL, gets the dot product of the state's first row with those. */
void ptl_cpu_taylor_differentiate_values(const ptl_cpu_taylor_work *work,
                                         const ptl_cpu_taylor_state *state, float *first_products);

/* Adds to `results` the gradient of the last column's answer. */
void ptl_cpu_taylor_differentiate_lasts(const ptl_cpu_taylor_work *work,
                                        const ptl_cpu_taylor_state *state, float *results);

#endif
