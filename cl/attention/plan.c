#include "plan.h"

#include "cl/runtime/matrices.h"

enum { FEW_ROWS = 64, FEW_TOKENS = 16, HIDDEN_PROMPT = 512 };

ptl_cl_heads ptl_cl_describe_heads(const ptl_matrix *x)
{
    return (ptl_cl_heads){x->offset, x->batch_strides[0], x->batch_strides[1], x->row_stride,
                          x->col_stride};
}

static ptl_cl_vector describe_vector(const ptl_matrix *x)
{
    return (ptl_cl_vector){x->offset, x->row_stride, x->memory != NULL};
}

int ptl_cl_vector_width_of(const ptl_matrix *x, int rows, int cols)
{
    if (rows == 0)
        return 8;
    const int64_t strides = x->batch_strides[0] | x->batch_strides[1] | x->row_stride | cols;
    if (x->col_stride != 1)
        return 1;
    return ptl_cl_aligned_width(x->memory, x->dtype, x->offset, (uint64_t)strides, 8);
}

bool ptl_cl_rows_suit_tma(const ptl_matrix *x, int rows, int cols)
{
    return rows > 0 && x->row_stride >= cols && x->row_stride < INT64_C(1) << 39;
}

static int logits_of(const ptl_attention *problem)
{
    if (problem->softcap != 0)
        return PTL_CL_CAPPED_LOGITS;
    const bool adds_mask = problem->mask.memory && problem->mask.dtype != PORTILE_BOOL;
    const bool is_ordinary = problem->scale > 0x1p-64f && problem->scale < 0x1p64f;
    return adds_mask || !is_ordinary ? PTL_CL_SCALED_LOGITS : PTL_CL_RAW_LOGITS;
}

/* A sequence's queries, or their mean if they are packed. */
static int64_t tokens_of(const ptl_attention *problem)
{
    return ptl_ceil_div(problem->queries,
                        problem->query_starts.memory ? ptl_max(problem->sequences, 1) : 1);
}

/* The heads that may share a tile. */
static int64_t sharers_of(const ptl_attention *problem)
{
    return problem->pattern && problem->pattern->heads > 1 ? 1 : problem->group;
}

static bool has_few_rows(const ptl_attention *problem)
{
    /* A low mean may hide a prompt among sequences that decode. */
    if (problem->query_starts.memory && problem->queries - problem->sequences > HIDDEN_PROMPT)
        return false;
    const int64_t tokens = tokens_of(problem);
    return tokens <= FEW_TOKENS || sharers_of(problem) <= FEW_ROWS / tokens;
}

ptl_cl_attention_traits ptl_cl_attention_traits_of(const ptl_attention *problem)
{
    return (ptl_cl_attention_traits){
        .dtype = problem->q.dtype,
        .out_dtype = problem->out.dtype,
        .mask_dtype = problem->mask.dtype,
        .width = problem->width,
        .cols = problem->cols,
        .vector_width = (int)ptl_min(
            ptl_min(ptl_cl_vector_width_of(&problem->q, problem->queries, problem->width),
                    ptl_cl_vector_width_of(&problem->k, problem->keys, problem->width)),
            ptl_min(ptl_cl_vector_width_of(&problem->v, problem->keys, problem->cols),
                    ptl_cl_vector_width_of(&problem->out, problem->queries, problem->cols))),
        .logits = logits_of(problem),
        .block = problem->pattern ? problem->pattern->block : 0,
        .is_paged = problem->page_table.memory != NULL,
        .has_few_rows = has_few_rows(problem),
        .suits_tma = ptl_cl_rows_suit_tma(&problem->q, problem->queries, problem->width) &&
                     ptl_cl_rows_suit_tma(&problem->k, problem->keys, problem->width) &&
                     ptl_cl_rows_suit_tma(&problem->v, problem->keys, problem->cols)};
}

static ptl_cl_attention describe(const ptl_attention *problem)
{
    const ptl_pattern *pattern = problem->pattern;
    const bool is_packed = problem->query_starts.memory || problem->key_starts.memory;
    return (ptl_cl_attention){
        .q = ptl_cl_describe_heads(&problem->q),
        .k = ptl_cl_describe_heads(&problem->k),
        .v = ptl_cl_describe_heads(&problem->v),
        .out = ptl_cl_describe_heads(&problem->out),
        .lse = ptl_cl_describe_heads(&problem->lse),
        .mask = ptl_cl_describe_heads(&problem->mask),
        .sinks = describe_vector(&problem->sinks),
        .key_lengths = describe_vector(&problem->key_lengths),
        .query_starts = describe_vector(&problem->query_starts),
        .key_starts = describe_vector(&problem->key_starts),
        .page_table = describe_vector(&problem->page_table),
        .page_stride = problem->page_table.col_stride,
        .pages = problem->pages,
        .group = problem->group,
        .queries = problem->queries,
        .keys = problem->keys,
        .width = problem->width,
        .cols = problem->cols,
        .packed_sequences = is_packed ? (int)problem->sequences : 0,
        .page_size = (int)ptl_max(problem->page_size, 1),
        .lowest = problem->lowest,
        .highest = problem->highest,
        .block = pattern ? pattern->block : 0,
        .lines = pattern ? (int)pattern->lines : 0,
        .layout_heads = pattern ? (int)pattern->heads : 0,
        .out_dtype = problem->out.dtype,
        .sinks_dtype = problem->sinks.dtype,
        .has_lse = problem->lse.memory != NULL,
        .mask_vector_width =
            problem->mask.memory ? ptl_cl_vector_width_of(&problem->mask, 1, 0) : 0,
        .scale = problem->scale,
        .softcap = problem->softcap};
}

static void cut_into_tiles(const ptl_attention *problem, const ptl_cl_attention_config *config,
                           ptl_cl_attention *p)
{
    /* Heads share a tile where one head's tokens would leave it part empty. TMA can't gather them.
     */
    const bool packs = config->unit != PTL_CL_WGMMA && tokens_of(problem) < config->rows;
    p->pack_group = packs ? sharers_of(problem) : 1;
    p->group_packs = ptl_ceil_div(p->pack_group, config->rows);
    p->pack_heads = (int)ptl_ceil_div(p->pack_group, p->group_packs);
    p->tile_tokens = config->rows / p->pack_heads;
    p->tiles = (int)ptl_ceil_div(p->queries, p->tile_tokens);
    if (p->query_starts.exists)
        p->tiles = p->queries / p->tile_tokens + p->packed_sequences + 2;
    if (p->block) {
        while (p->block % p->tile_tokens != 0)
            p->tile_tokens--;
        p->tiles = p->lines * (int)ptl_ceil_div(ptl_min(p->block, p->queries), p->tile_tokens);
    }
    p->packs = problem->heads / p->pack_group * p->group_packs;
    p->units = p->packs * (p->query_starts.exists ? 1 : problem->sequences);
    p->step_keys = config->keys;
    p->tile_cols = config->cols;
    p->col_parts = (int)ptl_max(ptl_ceil_div(p->cols, config->cols), 1);
}

ptl_cl_attention ptl_cl_describe_attention(const ptl_attention *problem,
                                           const ptl_cl_attention_config *config)
{
    ptl_cl_attention p = describe(problem);
    cut_into_tiles(problem, config, &p);
    return p;
}
