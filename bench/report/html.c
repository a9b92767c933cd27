/* One page with no script and nothing to fetch. Each chart is a table with bars in it, so that its
 * text wraps on a phone and a screen reader can follow it. */
#include "markup.h"
#include "wording.h"

#include <string.h>

static const char page_style[] =
    "*{box-sizing:border-box}\n"
    "body{margin:0 auto;max-width:80rem;padding:1.5rem 1rem 4rem;background:var(--page);"
    "color:var(--ink);font:15px/1.45 system-ui,sans-serif;overflow-wrap:anywhere}\n"
    "h1{font-size:1.7rem;margin:0}h2{font-size:1.3rem;margin:2.5rem 0 .5rem}\n"
    "h3{font-size:1.1rem;margin:0}p{margin:.4rem 0}a{color:var(--ours)}\n"
    "small{display:block;font-size:.8rem;font-weight:400;color:var(--soft)}\n"
    ".key{display:flex;flex-wrap:wrap;gap:.3rem 1.1rem;margin:.8rem 0;font-size:.9rem}\n"
    ".key svg{width:1.6rem;height:.8rem;margin-right:.4rem}svg{overflow:visible}\n"
    "summary{cursor:pointer;padding:.15rem 0}table{margin:.5rem 0 1.6rem}\n"
    "table{width:100%;border-collapse:collapse;table-layout:fixed;"
    "font-variant-numeric:tabular-nums}\n"
    "th,td{padding:.25rem .5rem;text-align:right;vertical-align:top;font-weight:400}\n"
    "thead th{font-size:.8rem;color:var(--soft);vertical-align:bottom;width:8.5%}\n"
    "thead .name{width:14.5%}thead .speed{width:44%}thead .wide{width:12.5%}\n"
    ".name,.speed,.run th{text-align:left}\n"
    ".run th{background:var(--band);border-top:1px solid var(--rule);font-weight:600}\n"
    ".run small{display:inline-block}\n"
    ".plot{display:flex;gap:.6rem}.plot svg{flex:1;min-width:0;height:14px;margin-top:4px}\n"
    ".plot span{width:8rem;text-align:right}.plot .soft{font-size:.8rem;padding-top:2px}\n"
    ".yours,.run.yours th{background:var(--yours)}\n"
    "#summary :is(th,td){text-align:left;padding:.5rem}\n"
    "#summary tbody tr{border-top:1px solid var(--rule)}#summary thead th{width:auto}\n"
    "#summary th{font-weight:600}#summary .rate{display:block;font-size:1.15rem}\n"
    ".cards{display:grid;gap:1rem;grid-template-columns:repeat(auto-fill,minmax(min(100%,26rem),"
    "1fr))}\n"
    "article{border:1px solid var(--rule);border-radius:6px;padding:.8rem}\n"
    "dl{display:grid;grid-template-columns:8rem 1fr;gap:.7rem "
    "1rem}dt{font-weight:600}dd{margin:0}\n"
    "article dl{gap:.1rem .6rem;grid-template-columns:7rem 1fr;margin:.5rem 0 0;font-size:.85rem}\n"
    "@media(max-width:66rem){\n"
    "table,tbody{display:block}thead,td:empty{display:none}\n"
    "tr{display:grid;grid-template-columns:1fr 1fr 1.5fr;gap:0 .5rem;padding:0 .4rem}\n"
    "th,td{padding:.1rem 0;text-align:left}.name,.speed,.run th{grid-column:1/-1}\n"
    ".run{padding:0;margin-top:.7rem}.run th{padding:.3rem .4rem}\n"
    ".name{margin-top:.5rem;font-weight:600}.name small{display:inline}\n"
    "[data-label]{font-size:.82rem}[data-label] small{display:inline;font-size:.7rem}\n"
    "[data-label]::before{content:attr(data-label);display:block;font-size:.7rem;"
    "color:var(--soft)}\n"
    "[data-label^=To]{order:1;grid-column:span 2}[data-label^=Portile]{order:2}\n"
    "#summary tr{grid-template-columns:repeat(auto-fill,minmax(9rem,1fr))}\n"
    "#summary th{grid-column:1/-1;padding-bottom:0}#summary small{display:block}\n"
    ".terms{display:block}.terms dt{margin-top:.7rem}}\n"
    "@media print{details,article{break-inside:avoid}}\n";

static void put_bar(FILE *stream, const char *class, double length)
{
    fprintf(stream, "<rect class=\"%s\" width=\"%.2f%%\" height=\"100%%\"/>", class, 100 * length);
}

static void put_summary(FILE *stream, const report *whole)
{
    put_markup(stream, "<p>{}</p>\n<table id=\"summary\">\n<thead><tr><th>Device</th>",
               summary_introduction);
    for (size_t i = 0; i < HEADLINE_COUNT; i++)
        put_markup(stream, "<th>{}</th>", headlines[i].title);
    fputs("</tr></thead>\n<tbody>\n", stream);
    for (size_t r = 0; r < whole->summary_count; r++) {
        const summary_row *row = &whole->summary[r];
        put_markup(stream, "<tr class=\"{}\"><th scope=\"row\">{} <small>{}</small></th>\n",
                   row->where->file->is_yours ? "yours" : "", run_title(row->where).text,
                   summary_origin(row->where).text);
        for (size_t i = 0; i < HEADLINE_COUNT; i++) {
            put_markup(stream, "<td data-label=\"{}\">", headlines[i].title);
            if (row->lines[i]) {
                const line_wording words = word_line(row->charts[i], row->lines[i]);
                put_markup(stream, "<span class=\"{}\">{}</span> <b>{}</b> {} <small>{}</small>",
                           speed_class(row->lines[i]->row), words.speed.text, words.best_lead.text,
                           words.best_peer.text, chart_title(row->charts[i]).text);
            }
            fputs("</td>", stream);
        }
        fputs("</tr>\n", stream);
    }
    fputs("</tbody>\n</table>\n", stream);
}

static void put_key(FILE *stream)
{
    static const char *const key[][2] = {{"bar ours", "Portile"},
                                         {"bar clblast", "CLBlast"},
                                         {"bar peer", "another library"},
                                         {"hollow peer", "a stand-in: [other work]"}};
    fputs(
        "<p>Each workload below opens to a chart, where longer bars are faster. Then come the "
        "<a href=\"#devices\">devices</a>, and <a href=\"#terms\">what each figure means</a>.</p>\n"
        "<div class=\"key\">",
        stream);
    for (size_t i = 0; i < sizeof key / sizeof *key; i++) {
        fputs("<span><svg aria-hidden=\"true\">", stream);
        put_bar(stream, key[i][0], 1);
        put_markup(stream, "</svg>{}</span>", key[i][1]);
    }
    fputs("</div>\n", stream);
}

static void put_figure(FILE *stream, const char *label, const char *text, const char *detail)
{
    put_markup(stream,
               *detail ? "<td data-label=\"{}\">{} <small>{}</small></td>"
                       : "<td data-label=\"{}\">{}</td>",
               label, text, detail);
}

static void put_line(FILE *stream, const chart *group, const line *shown)
{
    const result *row = shown->row;
    const line_wording words = word_line(group, shown);
    put_markup(stream,
               "<tr><th class=\"name\" scope=\"row\">{} <small>{}</small></th><td class=\"speed\">",
               row->implementation, row->kernel);
    if (result_is_timed(row)) {
        fputs("<div class=\"plot\"><svg aria-hidden=\"true\">", stream);
        if (magnification(group, shown) > 1) {
            fputs("<g class=\"faint\">", stream);
            put_bar(stream, bar_class(row), bar_length(group, row) * magnification(group, shown));
            fputs("</g>", stream);
        }
        put_bar(stream, bar_class(row), bar_length(group, row));
        fputs("</svg>", stream);
    }
    put_markup(stream, "<span class=\"{}\">{}</span>", speed_class(row), words.speed.text);
    fputs(result_is_timed(row) ? "</div>" : "", stream);
    put_markup(stream, " <small>{}</small></td>", words.remarks.text);
    put_figure(stream, "Time", words.time.text, "");
    put_figure(stream, "To CLBlast", words.to_clblast.text, words.baseline.text);
    put_figure(stream, "Portile's lead", words.lead.text, "");
    put_figure(stream, "Error", words.error.text, "");
    fputs("</tr>\n", stream);
}

/* In a long report, only the charts that hold the reader's results start open. */
static void put_chart(FILE *stream, const chart *group, bool is_open)
{
    for (size_t i = 0; i < group->line_count; i++)
        is_open = is_open || group->lines[i].where->file->is_yours;
    fputs(is_open ? "<details open=\"\">" : "<details>", stream);
    put_markup(stream,
               "<summary><b>{}</b> <span class=\"soft\">{}</span></summary>\n<table>\n<thead><tr>"
               "<th class=\"name\">Implementation</th><th class=\"speed\">Speed</th><th>Time</th>"
               "<th class=\"wide\">Ratio to CLBlast</th><th>Portile's lead</th>"
               "<th>Error</th></tr></thead>\n",
               chart_title(group).text, chart_work(group).text);
    for (size_t i = 0; i < group->line_count; i++) {
        const run *where = group->lines[i].where;
        if (starts_run(group, i))
            put_markup(stream,
                       "<tbody><tr class=\"run{}\"><th colspan=\"6\" scope=\"rowgroup\">{} "
                       "<small>{}</small></th></tr>\n",
                       where->file->is_yours ? " yours" : "", run_title(where).text,
                       run_caption(group, &group->lines[i]).text);
        put_line(stream, group, &group->lines[i]);
        if (i + 1 == group->line_count || starts_run(group, i + 1))
            fputs("</tbody>\n", stream);
    }
    fputs("</table>\n</details>\n", stream);
}

static void put_fact(FILE *stream, const char *label, const char *text)
{
    put_markup(stream, "<dt>{}</dt><dd>{}</dd>\n", label, text);
}

void write_html(FILE *stream, const report *whole)
{
    fprintf(stream,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\"/>\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"/>\n"
            "<meta name=\"color-scheme\" content=\"light dark\"/>\n"
            "<meta http-equiv=\"Content-Security-Policy\" "
            "content=\"default-src 'none'; style-src 'unsafe-inline'\"/>\n"
            "<title>Portile benchmark report</title>\n<style>\n%s%s</style>\n</head>\n<body>\n"
            "<h1>Portile benchmark report</h1>\n",
            shared_style, page_style);
    if (whole->summary)
        put_summary(stream, whole);
    put_key(stream);
    for (size_t i = 0; i < whole->chart_count; i++) {
        if (starts_family(whole, i))
            put_markup(stream, "<h2>{}</h2>\n", whole->charts[i].family);
        put_chart(stream, &whole->charts[i], whole->chart_count <= 20);
    }
    fputs("<h2 id=\"devices\">Devices</h2>\n<div class=\"cards\">\n", stream);
    for (const run *where = whole->runs; where < whole->runs + whole->run_count; where++) {
        put_markup(stream, "<article><h3>{} <small>{}</small></h3>\n<dl>\n", run_title(where).text,
                   run_origin(where).text);
        write_facts(stream, where, put_fact);
        fputs("</dl></article>\n", stream);
    }
    fputs("</div>\n<h2 id=\"terms\">How to read this</h2>\n<dl class=\"terms\">\n", stream);
    for (const definition *entry = definitions; entry->term; entry++)
        put_fact(stream, entry->term, entry->meaning);
    fputs("</dl>\n</body>\n</html>\n", stream);
}
