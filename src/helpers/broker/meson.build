broker = static_library(
  'broker',
  files(
    'connection.c',
    'dialer.c',
    'dns_packet.c',
    'dns_records.c',
    'dns_stub.c',
    'flow.c',
    'http_head.c',
    'peek.c',
    'poller.c',
    'proxy_messages.c',
    'proxy_server.c',
    'requests.c',
    'resolver.c',
    'server_name.c',
    'tls_hello.c',
    'upstream_proxy.c',
  ),
  include_directories: includes,
  dependencies: glib,
)

helper = declare_dependency(
  sources: files('main.c'),
  link_with: [broker, http, filters, protocol, common],
  dependencies: glib,
)
