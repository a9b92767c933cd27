#include "draw.h"

int64_t draw_below(drawer *d, int64_t limit)
{
    return sweep_random_below(&d->random, limit);
}

bool draw_chance(drawer *d, int one_in)
{
    return draw_below(d, one_in) == 0;
}

int64_t draw_length(drawer *d, int64_t most)
{
    if (draw_chance(d, 40))
        return 0;
    most = most < d->room ? most : d->room;
    int64_t length = INT64_C(1) << draw_below(d, 64 - __builtin_clzll((uint64_t)most));
    if (draw_chance(d, 2)) {
        length += draw_below(d, length);
    } else if (length > 2) {
        length += draw_chance(d, 3) ? length / 2 : 0;
        length += draw_chance(d, 2) ? draw_below(d, 3) - 1 : 0;
    }
    length = length < most ? length : most;
    d->room /= length;
    return length;
}

void draw_lengths(drawer *d, int64_t *const *lengths, const int64_t *most, int count)
{
    const int first = (int)draw_below(d, count);
    for (int i = first; i < first + count; i++)
        *lengths[i % count] = draw_length(d, most[i % count]);
}

sweep_shape draw_batch(drawer *d, int most_axes)
{
    sweep_shape batch = {.given = true};
    batch.rank = (int)draw_below(d, draw_chance(d, 4) ? most_axes + 1 : 3);
    for (int axis = 0; axis < batch.rank; axis++)
        batch.sizes[axis] = draw_length(d, batch.rank == 1 ? 40 : 4);
    return batch;
}

sweep_shape draw_broadcast(drawer *d, const sweep_shape *whole)
{
    sweep_shape shape = {.given = draw_chance(d, 3)};
    for (int axis = (int)draw_below(d, whole->rank + 1); shape.given && axis < whole->rank; axis++)
        shape.sizes[shape.rank++] = draw_chance(d, 3) ? 1 : whole->sizes[axis];
    return shape;
}

sweep_shape draw_shared_heads(drawer *d, const sweep_shape *whole, bool is_dense)
{
    sweep_shape shape = *whole;
    if (draw_chance(d, 4))
        shape.sizes[0] = 1;
    const int64_t group = 1 + draw_below(d, 4);
    if (is_dense && shape.sizes[1] % group == 0)
        shape.sizes[1] /= group;
    return shape;
}

sweep_form draw_form(drawer *d, sweep_role role)
{
    static const sweep_form flags[] = {HEADS_INSIDE,  STEPPED,  REVERSED_BATCH, REVERSED_ROWS,
                                       REVERSED_COLS, ALIGN_16, ALIGN_8,        ALIGN_4,
                                       ALIGN_2,       PLUS_1,   PLUS_2};
    static const sweep_form input_flags[] = {SAME_BATCH, SAME_ROWS, SAME_COLS, OVERLAPPING};
    /* Without fences, it is ASan that sees a stray access, even one that changes no result. */
    sweep_form form = draw_chance(d, 2) ? UNFENCED : PACKED;
    form |= draw_chance(d, 3) ? TRANSPOSED : PACKED;
    if (draw_chance(d, 3))
        return form;
    while (!draw_chance(d, 3))
        form |= DRAW_FROM(d, flags);
    while (role == SWEEP_INPUT && draw_chance(d, 4))
        form |= DRAW_FROM(d, input_flags);
    return draw_chance(d, 4) ? form | (sweep_form)draw_below(d, SHUFFLES) * SHUFFLED : form;
}
