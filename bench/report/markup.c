#include "markup.h"

#include "bench/cli/cli.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

/* Blue, orange and grey differ for every kind of colour vision, and each bar is named anyway. */
const char shared_style[] =
    ":root{--page:#fff;--ink:#1f2328;--soft:#59636e;--rule:#d1d9e0;--band:#f3f5f7;"
    "--ours:#0969b5;--clblast:#cf7c00;--peer:#818b98;--bad:#b32d00;--yours:#fff3c4}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#0d1117;--ink:#e6edf3;--soft:#9ea7b3;"
    "--rule:#3d444d;--band:#1a2029;--ours:#56b4e9;--clblast:#e69f00;--peer:#7d8590;"
    "--bad:#ff9470;--yours:#3b3212}}\n"
    ".ours{color:var(--ours)}.clblast{color:var(--clblast)}.peer{color:var(--peer)}\n"
    ".bar{fill:currentColor}.hollow{fill:none;stroke:currentColor;stroke-width:1.5}\n"
    ".faint{opacity:.45}.soft{color:var(--soft)}.bad{color:var(--bad);font-weight:700}\n";

static void put_escaped(FILE *stream, const char *text)
{
    static const char special[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found)
            fputs(entities[found - special], stream);
        else
            fputc(*text, stream);
    }
}

void put_markup(FILE *stream, const char *markup, ...)
{
    va_list texts;
    va_start(texts, markup);
    for (const char *gap; (gap = strstr(markup, "{}")); markup = gap + 2) {
        fwrite(markup, 1, (size_t)(gap - markup), stream);
        put_escaped(stream, va_arg(texts, const char *));
    }
    fputs(markup, stream);
    va_end(texts);
}

const char *bar_class(const result *row)
{
    if (result_is_ours(row))
        return row->same_work ? "bar ours" : "hollow ours";
    if (strcmp(row->implementation, "clblast") == 0)
        return row->same_work ? "bar clblast" : "hollow clblast";
    return row->same_work ? "bar peer" : "hollow peer";
}

double bar_length(const chart *group, const result *row)
{
    return group->lines[0].run_best_ms / row->ms;
}

double magnification(const chart *group, const line *shown)
{
    const double power = floor(log10(shown->run_best_ms / group->lines[0].run_best_ms));
    return isfinite(power) ? pow(10, power) : 1;
}

phrase run_caption(const chart *group, const line *shown)
{
    phrase made = run_origin(shown->where);
    const size_t used = strlen(made.text);
    if (magnification(group, shown) > 1)
        format_text(made.text + used, sizeof made.text - used, "; faint bars magnified %g×",
                    magnification(group, shown));
    return made;
}

const char *speed_class(const result *row)
{
    if (row->status == OUTCOME_WRONG || row->status == OUTCOME_FAILED)
        return "bad";
    return result_is_timed(row) && row->same_work ? "rate" : "soft";
}
