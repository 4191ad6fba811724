project(
  'agentjail',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0.0',
  default_options: [
    'c_std=gnu11',
    'warning_level=2',
    'buildtype=debugoptimized',
    'b_pie=true',
  ],
)

fs = import('fs')
cc = meson.get_compiler('c')

if host_machine.system() != 'linux' or host_machine.cpu_family() not in ['x86_64', 'aarch64']
  error('agentjail runs on Linux, on x86-64 and aarch64')
endif

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74',
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wvla',
    '-fcf-protection',
    '-fstack-clash-protection',
    '-fstack-protector-strong',
    '-mbranch-protection=standard',
  ),
  language: 'c',
)
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

# It needs the optimizer, and gets in the sanitizers' way. A packager's plain build brings its own.
if get_option('optimization') not in ['0', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif

if get_option('libfuzzer')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

glib = dependency('glib-2.0', version: '>= 2.74', include_type: 'system')
jansson = dependency('jansson', version: '>= 2.14', include_type: 'system')
seccomp = dependency('libseccomp', version: '>= 2.5.4')

gio = dependency('gio-2.0', version: '>= 2.74', include_type: 'system')
gnutls = dependency('gnutls', version: '>= 3.7', include_type: 'system')
nghttp2 = dependency('libnghttp2', version: '>= 1.50', include_type: 'system')
libgit2 = dependency('libgit2', version: '>= 1.5', include_type: 'system')
zlib = dependency('zlib', include_type: 'system')
notify = dependency('libnotify', version: '>= 0.8', include_type: 'system')

helper_dir = get_option('libexecdir') / 'agentjail'

subdir('bpf')
subdir('profiles')
subdir('src')
subdir('desktop')
subdir('man')
subdir('tests')
