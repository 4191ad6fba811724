# The tests link this too.
login = static_library(
  'login',
  files('token_reply.c', 'token_request.c'),
  include_directories: includes,
  dependencies: [glib, jansson],
)

helper = declare_dependency(
  sources: files('main.c', 'server.c'),
  link_with: [login, keeper, http, filters, protocol, common],
  dependencies: [glib, gnutls, jansson],
)
