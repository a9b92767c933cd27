/* The report's tables in GitHub's Markdown. */
#include "report.h"
#include "wording.h"

#include <ctype.h>
#include <string.h>

/* No text from a file starts a line, so only what acts within one needs a backslash. */
static bool is_markup(const char *text, const char *at)
{
    if (*at == '_')
        return at == text || !isalnum((unsigned char)at[-1]) || !isalnum((unsigned char)at[1]);
    /* A bare address would become a link. */
    if (*at == ':')
        return at[1] == '/';
    if (*at == '.')
        return at - text >= 3 && strncasecmp(at - 3, "www", 3) == 0;
    return strchr("\\`*[]|~#$@", *at) != NULL;
}

static void put_text(FILE *stream, const char *before, const char *text)
{
    fputs(before, stream);
    for (const char *at = text; *at; at++) {
        if (*at == '<' || *at == '>')
            fputs(*at == '<' ? "&lt;" : "&gt;", stream);
        else if (*at == '&')
            fputs("&amp;", stream);
        else
            fprintf(stream, "%s%c", is_markup(text, at) ? "\\" : "", *at);
    }
}

static void put_line(FILE *stream, const chart *group, const line *shown)
{
    const line_wording words = word_line(group, shown);
    put_text(stream, "| ", run_title(shown->where).text);
    put_text(stream, " | ", run_origin(shown->where).text);
    put_text(stream, " | ", shown->row->implementation);
    put_text(stream, " | ", words.speed.text);
    put_text(stream, " | ", words.time.text);
    put_text(stream, " | ", words.to_clblast.text);
    put_text(stream, words.baseline.text[0] ? " " : "", words.baseline.text);
    put_text(stream, " | ", words.lead.text);
    put_text(stream, " | ", words.error.text);
    put_text(stream, " | ", words.remarks.text);
    fputs(" |\n", stream);
}

static void put_chart(FILE *stream, const chart *group)
{
    put_text(stream, "\n### ", chart_title(group).text);
    put_text(stream, "\n\nWork: ", chart_work(group).text);
    fputs("\n\n| Device | Run | Implementation | Speed | Time | Ratio to CLBlast "
          "| Portile's lead | Error | Note |\n"
          "|---|---|---|--:|--:|--:|--:|--:|---|\n",
          stream);
    for (size_t i = 0; i < group->line_count; i++)
        put_line(stream, group, &group->lines[i]);
}

static void put_summary(FILE *stream, const report *whole)
{
    put_text(stream, "\n", summary_introduction);
    fputs("\n\n| Device", stream);
    for (size_t i = 0; i < HEADLINE_COUNT; i++)
        put_text(stream, " | ", headlines[i].title);
    fputs(" |\n|---|---|---|---|---|---|\n", stream);
    for (size_t r = 0; r < whole->summary_count; r++) {
        const summary_row *row = &whole->summary[r];
        put_text(stream, "| ", run_title(row->where).text);
        put_text(stream, "<br>", summary_origin(row->where).text);
        for (size_t i = 0; i < HEADLINE_COUNT; i++) {
            fputs(" | ", stream);
            if (!row->lines[i])
                continue;
            const line_wording words = word_line(row->charts[i], row->lines[i]);
            put_text(stream, "", words.speed.text);
            put_text(stream, "<br>", words.best_lead.text);
            put_text(stream, " ", words.best_peer.text);
            put_text(stream, "<br>", chart_title(row->charts[i]).text);
        }
        fputs(" |\n", stream);
    }
}

static void put_fact(FILE *stream, const char *label, const char *text)
{
    put_text(stream, "- **", label);
    put_text(stream, ":** ", text);
    fputc('\n', stream);
}

void write_markdown(FILE *stream, const report *whole)
{
    fputs("# Portile benchmark report\n", stream);
    if (whole->summary)
        put_summary(stream, whole);
    for (size_t i = 0; i < whole->chart_count; i++) {
        if (starts_family(whole, i))
            put_text(stream, "\n## ", whole->charts[i].family);
        put_chart(stream, &whole->charts[i]);
    }
    fputs("\n## Devices\n", stream);
    for (size_t i = 0; i < whole->run_count; i++) {
        put_text(stream, "\n### ", run_title(&whole->runs[i]).text);
        put_text(stream, ": ", run_origin(&whole->runs[i]).text);
        fputs("\n\n", stream);
        write_facts(stream, &whole->runs[i], put_fact);
    }
    fputs("\n## How to read this\n\n", stream);
    for (const definition *entry = definitions; entry->term; entry++)
        put_fact(stream, entry->term, entry->meaning);
}
