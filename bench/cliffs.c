/* Times square products that could be slow for their values or their new result, each beside the
 * same product on ordinary values with its result in place. */
#include <portile/portile.h>

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 5, LARGEST_SIDE = 16384 };

#define BURST_SECONDS 0.02

typedef enum values {
    ORDINARY,
    NAN_COLUMN,
    INFINITIES,
    VANISHING,
    TINY,
    OVERFLOWING,
    WHOLE_RANGE,
    RISING
} values;

typedef struct product {
    const char *title;
    portile_dtype dtype;
    portile_precision precision;
    values left;
    bool has_new_result;
} product;

static const product products[] = {
    {"f16, a new result", PORTILE_F16, PORTILE_PRECISION_DEFAULT, ORDINARY, true},
    {"f32, a new result", PORTILE_F32, PORTILE_PRECISION_DEFAULT, ORDINARY, true},
    {"f32, a column of NaN", PORTILE_F32, PORTILE_PRECISION_DEFAULT, NAN_COLUMN, false},
    {"tf32, a column of NaN", PORTILE_F32, PORTILE_PRECISION_TF32, NAN_COLUMN, false},
    {"f32, all Inf", PORTILE_F32, PORTILE_PRECISION_DEFAULT, INFINITIES, false},
    {"f32, vanishing weights", PORTILE_F32, PORTILE_PRECISION_DEFAULT, VANISHING, false},
    {"f32, all near 1e-35", PORTILE_F32, PORTILE_PRECISION_DEFAULT, TINY, false},
    {"f32, sums that overflow", PORTILE_F32, PORTILE_PRECISION_DEFAULT, OVERFLOWING, false},
    {"f32, every exponent", PORTILE_F32, PORTILE_PRECISION_DEFAULT, WHOLE_RANGE, false},
    {"f32, rising exponents", PORTILE_F32, PORTILE_PRECISION_DEFAULT, RISING, false},
};

static portile_device *device;
static int64_t side;

static void require(bool holds, const char *problem)
{
    if (holds)
        return;
    (void)fprintf(stderr, "%s\n", problem ? problem : portile_last_error());
    exit(2);
}

static double now(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static float value_at(values kind, int64_t row, int64_t col)
{
    const float random = (float)(2 * drand48() - 1);
    switch (kind) {
    case NAN_COLUMN:
        return col == side - 1 ? NAN : random;
    case INFINITIES:
        return random * INFINITY;
    case VANISHING:
        return expf(random - 0.25f * (float)llabs(row - col));
    case TINY:
        return random * 1e-35f;
    case OVERFLOWING:
        return random * 1e38f;
    case WHOLE_RANGE:
        return ldexpf(random, (int)(lrand48() % 280) - 149);
    case RISING:
        return ldexpf(random, (int)(col * 270 / side) - 149);
    default:
        return random;
    }
}

static portile_tensor make_matrix(portile_dtype dtype, const float *data)
{
    portile_tensor made;
    require(!portile_tensor_create(device, dtype, 2, (int64_t[]){side, side}, data, &made), NULL);
    return made;
}

static portile_tensor make_operand(portile_dtype dtype, values kind)
{
    float *data = malloc((size_t)(side * side) * sizeof *data);
    require(data, "there is no memory for the values");
    for (int64_t i = 0; i < side * side; i++)
        data[i] = value_at(kind, i / side, i % side);
    portile_tensor floats = make_matrix(PORTILE_F32, data);
    const portile_tensor made = make_matrix(dtype, NULL);
    require(!portile_copy(device, &floats, &made, NULL), NULL);
    portile_tensor_release(&floats);
    free(data);
    return made;
}

/* Seconds a call. As in a Python loop, a new result is made before the last one is dropped. */
static double time_burst(const product *of, const portile_tensor *a, const portile_tensor *b,
                         int calls)
{
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.precision = of->precision;
    portile_tensor c = make_matrix(of->dtype, NULL);
    require(!portile_device_wait(device), NULL);
    (void)nanosleep(&(struct timespec){.tv_nsec = 15000000}, NULL);
    const double start = now();
    for (int call = 0; call < calls; call++) {
        portile_tensor last = c;
        if (of->has_new_result)
            c = make_matrix(of->dtype, NULL);
        require(!portile_matmul(device, a, b, &c, &options), NULL);
        if (of->has_new_result)
            portile_tensor_release(&last);
    }
    require(!portile_device_wait(device), NULL);
    const double seconds = (now() - start) / calls;
    portile_tensor_release(&c);
    return seconds;
}

static int compare_times(const void *left, const void *right)
{
    const double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static void time_pair(const product *awkward)
{
    const product pair[] = {{"", awkward->dtype, awkward->precision, ORDINARY, false}, *awkward};
    portile_tensor b = make_operand(awkward->dtype, ORDINARY);
    portile_tensor a[2];
    int calls[2];
    for (int i = 0; i < 2; i++) {
        a[i] = make_operand(awkward->dtype, pair[i].left);
        (void)time_burst(&pair[i], &a[i], &b, 1);
        calls[i] = (int)ceil(BURST_SECONDS / time_burst(&pair[i], &a[i], &b, 2));
    }
    double times[2][ROUNDS];
    for (int turn = 0; turn < 2 * ROUNDS; turn++)
        times[turn % 2][turn / 2] = time_burst(&pair[turn % 2], &a[turn % 2], &b, calls[turn % 2]);
    for (int i = 0; i < 2; i++) {
        qsort(times[i], ROUNDS, sizeof **times, compare_times);
        portile_tensor_release(&a[i]);
    }
    portile_tensor_release(&b);
    const double usual = times[0][ROUNDS / 2];
    const double found = times[1][ROUNDS / 2];
    printf("| %-23s | %9.3f | %12.3f | %5.2f |\n", awkward->title, found * 1e3, usual * 1e3,
           found / usual);
}

int main(int count, char **arguments)
{
    side = count == 3 ? strtol(arguments[2], NULL, 10) : 0;
    require(side > 0 && side <= LARGEST_SIDE, "Usage: cliffs DEVICE N, with N from 1 to 16384");
    require(!portile_device_open(arguments[1], NULL, &device), NULL);
    printf("| %-23s | %9s | %12s | %5s |\n|---|---|---|---|\n", "Case", "ms", "Ordinary, ms",
           "Ratio");
    for (size_t i = 0; i < sizeof products / sizeof *products; i++)
        time_pair(&products[i]);
    portile_device_release(device);
    return 0;
}
