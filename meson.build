# The library alone, for dependency('delayq', fallback: 'delayq'). Make builds the rest.
project('delayq', 'c',
  version: '.'.join(run_command('sed', '-nE', 's/^#define DELAYQ_VERSION_(MAJOR|MINOR|PATCH) //p',
    files('include/delayq.h'), check: true).stdout().split()),
  meson_version: '>=0.56',
  default_options: ['default_library=static'])

# The option is the sources' own macro: meson setup -Dc_args=-DDELAYQ_URING=0
uring = []
if meson.get_compiler('c').get_define('DELAYQ_URING') != '0'
  uring = dependency('liburing', required: false)
  if not uring.found()
    error('liburing is missing: install it, or do without io_uring by -Dc_args=-DDELAYQ_URING=0')
  endif
endif

# A parent's standard, warnings, visibility and unity build are meant for its own sources.
delayq = library('delayq', run_command('sh', '-c', 'echo lib/*/*.c', check: true).stdout().split(),
  c_args: ['-std=c11', '-w', '-fvisibility=default', '-fno-semantic-interposition', '-funwind-tables'],
  override_options: ['unity=off'],
  include_directories: 'include',
  dependencies: [dependency('threads'), uring],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'lib/package/delayq.map',
  version: meson.project_version(),
  install: get_option('default_library') != 'static')

delayq_dep = declare_dependency(link_with: delayq, dependencies: dependency('threads'),
  include_directories: include_directories('include', is_system: true))
meson.override_dependency('delayq', delayq_dep)
