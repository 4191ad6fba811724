helper = declare_dependency(
  sources: files('main.c'),
  link_with: [protocol, common],
  dependencies: gio,
)
