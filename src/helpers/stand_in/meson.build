stand_in_sources = files('main.c')

# It has no C library, and so no stack canary and nothing that would apply relocations. It is kept
# small, since a run writes a copy for each program that it covers.
stand_in_options = {
  'c_args': ['-ffreestanding', '-fno-stack-protector', '-fno-sanitize=all', '-g0'],
  'link_args': ['-nostdlib', '-static-pie', '-fno-sanitize=all', '-Wl,-z,noseparate-code,-z,norelro'],
  'override_options': ['b_sanitize=none'],
}
