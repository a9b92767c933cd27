/* Attention's cases with lengths around each tile's, forward and backward. */
#include "attention_cases.h"

static void offer(sweep_context *context, bool is_backward, int64_t d, attention_case spec)
{
    spec.d = spec.dv = d;
    spec.is_backward = is_backward;
    attention_offer(context, spec);
}

void attention_sweep_lengths(sweep_context *context, bool is_backward)
{
    /* Only the forward pass has tiles that need the last three. */
    static const int edges[] = {16, 32, 64, 128, 256, 80, 192, 384};
    const int lengths = 3 * (SWEEP_COUNT(edges) - (is_backward ? 3 : 0));
    const int64_t room = edges[lengths / 3 - 1] + 16;
    for (int i = 0; i < lengths; i++) {
        const int other = (7 * i + 11) % lengths;
        const int64_t m = edges[i / 3] + i % 3 - 1;
        const int64_t n = edges[other / 3] + other % 3 - 1;
        const int32_t length = (int32_t)m;
        for (int64_t d = 64; d <= 128; d *= 2) {
            offer(context, is_backward, d, (attention_case){TOKENS(m, n), .h = 2});
            offer(context, is_backward, d, (attention_case){TOKENS(m, m), CAUSAL});
        }
        const attention_case further[] = {
            {TOKENS(n, m), CAUSAL, .offset = m - n},
            {TOKENS(is_backward ? 70 : 150, room), .lengths = &length, .hides_nans = true},
            {TOKENS(room, room), WINDOW(m, i % 2 ? n : 0)},
            /* Decoding, which has no backward pass. */
            {TOKENS(1, m), .group = 4},
            {TOKENS(2, room), .group = 4, CAUSAL, .page_size = 16, .lengths = &length,
             .hides_nans = true},
        };
        for (int j = 0; j < SWEEP_COUNT(further) - (is_backward ? 2 : 0); j++)
            offer(context, is_backward, 64, further[j]);
    }
}
