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
flags = ['-std=c11', '-w', '-fvisibility=default', '-fno-semantic-interposition', '-fexceptions']
sources = run_command('sh', '-c', 'echo lib/*/*.c', check: true).stdout().split()
common = {
  'override_options': ['unity=off'],
  'include_directories': 'include',
  'dependencies': [dependency('threads'), uring],
}
kind = get_option('default_library')
installs = kind != 'static' or not meson.is_subproject()

# The two share no objects, as the static one hides its names. With both, users get the shared one.
if kind != 'shared'
  delayq = static_library('delayq', sources, c_args: flags, install: installs, kwargs: common)
endif
if kind != 'static'
  delayq = shared_library('delayq', sources, c_args: flags + ['-DDELAYQ_EXPORT'], install: true,
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'lib/package/delayq.map',
    version: meson.project_version(), kwargs: common)
endif

delayq_dep = declare_dependency(link_with: delayq, dependencies: dependency('threads'),
  include_directories: include_directories('include', is_system: true))
meson.override_dependency('delayq', delayq_dep)

if not meson.is_subproject()
  install_subdir('include', install_dir: get_option('includedir'), strip_directory: true)
  install_data('lib/package/delayq-gdb.py')
  import('pkgconfig').generate(delayq, name: 'delayq', libraries: '-pthread', libraries_private: uring,
    description: 'A queue whose items can be taken only once their deadline has come')
endif
