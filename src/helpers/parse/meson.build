# The fuzzers link this too. agentjail itself never does.
parsers = static_library(
  'parsers',
  files('grant.c', 'other_projects.c', 'setup.c'),
  files('git_config.c', 'git_ignore.c', 'git_index.c', 'git_refs.c', 'git_reftable.c'),
  files('login_file.c', 'merge.c', 'merge_lines.c', 'parsers.c', 'ssh_request.c', 'url.c'),
  files('redact/document.c', 'redact/read_lines.c', 'redact/read_nested.c', 'redact/looks.c'),
  files('redact/placeholder.c', 'redact/redact.c', 'redact/rules.c', 'redact/scan.c'),
  files('redact/read_conversation.c'),
  files('redact/scan_url.c', 'redact/servers.c'),
  include_directories: includes,
  dependencies: [glib, jansson],
)

helper = declare_dependency(
  sources: files('main.c'),
  link_with: [parsers, filters, policy, protocol, common],
  dependencies: [glib, jansson],
)
