/* When a query's gradients can't pass through a state. Kernels include this too, so it has only
 * macros.
 *
 * The backward pass sums d_out and d_out.out, over the query's denominator, times pairs of its
 * factors. Large factors can overflow that sum, and large keys magnify what underflowed in it.
 * `query` is the sum of the query's squared factors, and `keys` that of all its state's keys. */
#ifndef PTL_TAYLOR_RANGE_H
#define PTL_TAYLOR_RANGE_H

/* Only then need d_out be looked at. */
#define PTL_TAYLOR_HAS_LARGE_FACTORS(query, keys, denominator) \
    ((query) > 1024 || (keys) > 1024 * (denominator))

/* `size` is the magnitude of d_out.out, or the largest in d_out. It is finite. */
#define PTL_TAYLOR_LEAVES_RANGE(size, query, keys, denominator) \
    ((size) > 0 &&                                              \
     ((size) / (denominator) < 0x1p-126F * (keys) || (size) / (denominator) * (query) > 0x1p100F))

#endif
