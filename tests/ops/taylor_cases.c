/* The cases for Taylor attention. As a rule each runs forward and backward, and with and without
 * the causal mask. A causal chunk has 128 to 1024 tokens on OpenCL, or 128 under SHORT_CHUNKS. */
#include "taylor_trial.h"

#define SIZES(tokens, width, columns) .n = (tokens), .d = (width), .dv = (columns)
#define TOKENS(count, columns) SIZES(count, ANY_WIDTH, columns)
/* Then it is causal only if it says so. */
#define QUERIES(count) .has_m = true, .m = (count)
#define SCALED(value) .has_scale = true, .scale = (value)
#define SHORT_CHUNKS .tiles_per_launch = 2
#define EVERY_FORM(form) \
    .q = (form), .k = (form), .v = (form), .out = (form), .state = (form), .gradients = (form)
#define CANCELLING(a, b, one_in) \
    .cancelling = {a, b}, .cancels_one_in = (one_in), .checks_all = true
#define GAINS(...) .gains = {__VA_ARGS__}
/* One input is so small that its bf16 parts miss its last bits. */
#define BEYOND_PARTS(...) GAINS(__VA_ARGS__), .out_dtype = F32, SHORT_CHUNKS
/* The sums of v and of k[0]*v are 0 in the last column. */
#define HIDDEN_V(v, k) .last_v = {v, -(v)}, .first_k = {k, k}
#define CONSTANTS(q, k, v) .values = CONSTANT_VALUES, GAINS(q, k, v)

static const taylor_case both_ways[] = {
    /* Widths, each with a state going in, and with chunks that carry it on. */
    {NULL, SIZES(200, 16, 64), .batch = SHAPE(2), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(130, 0, 16), .batch = SHAPE(2), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(130, 1, 1), .batch = SHAPE(2), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(300, 5, 63), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(140, 16, 130), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(131, 17, 65), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(260, 32, 16), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(129, 33, 64), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(150, 64, 65), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(130, 65, 1), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(130, 128, 16), .past = 5, SHORT_CHUNKS},
    {NULL, SIZES(129, 256, 3), .past = 5, SHORT_CHUNKS},
    /* Without a state, few keys are all taken directly. */
    {NULL, SIZES(33, 5, 3), .batch = SHAPE(3), .repeat = true},
    {NULL, SIZES(40, 0, 3)},
    {NULL, SIZES(70, 32, 200)},
    {NULL, SIZES(70, 64, 64)},
    {NULL, SIZES(50, 128, 70)},
    {NULL, SIZES(9, 129, 5)},
    {NULL, SIZES(40, 256, 65)},

    /* Lengths. */
    {NULL, SIZES(1, 4, 5)},
    {NULL, SIZES(2, 2, 2), .past = 1},
    {NULL, TOKENS(15, 16)},
    {NULL, TOKENS(16, 16)},
    {NULL, TOKENS(17, 16)},
    {NULL, TOKENS(31, 8)},
    {NULL, TOKENS(32, 8)},
    {NULL, TOKENS(33, 8)},
    {NULL, SIZES(127, 3, 2)},
    {NULL, TOKENS(128, 16), SHORT_CHUNKS},
    {NULL, SIZES(129, 2, 2), SHORT_CHUNKS},
    {NULL, SIZES(255, 16, 8)},
    {NULL, SIZES(256, 16, 8)},
    {NULL, SIZES(257, 16, 8)},
    {NULL, SIZES(512, 32, 8)},
    {NULL, SIZES(513, 17, 8), .repeat = true},
    {NULL, SIZES(1023, 16, 16)},
    {NULL, SIZES(1024, 16, 64), .batch = SHAPE(2)},
    {NULL, SIZES(1025, 5, 65)},
    {NULL, SIZES(1100, 32, 64)},
    {NULL, SIZES(1025, 33, 8)},
    {NULL, SIZES(2100, 64, 16)},
    {NULL, SIZES(4200, 65, 2)},
    {NULL, SIZES(4097, 16, 63), .batch = SHAPE(2), .repeat = true},
    {"many heads", SIZES(5, 3, 4), .batch = SHAPE(700)},
    {"short batches", SIZES(4, 16, 16), .batch = SHAPE(400)},
    {"one query", SIZES(1500, 16, 64), QUERIES(1), .batch = SHAPE(2, 3)},
    {NULL, SIZES(7, 5, 16), QUERIES(300)},
    {NULL, SIZES(700, 17, 65), QUERIES(129)},
    {"no keys", SIZES(0, 16, 5), QUERIES(20), .batch = SHAPE(2)},
    {"no keys", SIZES(0, 16, 5), QUERIES(20), .mask = RANDOM_MASK},
    {"no tokens", SIZES(0, 16, 5)},
    {"no queries", SIZES(20, 16, 5), QUERIES(0)},
    {"no columns", SIZES(20, 16, 0)},
    {"no heads", SIZES(20, 16, 5), .batch = SHAPE(2, 0)},

    /* Long sums, in which tensor cores would drift toward zero. */
    {"a long sum", SIZES(100000, 4, 4)},
    {"a large mean", SIZES(60000, 4, 4), .values = POSITIVE_VALUES, .has_state = true},
    {"a large mean", SIZES(700, 64, 8), .values = POSITIVE_VALUES, .past = 20, SHORT_CHUNKS},

    /* Views. */
    {NULL, TOKENS(140, 24), .batch = SHAPE(2, 2), EVERY_FORM(HEADS_INSIDE), .past = 3},
    {NULL, TOKENS(150, 20), EVERY_FORM(TRANSPOSED), .past = 3, SHORT_CHUNKS},
    {NULL, TOKENS(150, 24), EVERY_FORM(REVERSED_ROWS), SHORT_CHUNKS},
    {NULL, TOKENS(133, 11), EVERY_FORM(UNFENCED), .past = 3, .mask = RANDOM_MASK,
     .mask_form = UNFENCED, SHORT_CHUNKS},
    {NULL, TOKENS(140, 64), EVERY_FORM(ALIGN_16), SHORT_CHUNKS},
    {NULL, TOKENS(150, 64), .q = ALIGN_2, .k = ALIGN_4, .v = ALIGN_8, .out = ALIGN_2,
     .gradients = ALIGN_4, SHORT_CHUNKS},
    {NULL, TOKENS(40, 16), EVERY_FORM(PLUS_1), .past = 3},
    {NULL, SIZES(150, 7, 20), .batch = SHAPE(2), .q = REVERSED, .k = STEPPED,
     .v = STEPPED | REVERSED, .out = STEPPED | REVERSED, .state = STEPPED | REVERSED,
     .gradients = STEPPED | REVERSED, .past = 3, .mask = RANDOM_MASK,
     .mask_form = STEPPED | REVERSED, SHORT_CHUNKS},

    /* Queries that share keys. */
    {"grouped heads", TOKENS(140, 9), .batch = SHAPE(2, 3), .key_batch = SHAPE(2, 1), SHORT_CHUNKS,
     .repeat = true},
    {"grouped heads", SIZES(600, 16, 8), .batch = SHAPE(2, 2), .key_batch = SHAPE(2, 1), .past = 9},
    {"grouped heads", TOKENS(1, 64), .batch = SHAPE(2, 4), .key_batch = SHAPE(2, 1), .past = 20},
    {NULL, SIZES(140, 5, 7), .batch = SHAPE(2, 3, 2), .key_batch = SHAPE(3, 1), .past = 4,
     .mask = RANDOM_MASK, SHORT_CHUNKS},
    {NULL, SIZES(140, 5, 7), .batch = SHAPE(2, 3), .k_batch = SHAPE(3), .v_batch = SHAPE(2, 1)},
    {NULL, SIZES(20, 5, 7), .batch = SHAPE(2, 3), .q_batch = NO_AXES},
    {NULL, SIZES(20, 5, 7), .batch = SHAPE(3), .k_batch = NO_AXES, .v_batch = NO_AXES, .past = 4},
    {"shared keys", SIZES(8192, 32, 32), QUERIES(16), .batch = SHAPE(256), .key_batch = NO_AXES},
    {"shared keys", SIZES(30, 16, 8), QUERIES(3), .batch = SHAPE(50), .key_batch = NO_AXES},
    {"no sharers", SIZES(20, 16, 5), .batch = SHAPE(2, 0), .key_batch = SHAPE(2, 1), .past = 3},

    {NULL, SIZES(300, 6, 5), SCALED(0)},
    {NULL, SIZES(300, 6, 5), SCALED(-0.7f)},
    {NULL, SIZES(300, 16, 5), SCALED(30)},

    /* Key masks. */
    {NULL, TOKENS(300, 9), .batch = SHAPE(2), .mask = RANDOM_MASK, .has_hidden_nan = true,
     SHORT_CHUNKS},
    {NULL, TOKENS(37, 70), .mask = RANDOM_MASK, .has_hidden_nan = true, .past = 3},
    {NULL, SIZES(700, 16, 5), .batch = SHAPE(4), .mask = LEFT_PADDING, .has_hidden_nan = true},
    {NULL, TOKENS(200, 5), .batch = SHAPE(2), .mask = LEFT_PADDING, .has_state = true,
     SHORT_CHUNKS},
    {"NaN in the padded queries", TOKENS(300, 5), .batch = SHAPE(2), .mask = LEFT_PADDING,
     .has_hidden_nan = true, .has_idle_nan = true, .is_causal = true, SHORT_CHUNKS},
    {NULL, SIZES(300, 16, 5), .mask = ALL_FALSE, .has_hidden_nan = true},
    {NULL, SIZES(20, 5, 5), .mask = ALL_FALSE, .has_hidden_nan = true, .past = 20},
    {NULL, SIZES(140, 5, 5), .batch = SHAPE(3), .mask = WHOLE_HEADS, .has_hidden_nan = true},
    {NULL, SIZES(140, 5, 5), .batch = SHAPE(2, 2), .mask = RANDOM_MASK, .mask_batch = SHAPE(2, 1),
     .has_hidden_nan = true},
    {NULL, SIZES(140, 5, 5), .batch = SHAPE(2), .mask = RANDOM_MASK, .mask_batch = NO_AXES},
    {"a mask for each sharer", SIZES(300, 5, 5), .batch = SHAPE(3), .k_batch = NO_AXES,
     .v_batch = NO_AXES, .mask = RANDOM_MASK},

    /* States. */
    {"decoding", TOKENS(1, 64), .batch = SHAPE(3), .past = 20},
    {"decoding", SIZES(1, 16, 65), .batch = SHAPE(70), .past = 20, .repeat = true},
    {"decoding", SIZES(1, 130, 3), .batch = SHAPE(2, 8), .key_batch = SHAPE(2, 1), .past = 9,
     EVERY_FORM(TRANSPOSED)},
    {"decoding", SIZES(1, 5, 255), .batch = SHAPE(6), .past = 9, .mask = RANDOM_MASK,
     .has_hidden_nan = true},
    {"decoding", SIZES(1, 5, 256), .past = 9},
    {"decoding", SIZES(1, 5, 6), .batch = SHAPE(2), .past = 9, .nan_in = 'v'},
    {"decoding", SIZES(1, 5, 6), .batch = SHAPE(2), .past = 9, .nan_in = 'k'},
    {"only the state", SIZES(0, 16, 9), QUERIES(3), .batch = SHAPE(2), .past = 30},
    {"a few tokens", SIZES(4, 16, 8), .batch = SHAPE(2, 2), .key_batch = SHAPE(2, 1), .past = 20,
     .mask = RANDOM_MASK, .has_hidden_nan = true},
    {"a few tokens", SIZES(6, 16, 8), .past = 20, .nan_from = 4},
    {"a long past", SIZES(20, 16, 8), .past = 3000},
    {"only the state", TOKENS(0, 9), QUERIES(40), .past = 30},
    {"only the state", SIZES(0, 16, 9), QUERIES(40), .past = 30, .is_causal = true},
    {"an empty state", SIZES(0, 16, 9), QUERIES(5), .has_state = true},
    {"an empty state", SIZES(1100, 16, 9), .has_state = true, .repeat = true},
    {"only keys", TOKENS(300, 9), QUERIES(0), .past = 5},
    {"only keys", SIZES(40, 16, 9), QUERIES(0), .past = 5, .is_causal = true},
    {"no columns", SIZES(300, 16, 0), .past = 5},
    {"no tokens", SIZES(0, 16, 5), .past = 5},

    /* NaN and Inf, in the second of three chunks or among few keys. */
    {NULL, TOKENS(270, 6), .nan_in = 'q', SHORT_CHUNKS, .past = 3},
    {NULL, TOKENS(270, 6), .nan_in = 'k', SHORT_CHUNKS, .past = 3},
    {NULL, TOKENS(270, 6), .nan_in = 'v', SHORT_CHUNKS, .past = 3},
    {NULL, SIZES(270, 5, 6), .nan_in = 'q', .is_infinite = true, SHORT_CHUNKS, .has_state = true},
    {NULL, SIZES(270, 5, 6), .nan_in = 'k', .is_infinite = true, SHORT_CHUNKS, .has_state = true},
    {NULL, SIZES(270, 5, 6), .nan_in = 'v', .is_infinite = true, SHORT_CHUNKS, .has_state = true},
    {NULL, SIZES(40, 16, 6), .batch = SHAPE(2), .nan_in = 'q', .mask = RANDOM_MASK},
    {NULL, SIZES(40, 16, 6), .batch = SHAPE(2), .nan_in = 'k'},
    {NULL, SIZES(40, 16, 70), .batch = SHAPE(2), .nan_in = 'v', .is_infinite = true},
    {"later tokens", SIZES(128, 16, 8), .nan_from = 100, .is_causal = true},
    {"later tokens", SIZES(640, 16, 8), .nan_from = 612, .is_causal = true},

    /* Features that cancel. */
    {"cancelling", SIZES(1, 2, 1), CANCELLING(100, 100, 1), CONSTANTS(1, 1, 1), SCALED(1)},
    {"cancelling", SIZES(600, 2, 1), CANCELLING(100, 100, 1), CONSTANTS(1, 1, 1), SCALED(1)},
    {"cancelling", SIZES(30, 16, 8), CANCELLING(100, 100, 1), SCALED(1)},
    {"cancelling", SIZES(530, 16, 4), CANCELLING(100, 100, 1), SCALED(1)},
    {"cancelling", TOKENS(2500, 4), QUERIES(20), CANCELLING(100, 100, 3), SCALED(1)},
    {"a few cancelling rows", TOKENS(400, 4), CANCELLING(100, 96, 37), SCALED(0.3f), SHORT_CHUNKS,
     .repeat = true},
    {"a few cancelling rows", SIZES(280, 8, 66), CANCELLING(100, 96, 37), .batch = SHAPE(2),
     .key_batch = NO_AXES, .mask = RANDOM_MASK, .has_hidden_nan = true, SHORT_CHUNKS},
    {"slightly cancelling", SIZES(530, 8, 4), CANCELLING(8, 8, 5), SCALED(1), .out_dtype = F32},
    {"cancelling, and an empty state", TOKENS(300, 4), CANCELLING(100, 96, 7), .has_state = true,
     SHORT_CHUNKS},
    {"cancelling, and an empty state", SIZES(1, 2, 1), CANCELLING(100, 100, 1), SCALED(1),
     .has_state = true},
    {"cancelling, and a harmless state", TOKENS(300, 4), CANCELLING(100, 96, 7), .past = 20,
     .is_past_harmless = true, SHORT_CHUNKS},
    {"a cancelling state", TOKENS(140, 4), CANCELLING(100, 96, 100), SCALED(0.25f), .past = 100,
     SHORT_CHUNKS},
    {"a cancelling state", SIZES(0, 16, 4), QUERIES(20), CANCELLING(100, 100, 3), .past = 100},
    {"a cancelling state", TOKENS(1, 4), CANCELLING(100, 96, 1), SCALED(0.25f), .past = 100},
    {"a cancelling state", SIZES(3, 16, 4), CANCELLING(100, 96, 3), .past = 100},
    {"a slightly cancelling state", SIZES(20, 8, 4), CANCELLING(8, 8, 5), SCALED(1), .past = 100,
     .out_dtype = F32},

    /* Features that overflow or underflow. */
    {"large keys", SIZES(4096, 4, 2), CONSTANTS(1e-18f, 1e18f, 0.001f)},
    {"large keys", SIZES(20, 4, 2), CONSTANTS(1e-18f, 1e18f, 0.001f)},
    {"large keys", SIZES(1000, 4, 2), GAINS(1e-18f, 1e18f, 1)},
    {"large queries", SIZES(600, 4, 2), GAINS(1e20f, 1e-20f, 1)},
    {"large keys and values", SIZES(600, 4, 2), GAINS(1e-7f, 1e7f, 1e25f)},
    {"a tiny scale and large weights", SIZES(40, 4, 2), GAINS(1e14f, 1e15f, 1), SCALED(1e-12f)},
    {"small keys", SIZES(600, 4, 2), GAINS(4e18f, 2e-19f, 1)},
    {"tiny values", TOKENS(300, 6), GAINS(1e5f, 1e-5f, 1e-33f, 1e15f), SHORT_CHUNKS},
    {"tiny values", SIZES(300, 5, 70), GAINS(1e5f, 1e-5f, 1e-33f, 1e15f), SHORT_CHUNKS},
    {"a hidden column of tiny values", SIZES(140, 20, 6), BEYOND_PARTS(1e5f, 1e-5f, 1),
     HIDDEN_V(0x1p-120f, 0x1p-17f)},
    {"tiny values and a state", SIZES(20, 4, 2), GAINS(1e5f, 1e-5f, 1e-33f), .past = 20,
     .checks_all = true},
    {"tiny values and a state", SIZES(1, 4, 2), GAINS(1e5f, 1e-5f, 1e-33f), .past = 20,
     .checks_all = true},
    {"tiny values that cancel in a state", SIZES(1, 4, 2), GAINS(1e5f, 1e-5f, 0x1p-110f),
     .past = 20, .alternates_v = true, .checks_all = true},
    {"tiny values that cancel in a state", SIZES(20, 4, 2), GAINS(1e5f, 1e-5f, 0x1p-110f),
     .past = 20, .alternates_v = true, .checks_all = true},
    {"tiny values that a state hides", SIZES(1, 4, 2), GAINS(1e5f, 1e-5f, 0x1p-120f), .past = 20,
     .alternates_v = true, .first_k = {0x1p-17f, 0x1p-17f}, .checks_all = true},
    {"tiny values that a state hides", SIZES(20, 4, 2), GAINS(1e5f, 1e-5f, 0x1p-120f), .past = 20,
     .alternates_v = true, .first_k = {0x1p-17f, 0x1p-17f}, .checks_all = true},
    {"small values and a state", SIZES(1, 4, 2), GAINS(1e3f, 1e-3f, 1e-20f), .past = 20,
     .checks_all = true},
    {"large queries and a state", SIZES(20, 4, 2), GAINS(1e10f, 1e-10f, 1), .past = 20,
     .checks_all = true},
    {"large queries and a state", SIZES(1, 4, 2), GAINS(1e10f, 1e-10f, 1), .past = 20,
     .checks_all = true},
    {"an overflowed state", SIZES(1, 4, 2), CONSTANTS(1e-18f, 1e18f, 0.001f), .past = 4096,
     .checks_all = true},
    {"keys that f16 can't square", TOKENS(300, 4), GAINS(1e-3f, 1e3f, 1e3f), .out_dtype = F32,
     SHORT_CHUNKS},
    {"an overflowed state", SIZES(5, 4, 2), CONSTANTS(1e-18f, 1e18f, 0.001f), .past = 4096,
     .checks_all = true},

    /* Enough segments that a large GPU sums them in runs, of which the last is short. */
    {"runs", SIZES(1300, 4, 4), .batch = SHAPE(290), .mask = LEFT_PADDING, .is_causal = true},
    {"runs", SIZES(700, 4, 4), .batch = SHAPE(90, 3), .key_batch = SHAPE(90, 1), .past = 3,
     .is_causal = true},
    {"rounds of heads", SIZES(300, 16, 64), .batch = SHAPE(130),
     .workspace_bytes = LEAST_WORKSPACE},
    {"rounds of tokens", SIZES(30001, 16, 64), .workspace_bytes = LEAST_WORKSPACE, .past = 5},
    {"rounds of runs", SIZES(66001, 4, 2), .batch = SHAPE(7), .is_causal = true,
     .workspace_bytes = 3 * LEAST_WORKSPACE, .has_state = true},
    {"rounds of both", SIZES(2100, 64, 65), .batch = SHAPE(2), .workspace_bytes = LEAST_WORKSPACE,
     .has_state = true},
    {"too wide for the work space", SIZES(40, 256, 64), .workspace_bytes = LEAST_WORKSPACE,
     .has_state = true, .may_be_refused = true},
    /* As with a million tokens, where the work space has room for more than a round takes. */
    {"a short last round", SIZES(900, 5, 6), .batch = SHAPE(3), .tiles_per_launch = 3},
    {"a round for each chunk", SIZES(400, 5, 6), .batch = SHAPE(2, 2), .key_batch = SHAPE(2, 1),
     .tiles_per_launch = 1, .past = 5},
};

static const taylor_case only_forward[] = {
    {NULL, TOKENS(600, 9), .pieces = UNEVEN_PIECES},
    {NULL, SIZES(260, 16, 65), .pieces = UNEVEN_PIECES, .batch = SHAPE(2, 2),
     .key_batch = SHAPE(2, 1), .past = 7, .mask = RANDOM_MASK, .has_hidden_nan = true},
    {NULL, TOKENS(20, 64), .pieces = TOKEN_BY_TOKEN, .batch = SHAPE(2)},
    {NULL, SIZES(24, 5, 3), .pieces = TOKEN_BY_TOKEN, .batch = SHAPE(2), .mask = LEFT_PADDING,
     .has_hidden_nan = true},
    {NULL, SIZES(60, 5, 6), .pieces = UNEVEN_PIECES, .nan_in = 'v'},
    {NULL, TOKENS(500, 9), QUERIES(20), .pieces = TWO_SHARDS, .batch = SHAPE(2)},
    /* Enough keys that Hopper takes longer segments for 16-bit results. */
    {"over a million keys", SIZES(1100, 4, 4), .batch = SHAPE(960), .is_causal = true},
    {"a denominator that overflows", SIZES(4096, 4, 2), QUERIES(3),
     CONSTANTS(0x1p30f, 0x1p30f, 0.001f), .checks_all = true},
    {"weights that overflow", SIZES(20, 4, 2), CONSTANTS(1e10f, 1e10f, 0.001f), .checks_all = true},
    {"huge queries", SIZES(140, 20, 70), BEYOND_PARTS(1e36f, 1e-36f, 1)},
    {"huge keys", SIZES(140, 20, 6), BEYOND_PARTS(1e-36f, 1e36f, 1)},
    {"huge keys and a small scale", SIZES(140, 20, 6), BEYOND_PARTS(1e-33f, 1e37f, 1),
     SCALED(1e-5f)},
    {"tiny values into a state", SIZES(140, 20, 66), BEYOND_PARTS(1, 1e10f, 1e-37f), QUERIES(0),
     .batch = SHAPE(2), .mask = RANDOM_MASK, .has_hidden_nan = true, .past = 3},
    {"hidden columns into a state", SIZES(270, 20, 6), BEYOND_PARTS(1, 1, 1), .has_state = true,
     .last_v = {0x1p-120f, -0x1p-120f}, .first_k = {0x1p-100f, -0x1p-100f}},
    {"tiny pair products into a state", SIZES(270, 20, 6), BEYOND_PARTS(1, 1e-18f, 1e25f),
     .has_state = true},
};

static const taylor_case only_backward[] = {
    {NULL, TOKENS(270, 6), .nan_in = 'g', SHORT_CHUNKS},
    {NULL, SIZES(270, 5, 6), .nan_in = 'g', .is_infinite = true, SHORT_CHUNKS, .past = 3},
    {NULL, SIZES(40, 16, 70), .nan_in = 'g', .batch = SHAPE(2), .mask = RANDOM_MASK},
    {NULL, TOKENS(140, 20), .mixes_types = true, SHORT_CHUNKS},
    {"one state for all", SIZES(40, 16, 8), .batch = SHAPE(3), .state_batch = NO_AXES, .past = 9},
    {"a large mean", SIZES(300, 2, 2), QUERIES(20000), .values = POSITIVE_VALUES,
     .checks_all = true},
    /* The queries' state would leave f32's range. */
    {"a small loss", TOKENS(300, 6), GAINS(1e-5f, 1e5f, 1e10f, 1e-30f), SHORT_CHUNKS},
    {"a small loss", SIZES(300, 5, 70), GAINS(1e-7f, 1e7f, 1, 1e-25f), .past = 5, SHORT_CHUNKS},
    {"a small loss and large values", SIZES(300, 5, 70), GAINS(1, 1, 1e25f, 1e-37f), SHORT_CHUNKS},
    {"a small loss and large weights", TOKENS(300, 6), GAINS(1e5f, 1e5f, 1e15f, 1e-25f),
     SHORT_CHUNKS},
    {"tiny queries", TOKENS(300, 6), GAINS(1e-20f, 1, 1e25f, 1e-25f), SHORT_CHUNKS},
    {"tiny keys", TOKENS(300, 6), GAINS(1, 1e-25f, 1e-20f, 1e25f), SHORT_CHUNKS},
    {"a large loss", TOKENS(300, 6), GAINS(1e5f, 1e-5f, 1, 1e30f), SHORT_CHUNKS},
    {"a large loss", SIZES(300, 5, 6), GAINS(1e5f, 1e-5f, 1e-20f, 1e30f), SHORT_CHUNKS},
    {"a tiny loss and large values", SIZES(140, 20, 70), BEYOND_PARTS(1, 1, 1e25f, 1e-37f),
     .past = 5, .mask = RANDOM_MASK},
    {"a tiny loss and shared keys", SIZES(30, 20, 6), BEYOND_PARTS(1, 1, 1e25f, 1e-37f),
     .batch = SHAPE(2, 2), .key_batch = SHAPE(2, 1)},
    {"tiny values and a large loss", SIZES(40, 20, 6), BEYOND_PARTS(1, 1, 1e-37f, 1e25f)},
    {"tiny keys and large values", SIZES(140, 20, 6), BEYOND_PARTS(1, 1e-37f, 1e25f, 1)},
    {"tiny queries and a large loss", SIZES(140, 20, 6), BEYOND_PARTS(1e-36f, 1, 1, 1e25f)},
    {"a tiny loss and large values that cancel", SIZES(140, 20, 6),
     BEYOND_PARTS(1e-5f, 1, 0x1p83f, 1e-37f), .alternates_v = true},
    {"tiny queries and large values that cancel", SIZES(140, 20, 6),
     BEYOND_PARTS(1e-25f, 1, 0x1p83f, 1e-16f), .alternates_v = true},
    {"tiny keys and large values that cancel", SIZES(140, 20, 6),
     BEYOND_PARTS(1, 1e-37f, 0x1p83f, 1), .alternates_v = true},
    {"a large loss and tiny values that cancel", SIZES(140, 20, 6),
     BEYOND_PARTS(1, 1e-6f, 0x1p-122f, 1e25f), .alternates_v = true},
    {"a tiny column of queries", SIZES(140, 20, 6), BEYOND_PARTS(1, 1, 1e25f, 1),
     .first_gains = {3e-37f, 0}},
    {"a tiny column of keys", SIZES(140, 20, 6), BEYOND_PARTS(1, 1, 1, 1e25f),
     .first_gains = {0, 1e-37f}},
    {"a tiny column of queries and one large value", SIZES(140, 20, 6), BEYOND_PARTS(1, 1, 1, 1),
     .first_gains = {3e-37f, 0}, .first_v = 1e25f},
    {"a small column of queries", SIZES(140, 20, 6), BEYOND_PARTS(1, 1, 1e25f, 1e-18f),
     .first_gains = {1e-24f, 0}},
    {"a small column of keys", SIZES(140, 20, 6), BEYOND_PARTS(1, 1, 1e-20f, 1e30f),
     .first_gains = {0, 1e-24f}},
    {"a tiny column of keys that cancels", SIZES(140, 20, 6), BEYOND_PARTS(1, 1, 1e-18f, 1e30f),
     .first_k = {0x1p-100f, -0x1p-100f}},
    {"a hidden column of large values", SIZES(140, 20, 70), BEYOND_PARTS(1e-25f, 1, 1, 1e-18f),
     HIDDEN_V(0x1p83f, 1)},
    {"a hidden column of large values in a state", SIZES(0, 20, 6), QUERIES(40), .past = 20,
     BEYOND_PARTS(1, 1, 1, 1e-37f), HIDDEN_V(0x1p83f, 1)},
    {"a large mean and large keys", SIZES(140, 20, 6), BEYOND_PARTS(1e-7f, 1e7f, 1e11f, 2e11f)},
    {"some tiny values among large ones", SIZES(270, 20, 6), BEYOND_PARTS(1, 1, 1e20f, 1),
     .tiny_one_in = 50},
    {"some tiny values", SIZES(270, 20, 20), BEYOND_PARTS(1, 1, 1, 2e4f), .tiny_one_in = 50,
     .batch = SHAPE(2), .key_batch = NO_AXES, .past = 5},
    {"some tiny values and cancelling rows", SIZES(140, 20, 6), BEYOND_PARTS(1, 1, 1, 2e4f),
     .tiny_one_in = 50, CANCELLING(100, 96, 270)},
};

/* An f32 result shows the most, but 16-bit ones take a quicker way on a matrix unit. */
static portile_dtype result_type(const taylor_case *spec, taylor_result chosen, int index,
                                 bool needs_range)
{
    const int turn = index + spec->is_causal + (spec->dtype == F16);
    const bool prefers_f32 = spec->dtype == F32 ? turn % 8 != 7 : turn % 2 == 0;
    if (chosen == ANY_RESULT ? prefers_f32 : chosen == F32_RESULT)
        return F32;
    if (needs_range)
        return BF16;
    return spec->dtype == F32 || index % 5 == 4 ? F16 + index / 2 % 2 : spec->dtype;
}

static void offer_case(sweep_context *context, const taylor_case *given, int index,
                       bool is_backward)
{
    const int64_t tokens = op_shape_count(&given->batch) * (given->past + given->n + given->m);
    float largest_gain = fmaxf(given->first_v, given->last_v[0]);
    for (int i = 0; i < SWEEP_COUNT(given->gains); i++)
        largest_gain = given->gains[i] > largest_gain ? given->gains[i] : largest_gain;
    /* In f16 they would be zeros, and the case would no longer be what it says. */
    const bool has_small_values = given->gains[TAYLOR_V] != 0 && given->gains[TAYLOR_V] < 1e-8f;
    const taylor_offer offer = {index,
                                given->d,
                                given->q | given->k | given->v | given->out,
                                .needs_f32_result = given->out_dtype == F32 || given->mixes_types,
                                .tokens = tokens,
                                .needs_range = largest_gain > 1e4f || has_small_values};
    taylor_choice choices[TAYLOR_MOST_CHOICES];
    const int count = taylor_choose(context, offer, choices);
    for (int i = 0; i < count; i++) {
        bool first = given->is_causal, last = given->is_causal || !given->has_m;
        /* Oclgrind takes seconds over the smallest case, so there the cases take turns. */
        if (first != last && sweep_is_oclgrind(context))
            first = last = (index + index / 4 + i) % 2;
        for (int is_causal = first; is_causal <= last; is_causal++) {
            taylor_case spec = *given;
            spec.is_backward = is_backward;
            spec.is_causal = is_causal;
            spec.dtype = choices[i].dtype;
            spec.d = choices[i].d;
            taylor_fit_values(choices[i].rows, &spec.dv, &spec.v);
            if (!spec.out_dtype)
                spec.out_dtype = result_type(&spec, choices[i].result, index, offer.needs_range);
            taylor_run_case(context, &spec);
        }
    }
}

static void sweep_forward(sweep_context *context)
{
    for (int i = 0; i < SWEEP_COUNT(both_ways); i++)
        offer_case(context, &both_ways[i], i, false);
    for (int i = 0; i < SWEEP_COUNT(only_forward); i++)
        offer_case(context, &only_forward[i], 1 + i, false);
}

static void sweep_backward(sweep_context *context)
{
    for (int i = 0; i < SWEEP_COUNT(both_ways); i++)
        offer_case(context, &both_ways[i], i, true);
    for (int i = 0; i < SWEEP_COUNT(only_backward); i++)
        offer_case(context, &only_backward[i], 1 + i, true);
    for (int is_causal = 0; is_causal < 2 && sweep_is_host(context) && sweep_owns(context, 0);
         is_causal++)
        taylor_run_case(context,
                        &(taylor_case){"against differences", SIZES(7, 3, 2), .batch = SHAPE(2, 2),
                                       .key_batch = SHAPE(2, 1), .dtype = F32, .out_dtype = F32,
                                       .past = 2, .mask = RANDOM_MASK, .is_causal = is_causal,
                                       .is_backward = true, .checks_reference = true});
}

/* An OpenCL device has no thread pool of ours, and would compile for seconds. */
static void contend(sweep_context *context, int seed, bool is_backward)
{
    if (sweep_is_host(context))
        taylor_run_case(context, &(taylor_case){SIZES(300 + seed, 16, is_backward ? 4 : 16),
                                                .dtype = F32, .out_dtype = F32,
                                                .is_causal = seed % 2, .is_backward = is_backward});
}

static void contend_forward(sweep_context *context, int seed)
{
    contend(context, seed, false);
}

static void contend_backward(sweep_context *context, int seed)
{
    contend(context, seed, true);
}

const op_group taylor_group = {"taylor", sweep_forward, taylor_generate, 2, contend_forward};
const op_group taylor_backward_group = {"taylor-backward", sweep_backward, taylor_generate_backward,
                                        2, contend_backward};
