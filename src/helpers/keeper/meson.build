keeper = static_library(
  'keeper',
  files('authority.c', 'request_policy.c', 'session.c', 'stream.c', 'uplink.c', 'vault.c'),
  include_directories: includes,
  dependencies: [glib, gnutls],
)

helper = declare_dependency(
  sources: files('main.c'),
  link_with: [keeper, http, filters, protocol, common],
  dependencies: [glib, gnutls],
)
