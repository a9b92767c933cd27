/* Stored results refer to a workload by name, so neither a row nor the draw may ever change. */
#include "shape_sets.h"

#include "bench/cli/cli.h"

#include <math.h>
#include <string.h>

enum { RANDOM_SEED = 2026, RANDOM_DRAWS = 21, SHORTEST_SIDE = 64, LONGEST_SIDE = 8192 };
enum { ODD_ONE_IN = 7, SMALL_SIDE = 256, SMALL_BATCHES = 4 };

const char *const shape_set_names[SHAPE_SET_COUNT] = {"model", "random"};

/* Which sides are stored transposed. A linear layer stores its weight as N x K, so its forward pass
 * is NT, its input's gradient NN and its weight's gradient TN. */
typedef enum layout { NN, NT, TN, LAYOUT_COUNT } layout;

typedef struct shape {
    const char *name;
    portile_dtype dtype;
    layout stored;
    int64_t batches, m, n, k;
} shape;

/* clang-format off */
static const shape listed[] = {
    /* Decoding: Llama 3 8B, Qwen2.5 7B, Llama 3.2 1B and Llama 2 7B. */
    {"model-decode1-qkv",     PORTILE_BF16, NT, 1, 1,  6144,  4096},
    {"model-decode1-down",    PORTILE_BF16, NT, 1, 1,  4096,  14336},
    {"model-decode1-1b-out",  PORTILE_BF16, NT, 1, 1,  2048,  2048},
    {"model-decode1-logits",  PORTILE_F16,  NT, 1, 1,  32000, 4096},
    {"model-decode4-up",      PORTILE_BF16, NT, 1, 4,  18944, 3584},
    {"model-decode8-out",     PORTILE_BF16, NT, 1, 8,  4096,  4096},
    {"model-decode16-up",     PORTILE_F16,  NT, 1, 16, 11008, 4096},
    {"model-decode32-qkv",    PORTILE_BF16, NT, 1, 32, 4608,  3584},
    {"model-decode64-down",   PORTILE_BF16, NT, 1, 64, 4096,  14336},
    /* Prompts, in the same models. */
    {"model-prompt128-up",    PORTILE_BF16, NT, 1, 128,  14336, 4096},
    {"model-prompt333-out",   PORTILE_BF16, NT, 1, 333,  4096,  4096},
    {"model-prompt512-down",  PORTILE_F16,  NT, 1, 512,  4096,  11008},
    {"model-prompt1100-qkv",  PORTILE_BF16, NT, 1, 1100, 4608,  3584},
    {"model-prompt2048-up",   PORTILE_BF16, NT, 1, 2048, 14336, 4096},
    {"model-prompt4096-1b",   PORTILE_BF16, NT, 1, 4096, 2048,  8192},
    /* Small models: ViT-B/16 on 32 images, BERT base, MiniLM, Whisper large and GPT-2. */
    {"model-vit-out",         PORTILE_F16,  NT, 1, 6304, 768,   768},
    {"model-vit-up",          PORTILE_F16,  NT, 1, 6304, 3072,  768},
    {"model-bert-down",       PORTILE_F16,  NT, 1, 4096, 768,   3072},
    {"model-bert-one-qkv",    PORTILE_F16,  NT, 1, 128,  2304,  768},
    {"model-minilm-up",       PORTILE_F16,  NT, 1, 2048, 1536,  384},
    {"model-whisper-up",      PORTILE_F16,  NT, 1, 1500, 5120,  1280},
    {"model-gpt2-logits",     PORTILE_F16,  NT, 1, 1024, 50257, 768},
    /* Gradients: of Llama 3 8B, BERT base, ViT-B/16 and a LoRA of rank 16. */
    {"model-dgrad-up",        PORTILE_BF16, NN, 1, 4096, 4096, 14336},
    {"model-wgrad-out",       PORTILE_BF16, TN, 1, 4096, 4096, 8192},
    {"model-wgrad-bert-up",   PORTILE_F16,  TN, 1, 3072, 768,  16384},
    {"model-wgrad-vit-out",   PORTILE_F16,  TN, 1, 768,  768,  6304},
    {"model-wgrad-lora",      PORTILE_BF16, TN, 1, 16,   4096, 8192},
    /* Batches: the heads of ViT-B/16 and of CLIP's text encoder, and Mixtral's eight experts. */
    {"model-vit-scores",      PORTILE_F16,  NT, 384, 197, 197,  64},
    {"model-vit-values",      PORTILE_F16,  NN, 384, 197, 64,   197},
    {"model-clip-scores",     PORTILE_F16,  NT, 512, 77,  77,   64},
    {"model-experts-down",    PORTILE_BF16, NT, 8,   75,  4096, 14336},
    /* Not from the seed: an earlier draw found it to be slow. */
    {"random-00",             PORTILE_F16,  NN, 1, 296, 4576, 3328},
};
/* clang-format on */

/* Log-uniform, and then odd or a multiple of 8. */
static int64_t draw_side(sweep_random *random, bool is_odd)
{
    const double share = (double)sweep_random_below(random, 1 << 20) / (1 << 20);
    const int64_t side =
        (int64_t)(SHORTEST_SIDE * pow((double)LONGEST_SIDE / SHORTEST_SIDE, share));
    return is_odd ? side | 1 : (side + 4) / 8 * 8;
}

static int64_t at_most(int64_t value, int64_t most)
{
    return value < most ? value : most;
}

static workload member_of(const shape *one)
{
    workload made = {.full = {.op = &matmul,
                              .dtype = one->dtype,
                              .z = 1,
                              .h = one->batches,
                              .m = one->m,
                              .n = one->n,
                              .k = one->k,
                              .trans_a = one->stored == TN,
                              .trans_b = one->stored == NT,
                              .alpha = 1},
                     .role = CPU_ON_REQUEST};
    SET_TEXT(made.name, "%s", one->name);
    made.small = made.full;
    made.small.h = at_most(one->batches, SMALL_BATCHES);
    made.small.m = at_most(one->m, SMALL_SIDE);
    made.small.n = at_most(one->n, SMALL_SIDE);
    made.small.k = at_most(one->k, SMALL_SIDE);
    return made;
}

static workload draw_member(sweep_random *random, int number)
{
    char name[16];
    SET_TEXT(name, "random-%02d", number);
    shape drawn = {name, number % 2 ? PORTILE_BF16 : PORTILE_F16, number % LAYOUT_COUNT,
                   .batches = 1};
    const bool is_odd = number % ODD_ONE_IN == 0;
    drawn.m = draw_side(random, is_odd);
    drawn.n = draw_side(random, is_odd);
    drawn.k = draw_side(random, is_odd);
    return member_of(&drawn);
}

const workload *shape_set_member_at(size_t index)
{
    static workload members[COUNT_OF(listed) + RANDOM_DRAWS];
    if (!members[0].name[0]) {
        for (size_t i = 0; i < COUNT_OF(listed); i++)
            members[i] = member_of(&listed[i]);
        sweep_random random = {RANDOM_SEED};
        for (int i = 0; i < RANDOM_DRAWS; i++)
            members[COUNT_OF(listed) + (size_t)i] = draw_member(&random, i + 1);
    }
    return index < COUNT_OF(members) ? &members[index] : NULL;
}

const char *shape_set_of(const char *name)
{
    for (int i = 0; i < SHAPE_SET_COUNT; i++)
        if (strncmp(name, shape_set_names[i], strlen(shape_set_names[i])) == 0)
            return shape_set_names[i];
    return NULL;
}
