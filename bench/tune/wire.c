/* Their only pointers are to the program's constants. A child that isn't forked may have those at
 * other addresses, so a message says where its sender has them. */
#include "wire.h"

typedef struct envelope {
    intptr_t origin;
    int64_t asked;
} envelope;

static const char landmark;

static bool send_in_envelope(channel link, question asked, const void *content, size_t bytes)
{
    return channel_send(link, &(envelope){(intptr_t)&landmark, asked}, sizeof(envelope)) &&
           channel_send(link, content, bytes);
}

static const void *relocated(const void *pointer, const envelope *from)
{
    return pointer ? (const char *)pointer + ((intptr_t)&landmark - from->origin) : NULL;
}

static void relocate_tile(ptl_tile *tile, const envelope *from)
{
    tile->unit = relocated(tile->unit, from);
}

static void relocate_case(bench_case *one, const envelope *from)
{
    one->task.op = relocated(one->task.op, from);
}

bool send_request(channel link, const request *asked)
{
    return send_in_envelope(link, asked->asked, asked, sizeof *asked);
}

bool receive_request(channel link, request *asked)
{
    envelope from;
    if (!channel_receive(link, &from, sizeof from) || !channel_receive(link, asked, sizeof *asked))
        return false;
    relocate_case(&asked->subject, &from);
    for (int i = 0; i < MAX_RACERS; i++)
        relocate_tile(&asked->choices[i].tile, &from);
    return true;
}

bool send_reply(channel link, question answered, const reply *answer)
{
    return send_in_envelope(link, answered, answer, sizeof *answer);
}

bool receive_reply(channel link, reply *answer)
{
    envelope from;
    if (!channel_receive(link, &from, sizeof from) ||
        !channel_receive(link, answer, sizeof *answer))
        return false;
    if (from.asked != ASK_SURVEY)
        return true;
    survey *found = &answer->found;
    relocate_tile(&found->own.tile, &from);
    relocate_tile(&found->stored.choice.tile, &from);
    for (size_t i = 0; i < found->candidates.count; i++)
        relocate_tile(&found->candidates.tiles[i], &from);
    for (int i = 0; i < found->neighbour_count; i++)
        relocate_case(&found->neighbours[i], &from);
    return true;
}
