/* Runs the layer of sparse_layer.h, and checks it against dense attention under the same mask. */
#include "sparse_layer.h"

static activations queries, keys, values, result;

static int check_against_dense_attention(void)
{
    int mismatches = 0;
    for (int head = 0; head < HEADS; head++) {
        for (int m = 0; m < TOKENS; m++) {
            reference sums = {0};
            for (int n = 0; n <= m; n++)
                if (is_stored(m / BLOCK, n / BLOCK))
                    attend(&sums, queries[head][m], keys[head][n], values[head][n]);
            mismatches += count_mismatches(&sums, result[head][m]);
        }
    }
    printf("%d values differ from masked dense attention\n", mismatches);
    return mismatches == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(void)
{
    fill_randomly(queries, sizeof queries);
    fill_randomly(keys, sizeof keys);
    fill_randomly(values, sizeof values);

    const layer attention = make_layer();
    const portile_tensor q = make_dense(&attention, queries);
    const portile_tensor k = make_dense(&attention, keys);
    const portile_tensor v = make_dense(&attention, values);
    const portile_tensor out = make_dense(&attention, NULL);
    portile_attention_options options = PORTILE_ATTENTION_OPTIONS_INIT;
    options.is_causal = 1;
    must(portile_blocksparse_attention(attention.device, attention.layout, &q, &k, &v, &out, NULL,
                                       &options));
    must(portile_tensor_read(&out, result, sizeof result));

    portile_buffer_release(q.buffer);
    portile_buffer_release(k.buffer);
    portile_buffer_release(v.buffer);
    portile_buffer_release(out.buffer);
    release_layer(&attention);
    return check_against_dense_attention();
}
