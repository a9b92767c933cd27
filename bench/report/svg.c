/* The charts alone, as one picture. It paints its own background, as it can't know the page's. */
#include "bench/cli/cli.h"
#include "markup.h"
#include "wording.h"

#include <math.h>
#include <string.h>

/* In pixels. Figures end at their column. */
enum {
    WIDTH = 820,
    MARGIN = 16,
    NAME_X = 28,
    BAR_X = 116,
    BAR_WIDTH = 270,
    TIME_X = 590,
    RATIO_X = 668,
    LEAD_X = 740,
    ERROR_X = WIDTH - MARGIN,
    HEADINGS_Y = 20,
    FIRST_Y = 4,
    LINE_HEIGHT = 20,
    TITLE_HEIGHT = 36
};

static const char picture_style[] =
    "svg{color:var(--ink);font:13px system-ui,Helvetica,Arial,sans-serif}text{fill:currentColor}\n"
    ".page{fill:var(--page)}.rule{fill:var(--rule)}.end{text-anchor:end}\n"
    ".title{font-size:15px;font-weight:700}.run{font-weight:600}\n"
    ".detail{fill:var(--soft);font-size:12px;font-weight:400}\n";

static const char *const footnotes[] = {
    "Longer is faster. A hollow bar, with figures in [brackets], is a stand-in: other work.",
    "To CLBlast: CLBlast's time over the row's. Lead: the row's time over Portile's.",
    "Error: relative, against f64. * marks a result outside the error bound."};

/* SVG doesn't wrap, so a long name loses its middle. */
static phrase shortened(const char *text, size_t most)
{
    const size_t length = strlen(text);
    size_t head = length > most ? most / 2 : length;
    size_t tail = length > most ? length - (most - 1) / 2 : length;
    while ((text[head] & 0xc0) == 0x80)
        head--;
    while ((text[tail] & 0xc0) == 0x80)
        tail++;
    phrase made;
    SET_TEXT(made.text, "%.*s%s%s", (int)head, text, head < tail ? "…" : "", text + tail);
    return made;
}

static void put_text(FILE *stream, int x, int y, const char *class, const char *text,
                     const char *detail)
{
    if (!*text && !*detail)
        return;
    fprintf(stream, "<text x=\"%d\" y=\"%d\" class=\"%s\">", x, y, class);
    put_markup(stream, "{}", text);
    if (*detail)
        put_markup(stream, " <tspan class=\"detail\" dx=\"4\">{}</tspan>", detail);
    fputs("</text>\n", stream);
}

static void put_bar(FILE *stream, const result *row, const char *class, int y, double width)
{
    fprintf(stream, "<rect class=\"%s%s\" x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"13\"/>\n",
            bar_class(row), class, BAR_X, y - 11, fmax(width, 0.5));
}

static void put_line(FILE *stream, const chart *group, const line *shown, int y)
{
    const result *row = shown->row;
    const line_wording words = word_line(group, shown);
    put_text(stream, NAME_X, y, "name", shortened(row->implementation, 12).text, "");
    int speed_x = BAR_X;
    if (result_is_timed(row)) {
        const double width = BAR_WIDTH * bar_length(group, row);
        const double magnified = width * magnification(group, shown);
        if (magnified > width)
            put_bar(stream, row, " faint", y, magnified);
        put_bar(stream, row, "", y, width);
        speed_x += (int)ceil(magnified) + 6;
    }
    put_text(stream, speed_x, y, speed_class(row), shortened(words.speed.text, 24).text,
             words.tuning.text);
    put_text(stream, TIME_X, y, "end", words.time.text, "");
    put_text(stream, RATIO_X, y, "end", words.to_clblast.text, "");
    put_text(stream, ERROR_X, y, "end", words.error.text, "");
    put_text(stream, ERROR_X, y, "mark", row->status == OUTCOME_INACCURATE ? "*" : "", "");
    put_text(stream, LEAD_X, y, "end", words.lead.text, "");
}

/* `y` is the baseline of the line above. Returns that of the chart's last. */
static int put_chart(FILE *stream, const chart *group, int y)
{
    y += TITLE_HEIGHT;
    put_text(stream, MARGIN, y, "title", shortened(chart_title(group).text, 32).text,
             shortened(chart_work(group).text, 72).text);
    fprintf(stream, "<rect class=\"rule\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"1\"/>\n", MARGIN,
            y + 6, WIDTH - 2 * MARGIN);
    y += 2;
    for (size_t i = 0; i < group->line_count; i++) {
        const run *where = group->lines[i].where;
        if (starts_run(group, i)) {
            y += LINE_HEIGHT;
            put_text(stream, MARGIN, y, "run", shortened(run_title(where).text, 40).text,
                     shortened(run_caption(group, &group->lines[i]).text, 76).text);
        }
        y += LINE_HEIGHT;
        put_line(stream, group, &group->lines[i], y);
    }
    return y;
}

void write_svg(FILE *stream, const report *whole)
{
    int height = FIRST_Y + 2 * MARGIN + (int)COUNT_OF(footnotes) * LINE_HEIGHT;
    for (size_t i = 0; i < whole->chart_count; i++)
        for (size_t j = 0; j < whole->charts[i].line_count; j++)
            height += (j == 0 ? TITLE_HEIGHT + 2 : 0) +
                      (1 + starts_run(&whole->charts[i], j)) * LINE_HEIGHT;
    fprintf(stream,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\" role=\"img\">\n<title>Portile benchmark results</title>\n"
            "<style>\n%s%s</style>\n"
            "<rect class=\"page\" fill=\"#fff\" width=\"100%%\" height=\"100%%\" rx=\"6\"/>\n",
            WIDTH, height, WIDTH, height, shared_style, picture_style);
    put_text(stream, TIME_X, HEADINGS_Y, "detail end", "Time", "");
    put_text(stream, RATIO_X, HEADINGS_Y, "detail end", "To CLBlast", "");
    put_text(stream, ERROR_X, HEADINGS_Y, "detail end", "Error", "");
    put_text(stream, LEAD_X, HEADINGS_Y, "detail end", "Lead", "");
    int y = FIRST_Y;
    for (size_t i = 0; i < whole->chart_count; i++)
        y = put_chart(stream, &whole->charts[i], y);
    y += MARGIN;
    for (size_t i = 0; i < COUNT_OF(footnotes); i++)
        put_text(stream, MARGIN, y += LINE_HEIGHT, "detail", footnotes[i], "");
    fputs("</svg>\n", stream);
}
