report_sources = files(
  '../cli/report.c',
  '../cli/report_options.c',
  # What the figures are.
  'collate.c',
  'peaks.c',
  'wording.c',
  # The formats.
  'csv.c',
  'html.c',
  'markdown.c',
  'markup.c',
  'svg.c',
)
