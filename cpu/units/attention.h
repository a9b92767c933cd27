/* A unit's kernels for fused attention. They take a panel of query rows through a tile of keys.
 *
 * Scores lie key after key, with `pitch` rows to a key. A "line" is `lanes` floats of them, and
 * each lane belongs to one row, so the softmax never works across a vector:
 *
 *       tall: pitch = lanes = 8            flat: pitch = 2
 *       key 0 | r0 r1 r2 .. r7 |           keys 0-3 | r0 r1 r0 r1 r0 r1 r0 r1 |
 *       key 1 | r0 r1 r2 .. r7 |           keys 4-7 | r0 r1 r0 r1 r0 r1 r0 r1 |
 *
 * The tall form packs each tile for many panels, and holds queries and accumulators transposed. The
 * flat form, for the few rows of decoding, reads k and v where they lie. */
#ifndef PTL_CPU_UNITS_ATTENTION_H
#define PTL_CPU_UNITS_ATTENTION_H

#include "cpu/view.h"

enum {
    PTL_CPU_TILE_KEYS = 128,
    PTL_CPU_MAX_LANES = 32,
    PTL_CPU_KEYS_AT_ONCE = 4, /* the most that the flat form takes together */
};

/* Keys by rising position, which need not be consecutive. */
typedef struct ptl_cpu_key_tile {
    int count;
    int positions[PTL_CPU_TILE_KEYS];
    const char *k[PTL_CPU_TILE_KEYS], *v[PTL_CPU_TILE_KEYS];
    bool is_lost[PTL_CPU_TILE_KEYS]; /* its page lies outside k, and zeros stand in for it */
    bool has_lost;
} ptl_cpu_key_tile;

/* The floats from one packed row to the next: an odd number of cache lines, which spreads a column
 * over all of the cache's sets. */
static inline int ptl_cpu_padded_width(int width)
{
    return ((width + 15) / 16 | 1) * 16;
}

typedef struct ptl_cpu_attention_step {
    portile_dtype dtype;
    int width, cols;
    const ptl_cpu_key_tile *tile; /* with contiguous rows */
    const ptl_cpu_key_tile *next; /* only to be prefetched */
    float *keys, *values;         /* the tile, packed */
    int first, count;             /* the part of the tile that the panel meets */

    int rows, pitch, lines;
    const float *queries; /* tall: (width, lanes). Flat: (rows, padded width), filled with zeros */
    float *acc;           /* tall: (cols, lanes). Flat: (rows, padded cols) */
    float *scores;        /* from key `first`; they become logits, and then weights */
    float *weights;       /* as large, for a unit that encodes them */
    float *factors;       /* for each lane, what the accumulators shrink by */
} ptl_cpu_attention_step;

typedef struct ptl_cpu_logit_rule {
    float scale, softcap;
    const float *bias; /* NULL, or laid out as the scores. -Inf hides */
    /* If is_limited, a lane sees only the lines from its `first` and short of its `end`. */
    bool is_limited;
    float first[PTL_CPU_MAX_LANES], end[PTL_CPU_MAX_LANES];
} ptl_cpu_logit_rule;

typedef struct ptl_cpu_attention_form {
    const char *unit;
    int block_rows;            /* the most rows that share a packed tile */
    int key_group;             /* a step's `first` is a multiple of this power of two */
    portile_dtype query_dtype; /* f32, or bf16 in pairs, filled with zeros to a multiple of 32 */
    void (*begin)(void), (*end)(void);                /* optional, around a thread's steps */
    void (*pack)(const ptl_cpu_attention_step *step); /* tall only */
    /* scores = k*q' */
    void (*score)(const ptl_cpu_attention_step *step);
    /* weights = exp(logits - bases), which it adds to each lane's sum. */
    void (*weigh)(const ptl_cpu_attention_step *step, const float *bases, float *sums);
    /* acc = factors*acc + weights'*v */
    void (*add_values)(const ptl_cpu_attention_step *step);
    /* Optional: all of the above for a set of panels, a bit for each, that see all of a full tile
     * and only scale its scores. The step has all of the block's rows, whose panels follow each
     * other with widths rounded up to 32. Returns the panels that it left undone. */
    uint32_t (*run_plain_panels)(const ptl_cpu_attention_step *step, uint32_t panels, float scale,
                                 const float *bases, float *sums);
} ptl_cpu_attention_form;

typedef struct ptl_cpu_nonfinite {
    char *staged_v; /* room for a tile of v, whose rows may be there already */
    uint8_t *kinds; /* a byte for each of its elements */
    bool is_found;
    bool is_in_key[PTL_CPU_TILE_KEYS];
} ptl_cpu_nonfinite;

/* What a part of a mask does. */
enum { PTL_CPU_MASK_SHOWS = 1, PTL_CPU_MASK_HIDES = 2, PTL_CPU_MASK_ADDS = 4 };

typedef struct ptl_cpu_attention_kernels {
    int lanes;
    ptl_cpu_attention_form flat, tall;
    /* A matrix unit's form for bf16, if its `unit` is not NULL. */
    ptl_cpu_attention_form matrix;
    /* Turns scores into logits, raises each row's base to them, sets the factors, and shrinks the
     * sums by those. */
    void (*make_logits)(const ptl_cpu_attention_step *step, const ptl_cpu_logit_rule *rule,
                        float *bases, float *sums);
    /* Converts the first row of a mask to a bias, and returns what it does. */
    int (*read_mask)(const ptl_cpu_view *mask, int count, float *bias);
    /* Points the rows of v that hold NaN or Inf to copies with zeros in their place. */
    void (*take_nonfinite)(portile_dtype dtype, ptl_cpu_key_tile *tile, int cols,
                           ptl_cpu_nonfinite *taken);
    /* Adds those to the accumulators of the rows that see them. */
    void (*add_nonfinite)(const ptl_cpu_attention_step *step, const ptl_cpu_logit_rule *rule,
                          const ptl_cpu_nonfinite *taken, bool is_flat);
} ptl_cpu_attention_kernels;

#endif
