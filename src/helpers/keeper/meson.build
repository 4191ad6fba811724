keeper = static_library(
  'keeper',
  files('admission.c', 'authority.c', 'credentials.c', 'exchange.c', 'graphql.c'),
  files('relay_http1.c', 'relay_http2.c'),
  files('request_policy.c', 'session.c', 'stream.c', 'trust.c', 'uplink.c', 'workers.c'),
  include_directories: includes,
  dependencies: [glib, gnutls, jansson, nghttp2],
)

helper = declare_dependency(
  sources: files('main.c'),
  link_with: [keeper, http, filters, protocol, common],
  dependencies: [glib, gnutls, jansson],
)
