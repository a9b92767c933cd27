#include "definitions.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>

#define RELATIVE_ERROR 2e-6
/* A logit is rounded to f32, and exp() turns that absolute error into a relative one. */
#define ERROR_PER_LOGIT 3e-7

void sweep_define_softmax(const double *logits, int64_t count, double if_all_masked,
                          sweep_exact *out)
{
    double largest = -INFINITY;
    bool is_spoilt = false;
    for (int64_t n = 0; n < count; n++) {
        largest = logits[n] > largest ? logits[n] : largest;
        is_spoilt |= !(logits[n] < INFINITY);
    }
    if (is_spoilt || largest == -INFINITY) {
        for (int64_t n = 0; n < count; n++)
            out[n] = (sweep_exact){is_spoilt ? NAN : if_all_masked, 0};
        return;
    }
    double sum = 0;
    for (int64_t n = 0; n < count; n++) {
        out[n] = (sweep_exact){exp(logits[n] - largest), 0};
        sum += out[n].value;
    }
    for (int64_t n = 0; n < count; n++) {
        out[n].value /= sum;
        if (logits[n] > -INFINITY)
            out[n].slack =
                FLT_MIN + out[n].value * (RELATIVE_ERROR +
                                          ERROR_PER_LOGIT * (fabs(logits[n]) + fabs(largest)));
    }
}

void sweep_define_softmax_gradient(const double *y, const double *dy, int64_t count, double scale,
                                   sweep_exact *out)
{
    double sum = 0;
    double magnitude = 0;
    for (int64_t n = 0; n < count; n++) {
        sum += y[n] * dy[n];
        magnitude += fabs(y[n] * dy[n]);
    }
    for (int64_t n = 0; n < count; n++)
        out[n] = (sweep_exact){scale * y[n] * (dy[n] - sum),
                               FLT_MIN +
                                   RELATIVE_ERROR * fabs(scale * y[n]) * (fabs(dy[n]) + magnitude)};
}

static double weigh(double score)
{
    return 1 + score + score * score / 2;
}

void sweep_define_taylor(const sweep_taylor_head *head, const double *query, int64_t keys,
                         sweep_exact *out)
{
    double weights = 0;
    double ceilings = 0; /* the weights as they would be if no term of a score cancelled */
    for (int64_t j = 0; j < head->dv; j++)
        out[j] = (sweep_exact){0, 0};
    for (int64_t n = 0; n < keys; n++) {
        double score = 0;
        double magnitude = 0;
        for (int64_t i = 0; i < head->d; i++) {
            const double term = head->scale * query[i] * head->k[n * head->d + i];
            score += term;
            magnitude += fabs(term);
        }
        const double weight = weigh(score);
        const double ceiling = weigh(magnitude);
        weights += weight;
        ceilings += ceiling;
        for (int64_t j = 0; j < head->dv; j++) {
            out[j].value += weight * head->v[n * head->dv + j];
            out[j].slack += ceiling * fabs(head->v[n * head->dv + j]);
        }
    }
    for (int64_t j = 0; j < head->dv; j++) {
        out[j].value /= weights;
        out[j].slack = RELATIVE_ERROR * (out[j].slack + fabs(out[j].value) * ceilings) / weights;
    }
}
