/* What the tables say about each sequence, and the blocks of query rows that tasks take. */
#ifndef PTL_CPU_ATTENTION_SEQUENCE_H
#define PTL_CPU_ATTENTION_SEQUENCE_H

#include "cpu/view.h"
#include "src/core/attention.h"

typedef struct ptl_cpu_sequence {
    int64_t index;
    int64_t z;                /* in q, out, lse and the mask */
    int first_query, queries; /* along q's token axis */
    int first_key, keys;      /* along k's, which for pages is the page table's row */
    int64_t lowest, highest;  /* the band, with the shift added */
    bool is_bad;              /* and then it has no keys */
} ptl_cpu_sequence;

/* Rows that meet the same keys. Heads that share k and v are folded into the rows: of a sequence's
 * rows, number i is query i / fold of head first_head + i % fold. */
typedef struct ptl_cpu_row_block {
    const ptl_attention *problem;
    ptl_cpu_sequence sequence;
    int64_t first_head, fold;
    int64_t first_row;
    int rows; /* may be 0, in a block that is only there to keep the numbering simple */
} ptl_cpu_row_block;

/* How a problem is cut into blocks. */
typedef struct ptl_cpu_row_blocks {
    const ptl_attention *problem;
    int64_t fold;
    int rows;         /* the most in a block */
    int64_t per_head; /* in a sequence, or in all of them if they are packed */
    int64_t count;
    const int32_t *edges; /* see ptl_cpu_find_edges() */
} ptl_cpu_row_blocks;

static inline int32_t ptl_cpu_table_entry(const ptl_matrix *table, int64_t row, int64_t col)
{
    int32_t entry;
    memcpy(&entry, ptl_cpu_view_of_matrix(table, table->offset, row, col).data, sizeof entry);
    return entry;
}

/* The part of matrix (z, head) that starts at (row, col). */
static inline ptl_cpu_view ptl_cpu_view_of_head(const ptl_matrix *matrix, int64_t z, int64_t head,
                                                int64_t row, int64_t col)
{
    const int64_t offset = z * matrix->batch_strides[0] + head * matrix->batch_strides[1];
    return ptl_cpu_view_of_matrix(matrix, matrix->offset + offset, row, col);
}

typedef struct ptl_cpu_row {
    int64_t head;
    int query; /* from the sequence's start */
} ptl_cpu_row;

static inline ptl_cpu_row ptl_cpu_row_of(const ptl_cpu_row_block *block, int row)
{
    const int64_t number = block->first_row + row;
    return (ptl_cpu_row){block->first_head + number % block->fold, (int)(number / block->fold)};
}

static inline void ptl_cpu_next_row(const ptl_cpu_row_block *block, ptl_cpu_row *row)
{
    if (++row->head == block->first_head + block->fold)
        *row = (ptl_cpu_row){block->first_head, row->query + 1};
}

/* A row of q, out, lse or the mask. */
static inline ptl_cpu_view ptl_cpu_view_of_row(const ptl_cpu_row_block *block,
                                               const ptl_matrix *matrix, ptl_cpu_row row)
{
    const ptl_cpu_sequence *sequence = &block->sequence;
    return ptl_cpu_view_of_head(matrix, sequence->z, row.head,
                                (int64_t)sequence->first_query + row.query, 0);
}

/* Leaves `edges` unset. */
ptl_cpu_row_blocks ptl_cpu_cut_rows(const ptl_attention *problem, int rows);

/* The most rows that can meet the same keys. */
int64_t ptl_cpu_most_rows(const ptl_attention *problem);
/* The most keys that a block of rows sees, more or less. */
int64_t ptl_cpu_longest_walk(const ptl_attention *problem, int rows);
/* A sequence's keys, unless its rows are bad. */
int ptl_cpu_count_keys(const ptl_attention *problem, int64_t index);

static inline int64_t ptl_cpu_edge_count(const ptl_matrix *starts, int64_t sequences)
{
    return starts->memory ? sequences + 3 : 0;
}

/* The rising edges between packed sequences, after 0 and before the end of the axis. The first and
 * last ranges are thus the tokens of no sequence, and are numbered -1 and `sequences`. */
void ptl_cpu_find_edges(const ptl_matrix *starts, int64_t sequences, int tokens, int32_t *edges);

typedef struct ptl_cpu_token_range {
    int first, count;
    bool is_bad;
} ptl_cpu_token_range;

ptl_cpu_token_range ptl_cpu_packed_range(const ptl_matrix *starts, int64_t sequences,
                                         const int32_t *edges, int64_t sequence);

/* Cuts each range, with `fold` rows to a token, into pieces of `size` rows and one to spare, so
 * that no table of their numbers is needed. Returns a piece's range, and makes it count from there.
 */
int64_t ptl_cpu_find_range(const int32_t *edges, int64_t sequences, int64_t fold, int size,
                           int64_t *piece);

ptl_cpu_sequence ptl_cpu_sequence_at(const ptl_cpu_row_blocks *blocks, int64_t index);

/* By its number among all blocks, or among those of one sequence and folded head. */
ptl_cpu_row_block ptl_cpu_row_block_at(const ptl_cpu_row_blocks *blocks, int64_t index);
ptl_cpu_row_block ptl_cpu_row_block_of(const ptl_cpu_row_blocks *blocks,
                                       const ptl_cpu_sequence *sequence, int64_t first_head,
                                       int64_t index);

#endif
