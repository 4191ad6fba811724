http = static_library(
  'http',
  files('http1.c', 'request.c'),
  include_directories: includes,
  dependencies: glib,
)
