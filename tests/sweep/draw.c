#include "draw.h"

int64_t draw_below(generator *g, int64_t limit)
{
    return sweep_random_below(&g->random, limit);
}

bool draw_chance(generator *g, int one_in)
{
    return draw_below(g, one_in) == 0;
}

int64_t draw_length(generator *g, int64_t most)
{
    if (draw_chance(g, 40))
        return 0;
    most = most < g->room ? most : g->room;
    int64_t length = INT64_C(1) << draw_below(g, 64 - __builtin_clzll((uint64_t)most));
    if (draw_chance(g, 2)) {
        length += draw_below(g, length);
    } else if (length > 2) {
        length += draw_chance(g, 3) ? length / 2 : 0;
        length += draw_chance(g, 2) ? draw_below(g, 3) - 1 : 0;
    }
    length = length < most ? length : most;
    g->room /= length;
    return length;
}

void draw_lengths(generator *g, int64_t *const *lengths, const int64_t *most, int count)
{
    const int first = (int)draw_below(g, count);
    for (int i = first; i < first + count; i++)
        *lengths[i % count] = draw_length(g, most[i % count]);
}

op_shape draw_batch(generator *g, int most_axes)
{
    op_shape batch = {.given = true};
    batch.rank = (int)draw_below(g, draw_chance(g, 4) ? most_axes + 1 : 3);
    for (int axis = 0; axis < batch.rank; axis++)
        batch.sizes[axis] = draw_length(g, batch.rank == 1 ? 40 : 4);
    return batch;
}

op_shape draw_broadcast(generator *g, const op_shape *whole)
{
    op_shape shape = {.given = draw_chance(g, 3)};
    for (int axis = (int)draw_below(g, whole->rank + 1); shape.given && axis < whole->rank; axis++)
        shape.sizes[shape.rank++] = draw_chance(g, 3) ? 1 : whole->sizes[axis];
    return shape;
}

op_shape draw_shared_heads(generator *g, const op_shape *whole, bool is_dense)
{
    op_shape shape = *whole;
    if (draw_chance(g, 4))
        shape.sizes[0] = 1;
    const int64_t group = 1 + draw_below(g, 4);
    if (is_dense && shape.sizes[1] % group == 0)
        shape.sizes[1] /= group;
    return shape;
}

sweep_form draw_form(generator *g, op_role role)
{
    static const sweep_form flags[] = {HEADS_INSIDE,  STEPPED,  REVERSED_BATCH, REVERSED_ROWS,
                                       REVERSED_COLS, ALIGN_16, ALIGN_8,        ALIGN_4,
                                       ALIGN_2,       PLUS_1,   PLUS_2};
    static const sweep_form input_flags[] = {SAME_BATCH, SAME_ROWS, SAME_COLS, OVERLAPPING};
    /* Without fences, it is ASan that sees a stray access, even one that changes no result. */
    sweep_form form = draw_chance(g, 2) ? UNFENCED : PACKED;
    form |= draw_chance(g, 3) ? TRANSPOSED : PACKED;
    if (draw_chance(g, 3))
        return form;
    while (!draw_chance(g, 3))
        form |= DRAW_FROM(g, flags);
    while (role == OP_INPUT && draw_chance(g, 4))
        form |= DRAW_FROM(g, input_flags);
    return draw_chance(g, 4) ? form | (sweep_form)draw_below(g, SHUFFLES) * SHUFFLED : form;
}

portile_dtype draw_dtype(generator *g)
{
    return F32 + (portile_dtype)draw_below(g, 3);
}

portile_dtype draw_kernel_dtype(generator *g)
{
    return g->spares_kernels ? F32 + (portile_dtype)(g->seed / FAMILY_SEEDS % 3) : draw_dtype(g);
}

void draw_room(generator *g, int64_t usual)
{
    g->room = draw_chance(g, 8) ? 32 * usual : usual;
}

op_shape draw_heads(generator *g)
{
    op_shape batch = {.given = true, .rank = 2};
    batch.sizes[0] = draw_length(g, 3);
    batch.sizes[1] = 1 + draw_length(g, 5);
    return batch;
}

int64_t whole_blocks(int64_t length, int block)
{
    return (length + block - 1) / block * block;
}

int draw_block(generator *g)
{
    static const int blocks[] = {8, 8, 16, 16, 32, 32, 64, 128};
    return DRAW_FROM(g, blocks);
}
